import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import fcntl

import pytest
from hypothesis import settings
from project import Project, run_nmtflow, write_corpus

from nmtflow.corpus.synthetic import generate_synthetic_pairs

settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def build_shared_directory(tmp_path_factory):
    """Build a directory once, however many pytest workers ask for it."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def build_once(name, fill_directory):
        with (shared / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (shared / f"{name}.ready").exists():
                fill_directory(shared / name)
                (shared / f"{name}.ready").touch()
        return shared / name

    return build_once


@pytest.fixture(scope="session")
def smoke(build_shared_directory):
    """2,000 pairs through every stage, set up as a user would, with the papers' LSTM as well."""

    def fill_directory(directory):
        paths = {
            name: write_corpus(
                directory / "data" / name, generate_synthetic_pairs(name, "en", "de")
            )
            for name in ("small", "dev", "test")
        }
        options = ["--train", paths["small"], "--dev", paths["dev"], "--test", paths["test"]]
        run_nmtflow("init", directory, "--pair", "en-de", *options, "--preset", "smoke")
        project = Project(directory)
        lstm = {"preset": "smoke", "architecture": "lstm", "embedding": 32, "vocabulary": "words"}
        project.update_config(
            teacher={"epochs": 14, "max_steps": None}, students={"lstm": lstm | {"data": "R+A"}}
        )
        project.run_workflow()

    return Project(build_shared_directory("smoke", fill_directory))


@pytest.fixture(scope="session")
def teacher(smoke):
    from nmtflow import Translator

    return Translator(smoke.results / "models/teacher", device="cpu", precision="fp32")

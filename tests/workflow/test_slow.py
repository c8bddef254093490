import os
import subprocess
import sys

import pytest
from project import ROOT
from soak import run_soak_test

from nmtflow.text.entities.recognizer import EntityRecognizer

pytestmark = pytest.mark.slow


def test_run_killed_at_random_moments_equals_an_unbroken_one(tmp_path):
    run_soak_test(tmp_path, kills=10, seed=1)


def test_names_from_a_hugging_face_model():
    line = "Angela Merkel visited Siemens in Munich."
    recogniser = EntityRecognizer("en", "de", [], tagger="dslim/bert-base-NER")
    names = [(name.entity_type, name.value) for name in recogniser.find_names(line)]
    assert names == [
        ("person", "Angela Merkel"),
        ("organization", "Siemens"),
        ("location", "Munich"),
    ]


def test_wheel_runs_outside_the_checkout_and_a_reinstall_costs_nothing(tmp_path):
    def run_command(*command, cwd=tmp_path):
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    run_command(sys.executable, "-m", "venv", "environment")
    pip, nmtflow = (tmp_path / "environment/bin" / name for name in ("pip", "nmtflow"))
    run_command(pip, "wheel", "--no-deps", ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    run_command(pip, "install", "--no-compile", "--constraint", ROOT / "requirements.txt", wheel)
    run_command(
        nmtflow,
        "init",
        "work",
        "--pair",
        "en-de",
        "--train",
        "synthetic:small",
        "--preset",
        "smoke",
    )
    run_command(nmtflow, "run", cwd=tmp_path / "work")
    assert (tmp_path / "work/results/en-de/report.html").exists()
    run_command(pip, "install", "--force-reinstall", "--no-deps", wheel)
    assert "Nothing to be done" in run_command(nmtflow, "run", cwd=tmp_path / "work")

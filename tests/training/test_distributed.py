"""The train stage with gloo. A stand-in for srun starts each node's torchrun on this machine."""

import json
import logging
import os
import signal
import tarfile
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from project import wait_until

from nmtflow.config.model import load_presets
from nmtflow.corpus.stored_corpus import write_pairs
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.data.dataset import write_examples
from nmtflow.data.encode import encode_validation_pairs
from nmtflow.models.model_directory import SavedModel
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.stages.train import train_model
from nmtflow.training import distributed
from nmtflow.utils.errors import Interrupted, UserError

FAKE_SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do [[ $1 == --nodes=* ]] && node_count=${1#*=}; shift; done
for _ in $(seq $node_count); do "$@" & done
for _ in $(seq $node_count); do wait -n || exit; done
"""
# Adam amplifies rounding errors in near-zero gradients, and dropout masks depend on the rank.
SETTINGS = load_presets()["smoke"] | {
    "width": 16,
    "batch_size": 256,
    "accumulate": 2,
    "precision": "fp32",
    "dropout": 0,
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "epochs": 20,
    "max_steps": 40,
    "validate_every": 5,
    "patience": None,
    "average": 1,
    "metric": "perplexity",
}


@pytest.fixture
def create_context(tmp_path, monkeypatch, caplog):
    (tmp_path / "srun").write_text(FAKE_SRUN)
    (tmp_path / "srun").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(distributed.socket, "gethostname", lambda: "127.0.0.1")
    monkeypatch.setattr(distributed.logger, "handlers", [caplog.handler])
    monkeypatch.setattr(distributed.logger, "propagate", False)
    caplog.set_level(logging.INFO, distributed.logger.name)
    fixture_path = Path(__file__).parents[1] / "compatibility/fixtures/models_format_2.tar.xz"
    with tarfile.open(fixture_path) as archive:
        archive.extractall(tmp_path / "models", filter="data")
    inputs = {"text": tmp_path / "models/ensemble/member-1"}
    inputs |= {"R": tmp_path / "examples", "dev": tmp_path / "dev.tsv"}
    text_processor = SavedModel.load(inputs["text"]).text_processor
    pairs = generate_synthetic_pairs("test", "en", "de")
    write_examples(inputs["R"], [encode_validation_pairs(text_processor, pairs)])
    write_pairs(inputs["dev"], pairs[:2])

    def create_named_context(name, node_count=1, process_count=1, **overrides):
        directories = tmp_path / name / "output", tmp_path / name / "checkpoints"
        for directory in directories:
            directory.mkdir(parents=True)
        context = StageContext({"model": SETTINGS | overrides}, inputs, *directories)
        return replace(context, node_count=node_count, process_count=process_count)

    yield create_named_context
    wait_until(lambda: not list_rank_processes())


def list_rank_processes():
    """Return this test's ranks, ordered by rank."""
    ranks = {}
    for process in psutil.process_iter(["environ"]):
        environment = process.info["environ"] or {}
        if "RANK" in environment and environment.get("PATH") == os.environ["PATH"]:
            ranks[int(environment["RANK"])] = process
    return [ranks[rank] for rank in sorted(ranks)]


def call_once(function):
    pending = [function]
    return lambda: pending and pending.pop()()


def assert_same_training(context, expected_context):
    """Train `expected_context`, and compare the loss curves and the weights."""
    train_model(expected_context)
    curves, weights = [], []
    for directory in (context.output_directory, expected_context.output_directory):
        validations = json.loads((directory / "history.json").read_text())["validations"]
        curves.append([(row["step"], row["loss"], row["perplexity"]) for row in validations])
        arrays = SavedModel.load(directory / "model").weights
        weights.append(np.concatenate([arrays[name].ravel() for name in sorted(arrays)]))
    assert len(curves[0]) >= 8 and curves[0][-1][1] < 0.95 * curves[0][0][1]
    np.testing.assert_allclose(*curves, rtol=1e-4)
    np.testing.assert_allclose(*weights, rtol=2e-3, atol=1e-4)


def test_two_nodes_give_the_loss_curve_of_one_process(create_context, caplog):
    context = create_context("two", node_count=2)
    train_model(context)
    assert "2 ranks on 2 nodes" in caplog.text and "failed its check" not in caplog.text
    assert_same_training(context, create_context("one"))


@pytest.mark.slow
def test_killed_rank_ends_the_job_which_resumes_on_other_node_counts(create_context, caplog):
    context = create_context("resumed", node_count=2)
    kill_rank = call_once(lambda: list_rank_processes()[1].kill())
    with pytest.raises(BrokenExecutor, match=r"rank 1 on \S+ was killed"):
        train_model(replace(context, record_progress=kill_rank))
    assert "Traceback" not in caplog.text
    stop_job = call_once(lambda: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(Interrupted, match="saved a checkpoint"):
        train_model(replace(context, node_count=1, record_progress=stop_job))
    train_model(replace(context, node_count=3))
    assert "3 ranks on 3 nodes" in caplog.text and "resuming at step" in caplog.text
    assert_same_training(context, create_context("one"))


@pytest.mark.slow
def test_silent_rank_ends_the_job(create_context, monkeypatch):
    monkeypatch.setattr(distributed, "HEARTBEAT_TIMEOUT_SECONDS", 5)
    context = create_context("frozen", node_count=2, max_steps=None, epochs=10**6)
    suspend_rank = call_once(lambda: list_rank_processes()[1].suspend())
    with pytest.raises(Interrupted, match=r"rank 1 on \S+ has sent no heartbeat"):
        train_model(replace(context, record_progress=suspend_rank))


@pytest.mark.slow
@pytest.mark.parametrize("receiver", ["supervisor", "torchrun"])
def test_stop_signal_saves_a_checkpoint(create_context, receiver):
    context, stop_requests = create_context("stopped", 1, 2, max_steps=None, epochs=10**6), []

    def send_signal():
        process = (
            psutil.Process() if receiver == "supervisor" else list_rank_processes()[1].parent()
        )
        process.terminate()

    context.record_progress = call_once(send_signal)
    context.record_stop_request = lambda: stop_requests.append(True)
    with pytest.raises(Interrupted, match=r"saved a checkpoint at step \d+0"):
        train_model(context)
    assert stop_requests


@pytest.mark.slow
def test_errors_of_ranks_and_of_srun_are_reported(create_context, tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(UserError, match=r"requires 1 GPUs on \S+, but"):
        train_model(replace(create_context("gpus", 2), device="cuda"))
    (tmp_path / "srun").write_text("#!/bin/sh\necho 'srun: error: Invalid job id'; exit 1")
    with pytest.raises(Interrupted, match="srun exited with status 1"):
        train_model(create_context("refused", 2))
    assert "Invalid job id" in caplog.text

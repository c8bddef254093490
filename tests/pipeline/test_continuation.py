"""A longer training continues from a shorter one's checkpoint, and gives the same model."""

import logging
import shutil
import tarfile
from pathlib import Path

import pytest

from nmtflow.config.model import ModelConfig, load_presets
from nmtflow.corpus.stored_corpus import write_pairs
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.data.dataset import write_examples
from nmtflow.data.encode import encode_validation_pairs
from nmtflow.pipeline import execution
from nmtflow.pipeline.cache_slot import CacheSlot
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.continuation import find_continuation
from nmtflow.pipeline.job import Job
from nmtflow.stage_cache.store import CHECKPOINT_NAME, Store
from nmtflow.text.processor import TextProcessor
from nmtflow.utils.errors import Interrupted
from nmtflow.utils.files import read_json

SETTINGS = load_presets()["smoke"] | {
    "width": 16,
    "batch_size": 8,
    "batch_unit": "sentences",
    "schedule": "inverse-sqrt",
    "warmup": 1,
    "epochs": 2,
    "max_steps": None,
    "metric": "perplexity",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """An epoch has four steps."""
    directory = tmp_path_factory.mktemp("continuation")
    fixture_path = Path(__file__).parents[1] / "compatibility/fixtures/models_format_2.tar.xz"
    with tarfile.open(fixture_path) as archive:
        archive.extractall(directory, filter="data")
    paths = {"text": directory / "ensemble/member-1"}
    paths |= {"R": directory / "examples", "dev": directory / "dev.tsv"}
    pairs = generate_synthetic_pairs("test", "en", "de")[:32]
    text_processor = TextProcessor.from_directory(paths["text"])
    write_examples(paths["R"], [encode_validation_pairs(text_processor, pairs)])
    write_pairs(paths["dev"], pairs[:1])
    return paths


def create_slot(directory, forcing_run=None, **overrides):
    settings = {"model": ModelConfig(**SETTINGS | overrides).model_dump(mode="json")}
    job = Job("train.teacher", "train", directory, settings, {}, {}, {}, {}, [], False)
    return CacheSlot.from_links(Store(directory), job, forcing_run)


def train_model(slot, inputs, **options):
    directories = slot.get_work_path("out"), slot.checkpoint_directory
    context = StageContext(slot.job.settings, inputs, *directories, **options)
    execution._compute_result(slot, "nmtflow.pipeline.stages.train:train_model", context)
    return slot.store.get_result_directory(slot.key)


def read_outcome(result_directory):
    validations = read_json(result_directory / "history.json")["validations"]
    curve = [(result["step"], result["loss"], result["perplexity"]) for result in validations]
    return curve, read_json(result_directory / "manifest.json")["entries"]["model"]


@pytest.mark.parametrize(
    ("shorter", "longer", "step"),
    [
        ({}, {"epochs": 3}, 8),
        # Only the shorter training validates at step 7.
        ({"epochs": 3, "max_steps": 7}, {"epochs": 3, "max_steps": 10}, 4),
        ({"schedule": "epoch-decay"}, {"schedule": "epoch-decay", "epochs": 3}, 8),
    ],
)
def test_continued_training_matches_one_from_the_start(
    tmp_path, inputs, caplog, monkeypatch, shorter, longer, step
):
    monkeypatch.setattr(logging.getLogger("nmtflow"), "propagate", True)
    caplog.set_level(logging.INFO, "nmtflow")
    train_model(create_slot(tmp_path / "continued", **shorter), inputs)
    continued = train_model(create_slot(tmp_path / "continued", **longer), inputs)
    assert f"resuming at step {step}:" in caplog.text
    expected = train_model(create_slot(tmp_path / "fresh", **longer), inputs)
    assert read_outcome(continued) == read_outcome(expected)


def test_stopped_training_is_continued(tmp_path, inputs):
    def interrupt_training():
        raise Interrupted("stopped")

    with pytest.raises(Interrupted):
        train_model(create_slot(tmp_path), inputs, record_progress=interrupt_training)
    assert find_continuation(create_slot(tmp_path, epochs=3)).step == 4


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"schedule": "linear"}, "`schedule: linear`"),
        ({"warmup": 100}, "grows from 1 to 3 steps"),
        ({"stages": 2}, "`stages`"),
    ],
)
def test_reason_for_starting_at_step_zero_is_given(tmp_path, inputs, overrides, reason):
    train_model(create_slot(tmp_path, **overrides), inputs)
    continuation = find_continuation(create_slot(tmp_path, epochs=4, **overrides))
    assert continuation.checkpoint_path is None
    assert reason in continuation.format_message()


def test_only_raised_limits_continue_and_the_checkpoint_is_optional(tmp_path, inputs):
    slot = create_slot(tmp_path)
    result_directory = train_model(slot, inputs)
    for overrides in ({"epochs": 1}, {"epochs": 3, "seed": 2}, {"epochs": 3, "max_steps": 5}):
        assert find_continuation(create_slot(tmp_path, **overrides)) is None
    assert find_continuation(create_slot(tmp_path, forcing_run="run", epochs=3)) is None
    shutil.rmtree(result_directory / CHECKPOINT_NAME)
    assert slot.store.find_damaged_entries(slot.key, slot.read_manifest()) == []
    assert "no checkpoint" in find_continuation(create_slot(tmp_path, epochs=3)).format_message()

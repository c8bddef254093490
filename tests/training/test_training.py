from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch

from nmtflow.config.model import ModelConfig, TrainingConfig, load_presets
from nmtflow.corpus.stored_corpus import read_pairs, write_pairs
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.data.dataset import read_examples, write_examples
from nmtflow.data.encode import encode_validation_pairs
from nmtflow.training import checkpoints, schedule
from nmtflow.training.dataset import TrainingDataset
from nmtflow.training.run import TrainingRun
from nmtflow.training.trainer import TrainerContext
from nmtflow.utils.errors import Interrupted, UserError

CPU_CONTEXT = TrainerContext(torch.device("cpu"), log_message=lambda _: None)


@pytest.fixture
def make_run(smoke, teacher, tmp_path):
    overlong_pair = ("The dog " * 1500, "Der Hund " * 1500)
    write_examples(
        tmp_path / "data",
        [
            encode_validation_pairs(
                teacher.text_processor,
                [*generate_synthetic_pairs("test", "en", "de"), overlong_pair],
            )
        ],
    )
    write_pairs(tmp_path / "dev.tsv", generate_synthetic_pairs("dev", "en", "de")[:8])
    run_indices = count()

    def build_run(**overrides):
        defaults = {
            "width": 16,
            "embedding": 16,
            "batch_size": 256,
            "max_steps": 30,
            "precision": "fp32",
        }
        settings = ModelConfig(**load_presets()["smoke"] | defaults | overrides)
        text_directory = smoke.results / "models/teacher"
        checkpoint_directory = tmp_path / f"run{next(run_indices)}"
        return TrainingRun(
            settings,
            text_directory,
            [tmp_path / "data"],
            tmp_path / "dev.tsv",
            checkpoint_directory,
        )

    return build_run


def get_weights(result):
    return result[0].network.state_dict()


def make_stopping_context(steps):
    call_counter = count(1)
    return replace(CPU_CONTEXT, is_stop_requested=lambda: next(call_counter) >= steps)


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"architecture": "lstm", "optimizer": "sgd", "accumulate": 2},
        {"precision": "bf16", "max_steps": 20, "word_dropout": 0.1, "consistency": 1},
    ],
)
def test_resumed_training_matches_uninterrupted(make_run, overrides):
    expected, interrupted = make_run(**overrides).train_model(CPU_CONTEXT), make_run(**overrides)
    for steps in (5, 9):
        with pytest.raises(Interrupted):
            interrupted.train_model(make_stopping_context(steps))
    resumed = interrupted.train_model(CPU_CONTEXT)
    torch.testing.assert_close(get_weights(resumed), get_weights(expected), rtol=0, atol=0)
    assert resumed[1]["steps"] == expected[1]["steps"]


def test_interrupted_save_preserves_previous_checkpoint(make_run, monkeypatch):
    expected, interrupted, save_counter = make_run().train_model(CPU_CONTEXT), make_run(), count()
    save_file = checkpoints.save_file

    def save_or_interrupt(tensors, path, metadata):
        if next(save_counter) == 3:
            path.write_bytes(b"half")
            raise KeyboardInterrupt
        save_file(tensors, path, metadata)

    monkeypatch.setattr(checkpoints, "save_file", save_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        interrupted.train_model(CPU_CONTEXT)
    messages = []
    resumed = interrupted.train_model(replace(CPU_CONTEXT, log_message=messages.append))
    assert messages[0].startswith("resuming at step")
    torch.testing.assert_close(get_weights(resumed), get_weights(expected), rtol=0, atol=0)


def test_truncated_checkpoint_resumes_from_the_previous_one(make_run, caplog):
    settings = {"validate_every": 4, "average": 1}
    expected, interrupted = make_run(**settings).train_model(CPU_CONTEXT), make_run(**settings)
    with pytest.raises(Interrupted):
        interrupted.train_model(make_stopping_context(10))
    latest_path, messages = interrupted.checkpoint_directory / "latest.safetensors", []
    latest_path.write_bytes(latest_path.read_bytes()[:-100])
    resumed = interrupted.train_model(replace(CPU_CONTEXT, log_message=messages.append))
    assert messages[0].startswith("resuming at step 8")
    assert "latest.safetensors is damaged" in caplog.text
    torch.testing.assert_close(get_weights(resumed), get_weights(expected), rtol=0, atol=0)
    for path in (latest_path, latest_path.with_stem("previous")):
        path.write_bytes(b"")
    with pytest.raises(UserError, match="no other is intact"):
        interrupted.train_model(CPU_CONTEXT)


def test_early_stopping_keeps_the_best_checkpoint(make_run, monkeypatch):
    perplexities = iter([9, 5, 6, 7, 5, 8])
    monkeypatch.setattr(
        "nmtflow.training.trainer.Validator.__call__", lambda _: (next(perplexities), 0.0)
    )
    history = make_run(validate_every=2, patience=2, average=3).train_model(CPU_CONTEXT)[1]
    assert (history["step"], history["steps"]) == (8, [4])


def test_more_checkpoints_than_validations_are_refused_before_training(make_run):
    settings = {"validate_every": 4, "max_steps": 5, "accumulate": 3, "patience": None}
    validations = make_run(**settings).train_model(CPU_CONTEXT)[1]["validations"]
    refused_run = replace(
        make_run(**settings, checkpoints=len(validations) + 1), config_path="teacher"
    )
    with pytest.raises(UserError, match=rf"teacher.checkpoints is \d.* is {len(validations)}\."):
        refused_run.train_model(CPU_CONTEXT)
    assert not refused_run.checkpoint_directory.exists()
    history = make_run(**settings, checkpoints=len(validations)).train_model(CPU_CONTEXT)[1]
    assert len(history["best_steps"]) == len(validations)


def test_overlong_dev_pair_gives_finite_perplexity(make_run):
    training_run = make_run(max_steps=2)
    write_pairs(
        training_run.dev_path,
        [*read_pairs(training_run.dev_path), ("The dog " * 1500, "Der Hund " * 1500)],
    )
    assert np.isfinite(training_run.train_model(CPU_CONTEXT)[1]["dev_perplexity"])


def test_epoch_contains_each_pair_once_and_stages_partition_pairs(make_run):
    datasets = [read_examples(make_run().data_directories[0])]
    dataset = TrainingDataset(datasets * 2, TrainingConfig(batch_size=100))
    batches = dataset.get_epoch_batches(0)
    assert sorted(np.concatenate(batches)) == [*range(200), *range(201, 401)]
    assert (
        max(dataset.collate_batch(indices).decoder_input_ids[..., 0].numel() for indices in batches)
        <= 100
    )
    staged_dataset = TrainingDataset(
        datasets, TrainingConfig(batch_size=7, batch_unit="sentences", epochs=4, stages=2)
    )
    epoch_indices = [
        set(np.concatenate(staged_dataset.get_epoch_batches(epoch))) for epoch in range(4)
    ]
    assert epoch_indices[0] == epoch_indices[1] == set(range(200)) - epoch_indices[2]
    assert max(map(len, staged_dataset.get_epoch_batches(0))) == 7


def test_learning_rate_and_alignment_schedules_match_papers():
    paper_config = ModelConfig(
        **load_presets()["lstm-paper"]
        | {"guided_alignment": {"weight": 0.5, "decay": 0.9, "last_epoch": 2}}
    )
    assert [
        schedule.get_learning_rate(paper_config, 99, 1000, epoch) for epoch in (0, 9, 10, 11)
    ] == [
        1,
        1,
        0.5,
        0.25,
    ]
    assert [schedule.get_alignment_loss_weight(paper_config, epoch) for epoch in range(3)] == [
        0.5,
        0.45,
        0,
    ]
    adam_config = TrainingConfig(learning_rate=1, warmup=4, schedule="inverse-sqrt")
    assert [schedule.get_learning_rate(adam_config, step, 100, 0) for step in (0, 3, 15)] == [
        0.25,
        1,
        0.5,
    ]

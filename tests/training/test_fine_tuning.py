import json
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
from project import run_nmtflow, write_corpus

from nmtflow import Translator
from nmtflow.config.derived_models import FineTuningConfig
from nmtflow.config.model import TrainingConfig
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.data.dataset import write_examples
from nmtflow.data.encode import encode_validation_pairs
from nmtflow.data.typography import replace_unknown_typography
from nmtflow.models.model_directory import SavedModel
from nmtflow.text.vocabulary import Vocabulary
from nmtflow.training.fine_tuning import GenericDataMix, MixedFineTuningDataset
from nmtflow.training.pruning import prune_weights
from nmtflow.training.run import TrainingRun
from nmtflow.training.trainer import TrainerContext
from nmtflow.utils.errors import Interrupted

CPU_CONTEXT = TrainerContext(torch.device("cpu"), log_message=lambda _: None)
PAIRS = generate_synthetic_pairs("test", "en", "de")


@pytest.fixture
def make_run(teacher, tmp_path):
    write_examples(tmp_path / "data", [encode_validation_pairs(teacher.text_processor, PAIRS[:30])])
    write_examples(
        tmp_path / "generic", [encode_validation_pairs(teacher.text_processor, PAIRS[30:])]
    )
    run_indices = count()

    def build_run(base_directory, **settings):
        checkpoint_directory = tmp_path / f"run{next(run_indices)}"
        data, generic = [tmp_path / "data"], tmp_path / "generic"
        return TrainingRun(
            FineTuningConfig(**settings),
            base_directory,
            data,
            None,
            checkpoint_directory,
            generic,
            0.5,
        )

    return build_run


def flatten_matrices(model):
    return np.concatenate([weight.ravel() for weight in model.weights.values() if weight.ndim == 2])


def get_weights_file_size(model_directory):
    return (model_directory / "weights.safetensors").stat().st_size


def test_fine_tuning_restarts_step_count_and_resumes_exactly(smoke, make_run):
    model_directory = smoke.results / "models/teacher"
    model, history = make_run(model_directory, steps=40, epochs=1).train_model(CPU_CONTEXT)
    assert SavedModel.load(model_directory).provenance["steps"][0] > 40 == history["step"]
    assert history["settings"]["learning_rate"] < model.settings.learning_rate
    assert model.settings == SavedModel.load(model_directory).settings
    unused_id = model.text_processor.vocabulary.id_by_piece["<0xF0>"]
    before, after = (
        saved_model.weights["words.weight"]
        for saved_model in (SavedModel.load(model_directory), model.to_saved_model())
    )
    assert np.array_equal(before[unused_id], after[unused_id])
    training_run, call_counter = make_run(model_directory, steps=40, epochs=1), count()
    with pytest.raises(Interrupted):
        training_run.train_model(
            replace(CPU_CONTEXT, is_stop_requested=lambda: next(call_counter) > 20)
        )
    assert np.array_equal(
        flatten_matrices(training_run.train_model(CPU_CONTEXT)[0].to_saved_model()),
        flatten_matrices(model.to_saved_model()),
    )


def test_pruning_zeroes_smallest_weights_and_fine_tuning_preserves_zeros(smoke, make_run, tmp_path):
    model_directory = smoke.results / "models/teacher"
    before = flatten_matrices(SavedModel.load(model_directory))
    prune_weights(SavedModel.load(model_directory), 0.6).save(tmp_path / "pruned")
    pruned_mask = flatten_matrices(SavedModel.load(tmp_path / "pruned")) == 0
    assert pruned_mask.mean() == pytest.approx(0.6, abs=1e-3)
    assert abs(before[pruned_mask]).max() < abs(before[~pruned_mask]).min()
    base_directory = tmp_path / "pruned"
    for name in ("retrained", "adapted"):
        make_run(base_directory, steps=3).train_model(CPU_CONTEXT)[0].save(
            base_directory := tmp_path / name
        )
    after = flatten_matrices(SavedModel.load(base_directory))
    assert np.array_equal(after == 0, pruned_mask)
    assert (after != before)[~pruned_mask].mean() > 0.5
    assert get_weights_file_size(base_directory) < 0.46 * get_weights_file_size(model_directory)


def test_each_epoch_has_all_domain_pairs_and_resampled_generic_pairs(teacher):
    domain, generic = (
        encode_validation_pairs(teacher.text_processor, pairs) for pairs in (PAIRS[:10], PAIRS[10:])
    )
    dataset = MixedFineTuningDataset([domain], GenericDataMix(generic, 0.75), TrainingConfig())
    first, second = (sorted(np.concatenate(dataset.get_epoch_batches(epoch))) for epoch in (0, 1))
    assert first[:10] == second[:10] == list(range(10))
    assert len(first) == len(second) == 40
    assert first != second


def test_adapt_learns_a_batch_of_post_edits(smoke, teacher, tmp_path):
    def post_edit_line(line):
        return line.replace("heute", "morgen")

    pairs = [pair for pair in generate_synthetic_pairs("train", "en", "de") if "heute" in pair[1]]
    write_corpus(
        tmp_path / "edits", [(source, post_edit_line(target)) for source, target in pairs[:100]]
    )
    model_directory = smoke.results / "models/teacher"
    output_directory = tmp_path / "new" / "adapted"
    options = ["--out", output_directory, "--threads", 1, "--generic", smoke.directory / "data/dev"]
    run_nmtflow(
        "adapt",
        model_directory,
        tmp_path / "edits",
        *options,
        "--generic-share",
        0.1,
        "--steps",
        40,
    )
    sources = [source for source, target in PAIRS if "heute" in target]
    assert not any("morgen" in line for line in teacher.translate(sources))
    assert (
        np.mean(["morgen" in line for line in Translator(output_directory).translate(sources)])
        > 0.8
    )
    assert json.loads((output_directory / "model.json").read_text())["origin"]["steps"] == [40]
    assert list(output_directory.parent.iterdir()) == [output_directory]
    repeated_run = run_nmtflow(
        "adapt", model_directory, tmp_path / "edits", "--out", output_directory, check=False
    )
    assert "exists already" in repeated_run.stderr


def test_typography_normalization_replaces_only_out_of_vocabulary_characters(tmp_path):
    input_corpus = StoredCorpus(tmp_path / "input")
    output_corpus = StoredCorpus(tmp_path / "output")
    input_corpus.save_pairs([("It’s 5%", "C’est «\u00a05\u00a0%\u00a0»…")], np.array([3]))
    replace_unknown_typography(input_corpus, Vocabulary(["«", "»", "’"], 2, None), output_corpus)
    assert (*output_corpus.iter_pairs(), *output_corpus.load_repeats()) == (
        ("It’s 5%", "C'est « 5 % »..."),
        3,
    )

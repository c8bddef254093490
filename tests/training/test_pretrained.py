"""Fine-tuning of Hugging Face models, with tiny random networks of each architecture."""

import json
import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from pretrained_models import save_random_model
from project import write_corpus
from safetensors.torch import load_file, save_file
from typer.testing import CliRunner

from nmtflow import Translator
from nmtflow.cli import app
from nmtflow.config.model import TrainingConfig
from nmtflow.corpus.stored_corpus import StoredCorpus, write_pairs
from nmtflow.models.huggingface import PretrainedTokenizer, load_network
from nmtflow.models.pretrained import PretrainedModel
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.stages.train import train_model
from nmtflow.training.dataset import TrainingDataset
from nmtflow.training.pretrained_examples import encode_pretrained_pairs
from nmtflow.training.pretrained_network import PretrainedLoss, PretrainedNetwork
from nmtflow.training.trainer import Trainer
from nmtflow.utils.errors import Interrupted

pytestmark = pytest.mark.slow

ARCHITECTURES = ["marian", "nllb", "m2m100", "t5"]
PAIRS = [
    (f"the {noun} {verb}{adverbial}", f"le {french_noun} {french_verb}{french_adverbial}")
    for noun, french_noun in (("dog", "chien"), ("cat", "chat"))
    for verb, french_verb in (("runs", "court"), ("sleeps", "dort"))
    for adverbial, french_adverbial in (("", ""), (" in the garden", " dans le jardin"))
]
DEV_PAIRS = PAIRS[:2]


@pytest.fixture
def load_base_model(build_shared_directory):
    def save_model(architecture, directory):
        """Scale the weights down, because their loss would be reported as divergence."""
        path = save_random_model(architecture, directory) / "model.safetensors"
        weights = {name: weight / 3 for name, weight in load_file(path).items()}
        save_file(weights, path, {"format": "pt"})

    def load_model(architecture):
        fill_directory = partial(save_model, architecture)
        directory = build_shared_directory(f"fine-tuning-{architecture}", fill_directory)
        return PretrainedModel.from_name_or_path(directory, ("en", "fr"))

    return load_model


@pytest.fixture
def create_context(tmp_path):
    corpus = StoredCorpus(tmp_path / "corpus")
    corpus.directory.mkdir()
    corpus.save_pairs(PAIRS, np.full(len(PAIRS), 4))
    write_pairs(tmp_path / "dev.tsv", DEV_PAIRS)

    def create_named_context(name, model, lora_rank=None, **overrides):
        directories = tmp_path / name / "output", tmp_path / name / "checkpoints"
        for directory in directories:
            directory.mkdir(parents=True)
        further = {"epochs": 3, "learning_rate": 0.01, "batch_size": 120} | overrides
        settings = {"further": further, "pretrained": {"languages": model.languages}}
        inputs = {"start": model.directory, "domain": corpus.directory, "dev": tmp_path / "dev.tsv"}
        return StageContext(settings | {"lora_rank": lora_rank}, inputs, *directories)

    return create_named_context


def compute_reference_loss(model, pairs):
    """Return transformers' own summed loss over the unbatched `pairs`, and their token count."""
    network, tokenizer, loss, token_count = load_network(model), PretrainedTokenizer(model), 0, 0
    for source, target in pairs:
        labels = torch.tensor([tokenizer.encode_target(target)])
        output = network(input_ids=torch.tensor([tokenizer.encode_source(source)]), labels=labels)
        loss, token_count = loss + output.loss.item() * labels.numel(), token_count + labels.numel()
    return loss, token_count


def compute_reference_perplexity(model):
    loss, token_count = compute_reference_loss(model, DEV_PAIRS)
    return math.exp(loss / token_count)


def read_weights(context):
    return load_file(context.output_directory / "model/model.safetensors")


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "mbart"])
def test_loss_of_a_padded_batch_matches_transformers(load_base_model, architecture):
    model = load_base_model(architecture)
    arrays = encode_pretrained_pairs(PretrainedTokenizer(model), ((pair, 1) for pair in PAIRS))
    batch = TrainingDataset([arrays], TrainingConfig()).collate_batch(np.arange(len(PAIRS)))
    network = PretrainedNetwork(load_network(model), None, dropout=None).eval()
    loss, word_loss = PretrainedLoss(network, 0.1)(batch)
    expected_loss, token_count = compute_reference_loss(model, PAIRS)
    assert (word_loss.item(), len(batch.labels)) == (
        pytest.approx(expected_loss, 1e-4),
        token_count,
    )
    expected_smoothed_loss = torch.nn.functional.cross_entropy(
        network(batch), batch.labels[:, 0] - 1, reduction="sum", label_smoothing=0.1
    )
    torch.testing.assert_close(loss, expected_smoothed_loss)
    network.move_to_device(torch.device("cpu"), torch.bfloat16)
    assert PretrainedLoss(network, 0)(batch)[1].item() == pytest.approx(expected_loss, 0.1)
    assert {weight.dtype for weight in network.parameters()} == {torch.float32}


@pytest.mark.parametrize("lora_rank", [None, 4])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_saved_model_has_the_validated_weights(
    load_base_model, create_context, architecture, lora_rank
):
    base_model = load_base_model(architecture)
    train_model(context := create_context("run", base_model, lora_rank, dropout=0))
    model = PretrainedModel.from_name_or_path(context.output_directory / "model")
    history = json.loads((context.output_directory / "history.json").read_text())
    perplexity = compute_reference_perplexity(model)
    assert perplexity == pytest.approx(history["dev_perplexity"], 1e-2)
    assert perplexity < compute_reference_perplexity(base_model) * 0.9
    assert len(history["validations"]) == 3
    base_network, network = load_network(base_model), load_network(model)
    assert network.state_dict().keys() == base_network.state_dict().keys()
    assert network.get_input_embeddings().weight.equal(base_network.get_input_embeddings().weight)
    assert {path.name for path in context.output_directory.iterdir()} == {"model", "history.json"}
    checkpoint = load_file(context.checkpoint_directory / "latest.safetensors")
    assert all("lora_" in name for name in checkpoint) == bool(lora_rank)


@pytest.mark.parametrize(("architecture", "lora_rank"), [("m2m100", None), ("t5", 4)])
def test_resumed_fine_tuning_matches_uninterrupted(
    load_base_model, create_context, monkeypatch, architecture, lora_rank
):
    model = load_base_model(architecture)
    expected, resumed = (create_context(name, model, lora_rank) for name in ("expected", "resumed"))
    train_model(expected)

    def stop_at_third_step(trainer, _):
        if trainer.state.step == 3:
            trainer._save_checkpoint()
            raise Interrupted("stopped")

    monkeypatch.setattr(Trainer, "_checkpoint_and_log_if_due", stop_at_third_step)
    with pytest.raises(Interrupted):
        train_model(resumed)
    # A training that restarted at step 0 would be interrupted again.
    train_model(resumed)
    torch.testing.assert_close(read_weights(resumed), read_weights(expected), rtol=0, atol=0)


def test_two_ranks_match_one(load_base_model, create_context):
    model = load_base_model("t5")
    contexts = [create_context(name, model, dropout=0, steps=3) for name in ("one", "two")]
    train_model(contexts[0])
    train_model(replace(contexts[1], process_count=2))
    torch.testing.assert_close(*map(read_weights, contexts), rtol=0, atol=2e-3)


def test_generic_pairs_of_a_held_out_set_are_excluded(load_base_model, create_context):
    context = create_context("run", load_base_model("marian"), steps=1)
    context.inputs |= {"generic": context.inputs["domain"], "excluded 0": context.inputs["dev"]}
    context.settings["generic"] = 0.5
    train_model(context)
    history = json.loads((context.output_directory / "history.json").read_text())
    assert history["examples"]["trained"] == 4 * (2 * len(PAIRS) - len(DEV_PAIRS))


def test_adapt_command_takes_a_directory_and_then_its_own_result(load_base_model, tmp_path):
    corpus = write_corpus(tmp_path / "memory", PAIRS, ("en", "es"))

    def run_adapt(model_directory, output_name, *options):
        arguments = [model_directory, corpus, "--out", tmp_path / output_name, *options]
        arguments += ["--set", "clean.language=false", "--threads", "1"]
        CliRunner().invoke(app, ["adapt", *map(str, arguments)], catch_exceptions=False)
        return json.loads((tmp_path / output_name / "pretrained.json").read_text())

    first = run_adapt(load_base_model("t5").directory, "first", "--pair", "en-es")
    second = run_adapt(tmp_path / "first", "second", "--lora-rank", "2", "--epochs", "1")
    assert first["prompt"] == second["prompt"] == "translate English to Spanish: "
    settings = [metadata["origin"]["further"] for metadata in (first, second)]
    assert [(further["epochs"], further["lora_rank"]) for further in settings] == [
        (2, None),
        (1, 2),
    ]
    assert not list(tmp_path.glob(".adapt-*"))
    translator = Translator(tmp_path / "second", beam=1, threads=1)
    assert (translator.source, translator.target) == ("en", "es")

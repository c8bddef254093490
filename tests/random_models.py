"""Small random networks and data, for tests that need no trained model."""

from types import SimpleNamespace

import numpy as np
import torch

from nmtflow.config.model import ArchitectureConfig, ModelConfig
from nmtflow.data.dataset import TrainingExample, build_example_arrays
from nmtflow.decoding.packing import search_sentences
from nmtflow.decoding.search import beam_search
from nmtflow.models.dimensions import VocabularySizes
from nmtflow.models.factory import build_network
from nmtflow.text.processor import EncodedSentence
from nmtflow.text.vocabulary import EOS_ID, UNK_ID
from nmtflow.training.dataset import TrainingDataset

SMALL_ARCHITECTURE = {
    "width": 48,
    "embedding": 32,
    "heads": 2,
    "feed_forward": 64,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "dropout": 0,
}
FACTOR_SIZE = 5


def build_architecture_configs(**dimensions):
    """Return an ArchitectureConfig with `dimensions` for each architecture variant."""
    common = {"heads": 2, "encoder_layers": 2, "decoder_layers": 3, **dimensions}
    return {
        "transformer": ArchitectureConfig(**common),
        "lstm": ArchitectureConfig(architecture="lstm", **common),
        "one-way lstm": ArchitectureConfig(
            architecture="lstm", bidirectional=False, tied_output=False, **common
        ),
    }


def build_model(vocabulary_size=70, factor_count=0, seed=0, **overrides):
    """Return settings and a network in which biases and norms are random too."""
    settings = ModelConfig(
        **SMALL_ARCHITECTURE | {"vocabulary": "words", "max_length": 100} | overrides
    )
    torch.manual_seed(seed)
    factors = [FACTOR_SIZE] * factor_count
    network = build_network(
        settings.get_architecture_config(),
        VocabularySizes(vocabulary_size + 5, vocabulary_size, factors, factors),
    )
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter) * (parameter.ndim == 1)
    return SimpleNamespace(network=network, settings=settings)


def generate_sentences(lengths, vocabulary_size, factor_count=0, seed=0):
    """Return random encoded sentences. Each of `lengths` includes END."""
    rng = np.random.default_rng(seed)
    return [
        EncodedSentence(
            [*rng.integers(8, vocabulary_size, length - 1).tolist(), EOS_ID],
            rng.integers(FACTOR_SIZE, size=(factor_count, length)).tolist(),
            [],
        )
        for length in lengths
    ]


def generate_examples(model, source_lengths, target_lengths):
    """Return unrelated sentence pairs with random alignments, some of them empty."""
    sizes, rng = model.network.vocabulary_sizes, np.random.default_rng(0)
    sources = generate_sentences(source_lengths, sizes.total, len(sizes.source_factors))
    targets = generate_sentences(target_lengths, sizes.target, len(sizes.target_factors), 1)
    examples = []
    for source, target in zip(sources, targets, strict=True):
        starts = rng.integers(len(source.ids), size=len(target.ids))
        ends = np.minimum(starts + rng.integers(3, size=len(starts)), len(source.ids))
        examples.append(TrainingExample(source, target, (starts.tolist(), ends.tolist())))
    return TrainingDataset([build_example_arrays(examples)], model.settings)


def generate_copy_examples(
    example_count, vocabulary_size, settings, max_length=12, source_size=None
):
    """Return a copy task, with UNKNOWN as the target of ids at or above `vocabulary_size`."""
    lengths = np.random.default_rng(0).integers(max_length // 4, max_length, example_count) + 1
    examples = []
    for source in generate_sentences(lengths, source_size or vocabulary_size):
        target = EncodedSentence(
            [token_id if token_id < vocabulary_size else UNK_ID for token_id in source.ids], [], []
        )
        starts = list(range(len(source.ids)))
        examples.append(TrainingExample(source, target, (starts, [start + 1 for start in starts])))
    return TrainingDataset([build_example_arrays(examples)], settings)


def run_beam_search(engine, sources, constraints, config, needs_attention):
    """Search EncodedSentences as one batch, and return unpacked hypotheses."""
    return search_sentences(
        lambda packed: beam_search(engine, packed, constraints, config), sources, needs_attention
    )

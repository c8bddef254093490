"""Construct the network that an ArchitectureConfig describes."""

import torch

from nmtflow.config.model import ArchitectureConfig
from nmtflow.models.dimensions import VocabularySizes
from nmtflow.models.lstm import Lstm
from nmtflow.models.seq2seq import Seq2SeqModel
from nmtflow.models.transformer import Transformer
from nmtflow.models.weights import Weights


def build_network(
    config: ArchitectureConfig, vocabulary_sizes: VocabularySizes, weights: Weights | None = None
) -> Seq2SeqModel:
    network = (
        Lstm(config, vocabulary_sizes)
        if config.architecture == "lstm"
        else Transformer(config, vocabulary_sizes)
    )
    if weights is not None:
        network.load_state_dict(
            {name: torch.from_numpy(weight) for name, weight in weights.items()}
        )
    return network

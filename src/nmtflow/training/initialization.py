"""Initialize a Transformer from one of the same width, with other depths or feed-forward size."""

import re

import numpy as np
import torch

from nmtflow.models.model_directory import SavedModel
from nmtflow.models.seq2seq import Seq2SeqModel
from nmtflow.models.weights import Weights
from nmtflow.utils.arrays import IntArray

_LAYER_PREFIX = re.compile(r"(encoder|decoder)\.(\d+)(?=\.)")
_FEED_FORWARD_WEIGHT = re.compile(r"(.*\.feed_forward)\.(inner\.\w+|output\.weight)")


def copy_initial_weights(initial_model: SavedModel, network: Seq2SeqModel) -> None:
    """Copy evenly spaced layers, starting with the first, and all other weights that both have."""
    weights, config = initial_model.weights, network.config

    def map_layer(match: re.Match[str]) -> str:
        stack, index = match[1], int(match[2])
        initial_count, count = (
            getattr(settings, f"{stack}_layers") for settings in (initial_model.settings, config)
        )
        return f"{stack}.{round(index * (initial_count - 1) / max(1, count - 1))}"

    for name, parameter in network.named_parameters():
        if (initial_name := _LAYER_PREFIX.sub(map_layer, name)) not in weights:
            continue
        weight = weights[initial_name]
        if match := _FEED_FORWARD_WEIGHT.fullmatch(initial_name):
            units = _select_units(weights, match[1], config.feed_forward)
            weight = weight.take(units, axis=int(match[2] == "output.weight"))
        parameter.detach().copy_(torch.tensor(weight))


def _select_units(weights: Weights, sublayer_name: str, count: int) -> IntArray:
    """Return the `count` feed-forward units with the largest product of input and output norms."""
    input_norms = np.linalg.norm(weights[f"{sublayer_name}.inner.weight"], axis=1)
    output_norms = np.linalg.norm(weights[f"{sublayer_name}.output.weight"], axis=0)
    return np.sort(np.argsort(-input_norms * output_norms, stable=True)[:count])

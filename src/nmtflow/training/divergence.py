"""Detect a training run that diverged although its loss stayed finite."""

import math
from typing import Any

import numpy as np

from nmtflow.data.dataset import ExampleArrays

MAX_INITIAL_LOSS_EXCESS = 3
"""In nats per token: an untrained network's loss exceeds log(vocabulary size) by less than this."""
MIN_COLLAPSE_STEPS = 2000
"""A shorter run may not have improved on the unigram distribution yet."""
MAX_SAMPLED_TOKENS = 5_000_000


def describe_divergence(
    history: dict[str, Any], dataset: ExampleArrays, vocabulary_size: int
) -> str | None:
    """Return evidence that the run in `history` diverged and did not recover, or None."""
    validations = history["validations"]
    losses = [validation["loss"] for validation in validations]
    if history["loss_tokens"]:
        losses.append(history["loss_sum"] / history["loss_tokens"])
    dev_loss = math.log(validations[-1]["perplexity"]) if validations else math.inf
    uniform_loss = math.log(vocabulary_size)
    if dev_loss > uniform_loss and max(losses) > uniform_loss + MAX_INITIAL_LOSS_EXCESS:
        return f"its loss rose to {max(losses):.1f}; the uniform baseline is {uniform_loss:.1f}"
    if history["step"] >= MIN_COLLAPSE_STEPS:
        unigram_loss = _compute_unigram_entropy(dataset)
        if min(losses[-1], dev_loss) > 0.95 * unigram_loss:
            return f"its loss ended at {losses[-1]:.1f}; the unigram baseline is {unigram_loss:.1f}"
    return None


def _compute_unigram_entropy(dataset: ExampleArrays) -> float:
    stride = math.ceil(len(dataset.target) / MAX_SAMPLED_TOKENS)
    counts = np.bincount(dataset.target[::stride, 0])
    probabilities = counts[counts > 0] / counts.sum()
    return float(-(probabilities * np.log(probabilities)).sum())

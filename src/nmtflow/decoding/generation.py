"""The interface between a pretrained model's own beam search and its text processing."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nmtflow.text.aligned_text import Span

MAX_POSITIONS = 500
"""The limit on the subwords of a source or a translation. These models have 512 or more."""


class GenerationOptions(NamedTuple):
    beam_size: int
    n_best: int
    length_penalty: float


class SubwordAttention(NamedTuple):
    weights: NDArray[np.float32]
    """[target subwords, source subwords]"""
    source_spans: list[Span]
    target_spans: list[Span]


class Generation(NamedTuple):
    text: str
    score: float
    length: int
    """In subwords."""
    get_attention: Callable[[], SubwordAttention] | None
    """Lazy, since most hypotheses of a beam are discarded."""


class TextGenerator(Protocol):
    pieces: Sequence[str]
    """The vocabulary, in id order."""
    characters: str
    """The characters that the model can read."""

    def split_subwords(self, text: str) -> list[str]: ...

    def generate_texts(
        self, texts: Sequence[str], options: GenerationOptions, return_attention: bool
    ) -> list[list[Generation]]:
        """Return each text's whole beam, and at least `n_best` hypotheses, best first."""


def get_max_generation_length(source_length: int) -> int:
    return min(2 * source_length + 20, MAX_POSITIONS)


def split_into_batches(lengths: Sequence[int], max_tokens: int) -> list[list[int]]:
    """Return batches of indices, by descending length, with at most `max_tokens` after padding."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if not batches or (len(batches[-1]) + 1) * lengths[batches[-1][0]] > max_tokens:
            batches.append([])
        batches[-1].append(index)
    return batches

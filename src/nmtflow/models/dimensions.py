"""Model dimensions and constants that all backends share. Does not import torch."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class VocabularySizes(NamedTuple):
    total: int
    target: int
    """The decoder can generate only ids below this value."""
    source_factors: Sequence[int] = ()
    target_factors: Sequence[int] = ()


def get_alignment_layer_index(decoder_layer_count: int) -> int:
    """Return the decoder layer whose first head is trained with guided alignment.

    The penultimate layer gives the best alignments (Garg et al., 2019).
    """
    return max(0, decoder_layer_count - 2)


def get_lstm_embedding_scale(embedding_size: int) -> float:
    """Return the factor applied to embeddings before the LSTM gates.

    Embeddings are initialized at the scale of an output layer, which is too small for the gates.
    """
    return float(embedding_size**0.5 / 2)


def get_positional_encodings(min_length: int, width: int) -> NDArray[np.float32]:
    """Return sinusoidal encodings [positions, width] for at least `min_length` positions.

    See Vaswani et al., 2017, section 3.5. All sines precede all cosines.
    """
    return _compute_positional_encodings(1 << max(9, min_length.bit_length()), width)


@cache
def _compute_positional_encodings(length: int, width: int) -> NDArray[np.float32]:
    angles = np.arange(length)[:, None] * 10_000 ** (-np.arange(0, width, 2) / width)
    return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)

"""The interface between beam search and a model or an ensemble average (section 8.1.2)."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from nmtflow.utils.arrays import FloatArray, IntArray

CONCURRENT_SEARCHES = 4
"""Batches in progress on a GPU, so that it computes one while the host selects another's beams."""


class StepOutputSpec(NamedTuple):
    """The outputs that the search needs from each decoder step."""

    special_count: int
    """Ids below this value are excluded from the top-k candidates."""
    required_ids: Sequence[int]
    """Ids that are always scored, in the first columns: those up to EOS_ID, then placeholders."""
    top_k: int
    """The minimum number of highest-scoring other ids to return, excluding `banned_ids`."""
    banned_ids: Sequence[int]
    return_attention: bool
    beam_size: int
    """The maximum number of hypotheses per sentence."""


class StepOutput(NamedTuple):
    scores: FloatArray
    """[R, columns]: log-probabilities"""
    ids: NDArray[np.int32]
    """[groups, columns]: the id of each column, shared by R / groups consecutive rows"""
    factors: IntArray
    """[R, factors]: the predicted factors of the previous id"""


class Scorer(Protocol):
    """The decoder state of one batch during a search."""

    def step(self, previous_ids: IntArray) -> StepOutput:
        """Run one decoder step on the previous ids and their factors, [R, 1 + factors]."""

    def reorder_state(self, parent_rows: IntArray, sentence_indices: IntArray | None) -> None:
        """Continue from the hypotheses in `parent_rows`.

        `sentence_indices` lists the sentences that remain active, or is None if all of them do.
        """

    def get_attention(self, nodes: IntArray) -> FloatArray:
        """Return [nodes, S] attention weights. A node is a row, numbered across all steps."""


def count_padded_tokens(lengths: IntArray) -> IntArray:
    """Implement `Engine.count_batch_tokens` for batches that are padded to their longest source."""
    return np.arange(1, len(lengths) + 1) * int(lengths[0])


class Engine(Protocol):
    factor_count: int
    batch_tokens: int
    """The maximum number of source ids in a batch, times the beam size."""
    is_gpu: bool
    """If true, forked processes cannot use the engine."""

    def count_batch_tokens(self, lengths: IntArray) -> IntArray:
        """Return the size in source ids of a batch of each prefix of the descending `lengths`."""

    def start_batch(
        self, source: IntArray, lengths: IntArray, output_spec: StepOutputSpec
    ) -> Scorer:
        """Encode `source` [N, 1 + factors], whose sentences have the given `lengths` [B].

        Raises MemoryError if the batch does not fit.
        """

"""Decoding constraints: each source placeholder is generated once, and no n-gram loops."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nmtflow.decoding.engine import StepOutput, StepOutputSpec
from nmtflow.text.processor import TextProcessor
from nmtflow.text.vocabulary import EOS_ID, UNK_ID
from nmtflow.utils.arrays import FloatArray, IntArray
from nmtflow.utils.jit import compile_exact_kernel, compile_inline
from nmtflow.utils.softmax import compute_range_max
from nmtflow.utils.vector_type import VECTOR_WIDTH

PlaceholderMask = NDArray[np.bool_]

MAX_REPEAT_PERIOD = 6
RECENT_ID_COUNT = 2 * MAX_REPEAT_PERIOD
"""The number of trailing ids of a hypothesis that are checked for repeated n-grams."""
OMISSION_PENALTY = 6.0
"""Subtracted from the EOS log-probability for each pending placeholder.

Forbidding EOS would make a model that gives the placeholder a low probability generate spurious
text. Postprocessing inserts an omitted placeholder at the position that the attention indicates.
"""


class ConstraintState(NamedTuple):
    pending_placeholders: PlaceholderMask
    """[R, placeholders]: the source's placeholders that the hypothesis has not generated yet"""
    recent_ids: IntArray
    """[R, RECENT_ID_COUNT]: the last ids, initially distinct negative values"""


@dataclass(frozen=True)
class Constraints:
    vocabulary_size: int
    placeholder_ids: range
    """Lower ids are never generated, except EOS_ID and, if `unknown_allowed`, UNK_ID."""
    unknown_allowed: bool
    banned_ids: Sequence[int] = ()

    @classmethod
    def from_text_processor(cls, text_processor: TextProcessor) -> Self:
        vocabulary = text_processor.vocabulary
        return cls(
            vocabulary.target_size, text_processor.placeholder_ids, not vocabulary.subword_model
        )

    def build_output_spec(
        self, source_ids: IntArray, count: int, return_attention: bool, beam_size: int
    ) -> StepOutputSpec:
        """Return the step outputs that `select_top_k` needs for `count` candidates per row."""
        start, stop = self.placeholder_ids.start, self.placeholder_ids.stop
        placeholder_ids = np.unique(
            source_ids[(start <= source_ids) & (source_ids < stop)]
        ).tolist()
        required_ids = [*range(EOS_ID + 1), *placeholder_ids]
        return StepOutputSpec(
            stop,
            required_ids,
            count + MAX_REPEAT_PERIOD,
            self.banned_ids,
            return_attention,
            beam_size,
        )

    def init_state(self, source_ids: IntArray, lengths: IntArray) -> ConstraintState:
        """Return the state of one empty hypothesis per sentence, from the `source_ids` [N]."""
        slots = source_ids - self.placeholder_ids.start
        pending_placeholders = np.zeros((len(lengths), len(self.placeholder_ids)), np.bool_)
        is_placeholder = (slots >= 0) & (slots < len(self.placeholder_ids))
        sentence_indices = np.repeat(np.arange(len(lengths)), lengths)
        pending_placeholders[sentence_indices[is_placeholder], slots[is_placeholder]] = True
        return ConstraintState(
            pending_placeholders, np.tile(np.arange(-RECENT_ID_COUNT, 0), (len(lengths), 1))
        )

    def advance_state(
        self, state: ConstraintState, parent_rows: IntArray, next_ids: IntArray
    ) -> ConstraintState:
        """Return the state after appending `next_ids` [R] to the hypotheses in `parent_rows`."""
        next_state = ConstraintState(
            state.pending_placeholders[parent_rows], state.recent_ids[parent_rows]
        )
        _append_ids(*next_state, next_ids, self.placeholder_ids.start)
        return next_state

    def select_top_k(
        self, step_output: StepOutput, state: ConstraintState, count: int
    ) -> tuple[FloatArray, IntArray, FloatArray]:
        """Return each row's top `count` allowed log-probabilities and ids, and its EOS score.

        The shapes are [R, count], [R, count] and [R]. Overwrites the scores of `step_output`.
        """
        first_placeholder = self.placeholder_ids.start
        return _select_top_k(
            step_output.scores,
            step_output.ids,
            self._allowed_mask,
            first_placeholder,
            *state,
            count,
        )

    @cached_property
    def _allowed_mask(self) -> NDArray[np.bool_]:
        allowed_mask = np.arange(self.vocabulary_size) >= self.placeholder_ids.start
        allowed_mask[UNK_ID], allowed_mask[list(self.banned_ids)] = self.unknown_allowed, False
        return allowed_mask


@compile_exact_kernel
def _append_ids(
    pending_placeholders: PlaceholderMask,
    recent_ids: IntArray,
    next_ids: IntArray,
    first_placeholder: int,
) -> None:
    for row, token_id in enumerate(next_ids):
        for position in range(RECENT_ID_COUNT - 1):
            recent_ids[row, position] = recent_ids[row, position + 1]
        recent_ids[row, -1] = token_id
        if 0 <= token_id - first_placeholder < pending_placeholders.shape[1]:
            pending_placeholders[row, token_id - first_placeholder] = False


@compile_exact_kernel
def _select_top_k(
    scores: FloatArray,
    ids: NDArray[np.int32],
    allowed_mask: NDArray[np.bool_],
    first_placeholder: int,
    pending_placeholders: PlaceholderMask,
    recent_ids: IntArray,
    count: int,
) -> tuple[FloatArray, IntArray, FloatArray]:
    """Pop each row's maximum from `scores` [R, columns] until `count` allowed ids are found.

    The maximum of each block of VECTOR_WIDTH columns is cached, so a pop rescans only one block.
    """
    row_count, column_count = scores.shape
    token_log_probs = np.empty((row_count, count), np.float32)
    token_ids = np.zeros((row_count, count), np.int64)
    eos_log_probs = np.empty(row_count, np.float32)
    block_maxima = np.empty(-(-column_count // VECTOR_WIDTH), np.float32)
    for row in range(row_count):
        pending_count = rank = 0
        for slot in range(pending_placeholders.shape[1]):
            pending_count += pending_placeholders[row, slot]
        eos_log_probs[row] = scores[row, EOS_ID] - OMISSION_PENALTY * pending_count
        for block in range(len(block_maxima)):
            block_maxima[block] = _compute_block_max(scores, row, block)
        while rank < count:
            block = 0
            for next_block in range(len(block_maxima)):
                block = next_block if block_maxima[next_block] > block_maxima[block] else block
            token_log_probs[row, rank] = block_maxima[block]
            if not block_maxima[block] > -np.inf:
                rank += 1
                continue
            column = block * VECTOR_WIDTH
            while column < column_count - 1 and scores[row, column] != block_maxima[block]:
                column += 1
            scores[row, column] = -np.inf
            block_maxima[block] = _compute_block_max(scores, row, block)
            token_id = ids[row // (row_count // len(ids)), column]
            slot = token_id - first_placeholder
            is_allowed = (
                pending_placeholders[row, slot]
                if 0 <= slot < pending_placeholders.shape[1]
                else allowed_mask[token_id]
            )
            if is_allowed and not would_repeat_ngram(recent_ids, row, token_id):
                token_ids[row, rank] = token_id
                rank += 1
    return token_log_probs, token_ids, eos_log_probs


@compile_inline
def _compute_block_max(scores: FloatArray, row: int, block: int) -> Any:
    column_count, start = scores.shape[1], block * VECTOR_WIDTH
    return compute_range_max(
        scores, row * column_count + start, min(VECTOR_WIDTH, column_count - start)
    )


@compile_exact_kernel
def would_repeat_ngram(recent_ids: IntArray, row: int, token_id: int) -> bool:
    """Return whether `token_id` would start a third consecutive copy of an n-gram in `row`.

    For a single token, the limit is the fourth copy.
    """
    for period in range(1, MAX_REPEAT_PERIOD + 1):
        if recent_ids[row, RECENT_ID_COUNT - period] == token_id:
            is_periodic = True
            for position in range(RECENT_ID_COUNT - max(2, period), RECENT_ID_COUNT):
                is_periodic &= recent_ids[row, position] == recent_ids[row, position - period]
            if is_periodic:
                return True
    return False

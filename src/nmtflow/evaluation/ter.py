"""sacreBLEU's TER with a compiled edit distance. The Python one takes 0.25 s per Chinese line."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import lib_ter
from sacrebleu.metrics.ter import TER

from nmtflow.config.names import is_unspaced
from nmtflow.utils.jit import compile_exact_kernel

BEAM_WIDTH = 25
"""As in tercom, only the cells within this distance of the diagonal are computed."""
_MATCH, _SUBSTITUTE, _DELETE, _INSERT = b" sdi"
_INFINITE_COST = 1 << 30


def create_ter_metric(language: str, references: Sequence[Sequence[str]]) -> TER:
    # sacreBLEU has no hook for the edit distance, so patch it. The results are identical.
    lib_ter.BeamEditDistance = EditDistance  # type: ignore[misc, assignment]
    # TER counts word edits, and would treat a sentence without spaces as a single word.
    unspaced = is_unspaced(language)
    return TER(normalized=unspaced, asian_support=unspaced, references=references)


class EditDistance:
    """A compiled replacement for sacreBLEU's `BeamEditDistance`."""

    def __init__(self, reference: list[str]) -> None:
        self._word_ids = {word: index for index, word in enumerate(reference)}
        self._reference_ids = self._encode_words(reference)

    def __call__(self, hypothesis: list[str]) -> tuple[int, str]:
        """Return the edit distance and the trace that turns `hypothesis` into the reference.

        The trace has one character per operation: space (match), `s`, `d` or `i`.
        """
        trace = np.empty(len(hypothesis) + len(self._reference_ids), np.uint8)
        distance, trace_start = _compute_edit_distance(
            self._encode_words(hypothesis), self._reference_ids, trace
        )
        return distance, trace[trace_start:].tobytes().decode()

    def _encode_words(self, words: list[str]) -> NDArray[np.int32]:
        return np.array([self._word_ids.get(word, -1) for word in words], np.int32)


@compile_exact_kernel
def _compute_edit_distance(
    hypothesis: NDArray[np.int32], reference: NDArray[np.int32], trace: NDArray[np.uint8]
) -> tuple[int, int]:
    """Return the edit distance and `trace_start`.

    `hypothesis` and `reference` are word ids. The operations are written to `trace[trace_start:]`;
    the length of `trace` is the sum of their lengths.
    """
    row_count, column_count = len(hypothesis), len(reference)
    slope = column_count / row_count if row_count else 1.0
    beam_width = math.ceil(slope / 2 + BEAM_WIDTH) if slope / 2 > BEAM_WIDTH else BEAM_WIDTH
    backpointers = np.empty((row_count + 1, column_count + 1), np.uint8)
    backpointers[0] = _INSERT
    costs, previous_costs = np.arange(column_count + 1), np.arange(column_count + 1)
    for i in range(1, row_count + 1):
        costs, previous_costs = previous_costs, costs
        costs[:] = _INFINITE_COST
        diagonal = math.floor(i * slope)
        end = column_count + 1 if i == row_count else min(column_count + 1, diagonal + beam_width)
        for j in range(max(0, diagonal - beam_width), end):
            # On ties, tercom prefers a match or substitution, then a deletion.
            best_cost, operation = previous_costs[j] + 1, _DELETE
            if j:
                is_mismatch = hypothesis[i - 1] != reference[j - 1]
                if previous_costs[j - 1] + is_mismatch <= best_cost:
                    best_cost = previous_costs[j - 1] + is_mismatch
                    operation = _SUBSTITUTE if is_mismatch else _MATCH
                if costs[j - 1] + 1 < best_cost:
                    best_cost, operation = costs[j - 1] + 1, _INSERT
            costs[j], backpointers[i, j] = best_cost, operation
    i, j, trace_start = row_count, column_count, len(trace)
    while i > 0 or j > 0:
        trace_start -= 1
        operation = trace[trace_start] = backpointers[i, j]
        i, j = i - (operation != _INSERT), j - (operation != _DELETE)
    return costs[column_count], trace_start

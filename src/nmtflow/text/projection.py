"""Projection of source spans and positions onto the words of a translation."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from nmtflow.text.aligned_text import AlignedWord, Span

CONTEXT_WORD_COUNT = 20
"""The number of words on each side of a source span that a projection considers."""


class Projector:
    """Each projection reads only nearby words, so the total time is linear in the line length."""

    def __init__(self, words: Sequence[AlignedWord]) -> None:
        self._words = words
        self._indices = sorted(range(len(words)), key=lambda index: words[index].source_span)
        self._source_starts = [words[index].source_span[0] for index in self._indices]
        self._source_ends = list(
            accumulate((words[index].source_span[1] for index in self._indices), max)
        )
        self._reserved_ends = [0] * len(words)
        """For each word, the end of the reserved range that contains it, or 0."""

    def project_span(self, span: Span) -> tuple[int, int] | None:
        """Return the non-empty range of unreserved words that is best aligned to `span`."""
        window = self._get_window(span)
        best_range, best_score, score, start_index = None, float("-inf"), 0.0, window.start
        for index in window:
            if self._reserved_ends[index]:
                score = 0.0
                continue
            if score <= 0:
                score, start_index = 0.0, index
            word = self._words[index]
            overlaps_span = span[0] < word.source_span[1] and word.source_span[0] < span[1]
            score += word.confidence if overlaps_span else -word.confidence / 2
            if score > best_score:
                best_score, best_range = score, (start_index, index + 1)
        return best_range

    def reserve_range(self, start_index: int, end_index: int) -> None:
        """Exclude these words from later spans, and their inner boundaries from later positions."""
        self._reserved_ends[start_index:end_index] = [end_index] * (end_index - start_index)

    def project_position(self, position: int) -> int:
        """Return the insertion index in the words that best corresponds to source `position`."""
        window = self._get_window((position, position))
        word_scores = (
            word.confidence * (1 if word.source_span[0] < position else -1)
            for word in self._words[window.start : window.stop]
        )
        cumulative_scores = [0.0, *accumulate(word_scores)]
        index = window.start + cumulative_scores.index(max(cumulative_scores))
        return max(index, self._reserved_ends[index - 1]) if index else 0

    def _get_window(self, span: Span) -> range:
        """Return the range of the words that are aligned to `span` or to its context."""
        low = bisect_right(self._source_ends, span[0]) - CONTEXT_WORD_COUNT
        high = bisect_left(self._source_starts, span[1]) + CONTEXT_WORD_COUNT
        indices = self._indices[max(0, low) : high]
        return range(min(indices, default=0), max(indices, default=-1) + 1)

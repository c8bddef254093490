"""A translation with a word alignment to the source, which is updated on each text edit."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

Span = tuple[int, int]
TextEdit = tuple[int, int, str]
"""(start, end, replacement), in character offsets."""
ENTITY_CONFIDENCE = 2.0
"""The link confidence of an entity. Confidences derived from attention are at most 1."""


class AlignedWord(NamedTuple):
    target_span: Span
    source_span: Span
    confidence: float
    features: tuple[str, ...] = ()


class AlignedText(NamedTuple):
    text: str
    words: list[AlignedWord]

    def merge_compound_parts(self) -> list[AlignedWord]:
        """Return the words with compound parts merged, so that nothing is inserted between them."""
        words: list[AlignedWord] = []
        for word in self.words:
            start = word.target_span[0]
            boundary_chars = self.text[start - 1 : start + 1]
            if (
                words
                and words[-1].target_span[1] == start
                and boundary_chars.isalpha()
                and boundary_chars.islower()
            ):
                most_confident = max(words[-1], word, key=lambda part: part.confidence)
                words[-1] = most_confident._replace(
                    target_span=(words[-1].target_span[0], word.target_span[1])
                )
            else:
                words.append(word)
        return words

    def copy_with_edits(self, edits: Sequence[TextEdit]) -> "AlignedText":
        """Return a copy with `edits` applied. They must be sorted and must not overlap."""
        if not edits:
            return self
        map_span = SpanMapper(edits)
        words = [word._replace(target_span=map_span(word.target_span)) for word in self.words]
        non_empty_words = [word for word in words if word.target_span[0] < word.target_span[1]]
        return AlignedText(apply_edits(self.text, edits), non_empty_words)

    def copy_with_source_edits(self, edits: Sequence[TextEdit]) -> "AlignedText":
        """Return a copy whose source spans refer to the source after `edits`."""
        map_span = SpanMapper(edits)
        words = [word._replace(source_span=map_span(word.source_span)) for word in self.words]
        return AlignedText(self.text, words)


def concatenate_texts(parts: Sequence[AlignedText]) -> AlignedText:
    if len(parts) == 1:
        return parts[0]
    words, offset = [], 0
    for part in parts:
        for word in part.words:
            start, end = word.target_span
            words.append(word._replace(target_span=(offset + start, offset + end)))
        offset += len(part.text)
    return AlignedText("".join(part.text for part in parts), words)


def apply_edits(text: str, edits: Sequence[TextEdit]) -> str:
    if not edits:
        return text
    parts, offset = [], 0
    for start, end, replacement in edits:
        parts += [text[offset:start], replacement]
        offset = end
    return "".join([*parts, text[offset:]])


def invert_edits(text: str, edits: Sequence[TextEdit]) -> list[TextEdit]:
    """Return the edits that convert `apply_edits(text, edits)` back to `text`."""
    inverse_edits, shift = [], 0
    for start, end, replacement in edits:
        inverse_edits.append((start + shift, start + shift + len(replacement), text[start:end]))
        shift += len(replacement) - (end - start)
    return inverse_edits


def resolve_overlaps(edits: Iterable[TextEdit]) -> list[TextEdit]:
    """Sort `edits`, and truncate the start of any edit that overlaps the previous one."""
    disjoint_edits: list[TextEdit] = []
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        start = max(start, disjoint_edits[-1][1]) if disjoint_edits else start
        disjoint_edits.append((start, max(start, end), replacement))
    return disjoint_edits


def mask_spans(text: str, spans: Sequence[Span], character: str) -> str:
    """Return `text` with `character` at each position in `spans`, so that offsets are unchanged."""
    if not spans:
        return text
    edits = resolve_overlaps((start, end, "") for start, end in spans)
    return apply_edits(text, [(start, end, character * (end - start)) for start, end, _ in edits])


def trim_span(line: str, span: Span) -> Span:
    """Return `span` without the whitespace at its ends."""
    text = line[slice(*span)]
    start = span[0] + len(text) - len(text.lstrip())
    return start, start + len(text.strip())


class SpanMapper:
    """Maps a span to its offsets after `edits`. An insertion at its boundary stays outside it."""

    def __init__(self, edits: Sequence[TextEdit]) -> None:
        self._starts = [start for start, _, _ in edits]
        self._ends = [end for _, end, _ in edits]
        self._length_deltas = [
            0,
            *accumulate(len(text) - (end - start) for start, end, text in edits),
        ]

    def __call__(self, span: Span) -> Span:
        start, end = span
        edits_before_start = bisect_right(self._ends, start)
        if edits_before_start < len(self._starts):
            start = min(start, self._starts[edits_before_start])
        edits_before_end = bisect_left(self._starts, end)
        if edits_before_end:
            end = max(end, self._ends[edits_before_end - 1])
        return start + self._length_deltas[edits_before_start], end + self._length_deltas[
            edits_before_end
        ]

"""Hard-wrapped paragraphs: their lines are joined for translation, and then wrapped again."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Self

import regex

from nmtflow.text.aligned_text import AlignedText, Span, TextEdit, apply_edits, invert_edits
from nmtflow.text.syntax.blocks import LINE_PREFIX_PATTERN

MIN_WRAP_WIDTH = 40
"""The minimum length of a line that is joined to one that does not begin in lowercase."""
_LINE = re.compile(r"[^\s](?:[^\r\n]*[^\s])?")
_SINGLE_LINE_BREAK = re.compile(r"[ ]?\r?\n[ ]*")
_OPEN_LINE_END = regex.compile(r"""[\p{L}\p{M}\d,;、，)}%"”»]""")
_UNSPACED_CHARACTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー、，。]")
# A key and value, or columns.
_TABULAR_LINE = re.compile(r"[^\s:]++(?:[ ][^\s:]++)?:\s|.*?(?:\t|[^.\s][ ]{2})")
_WRAP_POSITION = regex.compile(r"(?<=\S) (?=[^\s?!:;»])|(?<=[\p{Han}\p{Hiragana}、，])(?=\p{Han})")


class JoinedLines(NamedTuple):
    text: str
    restore_edits: list[TextEdit]
    """The edits that convert `text` back to the wrapped text."""

    @classmethod
    def from_text(cls, text: str) -> Self | None:
        """Return `text` without the line breaks inside its sentences, if it has any."""
        edits = list(_iter_join_edits(text)) if "\n" in text else []
        return cls(apply_edits(text, edits), invert_edits(text, edits)) if edits else None

    def restore_translation(self, translation: AlignedText) -> AlignedText:
        """Break each line of `translation` at the same relative positions as its source line."""
        line_breaks = self.restore_edits[::-1]
        edits: list[TextEdit] = []
        for source_span, target_span in zip(
            _iter_line_spans(self.text), _iter_line_spans(translation.text), strict=False
        ):
            matches = _WRAP_POSITION.finditer(translation.text, *target_span)
            spaces, next_index = [match.span() for match in matches], 0
            while line_breaks and line_breaks[-1][0] < source_span[1]:
                start, _, line_break = line_breaks.pop()
                fraction = (start - source_span[0]) / (source_span[1] - source_span[0])
                position = target_span[0] + fraction * (target_span[1] - target_span[0])
                index = min(bisect_left(spaces, (position - 3,)), len(spaces) - 1)
                index = max(index, next_index)
                span = spaces[index] if index < len(spaces) else (target_span[1], target_span[1])
                edits.append((*span, line_break))
                next_index = index + 1
        return translation.copy_with_edits(edits).copy_with_source_edits(self.restore_edits)


def _iter_line_spans(text: str) -> Iterator[Span]:
    offset = 0
    for line in text.split("\n"):
        yield offset, offset + len(line.rstrip())
        offset += len(line) + 1


def _iter_join_edits(text: str) -> Iterator[TextEdit]:
    # A list of lowercase items has neither capitals nor sentence punctuation.
    is_prose = not text.islower() or text.rstrip().endswith((".", "!", "?"))
    for line, next_line in pairwise(_LINE.finditer(text)):
        gap = line.end(), next_line.start()
        if (
            not _SINGLE_LINE_BREAK.fullmatch(text, *gap)
            or not _OPEN_LINE_END.match(line[0][-1])
            or line[0].startswith("#")
            or LINE_PREFIX_PATTERN.match(text, text.index("\n", gap[0]) + 1)
            or _TABULAR_LINE.match(next_line[0])
            or next_line[0].startswith(("-", "|", "}"))
            or (line[0].endswith("}") and next_line[0].endswith("}"))
        ):
            continue
        is_unspaced = bool(_UNSPACED_CHARACTER.match(line[0][-1]))
        # A wrapping program breaks a line only if the next word does not fit.
        next_word = next_line[0].split(" ", 1)[0]
        is_full = len(line[0]) * (1 + is_unspaced) >= MIN_WRAP_WIDTH and (
            len(line[0]) + len(next_word) >= len(next_line[0])
        )
        continues_sentence = is_prose and next_word[0].islower() and " " in line[0]
        if is_full or continues_sentence:
            yield *gap, " " * (not is_unspaced)

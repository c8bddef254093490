"""The reduction of a user's line to plain normalized text, and its inverse for the translation."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from nmtflow.corpus.normalize import NORMALIZATION_STEPS, is_normalized
from nmtflow.text.aligned_text import (
    AlignedText,
    Span,
    TextEdit,
    apply_edits,
    invert_edits,
    mask_spans,
)
from nmtflow.text.delimiters import find_inch_marks
from nmtflow.text.entities.recognizer import EntityRecognizer
from nmtflow.text.markup import BLOCK_END, strip_inline_syntax
from nmtflow.text.syntax.accelerators import Accelerator
from nmtflow.text.syntax.blocks import LINE_PREFIX_PATTERN, iter_block_syntax
from nmtflow.text.syntax.line_wraps import JoinedLines
from nmtflow.text.syntax.messages import find_message_syntax
from nmtflow.text.syntax.verbatim import find_verbatim_spans

MAX_DATE_LENGTH = 40
_NUMBER_SIGN = re.compile("#")
_WHITESPACE_ESCAPE = re.compile(r"\\[nrt]")
_EMOTICON = re.compile(r"(?<!\S)(?:[:;]-?[()DP]|<3|:[a-z_]+:)(?=[.,!?]*(?!\S))")
# Any syntax but a line prefix contains a match.
_NON_PROSE = re.compile(
    r"""[\x00-\x1f"”#$%&(*+./:;<@\[\\_`{|~-]"""
    r"(?<!\.(?![a-zA-Z]))(?<!\((?!\)))(?<![:;-](?= ))(?<!\w-(?=\w))"
)


class Transformation(Protocol):
    @property
    def text(self) -> str:
        """The result of the transformation."""

    def restore_translation(self, translation: AlignedText) -> AlignedText:
        """Convert a translation of `text` to a translation of the transformation's input."""


class NormalizedText(NamedTuple):
    text: str
    restore_edits: list[TextEdit]

    def restore_translation(self, translation: AlignedText) -> AlignedText:
        return translation.copy_with_source_edits(self.restore_edits)


class SourceLine:
    """A line without its markup. All spans are sorted offsets in `text`."""

    def __init__(self, text: str) -> None:
        """Treat `text` as plain text without syntax."""
        self.text = text
        self.has_elements = False
        self.is_message = False
        """Whether the line has the selectors of an ICU or Fluent message."""
        self.syntax_spans: list[Span] = []
        """Syntax that is copied, and that separates the text on its two sides."""
        self.verbatim_spans: list[Span] = []
        """Syntax that is copied as a word of its sentence."""
        self.symbol_spans: list[Span] = []
        """Ordinary punctuation that acts as a symbol: inch marks and emoticons."""
        self._transformations: list[Transformation] = []

    @classmethod
    def parse_line(cls, line: str, recognizer: EntityRecognizer) -> "SourceLine":
        """Remove the inline markup of `line`, normalize it, and find its remaining syntax."""
        source = cls(line)
        if is_normalized(line) and not (_NON_PROSE.search(line) or LINE_PREFIX_PATTERN.match(line)):
            return source
        stripped = strip_inline_syntax(line)
        source.has_elements = bool(stripped.elements)
        source._apply_transformation(stripped if stripped.restore_edits else None)
        for normalized in iter_normalizations(source.text):
            source._apply_transformation(normalized)
        source._apply_transformation(JoinedLines.from_text(source.text))
        source._apply_transformation(Accelerator.from_label(source.text, recognizer.names.ordinary))
        source._find_syntax(recognizer)
        return source

    def get_masked_text(self) -> str:
        """Return `text` with syntax replaced, so that only real text determines its sentences."""
        text = mask_spans(self.text, self.syntax_spans, BLOCK_END)
        return mask_spans(text, self.verbatim_spans, "X")

    def restore_translation(self, translation: AlignedText) -> AlignedText:
        """Return `translation` with the markup restored, and source spans in the original line."""
        for transformation in reversed(self._transformations):
            translation = transformation.restore_translation(translation)
        return translation

    def _apply_transformation(self, transformation: Transformation | None) -> None:
        if transformation:
            self._transformations.append(transformation)
            self.text = transformation.text

    def _find_syntax(self, recognizer: EntityRecognizer) -> None:
        message_spans = find_message_syntax(self.text)
        text = mask_spans(self.text, message_spans, "\n")
        self.is_message = bool(message_spans)
        self.verbatim_spans = find_verbatim_spans(text)
        text = mask_spans(text, self.verbatim_spans, "X")
        if self.is_message:
            # In a plural branch, # stands for the number.
            self.verbatim_spans += [match.span() for match in _NUMBER_SIGN.finditer(text)]
            self.verbatim_spans.sort()
        block_spans = [
            span
            for span in iter_block_syntax(mask_spans(text, message_spans, "X"))
            if not _ends_inside_entity(text, span, recognizer)
        ]
        escape_spans = [match.span() for match in _WHITESPACE_ESCAPE.finditer(text)]
        self.syntax_spans = sorted(message_spans + block_spans + escape_spans)
        emoticon_spans = [match.span() for match in _EMOTICON.finditer(text)]
        self.symbol_spans = sorted(find_inch_marks(text) + emoticon_spans)


def _ends_inside_entity(text: str, span: Span, recognizer: EntityRecognizer) -> bool:
    """Return whether the apparent list marker at `span` starts an entity, as in `3. März`."""
    start, end = span
    if not text[start:end].endswith(". "):
        return False
    entities = recognizer.find_entities(text[start : end + MAX_DATE_LENGTH])
    return any(entity.start < end - start < entity.end for entity in entities)


def iter_normalizations(text: str) -> Iterator[NormalizedText]:
    """Yield the result of each normalization step that changes `text`, with its offsets."""
    for step in () if is_normalized(text) else NORMALIZATION_STEPS:
        if step.normalize(text) != text:
            edits = [
                (*match.span(), replacement)
                for match in step.unit_pattern.finditer(text)
                if (replacement := step.normalize(match[0])) != match[0]
            ]
            normalized = NormalizedText(apply_edits(text, edits), invert_edits(text, edits))
            text = normalized.text
            yield normalized


def select_spans(spans: list[Span], outer_span: Span) -> list[Span]:
    """Return the sorted `spans` that lie inside `outer_span`, relative to its start."""
    if not spans:
        return []
    offset, outer_end = outer_span
    candidates = spans[bisect_left(spans, (offset,)) : bisect_left(spans, (outer_end,))]
    return [(start - offset, end - offset) for start, end in candidates if end <= outer_end]

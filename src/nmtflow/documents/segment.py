"""Segments: the units of translation, which consist of text and inline codes.

The inline codes of a segment are replaced with placeholders for translation, then restored.
"""

import html
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from nmtflow.corpus.annotations import TAG_PATTERN, URL_PATTERN
from nmtflow.text.syntax.messages import find_message_syntax
from nmtflow.utils.errors import UserError

EscapeFunction = Callable[[str], str]

TAGS_NOT_PRESERVED = "This model does not preserve tags, so it supports only plain text."
CONTEXT_PART_COUNT = 10
"""The number of parts on each side of an inline code that are searched for adjacent text."""
PRINTF_SPECIFIER = re.compile(
    r"%[-+#0']*(?:\d+|\*)?(?:\.(?:\d+|\*))?(?:hh?|ll?|[Ljzt])?(?:[A-Za-z@]|<PRI\w+>)"
)
"""A printf conversion specifier, which takes its argument by position."""
VARIABLE_PATTERN = re.compile(
    r"\{\{[^{}\n]*\}\}|\{%[^%\n]*%\}|[$%]?\{[^{}\s]*\}|&#?\w+;|%%|[\0-\x08\x0e-\x1f]"
    rf"|%(?:\d+\$|\([\w.]+\)){PRINTF_SPECIFIER.pattern[1:]}|(?<!\d)(?:{PRINTF_SPECIFIER.pattern}|%\d\b)|%[sd]\b"
    rf"|(?<!\w)\$[A-Za-z_]\w*|{TAG_PATTERN.pattern}"
)
PROSE_VARIABLE_PATTERN = re.compile(f"(?i:{URL_PATTERN.pattern})|{VARIABLE_PATTERN.pattern}")
_SELECTOR_HEADER = re.compile(r",\s*(?:plural|select)|->")
_PLACEHOLDER = re.compile(r"(</?[gx]\d+/?>|\{\d+\})")
_ESCAPED_CHARACTER = re.compile("&(?:amp|lt|gt);")


class InlineCode(NamedTuple):
    """Markup or a variable inside a segment, which is not translated."""

    raw: str
    kind: Literal["open", "close", "word", "standalone", "anchor", "ordered"] = "word"
    """A `standalone` code is treated as a `word` if it is delimited like one. An `anchor` never is,
    and marks a position. `ordered` codes are anchors that keep their order among themselves."""
    pair_id: str = ""
    """The identifier that an opening code shares with its closing code."""


SegmentPart = str | InlineCode


@dataclass(frozen=True)
class Segment:
    parts: list[SegmentPart]
    escape: EscapeFunction
    """Escapes text in the document's syntax. Inline codes are already escaped."""
    raw: str
    """The original document text, which is reused if the translation equals the source."""

    def format_source(self) -> str:
        """Return the translator's input, with placeholders for the inline codes.

        The translator keeps tags such as `<g1>` attached to their words, and treats `{1}` as a
        word.
        """
        return "".join(self._iter_placeholder_parts())

    def render_translation(self, translation: str) -> str:
        """Return `translation` in the document's syntax, with the inline codes restored."""
        if translation == self.format_source():
            return self.raw
        return self.render_parts(self.restore_codes(translation))

    def render_parts(self, parts: list[SegmentPart]) -> str:
        return "".join(self.escape(part) if isinstance(part, str) else part.raw for part in parts)

    def restore_codes(self, translation: str) -> list[SegmentPart]:
        """Return the parts of `translation`: unescaped text, and a code for each placeholder."""
        placeholder_parts = zip(self._iter_placeholder_parts(), self.parts, strict=True)
        codes = {key: part for key, part in placeholder_parts if isinstance(part, InlineCode)}
        pieces = _PLACEHOLDER.split(translation)
        if Counter(piece for piece in pieces[1::2] if piece in codes) != Counter(codes.keys()):
            raise UserError(TAGS_NOT_PRESERVED)
        sequences: dict[str, deque[InlineCode]] = defaultdict(deque)
        for placeholder, code in codes.items():
            sequences[_get_sequence_name(code) or placeholder].append(code)
        return merge_text_parts(
            sequences[_get_sequence_name(codes[piece]) or piece].popleft()
            if index % 2 and piece in codes
            else _ESCAPED_CHARACTER.sub(lambda match: html.unescape(match[0]), piece)
            for index, piece in enumerate(pieces)
        )

    def _iter_placeholder_parts(self) -> Iterator[str]:
        partner_indices = match_paired_codes(self.parts)
        for index, part in enumerate(self.parts):
            if isinstance(part, str):
                yield html.escape(part, quote=False)
            elif index in partner_indices:
                yield f"<g{index}>" if part.kind == "open" else f"</g{partner_indices[index]}>"
            elif part.kind == "word" or (part.kind == "standalone" and self._is_delimited(index)):
                yield f"{{{index}}}"
            else:
                yield f"<x{index}/>"

    def _is_delimited(self, index: int) -> bool:
        """Return whether the code at `index` has a word boundary on both sides."""
        before, after = (
            next(filter(None, (part for part in side if isinstance(part, str))), "")
            for side in (
                self.parts[max(0, index - CONTEXT_PART_COUNT) : index][::-1],
                self.parts[index : index + CONTEXT_PART_COUNT],
            )
        )
        return bool(re.fullmatch(r"[\s(\[\"„“«]?", before[-1:])) and not after[:1].isalnum()


def _get_sequence_name(code: InlineCode) -> str:
    """Return a name shared by the codes that must stay in source order, or an empty string.

    The arguments of printf specifiers are positional: a type mismatch would crash the program.
    """
    if code.kind == "ordered":
        return "ordered"
    return "printf" if PRINTF_SPECIFIER.fullmatch(code.raw) else ""


def merge_text_parts(parts: Iterable[SegmentPart]) -> list[SegmentPart]:
    """Return `parts` with adjacent strings joined, and without empty strings."""
    merged_parts: list[SegmentPart] = []
    for is_text, group in groupby(filter(None, parts), key=lambda part: isinstance(part, str)):
        items = list(group)
        merged_parts += ["".join(map(str, items))] if is_text else items
    return merged_parts


def has_words(parts: Iterable[SegmentPart]) -> bool:
    return any(isinstance(part, str) and any(map(str.isalnum, part)) for part in parts)


def match_paired_codes(parts: Sequence[SegmentPart]) -> dict[int, int]:
    """Return the index of each code's opening or closing partner, for properly nested codes."""
    partner_indices: dict[int, int] = {}
    open_stack: list[tuple[int, str]] = []
    open_counts: Counter[str] = Counter()
    for index, part in enumerate(parts):
        if isinstance(part, str):
            continue
        if part.kind == "open":
            open_stack.append((index, part.pair_id))
            open_counts[part.pair_id] += 1
        elif part.kind == "close" and open_counts[part.pair_id]:
            while (top := open_stack.pop())[1] != part.pair_id:
                open_counts[top[1]] -= 1
            open_counts[part.pair_id] -= 1
            partner_indices |= {index: top[0], top[0]: index}
    return partner_indices


def protect_variables(
    parts: Iterable[SegmentPart],
    escape: EscapeFunction = str,
    pattern: re.Pattern[str] = VARIABLE_PATTERN,
) -> list[SegmentPart]:
    """Return `parts`, with each match of `pattern` in their text as an inline code."""
    return [
        piece
        for part in merge_text_parts(parts)
        for piece in (split_variables(part, escape, pattern) if isinstance(part, str) else [part])
    ]


def find_variables(text: str) -> list[str]:
    """Return the variables in `text`, such as `%d` and `{name}`, in sorted order."""
    return sorted(match[0] for match in VARIABLE_PATTERN.finditer(text))


def find_selector_spans(text: str) -> list[tuple[int, int]]:
    """Return the spans of the selector syntax in `text`, if it has an ICU or Fluent header.

    In a plain text file " one {name}" may be one branch of a longer message, but not in a document.
    """
    return find_message_syntax(text) if _SELECTOR_HEADER.search(text) else []


def split_variables(
    text: str, escape: EscapeFunction, pattern: re.Pattern[str] = VARIABLE_PATTERN
) -> Iterator[SegmentPart]:
    """Yield the parts of `text`, with each match of `pattern` as an inline code.

    The syntax of ICU and Fluent messages remains text: `{dog}` may be a branch to translate.
    """
    syntax_offsets = {index for span in find_selector_spans(text) for index in range(*span)}
    offset = 0
    for match in pattern.finditer(text):
        if not syntax_offsets.isdisjoint(range(*match.span())):
            continue
        yield text[offset : match.start()]
        yield InlineCode(escape(match[0]))
        offset = match.end()
    yield text[offset:]

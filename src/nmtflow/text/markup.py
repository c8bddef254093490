"""Inline markup: stripped before translation, then projected onto the aligned target words.

The model never receives a tag, so this works with any model and the output is always well-formed.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from lxml.html.defs import tags as html_tag_names

from nmtflow.corpus.annotations import CHARACTER_REFERENCE_PATTERN, MESSAGE_TAG_PATTERN, TAG_PATTERN
from nmtflow.corpus.normalize import TERMINAL_COLOR_PATTERN
from nmtflow.text.aligned_text import (
    AlignedText,
    AlignedWord,
    Span,
    TextEdit,
    mask_spans,
    trim_span,
)
from nmtflow.text.projection import Projector
from nmtflow.text.syntax.markdown import iter_markdown_pairs
from nmtflow.text.syntax.verbatim import CODE_SPAN_PATTERN

_MARKUP = re.compile(f"{TAG_PATTERN.pattern}|{CHARACTER_REFERENCE_PATTERN.pattern}")
_MESSAGE_MARKUP = re.compile(f"{MESSAGE_TAG_PATTERN.pattern}|{CHARACTER_REFERENCE_PATTERN.pattern}")
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_BLOCK_TAGS = set("p br div li ul ol td th tr table h1 h2 h3 h4 h5 h6 title option dt dd".split())
BLOCK_END = "\x1e"
"""Replaces a tag that is a sentence boundary."""
MAX_NESTING_DEPTH = 100


@dataclass
class Element:
    """A markup element. `start` and `end` are character offsets in the stripped text."""

    opening_tag: str
    start: int
    closing_tag: str = ""
    end: int = 0
    children: list["Element"] = field(default_factory=list)


class StrippedLine(NamedTuple):
    text: str
    elements: list[Element]
    restore_edits: list[TextEdit]
    """The edits that convert `text` back to the original line."""
    escaped_characters: str
    """The characters that the original line encodes as character references."""

    def restore_translation(self, translation: AlignedText) -> AlignedText:
        """Return `translation` with the tags, and with source spans in the original line."""
        text = translation.text
        words = translation.merge_compound_parts()
        edits = list(
            _project_elements(self.elements, self.text, (0, len(self.text)), words, (0, len(text)))
        )
        edits += [
            (position, position + 1, _ESCAPES.get(char, ""))
            for position, char in enumerate(text)
            if char in self.escaped_characters or char == BLOCK_END
        ]
        result = translation.copy_with_edits(sorted(edits, key=lambda edit: edit[:2]))
        return result.copy_with_source_edits(self.restore_edits)


class _Mark(NamedTuple):
    """A tag, a character reference or a Markdown delimiter."""

    start: int
    end: int
    kind: Literal["open", "close", "standalone", "reference"]
    name: str
    plain_text: str = ""


def strip_markup(line: str) -> StrippedLine:
    """Remove the tags of a corpus line, and decode its character references."""
    if "<" not in line and "&" not in line:
        return StrippedLine(line, [], [], "")
    return _strip_marks(line, _parse_marks(_MARKUP.finditer(line)))


def strip_inline_syntax(line: str) -> StrippedLine:
    """Like `strip_markup`, with Markdown and terminal colors too.

    Tags in code spans, and names such as <Enter>, remain in the text.
    """
    marks = [
        mark
        for index, (opening, closing) in enumerate(iter_markdown_pairs(line))
        for mark in (_Mark(*opening, "open", str(index)), _Mark(*closing, "close", str(index)))
    ]
    if "<" in line or "&" in line:
        code_spans = [match.span() for match in CODE_SPAN_PATTERN.finditer(line)]
        masked_line = mask_spans(line, _list_spans(marks), "\0")
        code_mask = mask_spans(masked_line, code_spans, "\0")
        matches = list(_MESSAGE_MARKUP.finditer(masked_line))
        closed_names = {match[2].lower() for match in matches if match[1]}
        marks += _parse_marks(
            match
            for match in matches
            if not match[2]
            or not (code_mask[match.start()] == "\0" or _is_bracketed_name(match, closed_names))
        )
    if "\x1b" in line:
        matches = list(TERMINAL_COLOR_PATTERN.finditer(mask_spans(line, _list_spans(marks), " ")))
        marks += [_Mark(*match.span(), "standalone", "") for match in matches]
    return _strip_marks(line, sorted(marks)) if marks else StrippedLine(line, [], [], "")


def _list_spans(marks: Iterable[_Mark]) -> list[Span]:
    return [(mark.start, mark.end) for mark in marks]


def _is_bracketed_name(tag: re.Match[str], closed_names: set[str]) -> bool:
    """Return whether `tag` is a word in angle brackets, such as <Enter> or <file name>."""
    name = tag[2].lower()
    is_html = name in html_tag_names and (tag[2].islower() or (len(name) > 1 and tag[2].isupper()))
    return not (tag[1] or tag[3] or "=" in tag[0] or is_html or name in closed_names)


def _parse_marks(matches: Iterable[re.Match[str]]) -> Iterator[_Mark]:
    offset, previous_char = 0, ""
    for match in matches:
        line, (start, end) = match.string, match.span()
        previous_char = line[start - 1] if start > offset else previous_char
        plain_text = _get_plain_text(match, previous_char, line[end : end + 1])
        offset, previous_char = end, plain_text[-1:] or previous_char
        if not match[2]:
            yield _Mark(start, end, "reference", "", plain_text)
        elif match[1]:
            yield _Mark(start, end, "close", match[2].lower(), plain_text)
        else:
            yield _Mark(
                start, end, "standalone" if match[3] else "open", match[2].lower(), plain_text
            )


def _strip_marks(line: str, marks: Iterable[_Mark]) -> StrippedLine:
    unmarked_parts, parts, restore_edits = [], [], []
    offset = length = 0
    root = Element("", 0)
    stack: list[tuple[str, Element]] = [("", root)]
    for mark in marks:
        unmarked_parts.append(line[offset : mark.start])
        parts += [unmarked_parts[-1], mark.plain_text]
        start, raw = length + mark.start - offset, line[mark.start : mark.end]
        offset, length = mark.end, start + len(mark.plain_text)
        restore_edits.append((start, length, raw))
        if mark.kind == "close" and any(name == mark.name for name, _ in reversed(stack)):
            while stack[-1][0] != mark.name:
                _pop_unclosed_element(stack)
            element = stack.pop()[1]
            element.closing_tag, element.end = raw, length
        elif mark.kind != "reference":
            element = Element(raw, length, end=length)
            stack[-1][1].children.append(element)
            if mark.kind == "open" and len(stack) < MAX_NESTING_DEPTH:
                stack.append((mark.name, element))
    while len(stack) > 1:
        _pop_unclosed_element(stack)
    unmarked_text = "".join([*unmarked_parts, line[offset:]])
    is_xml = any(raw[0] in "<&" for _, _, raw in restore_edits)
    escaped_characters = "".join(char for char in _ESCAPES if is_xml and char not in unmarked_text)
    text = "".join([*parts, line[offset:]])
    return StrippedLine(text, root.children, restore_edits, escaped_characters)


def _get_plain_text(match: re.Match[str], previous_char: str, next_char: str) -> str:
    """Return the plain text that replaces the tag or character reference `match`."""
    if not match[2]:
        return html.unescape(match[0]).replace("\n", " ")
    is_between_sentences = (
        match[3] and previous_char in (".", "!", "?", ":") and next_char.isupper()
    )
    if is_between_sentences or match[2].lower() in _BLOCK_TAGS:
        return BLOCK_END
    return (
        " "
        if match[3] and previous_char.isalpha() and next_char.isalpha() and next_char.isascii()
        else ""
    )


def _pop_unclosed_element(stack: list[tuple[str, Element]]) -> None:
    """Pop an element without a closing tag, such as <br>. Its children become its siblings."""
    element = stack.pop()[1]
    stack[-1][1].children += element.children
    element.children = []


def _project_elements(
    elements: Sequence[Element],
    source: str,
    source_span: Span,
    words: Sequence[AlignedWord],
    target_span: Span,
) -> Iterator[TextEdit]:
    """Yield the tag insertions for sibling `elements`, in order.

    Their parent covers `source_span` in `source`, and `words` and `target_span` in the translation.
    """
    if not elements:
        return
    projector = Projector(words)
    text_start, text_end = trim_span(source, source_span)
    word_ranges: dict[int, tuple[int, int]] = {}
    for index, element in sorted(enumerate(elements), key=lambda item: item[1].end - item[1].start):
        if words and source[element.start : element.end].strip():
            covers_parent = element.start <= text_start and text_end <= element.end
            span = element.start, element.end
            if word_range := (0, len(words)) if covers_parent else projector.project_span(span):
                projector.reserve_range(*word_range)
                word_ranges[index] = word_range

    placements = []
    for index, element in enumerate(elements):
        suffix = ""
        if index in word_ranges:
            low, high = word_ranges[index]
            start, end = words[low].target_span[0], words[high - 1].target_span[1]
        else:
            if element.start <= text_start or text_start == text_end:
                low = high = 0
            elif element.end >= text_end:
                low = high = len(words)
            else:
                low = high = projector.project_position(element.start)
            follows_space = source[element.start - 1 : element.start].isspace() and low < len(words)
            if low == 0:
                start = end = target_span[0]
            elif follows_space:
                start = end = words[low].target_span[0]
                suffix = " " * (source[element.end : element.end + 1] == " ")
            else:
                start = end = words[low - 1].target_span[1]
        placements.append((start, end, index, low, high, suffix))
    for start, end, index, low, high, suffix in sorted(placements):
        element = elements[index]
        yield start, start, element.opening_tag
        span = (element.start, element.end)
        yield from _project_elements(element.children, source, span, words[low:high], (start, end))
        yield end, end, element.closing_tag + suffix

"""Rendering of a translation as inline Markdown, in which the model's text remains text.

Whether a character is syntax depends on its context, so each rendering is verified by parsing it.
"""

import logging
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pyromark.event import BrokenLink

from nmtflow.documents.markdown_tokens import (
    EMPHASIS_TAGS,
    LINE_BREAK,
    iter_blocks,
    merge_protected_elements,
)
from nmtflow.documents.segment import InlineCode, Segment, SegmentPart, merge_text_parts

logger = logging.getLogger(__name__)

_WHITESPACE = re.compile(r"[ \t\n\r\f\v\0]+")
_INLINE_SYNTAX = re.compile(r"[\\`*\[\]~$|]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_SYNTAX = re.compile(r"(?=[-+=:](?![^\s:=-])|[#>])|\d+(?=[.)](?!\S))")
"""At the start of a line, matches up to the character that would start a block."""
_CONTEXTUAL_START = re.compile(rf"{_BLOCK_SYNTAX.pattern}|[*_<`~]|\[(?:[ xX]\]|!)")
"""Its meaning may depend on the enclosing list, quote or table, which verification omits."""
_HEADING_END = re.compile(r"(?<!\\)[#}]$")
"""The end of a heading's closing sequence or attribute list."""
_BLOCK_DELIMITERS = {
    "Heading": ("# ", ""),
    "SetextHeading": ("", "\n="),
    "TableCell": ("|", "|\n|-|"),
}
_WRAP_POSITION = re.compile(r"(?<!>) (?=(?:\*\*?|[\[(`])?[^\W\d_])")
_CODE_SPACE = "\0"
"""Replaces the spaces in inline codes during line wrapping."""


@dataclass(frozen=True)
class MarkdownSegment(Segment):
    block_type: str
    is_entire_block: bool
    link_labels: Collection[str]
    """The normalized labels of the document's link reference definitions."""
    line_break: str = ""
    """The line ending and the prefix of a continuation line, if the source is hard-wrapped."""
    line_width: int = 0

    def render_parts(self, parts: list[SegmentPart]) -> str:
        """Return the first rendering that parses as `parts`: verbatim, escaped, or with HTML."""
        parts = _normalize_parts(parts)
        candidates = [(parts, True), (list(_iter_unambiguous_parts(parts)), True)]
        if self._allows_verbatim_text(parts):
            candidates.insert(0, (parts, False))
        for candidate_parts, should_escape in candidates:
            markdown = self._join_parts(candidate_parts, should_escape)
            if self._parses_as(markdown, candidate_parts):
                return markdown
        logger.warning(
            "Not translated, because the translation is invalid Markdown: %.80r", self.raw
        )
        return self.raw

    def _allows_verbatim_text(self, parts: list[SegmentPart]) -> bool:
        has_contextual_start = any(
            isinstance(part, str) and _CONTEXTUAL_START.match(part) for part in parts[:1]
        )
        return (
            self.is_entire_block
            and not (has_contextual_start and self.block_type != "Heading")
            and not any(isinstance(part, str) and "[^" in part for part in parts)
        )

    def _join_parts(self, parts: list[SegmentPart], should_escape: bool) -> str:
        raws = ["", *(part if isinstance(part, str) else part.raw for part in parts), ""]
        pieces = []
        for index, part in enumerate(parts):
            if isinstance(part, InlineCode):
                pieces.append(part.raw.replace(" ", _CODE_SPACE))
            elif should_escape:
                is_line_start = (
                    _is_hard_break(parts[index - 1]) if index else self.block_type != "Heading"
                )
                pieces.append(_escape_text(part, raws[index], raws[index + 2], is_line_start))
            else:
                pieces.append(part)
        markdown = "".join(pieces)
        if should_escape and self.block_type.endswith("Heading"):
            markdown = _HEADING_END.sub(lambda match: f"&#{ord(match[0])};", markdown)
        return self._wrap_lines(markdown).replace(_CODE_SPACE, " ")

    def _wrap_lines(self, markdown: str) -> str:
        """Break `markdown` into lines, only before text that cannot start a block."""
        if not self.line_break:
            return markdown
        lines: list[str] = []
        for word in _WRAP_POSITION.split(markdown):
            if lines and len(lines[-1]) + len(word) < self.line_width:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        return self.line_break.join(lines)

    def _parses_as(self, markdown: str, parts: list[SegmentPart]) -> bool:
        """Return whether `markdown` is one block with exactly the text and codes of `parts`."""
        prefix, suffix = _BLOCK_DELIMITERS.get(self.block_type, ("", ""))
        content = prefix + LINE_BREAK.sub("\n", markdown)
        footnotes = [
            f"\n\n{part.raw}:"
            for part in parts
            if isinstance(part, InlineCode) and part.pair_id == "FootnoteReference"
        ]
        text = "".join([content, suffix, *footnotes])
        blocks = list(iter_blocks(text, self._resolve_link))
        if len(blocks) != 1 or blocks[0].type == "HtmlBlock":
            return False
        tokens = blocks[0].tokens
        if InlineCode("![", "open", "Image") not in parts:
            tokens = merge_protected_elements(text, tokens)
        is_complete = (tokens[0].start, tokens[-1].end) == (len(prefix), len(content))
        actual_parts = _normalize_parts([token.part for token in tokens])
        return is_complete and _describe_parts(actual_parts) == _describe_parts(parts)

    def _resolve_link(self, link: BrokenLink) -> tuple[str, str] | None:
        return ("", "") if normalize_label(link["reference"]) in self.link_labels else None


def normalize_label(label: str) -> str:
    return " ".join(label.split()).casefold()


def _describe_parts(parts: list[SegmentPart]) -> list[str | tuple[str]]:
    return [part if isinstance(part, str) else (LINE_BREAK.sub("\n", part.raw),) for part in parts]


def _normalize_parts(parts: list[SegmentPart]) -> list[SegmentPart]:
    """Convert variables back to text, and remove the whitespace that Markdown ignores."""
    parts = merge_text_parts(
        part if isinstance(part, str) or part.pair_id else part.raw for part in parts
    )
    for index, part in enumerate(parts):
        if isinstance(part, str):
            text = _WHITESPACE.sub(" ", part)
            if index == 0 or _is_hard_break(parts[index - 1]):
                text = text.lstrip()
            if index == len(parts) - 1 or _is_hard_break(parts[index + 1]):
                text = text.rstrip()
            parts[index] = text
    return merge_text_parts(parts)


def _is_hard_break(part: SegmentPart) -> bool:
    return isinstance(part, InlineCode) and part.pair_id == "HardBreak"


def _iter_unambiguous_parts(parts: list[SegmentPart]) -> Iterator[SegmentPart]:
    """Yield `parts` with HTML tags for emphasis, and a space between codes that would merge.

    A delimiter such as `**` is not recognized between punctuation and a letter.
    """
    previous_code = ""
    for part in parts:
        if isinstance(part, InlineCode) and part.pair_id in EMPHASIS_TAGS:
            slash = "/" if part.kind == "close" else ""
            part = part._replace(raw=f"<{slash}{EMPHASIS_TAGS[part.pair_id]}>")
        code = "" if isinstance(part, str) else part.raw
        if previous_code[-1:] + code[:1] in ("``", "$$", "]["):
            yield " "
        yield part
        previous_code = code


def _escape_text(text: str, previous_code: str, next_code: str, is_line_start: bool) -> str:
    """Escape `text`, which lies between the raw text of two inline codes, or empty strings."""
    text = re.sub(r"&(?=#?\w+;)", "&amp;", text)
    text = re.sub(r"<(?! )", "&lt;", _INLINE_SYNTAX.sub(r"\\\g<0>", text))
    # GFM reads a pipe after any backslash as escaped, also at the end of a table cell.
    text = re.sub(r"\\\\$", "&#92;", text)
    if text.endswith("!") and next_code.startswith("["):
        text = f"{text[:-1]}\\!"
    if is_line_start and (match := _BLOCK_SYNTAX.match(text)):
        return f"{match[0]}\\{text[match.end() :]}"
    return f"\\{text}" if previous_code.endswith("]") and text.startswith(("(", ":")) else text

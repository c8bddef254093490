"""The inline content of Markdown blocks, with character offsets, from pulldown-cmark's events."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyromark
from pyromark import Options
from pyromark.event import BrokenLinkCallback

from nmtflow.documents.html import BLOCK_ELEMENTS
from nmtflow.documents.html_tokens import tokenize_html
from nmtflow.documents.segment import InlineCode, SegmentPart, has_words, match_paired_codes

OPTIONS = (
    Options.ENABLE_TABLES
    | Options.ENABLE_FOOTNOTES
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_HEADING_ATTRIBUTES
    | Options.ENABLE_MATH
    | Options.ENABLE_GFM
)
LINE_BREAK = re.compile(r"(?:\r\n?|\n)[ \t>]*")
"""A line ending, with the block quote markers and indentation of the next line."""
EMPHASIS_TAGS = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del"}
_ATX_HEADING = re.compile(r"#{1,6}(?!\S)")
_INLINE_TYPES = {*EMPHASIS_TAGS, "Link", "Image"}


class Token(NamedTuple):
    type: str
    """pulldown-cmark's name of the event or tag, or `BlockHtml`, `ProtectedHtml` or `Shortcut`."""
    start: int
    end: int
    part: SegmentPart
    title: str = ""
    """The title of an inline link or image, on its closing token."""


class Block(NamedTuple):
    type: str
    tokens: list[Token]


def iter_blocks(text: str, resolve_link: BrokenLinkCallback | None = None) -> Iterator[Block]:
    """Yield the leaf blocks of `text`, apart from code blocks."""
    block = Block("", [])
    open_elements: list[tuple[int, Any]] = []
    for event, name, value, start, end in _iter_events(text, resolve_link):
        tokens = block.tokens
        if event in ("Start", "End", "Rule") and name not in _INLINE_TYPES:
            if tokens and block.type != "CodeBlock":
                yield block
            if name == "Heading" and not _ATX_HEADING.match(text, start):
                name = "SetextHeading"
            block = Block(name if event == "Start" else "Paragraph", [])
        elif event == "Start":
            open_elements.append((len(tokens), value))
            is_double = name in ("Strong", "Image") or text.startswith("~~", start)
            code = InlineCode(text[start : start + 1 + is_double], "open", name)
            tokens.append(Token(name, start, start + len(code.raw), code))
        elif event == "End":
            _close_element(text, tokens, *open_elements.pop(), end)
        elif event != "TaskListMarker":
            # The range of an escaped character excludes its backslash.
            start -= text[start - 1 : start] == "\\" and not (tokens and tokens[-1].end == start)
            if tokens and tokens[-1].type.endswith("Break") and tokens[-1].end > start:
                tokens[-1] = _build_break_token(text, tokens[-1].type, tokens[-1].start, start)
            tokens.append(_build_leaf_token(text, event, value, start, end))


def merge_protected_elements(text: str, tokens: list[Token]) -> list[Token]:
    """Replace each image, and each HTML element that is not translated, by one token.

    An image counts as a word only if it is inside the text.
    """
    partner_indices = match_paired_codes([token.part for token in tokens])
    word_indices = [index for index, token in enumerate(tokens) if has_words([token.part])]
    merged_tokens, index = [], 0
    while index < len(tokens):
        token = tokens[index]
        if token.type in ("Image", "ProtectedHtml") and index in partner_indices:
            last_index = partner_indices[index]
            end = tokens[last_index].end
            is_inside = word_indices and word_indices[0] < index and last_index < word_indices[-1]
            code = InlineCode(text[token.start : end], "word", token.type)
            if token.type == "Image":
                code = code._replace(kind="standalone" if is_inside else "anchor")
            token, index = Token(token.type, token.start, end, code), last_index
        merged_tokens.append(token)
        index += 1
    return merged_tokens


def iter_definition_titles(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the title and the span of each link reference definition that has a title."""
    offsets = _map_byte_offsets(text)
    for definition in pyromark.reference_definitions(text, options=OPTIONS).values():
        if title := definition["title"]:
            yield title, offsets[definition["span"]["start"]], offsets[definition["span"]["end"]]


def _map_byte_offsets(text: str) -> range | memoryview:
    """Return the character offset for each UTF-8 byte offset of `text`, including its end."""
    if text.isascii():
        return range(len(text) + 1)
    is_lead_byte = np.frombuffer(text.encode() + b" ", np.uint8) & 0xC0 != 0x80
    return (np.cumsum(is_lead_byte, dtype=np.int32) - 1).data


def _iter_events(
    text: str, resolve_link: BrokenLinkCallback | None
) -> Iterator[tuple[str, str, Any, int, int]]:
    """Yield (event type, tag name, payload, start, end) for each event of the parser."""
    offsets = _map_byte_offsets(text)
    for item, span in pyromark.events_with_range(
        text, options=OPTIONS, broken_link_callback=resolve_link
    ):
        event, value = _unpack_variant(item)
        name, value = _unpack_variant(value) if event in ("Start", "End") else ("", value)
        yield event, name, value, offsets[span["start"]], offsets[span["end"]]


def _unpack_variant(variant: Any) -> tuple[str, Any]:
    return (variant, None) if isinstance(variant, str) else next(iter(variant.items()))


def _build_leaf_token(text: str, event: str, value: Any, start: int, end: int) -> Token:
    if event in ("Text", "Html"):
        return Token(event, start, end, value)
    if event in ("SoftBreak", "HardBreak") and (match := LINE_BREAK.search(text, start)):
        # After four columns of indentation ">" is text, so `iter_blocks` may shorten this token.
        return _build_break_token(text, event, start, match.end())
    raw = text[start:end]
    if event == "InlineHtml":
        return _build_html_token(raw, value, start)
    is_anchor = event == "FootnoteReference"
    return Token(event, start, end, InlineCode(raw, "anchor" if is_anchor else "word", event))


def _build_break_token(text: str, event: str, start: int, end: int) -> Token:
    part = " " if event == "SoftBreak" else InlineCode(text[start:end], "anchor", event)
    return Token(event, start, end, part)


def _build_html_token(raw: str, html: str, start: int) -> Token:
    tag = tokenize_html(html)[0]
    token_type = "InlineHtml" if tag.is_translated else "ProtectedHtml"
    code = InlineCode(raw, "standalone" if tag.name == "img" else "anchor", f"<{tag.name}>")
    if tag.name in BLOCK_ELEMENTS and tag.is_translated:
        token_type = "BlockHtml"
    elif tag.kind in ("open", "close"):
        code = code._replace(kind="open" if tag.kind == "open" else "close")
    return Token(token_type, start, start + len(raw), code)


def _close_element(text: str, tokens: list[Token], open_index: int, link: Any, end: int) -> None:
    """Append the closing token of the element that `tokens[open_index]` opens."""
    opening = tokens[open_index]
    name = opening.type
    if name in EMPHASIS_TAGS:
        start = end - (opening.end - opening.start)
        tokens.append(Token(name, start, end, InlineCode(text[start:end], "close", name)))
        return
    link_type = link["link_type"].removesuffix("Unknown")
    # The range of a collapsed reference excludes its final "[]".
    end += 2 * (link_type == "Collapsed" and text.startswith("[]", end))
    is_shortcut = link_type in ("Shortcut", "Collapsed")
    if link_type in ("Autolink", "Email") or (
        is_shortcut and not _has_letters(tokens[open_index:])
    ):
        code = InlineCode(text[opening.start : end], "word", name)
        tokens[open_index:] = [Token("Shortcut", opening.start, end, code)]
        return
    start = text.index("]", tokens[-1].end)
    raw = text[start:end]
    if is_shortcut:
        # The text is also the label. A full reference keeps the label while the text changes.
        raw = f"][{LINE_BREAK.sub(' ', text[opening.end : start])}]"
    title = link["title"] if link_type == "Inline" else ""
    tokens.append(Token(name, start, end, InlineCode(raw, "close", name), title))


def _has_letters(tokens: list[Token]) -> bool:
    return any(token.type == "Text" and any(map(str.isalpha, str(token.part))) for token in tokens)

"""The messages of JSON localization files: ICU MessageFormat, i18next, Vue I18n and Chrome.

These syntaxes share no escapes. All syntax in the source therefore becomes inline codes, and a
syntax character that the model writes is replaced by its full-width form.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nmtflow.corpus.annotations import MESSAGE_TAG_PATTERN
from nmtflow.documents.html import BLOCK_ELEMENTS
from nmtflow.documents.html_tokens import UNTRANSLATED_ELEMENTS
from nmtflow.documents.segment import (
    PROSE_VARIABLE_PATTERN,
    InlineCode,
    Segment,
    SegmentPart,
    find_selector_spans,
    has_words,
    match_paired_codes,
    merge_text_parts,
)
from nmtflow.documents.template import DocumentTemplate, splice_edits

_RICH_TEXT_TAGS = {"button", "label", "link"}
"""Block elements in HTML, but the usual names of inline components in messages."""
_FULL_WIDTH_OFFSET = ord("｛") - ord("{")
_SYNTAX_CHARACTER = (
    r"[{}|]|<(?=[\w/!])|\$(?=[\w(])|@(?=[:.])|%(?=[A-Za-z(@]|\d+\$)|&(?=#?\w+;)|[\ud800-\udfff]"
)
_CODE_PATTERN = rf"""(?x) (?P<tag>(?-x:{MESSAGE_TAG_PATTERN.pattern}))
    | (?P<boundary> \| | \A\(\d[^()]*\)\[ | \];\s*\(\d[^()]*\)\[ | \];\Z )    # plural separators
    | \{{\{{\{{[^{{}}]*\}}\}}\}} | (?<!')'++\{{[^{{}}]*\}}'+ | '[{{}}<][^'\s]*'  # quoted syntax
    | \$t\((?:[^()]|\([^()]*\))*+\) | @(?:\.\w+)?:\w+(?:\.\w+)*           # references
    | \$\w+\$ | \$+\d(?:[\d.,]*\d)? | \$\$+ | __\w+__
    | (?-x:{PROSE_VARIABLE_PATTERN.pattern})
    | \{{(?:[^{{}}]|\{{[^{{}}]*\}})*+\}}                                  # {{n, number, ::.00}}
    | (?-x:{_SYNTAX_CHARACTER})"""
_CODES = {False: re.compile(_CODE_PATTERN), True: re.compile(rf"{_CODE_PATTERN}|\#")}
_SYNTAX = {False: re.compile(_SYNTAX_CHARACTER), True: re.compile(f"{_SYNTAX_CHARACTER}|#")}
"""By whether the message has selectors, in whose branches `#` is the number."""


@dataclass(frozen=True)
class _MessageSegment(Segment):
    has_selectors: bool
    has_doubled_apostrophes: bool

    def render_parts(self, parts: list[SegmentPart]) -> str:
        pieces = []
        for index, part in enumerate(parts):
            if isinstance(part, InlineCode):
                pieces.append(part.raw)
                continue
            text = _SYNTAX[self.has_selectors].sub(_convert_to_full_width, part)
            # In ICU messages, an apostrophe before syntax quotes it: l'{name} has no argument.
            if self.has_doubled_apostrophes:
                text = text.replace("'", "’")
            elif index < len(parts) - 1 or self.has_selectors:
                text = re.sub("'$", "’", text)
            pieces.append(text)
        return "".join(pieces)


def parse_message(message: str) -> DocumentTemplate:
    """Return the template of `message`, with a segment for each branch and block of text."""
    syntax_spans = find_selector_spans(message)
    offsets = [0, *(offset for span in syntax_spans for offset in span), len(message)]
    edits = (
        (start, end, _parse_branch(message[start:end], bool(syntax_spans)))
        for start, end in zip(offsets[::2], offsets[1::2], strict=True)
    )
    return splice_edits(message, edits)


def _parse_branch(text: str, has_selectors: bool) -> DocumentTemplate:
    template: DocumentTemplate = []
    for parts in _iter_runs(text, has_selectors):
        raw = "".join(part if isinstance(part, str) else part.raw for part in parts)
        parts = _merge_protected_elements(parts)
        if not has_words(parts):
            template.append(raw)
            continue
        leading_space, content, trailing_space = raw.partition(raw.strip())
        if isinstance(parts[0], str):
            parts[0] = parts[0].lstrip()
        if isinstance(parts[-1], str):
            parts[-1] = parts[-1].rstrip()
        has_doubled_apostrophes = any(isinstance(part, str) and "''" in part for part in parts)
        parts = [part.replace("''", "'") if isinstance(part, str) else part for part in parts]
        segment = _MessageSegment(parts, str, content, has_selectors, has_doubled_apostrophes)
        template += [leading_space, segment, trailing_space]
    return template


def _iter_runs(text: str, has_selectors: bool) -> Iterator[list[SegmentPart]]:
    """Yield the parts of `text`, split around block tags and plural separators."""
    parts: list[SegmentPart] = []
    offset = 0
    for match in _CODES[has_selectors].finditer(text):
        parts.append(text[offset : match.start()])
        offset = match.end()
        slash, name, final_slash = match.group(2, 3, 4)
        if match["boundary"] or (name in BLOCK_ELEMENTS and name not in _RICH_TEXT_TAGS):
            yield merge_text_parts(parts)
            yield [InlineCode(match[0])]
            parts = []
        elif match["tag"] and not final_slash:
            parts.append(InlineCode(match[0], "close" if slash else "open", name))
        else:
            parts.append(InlineCode(match[0], "standalone" if match["tag"] else "word"))
    yield merge_text_parts([*parts, text[offset:]])


def _merge_protected_elements(parts: list[SegmentPart]) -> list[SegmentPart]:
    """Replace each element such as <code> by one code, and make unpaired tags standalone."""
    partner_indices = match_paired_codes(parts)
    merged_parts, index = [], 0
    while index < len(parts):
        part = parts[index]
        if isinstance(part, InlineCode) and part.pair_id and index not in partner_indices:
            part = InlineCode(part.raw, "standalone")
        elif isinstance(part, InlineCode) and part.pair_id in UNTRANSLATED_ELEMENTS:
            element, index = parts[index : partner_indices[index] + 1], partner_indices[index]
            part = InlineCode(
                "".join(item if isinstance(item, str) else item.raw for item in element)
            )
        merged_parts.append(part)
        index += 1
    return merged_parts


def _convert_to_full_width(match: re.Match[str]) -> str:
    return chr(ord(match[0]) + _FULL_WIDTH_OFFSET) if match[0].isascii() else ""

"""Translation of Markdown: CommonMark with GitHub's extensions and front matter."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import pyromark

from nmtflow.documents import html
from nmtflow.documents.markdown_segment import MarkdownSegment, normalize_label
from nmtflow.documents.markdown_tokens import (
    LINE_BREAK,
    OPTIONS,
    Block,
    Token,
    iter_blocks,
    iter_definition_titles,
    merge_protected_elements,
)
from nmtflow.documents.segment import (
    PROSE_VARIABLE_PATTERN,
    Segment,
    has_words,
    match_paired_codes,
    protect_variables,
)
from nmtflow.documents.template import (
    Edit,
    TranslateFunction,
    build_segment,
    escape_template,
    join_output_lines,
    splice_edits,
    translate_template,
)

MIN_LINE_WIDTH = 40
_FRONT_MATTER = re.compile(
    r"""(?sx) --- [ \t]* \r?\n (?= \S | \s*[\w-]+: ) .*? \n (?:---|\.\.\.) [ \t]* (?![^\r\n])
    | \+\+\+ [ \t]* \r?\n .*? \n \+\+\+ [ \t]* (?![^\r\n])"""
)
_DIRECTIVE = re.compile(
    r"""(?x) ::: | (?:!!!|\?\?\?\+?)[ ]\w | ===[ ]" | --8<-- | \[![\w-]+\] | \*\[[^\[\]\n]+\]:
    | (?: \{[%:] [^{}\n]* \} | \{\{[<%] [^{}\n]* \}\} | \[\[?_?(?i:toc)_?\]\]? )
      [ \t]* (?![^\r\n])"""
)
"""Starts a line that a site generator interprets: a container, admonition or template tag."""
_DEFINITION_MARKER = re.compile(r":[ \t]+(?=\S)")
_VARIABLE = re.compile(
    rf"\[\[[^\[\]\n]+\]\]|\[[@^][^\[\]\n]+\]|(?<!\w):[a-z][\w+-]*:(?!\w)|\{{[:#.][^{{}}\n]*\}}"
    rf"|{PROSE_VARIABLE_PATTERN.pattern}"
)
"""Also matches wiki links, citations, emoji shortcodes and attribute lists."""
_QUOTE_MARKER_MASK = "\f"
"""Replaces the block quote markers inside an HTML block. HTML treats it as whitespace."""


def translate_markdown(text: str, translate: TranslateFunction) -> str:
    """Translate the titles and HTML attributes in `text`, then its alt texts, then its content."""
    if "\r" in text and "\n" not in text:
        # The parser does not end every block at a lone CR.
        return translate_markdown(text.replace("\r", "\n"), translate).replace("\n", "\r")
    front_matter = match[0] if (match := _FRONT_MATTER.match(text)) else ""
    text, translate = text[len(front_matter) :], join_output_lines(translate)
    labels = set(map(normalize_label, pyromark.reference_definitions(text, options=OPTIONS)))
    for iter_edits in (
        _iter_attribute_edits,
        partial(_iter_image_edits, link_labels=labels),
        partial(_iter_content_edits, link_labels=labels),
    ):
        edits = sorted(iter_edits(text), key=lambda edit: edit[:2])
        text = translate_template(splice_edits(text, edits), translate)
    return front_matter + text


def _iter_attribute_edits(text: str) -> Iterator[Edit]:
    for title, start, end in iter_definition_titles(text):
        yield from _iter_title_edits(text, title, start, end)
    for block in iter_blocks(text):
        if block.type == "HtmlBlock":
            start, content = _extract_html(text, block)
            yield from _adapt_html_edits(html.iter_attribute_edits(content, None), start)
        for token in block.tokens:
            if token.title:
                yield from _iter_title_edits(text, token.title, token.start, token.end)
            elif token.type in ("InlineHtml", "BlockHtml", "ProtectedHtml"):
                tag = text[token.start : token.end]
                if not LINE_BREAK.search(tag):
                    yield from _adapt_html_edits(html.iter_attribute_edits(tag, None), token.start)


def _iter_title_edits(text: str, title: str, start: int, end: int) -> Iterator[Edit]:
    """Yield the edit for the link `title` between `start` and `end`, unless it has escapes."""
    for opening, closing in ('""', "''", "()"):
        if (offset := text.rfind(f" {opening}{title}{closing}", start, end)) >= 0:
            escape = partial(re.sub, rf"[\\&|{opening}{closing}]", r"\\\g<0>")
            yield offset + 2, offset + 2 + len(title), build_segment([title], escape, title)
            return


def _iter_image_edits(text: str, link_labels: Collection[str]) -> Iterator[Edit]:
    for block in iter_blocks(text):
        end = 0
        partner_indices = match_paired_codes([token.part for token in block.tokens])
        for index, token in enumerate(block.tokens):
            if token.type == "Image" and token.start >= end and index in partner_indices:
                tokens = block.tokens[index : partner_indices[index] + 1]
                yield from _iter_run_edits(text, Block(block.type, tokens), False, link_labels)
                end = tokens[-1].end


def _iter_content_edits(text: str, link_labels: Collection[str]) -> Iterator[Edit]:
    for block in iter_blocks(text):
        if block.type == "HtmlBlock":
            start, content = _extract_html(text, block)
            # The first tag makes this an HTML block, so it must not move.
            edits = html.iter_text_edits(content, preserve_whitespace=False, first_token_index=1)
            yield from _adapt_html_edits(edits, start)
            continue
        runs = _split_runs(text, merge_protected_elements(text, block.tokens))
        for run in runs:
            if run and not _DIRECTIVE.match(text, run[0].start):
                yield from _iter_run_edits(
                    text, Block(block.type, run), len(runs) == 1, link_labels
                )


def _extract_html(text: str, block: Block) -> tuple[int, str]:
    """Return the offset of the first tag of an HTML block, and its text from there."""
    start = offset = text.index("<", block.tokens[0].start)
    pieces = []
    for token in block.tokens:
        if token.end > offset:
            prefix = text[offset : token.start].replace(">", _QUOTE_MARKER_MASK)
            pieces += [prefix, text[max(offset, token.start) : token.end]]
            offset = token.end
    return start, "".join(pieces)


def _adapt_html_edits(edits: Iterator[Edit], offset: int) -> Iterator[Edit]:
    """Convert the `edits` of the HTML at `offset` to edits of the Markdown document."""

    def escape_pipes(segment: Segment) -> Segment:
        return replace(segment, escape=lambda text: segment.escape(text).replace("|", "&#124;"))

    for start, end, template in edits:
        template = [item if isinstance(item, str) else escape_pipes(item) for item in template]
        yield (
            start + offset,
            end + offset,
            escape_template(template, lambda text: text.replace(_QUOTE_MARKER_MASK, ">")),
        )


def _split_runs(text: str, tokens: list[Token]) -> list[list[Token]]:
    """Split `tokens` at the hard breaks, block tags and directives outside inline elements."""
    partner_indices = match_paired_codes([token.part for token in tokens])
    runs: list[list[Token]] = [[]]
    element_end_index = -1
    for index, token in enumerate(tokens):
        run = runs[-1]
        is_boundary = token.type in ("HardBreak", "BlockHtml") or (
            token.type == "SoftBreak"
            and (
                not run
                or _DIRECTIVE.match(text, run[0].start)
                or _DIRECTIVE.match(text, token.end)
                or _DEFINITION_MARKER.match(text, token.end)
            )
        )
        if is_boundary and index > element_end_index:
            runs.append([])
        elif not run and (marker := _DEFINITION_MARKER.match(text, token.start, token.end)):
            run.append(token._replace(start=marker.end(), part=text[marker.end() : token.end]))
        else:
            run.append(token)
        element_end_index = max(element_end_index, partner_indices.get(index, -1))
    return runs


def _iter_run_edits(
    text: str, run: Block, is_entire_block: bool, link_labels: Collection[str]
) -> Iterator[Edit]:
    parts = protect_variables((token.part for token in run.tokens), str, _VARIABLE)
    if not has_words(parts):
        return
    start, end = run.tokens[0].start, run.tokens[-1].end
    raw = text[start:end].strip(" \t")
    start = text.index(raw, start)
    line_break, line_width = "", 0
    if soft_break := next((token for token in run.tokens if token.type == "SoftBreak"), None):
        line_break = text[soft_break.start : soft_break.end].lstrip(" \t")
        line_width = max(MIN_LINE_WIDTH, *map(len, LINE_BREAK.split(raw)))
    segment = MarkdownSegment(
        parts, str, raw, run.type, is_entire_block, link_labels, line_break, line_width
    )
    yield start, start + len(raw), [segment]

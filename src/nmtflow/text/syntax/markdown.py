"""Markdown's emphasis and links, and BBCode. They are removed and projected like inline tags."""

import re
from collections import defaultdict
from collections.abc import Iterator

from nmtflow.corpus.annotations import TAG_PATTERN, URL_PATTERN
from nmtflow.corpus.normalize import TERMINAL_COLOR_PATTERN
from nmtflow.text.aligned_text import Span, mask_spans
from nmtflow.text.syntax.verbatim import find_verbatim_spans

_DELIMITER = re.compile(
    r"""(?x) \\. | (?P<emphasis> \*++ | _++ | ~~ )
    | \[ (?P<slash>/?) (?P<bbcode>[bius]|url|color|size|quote) (?:=[^\[\]]*+)? \] (?![(])
    | (?P<link> !?\[ )
    | \] (?P<destination> \( (?: [^\s()] | \([^\s()]*+\) ){0,2000}+ (?:[ ]"[^"\n]{0,200}")? \)
                          | \[ [\w -]*+ \] )?"""
)
_may_have_markdown = re.compile(r"[*_]|~~|\][(\[]|\[/").search
_LETTER_OF_SPACED_SCRIPT = re.compile(r"[^\W_\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7ff]")


def iter_markdown_pairs(line: str) -> Iterator[tuple[Span, Span]]:
    """Yield the spans of the opening and the closing delimiter of each inline element."""
    if not _may_have_markdown(line):
        return
    # An asterisk or underscore in a tag, a variable or a URL is not a delimiter.
    tag_spans = [match.span() for match in TAG_PATTERN.finditer(line)]
    color_spans = [match.span() for match in TERMINAL_COLOR_PATTERN.finditer(line)]
    text = mask_spans(line, [*find_verbatim_spans(line), *tag_spans, *color_spans], ".")
    url_spans = [
        (match.start(), match.start() + len(match[0].rstrip("*_~")))
        for match in URL_PATTERN.finditer(text)
    ]
    text = mask_spans(text, url_spans, ".")
    opening_spans: dict[str, list[Span]] = defaultdict(list)
    for match in _DELIMITER.finditer(text):
        if name := match["bbcode"]:
            if not match["slash"]:
                opening_spans[name].append(match.span())
            elif opening_spans[name]:
                yield opening_spans[name].pop(), match.span()
        elif match["link"]:
            opening_spans["["].append(match.span())
        elif match[0][0] == "]" and opening_spans["["]:
            opening_span = opening_spans["["].pop()
            # "a[i][j]" is not a reference link.
            is_index = text[opening_span[0] - 1 : opening_span[0]].isalnum() and match[0][-1] == "]"
            if match["destination"] and not is_index:
                yield opening_span, match.span()
        elif delimiter := match["emphasis"]:
            before, after = (
                text[match.start() - 1 : match.start()],
                text[match.end() : match.end() + 1],
            )
            if opening_spans[delimiter] and _is_flanking(delimiter, before, after):
                yield opening_spans[delimiter].pop(), match.span()
            elif _is_flanking(delimiter, after, before):
                opening_spans[delimiter].append(match.span())


def _is_flanking(delimiter: str, inner_character: str, outer_character: str) -> bool:
    """Return whether `delimiter` can enclose text. `2*3*4` and `snake_case_name` have none."""
    is_inside_word = delimiter != "**" and _LETTER_OF_SPACED_SCRIPT.match(outer_character)
    return bool(inner_character.strip()) and not is_inside_word

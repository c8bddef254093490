"""Syntax that structures lines: list markers, Markdown blocks and the keys of Fluent files."""

import re
from collections.abc import Iterator

from nmtflow.text.aligned_text import Span

_MARKER = r"""
    [-*+•‣◦▪●○■–—] | \#{1,6} | \[[ xX]\] | \[\^?\w+\]:        # bullets, headings, tasks, footnotes
    | \d{1,3}(?:\.\d{1,2})*[.)] | \((?:\d{1,2}|[a-z]|[ivx]{2,4})\) | (?:[A-Za-z]|[ivx]{2,4})\)
    | (?:[a-zA-F]|[ivx]{2,4}|[IVX]{2,4})\.(?![ ]\w{1,2}\.)       # not the abbreviation "z. B."
"""
LINE_PREFIX_PATTERN = re.compile(
    rf"""(?x) [ \t]*+ (?:
        (?:```|~~~)[\w+-]*+ [ \t]*$                           # a code fence
      | (?: >++[ \t]*+(?![=\d]) | (?:{_MARKER})[ \t]++ )++
      | [.-]?[a-z][\w-]*+ [ ]=(?:[ ]|$)                       # a Fluent key or attribute
      | (?: \*\[[\w.-]+\] | \[(?:zero|one|two|few|many|other)\] | (?<=[ \t])\[[\w.-]+\] )
        [ ](?=\S)                                            # a Fluent variant
    )""",
    re.MULTILINE,
)
_TABLE_ROW = re.compile(r"[ \t]*\|.*\|\s*$")
_CELL_SEPARATOR = re.compile(r"(?<!\\)\|")


def iter_block_syntax(text: str) -> Iterator[Span]:
    """Yield the spans of the line prefixes and the table cell separators of `text`."""
    offset = 0
    for line in text.replace("\x1e", "\n").split("\n"):
        if match := LINE_PREFIX_PATTERN.match(line):
            yield offset, offset + match.end()
        elif "|" in line and _TABLE_ROW.match(line):
            for match in _CELL_SEPARATOR.finditer(line):
                yield offset + match.start(), offset + match.end()
        offset += len(line) + 1

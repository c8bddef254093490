"""The entity type and utilities shared by all recognizers."""

import re
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

import regex

_find_digit = re.compile(r"\d").search


class Entity(NamedTuple):
    entity_type: str
    start: int
    end: int
    value: Hashable
    """The language-independent value. A string is copied to the translation verbatim."""


def remove_overlaps(entities: Iterable[Entity]) -> list[Entity]:
    """Return non-overlapping `entities` in text order. Earlier input items take priority."""
    selected = []
    covered_positions: set[int] = set()
    for entity in entities:
        positions = range(entity.start, entity.end)
        if covered_positions.isdisjoint(positions):
            covered_positions.update(positions)
            selected.append(entity)
    return sorted(selected, key=lambda entity: entity.start)


def iter_numeric_matches(
    pattern: regex.Pattern[str], line: str, max_prefix_length: int
) -> Iterator[regex.Match[str]]:
    """Return `pattern.finditer(line)` for matches with a digit after at most `max_prefix_length`.

    Skipping to the next digit is much faster than trying `pattern` at every offset.
    """
    offset = 0
    while digit := _find_digit(line, offset):
        match = pattern.search(line, max(offset, digit.start() - max_prefix_length))
        if not match:
            return
        yield match
        offset = match.end()


def build_alternation(words: Iterable[str]) -> str:
    """Return a regex alternation of `words`, longest first. A space matches any whitespace."""
    longest_first = sorted(set(words), key=lambda word: (-len(word), word))
    return "|".join(r"\s".join(map(regex.escape, word.split())) for word in longest_first) or "(?!)"

"""Word alignment links: 0-based (source index, target index) tuples."""

from collections.abc import Iterable

Links = list[tuple[int, int]]


def parse_links(line: str) -> Links:
    indices = map(int, line.replace("-", " ").split())
    return list(zip(indices, indices, strict=True))


def format_links(links: Iterable[tuple[int, int]]) -> str:
    return " ".join([f"{i}-{j}" for i, j in links])


def find_target_span(links: Links, start: int, end: int) -> tuple[int, int] | None:
    """Return the target span of source words `start:end`; None if unaligned or inconsistent.

    A span is inconsistent if one of its words is linked to a source word outside `start:end`.
    """
    target_indices = [j for i, j in links if start <= i < end]
    if not target_indices:
        return None
    target_start, target_end = min(target_indices), max(target_indices) + 1
    if any(target_start <= j < target_end and not start <= i < end for i, j in links):
        return None
    return target_start, target_end

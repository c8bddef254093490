"""Memoization, so that text processing runs once per distinct word."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import TypeVar

Value = TypeVar("Value")
Key = TypeVar("Key", bound=Hashable)


class WordCache(dict[Key, Value]):
    """A dict that calls `compute` for a missing key.

    A hit runs no Python code. The cache is cleared at MAX_SIZE entries to bound its memory.
    """

    MAX_SIZE = 400_000

    def __init__(self, compute: Callable[[Key], Value]) -> None:
        self._compute: Callable[[Key], Value] = compute

    def __missing__(self, key: Key) -> Value:
        if len(self) >= self.MAX_SIZE:
            self.clear()
        result = self[key] = self._compute(key)
        return result


def build_line_filter(predicate: Callable[[str], object]) -> Callable[[str], bool]:
    """Return a function that tests whether `predicate` holds for any space-separated word."""
    is_match = WordCache[str, bool](lambda word: bool(predicate(word))).__getitem__
    return lambda line: any(map(is_match, _split_words(line)))


@lru_cache(maxsize=1)
def _split_words(line: str) -> list[str]:
    """Cached, so that consecutive filters of one `line` share the words and their hashes."""
    return line.split(" ")

"""The corpus format between stages: two columns of text and a repeat count per pair."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nmtflow.corpus.line_file import ALL_ROWS, read_raw_lines, write_raw_lines
from nmtflow.utils.files import write_lines

SentencePair = tuple[str, str]

PAIRS_FILE_NAME = "pairs.tsv.zst"
_SEPARATORS = dict.fromkeys(map(ord, "\t\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"), " ")


def replace_line_breaks(text: str) -> str:
    """Replace each character that any program treats as a line or column separator with a space."""
    return text if text.isprintable() else text.translate(_SEPARATORS)


def parse_pair(line: bytes) -> SentencePair:
    source, _, target = line.decode().removesuffix("\n").partition("\t")
    return source, target


def read_pairs(path: Path, rows: range = ALL_ROWS) -> Iterator[SentencePair]:
    return map(parse_pair, read_raw_lines(path, rows))


def format_pair(pair: SentencePair) -> str:
    return f"{replace_line_breaks(pair[0])}\t{replace_line_breaks(pair[1])}"


def write_pairs(path: Path, pairs: Iterable[SentencePair]) -> None:
    write_lines(path, map(format_pair, pairs))


@dataclass(frozen=True)
class StoredCorpus:
    """Distinct pairs with repeat counts, such as the reference (R) and automatic (A) corpora."""

    directory: Path
    rows: range = ALL_ROWS
    """The indices of the stored pairs that this object reads."""

    def __len__(self) -> int:
        return len(self.load_repeats())

    def select_rows(self, rows: range) -> Self:
        return replace(self, rows=self.rows[rows.start : rows.stop : rows.step])

    def select_sample(self, max_count: int) -> Self:
        """Return at most `max_count` evenly spaced pairs."""
        return self.select_rows(range(0, len(self), math.ceil(len(self) / max_count)))

    def iter_pairs(self) -> Iterator[SentencePair]:
        return read_pairs(self.directory / PAIRS_FILE_NAME, self.rows)

    def load_repeats(self) -> NDArray[np.int32]:
        repeats = np.load(self.directory / "repeats.npy", mmap_mode="r")
        return np.asarray(repeats[self.rows.start : self.rows.stop : self.rows.step])

    def sample_pairs(self, max_count: int) -> Iterator[SentencePair]:
        return self.select_sample(max_count).iter_pairs()

    def save_pairs(self, pairs: Iterable[SentencePair], repeats: NDArray[np.integer]) -> None:
        self.save_lines((f"{format_pair(pair)}\n".encode() for pair in pairs), repeats)

    def save_lines(self, lines: Iterable[bytes], repeats: NDArray[np.integer]) -> None:
        write_raw_lines(self.directory / PAIRS_FILE_NAME, lines)
        np.save(self.directory / "repeats.npy", repeats.astype(np.int32, copy=False))

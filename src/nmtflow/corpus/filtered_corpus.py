"""The output of each cleaning step: retained pairs with hash keys, dropped pairs with reasons."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from nmtflow.corpus.annotations import strip_annotations
from nmtflow.corpus.filters import normalize_for_dedup
from nmtflow.corpus.line_file import ALL_ROWS, read_raw_lines, write_raw_lines
from nmtflow.corpus.stored_corpus import PAIRS_FILE_NAME, SentencePair, read_pairs
from nmtflow.utils.files import open_for_writing, write_json
from nmtflow.utils.parallel import iter_chunks

PairKeys = NDArray[np.uint64]
"""[pairs, 3]: hashes of the exact pair, the normalized source and the normalized target."""
EXACT_COLUMN, SOURCE_COLUMN, TARGET_COLUMN = range(3)
KEYS_FILE_NAME = "keys.uint64"
KEY_BYTES = 24
KEY_BLOCK_SIZE = 1 << 19
"""The number of pairs whose keys are read at a time."""
DROPPED_FILE_NAME = "dropped.tsv.zst"
FILTERED_FILE_NAMES = (f"kept/{PAIRS_FILE_NAME}", f"kept/{KEYS_FILE_NAME}", DROPPED_FILE_NAME)


def compute_pair_keys(pairs: Iterable[SentencePair]) -> PairKeys:
    hashes = [
        (
            xxh3_64_intdigest(f"{source}\t{target}".encode()),
            xxh3_64_intdigest(normalize_for_dedup(strip_annotations(source))),
            xxh3_64_intdigest(normalize_for_dedup(strip_annotations(target))),
        )
        for source, target in pairs
    ]
    return np.array(hashes, np.uint64).reshape(-1, 3)


def compute_near_duplicate_keys(keys: PairKeys) -> PairKeys:
    return keys[:, SOURCE_COLUMN] * np.uint64(0x9E3779B97F4A7C15) + keys[:, TARGET_COLUMN]


@dataclass(frozen=True)
class FilteredCorpus:
    """A directory of the pairs that a cleaning step retained, and their hash keys."""

    directory: Path

    def __len__(self) -> int:
        return (self.directory / KEYS_FILE_NAME).stat().st_size // KEY_BYTES

    def iter_pairs(self, rows: range = ALL_ROWS) -> Iterator[SentencePair]:
        return read_pairs(self.directory / PAIRS_FILE_NAME, rows)

    def iter_lines(self) -> Iterator[bytes]:
        return read_raw_lines(self.directory / PAIRS_FILE_NAME)

    def iter_keys(self) -> Iterator[tuple[slice, PairKeys]]:
        """Yield the rows and the keys of each block. An empty corpus has one empty block."""
        with (self.directory / KEYS_FILE_NAME).open("rb") as file:
            for start in range(0, max(1, len(self)), KEY_BLOCK_SIZE):
                keys = np.frombuffer(file.read(KEY_BLOCK_SIZE * KEY_BYTES), np.uint64)
                yield slice(start, start + KEY_BLOCK_SIZE), keys.reshape(-1, 3)

    def map_keys(self, function: Callable[[PairKeys], NDArray[Any]]) -> NDArray[Any]:
        """Return the concatenated results of `function` on each block of keys."""
        return np.concatenate([function(keys).copy() for _, keys in self.iter_keys()])

    def copy_keys(self, mask: NDArray[np.bool_], output_file: BinaryIO) -> None:
        for rows, keys in self.iter_keys():
            output_file.write(keys[mask[rows]].tobytes())


class FilteredBlock(NamedTuple):
    """A block of pairs after a cleaning step, serialized for writing."""

    retained_text: str
    keys: PairKeys
    dropped_text: str
    counts: Counter[str]


def partition_rows(
    rows: list[str], drop_reasons: list[str], retained_keys: PairKeys
) -> FilteredBlock:
    """Split `rows` into retained rows (empty drop reason) and dropped rows."""
    retained_lines = [
        f"{row}\n" for row, reason in zip(rows, drop_reasons, strict=True) if not reason
    ]
    dropped_lines = [
        f"{reason}\t{row}\n" for row, reason in zip(rows, drop_reasons, strict=True) if reason
    ]
    counts = Counter(reason or "kept" for reason in drop_reasons)
    return FilteredBlock("".join(retained_lines), retained_keys, "".join(dropped_lines), counts)


def write_filtered_blocks(
    output_directory: Path, filtered_blocks: Iterable[FilteredBlock]
) -> Counter[str]:
    counts: Counter[str] = Counter(kept=0)
    with (
        open_for_writing(output_directory / "kept" / PAIRS_FILE_NAME) as pairs_file,
        open_for_writing(output_directory / DROPPED_FILE_NAME) as dropped_file,
        (output_directory / "kept" / KEYS_FILE_NAME).open("wb") as keys_file,
    ):
        for block in filtered_blocks:
            pairs_file.write(block.retained_text)
            keys_file.write(block.keys.tobytes())
            dropped_file.write(block.dropped_text)
            counts.update(block.counts)
    write_json(output_directory / "counts.json", dict(sorted(counts.items())))
    return counts


def drop_pairs(
    corpus: FilteredCorpus, drop_masks: dict[str, NDArray[np.bool_]], output_directory: Path
) -> Counter[str]:
    """Write `corpus` without the pairs in `drop_masks`, each under its first matching reason."""
    reasons = ["kept", *drop_masks]
    reason_indices = np.zeros(len(corpus), np.uint8)
    for index in range(len(drop_masks), 0, -1):
        reason_indices[drop_masks[reasons[index]]] = index
    is_retained, counts = reason_indices == 0, Counter(kept=0)

    def iter_retained_blocks() -> Iterator[Iterable[bytes]]:
        start = 0
        for lines in iter_chunks(corpus.iter_lines(), 10_000):
            rows = slice(start, start := start + len(lines))
            for index in np.flatnonzero(reason_indices[rows]).tolist():
                reason = reasons[reason_indices[rows.start + index]]
                counts[reason] += 1
                dropped_file.write(f"{reason}\t{lines[index].decode()}")
            yield compress(lines, is_retained[rows].tolist())

    retained_directory = output_directory / "kept"
    with open_for_writing(output_directory / DROPPED_FILE_NAME) as dropped_file:
        retained_lines = chain.from_iterable(iter_retained_blocks())
        write_raw_lines(retained_directory / PAIRS_FILE_NAME, retained_lines)
    with (retained_directory / KEYS_FILE_NAME).open("wb") as keys_file:
        corpus.copy_keys(is_retained, keys_file)
    counts["kept"] = int(is_retained.sum())
    write_json(output_directory / "counts.json", dict(sorted(counts.items())))
    return counts


def format_drop_summary(counts: Counter[str]) -> str:
    drop_counts = [
        f"{reason} {count:,}" for reason, count in counts.most_common() if reason != "kept"
    ]
    return f"kept {counts['kept']:,} of {counts.total():,} pairs" + "".join(
        f", {drop_count}" for drop_count in drop_counts
    )

"""Compressed text files from which a range of lines is read without decompressing the rest.

A long file is a series of zstd frames. It ends with a seek table in a skippable frame, which other
zstd readers ignore. A file without a seek table is read from its start.
"""

import os
import shutil
import struct
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import BinaryIO, TypeVar

from xopen import xopen

from nmtflow.utils.parallel import iter_chunks

T = TypeVar("T")

CHUNK_SIZE = 1_000_000
"""The number of lines per frame, and of pairs that a stage processes between two checkpoints."""
ALL_ROWS = range(sys.maxsize)
_SKIPPABLE_FRAME_HEADER = struct.Struct("<II")
_SKIPPABLE_FRAME_MAGIC = 0x184D2A5A
_TABLE_ENTRY = struct.Struct("<QQ")
"""A frame's first row and its byte offset."""
_TABLE_FOOTER = struct.Struct("<Q8s")
"""The entry count, and _TABLE_MAGIC. No UTF-8 text ends with it."""
_TABLE_MAGIC = b"nmtflow\xff"


def list_chunks(row_count: int) -> list[range]:
    """Return ranges of CHUNK_SIZE rows. The last has from a half to one and a half times that."""
    chunk_count = max(1, round(row_count / CHUNK_SIZE))
    bounds = [*range(0, chunk_count * CHUNK_SIZE, CHUNK_SIZE), row_count]
    return [range(start, stop) for start, stop in pairwise(bounds)]


def iter_lazy_chunks(items: Iterable[T]) -> Iterator[Iterator[T]]:
    """Yield iterators over CHUNK_SIZE items each. Items that the caller leaves are skipped."""
    iterator = iter(items)
    for first_item in iterator:
        remaining_items = islice(iterator, CHUNK_SIZE - 1)
        yield chain([first_item], remaining_items)
        for _ in remaining_items:
            pass


def read_raw_lines(path: Path, rows: range = ALL_ROWS) -> Iterator[bytes]:
    """Yield the lines with the indices `rows`, each with its LF."""
    # zstd writes no frame for empty input, and reports the empty file as truncated when reading.
    if not rows or not path.stat().st_size:
        return
    with path.open("rb") as file:
        first_row, offset = max(entry for entry in _read_seek_table(file) if entry[0] <= rows.start)
        file.seek(offset)
        with xopen(file, "rb", threads=0) as lines:
            yield from islice(lines, rows.start - first_row, rows.stop - first_row, rows.step)


def read_line_range(path: Path, rows: range) -> Iterator[str]:
    return (line.decode().removesuffix("\n") for line in read_raw_lines(path, rows))


def count_lines(path: Path) -> int:
    with path.open("rb") as file:
        first_row, _ = _read_seek_table(file)[-1]
    return first_row + sum(1 for _ in read_raw_lines(path, ALL_ROWS[first_row:]))


def write_raw_lines(path: Path, lines: Iterable[bytes]) -> None:
    """Write `lines`, which end with LF, to the zstd file `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    offsets = []
    with path.open("wb") as file:
        for chunk in iter_lazy_chunks(lines):
            offsets.append(file.tell())
            with xopen(file, "wb", threads=0, format="zst") as frame:
                frame.writelines(map(b"".join, iter_chunks(chunk, 1000)))
        _write_seek_table(file, offsets)


def concatenate_files(paths: Iterable[Path], output_path: Path) -> list[int]:
    """Return the byte offset of each of `paths` in `output_path`."""
    output_path.parent.mkdir(parents=True, exist_ok=True)
    offsets = []
    with output_path.open("wb") as output_file:
        for path in paths:
            offsets.append(output_file.tell())
            with path.open("rb") as file:
                shutil.copyfileobj(file, output_file, 1 << 20)
    return offsets


def concatenate_chunks(paths: Iterable[Path], output_path: Path) -> None:
    """Join the zstd files that hold the rows of `list_chunks`, and append their seek table."""
    offsets = concatenate_files(paths, output_path)
    with output_path.open("ab") as file:
        _write_seek_table(file, offsets)


def _write_seek_table(file: BinaryIO, offsets: Sequence[int]) -> None:
    if len(offsets) > 1:
        entries = (_TABLE_ENTRY.pack(n * CHUNK_SIZE, offset) for n, offset in enumerate(offsets))
        table = b"".join(entries) + _TABLE_FOOTER.pack(len(offsets), _TABLE_MAGIC)
        file.write(_SKIPPABLE_FRAME_HEADER.pack(_SKIPPABLE_FRAME_MAGIC, len(table)) + table)


def _read_seek_table(file: BinaryIO) -> list[tuple[int, int]]:
    footer_offset = file.seek(max(0, file.seek(0, os.SEEK_END) - _TABLE_FOOTER.size))
    footer = file.read()
    if not footer.endswith(_TABLE_MAGIC):
        return [(0, 0)]
    table_size = _TABLE_FOOTER.unpack(footer)[0] * _TABLE_ENTRY.size
    file.seek(footer_offset - table_size)
    return list(_TABLE_ENTRY.iter_unpack(file.read(table_size)))

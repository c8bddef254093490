"""Estimate a corpus's size from the start of its files, without parsing them."""

import io
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xopen import xopen

MIN_SAMPLE_BYTES, MAX_SAMPLE_BYTES = 1 << 17, 1 << 21
"""Between these, 1% of a file is read. A longer sample shows its compression ratio better."""
MAX_DECOMPRESSED_BYTES = 1 << 26
LINE_FORMATS = ("text", "tsv", "csv", "jsonl")
MARKUP_BYTES_PER_PAIR = 500
"""In the other formats, about half of which is markup."""


class CorpusSize(NamedTuple):
    pair_count: float = 0
    byte_count: float = 0
    """Of both sides as plain text."""


def estimate_corpus_size(paths: Sequence[Path], corpus_format: str | None) -> CorpusSize:
    """`paths` are one file with both sides, or a file for each side."""
    sizes = [size for path in paths for size in _estimate_file_sizes(path)]
    byte_count = sum(size.byte_count for size in sizes)
    if corpus_format in LINE_FORMATS:
        return CorpusSize(max((size.pair_count for size in sizes), default=0), byte_count)
    return CorpusSize(byte_count / MARKUP_BYTES_PER_PAIR, byte_count / 2)


def _estimate_file_sizes(path: Path) -> list[CorpusSize]:
    """Return the line and byte counts of a file, or of the two largest members of a zip archive.

    Each decompressor has its own error classes. Reporting a corrupt file is left to its reader.
    """
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with suppress(Exception), zipfile.ZipFile(path) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.file_size)[-2:]
            samples = {member: archive.open(member).read(MAX_SAMPLE_BYTES) for member in members}
            return [_extrapolate_sample(samples[member], member.file_size) for member in members]
        return []
    file_size = path.stat().st_size
    # These formats decompress nothing of an incomplete block.
    min_size = MAX_SAMPLE_BYTES if suffix in (".bz2", ".zst") else MIN_SAMPLE_BYTES
    sample_size = min(max(min_size, file_size // 100), MAX_SAMPLE_BYTES)
    with path.open("rb") as file:
        prefix = file.read(sample_size)
    sample = bytearray()
    with suppress(Exception), xopen(io.BytesIO(prefix), "rb", threads=0) as file:
        while len(sample) < MAX_DECOMPRESSED_BYTES and (block := file.read(1 << 13)):
            sample += block
    return [_extrapolate_sample(sample, file_size * len(sample) / max(1, len(prefix)))]


def _extrapolate_sample(sample: bytes | bytearray, byte_count: float) -> CorpusSize:
    return CorpusSize(sample.count(b"\n") * byte_count / max(1, len(sample)), byte_count)

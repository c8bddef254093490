"""Content digests. File digests are cached by size, mtime, ctime and inode."""

import hashlib
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_128

from nmtflow.utils.files import DECODING_FILE, read_json, write_json

MIN_CACHED_AGE_NS = 2_000_000_000
"""A file changed more recently could change again within the same tick of its clock."""
MIN_SAVED_BYTES = 1 << 25
"""Hashing less than this again is faster than a write, and a run with no work writes nothing."""
UNSTORED_FILES = (".snakemake_timestamp", DECODING_FILE)
"""Snakemake and `publish_model` add these to a published directory. They count as no content."""


def hash_json(content: Any) -> str:
    return xxh3_128(json.dumps(content, sort_keys=True).encode()).hexdigest()


class FileSignature(NamedTuple):
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int


def read_signature(path: Path) -> FileSignature:
    status = path.stat()
    return FileSignature(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


class DigestCache:
    """Without `cache_path`, digests are remembered only by this object."""

    def __init__(self, cache_path: Path | None = None) -> None:
        self._cache_path = cache_path
        self._records = self._read_records()
        self._unsaved_bytes = 0

    def hash_path(self, path: Path) -> str:
        """Return the digest of a file, or of a directory's names and contents."""
        if path.is_dir():
            children = (child for child in path.iterdir() if child.name not in UNSTORED_FILES)
            return hash_json({child.name: self.hash_path(child) for child in children})
        signature = read_signature(path)
        *cached_signature, digest = self._records.get(str(path), [None])
        if cached_signature != list(signature):
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, xxh3_128).hexdigest()
            if time.time_ns() - signature.ctime_ns > MIN_CACHED_AGE_NS:
                self._records[str(path)] = [*signature, digest]
                self._unsaved_bytes += signature.size
        return str(digest)

    def hash_tree(self, files: Mapping[Path, Path]) -> str:
        """Return the digest of a path that would hold `files` under their relative names."""
        if Path() in files:
            return self.hash_path(files[Path()])
        subtrees: dict[str, dict[Path, Path]] = {}
        for name, file in files.items():
            subtrees.setdefault(name.parts[0], {})[Path(*name.parts[1:])] = file
        return hash_json({name: self.hash_tree(subtree) for name, subtree in subtrees.items()})

    def hash_if_present(self, path: Path) -> str | None:
        try:
            return self.hash_path(path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def save_records(self) -> None:
        """Merge the new digests into the cache file, which concurrent jobs share."""
        if self._cache_path and self._unsaved_bytes > MIN_SAVED_BYTES:
            records = self._read_records() | self._records
            existing = {path: record for path, record in records.items() if Path(path).exists()}
            write_json(self._cache_path, existing)
            self._unsaved_bytes = 0

    def _read_records(self) -> dict[str, list[Any]]:
        if self._cache_path:
            with suppress(FileNotFoundError, ValueError):
                return dict(read_json(self._cache_path))
        return {}

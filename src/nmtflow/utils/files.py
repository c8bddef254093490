"""Atomic file writes, and UTF-8 text files in which only LF ends a line."""

import io
import json
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from xopen import xopen

from nmtflow.utils.errors import UserError

DECODING_FILE = "decoding.json"
"""The default search settings in a published model's directory. No digest includes the file."""


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path. On success, sync that file to disk and rename it to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".part-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary_path
        fsync_path(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def create_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a staging directory, and rename it to `path` on success.

    `path` must not exist or must be an empty directory.
    """
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"{path} exists already. Choose a new output directory.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".part-", dir=path.parent) as temporary_directory:
        staging_directory = Path(temporary_directory, "new")
        staging_directory.mkdir()
        yield staging_directory
        staging_directory.replace(path)


def fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, content: Any) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, ensure_ascii=False, indent=1) + "\n", "utf-8")


def open_for_writing(path: Path) -> TextIO:
    """Open `path` for writing text, compressed according to its suffix.

    Compression is single-threaded so that the bytes are reproducible.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    return io.TextIOWrapper(xopen(path, "wb", threads=0), "utf-8", newline="\n")


def read_lines(path: Path) -> Iterator[str]:
    # zstd writes no frame for empty input, and reports the empty file as truncated when reading.
    if not path.stat().st_size:
        return
    with io.TextIOWrapper(xopen(path, "rb", threads=0), "utf-8", newline="\n") as file:
        for line in file:
            yield line.removesuffix("\n")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with write_atomically(path) as temporary_path, open_for_writing(temporary_path) as file:
        file.writelines(f"{line}\n" for line in lines)

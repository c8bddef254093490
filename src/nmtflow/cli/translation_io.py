"""Input and output for `nmtflow translate`: streams of lines, documents and the progress bar."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from xopen import xopen

from nmtflow.cli.streams import iter_stdin_line_batches, print_bytes
from nmtflow.corpus.locate import get_format_suffix
from nmtflow.corpus.text_file import UNDECODABLE_MARKER, TextFile
from nmtflow.documents.file_types import InputFormat, get_input_format
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import write_atomically
from nmtflow.utils.parallel import iter_chunks

WriteFunction = Callable[[bytes], object]
LineTransform = Callable[[Iterable[str]], Iterable[str]]
"""Maps an iterable of lines to one result per line."""

BYTES_PER_LINE = 128
"""Converts a translator's `window_size` to the size of a read from standard input."""


def infer_input_format(path: Path | None) -> InputFormat:
    """Return the input format that the suffix of `path` indicates, by default `text`."""
    return get_input_format(get_format_suffix(path.name) if path else "", str(path))


def check_paths(input_path: Path | None, output_path: Path | None, input_format: str) -> None:
    """Raise UserError if `input_path` is missing or would be overwritten.

    XLIFF and PO files retain their source text, so they may be translated in place.
    """
    if input_path and not input_path.exists():
        raise UserError(f"{input_path} does not exist.")
    is_same_file = (
        input_path and output_path and output_path.exists() and input_path.samefile(output_path)
    )
    if is_same_file and input_format not in ("xliff", "po"):
        raise UserError(f"{output_path} would overwrite the input. Choose another --output.")
    if input_format == "docx" and not output_path and sys.stdout.isatty():
        raise UserError("A DOCX file cannot be written to a terminal. Pass --output FILE.")


@contextmanager
def open_input(path: Path | None) -> Iterator[Path]:
    """Yield `path`, or if that is None, the path of a copy of standard input."""
    if path:
        yield path
        return
    with tempfile.NamedTemporaryFile() as temporary_file:
        shutil.copyfileobj(sys.stdin.buffer, temporary_file)
        temporary_file.flush()
        yield Path(temporary_file.name)


@contextmanager
def open_output(path: Path | None) -> Iterator[WriteFunction]:
    """Yield a function that writes bytes to `path`, or to standard output if that is None.

    A regular file is written atomically, and compressed according to its suffix.
    """
    if path is None:
        yield print_bytes
    elif path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device.write
    else:
        with (
            write_atomically(path.resolve()) as temporary_path,
            xopen(temporary_path, "wb", threads=0) as file,
        ):
            yield file.write


def translate_text(
    transform: LineTransform,
    input_path: Path | None,
    language: str,
    window_size: int,
    write: WriteFunction,
    show_progress: bool,
) -> None:
    """Translate a file as one stream, or standard input as it arrives, for interactive use."""
    if input_path is None:
        line_count = _count_stdin_lines() if show_progress else None
        _write_translations(
            transform,
            iter_stdin_line_batches(window_size * BYTES_PER_LINE),
            line_count,
            write,
            show_progress,
        )
        return
    file = TextFile(input_path, [language])
    line_count = sum(1 for _ in _iter_valid_lines(file))
    _write_translations(transform, [_iter_valid_lines(file)], line_count, write, show_progress)


def _write_translations(
    transform: LineTransform,
    line_batches: Iterable[Iterable[str]],
    line_count: int | None,
    write: WriteFunction,
    show_progress: bool,
) -> None:
    with _open_progress_bar(line_count, show_progress) as track_progress:
        for lines in line_batches:
            for results in iter_chunks(track_progress(transform(lines)), 1024):
                write("".join(f"{result}\n" for result in results).encode())


def wrap_with_progress(
    transform: LineTransform, show_progress: bool
) -> Callable[[list[str]], list[str]]:
    """Wrap `transform` to translate the segments of a document with a progress bar."""

    def translate_segments(segments: list[str]) -> list[str]:
        with _open_progress_bar(len(segments), show_progress and bool(segments)) as track_progress:
            return list(track_progress(transform(segments)))

    return translate_segments


@contextmanager
def _open_progress_bar(line_count: int | None, show_progress: bool) -> Iterator[LineTransform]:
    """Yield a function that passes items through, and advances a bar if `show_progress` is set."""
    if not show_progress:
        yield iter
        return
    from tqdm import tqdm

    # Disable tqdm's monitor thread, because forking workers from a threaded process is unsafe.
    tqdm.monitor_interval = 0
    with tqdm(total=line_count, unit=" lines", smoothing=0, miniters=1, dynamic_ncols=True) as bar:

        def track_progress(items: Iterable[str]) -> Iterator[str]:
            for item in items:
                bar.update()
                yield item

        yield track_progress


def _iter_valid_lines(file: TextFile) -> Iterator[str]:
    for line_number, line in enumerate(file.iter_lines(), 1):
        if UNDECODABLE_MARKER in line:
            raise UserError(f"{file}, line {line_number}: invalid bytes for the file's encoding.")
        yield line


def _count_stdin_lines() -> int | None:
    """Return the remaining line count of standard input, or None if it is not a regular file."""
    descriptor = sys.stdin.fileno()
    if not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
        return None
    offsets = range(os.lseek(descriptor, 0, os.SEEK_CUR), status.st_size, 1 << 20)
    return sum(os.pread(descriptor, 1 << 20, offset).count(b"\n") for offset in offsets)

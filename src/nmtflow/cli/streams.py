"""Line-based UTF-8 standard input and output, in which only LF or CRLF ends a line."""

import codecs
import os
import select
import sys
from collections.abc import Iterable, Iterator

from nmtflow.utils.errors import UserError


def iter_stdin_chunks(chunk_size: int) -> Iterator[bytes]:
    """Yield about `chunk_size` bytes of standard input at a time, as complete LF-separated lines.

    Each chunk is validated as UTF-8. A chunk ends early if no more input is available, so that an
    interactive caller gets a response.
    """
    descriptor, line_count, pending = sys.stdin.fileno(), 0, bytearray()
    while True:
        received = os.read(descriptor, chunk_size)
        pending += received or b"\n" * bool(pending and not pending.endswith(b"\n"))
        should_read_more = (
            received and len(pending) < chunk_size and select.select([descriptor], [], [], 0.02)[0]
        )
        if not should_read_more and (end := pending.rfind(b"\n") + 1):
            chunk = bytes(pending[:end])
            chunk = (chunk.replace(b"\r\n", b"\n") if b"\r" in chunk else chunk)[:-1]
            del pending[:end]
            _check_utf8(chunk, line_count)
            yield chunk if line_count else chunk.removeprefix(codecs.BOM_UTF8)
            line_count += chunk.count(b"\n") + 1
        if not received:
            return


def iter_stdin_line_batches(chunk_size: int = 1 << 19) -> Iterator[list[str]]:
    """Yield the lines of standard input in lists of about `chunk_size` bytes."""
    return (chunk.decode().split("\n") for chunk in iter_stdin_chunks(chunk_size))


def print_lines(lines: Iterable[str]) -> None:
    print_bytes("".join(f"{line}\n" for line in lines).encode())


def print_bytes(text: bytes) -> None:
    sys.stdout.buffer.write(text)
    sys.stdout.buffer.flush()


def _check_utf8(chunk: bytes, preceding_line_count: int) -> None:
    try:
        chunk.decode()
    except UnicodeDecodeError as error:
        line_number = preceding_line_count + chunk.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"Standard input, line {line_number}: invalid UTF-8. Convert the input with iconv."
        ) from None

"""Read a user's file as text, detecting its compression and encoding."""

import codecs
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TextIO

import chardet
from xopen import xopen

from nmtflow.config.names import get_base_language
from nmtflow.corpus.pipes import spool_pipe
from nmtflow.utils.errors import UserError

COMPRESSION_SUFFIXES = (".gz", ".xz", ".zst", ".bz2")
UNDECODABLE_MARKER = "\ufdd0"
"""Replaces bytes that are invalid in the file's encoding. A Unicode noncharacter."""
codecs.register_error(
    "nmtflow.broken", lambda error: (UNDECODABLE_MARKER, getattr(error, "end", 0))
)

SAMPLE_BYTES = 1 << 20
_UNICODE_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_OTHER_WESTERN_PAGES = ["mac-roman", "cp850"]
"""The encodings of the Macintosh and MS-DOS variants of a spreadsheet's CSV export."""
_RARE_CP1252_BYTE = re.compile(rb"[\x81-\x83\x86-\x90\x98\x9a\x9d-\x9f]")
"""Matches bytes that are accented letters in those encodings, and rare or undefined in cp1252."""
_CODE_PAGES = {
    "cp1250": "cs hr hu pl ro sk sl sq", "cp1251": "be bg mk ru sr uk", "cp1253": "el",
    "cp1254": "tr", "cp1255": "he", "cp1256": "ar fa ur", "cp1257": "et lt lv", "cp1258": "vi",
    "cp874": "th", "cp932": "ja", "cp949": "ko", "gb18030": "zh", "big5": "zh",
}  # fmt: skip
# Matched by name: each decompressor has its own error class, and xopen selects one per platform.
_CORRUPTION_ERROR_NAMES = {
    "EOFError",
    "OSError",
    "BadZipFile",
    "LZMAError",
    "ZstdError",
    "IsalError",
    "error",
}


@dataclass(frozen=True)
class TextFile:
    path: Path
    languages: Sequence[str] = ()
    encoding: str | None = None
    member: str | None = None
    """The file's name inside the zip archive at `path`."""

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @contextmanager
    def open_text(self) -> Iterator[TextIO]:
        """Open the file as text. Only LF ends a line, and line endings are not translated."""
        encoding = self.encoding or self.detect_encoding()
        with self.open_binary() as file:
            encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            yield io.TextIOWrapper(file, encoding, "nmtflow.broken", newline="\n")

    def iter_lines(self) -> Iterator[str]:
        with self.open_text() as file:
            first_line = file.readline()
            if "\n" not in first_line and first_line.count("\r") > 1:
                raise UserError(f"{self} uses CR line endings. Save it with LF or CRLF.")
            if first_line:
                yield first_line.rstrip("\r\n")
            for line in file:
                yield line.rstrip("\r\n")

    @contextmanager
    def open_binary(self) -> Iterator[IO[bytes]]:
        with wrap_read_errors(self.path), ExitStack() as stack:
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(spool_pipe(self.path)))
                yield stack.enter_context(archive.open(self.member))
            else:
                yield stack.enter_context(xopen(spool_pipe(self.path), "rb", threads=0))

    def detect_encoding(self) -> str:
        with self.open_binary() as file:
            return detect_encoding(file.read(SAMPLE_BYTES), self.languages, str(self))


def detect_encoding(sample: bytes, languages: Sequence[str], display_name: str) -> str:
    """Return the encoding of a file in `languages`, of which `sample` is the first SAMPLE_BYTES."""
    # A single invalid byte would make chardet classify a UTF-8 file as a legacy code page.
    text = sample.decode("utf-8", "nmtflow.broken")
    invalid_count = text.count(UNDECODABLE_MARKER)
    non_ascii_count = len(text) - len(text.encode("ascii", "ignore"))
    if "\0" not in text[:1000] and 2 * invalid_count <= non_ascii_count - invalid_count:
        return "utf-8"
    base_codes = set(map(get_base_language, languages))
    code_pages = [
        code_page for code_page, codes in _CODE_PAGES.items() if base_codes & set(codes.split())
    ]
    if not code_pages and _RARE_CP1252_BYTE.search(sample):
        code_pages = _OTHER_WESTERN_PAGES
    allowed_encodings = [*_UNICODE_ENCODINGS, "cp1252", *code_pages]
    detection = chardet.detect(
        sample,
        max_bytes=SAMPLE_BYTES,
        # XML may declare any encoding, which chardet then verifies.
        include_encodings=None if sample.startswith(b"<?xml") else allowed_encodings,
        compat_names=False,
    )
    if not detection["encoding"]:
        raise UserError(
            f"{display_name} is not a text file. Save it as text, or set its `encoding`."
        )
    return detection["encoding"]


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Convert I/O, decoding and decompression errors for `path` to UserError."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError as error:
        raise UserError(f"{path} is invalid in the configured `encoding`: {error}.") from None
    except Exception as error:
        if _CORRUPTION_ERROR_NAMES.isdisjoint(
            error_type.__name__ for error_type in type(error).__mro__
        ):
            raise
        raise UserError(
            f"{path} is corrupt or truncated: {error}. Download or copy it again."
        ) from None

"""Copy a pipe to a temporary file, since encoding and format detection read a file repeatedly."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from xopen import xopen

_DESCRIPTOR_PATH = re.compile(r"/dev/stdin|/(?:dev|proc/self)/fd/\d+")
_SUFFIX_BY_SIGNATURE = {
    rb"\A\xd0\xcf|(?s:\APK\x03\x04.*(?:Content_Types|xl/|opendocument))": ".xlsx",
    rb"\APK\x03\x04": ".zip",
    rb"<tmx\b": ".tmx",
    rb"<(?:\w+:)?xliff\b": ".xlf",
    rb"<(?:martif|tbx)\b": ".tbx",
    rb'\A[\s\x80-\xff]*[\[{]\s*["\[{]': ".json",
    rb'(?m)^msgid "': ".po",
    rb"\t": ".tsv",
    rb"": ".csv",
}
_copies: dict[tuple[int, int], tuple[Path, TemporaryDirectory[str]]] = {}
"""The copy of each pipe, by device and inode. Its directory is deleted when the process exits."""


def is_pipe(path: Path) -> bool:
    return path.is_fifo() or bool(_DESCRIPTOR_PATH.fullmatch(str(path)))


def spool_pipe(path: Path) -> Path:
    """Return the path of a regular file with the content of `path`. A pipe is read only once.

    The copy keeps the pipe's name. If that has no suffix, the content determines one.
    """
    if not is_pipe(path):
        return path
    status = path.stat()
    if (key := (status.st_dev, status.st_ino)) not in _copies:
        directory = TemporaryDirectory(prefix="nmtflow-pipe-")
        copy_path = Path(directory.name, path.name)
        with path.open("rb") as pipe, copy_path.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        if not path.suffix:
            copy_path = copy_path.rename(copy_path.with_suffix(_infer_suffix(copy_path)))
        _copies[key] = copy_path, directory
    return _copies[key][0]


def spool_pipes(*paths: Path) -> None:
    """Spool the pipes among `paths` concurrently, because one process may write to all of them."""
    if pipes := set(filter(is_pipe, paths)):
        with ThreadPoolExecutor(len(pipes)) as executor:
            list(executor.map(spool_pipe, pipes))


def _infer_suffix(path: Path) -> str:
    with xopen(path, "rb", threads=0) as file:
        # Without its null bytes, ASCII text in UTF-16 matches the signatures too.
        sample = file.read(1 << 14).replace(b"\0", b"")
    return next(
        suffix for signature, suffix in _SUFFIX_BY_SIGNATURE.items() if re.search(signature, sample)
    )

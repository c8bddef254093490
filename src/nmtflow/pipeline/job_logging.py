"""Send a job's log records to the terminal, to its log files, and to where `status` reads."""

import errno
import logging
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nmtflow.utils.errors import redact_urls

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)


class JobLogHandler(logging.Handler):
    """Write errors are ignored: a lost terminal or a full disk must not end a job."""

    def __init__(self, prefix: str = "", log_paths: Sequence[Path] = ()) -> None:
        super().__init__()
        self._prefix, self._log_paths = prefix, log_paths
        self.progress_path: Path | None = None
        """Holds the latest message only."""

    def attach_to_logger(self) -> None:
        logger = logging.getLogger("nmtflow")
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(logging.INFO)

    def emit(self, record: logging.LogRecord) -> None:
        message = redact_urls(self.format(record))
        with suppress(OSError):
            # One write, so that the lines of concurrent jobs do not interleave.
            sys.stderr.write(f"{self._prefix}{message}\n")
            sys.stderr.flush()
        with suppress(OSError):
            for path in self._log_paths:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("a", encoding="utf-8") as log_file:
                    log_file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n")
            if self.progress_path:
                self.progress_path.write_text(message, "utf-8")


def is_disk_full(directory: Path) -> bool:
    """Return whether writing 1 MiB to `directory` fails for lack of space or quota."""
    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(bytes(1 << 20))
    except OSError as error:
        return error.errno in DISK_FULL_ERRNOS
    return False


def describe_full_disk(directory: Path) -> str:
    return f"the disk of {directory} is full. Free some space and run the same command to resume."

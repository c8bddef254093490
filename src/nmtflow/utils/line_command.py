"""Run a user's command that prints one line for each line of its standard input."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from nmtflow.utils.errors import Interrupted, UserError

MAX_SURPLUS_LINES = 1_000_000
"""Output beyond this is not read, so a command that never stops printing receives SIGPIPE."""
MAX_QUOTED_LENGTH = 200
STDERR_TAIL_BYTES, STDERR_TAIL_LINES = 4000, 12
TERMINATION_TIMEOUT_SECONDS = 5
WATCHDOG_SCRIPT = "trap '' TERM; read _; kill -KILL 0"
"""Kills its process group when its standard input closes, even if its parent got SIGKILL."""


@dataclass(frozen=True)
class LineCommand:
    command: str
    """A Bash command line. Nothing is ever substituted into it."""
    working_directory: Path
    input_name: str
    """What the input's line numbers refer to, for error messages."""

    def map_lines(self, lines: Mapping[int, str], parse_line: Callable[[str], str]) -> list[str]:
        """Run the command once, and return `parse_line` of its output for each of `lines`.

        `lines` are by line number, and have no line breaks. `parse_line` raises ValueError with a
        description of invalid output, such as "is not a number".
        """
        if not lines:
            return []
        with TemporaryFile() as stdin, TemporaryFile() as stderr:
            # Only standard output is a pipe, so no process can block on another pipe.
            stdin.writelines(f"{line}\n".encode() for line in lines.values())
            stdin.seek(0)
            with self._start_process(stdin, stderr) as process:
                assert process.stdout
                output_lines = list(islice(process.stdout, len(lines)))
                surplus_count = sum(1 for _ in islice(process.stdout, MAX_SURPLUS_LINES))
                process.stdout.close()
                status = process.wait()
            # SLURM signals all of a job's processes at once, and the command may exit first.
            if _find_signal(status) == signal.SIGTERM:
                raise Interrupted(f"`{self.command}` received SIGTERM")
            try:
                self._check_completion(status, len(output_lines) + surplus_count, lines)
                return list(self._parse_output(output_lines, lines, parse_line))
            except ValueError as error:
                raise UserError(f"`{self.command}` {error}{_format_tail(stderr)}") from None

    @contextmanager
    def _start_process(
        self, stdin: IO[bytes], stderr: IO[bytes]
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Start the command in a process group that does not outlive it, or this block."""
        watchdog_arguments = ["bash", "-c", WATCHDOG_SCRIPT]
        with subprocess.Popen(
            watchdog_arguments, stdin=subprocess.PIPE, process_group=0
        ) as watchdog:
            process = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", self.command],
                cwd=self.working_directory,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                process_group=watchdog.pid,
            )

            def kill_group_on_exit() -> None:
                """The workers of a command that has crashed would keep its output pipe open."""
                process.wait()
                assert watchdog.stdin
                watchdog.stdin.close()

            waiter = threading.Thread(target=kill_group_on_exit, daemon=True)
            waiter.start()
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(watchdog.pid, signal.SIGTERM)
                waiter.join(TERMINATION_TIMEOUT_SECONDS)

    def _check_completion(self, status: int, output_count: int, lines: Mapping[int, str]) -> None:
        numbers = list(lines)
        is_cut_off = output_count >= len(lines) + MAX_SURPLUS_LINES
        counts = (
            f"{'at least ' * is_cut_off}{output_count:,} lines for {len(lines):,} input lines, "
            f"starting at line {numbers[0]:,} of {self.input_name}."
        )
        if status and not is_cut_off:
            cause = _find_signal(status)
            ending = f"was killed by {cause.name}" if cause else f"exited with status {status}"
            message = f"{ending} after printing {counts}"
            for number in numbers[output_count : output_count + 1]:
                message += f" It printed nothing for line {number:,}: {_quote_text(lines[number])}."
            raise ValueError(message)
        if output_count != len(lines):
            raise ValueError(f"printed {counts} It must print exactly one line for each.")

    def _parse_output(
        self, output_lines: list[bytes], lines: Mapping[int, str], parse_line: Callable[[str], str]
    ) -> Iterator[str]:
        for output_line, (number, line) in zip(output_lines, lines.items(), strict=True):
            try:
                yield parse_line(output_line.decode("utf-8-sig").rstrip("\r\n"))
            except ValueError as error:
                problem = "is not UTF-8" if isinstance(error, UnicodeDecodeError) else error
                output = output_line.decode(errors="replace").rstrip("\r\n")
                raise ValueError(
                    f"printed {_quote_text(output)}, which {problem}, for line {number:,} of "
                    f"{self.input_name}: {_quote_text(line)}."
                ) from None


def _find_signal(status: int) -> signal.Signals | None:
    """Return the signal that ended a process. Bash adds 128 to that of a pipeline's member."""
    with suppress(ValueError):
        return signal.Signals(-status if status < 0 else status - 128)
    return None


def _quote_text(text: str) -> str:
    return repr(text[:MAX_QUOTED_LENGTH] + "…" * (len(text) > MAX_QUOTED_LENGTH))


def _format_tail(stderr: IO[bytes]) -> str:
    stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - STDERR_TAIL_BYTES))
    lines = stderr.read().decode(errors="replace").strip().splitlines()[-STDERR_TAIL_LINES:]
    return "\n  ".join([" Its standard error ends with:", *lines]) if lines else ""

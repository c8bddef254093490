"""How a job's attempt ended, and whether to submit the job again."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from nmtflow.utils.files import read_json, write_json

Outcome = Literal["killed", "interrupted", "timeout", "out of memory", "failed", "done"]
MAX_ATTEMPTS_WITHOUT_PROGRESS = 3
MAX_MEMORY_FACTOR = 8
"""A job that is repeatedly killed for another reason must not outgrow every node."""


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome = "killed"
    """The default remains if the job cannot record another, as after SIGKILL."""
    made_progress: bool = False
    seconds: float = 0
    cause: str = ""


class AttemptRecorder:
    """Keeps the record of the running attempt up to date, for the Snakemake process to read."""

    def __init__(self, path: Path) -> None:
        self._path, self._attempt, self._start_time = path, Attempt(), time.monotonic()
        self.update_record()

    def update_record(self, **changes: Any) -> None:
        seconds = time.monotonic() - self._start_time
        self._attempt = replace(self._attempt, seconds=seconds, **changes)
        # Neither a full disk nor the end of the run is a reason to fail here.
        with suppress(OSError):
            if self._path.parent.exists():
                write_json(self._path, asdict(self._attempt))


def read_attempt(path: Path) -> Attempt | None:
    return Attempt(**read_json(path)) if path.exists() else None


@dataclass
class RetryState:
    """A cluster job is resubmitted as long as it makes progress."""

    attempts_without_progress: int = 0
    memory_factor: int = 1
    time_factor: int = 1

    def record_failure(self, attempt: Attempt | None) -> bool:
        """Double the resource that `attempt` exhausted, and return whether to resubmit."""
        attempt = attempt or Attempt(outcome="interrupted")
        if attempt.outcome == "failed":
            return False
        self.attempts_without_progress += 1
        if attempt.made_progress:
            self.attempts_without_progress = 0
        is_killed = attempt.outcome in ("killed", "out of memory")
        if is_killed and self.memory_factor < MAX_MEMORY_FACTOR:
            self.memory_factor *= 2
        elif attempt.outcome == "timeout" and not attempt.made_progress:
            self.time_factor *= 2
        return self.attempts_without_progress <= MAX_ATTEMPTS_WITHOUT_PROGRESS

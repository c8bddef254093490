"""Call SLURM's client commands."""

import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from nmtflow.utils.errors import UserError

COMMAND_TIMEOUT_SECONDS = 120
RETRY_SECONDS = 10
STARTUP_ATTEMPT_COUNT = 3
"""Before the first submission, a scheduler that does not answer ends the run."""
CONNECTION_ERROR_PATTERN = re.compile(
    r"Unable to contact|timed out|temporarily un|Zero Bytes|Connection re|Transport endpoint"
    r"|standby mode|Communication \w+ failure|Unexpected (missing socket|message)"
)
FINAL_STATES = {
    "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY",
    "PREEMPTED", "TIMEOUT",
}  # fmt: skip


class SlurmError(UserError):
    """A command failed. The message is SLURM's."""

    @property
    def slurm_message(self) -> str:
        return str(self.args[0])


class SlurmConnectionError(SlurmError):
    """The controller did not answer. It may still have executed the command."""

    def __str__(self) -> str:
        return f"SLURM does not answer ({self.slurm_message}). Run the same command when it does."


class QueuedJob(NamedTuple):
    job_id: str
    state: str
    reason: str
    comment: str
    work_directory: str
    script_path: str

    def format_state(self) -> str:
        has_reason = self.state == "PENDING" and self.reason != "None"
        state = self.state.lower().replace("_", " ") + f" ({self.reason})" * has_reason
        return f"SLURM job {self.job_id} is {state}"


def run_command(*command: str, attempt_count: int = 1) -> str:
    """Return the standard output. A connection error is tried `attempt_count` times in all."""
    try:
        # In its own session, so that Ctrl-C cannot end sbatch before it has printed the job ID.
        completed = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=COMMAND_TIMEOUT_SECONDS,
            start_new_session=True,
            check=False,
        )
    except subprocess.TimeoutExpired:
        message = f"{command[0]} timed out after {COMMAND_TIMEOUT_SECONDS} s"
    except OSError as error:
        raise SlurmError(f"{command[0]}: {error.strerror}") from None
    else:
        if not completed.returncode:
            return completed.stdout
        lines = (completed.stderr or completed.stdout).strip().splitlines()
        message = "; ".join(re.sub(r"^\w+:? error: ", "", line) for line in lines)
    if not CONNECTION_ERROR_PATTERN.search(message):
        raise SlurmError(message or f"{command[0]} failed")
    if attempt_count == 1:
        raise SlurmConnectionError(message)
    time.sleep(RETRY_SECONDS)
    return run_command(*command, attempt_count=attempt_count - 1)


def list_jobs(attempt_count: int = 1) -> list[QueuedJob]:
    """Return this user's jobs, including the finished ones that SLURM has not purged yet."""
    options = ["--me", "--all", "--states=all", "--noheader", "--format=%i\t%T\t%r\t%k\t%Z\t%o"]
    listing = run_command("squeue", *options, attempt_count=attempt_count)
    rows = (line.split("\t") for line in listing.splitlines())
    return [QueuedJob(*row) for row in rows if len(row) == len(QueuedJob._fields)]


def find_unfinished_jobs(work_directory: Path, attempt_count: int = 1) -> dict[str, QueuedJob]:
    """Return the unfinished jobs that were submitted from `work_directory`, by fingerprint.

    A job's comment ends with its wildcards, of which the fingerprint is the last.
    """
    if not shutil.which("squeue"):
        return {}
    return {
        job.comment.rpartition("_")[2]: job
        for job in list_jobs(attempt_count)
        if job.work_directory == str(work_directory) and job.state not in FINAL_STATES
    }

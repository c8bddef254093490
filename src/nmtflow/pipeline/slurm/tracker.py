"""Submit batch scripts and follow them until they end, whatever happens to the scheduler."""

import logging
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nmtflow.pipeline.slurm.batch_script import SUCCESS_STATUS
from nmtflow.pipeline.slurm.commands import (
    FINAL_STATES,
    QueuedJob,
    SlurmConnectionError,
    SlurmError,
    list_jobs,
    run_command,
)
from nmtflow.pipeline.slurm.request_check import TEMPORARY_REJECTION_PATTERN

logger = logging.getLogger(__name__)

RESUBMITTED_STATES = {
    "PREEMPTED": "was pre-empted",
    "NODE_FAIL": "lost its node",
    "BOOT_FAIL": "lost its node",
}
TIME_REASON_PATTERN = re.compile(r"PartitionTimeLimit|MaxWallDurationPerJob")
PERMANENT_REASON_PATTERN = re.compile(r"Max\w+Per(Job|Node)|QOSMin")
"""Pending reasons that no amount of waiting resolves."""


@dataclass(eq=False)
class Submission:
    name: str
    options: list[str]
    script_path: Path
    """Unique, so that it identifies a job whose ID sbatch failed to print."""
    status_path: Path
    minutes: int
    job_id: str | None = None
    has_started: bool = False
    is_deferred: bool = False
    """sbatch has failed for a temporary cause, and is called again after the next poll."""
    logged_messages: set[str] = field(default_factory=set)

    def read_status(self) -> str:
        with suppress(OSError):
            return self.status_path.read_text("utf-8").strip()
        return ""

    def log_once(self, message: str) -> None:
        """A pending job's reason can alternate between two values on every poll."""
        if message not in self.logged_messages:
            self.logged_messages.add(message)
            logger.info("[%s] %s", self.name, message)


class JobEnd(NamedTuple):
    state: str
    """One of FINAL_STATES, PURGED (SLURM no longer knows the job) or REJECTED."""
    message: str = ""
    """For REJECTED: SLURM's error or pending reason."""


class JobTracker:
    def __init__(self, poll_seconds: float) -> None:
        self._poll_seconds, self._next_poll_time = poll_seconds, 0.0
        self._is_disconnected = False
        self._queue: dict[str, QueuedJob] | None = None
        """By job ID. None unless the last `poll_queue` has read it."""

    def poll_queue(self) -> None:
        """Call it before each round of `update_submission`. It runs squeue only if that is due."""
        self._queue = None
        if time.monotonic() < self._next_poll_time:
            return
        try:
            self._queue = {job.job_id: job for job in list_jobs()}
        except SlurmError as error:
            self._record_disconnection(error)
        else:
            if self._is_disconnected:
                logger.warning("SLURM answers again.")
            self._is_disconnected = False
        self._next_poll_time = time.monotonic() + self._poll_seconds

    def update_submission(self, submission: Submission) -> JobEnd | None:
        """Submit or follow `submission`. Return how it ended, or None if it has not."""
        if submission.read_status() == SUCCESS_STATUS:
            return JobEnd("COMPLETED")
        if submission.job_id is None:
            return self._submit_script(submission)
        if self._queue is None:
            return None
        if not (job := self._queue.get(submission.job_id)):
            return JobEnd("PURGED")
        if job.state in RESUBMITTED_STATES:
            submission.log_once(f"SLURM job {job.job_id} {RESUBMITTED_STATES[job.state]}")
            submission.job_id, submission.has_started = None, False
            return self._submit_script(submission)
        if job.state in FINAL_STATES:
            return JobEnd(job.state)
        if job.state == "PENDING":
            return self._update_pending_job(submission, job)
        if job.state == "RUNNING":
            submission.has_started = True
            submission.log_once(job.format_state())
        return None

    def _submit_script(self, submission: Submission) -> JobEnd | None:
        if submission.is_deferred or self._is_disconnected:
            if self._queue is None:
                return None
            submission.job_id = _find_job_id(self._queue, submission.script_path)
        try:
            if not submission.job_id:
                command = ["sbatch", "--parsable", *submission.options, str(submission.script_path)]
                output = run_command(*command)
                # A site's wrapper around sbatch may print more than the ID.
                job_ids = re.findall(r"^(?:Submitted batch job )?(\d+)(?:;.*)?$", output, re.M)
                if not job_ids:
                    raise SlurmError(f"sbatch printed no job ID: {output.strip()}")
                submission.job_id = job_ids[-1]
        except SlurmConnectionError as error:
            self._record_disconnection(error)
        except SlurmError as error:
            if not TEMPORARY_REJECTION_PATTERN.search(str(error)):
                return JobEnd("REJECTED", str(error))
            submission.log_once(f"waiting until SLURM accepts the job: {error}")
        else:
            submission.log_once(f"submitted as SLURM job {submission.job_id}")
        submission.is_deferred = submission.job_id is None
        return None

    def _update_pending_job(self, submission: Submission, job: QueuedJob) -> JobEnd | None:
        """Besides reporting, handle the limits that were unreadable or changed after the check."""
        if submission.has_started:
            submission.has_started = False
            submission.logged_messages.clear()
            submission.log_once(
                f"SLURM job {job.job_id} was requeued, after pre-emption or a node failure"
            )
        if job.reason != "None":
            submission.log_once(job.format_state())
        with suppress(SlurmError):
            if TIME_REASON_PATTERN.search(job.reason) and (minutes := submission.minutes // 2):
                run_command("scancel", job.job_id)
                submission.job_id, submission.minutes = None, minutes
                submission.options.append(f"--time={minutes}")
                submission.log_once(f"the time limit is lowered to {minutes} minutes")
            elif PERMANENT_REASON_PATTERN.search(job.reason):
                run_command("scancel", job.job_id)
                return JobEnd("REJECTED", job.reason)
        return None

    def _record_disconnection(self, error: SlurmError) -> None:
        if not self._is_disconnected:
            logger.warning(
                "SLURM does not answer (%s). Running jobs continue, and this run waits for it.",
                error.slurm_message,
            )
        self._is_disconnected, self._queue = True, None


def _find_job_id(queue: Mapping[str, QueuedJob], script_path: Path) -> str | None:
    """Return the ID of a job that an sbatch call submitted although it timed out."""
    job_ids = (
        job.job_id
        for job in queue.values()
        if job.script_path == str(script_path)
        and job.state not in ("CANCELLED", *RESUBMITTED_STATES)
    )
    return next(job_ids, None)

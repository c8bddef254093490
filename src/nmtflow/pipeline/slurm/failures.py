"""Combine what a failed job recorded with what SLURM knows of it."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nmtflow.pipeline.attempts import Attempt
from nmtflow.pipeline.slurm.request import MAX_WARNING_SECONDS
from nmtflow.pipeline.slurm.tracker import Submission

LOG_TAIL_BYTES = 2000
MAX_SIGNAL_LEAD_SECONDS = MAX_WARNING_SECONDS + 120
"""SLURM may signal a minute early, and the job's clock starts after Snakemake has."""


def describe_failure(
    submission: Submission, state: str, attempt: Attempt | None, log_path: Path
) -> Attempt:
    """`attempt` is the job's own record, or None if it wrote none. `state` is that of JobEnd."""
    job = f"SLURM job {submission.job_id}"
    if setup_failure := submission.read_status():
        return Attempt("failed", cause=f"{setup_failure} in {job}{_format_log_hint(log_path)}")
    if attempt and attempt.outcome == "failed" and state != "OUT_OF_MEMORY":
        return attempt
    if attempt is None and state == "FAILED":
        return Attempt("interrupted", cause=f"{job} failed{_format_log_hint(log_path)}")
    record = attempt or Attempt("interrupted")
    if state == "OUT_OF_MEMORY" or record.outcome == "out of memory":
        return replace(record, outcome="out of memory", cause=f"{job} ran out of memory.")
    # SLURM signals a resumable job before its time limit, and the job then exits by itself.
    is_near_time_limit = 60 * submission.minutes - record.seconds < MAX_SIGNAL_LEAD_SECONDS
    if state in ("TIMEOUT", "DEADLINE") or (
        state == "FAILED" and record.outcome == "interrupted" and is_near_time_limit
    ):
        cause = f"{job} reached its time limit of {submission.minutes} minutes."
        return replace(record, outcome="timeout", cause=cause)
    if state == "CANCELLED":
        return replace(record, outcome="interrupted", cause=f"{job} was cancelled.")
    if state == "PURGED":
        cause = f"{job} ended without a result, and SLURM no longer lists it."
        return replace(record, outcome="interrupted", cause=cause)
    ending = "was killed, perhaps for lack of memory"
    return replace(
        record, cause=f"{job} {ending if record.outcome == 'killed' else 'was stopped'}."
    )


def _format_log_hint(log_path: Path) -> str:
    with suppress(OSError), log_path.open("rb") as log_file:
        log_file.seek(max(0, log_path.stat().st_size - LOG_TAIL_BYTES))
        lines = log_file.read().decode(errors="replace").strip().splitlines()
        return f". Its log is {log_path}" + (f", which ends: {lines[-1]}" if lines else ".")
    return ", and wrote no log. Check that its node mounts the work directory."

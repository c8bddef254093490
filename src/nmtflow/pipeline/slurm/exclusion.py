"""Keep two cluster jobs from computing one result, also where file locks are local to a node."""

import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nmtflow.pipeline.slurm.commands import (
    SlurmConnectionError,
    SlurmError,
    find_unfinished_jobs,
    run_command,
)
from nmtflow.stage_cache.locks import is_locked

logger = logging.getLogger(__name__)

POLL_SECONDS = 5


def wait_for_job(fingerprint: str, lock_path: Path) -> None:
    """Return once the job with `fingerprint` has left the queue and `lock_path` is free."""
    last_message = ""
    while True:
        try:
            job = find_unfinished_jobs(Path.cwd()).get(fingerprint)
        except SlurmError:
            message = "waiting for SLURM, which does not answer"
        else:
            if not job and not is_locked(lock_path):
                return
            owner = f"SLURM job {job.job_id}" if job else "another process"
            message = f"waiting for {owner}, which is already computing this result"
        if message != last_message:
            logger.info(last_message := message)
        time.sleep(POLL_SECONDS)


@contextmanager
def claim_result(lock_path: Path, job_id: str | None) -> Iterator[None]:
    """Wait until no other running SLURM job claims `lock_path`, and claim it for `job_id`.

    The claim is a symbolic link to the job ID, whose creation is atomic on every shared file
    system. A process outside a cluster job (`job_id` is None) only waits.
    """
    claim_path, reported_owner = lock_path.with_name(f"{lock_path.name}.job"), None
    while (owner := _read_claim(claim_path)) != job_id:
        if owner is None:
            with suppress(FileExistsError):
                claim_path.symlink_to(str(job_id))
        elif _is_job_running(owner):
            if owner != reported_owner:
                logger.info("waiting for SLURM job %s, which is computing this result", owner)
            reported_owner = owner
            time.sleep(POLL_SECONDS)
        else:
            _remove_claim(claim_path, owner)
    try:
        yield
    finally:
        if job_id:
            _remove_claim(claim_path, job_id)


def _read_claim(claim_path: Path) -> str | None:
    try:
        return os.fspath(claim_path.readlink())
    except FileNotFoundError:
        return None


def _remove_claim(claim_path: Path, owner: str) -> None:
    if _read_claim(claim_path) == owner:
        claim_path.unlink(missing_ok=True)


def _is_job_running(job_id: str) -> bool:
    """A job counts as running while SLURM does not answer. An unknown job ID is an error."""
    if not shutil.which("squeue"):
        return False
    states = "--states=RUNNING,SUSPENDED,STOPPED,COMPLETING"
    try:
        return bool(run_command("squeue", "--noheader", "--format=%i", states, f"--jobs={job_id}"))
    except SlurmError as error:
        return isinstance(error, SlurmConnectionError)

"""Scheduler faults that a real cluster cannot produce on demand."""

import signal
import subprocess
from contextlib import chdir

import pytest
from project import wait_until

from nmtflow.pipeline.attempts import Attempt
from nmtflow.pipeline.slurm import commands, exclusion, tracker
from nmtflow.pipeline.slurm.batch_script import format_batch_script
from nmtflow.pipeline.slurm.commands import QueuedJob, SlurmConnectionError, SlurmError
from nmtflow.pipeline.slurm.failures import describe_failure
from nmtflow.pipeline.slurm.tracker import JobEnd, JobTracker, Submission


class FakeSlurm:
    def __init__(self):
        self.jobs, self.errors, self.calls = [], {}, []

    def run_command(self, name, *arguments, **_):
        error = self.errors.pop(name, None)
        if name == "sbatch" and type(error) is not SlurmError:
            job_id = str(len(self.jobs) + 1)
            self.jobs.append(QueuedJob(job_id, "PENDING", "None", "", "", arguments[-1]))
        if error:
            raise error
        if name == "squeue":
            return "".join("\t".join(job) + "\n" for job in self.jobs)
        self.calls.append((name, *arguments))
        return f"You have used 80% of 1000 hours\n{len(self.jobs)};main\n"

    def update_last_job(self, **changes):
        self.jobs[-1] = self.jobs[-1]._replace(**changes)


@pytest.fixture
def slurm(monkeypatch):
    slurm = FakeSlurm()
    for module in (commands, tracker):
        monkeypatch.setattr(module, "run_command", slurm.run_command)
    return slurm


@pytest.fixture
def submission(tmp_path):
    return Submission("en-de train.teacher", [], tmp_path / "0.sh", tmp_path / "0.status", 100)


@pytest.fixture
def update_tracker(slurm, submission):
    job_tracker = JobTracker(poll_seconds=0)

    def update_once():
        job_tracker.poll_queue()
        return job_tracker.update_submission(submission)

    return update_once


def test_job_whose_sbatch_timed_out_is_not_submitted_twice(slurm, submission, update_tracker):
    slurm.errors["sbatch"] = SlurmConnectionError("Socket timed out")
    assert (update_tracker(), submission.job_id) == (None, None)
    slurm.errors["squeue"] = SlurmConnectionError("Socket timed out")
    assert [update_tracker(), update_tracker()] == [None, None]
    assert (submission.job_id, len(slurm.jobs)) == ("1", 1)


def test_only_a_temporary_rejection_is_retried(slurm, update_tracker):
    slurm.errors["sbatch"] = SlurmError("AssocMaxSubmitJobLimit")
    assert update_tracker() is None
    slurm.errors["sbatch"] = SlurmError("Invalid qos specification")
    assert update_tracker() == JobEnd("REJECTED", "Invalid qos specification")


@pytest.mark.parametrize("state", ["PREEMPTED", "NODE_FAIL", "BOOT_FAIL"])
def test_job_that_slurm_does_not_requeue_is_resubmitted(slurm, submission, update_tracker, state):
    for job_count in range(1, 10):
        assert (update_tracker(), submission.job_id) == (None, str(job_count))
        slurm.update_last_job(state=state)


def test_purged_job_is_judged_by_its_status_file(slurm, submission, update_tracker):
    update_tracker()
    slurm.jobs.clear()
    slurm.errors["squeue"] = SlurmConnectionError("Socket timed out")
    assert [update_tracker(), update_tracker()] == [None, JobEnd("PURGED")]
    submission.status_path.write_text("done\n")
    assert update_tracker() == JobEnd("COMPLETED")


def test_job_does_not_pend_on_a_limit_that_the_check_missed(slurm, update_tracker):
    update_tracker()
    for reason in ("Priority", "QOSMaxGRESPerUser", "QOSMaxWallDurationPerJobLimit"):
        slurm.update_last_job(reason=reason)
        assert update_tracker() is None
    update_tracker()
    slurm.update_last_job(reason="QOSMaxGRESPerJob")
    assert update_tracker() == JobEnd("REJECTED", "QOSMaxGRESPerJob")
    assert [call[:3] for call in slurm.calls[1:]] == [
        ("scancel", "1"),
        ("sbatch", "--parsable", "--time=50"),
        ("scancel", "2"),
    ]


@pytest.mark.parametrize(
    ("state", "attempt", "expected"),
    [
        ("OUT_OF_MEMORY", Attempt("failed"), "out of memory"),
        ("FAILED", Attempt("killed"), "killed"),
        ("FAILED", Attempt("failed"), "failed"),
        ("FAILED", Attempt("interrupted", seconds=5800), "timeout"),
        ("FAILED", Attempt("interrupted", seconds=60), "interrupted"),
        ("FAILED", None, "interrupted"),
        ("TIMEOUT", Attempt("killed"), "timeout"),
        ("CANCELLED", Attempt("killed"), "interrupted"),
    ],
)
def test_slurm_state_decides_which_resource_was_exhausted(submission, state, attempt, expected):
    log_path = submission.script_path.with_suffix(".log")
    assert describe_failure(submission, state, attempt, log_path).outcome == expected


def test_job_that_left_no_record_is_described_by_its_log(submission):
    submission.minutes, log_path = 0, submission.script_path.with_suffix(".log")
    log_path.write_text("python: No such file or directory\n")
    cause = describe_failure(submission, "FAILED", None, log_path).cause
    assert cause.endswith("which ends: python: No such file or directory")


def test_batch_script_forwards_sigterm_and_waits_for_its_command(tmp_path):
    command = """bash -c 'trap "sleep 0.2; echo $NAME >saved; exit 1" TERM; touch started; while sleep 0.05; do :; done'"""
    with chdir(tmp_path):
        script = format_batch_script(
            command, ["export NAME='a b'", "cd /"], {}, tmp_path / "status"
        )
    with subprocess.Popen(["bash", "-c", script]) as process:
        wait_until((tmp_path / "started").exists)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, (tmp_path / "saved").read_text()) == (1, "a b\n")
    assert not (tmp_path / "status").exists()


def test_claim_waits_only_while_its_owner_runs(tmp_path, monkeypatch):
    answers, claim_path = [True, True, False], tmp_path / "key.job"
    monkeypatch.setattr(exclusion, "POLL_SECONDS", 0)
    monkeypatch.setattr(exclusion, "_is_job_running", lambda job_id: answers.pop(0))
    claim_path.symlink_to("7")
    with exclusion.claim_result(tmp_path / "key", "8"):
        assert (answers, claim_path.readlink().name) == ([], "8")
    assert not claim_path.is_symlink()

"""Follow a run through Snakemake's log events.

`onstart` and `onerror` are not called for a workflow that is imported as a module, and no handler
is called for a single job.
"""

import gc
import logging
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from nmtflow.pipeline.attempts import (
    MAX_ATTEMPTS_WITHOUT_PROGRESS,
    Attempt,
    RetryState,
    read_attempt,
)
from nmtflow.pipeline.job_logging import describe_full_disk, is_disk_full
from nmtflow.pipeline.rule_graph import is_nmtflow_rule
from nmtflow.utils.errors import UserError, redact_urls

logger = logging.getLogger(__name__)

SCHEDULER_MESSAGES = ("Select jobs to execute", "Execute ")
QUIET_MESSAGES = (
    "Assuming unrestricted shared filesystem", "Building DAG", "Using shell", "Conda environments",
    "Complete log", "Elapsed time", "Shutting down", "Exiting because", "Terminating processes",
    "Trying to restart", "Provided remote nodes",
    "Will exit after", "Job failed, going on", "Removing output files", "WorkflowError:\nAt least",
)  # fmt: skip
EXHAUSTED_ATTEMPT = 1_000_000


class RunMonitor(logging.Handler):
    def __init__(
        self,
        workflow: Any,
        results_directory: Path,
        on_start: Callable[[], None],
        on_schedule: Callable[[], None],
    ) -> None:
        """`on_start` is called once, before the first job, and `on_schedule` before each batch."""
        super().__init__()
        self._workflow, self._results_directory = workflow, results_directory
        self._on_start, self._on_schedule = on_start, on_schedule
        self.has_started = False
        self.retry_states: defaultdict[Path, RetryState] = defaultdict(RetryState)
        """By the path of the job's attempt record."""
        self._failures: dict[Any, str] = {}
        self._cluster_attempts: dict[Any, Attempt] = {}

    def attach_to_logger(self, snakemake_logger: logging.Logger, is_quiet: bool) -> None:
        hidden_messages = SCHEDULER_MESSAGES + QUIET_MESSAGES * is_quiet

        def is_shown(record: logging.LogRecord) -> bool:
            message = str(record.msg)
            # A script has already reported its own failure, and its cause is shown last.
            is_duplicate = "CalledProcessError" in message and "workflow/../rules/" in message
            return not is_duplicate and not message.startswith(hidden_messages)

        for handler in snakemake_logger.handlers:
            if handler.name == "DefaultStreamHandler":
                handler.addFilter(is_shown)
        snakemake_logger.addFilter(_redact_command)
        snakemake_logger.addHandler(self)
        # On a full disk, each write to Snakemake's log file would print a traceback.
        logging.raiseExceptions = False

    def emit(self, record: logging.LogRecord) -> None:
        event = getattr(record, "event", None)
        if event == "job_started" and not self.has_started:
            self.has_started = True
            self._on_start()
            gc.enable()
            if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                _terminate_scripts_on(signal_number)
        elif event == "job_started":
            self._on_schedule()
        elif event == "job_error" and not self._workflow.dryrun:
            dag = self._workflow.dag
            self._handle_failure(next(job for job in dag.jobs if dag.jobid(job) == record.jobid))  # type: ignore[attr-defined]

    def record_cluster_attempt(self, job: Any, attempt: Attempt) -> None:
        """The executor's account of a failure replaces the job's own record."""
        for member in job if job.is_group() else [job]:
            self._cluster_attempts[member] = attempt

    def print_failures(self) -> None:
        dag = self._workflow.dag
        causes = [cause for job, cause in self._failures.items() if not dag.finished(job)]
        if causes:
            with suppress(OSError):
                print("", *causes, sep="\n", file=sys.stderr)

    def _handle_failure(self, job: Any) -> None:
        """Record the cause. On a cluster, also decide whether Snakemake resubmits the job."""
        attempt = self._cluster_attempts.pop(job, None)
        if not is_nmtflow_rule(job.rule):
            log_hint = f" Its log is {job.log[0]}." if job.log else ""
            cause = f" {attempt.cause}" if attempt else ""
            self._failures[job] = f"The rule {job.rule.name} failed.{log_hint}{cause}"
            return
        attempt_path = job.params.request.attempt_path
        attempt = attempt or read_attempt(attempt_path)
        attempt_path.unlink(missing_ok=True)
        if (not attempt or attempt.outcome != "failed") and is_disk_full(self._results_directory):
            attempt = Attempt("failed", cause=describe_full_disk(self._results_directory))
        if not (cause := attempt.cause if attempt else ""):
            was_killed = attempt and attempt.outcome == "killed"
            cause = "was killed, perhaps for lack of memory" if was_killed else "was stopped"
            cause += ". Run the same command to resume."
        if not job.is_local and self._workflow.non_local_exec:
            if self.retry_states[attempt_path].record_failure(attempt):
                job.rule.restart_times = max(job.rule.restart_times, job.attempt)
                logger.info("[%s] %s It is resubmitted.", attempt_path.stem, cause)
                return
            job.attempt = EXHAUSTED_ATTEMPT
            cause += _format_retry_hint(attempt, job.params.request.job.stage)
        self._failures[job] = f"{attempt_path.stem}: {cause}"


def _format_retry_hint(attempt: Attempt | None, stage: str) -> str:
    if not attempt or attempt.outcome == "failed":
        return ""
    hint = f" It made no progress in {MAX_ATTEMPTS_WITHOUT_PROGRESS + 1} attempts."
    keys = {"timeout": "minutes", "killed": "memory_gb", "out of memory": "memory_gb"}
    if key := keys.get(attempt.outcome):
        hint += f" Raise rules.{stage}.{key} in site.yaml, or change its partition."
    return hint


def _redact_command(record: logging.LogRecord) -> bool:
    """Snakemake logs its command line, whose --config can hold a URL."""
    if getattr(record, "event", None) == "workflow_started":
        record.cmd = redact_urls(getattr(record, "cmd", ""))
    return True


def exit_quietly_on_sigint() -> None:
    """Until the first job starts, Ctrl-C has nothing to save or cancel, and needs no traceback."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def forward_sigterm_to_scripts(snakemake_logger: logging.Logger) -> None:
    """In a cluster job, the script must receive SLURM's signal to save a checkpoint."""

    def install_handler(record: logging.LogRecord) -> bool:
        if getattr(record, "event", None) == "job_started":
            _terminate_scripts_on(signal.SIGTERM)
        return True

    snakemake_logger.addFilter(install_handler)


def _terminate_scripts_on(signal_number: int) -> None:
    """Snakemake would wait for its local jobs, and a training may have a week to go."""
    previous_handler = signal.getsignal(signal_number)
    if not callable(previous_handler):
        return

    def handle_signal(signal_number: int, frame: FrameType | None) -> None:
        import psutil

        for child in psutil.Process().children():
            with suppress(psutil.Error):
                # bash before version 5.1 stays between Snakemake and the script.
                for process in child.children() if child.name() == "bash" else [child]:
                    if ".snakemake/scripts/" in " ".join(process.cmdline()):
                        process.terminate()
        previous_handler(signal_number, frame)

    signal.signal(signal_number, handle_signal)


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Snakemake would wrap the message in a traceback, and it catches SystemExit too."""
    try:
        yield
    except (UserError, OSError) as error:
        is_file_error = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}." if is_file_error else error  # type: ignore[union-attr]
        print(message, file=sys.stderr, flush=True)
        os._exit(1)

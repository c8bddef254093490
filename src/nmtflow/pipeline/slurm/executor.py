"""The executor that Snakemake uses for `--executor slurm`, in place of its SLURM plugin's.

The plugin's executor waits for ever on a job that was purged, pre-empted by cancellation or held by
a limit, and splits a job's GPUs over nodes. The plugin still provides the `--slurm-*` options, and
translates the resources of the user's own rules.
"""

import itertools
import logging
import re
import shlex
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from snakemake_executor_plugin_slurm import submit_string, utils  # type: ignore[import-untyped]
from snakemake_interface_executor_plugins.executors import (  # type: ignore[import-untyped]
    base,
    remote,
)
from snakemake_interface_executor_plugins.registry import (  # type: ignore[import-untyped]
    ExecutorPluginRegistry,
)

from nmtflow.config.site import SiteConfig
from nmtflow.pipeline.attempts import Attempt, read_attempt
from nmtflow.pipeline.job_logging import JobLogHandler
from nmtflow.pipeline.monitor import exit_on_user_error
from nmtflow.pipeline.rule_graph import is_nmtflow_rule
from nmtflow.pipeline.slurm.batch_script import format_batch_script, remove_allocation_variables
from nmtflow.pipeline.slurm.cluster import Cluster
from nmtflow.pipeline.slurm.commands import SlurmError, run_command
from nmtflow.pipeline.slurm.failures import describe_failure
from nmtflow.pipeline.slurm.request import SlurmRequest
from nmtflow.pipeline.slurm.request_check import RequestChecker
from nmtflow.pipeline.slurm.tracker import JobEnd, JobTracker, Submission
from nmtflow.utils.errors import UserError

logger = logging.getLogger(__name__)

LOG_DIRECTORY = Path(".snakemake", "slurm_logs")
STATUS_FILE_POLL_SECONDS = 1


@dataclass
class ClusterJob:
    submission: Submission
    log_directory: Path
    request: SlurmRequest | None
    """None for a rule of the user's."""

    @property
    def log_path(self) -> Path:
        return self.log_directory / f"{self.submission.job_id}.log"


def install_executor(site: SiteConfig, on_failure: Callable[[Any, Attempt], None]) -> None:
    """`on_failure` receives a Snakemake job and its attempt, before Snakemake handles the error."""
    SlurmExecutor.site, SlurmExecutor.on_failure = site, staticmethod(on_failure)
    ExecutorPluginRegistry().get_plugin("slurm").executor = SlurmExecutor


class SlurmExecutor(remote.RemoteExecutor):  # type: ignore[misc]
    """`run_job` only prepares a job. Snakemake's polling thread submits and follows it."""

    site: ClassVar[SiteConfig]
    on_failure: ClassVar[Any]

    def __init__(self, workflow: Any, snakemake_logger: Any) -> None:
        remove_allocation_variables()
        JobLogHandler().attach_to_logger()
        self._tracker = JobTracker(workflow.remote_execution_settings.seconds_between_status_checks)
        self._wakeup, self._script_numbers = threading.Event(), itertools.count()
        self._unfinished_submissions: set[Submission] = set()
        super().__init__(workflow, snakemake_logger)

    def __post_init__(self) -> None:
        """Check the requests of all jobs, before any job starts."""
        jobs = [job for job in self.dag.needrun_jobs() if not job.is_local and _is_stage(job)]
        if not jobs:
            return
        with exit_on_user_error():
            self._checker = RequestChecker(self.site, Cluster.from_slurm())
            self._checker.check_requests(list(map(self._create_request, jobs)))

    def run_job(self, job: Any) -> None:
        try:
            cluster_job = self._prepare_job(job)
        except (UserError, OSError) as error:
            self._report_failure(base.SubmittedJobInfo(job), Attempt("failed", cause=str(error)))
            return
        self._unfinished_submissions.add(cluster_job.submission)
        self.report_job_submission(base.SubmittedJobInfo(job, aux={"cluster_job": cluster_job}))
        self._wakeup.set()

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        if active_jobs:
            self._tracker.poll_queue()
        for job_info in active_jobs:
            submission = job_info.aux["cluster_job"].submission
            if self.wait and (job_end := self._tracker.update_submission(submission)):
                self._unfinished_submissions.remove(submission)
                self._report_job_end(job_info, job_end)
            else:
                yield job_info

    async def sleep(self) -> None:
        self._wakeup.wait(STATUS_FILE_POLL_SECONDS)
        self._wakeup.clear()

    def cancel_jobs(self, _: list[Any]) -> None:
        """Snakemake's list lacks the jobs that are being polled at that moment."""
        self.wait = False
        self.wait_thread.join()
        job_ids = [item.job_id for item in self._unfinished_submissions if item.job_id]
        try:
            if job_ids:
                run_command("scancel", *job_ids)
                logger.info("Cancelled the SLURM jobs. Run the same command to resume.")
        except SlurmError as error:
            logger.warning(
                f"scancel failed ({error.slurm_message}). Run `scancel {' '.join(job_ids)}`."
            )

    def _create_request(self, job: Any) -> SlurmRequest:
        resources = dict(job.resources.items())
        resources["qos"] = self.executor_settings.qos or resources.get("qos")
        return SlurmRequest.from_resources(job.params.request.job.stage, job.threads, resources)

    def _prepare_job(self, job: Any) -> ClusterJob:
        wildcards = utils.get_job_wildcards(job)
        comment = f"rule_{job.name}" + f"_wildcards_{wildcards}" * bool(wildcards)
        request, allocation = None, {}
        if _is_stage(job):
            name = job.params.request.attempt_path.stem
            request = self._checker.fit_request(self._create_request(job))
            options, minutes = request.format_options(), request.minutes
            allocation = request.get_allocation()
        else:
            name = f"{job.name} {wildcards}".strip()
            options, minutes = self._format_user_options(job), job.resources.get("runtime", 0)
        settings, slurm_name = self.executor_settings, re.sub(r"[^\w.+@-]", "_", name)[:200]
        log_directory = (settings.logdir or LOG_DIRECTORY) / slurm_name
        log_directory.mkdir(parents=True, exist_ok=True)
        run_options = {
            "job-name": "_".join(filter(None, [settings.jobname_prefix, slurm_name])),
            "comment": comment,
            "chdir": Path.cwd(),
            "output": log_directory / "%j.log",
            "open-mode": "append",
            "export": "ALL",
            "reservation": settings.reservation,
            "exclude": settings.exclude_failed_nodes,
        }
        options[:0] = [f"--{option}={value}" for option, value in run_options.items() if value]
        options[:0] = ["--requeue"] * settings.requeue + ["--no-requeue"] * settings.no_requeue
        script_path = Path(self.tmpdir, f"{next(self._script_numbers)}.sh")
        status_path = script_path.with_suffix(".status")
        command = self.format_job_exec(job)
        script_path.write_text(
            format_batch_script(command, self.site.setup, allocation, status_path), "utf-8"
        )
        submission = Submission(name, options, script_path, status_path, minutes)
        return ClusterJob(submission, log_directory, request)

    def _format_user_options(self, job: Any) -> list[str]:
        """The site's account, partitions and QOS are the defaults of the user's own rules."""
        resources, site = job.resources, self.site
        has_gpu = resources.get("gpu") or "gpu" in resources.get("gres", "")
        site_partition = site.gpu_partition if has_gpu else site.cpu_partition
        values = {
            "account": resources.get("slurm_account") or site.account,
            "partition": resources.get("slurm_partition") or site_partition,
            "qos": self.executor_settings.qos or site.qos,
            "nodes": None if resources.get("mpi") or resources.get("tasks") else 1,
        }
        parameters = dict.fromkeys(
            ["run_uuid", "slurm_logfile", "comment_str", "account", "partition", "workdir"], ""
        )
        command = submit_string.get_submit_command(job, parameters) + utils.set_gres_string(job)
        arguments = shlex.split(command)
        resource_options = arguments[arguments.index("--comment") + 2 :]
        return [f"--{name}={value}" for name, value in values.items() if value] + resource_options

    def _report_job_end(self, job_info: Any, job_end: JobEnd) -> None:
        cluster_job: ClusterJob = job_info.aux["cluster_job"]
        submission, request = cluster_job.submission, cluster_job.request
        if job_end.state == "COMPLETED":
            if not self.executor_settings.keep_successful_logs:
                with suppress(OSError):
                    cluster_job.log_path.unlink()
            submission.log_once("done")
            self.report_job_success(job_info)
        elif job_end.state == "REJECTED":
            cause = f"SLURM says: {job_end.message}."
            if request:
                cause = str(self._checker.create_error(request, job_end.message))
            self._report_failure(job_info, Attempt("failed", cause=cause))
        else:
            attempt = read_attempt(job_info.job.params.request.attempt_path) if request else None
            attempt = describe_failure(submission, job_end.state, attempt, cluster_job.log_path)
            self._report_failure(job_info, attempt)

    def _report_failure(self, job_info: Any, attempt: Attempt) -> None:
        self.on_failure(job_info.job, attempt)
        self.report_job_error(job_info)


def _is_stage(job: Any) -> bool:
    return not job.is_group() and is_nmtflow_rule(job.rule)

"""One invocation of the workflow: the object that the rules' functions call."""

import atexit
import logging
import os
import pickle
import shutil
import uuid
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any, ClassVar, Self

from nmtflow.config.experiment import ExperimentConfig
from nmtflow.pipeline import snakemake_state, synchronization
from nmtflow.pipeline.attempts import RetryState
from nmtflow.pipeline.data_catalog import DataCatalog
from nmtflow.pipeline.disk import check_disk_space, list_planned_states
from nmtflow.pipeline.freeing import free_intermediate_data
from nmtflow.pipeline.job import Job, JobRequest, PublishRequest
from nmtflow.pipeline.job_logging import JobLogHandler
from nmtflow.pipeline.job_states import JobState, resolve_jobs
from nmtflow.pipeline.model_catalog import ModelCatalog
from nmtflow.pipeline.monitor import (
    RunMonitor,
    exit_on_user_error,
    exit_quietly_on_sigint,
    forward_sigterm_to_scripts,
)
from nmtflow.pipeline.resources import get_resource_values, is_stored, select_resources
from nmtflow.pipeline.rule_graph import PATTERN_SYNTAX, PairJobs, RuleGraph, shorten_path
from nmtflow.pipeline.slurm.batch_script import read_allocation
from nmtflow.pipeline.slurm.commands import STARTUP_ATTEMPT_COUNT, find_unfinished_jobs
from nmtflow.pipeline.slurm.executor import install_executor
from nmtflow.pipeline.status import format_retraining_warning, get_job_statuses
from nmtflow.stage_cache.digests import hash_json
from nmtflow.stage_cache.locks import is_locked, start_heartbeat
from nmtflow.stage_cache.publisher import Publisher
from nmtflow.stage_cache.store import Store
from nmtflow.utils.errors import UserError

logger = logging.getLogger(__name__)

SNAPSHOT_VARIABLE = "NMTFLOW_SNAPSHOT"
STATE_DIRECTORY = Path(".snakemake", "nmtflow")


@dataclass
class RunSnapshot:
    """Cluster jobs parse the Snakefile again. They read this, so no edit can reach a live run."""

    experiment: ExperimentConfig
    identifier: str = field(default_factory=lambda: uuid.uuid4().hex)
    pair_jobs: dict[str, PairJobs] = field(default_factory=dict)
    forcing_runs: dict[str, dict[str, str]] = field(default_factory=dict)
    """By pair and job name: `identifier`, for each forced job."""


class WorkflowRun:
    current: ClassVar[Self | None] = None
    """Each `use rule` statement parses the Snakefile again, and finds its run here."""

    def __init__(self, snapshot: RunSnapshot, is_quiet: bool = False) -> None:
        self.snapshot, self.experiment, self._is_quiet = snapshot, snapshot.experiment, is_quiet
        self.directory = STATE_DIRECTORY / snapshot.identifier
        self.predecessor_locks: dict[str, Path] = {}
        """By fingerprint: the locks of the results that an earlier run's jobs are computing."""
        self._graphs: dict[str, RuleGraph] = {}
        self._locks: list[IO[bytes]] = []
        self._damaged_keys: set[str] = set()
        self._monitor: RunMonitor | None = None
        self._forced_files: set[str] | None = None
        self._is_index_stale = self._is_attached = False
        self._unread_resources: dict[tuple[str, str], dict[str, Any]] = {}
        os.environ.setdefault(SNAPSHOT_VARIABLE, "")
        WorkflowRun.current = self

    @classmethod
    def from_snapshot(cls) -> Self:
        try:
            return cls(pickle.loads(Path(os.environ[SNAPSHOT_VARIABLE]).read_bytes()))
        except FileNotFoundError:
            raise UserError("The run that submitted this job has ended.") from None

    def attach_workflow(
        self,
        workflow: Any,
        snakemake_logger: logging.Logger,
        ancient: Callable[[str], str],
        list_results: Callable[[str], object],
    ) -> None:
        """`list_results` evaluates the rules behind all of a pair's published files."""
        self._workflow, self._ancient, self._list_results = workflow, ancient, list_results
        if self._is_attached:
            return
        self._is_attached = True
        if not workflow.is_main_process:
            forward_sigterm_to_scripts(snakemake_logger)
            return
        os.environ[SNAPSHOT_VARIABLE] = str(self.directory / "snapshot.pickle")
        self._monitor = RunMonitor(
            workflow, self.experiment.results, self._start_jobs, self._free_data
        )
        self._monitor.attach_to_logger(snakemake_logger, self._is_quiet)
        install_executor(self.experiment.site, self._monitor.record_cluster_attempt)
        atexit.register(self._finish_run, self._monitor, Path.cwd())

    @cached_property
    def results_directory(self) -> Path:
        """As the rules write it: through a link if its path looks like a pattern."""
        results = self.experiment.results
        if not PATTERN_SYNTAX.search(shorten_path(results)):
            return results if results == Path.cwd() else Path(shorten_path(results))
        link = STATE_DIRECTORY / f"results-{hash_json(str(results))[:12]}"
        if not link.is_symlink() or not link.exists():
            for directory in (results, link.parent):
                directory.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                link.symlink_to(results)
        return link

    def load_graph(self, pair: str) -> RuleGraph:
        """On the first call for a pair, evaluate its rules and tell Snakemake what is stale."""
        if pair not in self._graphs:
            self.experiment.select_pairs([pair])
            with nullcontext() if self._workflow.dag is None else exit_on_user_error():
                is_evaluated = pair in self.snapshot.pair_jobs
                if not is_evaluated:
                    data = DataCatalog(pair, self.experiment.pairs[pair])
                    self.snapshot.pair_jobs[pair] = PairJobs(
                        data, ModelCatalog(data), self.experiment.site
                    )
                store = Store(self.results_directory / pair)
                pair_jobs = self.snapshot.pair_jobs[pair]
                self._graphs[pair] = RuleGraph(pair_jobs, store, self._workflow, self._ancient)
                if not is_evaluated:
                    self._list_results(pair)
                    if self._workflow.dag is not None:
                        self._prepare_pair(self._graphs[pair])
        return self._graphs[pair]

    def find_job(self, wildcards: Any) -> Job:
        jobs = self.load_graph(wildcards.pair).pair_jobs.jobs_by_fingerprint
        if wildcards.fingerprint not in jobs:
            raise UserError(
                f"No job of the current config has fingerprint {wildcards.fingerprint}."
            )
        return jobs[wildcards.fingerprint]

    def create_job_request(self, wildcards: Any) -> JobRequest:
        job, site = self.find_job(wildcards), self.experiment.site
        return JobRequest(
            job,
            site.device,
            60 * site.checkpoint_minutes,
            site.tensorboard,
            self.directory / f"{wildcards.pair} {job.name}.json",
            self.snapshot.forcing_runs.get(wildcards.pair, {}).get(job.name),
        )

    def create_publish_request(self, output_paths: Sequence[str]) -> PublishRequest:
        pair = Path(output_paths[0]).relative_to(self.results_directory).parts[0]
        graph = self.load_graph(pair)
        directory = graph.store.pair_directory
        paths = [os.path.relpath(path, directory) for path in output_paths]
        publications = [graph.pair_jobs.publications[path] for path in paths]
        dependents = [
            dependent
            for dependent in synchronization.list_dependents(graph.pair_jobs, publications)
            if not synchronization.is_config_input(graph.store, dependent.path, self._config_inputs)
        ]
        attempt_path = self.directory / f"{pair} publish.{paths[0].replace('/', '.')}.json"
        return PublishRequest(directory, publications, dependents, attempt_path)

    def get_resource(self, wildcards: Any, name: str) -> Any:
        """Snakemake reads a job's resources one by one, and all of them again for each attempt."""
        if not self._workflow.is_main_process and (allocation := read_allocation()):
            return allocation.get(name)
        job_key = (wildcards.pair, wildcards.fingerprint)
        if name not in self._unread_resources.get(job_key, ()):
            self._unread_resources[job_key] = self._compute_resources(wildcards)
        return self._unread_resources[job_key].pop(name)

    def _compute_resources(self, wildcards: Any) -> dict[str, Any]:
        request, store = self.create_job_request(wildcards), self._graphs[wildcards.pair].store
        retry_states = self._monitor.retry_states if self._monitor else {}
        retry_state = retry_states.get(request.attempt_path, RetryState())
        is_cache_hit = is_stored(store, request.job, request.forcing_run)
        resources = select_resources(self.experiment.site, request.job, is_cache_hit)
        return get_resource_values(self.experiment.site, resources, retry_state)

    @cached_property
    def _config_inputs(self) -> tuple[str, ...]:
        return synchronization.list_published_inputs(self.experiment)

    def _prepare_pair(self, graph: RuleGraph) -> None:
        workflow, pair, store = self._workflow, graph.data.pair, graph.store
        if self._forced_files is None:
            self._forced_files = set(workflow.dag.forcefiles)
            snakemake_state.apply_defaults(workflow)
            JobLogHandler().attach_to_logger()
            exit_quietly_on_sigint()
        snakemake_state.check_target_files(workflow, graph)
        forced_jobs = snakemake_state.find_forced_jobs(workflow, graph, self._forced_files)
        forcing_runs = dict.fromkeys(forced_jobs, self.snapshot.identifier)
        self.snapshot.forcing_runs[pair] = forcing_runs
        if is_executing := workflow.executor_plugin and not (workflow.dryrun or workflow.touch):
            self._locks.append(store.acquire_run_lock())
        publisher, jobs = Publisher(store), graph.pair_jobs.jobs.values()
        is_intact = publisher.repair_result if is_executing else publisher.is_recoverable
        states = resolve_jobs(store, jobs, forcing_runs, is_intact)
        if warning := format_retraining_warning(pair, get_job_statuses(store, states)):
            logger.warning(warning)
        publications = graph.pair_jobs.publications.values()
        current_sources = synchronization.find_current_publications(store, publications, states)
        if is_executing:
            snakemake_state.clear_killed_run(workflow, graph)
            self._synchronize_pair(graph.pair_jobs, store, states, current_sources)
            self._damaged_keys |= {
                state.slot.key for state in states.values() if state.slot and state.is_damaged
            }
            free_intermediate_data(graph, forcing_runs, self._damaged_keys)
        pending_jobs = (job for job in jobs if not states[job.name].is_done)
        stale_publications = graph.pair_jobs.publications.keys() - current_sources
        snakemake_state.mark_stale_paths(
            workflow,
            graph,
            (job.directory / name for job in pending_jobs for name in job.outputs),
            (store.pair_directory / path for path in stale_publications),
        )

    def _synchronize_pair(
        self,
        pair_jobs: PairJobs,
        store: Store,
        states: dict[str, JobState],
        current_sources: dict[str, str],
    ) -> None:
        synchronization.synchronize_links(states)
        Publisher(store).record_sources(current_sources)
        synchronization.update_decoding_settings(store, pair_jobs, current_sources)
        self._is_index_stale |= (
            synchronization.withdraw_unconfigured_results(
                store, pair_jobs, current_sources, self._config_inputs
            )
            or not (self.results_directory / "index.html").exists()
        )
        store.digests.save_records()
        slots = [state.slot for state in states.values() if state.slot and not state.is_done]
        if slots and self._workflow.non_local_exec:
            queued_jobs = find_unfinished_jobs(Path.cwd(), STARTUP_ATTEMPT_COUNT)
            self.predecessor_locks |= {
                slot.job.directory.name: slot.lock_path
                for slot in slots
                if slot.job.directory.name in queued_jobs or is_locked(slot.lock_path)
            }

    def _free_data(self) -> None:
        for pair, forcing_runs in self.snapshot.forcing_runs.items():
            free_intermediate_data(self._graphs[pair], forcing_runs, self._damaged_keys)

    def _start_jobs(self) -> None:
        self._is_index_stale = True
        with exit_on_user_error():
            for lock in self._locks:
                start_heartbeat(lock)
            states = list_planned_states(
                self._workflow.dag, self._graphs, self.snapshot.forcing_runs
            )
            check_disk_space(self.experiment.site, self.experiment.results, states)
            self.directory.mkdir(parents=True, exist_ok=True)
            (self.directory / "snapshot.pickle").write_bytes(pickle.dumps(self.snapshot))

    def _finish_run(self, monitor: RunMonitor, work_directory: Path) -> None:
        if self._is_index_stale:
            from nmtflow.report.index import write_index

            with suppress(OSError):
                write_index(self.experiment.results)
        shutil.rmtree(work_directory / self.directory, ignore_errors=True)
        monitor.print_failures()

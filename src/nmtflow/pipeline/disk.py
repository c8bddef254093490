"""Estimate a run's disk use, and compare it with the free space."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from nmtflow.config.site import SiteConfig
from nmtflow.pipeline.estimates import estimate_checkpoint_bytes, estimate_result_bytes
from nmtflow.pipeline.freeing import find_needed_jobs, list_freeable_jobs
from nmtflow.pipeline.job_states import JobState, resolve_jobs
from nmtflow.pipeline.rule_graph import RuleGraph
from nmtflow.stage_cache.store import measure_size
from nmtflow.utils.errors import UserError


class DiskEstimate(NamedTuple):
    """In addition to what is stored already."""

    peak_bytes: float
    final_bytes: float


def estimate_disk_use(site: SiteConfig, states: Iterable[JobState]) -> DiskEstimate:
    """`states` are in topological order, pair by pair. Pairs can reach their peaks together."""
    states = [state for state in states if not state.job.shard]
    estimates = [
        _simulate_pair(site, list(pair_states))
        for _, pair_states in groupby(states, lambda state: state.job.pair_directory)
    ]
    return DiskEstimate(
        sum(estimate.peak_bytes for estimate in estimates),
        sum(estimate.final_bytes for estimate in estimates),
    )


def measure_free_space(directory: Path) -> int:
    """`directory` need not exist yet."""
    directory = directory.absolute()
    return shutil.disk_usage(next(filter(Path.exists, [directory, *directory.parents]))).free


def list_planned_states(
    dag: Any, graphs: Mapping[str, RuleGraph], forcing_runs: Mapping[str, Mapping[str, str]]
) -> list[JobState]:
    """Return the states of the jobs that are done or that `dag` will run. Mappings are by pair."""
    fingerprints = {job.wildcards.get("fingerprint") for job in dag.needrun_jobs()}
    return [
        state
        for pair, forced_jobs in forcing_runs.items()
        for state in resolve_jobs(
            graphs[pair].store, graphs[pair].pair_jobs.jobs.values(), forced_jobs
        ).values()
        if state.is_done or state.job.directory.name in fingerprints
    ]


def check_disk_space(site: SiteConfig, results_directory: Path, states: Iterable[JobState]) -> None:
    """Raise UserError if the pending jobs among `states` are estimated not to fit."""
    peak_bytes = estimate_disk_use(site, states).peak_bytes
    if site.check_disk_space and peak_bytes > (free_bytes := measure_free_space(results_directory)):
        from rich.filesize import decimal

        raise UserError(
            f"This run needs about {decimal(round(peak_bytes))} of disk, but {results_directory} "
            f"has {decimal(free_bytes)} free. Free some space, for example with `nmtflow gc`, or "
            "set `results` to another disk. To start anyway, set `check_disk_space: false` in "
            "site.yaml."
        )


def _simulate_pair(site: SiteConfig, states: Sequence[JobState]) -> DiskEstimate:
    pending_states = [state for state in states if not state.is_done]
    jobs = [state.job for state in pending_states]
    used_bytes = peak_bytes = 0.0
    # A resumed run also frees the intermediate data that an earlier attempt stored.
    unfreed_jobs = list_freeable_jobs(
        site, (state.job for state in states if state.manifest and not state.manifest.get("freed"))
    )
    for state in pending_states:
        used_bytes -= measure_size(state.slot.partial_directory) if state.slot else 0
    for index, job in enumerate(jobs):
        used_bytes += estimate_result_bytes(job)
        peak_bytes = max(peak_bytes, used_bytes + estimate_checkpoint_bytes(job))
        unfreed_jobs += list_freeable_jobs(site, [job])
        needed_names = find_needed_jobs(jobs[index + 1 :]) if unfreed_jobs else set()
        for freed_job in [job for job in unfreed_jobs if job.name not in needed_names]:
            used_bytes -= estimate_result_bytes(freed_job)
            unfreed_jobs.remove(freed_job)
    return DiskEstimate(peak_bytes, max(0, used_bytes))

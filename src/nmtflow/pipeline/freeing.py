"""Delete the intermediate data of large corpora once every job that reads it is done.

A freed entry keeps its digest, so the jobs downstream keep their keys. If a later job needs the
entry, its job computes it again.
"""

import logging
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from nmtflow.config.site import SiteConfig
from nmtflow.pipeline.cache_slot import PENDING_MARKER
from nmtflow.pipeline.job import Job
from nmtflow.pipeline.job_states import JobState, resolve_jobs
from nmtflow.pipeline.rule_graph import RuleGraph
from nmtflow.pipeline.workload import get_workload
from nmtflow.stage_cache.locks import is_locked
from nmtflow.stage_cache.publisher import Publisher

logger = logging.getLogger(__name__)

FREEABLE_ENTRIES = {
    "clean": ["kept"],
    "dedup": ["kept"],
    "threshold": ["kept"],
    "screen": ["kept.*"],
    "encode": ["examples", "keys.uint64"],
}
"""By stage. The entries of one result are freed and restored together."""


def find_needed_jobs(pending_jobs: Iterable[Job]) -> set[str]:
    """Return the names of the jobs whose freeable entries `pending_jobs` read."""
    return {
        output.job_name
        for job in pending_jobs
        for output in job.inputs.values()
        if _is_freeable_entry(output.job_name.partition(".")[0], output.entry)
    }


def list_freeable_jobs(site: SiteConfig, jobs: Iterable[Job]) -> list[Job]:
    return [
        job
        for job in jobs
        if job.stage in FREEABLE_ENTRIES
        and not job.shard
        and get_workload(job).byte_count > 1e9 * (site.free_above_gb or float("inf"))
    ]


def update_pending_markers(states: Iterable[JobState]) -> None:
    """Tell each job whether to restore the freed entries of a stored result that it finds."""
    for state in states:
        marker = state.job.directory / PENDING_MARKER
        if state.job.stage in FREEABLE_ENTRIES and state.is_done:
            marker.unlink(missing_ok=True)
        elif state.job.stage in FREEABLE_ENTRIES and not marker.exists():
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()


def free_intermediate_data(
    graph: RuleGraph, forcing_runs: Mapping[str, str], damaged_keys: Collection[str]
) -> None:
    """The caller holds the pair's run lock. A failure is only logged: the run can continue.

    `damaged_keys` are the results that were damaged when the run started. No other is hashed again.
    """
    try:
        _free_unneeded_entries(graph, forcing_runs, damaged_keys)
    except OSError as error:
        logger.warning(f"Intermediate data of {graph.data.pair} could not be freed: {error}")


def _free_unneeded_entries(
    graph: RuleGraph, forcing_runs: Mapping[str, str], damaged_keys: Collection[str]
) -> None:
    site, store, jobs = graph.pair_jobs.site, graph.store, graph.pair_jobs.jobs.values()
    if not (freeable_jobs := list_freeable_jobs(site, jobs)):
        return

    def is_intact(key: str) -> bool:
        return key not in damaged_keys or Publisher(store).is_recoverable(key)

    states = resolve_jobs(store, jobs, forcing_runs, is_intact)
    update_pending_markers(states.values())
    pending_jobs = (state.job for state in states.values() if _may_read_inputs(state))
    # Jobs with equal settings and inputs share one result.
    slots = (states[name].slot for name in find_needed_jobs(pending_jobs))
    needed_keys = {slot.key for slot in slots if slot}
    for job, slot, manifest, *_ in (states[job.name] for job in freeable_jobs):
        if slot and manifest and slot.key not in needed_keys:
            names = [name for name in manifest["entries"] if _is_freeable_entry(job.stage, name)]
            if byte_count := store.free_entries(slot.key, names):
                logger.info(f"[{graph.data.pair} {job.name}] freed {byte_count / 1e6:,.0f} MB")


def _may_read_inputs(state: JobState) -> bool:
    """A job that is done may be restoring entries for one that has since turned out to be done."""
    is_running = state.slot and is_locked(state.slot.lock_path)
    return bool(not state.is_done or state.job.is_volatile or is_running)


def _is_freeable_entry(stage: str, entry: str) -> bool:
    return any(fnmatchcase(entry, pattern) for pattern in FREEABLE_ENTRIES.get(stage, ()))

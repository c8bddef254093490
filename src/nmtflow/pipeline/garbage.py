"""Find and delete what the current config of a pair does not need."""

import shutil
from pathlib import Path

from nmtflow.pipeline.job_states import resolve_jobs
from nmtflow.pipeline.rule_graph import RuleGraph
from nmtflow.stage_cache.garbage import find_unreferenced_paths
from nmtflow.stage_cache.store import compute_cache_key


def find_garbage(graph: RuleGraph) -> list[Path]:
    """A job's last result is kept until it has a new one."""
    states = resolve_jobs(graph.store, graph.pair_jobs.jobs.values())
    required_keys = {state.slot.key for state in states.values() if state.slot}
    last_key_inputs = filter(None, map(graph.store.read_last_key_inputs, states))
    required_keys.update(map(compute_cache_key, last_key_inputs))
    unresolved_stages = {state.job.key_stage for state in states.values() if not state.slot}
    return find_unreferenced_paths(graph.store, required_keys, unresolved_stages)


def remove_garbage(graph: RuleGraph, paths: list[Path]) -> None:
    """Delete `paths`, and the links and logs of the jobs of earlier settings."""
    for path in paths:
        graph.store.remove_path(path)
    for directory in graph.store.pair_directory.glob("stages/*/*/*/"):
        if directory.name not in graph.pair_jobs.jobs_by_fingerprint:
            shutil.rmtree(directory)

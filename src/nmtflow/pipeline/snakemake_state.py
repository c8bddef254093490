"""Read and adjust the state of Snakemake's `workflow` object while it builds the DAG."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from nmtflow.pipeline.rule_graph import RuleGraph, is_nmtflow_rule
from nmtflow.utils.errors import UserError


def apply_defaults(workflow: Any) -> None:
    """Set here, and not in a profile, so that they hold in any Snakefile that imports the rules."""
    # The other triggers would fire for every job after a reinstall or a move.
    triggers = workflow.dag_settings.rerun_triggers
    if "CODE" in {trigger.name for trigger in triggers}:
        workflow.dag_settings.rerun_triggers = {item for item in triggers if item.name == "MTIME"}
    workflow.dag_settings.force_incomplete = True
    if workflow.execution_settings:
        # One pair's failure must not stop another's training.
        workflow.execution_settings.keep_going = True


def check_target_files(workflow: Any, graph: RuleGraph) -> None:
    """Raise UserError for a target that looks like a result of the pair but is not one."""
    publications = graph.pair_jobs.publications
    for target in map(Path, workflow.dag.targetfiles):
        path = os.path.relpath(target, graph.store.pair_directory)
        is_known = path.startswith(("..", "stages/")) or path in publications
        if not is_known and not graph.can_generate(target.absolute()):
            raise UserError(
                f"{target} is not a result of this config. "
                f"Those of {graph.data.pair} are {', '.join(publications)}."
            )


def find_forced_jobs(workflow: Any, graph: RuleGraph, forced_files: Collection[str]) -> set[str]:
    """A published path or its alias stands for its job, and a shard for its `merge` job."""
    forced_rules, directory = workflow.dag.forcerules, graph.store.pair_directory
    aliases = [rule.name for rule in forced_rules if rule.name.startswith(f"{graph.data.pair}/")]
    alias_paths = {
        item.path for alias in aliases for item in graph.pair_jobs.list_publications(alias)
    }
    rule_names = {rule.name for rule in forced_rules if is_nmtflow_rule(rule)}
    job_names = {
        publication.output.job_name
        for path, publication in graph.pair_jobs.publications.items()
        if str(directory / path) in forced_files or path in alias_paths
    }
    for job in graph.pair_jobs.jobs.values():
        has_forced_output = any(str(job.directory / name) in forced_files for name in job.outputs)
        is_forced = has_forced_output or rule_names & {job.rule_name, job.stage}
        if is_forced or job_names.intersection([job.name, *job.shard_jobs]):
            job_names.update([job.name, *job.shard_jobs])
    return job_names


def mark_stale_paths(
    workflow: Any, graph: RuleGraph, stage_paths: Iterable[Path], published_paths: Iterable[Path]
) -> None:
    """Make Snakemake run the jobs that write these paths.

    It ignores a missing file if the files made from it exist, so published paths are forced. It
    does not check whether a job downstream of another that runs is forced, so a stale path is not
    `ancient()`: its consumers then run too.
    """
    if any("publish_" in rule.name for rule in workflow.dag.forcerules):
        published_paths = map(graph.store.pair_directory.joinpath, graph.pair_jobs.publications)
    stage_names, published_names = set(map(str, stage_paths)), set(map(str, published_paths))
    graph.stale_paths = stage_names | published_names
    workflow.dag.forcefiles.update(published_names, filter(os.path.lexists, stage_names))


def clear_killed_run(workflow: Any, graph: RuleGraph) -> None:
    """Remove the lock, backups and markers that a killed Snakemake leaves. The pair is locked."""
    persistence = workflow.persistence
    persistence.cleanup_locks()
    (persistence.path / "locks").mkdir(exist_ok=True)
    paths = [graph.store.pair_directory / path for path in graph.pair_jobs.publications]
    for path in paths:
        persistence.cleanup_backup(path)
    paths += [job.directory / name for job in graph.pair_jobs.jobs.values() for name in job.outputs]
    # Digests decide whether an output is complete. The public method also deletes its metadata.
    for path in paths:
        persistence._unmark_incomplete(str(path))

"""Print the state of each job that the targets need."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from nmtflow.cli.launcher import load_rules
from nmtflow.config.experiment import ExperimentConfig
from nmtflow.pipeline.job_states import JobState, resolve_jobs
from nmtflow.pipeline.slurm.commands import find_unfinished_jobs
from nmtflow.pipeline.status import find_outdated_jobs, format_retraining_warning, get_job_statuses
from nmtflow.pipeline.synchronization import find_current_publications
from nmtflow.stage_cache.publisher import Publisher
from nmtflow.utils.errors import UserError, redact_urls


def print_status(
    experiment: ExperimentConfig, targets: Sequence[str], options: Sequence[str]
) -> list[JobState]:
    """Return the states of all listed jobs. `options` are those that selected the config."""
    pairs, run = experiment.select_pairs(list(targets)), load_rules(experiment)
    queued_jobs = None
    all_states: list[JobState] = []
    for pair in pairs:
        graph = run.load_graph(pair)
        pair_targets = [name for name in targets or [pair] if name.partition("/")[0] == pair]
        publication_lists = map(graph.pair_jobs.list_publications, pair_targets)
        publications = list(dict.fromkeys(chain.from_iterable(publication_lists)))
        jobs = graph.pair_jobs.list_ancestors(item.output.job_name for item in publications)
        states = resolve_jobs(graph.store, jobs, is_intact=Publisher(graph.store).is_recoverable)
        done_count = sum(state.is_done for state in states.values())
        if queued_jobs is None and done_count < len(jobs):
            queued_jobs = {}
            with suppress(UserError):
                queued_jobs = find_unfinished_jobs(Path.cwd())
        statuses = get_job_statuses(graph.store, states, queued_jobs or {})
        print(f"{pair}: {done_count} of {len(jobs)} jobs done")
        name_width = max(map(len, statuses)) + 2
        for name, state, detail in statuses.values():
            print(f"  {state:8}{name:{name_width}}{detail}".rstrip())
        if warning := format_retraining_warning(pair, statuses):
            print(warning)
        current_paths = find_current_publications(graph.store, publications, states)
        if stale_paths := [
            publication.path
            for publication in publications
            if states[publication.output.job_name].is_done and publication.path not in current_paths
        ]:
            print(f"To be published from the store: {', '.join(stale_paths)}")
        if generated_files := {
            str(file.path) for job in jobs for file in job.files.values() if file.is_generated
        }:
            print(
                f"Your rules may rewrite {', '.join(sorted(generated_files))}: see `snakemake -n`."
            )
        _print_outdated_results(pair, states, options)
        all_states += states.values()
    return all_states


def _print_outdated_results(pair: str, states: dict[str, JobState], options: Sequence[str]) -> None:
    if not (changes := find_outdated_jobs(states)):
        return
    print(f"These results of {pair} predate a change in nmtflow. They stay in use:")
    for name, change in changes.items():
        print(f"- {name}: {change}")
    jobs = (states[name].job for name in changes)
    paths = [str(job.directory / next(iter(job.outputs))) for job in jobs]
    command = shlex.join(["nmtflow", "run", pair, *options, "--", "--forcerun", *paths])
    print("To refresh them, and to train again any model whose data then changes:")
    print(redact_urls(command))

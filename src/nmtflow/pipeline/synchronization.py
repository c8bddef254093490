"""Before Snakemake decides what to run, make a pair's declared outputs agree with the store."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from nmtflow.config.experiment import ExperimentConfig
from nmtflow.models.decoding_settings import write_decoding_settings
from nmtflow.pipeline.cache_slot import remove_output
from nmtflow.pipeline.freeing import update_pending_markers
from nmtflow.pipeline.job import Publication
from nmtflow.pipeline.job_states import JobState
from nmtflow.pipeline.rule_graph import PairJobs
from nmtflow.stage_cache.publisher import Publisher
from nmtflow.stage_cache.store import Store

REPORT_JOB = "report.html"


def synchronize_links(states: Mapping[str, JobState]) -> None:
    """Link the outputs of finished jobs, and remove those of the others."""
    for state in states.values():
        job, slot = state.job, state.slot
        if slot and (slot.is_finished_shard() if job.shard else state.is_done):
            slot.link_outputs()
            if not job.shard:
                slot.store.record_key_inputs(job.name, slot.key_inputs)
        else:
            for name in job.outputs:
                remove_output(job.directory / name)
    update_pending_markers(states.values())


def find_current_publications(
    store: Store, publications: Iterable[Publication], states: Mapping[str, JobState]
) -> dict[str, str]:
    """Return {path: source} of the published files that equal their job's stored result."""
    publisher, sources = Publisher(store), {}
    for publication in publications:
        path, state = publication.path, states[publication.output.job_name]
        if state.slot and state.manifest:
            source = publication.get_source(state.slot.key)
            if publisher.is_published(path, source):
                sources[path] = source
    return sources


def update_decoding_settings(
    store: Store, pair_jobs: PairJobs, current_paths: Collection[str]
) -> None:
    """Give the published models the config's `decode` settings, which their scores come from."""
    for path in current_paths:
        if path.startswith("models/"):
            write_decoding_settings(store.pair_directory / path, pair_jobs.data.settings.decode)


def withdraw_unconfigured_results(
    store: Store, pair_jobs: PairJobs, current_paths: Collection[str], inputs: tuple[str, ...]
) -> bool:
    """Withdraw what the config no longer produces, and a report on it. Return whether any was."""
    publisher = Publisher(store)
    paths = sorted(publisher.read_sources().keys() - pair_jobs.publications.keys())
    paths = [path for path in paths if not is_config_input(store, path, inputs)]
    for path in paths:
        publisher.withdraw_path(path, "the config no longer produces it")
    for path, publication in pair_jobs.publications.items() if paths else ():
        if publication.output.job_name == REPORT_JOB and path not in current_paths:
            publisher.withdraw_path(path, f"{paths[0]} was withdrawn")
    return bool(paths)


def list_dependents(pair_jobs: PairJobs, publications: list[Publication]) -> list[Publication]:
    """Return the other publications whose jobs are the same as, or downstream of, theirs."""
    job_names = {publication.output.job_name for publication in publications}
    for job in pair_jobs.jobs.values():
        if job_names.intersection(job.upstream_jobs):
            job_names.add(job.name)
    return [
        publication
        for publication in pair_jobs.publications.values()
        if publication.output.job_name in job_names and publication not in publications
    ]


def is_config_input(store: Store, published_path: str, inputs: tuple[str, ...]) -> bool:
    """Return whether the path must not be withdrawn. `inputs` is from `list_published_inputs`."""
    path = str((store.pair_directory / published_path).resolve())
    return path.startswith(inputs) or any(name.startswith(f"{path}/") for name in inputs)


def list_published_inputs(experiment: ExperimentConfig) -> tuple[str, ...]:
    """Return the paths and prefixes under `results` that the config reads, as corpora or models."""

    def iter_strings(value: Any) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from iter_strings(item)

    values = iter_strings(experiment.model_dump(include={"pairs"}))
    prefix = f"{experiment.results}/"
    return tuple(str(Path(value).resolve()) for value in values if value.startswith(prefix))

"""Look up each job of a pair in the stage cache."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from nmtflow.pipeline.cache_slot import CacheSlot, build_key_inputs
from nmtflow.pipeline.job import Job
from nmtflow.stage_cache.store import Manifest, Store


class JobState(NamedTuple):
    job: Job
    slot: CacheSlot | None = None
    """None until all of the job's inputs are stored."""
    manifest: Manifest | None = None
    """None unless the result is stored and can be used."""
    is_damaged: bool = False
    restoring_for: str | None = None
    """The name of a pending job that needs a freed entry of the result."""

    @property
    def is_done(self) -> bool:
        is_stored = self.manifest and not self.restoring_for
        return bool(is_stored or (self.slot and self.slot.is_finished_shard()))


def resolve_jobs(
    store: Store,
    jobs: Iterable[Job],
    forcing_runs: Mapping[str, str] = {},
    is_intact: Callable[[str], bool] = lambda key: True,
) -> dict[str, JobState]:
    """`jobs` are in topological order. `forcing_runs` has an entry for each forced job."""
    states: dict[str, JobState] = {}
    for job in jobs:
        file_digests = {role: file.digest for role, file in job.files.items() if file.digest}
        manifests = {role: states[output.job_name].manifest for role, output in job.inputs.items()}
        if len(file_digests) < len(job.files) or not all(manifests.values()):
            states[job.name] = JobState(job)
            continue
        input_digests = {
            role: digest
            for role, manifest in manifests.items()
            if manifest and (digest := manifest["entries"].get(job.inputs[role].entry))
        }
        key_inputs = build_key_inputs(job, file_digests, input_digests)
        slot = CacheSlot.from_key_inputs(store, job, key_inputs, forcing_runs.get(job.name))
        manifest = slot.read_manifest()
        is_damaged = bool(manifest) and not is_intact(slot.key)
        states[job.name] = JobState(job, slot, None if is_damaged else manifest, is_damaged)
    _mark_jobs_to_restore(states)
    return states


def _mark_jobs_to_restore(states: dict[str, JobState]) -> None:
    for name in reversed(states):
        for output in () if states[name].is_done else states[name].job.inputs.values():
            job, _, manifest, _, restoring_for = states[output.job_name]
            if manifest and output.entry in manifest.get("freed", ()) and not restoring_for:
                for producer_name in [job.name, *job.shard_jobs]:
                    states[producer_name] = states[producer_name]._replace(restoring_for=name)

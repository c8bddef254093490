"""Which jobs are done, running or stale, and why. Nothing here writes a file."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from textwrap import shorten
from typing import Any, NamedTuple

from nmtflow.pipeline.continuation import find_continuation
from nmtflow.pipeline.job import Job
from nmtflow.pipeline.job_states import JobState
from nmtflow.pipeline.revisions import EXCLUSION_ROLE_PREFIX, describe_change
from nmtflow.pipeline.slurm.commands import QueuedJob
from nmtflow.stage_cache.locks import is_locked
from nmtflow.stage_cache.store import KeyInputs, Store
from nmtflow.utils.errors import redact_urls

MAX_REASON_LENGTH = 240


class JobStatus(NamedTuple):
    job_name: str
    state: str
    """done, running, queued, stale, waiting (it may turn out to be done), or new"""
    detail: str = ""


def get_job_statuses(
    store: Store, states: Mapping[str, JobState], queued_jobs: Mapping[str, QueuedJob] = {}
) -> dict[str, JobStatus]:
    """`queued_jobs` are by fingerprint."""
    statuses: dict[str, JobStatus] = {}
    for name, state in states.items():
        queued_job = queued_jobs.get(state.job.directory.name)
        statuses[name] = JobStatus(name, *_describe_state(store, state, queued_job, statuses))
    return statuses


def format_retraining_warning(pair: str, statuses: Mapping[str, JobStatus]) -> str:
    """Return "" unless a finished teacher will or may be trained again."""
    status = statuses.get("train.teacher")
    if not status or status.state not in ("stale", "waiting"):
        return ""
    condition = " if its data changes" if status.state == "waiting" else ""
    return f"The finished teacher of {pair} will be trained again{condition}: {status.detail}."


def find_outdated_jobs(states: Mapping[str, JobState]) -> dict[str, str]:
    """Return {job name: change} for the stored results that predate a change to their stage."""
    changes = {}
    for name, state in states.items():
        if state.manifest and (
            change := describe_change(state.job, state.manifest.get("revision", 1))
        ):
            changes[name] = change
        for role, output in state.job.inputs.items():
            manifest = states[output.job_name].manifest
            is_absent = manifest and output.entry not in manifest["entries"]
            if is_absent and role.startswith(EXCLUSION_ROLE_PREFIX):
                changes[output.job_name] = f"{name} needs it to remove dev and test overlap"
    return changes


def _describe_state(
    store: Store, state: JobState, queued_job: QueuedJob | None, statuses: Mapping[str, JobStatus]
) -> tuple[str, str]:
    job, slot, progress = state.job, state.slot, ""
    if state.is_done:
        return "done", ""
    if slot:
        with suppress(OSError):
            progress = slot.get_work_path("progress").read_text("utf-8")
        if is_locked(slot.lock_path):
            return "running", progress
    # A lock that is local to the job's node is not visible here.
    if queued_job and queued_job.state == "RUNNING":
        return "running", progress or queued_job.format_state()
    if queued_job:
        return "queued", queued_job.format_state()
    if state.restoring_for:
        return "stale", f"its intermediate data was freed, and {state.restoring_for} needs it"
    if state.is_damaged:
        return "stale", "its stored result is damaged"
    last_inputs = store.read_last_key_inputs(job.labels.get("merge", job.name))
    last_progress = f"last time: {progress.splitlines()[0]}" if progress else ""
    continuation = find_continuation(slot) if slot else None
    start_message = continuation.format_message() if continuation else ""
    if last_inputs is None:
        return "new", start_message or last_progress
    if slot and slot.forcing_run:
        return "stale", "it is forced"
    reasons = list(_describe_changes(job, last_inputs, slot.key_inputs["inputs"] if slot else {}))
    if reasons or slot:
        reason = shorten(redact_urls("; ".join(reasons)), MAX_REASON_LENGTH, placeholder=" …")
        details = filter(None, [reason, start_message, last_progress])
        return "stale", "; ".join(details) or "its result is gone"
    cause = next(statuses[name] for name in job.upstream_jobs if statuses[name].state != "done")
    if cause.state == "waiting":
        return "waiting", cause.detail
    return "waiting", f"after {cause.job_name}" + f" ({cause.detail})" * (cause.state == "stale")


def _describe_changes(
    job: Job, last_inputs: KeyInputs, input_digests: Mapping[str, str]
) -> Iterator[str]:
    """`input_digests` is empty while the job's inputs are not stored."""
    old, new = (
        dict(flatten_settings(last_inputs["settings"])),
        dict(flatten_settings(job.settings)),
    )
    if job.stage == "report" and old.get("revision") != new["revision"]:
        yield "another version of nmtflow wrote it"
        return
    for name in sorted(old.keys() | new.keys()):
        if name == "systems" and old.get(name) != new.get(name):
            yield "the models or their test sets changed"
        elif old.get(name) != new.get(name):
            yield f"{_get_config_path(job, name)} changed from {old.get(name)} to {new.get(name)}"
    for role, file in job.files.items():
        if not file.digest or last_inputs["files"].get(role) != file.digest:
            yield f"{file.path} {'changed' if file.digest else 'is missing'}"
    changed_jobs = {
        job.inputs[role].job_name
        for role, digest in input_digests.items()
        if last_inputs["inputs"].get(role) != digest
    }
    yield from (f"the result of {name} changed" for name in sorted(changed_jobs))
    if not changed_jobs and last_inputs["inputs"].keys() - job.inputs.keys():
        yield f"its inputs are now {', '.join(job.inputs)}"


def _get_config_path(job: Job, setting: str) -> str:
    section, _, name = setting.partition(".")
    return f"{job.labels['config_path']}.{name}" if section in ("model", "further") else setting


def flatten_settings(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from flatten_settings(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value

"""A job's location in the stage cache, once the digests of its inputs are known."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from nmtflow.pipeline.job import RESULT_DIRECTORY_OUTPUT, Job, JobOutput
from nmtflow.pipeline.revisions import EXCLUSION_ROLE_PREFIX, REVISION
from nmtflow.stage_cache.store import KeyInputs, Manifest, Store, compute_cache_key
from nmtflow.utils.errors import UserError

KEY_VERSION = 1
PENDING_MARKER = "pending"
"""A file in the directory of a job that the run has yet to finish. Only such a job restores freed
entries. Any other runs merely because Snakemake considers its inputs newer."""


class StoredEntry(NamedTuple):
    key: str
    path: Path
    digest: str
    is_freed: bool


def build_key_inputs(
    job: Job, file_digests: dict[str, str], input_digests: dict[str, str]
) -> KeyInputs:
    return {
        "stage": job.key_stage,
        "version": KEY_VERSION,
        "settings": job.settings,
        "files": file_digests,
        "inputs": input_digests,
    }


def follow_link(store: Store, output: JobOutput) -> StoredEntry | None:
    """Return the entry that a finished job's output links to, or None for a placeholder."""
    path = output.path.resolve()
    if path.exists() and path.parent.parent != store.root.resolve():
        return None
    if not (manifest := store.read_manifest(path.parent.name)):
        raise UserError(f"{output.path} is no longer in the store. Run the same command again.")
    key, entry = path.parent.name, path.name
    is_freed = entry in manifest.get("freed", ())
    return StoredEntry(key, store.root / key / entry, manifest["entries"][entry], is_freed)


@dataclass(frozen=True)
class CacheSlot:
    store: Store
    job: Job
    key_inputs: KeyInputs
    key: str
    revision: int
    forcing_run: str | None
    requires_freed_entries: bool = False

    @classmethod
    def from_key_inputs(
        cls, store: Store, job: Job, key_inputs: KeyInputs, forcing_run: str | None = None
    ) -> Self:
        """Use the key of revision 1 instead, if only that has a result or checkpoints."""
        slot = cls(store, job, key_inputs, compute_cache_key(key_inputs), REVISION, forcing_run)
        first_inputs = {
            role: digest
            for role, digest in key_inputs["inputs"].items()
            if not role.startswith(EXCLUSION_ROLE_PREFIX)
        }
        if first_inputs == key_inputs["inputs"] or forcing_run or slot.read_manifest():
            return slot
        first_key_inputs = key_inputs | {"inputs": first_inputs}
        first_slot = cls(store, job, first_key_inputs, compute_cache_key(first_key_inputs), 1, None)
        if manifest := first_slot.read_manifest():
            return first_slot if manifest.get("revision", 1) == 1 else slot
        return first_slot if first_slot.partial_directory.exists() else slot

    @classmethod
    def from_links(cls, store: Store, job: Job, forcing_run: str | None) -> Self:
        """Locate a job whose upstream jobs have linked their outputs."""
        file_digests = {
            role: store.digests.hash_path(file.path) if file.is_generated else str(file.digest)
            for role, file in job.files.items()
        }
        entries = {role: follow_link(store, output) for role, output in job.inputs.items()}
        input_digests = {role: entry.digest for role, entry in entries.items() if entry}
        key_inputs = build_key_inputs(job, file_digests, input_digests)
        slot = cls.from_key_inputs(store, job, key_inputs, forcing_run)
        return replace(slot, requires_freed_entries=(job.directory / PENDING_MARKER).exists())

    @property
    def partial_directory(self) -> Path:
        return self.store.get_partial_directory(self.key)

    @property
    def checkpoint_directory(self) -> Path:
        return self.partial_directory / "scratch"

    @property
    def lock_path(self) -> Path:
        return self.store.get_lock_path(self.key + self.job.shard_suffix)

    def get_work_path(self, name: str) -> Path:
        """Return this job's own path in the partial directory, which shards share."""
        return self.partial_directory / (name + self.job.shard_suffix)

    def read_manifest(self) -> Manifest | None:
        """Return None also for a result that this job has yet to replace or to restore."""
        manifest = self._read_current_manifest()
        is_incomplete = manifest and self.requires_freed_entries and manifest.get("freed")
        return None if is_incomplete else manifest

    def get_retained_inputs(self) -> dict[str, Path]:
        """Return what an `encode` job learned before, so that restored examples match it."""
        manifest = self._read_restorable_manifest()
        if manifest and "text" in manifest["entries"]:
            return {"text": self.store.get_result_directory(self.key) / "text"}
        return {}

    def commit_result(self, output_directory: Path, seconds: float, keep_checkpoint: bool) -> None:
        if manifest := self._read_restorable_manifest():
            self.store.restore_entries(self.key, manifest, output_directory)
        else:
            self.store.commit_result(
                self.key_inputs,
                output_directory,
                self.checkpoint_directory if keep_checkpoint else None,
                seconds=seconds,
                revision=self.revision,
                forcing_run=self.forcing_run,
            )

    def is_finished_shard(self) -> bool:
        return bool(self.job.shard) and self.get_work_path("done").exists()

    def link_outputs(self) -> None:
        """Point each declared output at its entry. One that the result lacks is left empty."""
        result_directory = self.store.get_result_directory(self.key)
        for name, is_directory in self.job.outputs.items():
            target = (
                result_directory if name == RESULT_DIRECTORY_OUTPUT else result_directory / name
            )
            if self.job.shard:
                target = self.checkpoint_directory
            path = self.job.directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if target.exists():
                relative_target = Path(os.path.relpath(target.resolve(), path.parent.resolve()))
                if not path.is_symlink() or path.readlink() != relative_target:
                    remove_output(path)
                    path.symlink_to(relative_target)
            elif path.is_symlink() or not path.exists():
                remove_output(path)
                path.mkdir() if is_directory else path.touch()
        (self.job.directory / PENDING_MARKER).unlink(missing_ok=True)

    def _read_current_manifest(self) -> Manifest | None:
        manifest = self.store.read_manifest(self.key)
        is_replaced = manifest and self.forcing_run not in (None, manifest.get("forcing_run"))
        return None if is_replaced else manifest

    def _read_restorable_manifest(self) -> Manifest | None:
        """Return the manifest if it has freed entries, and the others are intact."""
        manifest = self._read_current_manifest()
        if not manifest or not manifest.get("freed"):
            return None
        return None if self.store.find_damaged_entries(self.key, manifest) else manifest


def remove_output(path: Path) -> None:
    """Remove a link, or the copy that a tool such as scp has put in its place."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

"""A language pair's results by cache key.

`.store/KEY` is a complete result. Its top-level files and directories are its entries, and
`manifest.json` holds their digests. `.store/KEY.partial` is work in progress.

The manifest's `freed` lists the entries whose files were deleted to save space. If one is computed
again with other bytes, as after an upgrade, `restored` holds their digest, and keys still use the
original one.
"""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from nmtflow.config.credentials import reveal_url
from nmtflow.stage_cache.digests import DigestCache, hash_json
from nmtflow.stage_cache.locks import try_acquire_verified_lock
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import fsync_path, read_json, write_json

KeyInputs = dict[str, Any]
"""What a key is computed from: stage, version, settings, and digests of `files` and `inputs`."""
Manifest = dict[str, Any]
MANIFEST_NAME = "manifest.json"
CHECKPOINT_NAME = "last-checkpoint"
"""A directory of a result that is not an entry, so that its loss does not invalidate the result."""


def compute_cache_key(key_inputs: KeyInputs) -> str:
    settings = key_inputs["settings"]
    if key_inputs["stage"] == "download":
        settings = settings | {"path": reveal_url(settings["path"])}
    return f"{key_inputs['stage']}-{hash_json(key_inputs | {'settings': settings})[:24]}"


def measure_size(path: Path) -> int:
    """Return the total size in bytes of the files in `path`."""
    byte_count = 0
    for file in [path, *path.rglob("*")]:
        with suppress(FileNotFoundError):
            byte_count += file.stat().st_size if file.is_file() else 0
    return byte_count


class Store:
    def __init__(self, pair_directory: Path) -> None:
        self.pair_directory = pair_directory
        self.root = pair_directory / ".store"
        self.digests = DigestCache(self.root / "digests.json")

    def get_result_directory(self, key: str) -> Path:
        return self.root / key

    def get_partial_directory(self, key: str) -> Path:
        return self.root / f"{key}.partial"

    def get_lock_path(self, name: str) -> Path:
        return self.root / "locks" / name

    def list_keys(self) -> list[str]:
        names = (path.name for path in self.root.glob("*-*"))
        return sorted(name for name in names if re.fullmatch(r"\w+-[0-9a-f]{24}", name))

    def read_manifest(self, key: str) -> Manifest | None:
        """Return None if the result is absent or its manifest is unreadable."""
        try:
            return dict(read_json(self.get_result_directory(key) / MANIFEST_NAME))
        except (FileNotFoundError, ValueError):
            return None

    def find_damaged_entries(self, key: str, manifest: Manifest) -> list[str]:
        directory = self.get_result_directory(key)
        return [
            entry
            for entry, digest in (manifest["entries"] | manifest.get("restored", {})).items()
            if entry not in manifest.get("freed", ())
            and self.digests.hash_if_present(directory / entry) != digest
        ]

    def commit_result(
        self,
        key_inputs: KeyInputs,
        output_directory: Path,
        checkpoint_directory: Path | None = None,
        **metadata: Any,
    ) -> None:
        """Make `output_directory` the result of `key_inputs`, by one rename after an fsync.

        `checkpoint_directory` is moved into the result instead of being deleted.
        """
        for path in output_directory.rglob("*"):
            fsync_path(path)
        paths = sorted(output_directory.iterdir())
        entries = {path.name: DigestCache().hash_path(path) for path in paths}
        manifest = {"format": 1, "entries": entries, **metadata, "recipe": key_inputs}
        write_json(output_directory / MANIFEST_NAME, manifest)
        key = compute_cache_key(key_inputs)
        self.remove_path(self.get_result_directory(key))
        output_directory.rename(self.get_result_directory(key))
        fsync_path(self.root)
        if checkpoint_directory:
            checkpoint_directory.rename(self.get_result_directory(key) / CHECKPOINT_NAME)
        self.remove_path(self.get_partial_directory(key))

    def free_entries(self, key: str, entries: list[str]) -> int:
        """Empty `entries`, so that the links to them stay valid. Return the freed byte count."""
        directory, manifest = self.get_result_directory(key), self.read_manifest(key)
        assert manifest
        paths = [directory / entry for entry in entries]
        if byte_count := sum(map(measure_size, paths)):
            write_json(directory / MANIFEST_NAME, manifest | {"freed": entries})
            for path in paths:
                for file in list(path.iterdir()) if path.is_dir() else ():
                    file.unlink()
                if path.is_file():
                    path.write_bytes(b"")
        return byte_count

    def restore_entries(self, key: str, manifest: Manifest, output_directory: Path) -> None:
        """Move the freed entries of `manifest` from `output_directory` into the result `key`."""
        directory, digests = self.get_result_directory(key), {}
        for entry in manifest["freed"]:
            for path in [output_directory / entry, *(output_directory / entry).rglob("*")]:
                fsync_path(path)
            digests[entry] = DigestCache().hash_path(output_directory / entry)
            self.remove_path(directory / entry)
            (output_directory / entry).rename(directory / entry)
        fsync_path(directory)
        write_json(directory / MANIFEST_NAME, manifest | {"freed": [], "restored": digests})
        self.remove_path(self.get_partial_directory(key))

    def remove_path(self, path: Path) -> None:
        """Rename `path` before deleting it, so that a kill cannot leave a part of it in place."""
        if path.exists():
            with self.create_staging_directory() as staging_directory:
                path.rename(staging_directory / path.name)

    @contextmanager
    def create_staging_directory(self) -> Iterator[Path]:
        directory = self.root / "staging" / uuid.uuid4().hex
        directory.mkdir(parents=True)
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)

    def read_last_key_inputs(self, job_name: str) -> KeyInputs | None:
        """Return the key inputs of the result that the job had most recently."""
        try:
            return dict(read_json(self.root / "current" / f"{job_name}.json"))
        except (FileNotFoundError, ValueError):
            return None

    def record_key_inputs(self, job_name: str, key_inputs: KeyInputs) -> None:
        if self.read_last_key_inputs(job_name) != key_inputs:
            write_json(self.root / "current" / f"{job_name}.json", key_inputs)

    def acquire_run_lock(self) -> IO[bytes]:
        """Exclude other runs and `gc` from this pair until the returned file is closed."""
        try:
            lock = try_acquire_verified_lock(self.get_lock_path("launch"))
        except OSError as error:
            raise UserError(f"{self.pair_directory} cannot be written: {error.strerror}.") from None
        if lock is None:
            raise UserError(
                f"{self.pair_directory.name} is being run by another process. "
                "`nmtflow status` shows its progress."
            )
        return lock

"""Copies of stored results at the stable paths that users read.

They are copies, not links, so that damage to one side leaves the other intact. A published file is
deleted only if the store holds the same content; otherwise it is moved to `backups/`.

`.store/published.json` maps each published path, relative to the pair's directory, to its source,
relative to `.store`: `{"models/teacher": "train-0123…/model"}`.
"""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nmtflow.stage_cache.digests import UNSTORED_FILES
from nmtflow.stage_cache.locks import acquire_lock
from nmtflow.stage_cache.migration import infer_published_sources
from nmtflow.stage_cache.store import Store
from nmtflow.utils.files import fsync_path, read_json, write_json

logger = logging.getLogger(__name__)


class Publisher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._index_path = store.root / "published.json"
        self._backup_directory = store.pair_directory / "backups" / time.strftime("%Y%m%d-%H%M%S")

    def read_sources(self) -> dict[str, str]:
        try:
            return dict(read_json(self._index_path))
        except (FileNotFoundError, ValueError):
            return infer_published_sources(self._store)

    def is_published(self, path: str, source: str) -> bool:
        """Return whether `path` holds every file of `source`. The user may have added others."""
        file_pairs = self._pair_files(path, source)
        return bool(file_pairs) and all(self._is_equal(*files) for files in file_pairs.items())

    def record_sources(self, new_sources: dict[str, str]) -> None:
        """Record the sources of paths that are already up to date."""
        with self._edit_sources() as sources:
            sources.update(new_sources)

    def publish_path(self, path: str, source: str) -> None:
        """Copy `source` to `path`. The previous files stay until the new ones are on disk."""
        file_pairs = self._pair_files(path, source)
        with self._store.create_staging_directory() as staging_directory:
            staged_files = {}
            for index, (published_file, stored_file) in enumerate(file_pairs.items()):
                if not self._is_equal(published_file, stored_file):
                    staged_files[published_file] = staging_directory / str(index)
                    fsync_path(shutil.copyfile(stored_file, staged_files[published_file]))
            with self._edit_sources() as sources:
                previous_files = self._pair_files(path, sources[path]) if path in sources else {}
                for obsolete_file in previous_files.keys() - file_pairs.keys():
                    self._remove_file(obsolete_file, previous_files[obsolete_file])
                for published_file, staged_file in staged_files.items():
                    self._back_up_if_changed(published_file, previous_files.get(published_file))
                    published_file.parent.mkdir(parents=True, exist_ok=True)
                    staged_file.replace(published_file)
                sources[path] = source

    def withdraw_path(self, path: str, reason: str) -> None:
        """Remove what was published at `path`, if anything. Files that the user added stay."""
        published_path = self._store.pair_directory / path
        with self._edit_sources() as sources:
            if path not in sources:
                return
            stored_files = self._pair_files(path, sources.pop(path))
            # Without the stored result, the published files are the only copy.
            for file in stored_files or _list_files(published_path):
                self._remove_file(file, stored_files.get(file))
        for name in UNSTORED_FILES if published_path.is_dir() else ():
            (published_path / name).unlink(missing_ok=True)
        directories = [*sorted(published_path.rglob("*/"), reverse=True), published_path]
        for directory in [*directories, *published_path.parents[: path.count("/")]]:
            with suppress(OSError):
                directory.rmdir()
        logger.info("Withdrew %s, because %s.", published_path, reason)

    def is_recoverable(self, key: str) -> bool:
        """Return whether `key` is intact, or would be after `repair_result`."""
        return all(self._find_intact_copies(key).values())

    def repair_result(self, key: str) -> bool:
        """Restore damaged entries from published copies. Return whether `key` is intact now."""
        copies = self._find_intact_copies(key)
        if not all(copies.values()):
            return False
        for entry, files in copies.items():
            with self._store.create_staging_directory() as staging_directory:
                for name, file in files.items():
                    (staging_directory / entry / name).parent.mkdir(parents=True, exist_ok=True)
                    fsync_path(shutil.copyfile(file, staging_directory / entry / name))
                self._store.remove_path(self._store.root / entry)
                (staging_directory / entry).rename(self._store.root / entry)
            logger.info("Restored %s from its published copy.", self._store.root / entry)
        return True

    def _find_intact_copies(self, key: str) -> dict[Path, dict[Path, Path]]:
        """Return, for each damaged entry, the published files that have its digest, or none."""
        if not (manifest := self._store.read_manifest(key)):
            return {Path(key): {}}
        copies = {}
        for entry_name in self._store.find_damaged_entries(key, manifest):
            entry = Path(key, entry_name)
            published_files = {
                Path(source, file.relative_to(published_path)).relative_to(entry): file
                for path, source in self.read_sources().items()
                if Path(source).is_relative_to(entry)
                for published_path in [self._store.pair_directory / path]
                for file in _list_files(published_path)
            }
            # The user may have added a file to the copy, or one may be missing from the store.
            stored_files = {
                name: file
                for name, file in published_files.items()
                if (self._store.root / entry / name).exists()
            }
            copies[entry] = next(
                (
                    files
                    for files in (stored_files, published_files)
                    if self._store.digests.hash_tree(files) == manifest["entries"][entry_name]
                ),
                {},
            )
        return copies

    def _pair_files(self, path: str, source: str) -> dict[Path, Path]:
        """Return {published file: stored file} for each file of `source`."""
        published_path, stored_path = self._store.pair_directory / path, self._store.root / source
        return {
            published_path / file.relative_to(stored_path): file
            for file in _list_files(stored_path)
        }

    def _is_equal(self, published_file: Path, stored_file: Path) -> bool:
        hash_file = self._store.digests.hash_if_present
        return hash_file(published_file) == hash_file(stored_file)

    def _remove_file(self, published_file: Path, stored_file: Path | None) -> None:
        self._back_up_if_changed(published_file, stored_file)
        published_file.unlink(missing_ok=True)

    def _back_up_if_changed(self, published_file: Path, stored_file: Path | None) -> None:
        if published_file.exists() and not (
            stored_file and self._is_equal(published_file, stored_file)
        ):
            backup = self._backup_directory / published_file.relative_to(self._store.pair_directory)
            while backup.exists():
                backup = backup.with_name(f"{backup.name}~")
            backup.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(published_file, backup)
            logger.info("%s differs from the stored result. Moved it to %s", published_file, backup)

    @contextmanager
    def _edit_sources(self) -> Iterator[dict[str, str]]:
        with acquire_lock(self._store.get_lock_path("published")):
            previous_sources = self.read_sources()
            sources = dict(previous_sources)
            yield sources
            if sources != previous_sources or (sources and not self._index_path.exists()):
                write_json(self._index_path, sources)


def _list_files(path: Path) -> list[Path]:
    paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in paths if file.is_file() and file.name not in UNSTORED_FILES]

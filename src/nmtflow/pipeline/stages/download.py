"""Fetch a dataset by URL or by name, unless another language pair has stored its files."""

import atexit
import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nmtflow.config.names import split_language_pair
from nmtflow.corpus.download import fetch_dataset
from nmtflow.pipeline.context import StageContext
from nmtflow.stage_cache.digests import hash_json
from nmtflow.stage_cache.locks import acquire_lock
from nmtflow.stage_cache.store import Store

logger = logging.getLogger(__name__)

SHARED_SCHEMES = ("http:", "https:", "opus:")
"""The files of the other schemes depend on the direction."""


def download_dataset(context: StageContext) -> None:
    path, directory = context.settings["path"], context.output_directory / "files"
    if "results" in context.labels and path.startswith(SHARED_SCHEMES):
        results_directory = Path(context.labels["results"])
        # The lock outlives this function, so that a job that waits for it finds the stored result.
        lock = acquire_lock(results_directory / ".locks" / f"download-{hash_json(path)}")
        atexit.register(lock.close)
        directory.mkdir()
        for name, stored_path in dict(_iter_shared_files(context, results_directory)).items():
            # Without hard links, the file is downloaded again.
            with suppress(OSError):
                (directory / name).hardlink_to(stored_path)
                logger.info(f"sharing {stored_path}")
    # This skips a file that exists and matches the checksum.
    checksum = context.settings.get("checksum")
    fetch_dataset(path, checksum, *context.languages, directory, context.checkpoint_directory)


def _iter_shared_files(
    context: StageContext, results_directory: Path
) -> Iterator[tuple[str, Path]]:
    """Yield this job's name for each intact file that another pair has fetched from the same URL.

    A file's name starts with its side. A job that replaces its own result shares nothing.
    """
    path, downloads = context.settings["path"], []
    for directory in sorted(results_directory.glob("*/.store/download-*")):
        store = Store(directory.parents[1])
        if manifest := store.read_manifest(directory.name):
            settings = manifest["recipe"]["settings"]
            if settings == context.settings:
                return
            if settings["path"] == path and not store.find_damaged_entries(
                directory.name, manifest
            ):
                languages = settings.get("languages") or split_language_pair(settings["pair"])
                downloads.append((languages, sorted(directory.glob("files/[01]-*"))))
    is_monolingual = len(set(context.languages)) == 1
    for languages, files in downloads:
        # One file with several languages, such as a TMX, has the same URL for any pair.
        is_multilingual = not is_monolingual and len(set(languages)) == 2 and "://" in path
        if len(files) == 1 and (is_multilingual or set(languages) == set(context.languages)):
            yield files[0].name, files[0]
        for language, file in zip(languages, files, strict=True) if len(files) == 2 else ():
            if language in context.languages and not is_monolingual:
                yield f"{context.languages.index(language)}{file.name[1:]}", file

"""Check stored and published results against their digests, reading every byte."""

from collections.abc import Iterator
from pathlib import Path

from nmtflow.stage_cache.digests import DigestCache
from nmtflow.stage_cache.publisher import Publisher
from nmtflow.stage_cache.store import MANIFEST_NAME, Store


def verify_pair(pair_directory: Path) -> Iterator[tuple[Path, str | None]]:
    """Yield each stored entry and each published path, with its problem or None."""
    store = Store(pair_directory)
    store.digests = DigestCache()
    damaged_entries = set()
    for key in store.list_keys():
        directory = store.get_result_directory(key)
        if not (manifest := store.read_manifest(key)):
            yield directory / MANIFEST_NAME, "is missing or unreadable"
            continue
        damaged_entries |= {(key, entry) for entry in store.find_damaged_entries(key, manifest)}
        for entry in sorted(manifest["entries"].keys() - manifest.get("freed", ())):
            is_damaged = (key, entry) in damaged_entries
            yield directory / entry, "does not match its digest" if is_damaged else None
    publisher = Publisher(store)
    for path, source in sorted(publisher.read_sources().items()):
        problem = None
        if not (pair_directory / path).exists():
            problem = "is missing"
        elif Path(source).parts[:2] in damaged_entries or not (store.root / source).exists():
            problem = "cannot be checked, because its stored result is damaged or missing"
        elif not publisher.is_published(path, source):
            problem = "differs from the stored result"
        yield pair_directory / path, problem

"""Find the stored results that nothing refers to."""

from collections.abc import Collection
from pathlib import Path

from nmtflow.stage_cache.locks import is_locked
from nmtflow.stage_cache.publisher import Publisher
from nmtflow.stage_cache.store import Store


def find_unreferenced_paths(
    store: Store, required_keys: Collection[str], unresolved_stages: Collection[str]
) -> list[Path]:
    """Return the store's directories other than `required_keys`, published results and live work.

    The checkpoints of `unresolved_stages` are kept: their jobs' keys are not known yet.
    """
    published_keys = {Path(source).parts[0] for source in Publisher(store).read_sources().values()}
    locked_keys = {
        path.name.partition(".")[0] for path in store.root.glob("locks/*") if is_locked(path)
    }
    paths = [] if locked_keys - {"launch"} else sorted(store.root.glob("staging/*"))
    for path in sorted(store.root.glob("*-*")):
        key = path.name.removesuffix(".partial")
        if path.suffix == ".partial":
            is_required = key in required_keys or key.partition("-")[0] in unresolved_stages
        else:
            is_required = key in required_keys or key in published_keys
        if not is_required and key not in locked_keys:
            paths.append(path)
    return paths

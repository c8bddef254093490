"""Derive `published.json` for a store that was written without one."""

import filecmp
from pathlib import Path

from nmtflow.config.names import split_language_pair
from nmtflow.stage_cache.store import Store, compute_cache_key

MODEL_STAGES = {"train", "adopt", "prune", "ensemble", "quantize", "fuse"}
CORPUS_DIRECTORIES = {"A": "automatic", "B": "back-translated", "F": "forward-translated"}


def infer_published_sources(store: Store) -> dict[str, str]:
    """Return {published path: source} from the last result of each job."""
    sources: dict[str, str] = {}
    for record_path in sorted(store.root.glob("current/*.json")):
        if key_inputs := store.read_last_key_inputs(record_path.stem):
            key = compute_cache_key(key_inputs)
            stage, _, subject = record_path.stem.partition(".")
            languages = split_language_pair(key_inputs["settings"]["pair"])
            entries = _list_published_entries(stage, subject, languages)
            if stage == "report":
                names = (f"dropped/{name}.tsv.gz" for name in key_inputs["settings"]["corpora"])
                entries |= {name: name for name in names}
            for path, entry in entries.items():
                published_path, stored_path = store.pair_directory / path, store.root / key / entry
                # Several jobs can share a model's name, as `prune` and `train` do.
                is_first = path not in sources and published_path.exists()
                if is_first or _has_equal_metadata(published_path, stored_path):
                    sources[path] = f"{key}/{entry}"
    return sources


def _has_equal_metadata(published_directory: Path, stored_directory: Path) -> bool:
    names = [path.name for path in stored_directory.glob("*.json")]
    equal_names = filecmp.cmpfiles(published_directory, stored_directory, names, shallow=False)[0]
    return bool({"model.json", "editor.json"}.intersection(equal_names))


def _list_published_entries(stage: str, subject: str, languages: tuple[str, str]) -> dict[str, str]:
    directory = CORPUS_DIRECTORIES.get(subject)
    if stage in MODEL_STAGES:
        checkpoints = {f"models/{subject}-checkpoints": "checkpoints"} if stage == "train" else {}
        return {f"models/{subject}": "model", **checkpoints}
    if stage == "gate":
        return {f"models/{subject}": "editor"}
    if stage == "evaluate":
        return {f"translations/{subject.replace('@', '/')}.{languages[1]}": "translation.txt"}
    if stage == "merge" and directory:
        names = (f"{subject}.{suffix}" for suffix in (*languages, "repeats"))
        return {f"{directory}/{name}": f"text/{name}" for name in names}
    if stage == "sift":
        return {f"{directory}/{subject}.dropped.tsv.gz": "dropped.tsv.gz"}
    if stage == "report":
        return {name: name for name in ("report.html", "scores.tsv", "summary.json")}
    return {}

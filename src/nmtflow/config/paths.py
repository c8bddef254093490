"""The config keys that hold paths, and the resolution of these paths.

Keys are dotted patterns in which `*` matches every entry of a mapping or a list.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nmtflow.config.credentials import conceal_url
from nmtflow.config.data import REMOTE_PATH_PATTERN
from nmtflow.config.merge import ConfigTree

MONOLINGUAL_SECTIONS = ("back_translate", "forward_translate")
CORPUS_KEYS = [
    "corpora.*",
    "adapted.*.corpora.*",
    "fused.*.text.*",
    *(f"{group}.*" for group in MONOLINGUAL_SECTIONS),
]
DATASET_KEYS = [
    *CORPUS_KEYS,
    "dev",
    "test.*",
    "evaluate.*",
    "adapted.*.dev",
    "adapted.*.test.*",
    "fused.*.dev",
]
DATA_FILE_KEYS = ["post_editors.*.train", "post_editors.*.dev", "post_editors.*.test.*"]
"""Like datasets, these paths are relative to `data`."""
FILE_KEYS = [
    "text.names.*",
    "evaluation.terms",
    "teacher.folder",
    "reverse.folder",
    "fused.*.arpa",
] + [
    f"{model}.embeddings.{side}"
    for model in ("teacher", "reverse", "students.*", "adapted.*", "post_editors.*")
    for side in ("source", "target")
]
"""These paths are relative to the directory of the config file."""
COMMAND_KEYS = [
    "teacher",
    "reverse",
    "clean.score_filters.*",
    "distill.score_filters.*",
    *(f"{corpus}.clean.score_filters.*" for corpus in CORPUS_KEYS),
]
"""The sections that may have a `command`, and thus a `working_directory`."""


def resolve_path(base: str, path: Any) -> Any:
    """Return `path` resolved against `base`, which is a directory or a URL.

    Remote paths and values that are not strings are returned unchanged.
    """
    if not isinstance(path, str) or REMOTE_PATH_PATTERN.match(path):
        return path
    path = Path(path).expanduser()
    if REMOTE_PATH_PATTERN.match(base) and not path.is_absolute():
        return f"{base.rstrip('/')}/{path}"
    return os.path.normpath(Path(base, path))


def resolve_config_paths(tree: ConfigTree, config_directory: str, data_root: str) -> ConfigTree:
    """Make all paths in `tree` absolute in place, and expand dataset strings to mappings."""

    def resolve_file_path(path: Any) -> Any:
        return resolve_path(config_directory, path)

    def resolve_data_path(path: Any) -> Any:
        return resolve_path(data_root, path)

    def resolve_dataset(entry: Any) -> Any:
        entry = {"path": entry} if isinstance(entry, str) else entry
        update_matching_values(entry, ["path"], resolve_data_path)
        update_matching_values(
            entry, ["path"], lambda path: conceal_url(path) if isinstance(path, str) else path
        )
        update_matching_values(entry, ["references", "*"], resolve_data_path)
        return entry

    def resolve_command(section: Any) -> Any:
        if isinstance(section, dict) and section.get("command"):
            section.setdefault("working_directory", config_directory)
        update_matching_values(section, ["working_directory"], resolve_file_path)
        return section

    # YAML aliases share their entries, so a path may be resolved twice. Resolution is idempotent.
    for key in ("results", "site"):
        update_matching_values(tree, [key], resolve_file_path)
    for scope in [tree, *dict(_iter_mapping_entries(tree.get("pairs"))).values()]:
        for key_patterns, resolve in (
            (FILE_KEYS, resolve_file_path),
            (DATA_FILE_KEYS, resolve_data_path),
            (DATASET_KEYS, resolve_dataset),
            (COMMAND_KEYS, resolve_command),
        ):
            for key_pattern in key_patterns:
                update_matching_values(scope, key_pattern.split("."), resolve)
    return tree


def update_matching_values(
    tree: Any, key_pattern: Sequence[str], transform: Callable[[Any], Any]
) -> None:
    """Replace each value in `tree` that matches `key_pattern` with `transform(value)`."""
    keys = (
        list(tree) if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else []
    )
    for key in keys:
        if key_pattern[0] in ("*", key) and key_pattern[1:]:
            update_matching_values(tree[key], key_pattern[1:], transform)
        elif key_pattern[0] in ("*", key):
            tree[key] = transform(tree[key])


def _iter_mapping_entries(tree: Any) -> Iterator[tuple[str, ConfigTree]]:
    """Yield the entries of `tree` whose values are mappings. Validation reports the others."""
    if isinstance(tree, dict):
        yield from ((key, value) for key, value in tree.items() if isinstance(value, dict))

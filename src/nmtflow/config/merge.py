"""Read nested config mappings from YAML files and `--set` options, and merge them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from nmtflow.utils.errors import UserError

ConfigTree = dict[str, Any]


def parse_overrides(assignments: Sequence[str]) -> ConfigTree:
    """Return the config tree for `key.path=value` assignments. Values are parsed as YAML."""
    tree: ConfigTree = {}
    for assignment in assignments:
        key_path, separator, value_text = assignment.partition("=")
        if not separator or not key_path:
            raise UserError(f"--set {assignment}: write it as key.path=value.")
        value = _parse_yaml(value_text, f"--set {key_path}")
        for key in reversed(key_path.split(".")):
            value = {key: value}
        tree = merge_configs(tree, value)
    return tree


def merge_configs(base: ConfigTree, override: Mapping[str, Any]) -> ConfigTree:
    """Return `base` updated with `override`. Nested mappings are merged recursively."""
    merged = dict(base)
    for key, value in override.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge_configs(base[key], value) if nested else value
    return merged


def read_yaml(path: Path, keep_strings: bool = False) -> ConfigTree:
    """With `keep_strings`, every scalar but null is the string that the user typed."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. `nmtflow init` writes a config.")
    loader = _StringLoader if keep_strings else _UniqueKeyLoader
    tree = _parse_yaml(path.read_bytes(), path.name, loader) or {}
    if not isinstance(tree, dict):
        raise UserError(
            f"{path.name} must contain a mapping of settings, written as `name: value`."
        )
    return tree


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects duplicate keys, with which YAML would silently replace a corpus or a student."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                problem = f"{key.value} is a duplicate key"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen_keys.add(str(key.value))
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


class _StringLoader(_UniqueKeyLoader):
    """YAML would read the account 0123456 as an octal number, and the QOS `no` as false."""


for _tag in ("bool", "int", "float", "timestamp"):
    _StringLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def _parse_yaml(
    text: str | bytes, source_name: str, loader: type[_UniqueKeyLoader] = _UniqueKeyLoader
) -> Any:
    try:
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        position = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{source_name}{position}: {error.problem}.") from None
    except yaml.reader.ReaderError as error:
        raise UserError(f"{source_name}, byte {error.position}: save the file as UTF-8.") from None

"""Load config files: merge the layers, expand presets and complete each language pair."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from nmtflow.config.experiment import MODEL_SECTIONS, ExperimentConfig, PairConfig, SharedConfig
from nmtflow.config.merge import ConfigTree, merge_configs, read_yaml
from nmtflow.config.model import load_presets
from nmtflow.config.names import split_language_pair
from nmtflow.config.paths import (
    CORPUS_KEYS,
    MONOLINGUAL_SECTIONS,
    resolve_config_paths,
    resolve_path,
    update_matching_values,
)
from nmtflow.config.site import SiteConfig
from nmtflow.config.validation import validate_config
from nmtflow.utils.errors import UserError

SECTIONS_WITH_PRESETS = ("students", "post_editors")


def load_experiment(files: Sequence[Path], overrides: Mapping[str, Any] = {}) -> ExperimentConfig:
    """Merge the config `files` in order, apply the command-line `overrides`, and validate.

    Relative paths start from the directory of their file, or from the working directory in
    `overrides`. Relative dataset paths start from the last `data` value, if there is one.
    """
    layers = [(read_yaml(file), file.absolute().parent) for file in files]
    layers.append((deepcopy(dict(overrides)), Path.cwd()))
    data_roots = [
        resolve_path(str(directory), layer.pop("data"))
        for layer, directory in layers
        if "data" in layer
    ]
    tree: ConfigTree = {"results": str(layers[0][1] / "results")}
    for layer, directory in layers:
        data_root = data_roots[-1] if data_roots else directory
        tree = merge_configs(tree, resolve_config_paths(layer, str(directory), str(data_root)))
    source_name = files[-1].name if files else "config"
    results_path, pairs, site_path = (tree.pop(key, None) for key in ("results", "pairs", "site"))
    validate_config(
        SharedConfig,
        _expand_presets(tree, source_name),
        source_name,
        extra_keys=("pairs", "data", "results", "site"),
    )
    if not isinstance(pairs, dict) or not pairs:
        raise UserError(
            f"{source_name}: pairs must name at least one language pair, such as en-de."
        )
    if not isinstance(results_path, str) or not isinstance(site_path, str | None):
        raise UserError(f"{source_name}: results and site must be paths.")
    return ExperimentConfig(
        results=Path(results_path),
        pairs={
            name: _load_pair(name, tree, pair_tree, source_name)
            for name, pair_tree in pairs.items()
        },
        site=_load_site(Path(site_path) if site_path else None, layers[0][1] / "site.yaml"),
    )


def _load_pair(name: str, shared_tree: ConfigTree, pair_tree: Any, source_name: str) -> PairConfig:
    """Merge `pair_tree` over `shared_tree`, and validate the result as the pair `name`."""
    try:
        split_language_pair(name)
    except UserError as error:
        raise UserError(f"{source_name}: {error}") from None
    tree = merge_configs(shared_tree, pair_tree if isinstance(pair_tree, dict) else {})
    tree = deepcopy(_expand_presets(tree, source_name))

    def inherit_clean_section(corpus: Any) -> Any:
        if isinstance(corpus, dict) and isinstance(overrides := corpus.get("clean", {}), dict):
            return corpus | {"clean": merge_configs(tree["clean"], overrides)}
        return corpus

    for key_pattern in CORPUS_KEYS if isinstance(tree.get("clean"), dict) else ():
        update_matching_values(tree, key_pattern.split("."), inherit_clean_section)
    return validate_config(PairConfig, tree, source_name, ("pairs", name))


def _load_site(configured_path: Path | None, default_path: Path) -> SiteConfig:
    """Load the site config, or return the defaults if none is specified or exists."""
    path = configured_path or default_path
    return (
        validate_config(SiteConfig, read_yaml(path, keep_strings=True), path.name)
        if configured_path or path.exists()
        else SiteConfig()
    )


def _expand_presets(tree: ConfigTree, source_name: str) -> ConfigTree:
    """Return `tree` with each model merged over its preset, and `null` entries removed."""

    def expand_preset(model: Any, config_path: str) -> Any:
        if not isinstance(model, dict) or model.get("preset") is None:
            return model
        preset = str(model["preset"])
        if preset not in load_presets():
            choices = ", ".join(load_presets())
            raise UserError(
                f"{source_name}: {config_path}.preset is {preset}. The presets are {choices}."
            )
        return merge_configs(load_presets()[preset], model)

    tree = {key: value for key, value in tree.items() if value is not None}
    for key in tree.keys() & {"teacher", "reverse"}:
        tree[key] = expand_preset(tree[key], key)
    for section in [*MODEL_SECTIONS, *MONOLINGUAL_SECTIONS]:
        if isinstance(entries := tree.get(section), dict):
            tree[section] = {
                name: expand_preset(entry, f"{section}.{name}")
                if section in SECTIONS_WITH_PRESETS
                else entry
                for name, entry in entries.items()
                if entry is not None
            }
    return tree

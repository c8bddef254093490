"""Explain why two stored results differ, by following their inputs' digests upstream."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from nmtflow.pipeline.job import TRAINING_ROLES
from nmtflow.pipeline.status import flatten_settings
from nmtflow.stage_cache.store import Manifest
from nmtflow.utils.errors import redact_urls

CLEANING_STAGES = ["holdout", "dedup", "score", "threshold", "screen"]
"""In the order of the flow. A filter that drops nothing writes an entry with its input's digest."""
OPTIONAL_STAGE_INPUTS = {"threshold": "corpus", "sift": "corpus", "extend": "model"}
"""The stages that a setting inserts into the flow, and the role of the input that each changes."""
SCOPED_STAGES = {"train", "adopt", "download", "read", "clean", "dedup", "score", "threshold"}
"""Their settings belong to one model or dataset."""
IGNORED_ROLES = {"baseline", "test", "references"}
"""The inputs of `evaluate` that do not affect its translation, given the same test set."""
_IMPLIED_SETTING = re.compile(
    r"min_alignment_score\.|decode\.|distill\.(beam|n_best|length_penalty)"
)
"""One result lacks such a setting only because its corpora or its kind of teacher differ."""
_SECTION_PREFIX = re.compile(r"^(model|further|reading)\.")


class Difference(NamedTuple):
    description: str
    scope: str = ""
    """The dataset or the upstream model that it belongs to, if any."""


class Lineage:
    """A manifest holds its inputs' digests, but not the keys of the results that wrote them."""

    def __init__(self, manifests: Mapping[str, Manifest], current_keys: Collection[str]) -> None:
        self._recipes = {key: manifest["recipe"] for key, manifest in manifests.items()}
        self._current_keys = current_keys
        self._producers: defaultdict[str, list[str]] = defaultdict(list)
        for key, manifest in manifests.items():
            for digest in set(manifest["entries"].values()):
                self._producers[digest].append(key)
        self.find_differences = cache(self._compare_results)

    def _compare_results(self, old_key: str, new_key: str, scope: str = "") -> list[Difference]:
        """Return the settings and files, at or upstream of two results of a stage, that differ."""
        old, new = self._recipes[old_key], self._recipes[new_key]
        stage = new["stage"]
        descriptions = [
            *_describe_settings(old["settings"], new["settings"]),
            *_describe_files(old["files"], new["files"]),
        ]
        old_inputs, new_inputs = _get_inputs(old), _get_inputs(new)
        if stage == "train":
            old_data, new_data = (
                {"data": "+".join(role for role in TRAINING_ROLES if role in inputs)}
                for inputs in (old_inputs, new_inputs)
            )
            descriptions += _describe_settings(old_data, new_data)
        differences = [Difference(text, scope * (stage in SCOPED_STAGES)) for text in descriptions]
        for role in sorted(old_inputs.keys() & new_inputs.keys()):
            input_scope = _get_input_scope(stage, role, scope)
            differences += self._compare_inputs(
                old_inputs[role], new_inputs[role], stage, input_scope
            )
        return list(dict.fromkeys(differences))

    def _compare_inputs(
        self, old_digest: str, new_digest: str, consumer_stage: str, scope: str
    ) -> list[Difference]:
        """Several results may have written an input. The shortest explanation is returned."""
        if old_digest == new_digest:
            return []
        old_keys = self._find_producers(old_digest, consumer_stage)
        new_keys = self._find_producers(new_digest, consumer_stage)
        new_keys = [key for key in new_keys if key in self._current_keys] or new_keys
        if not old_keys or not new_keys:
            return [Difference(f"an input of {consumer_stage} that is no longer stored", scope)]
        if explanations := [
            self.find_differences(old_key, new_key, scope)
            for old_key in old_keys
            for new_key in new_keys
            if _get_origin(self._recipes[old_key]) == _get_origin(self._recipes[new_key])
        ]:
            return min(explanations, key=len)
        old, new = self._recipes[old_keys[0]], self._recipes[new_keys[0]]
        if role := OPTIONAL_STAGE_INPUTS.get(old["stage"]):
            descriptions = _describe_settings(old["settings"], {})
            old_digest = old["inputs"][role]
        elif role := OPTIONAL_STAGE_INPUTS.get(new["stage"]):
            descriptions = _describe_settings({}, new["settings"])
            new_digest = new["inputs"][role]
        else:
            return [
                Difference(f"model: {_describe_origin(old)} (now {_describe_origin(new)})", scope)
            ]
        differences = [Difference(text, scope) for text in descriptions]
        return differences + self._compare_inputs(old_digest, new_digest, consumer_stage, scope)

    def _find_producers(self, digest: str, consumer_stage: str) -> list[str]:
        """Return the keys with an entry `digest` that can precede the consumer, nearest first."""
        stages = [*CLEANING_STAGES, consumer_stage]
        earlier_stages = stages[: stages.index(consumer_stage)]

        def can_precede(recipe: dict[str, Any]) -> bool:
            if recipe["stage"] in CLEANING_STAGES:
                return recipe["stage"] in earlier_stages
            return recipe["stage"] != "evaluate" and digest not in recipe["inputs"].values()

        ranks = {stage: index for index, stage in enumerate(earlier_stages, 1)}
        keys = (key for key in self._producers[digest] if can_precede(self._recipes[key]))
        return sorted(keys, key=lambda key: -ranks.get(self._recipes[key]["stage"], 0))


def _get_inputs(recipe: dict[str, Any]) -> dict[str, str]:
    """`evaluate` has either a model or the translation that one has given."""
    inputs = recipe["inputs"].items()
    return {
        "model" if role == "given" else role: digest
        for role, digest in inputs
        if role not in IGNORED_ROLES
    }


def _get_input_scope(stage: str, role: str, scope: str) -> str:
    if stage in ("evaluate", "translate", "gate"):
        return ""
    if stage == "screen" or role == "teacher" or role.startswith("member "):
        return role
    if role in ("start", "model"):
        return "the base model"
    if role == "dev" or role.startswith(("held out ", "excluded ")):
        return "a dev or test set"
    if role.startswith("scores "):
        return role.replace("scores", "the filter", 1)
    return scope if stage in SCOPED_STAGES - {"train"} else ""


def _describe_settings(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    old_values, new_values = dict(flatten_settings(old)), dict(flatten_settings(new))
    for name in sorted((old_values.keys() | new_values.keys()) - {"pair"}):
        old_value, new_value = old_values.get(name), new_values.get(name)
        is_implied = (name in old_values) != (name in new_values) and _IMPLIED_SETTING.match(name)
        # `train` has the vocabulary settings too.
        if old_value != new_value and not is_implied and not name.startswith("units."):
            values = f"{_format_value(old_value)} (now {_format_value(new_value)})"
            yield redact_urls(f"{_SECTION_PREFIX.sub('', name)}: {values}")


def _describe_files(old: dict[str, str], new: dict[str, str]) -> Iterator[str]:
    for role in sorted(old.keys() | new.keys()):
        if old.get(role) != new.get(role):
            name = "files" if re.fullmatch(r"file \d+", role) else role.removeprefix("file ")
            is_shared = role in old and role in new
            yield f"{name}: {'other content' if is_shared else 'used' if role in old else 'unused'}"


def _get_origin(recipe: dict[str, Any]) -> str:
    """Only results of the same origin have comparable settings."""
    return "fine-tuned" if "start" in recipe["inputs"] else f"from the rule {recipe['stage']}"


def _describe_origin(recipe: dict[str, Any]) -> str:
    settings = recipe["settings"]
    name = settings.get("command") or settings.get("name")
    return redact_urls(name or _get_origin(recipe))


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else "unset" if value is None else json.dumps(value)

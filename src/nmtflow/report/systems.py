"""The evaluated systems of a language pair, with their scores and translations."""

from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Any, Self

import pandas as pd

from nmtflow.corpus.annotations import strip_features
from nmtflow.corpus.stored_corpus import read_pairs
from nmtflow.utils.files import read_json, read_lines

SIGNIFICANCE_LEVEL = 0.05
MIN_DEV_FRACTION = 0.2
"""A scored set counts as a dev set if at least this fraction of its sources is in one."""
COLORS = """#1f6fd0 #e0730b #16936b #c43d77 #7a55c7 #8a6d1c #1295ad #c8372d #64748b #6c9a12
#17357a #d98bd0 #d9b310 #0b4f3a""".split()
_INTEGER_COLUMNS = ("parameters", "threads", "overlap", "numbers", "terms", "tags")
_ARCHITECTURE_NAMES = {"lstm": "LSTM", "transformer": "Transformer"}
_KIND_LABELS = {
    "baseline": "unedited drafts",
    "fused": "shallow fusion",
    "quantized": "quantized to int8",
    "reverse": "reverse direction",
}


@dataclass(frozen=True)
class ScoredSystem:
    """One evaluated system. The fields from `name` to `facts` are keys of the stage's settings."""

    name: str
    kind: str
    data: str
    parent: str | None
    """The name of the baseline system in the significance test."""
    facts: dict[str, Any]
    scores: dict[str, dict[str, Any]]
    """The contents of scores.json, by test set."""
    history: dict[str, Any] | None = None
    config_path: str | None = None
    """None for a system that the config only implies, such as a post-editor's drafts."""
    color: str = COLORS[0]

    @property
    def model_directory(self) -> str | None:
        """The published model, relative to the pair's directory."""
        has_directory = self.config_path and not self.facts.get("external")
        return f"models/{self.name}" if has_directory else None

    @property
    def kind_label(self) -> str:
        if self.facts.get("external"):
            return "external command"
        if "pruned" in self.facts:
            retraining = "retrained" if self.facts.get("retrained") else "not retrained"
            return f"{100 * self.facts['pruned']:g}% pruned, {retraining}"
        if self.kind in ("teacher", "reverse") and not self.history:
            return "pretrained"
        return _KIND_LABELS.get(self.kind, self.kind)

    @property
    def example_counts(self) -> dict[str, int] | None:
        return self.history.get("examples") if self.history else None

    @property
    def is_measured(self) -> bool:
        """Whether the system has both a speed and a size."""
        return bool(self.get_metric("lines_per_second") and self.get_metric("megabytes"))

    @property
    def is_pruning_point(self) -> bool:
        """Whether this is only a point on a pruning curve, with no saved model."""
        return "pruned" in self.facts and not self.config_path

    def get_metric(self, name: str) -> Any:
        """Return the value of `name` on the first test set, for constants such as model size."""
        return next(iter(self.scores.values())).get(name)

    def get_significance(self, test_set: str, metric: str = "bleu") -> str:
        """Return `better` or `worse` if the difference from `parent` is significant, else `same`.

        Return an empty string if there was no significance test.
        """
        scores = self.scores[test_set]
        if f"{metric}_p" not in scores:
            return ""
        if scores[f"{metric}_p"] >= SIGNIFICANCE_LEVEL:
            return "same"
        return "better" if (scores[f"{metric}_delta"] > 0) != (metric == "ter") else "worse"


@dataclass(frozen=True)
class SystemComparison:
    files: dict[str, Path]
    """The inputs of the rule `report`, by role."""
    systems: list[ScoredSystem]

    @classmethod
    def from_files(
        cls, files: dict[str, Path], rows: list[dict[str, Any]], config_paths: dict[str, str]
    ) -> Self:
        """`rows` are the stage's setting `systems`. `config_paths` are by system name."""
        names = sorted((row["name"] for row in rows), key=lambda name: name not in config_paths)
        colors = dict(zip(names, cycle(COLORS)))
        systems = []
        for row in rows:
            name, history_path = row["name"], files.get(f"history/{row['name']}")
            scores = {
                test_set: read_json(files[f"evaluate.{name}@{test_set}/scores.json"])
                for test_set in row["tests"]
            }
            system = ScoredSystem(
                **{key: value for key, value in row.items() if key != "tests"},
                scores=scores,
                history=read_json(history_path) if history_path else None,
                config_path=config_paths.get(name),
                color=colors[name],
            )
            systems.append(system)
        return cls(files, systems)

    @cached_property
    def systems_by_name(self) -> dict[str, ScoredSystem]:
        return {system.name: system for system in self.systems}

    @property
    def test_sets(self) -> list[str]:
        return list(
            dict.fromkeys(test_set for system in self.systems for test_set in system.scores)
        )

    @property
    def reversed_test_sets(self) -> list[str]:
        return [
            test_set
            for system in self.systems
            if system.kind == "reverse"
            for test_set in system.scores
        ]

    def get_systems(self, test_set: str) -> list[ScoredSystem]:
        return [system for system in self.systems if test_set in system.scores]

    def has_metric(self, metric: str, test_set: str) -> bool:
        return any(metric in system.scores[test_set] for system in self.get_systems(test_set))

    def read_sources(self, test_set: str) -> list[str]:
        return [source for source, _ in read_pairs(self.files[f"test/{test_set}"])]

    def read_references(self, test_set: str) -> list[list[str]]:
        """Return one list of lines per reference set, as the systems were scored against."""
        pairs = read_pairs(self.files[f"test/{test_set}"])
        references = [[strip_features(target) for _, target in pairs]]
        if path := self.files.get(f"references/{test_set}"):
            references += map(
                list, zip(*(row.split("\t") for row in read_lines(path)), strict=True)
            )
        return references

    def read_translations(self, system: ScoredSystem, test_set: str) -> list[str]:
        return list(read_lines(self.files[f"evaluate.{system.name}@{test_set}/translation.txt"]))

    def is_dev_set(self, test_set: str, system: ScoredSystem) -> bool:
        """Return whether `test_set` has the lines of the pair's dev set or of `system`'s own."""
        return not self._dev_roles[test_set].isdisjoint({"dev", f"dev/{system.name}"})

    def is_any_dev_set(self, test_set: str) -> bool:
        return any(self.is_dev_set(test_set, system) for system in self.get_systems(test_set))

    @cached_property
    def _dev_roles(self) -> dict[str, set[str]]:
        """For each scored set, the roles of the dev sets that contain MIN_DEV_FRACTION of it."""
        dev_sources = {
            role: {source for source, _ in read_pairs(path)}
            for role, path in self.files.items()
            if role.partition("/")[0] == "dev"
        }
        roles = {}
        for test_set in self.test_sets:
            sources = set(self.read_sources(test_set))
            roles[test_set] = {
                role
                for role in dev_sources
                if len(sources & dev_sources[role]) >= MIN_DEV_FRACTION * len(sources)
            }
        return roles

    def format_architecture(self, system: ScoredSystem) -> str:
        """Return the type and size of the network, or "" if this project did not define it."""
        settings = system.history["settings"] if system.history else {}
        if name := _ARCHITECTURE_NAMES.get(settings.get("architecture", "")):
            layers = f"{settings['encoder_layers']}+{settings['decoder_layers']}"
            return f"{name} {layers} × {settings['width']}"
        if system.parent and system.kind in ("pruned", "quantized", "fused"):
            return self.format_architecture(self.systems_by_name[system.parent])
        return ""

    def build_score_table(self, overlap_counts: dict[str, int]) -> pd.DataFrame:
        """Return the contents of scores.tsv: one row per test set and system."""
        table = pd.DataFrame(
            {"model": system.name, "test_set": test_set}
            | system.scores[test_set]
            | {"kind": system.kind, "data": system.data, "overlap": overlap_counts.get(test_set)}
            | {"compared_with": system.parent if "bleu_delta" in system.scores[test_set] else None}
            for test_set in self.test_sets
            for system in self.get_systems(test_set)
        )
        table = table.astype({name: "Int64" for name in _INTEGER_COLUMNS if name in table})
        return table[sorted(table.columns, key=lambda column: column.endswith("signature"))]

    def get_pruning_curves(self) -> dict[str, list[ScoredSystem]]:
        """Return each unpruned system followed by its pruned descendants, in order of sparsity."""
        curves: dict[str, list[ScoredSystem]] = {}
        pruned_systems = [system for system in self.systems if "pruned" in system.facts]
        for system in sorted(pruned_systems, key=lambda system: system.facts["pruned"]):
            root = system
            while "pruned" in root.facts and root.parent:
                root = self.systems_by_name[root.parent]
            curves.setdefault(root.name, [root]).append(system)
        return curves

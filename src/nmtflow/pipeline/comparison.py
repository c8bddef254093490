"""A pair's stored evaluations, each compared with the one of the current config."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from nmtflow.corpus.annotations import strip_features
from nmtflow.corpus.stored_corpus import read_pairs
from nmtflow.evaluation.metrics import Lines, Scores, create_bleu_test
from nmtflow.pipeline.job_states import JobState
from nmtflow.pipeline.lineage import Difference, Lineage
from nmtflow.stage_cache.store import MANIFEST_NAME, Manifest, Store, compute_cache_key
from nmtflow.utils.files import read_json, read_lines
from nmtflow.utils.parallel import count_available_cores, map_in_parallel

UNKNOWN_NAME = "?"


@dataclass(frozen=True)
class StoredEvaluation:
    key: str
    model: str
    test_set: str
    timestamp: float
    scores: dict[str, Any]
    is_current: bool
    baseline: "StoredEvaluation | None" = None
    """The current result of the same model or, if the config has none, of the most similar one."""
    differences: list[Difference] = field(default_factory=list)
    significance: Scores = field(default_factory=dict)
    """BLEU's `delta` and `p` against `baseline`. Empty if the test set has changed since."""


class StoreComparison:
    """Reads only, so it works during a run. `states` are the jobs of the current config."""

    def __init__(self, store: Store, states: Mapping[str, JobState]) -> None:
        self._store = store
        manifests = {key: store.read_manifest(key) for key in store.list_keys()}
        self._manifests = {key: manifest for key, manifest in manifests.items() if manifest}
        self._current_keys = {
            name: key for name, state in states.items() if (key := self._find_current_key(state))
        }
        self._lineage = Lineage(self._manifests, set(self._current_keys.values()))
        self._get_bleu_test = cache(self._create_bleu_test)

    def list_evaluations(self) -> list[StoredEvaluation]:
        """Return them by test set and model: the current one, and then the newest first."""
        evaluations = sorted(
            self._iter_evaluations(),
            key=lambda item: (item.test_set, item.model, not item.is_current, -item.timestamp),
        )
        current = [evaluation for evaluation in evaluations if evaluation.is_current]
        # A model is evaluated again whenever the one that the report compares it with changes.
        distinct: dict[object, StoredEvaluation] = {}
        for evaluation in (self._add_baseline(item, current) for item in evaluations):
            manifest = self._manifests[evaluation.key]
            content = manifest["entries"]["translation.txt"], *_get_test_digests(manifest)
            identity = evaluation.model, evaluation.test_set, content, *evaluation.differences
            distinct.setdefault(identity, evaluation)
        evaluations = list(distinct.values())
        results = map_in_parallel(self._test_significance, evaluations, count_available_cores())
        return [
            replace(evaluation, significance=significance)
            for evaluation, significance in zip(evaluations, results, strict=True)
        ]

    def _find_current_key(self, state: JobState) -> str | None:
        """A job that has yet to run with the current config keeps the result of its last run."""
        if state.slot and state.manifest:
            return state.slot.key
        key_inputs = self._store.read_last_key_inputs(state.job.name)
        return compute_cache_key(key_inputs) if key_inputs else None

    def _iter_evaluations(self) -> Iterator[StoredEvaluation]:
        subjects = self._find_subjects()
        for key, manifest in self._manifests.items():
            is_evaluation = manifest["recipe"]["stage"] == "evaluate"
            if is_evaluation and not self._store.find_damaged_entries(key, manifest):
                directory = self._store.get_result_directory(key)
                timestamp = (directory / MANIFEST_NAME).stat().st_mtime
                scores = read_json(directory / "scores.json")
                for subject in subjects[key] or [f"{UNKNOWN_NAME}@{UNKNOWN_NAME}"]:
                    model, _, test_set = subject.partition("@")
                    is_current = self._current_keys.get(f"evaluate.{subject}") == key
                    yield StoredEvaluation(key, model, test_set, timestamp, scores, is_current)

    def _find_subjects(self) -> defaultdict[str, set[str]]:
        """Return each key's `<model>@<test set>`, from the links and the reports that name it."""
        subjects: defaultdict[str, set[str]] = defaultdict(set)
        for name, key in self._current_keys.items():
            subjects[key].add(name.partition(".")[2])
        for path in self._store.pair_directory.glob("stages/evaluate/*/*/scores.json"):
            subjects[path.resolve().parent.name].add(path.parts[-3])
        reported_subjects = defaultdict(set)
        for manifest in self._manifests.values():
            for role, digest in manifest["recipe"]["inputs"].items():
                if match := re.fullmatch(r"evaluate\.(.+)/scores\.json", role):
                    reported_subjects[digest].add(match[1])
        for key, manifest in self._manifests.items():
            subjects[key] |= reported_subjects[manifest["entries"].get("scores.json")]
        return subjects

    def _add_baseline(
        self, evaluation: StoredEvaluation, current: list[StoredEvaluation]
    ) -> StoredEvaluation:
        if evaluation.is_current:
            return evaluation
        subject = evaluation.model, evaluation.test_set
        candidates = [item for item in current if (item.model, item.test_set) == subject] or [
            item for item in current if self._has_same_test_set(evaluation, item)
        ]
        comparisons = (
            replace(
                evaluation,
                baseline=baseline,
                differences=self._lineage.find_differences(evaluation.key, baseline.key),
            )
            for baseline in candidates
        )
        return min(comparisons, key=lambda item: len(item.differences), default=evaluation)

    def _has_same_test_set(self, first: StoredEvaluation, second: StoredEvaluation) -> bool:
        return len({_get_test_digests(self._manifests[item.key]) for item in (first, second)}) == 1

    def _test_significance(self, evaluation: StoredEvaluation) -> Scores:
        baseline = evaluation.baseline
        if not baseline or not self._has_same_test_set(evaluation, baseline):
            return {}
        manifest = self._manifests[baseline.key]
        hypotheses, baseline_hypotheses = (
            list(read_lines(self._store.get_result_directory(item.key) / "translation.txt"))
            for item in (evaluation, baseline)
        )
        tokenizer = manifest["recipe"]["settings"]["tokenizer"]
        run_test = self._get_bleu_test(_get_test_digests(manifest), tokenizer)
        return run_test(hypotheses, baseline_hypotheses) if run_test else {}

    def _create_bleu_test(
        self, digests: tuple[str, ...], tokenizer: str
    ) -> Callable[[Lines, Lines], Scores] | None:
        """Return None if the test set or its extra references are no longer stored."""
        paths = {
            digest: path
            for key, producer in self._manifests.items()
            for entry, digest in producer["entries"].items()
            if digest in digests
            and self._store.digests.hash_if_present(path := self._store.root / key / entry)
            == digest
        }
        if paths.keys() != set(digests):
            return None
        references = [[strip_features(target) for _, target in read_pairs(paths[digests[0]])]]
        for digest in digests[1:]:
            rows = (row.split("\t") for row in read_lines(paths[digest]))
            references += map(list, zip(*rows, strict=True))
        return create_bleu_test(references, tokenizer)


def _get_test_digests(manifest: Manifest) -> tuple[str, ...]:
    inputs = manifest["recipe"]["inputs"]
    return tuple(inputs[role] for role in ("test", "references") if role in inputs)

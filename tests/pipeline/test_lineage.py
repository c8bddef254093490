import pytest

from nmtflow.pipeline.lineage import Difference, Lineage
from nmtflow.stage_cache.digests import hash_json


def add_experiment(manifests, max_length=150, duplicates="near", min_score=None, dropout=0.1):
    """Add the results from `clean` to a student's evaluation, and return their keys."""
    keys = []

    def add_result(stage, settings, inputs, digest=None):
        keys.append(hash_json([stage, settings, inputs]))
        recipe = {"stage": stage, "settings": settings, "files": {}, "inputs": inputs}
        manifests[keys[-1]] = {"recipe": recipe, "entries": {"output": digest or keys[-1]}}
        return digest or keys[-1]

    corpus = add_result("clean", {"clean": {"max_length": max_length}}, {})
    unchanged = corpus if duplicates == "keep" else None
    corpus = add_result("dedup", {"duplicates": duplicates}, {"corpus": corpus}, unchanged)
    if min_score is not None:
        inputs = {"corpus": corpus, "scores a": add_result("score", {}, {"corpus": corpus})}
        corpus = add_result(
            "threshold", {"min_score": min_score}, inputs, None if min_score else corpus
        )
    corpus = add_result("mix", {}, {"news": add_result("screen", {}, {"news": corpus}, corpus)})
    teacher = add_result("train", {"model": {"dropout": dropout}}, {"R": corpus})
    translations = add_result("merge", {}, {"corpus": corpus, "teacher": teacher})
    student = add_result("train", {"model": {"dropout": 0}}, {"A": translations})
    add_result("evaluate", {}, {"model": student, "baseline": teacher})
    return keys


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"dropout": 0.3}, {}, ("dropout: 0.3 (now 0.1)", "teacher")),
        ({"max_length": 80}, {}, ("clean.max_length: 80 (now 150)", "news")),
        ({"duplicates": "keep"}, {}, ("duplicates: keep (now near)", "news")),
        ({"min_score": 0.5}, {}, ("min_score: 0.5 (now unset)", "news")),
        ({}, {"min_score": 0.5}, ("min_score: unset (now 0.5)", "news")),
        ({"min_score": 0}, {"min_score": 0.5}, ("min_score: 0 (now 0.5)", "news")),
        (
            {"min_score": 0, "max_length": 80},
            {"min_score": 0},
            ("clean.max_length: 80 (now 150)", "news"),
        ),
    ],
)
def test_only_the_changed_setting_is_named(old, new, expected):
    manifests = {}
    old_keys, new_keys = add_experiment(manifests, **old), add_experiment(manifests, **new)
    differences = Lineage(manifests, new_keys).find_differences(old_keys[-1], new_keys[-1])
    assert differences == [Difference(*expected)]


def test_deleted_upstream_result_is_reported():
    manifests = {}
    old_keys, new_keys = add_experiment(manifests, dropout=0.3), add_experiment(manifests)
    del manifests[old_keys[-2]]
    (difference,) = Lineage(manifests, new_keys).find_differences(old_keys[-1], new_keys[-1])
    assert "no longer stored" in difference.description

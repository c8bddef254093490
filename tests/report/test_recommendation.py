import pytest
from report_inputs import NO_COSTS, write_comparison

from nmtflow.corpus.synthetic import generate_synthetic_pairs
from nmtflow.evaluation.metrics import compute_chrf_p_value, compute_scores
from nmtflow.report.recommendation import build_summary
from nmtflow.report.significance import describe_significance

NEWS = generate_synthetic_pairs("test", "en", "de")[:30]
DEV = generate_synthetic_pairs("dev", "en", "de")[:30]
CHRF_LOSS = {"chrf": 28, "chrf_delta": -2, "chrf_p": 0.01}


def describe_model(dev_bleu=None, kind="student", **scores):
    return {"kind": kind, "history": {"dev_bleu": dev_bleu}, "scores": scores}


@pytest.fixture
def summarize(tmp_path):
    def summarize_systems(sets=None, **systems):
        systems = {"teacher": describe_model(30, "teacher")} | systems
        return build_summary(write_comparison(tmp_path, sets or {"news": NEWS}, systems, DEV))

    return summarize_systems


@pytest.mark.parametrize(
    ("candidate", "expected_name"),
    [
        (describe_model(29.5, lines_per_second=300), "other"),
        (describe_model(28.0, lines_per_second=300, bleu=40), "teacher"),
        (describe_model(29.5, lines_per_second=110), "teacher"),
        (describe_model(29.5, megabytes=40), "other"),
        (describe_model(bleu=35), "other"),
        (describe_model(60, "adapted") | {"data": "domain"}, "teacher"),
        (describe_model(60, "adapted") | {"data": "R"}, "other"),
        (describe_model(29.5, lines_per_second=300, **CHRF_LOSS | {"chrf_p": 0.2}), "other"),
    ],
)
def test_fastest_model_within_dev_bleu_tolerance_is_recommended(
    summarize, candidate, expected_name
):
    assert summarize(other=candidate)["model"] == expected_name


@pytest.mark.parametrize(
    ("candidate", "expected_name", "expected_phrase"),
    [
        (describe_model(29.5, lines_per_second=300, **CHRF_LOSS), "teacher", "other is faster"),
        (describe_model(30.2, **CHRF_LOSS), "teacher", "other has the highest BLEU, but"),
        (describe_model(35, **CHRF_LOSS), "other", "However,"),
    ],
)
def test_significant_chrf_loss_is_stated_and_outweighs_a_small_bleu_difference(
    summarize, candidate, expected_name, expected_phrase
):
    summary = summarize(other=candidate)
    assert summary["model"] == expected_name
    assert expected_phrase in summary["reason"]
    assert "chrF on news is significantly lower than that of teacher, by 2.0" in summary["reason"]


@pytest.mark.parametrize(("truncated_count", "expected_name"), [(30, "slow"), (1, "fast")])
def test_chrf_is_tested_between_two_students(summarize, truncated_count, expected_name):
    fast = describe_model(39.5, chrf=39, lines_per_second=300)
    fast["translate"] = lambda index, text: text[:-9] if index < truncated_count else text
    assert summarize(slow=describe_model(40, chrf=40), fast=fast)["model"] == expected_name


def test_chrf_p_value_equals_that_of_the_scores():
    references = [[target for _, target in NEWS]]
    hypotheses, baseline = ([text[step::step] for text in references[0]] for step in (2, 3))
    hypotheses[3:] = baseline[3:]
    expected = compute_scores(hypotheses, references, "de", baseline)["chrf_p"]
    assert 0.001 < compute_chrf_p_value(hypotheses, baseline, references) == expected


@pytest.mark.parametrize(
    ("facts", "teacher_bleu", "expected_name"),
    [({}, 40, "teacher"), ({}, 30.5, "student"), ({"external": True}, 40, "student")],
)
def test_unmeasured_teacher_is_recommended_only_if_it_is_better_and_can_be_loaded(
    summarize, facts, teacher_bleu, expected_name
):
    teacher = {"facts": facts, "scores": NO_COSTS | {"bleu": teacher_bleu}}
    summary = summarize(teacher=teacher, student=describe_model(30))
    assert (summary["model"], summary["folder"]) == (expected_name, f"models/{expected_name}")


@pytest.mark.parametrize("dev_copy", [DEV, DEV[::-2], NEWS + DEV], ids=["all", "part", "union"])
def test_headline_score_is_never_from_the_dev_set(summarize, dev_copy):
    assert summarize({"a": dev_copy, "news": NEWS + DEV[:1]})["test_set"] == "news"
    summary = summarize({"a": dev_copy})
    assert [summary[key] for key in ("test_set", "bleu", "chrf", "megabytes")] == [None] * 3 + [100]


@pytest.mark.parametrize(
    ("kind", "deltas", "p_values", "expected_outcome"),
    [
        ("student", (-0.1, -1, 0), (0.4, 0.01, 1), "worse"),
        ("student", (1, -1, 0), (0.01, 0.01, 1), "mixed"),
        ("student", (1, 1, 1), (0.01, 0.4, 0.01), "better"),
        ("post-editor", (1, 1, -1), (0.01, 0.01, 0.01), "better"),
        ("post-editor", (1, 1, -1), (0.01, 0.01, 0.2), "same"),
        ("post-editor", (1, 1, 1), (0.01, 0.01, 0.01), "mixed"),
        ("post-editor", (-1, -1, 1), (0.2, 0.2, 0.01), "worse"),
    ],
)
def test_outcome_combines_bleu_and_chrf_and_for_a_post_editor_ter(
    tmp_path, kind, deltas, p_values, expected_outcome
):
    scores = {}
    for metric, delta, p_value in zip(("bleu", "chrf", "ter"), deltas, p_values, strict=True):
        scores |= {f"{metric}_delta": delta, f"{metric}_p": p_value}
    systems = {"teacher": {}, "other": {"kind": kind, "scores": scores}}
    comparison = write_comparison(tmp_path, {"news": NEWS, "val": DEV}, systems, DEV)
    ((_, [(outcome, phrase)]),) = describe_significance(comparison)
    assert outcome == expected_outcome
    assert "on news" in phrase and "chrF" in phrase

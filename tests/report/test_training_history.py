import pytest
from report_inputs import build_history

from nmtflow.report.training_history import TrainingHistory

IMPROVING = (20, 9, 7, 6), (10, 22, 27, 30)
FLAT = (20, 6, 6.05, 6.02), (10, 30, 29.8, 30)
EARLY_STOPPING = {"epochs": 20}


@pytest.mark.parametrize(
    ("curves", "settings", "values", "expected_reason"),
    [
        (IMPROVING, {}, {}, "the limit teacher.epochs = 4."),
        (IMPROVING, {"epochs": 9, "max_steps": 400}, {}, "the limit teacher.max_steps = 400."),
        (IMPROVING, {"max_steps": 400}, {}, "teacher.max_steps = 400 and teacher.epochs = 4."),
        (IMPROVING, {"max_steps": 400}, {"further": {}}, "the limit teacher.steps = 400."),
        (FLAT, EARLY_STOPPING, {}, "stopped early, after 2 validations"),
    ],
)
def test_stop_reason_names_the_setting(curves, settings, values, expected_reason):
    history = TrainingHistory(build_history(*curves, settings, **values), "teacher")
    assert expected_reason in history.describe_stop_reason()


@pytest.mark.parametrize(
    ("curves", "settings", "expected_trend", "expected_phrase"),
    [
        (IMPROVING, {}, "improving", "Raise students.small.epochs."),
        (((20, 6, 6.3, 6.6), (10, 22, 27, 30)), {}, "improving", "BLEU changed by +3.0"),
        (((90, 60, 40, 30), (0, 0, 0, 0)), {}, "improving", "perplexity by -25%"),
        (FLAT, {"schedule": "linear"}, "converged", "decayed to zero"),
        (FLAT, EARLY_STOPPING, "converged", "has converged"),
        (((20, 6, 7, 9), (10, 30, 29, 28)), {}, "overfitting", "after epoch 2, dev perplexity rose by 50%"),
        (((20,), (10,)), {}, "unknown", "only one validation"),
        (((), ()), {}, "unknown", "Set students.small.dev"),
    ],
)  # fmt: skip
def test_advice_follows_the_last_validations(curves, settings, expected_trend, expected_phrase):
    advice = TrainingHistory(build_history(*curves, settings), "students.small").build_advice()
    assert advice.trend == expected_trend
    assert expected_phrase in advice.explanation


def test_training_without_a_dev_set_has_a_loss_curve():
    values = build_history((), (), cumulative_losses=[[1, 400, 100], [2, 700, 200]])
    assert TrainingHistory(values, "adapted.a").list_training_losses() == [(1, 4), (2, 3)]
    released_values = build_history((), (), loss_sum=700, loss_tokens=200)
    assert TrainingHistory(released_values, "adapted.a").list_training_losses() == [(3, 3.5)]

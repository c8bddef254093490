"""The outcomes of the paired significance tests between systems."""

from collections.abc import Iterator

from nmtflow.evaluation.metrics import compute_chrf_p_value
from nmtflow.report.systems import SIGNIFICANCE_LEVEL, ScoredSystem, SystemComparison

_METRIC_NAMES = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER"}
_OUTCOME_PHRASES = {
    "better": "better than {}",
    "worse": "worse than {}",
    "same": "not significantly different from {}",
    "mixed": "better than {} in one metric and worse in another",
}


def describe_significance(
    comparison: SystemComparison,
) -> Iterator[tuple[ScoredSystem, list[tuple[str, str]]]]:
    """Yield each system with one (outcome, description) per test set that has a paired test.

    Dev sets are omitted.
    """
    for system in comparison.systems:
        outcomes = [
            _describe_outcome(system, test_set)
            for test_set in system.scores
            if system.get_significance(test_set) and not comparison.is_dev_set(test_set, system)
        ]
        if outcomes and not system.is_pruning_point:
            yield system, outcomes


def describe_chrf_loss(
    comparison: SystemComparison, system: ScoredSystem, baseline: ScoredSystem
) -> str:
    """Describe the first significant chrF loss of `system` on a test set, or return ""."""
    for test_set, scores in system.scores.items():
        if test_set not in baseline.scores:
            continue
        loss = baseline.scores[test_set]["chrf"] - scores["chrf"]
        if (
            loss > 0
            and _get_chrf_p_value(comparison, system, baseline, test_set) < SIGNIFICANCE_LEVEL
        ):
            return (
                f"its chrF on {test_set} is significantly lower than that of {baseline.name}, "
                f"by {loss:.{1 if loss >= 0.1 else 2}f}"
            )
    return ""


def _get_chrf_p_value(
    comparison: SystemComparison, system: ScoredSystem, baseline: ScoredSystem, test_set: str
) -> float:
    """Return the p-value of the difference. The `evaluate` stage tests only against a parent."""
    for child, parent in ((system, baseline), (baseline, system)):
        if child.parent == parent.name and "chrf_p" in child.scores[test_set]:
            return float(child.scores[test_set]["chrf_p"])
    return compute_chrf_p_value(
        comparison.read_translations(system, test_set),
        comparison.read_translations(baseline, test_set),
        comparison.read_references(test_set),
    )


def _describe_outcome(system: ScoredSystem, test_set: str) -> tuple[str, str]:
    is_post_editor = system.kind == "post-editor"
    metrics = ("bleu", "chrf", "ter") if is_post_editor else ("bleu", "chrf")
    outcomes = {metric: system.get_significance(test_set, metric) for metric in metrics}
    directions = {"better", "worse"}.intersection(outcomes.values())
    outcome = "mixed" if len(directions) > 1 else next(iter(directions), "same")
    # TER measures the remaining edits. A post-editor is better only if BLEU and TER agree.
    if is_post_editor and outcome == "better" and "same" in (outcomes["bleu"], outcomes["ter"]):
        outcome = "same"
    differences = ", ".join(
        f"{system.scores[test_set][f'{metric}_delta']:+z.1f}\u00a0{_METRIC_NAMES[metric]}"
        + "*" * (outcomes[metric] in directions)
        for metric in metrics
    )
    phrase = _OUTCOME_PHRASES[outcome].format(system.parent)
    return outcome, f"{phrase} on {test_set} ({differences})"

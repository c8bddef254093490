"""Selection of the recommended model, and the summary at the top of the report."""

import math
from statistics import fmean
from typing import Any

from nmtflow.report.significance import describe_chrf_loss
from nmtflow.report.systems import ScoredSystem, SystemComparison

GENERAL_PURPOSE_KINDS = {"teacher", "student", "pruned", "quantized"}
"""System kinds that are tuned on the pair's own dev set, and are therefore interchangeable."""
BLEU_TOLERANCE = 1.0
"""The maximum BLEU loss that is accepted for a faster or smaller model."""
MIN_RELEVANT_RATIO = 1.2
"""Below this ratio, a speed difference may be noise and a size difference is negligible."""
_QUALITY_METRICS = ("bleu", "bleu_ci", "chrf")
_COST_METRICS = ("lines_per_second", "device", "megabytes", "parameters")


def build_summary(comparison: SystemComparison) -> dict[str, Any]:
    """Return the recommended model and its scores, for the top of the report and for the index.

    `test_set` and the quality metrics are None if the model was scored only on dev sets.
    """
    system, reason = recommend_system(comparison)
    test_set = next(
        (name for name in system.scores if not comparison.is_dev_set(name, system)), None
    )
    return {
        "model": system.name,
        "folder": system.model_directory,
        "reason": reason,
        "test_set": test_set,
        **{name: test_set and system.scores[test_set].get(name) for name in _QUALITY_METRICS},
        **{
            name: system.scores[test_set].get(name) if test_set else system.get_metric(name)
            for name in _COST_METRICS
        },
    }


def recommend_system(comparison: SystemComparison) -> tuple[ScoredSystem, str]:
    """Return the recommended system and the reason.

    The models within BLEU_TOLERANCE of the best are acceptable, unless their chrF is significantly
    lower than the highest among them. Prefer the fastest acceptable model, then the smallest.
    """
    candidates = _list_candidates(comparison)
    if len(candidates) == 1:
        return candidates[0], ""
    bleu_by_name, dataset_name = _get_selection_bleu(candidates)
    candidates.sort(key=lambda model: -bleu_by_name[model.name])
    best = candidates[0]
    min_bleu = bleu_by_name[best.name] - BLEU_TOLERANCE
    acceptable = [model for model in candidates if bleu_by_name[model.name] >= min_bleu]
    chrf_by_name = _average_test_scores(candidates, "chrf")
    chrf_baseline = max(acceptable, key=lambda model: chrf_by_name[model.name])
    selected, remarks = _select_cheapest_model(acceptable), []
    while loss := describe_chrf_loss(comparison, selected, chrf_baseline):
        advantage = "has the highest BLEU" if selected is best else "is faster or smaller"
        remarks.append(f"{selected.name} {advantage}, but {loss}.")
        acceptable.remove(selected)
        selected = _select_cheapest_model(acceptable)
    highest_chrf_model = max(candidates, key=lambda model: chrf_by_name[model.name])
    if loss := describe_chrf_loss(comparison, selected, highest_chrf_model):
        remarks.insert(0, f"However, {loss}.")
    if selected is best:
        reason = f"It has the highest BLEU on {dataset_name}."
    else:
        bleu_loss = max(0.1, bleu_by_name[best.name] - bleu_by_name[selected.name])
        reason = f"It is within {bleu_loss:.1f} BLEU of {best.name} on {dataset_name}"
        reason += f"{_format_cost_ratios(selected, best)}."
    return selected, " ".join([reason, *remarks])


def _list_candidates(comparison: SystemComparison) -> list[ScoredSystem]:
    """Return the general-purpose models that `translate` can load, or else only the teacher."""

    def is_general_purpose(system: ScoredSystem) -> bool:
        is_tuned_on_reference = (system.kind, system.data) == ("adapted", "R")
        return (system.kind in GENERAL_PURPOSE_KINDS or is_tuned_on_reference) and (
            not system.parent or is_general_purpose(comparison.systems_by_name[system.parent])
        )

    systems = comparison.systems
    models = [system for system in systems if system.model_directory and is_general_purpose(system)]
    return models or systems[:1]


def _select_cheapest_model(models: list[ScoredSystem]) -> ScoredSystem:
    """Return the first of the smallest of the fastest `models`. Unmeasured ones count as worst."""
    speeds = [model.get_metric("lines_per_second") or 0 for model in models]
    fastest = [
        model
        for model, speed in zip(models, speeds, strict=True)
        if speed * MIN_RELEVANT_RATIO >= max(speeds)
    ]
    sizes = [model.get_metric("megabytes") or math.inf for model in fastest]
    return next(
        model
        for model, size in zip(fastest, sizes, strict=True)
        if size <= min(sizes) * MIN_RELEVANT_RATIO
    )


def _format_cost_ratios(model: ScoredSystem, baseline: ScoredSystem) -> str:
    templates = {"lines_per_second": "{:.1f} times its speed", "megabytes": "{:.0%} of its size"}
    ratios = [
        template.format(model.get_metric(name) / baseline.get_metric(name))
        for name, template in templates.items()
        if model.get_metric(name) and baseline.get_metric(name)
    ]
    return f", at {' and '.join(ratios)}" if ratios else ""


def _get_selection_bleu(candidates: list[ScoredSystem]) -> tuple[dict[str, float], str]:
    """Return the BLEU by system name, and the name of the data that it was measured on.

    Dev BLEU is used if every candidate has it, so that selection does not bias the test scores.
    """
    dev_bleu: dict[str, Any] = {
        system.name: (system.history or {}).get("dev_bleu") for system in candidates
    }
    if None not in dev_bleu.values():
        return dev_bleu, "the dev set"
    return _average_test_scores(candidates, "bleu"), " and ".join(_list_common_sets(candidates))


def _average_test_scores(systems: list[ScoredSystem], metric: str) -> dict[str, float]:
    test_sets = _list_common_sets(systems)
    return {
        system.name: fmean(system.scores[test_set][metric] for test_set in test_sets)
        for system in systems
    }


def _list_common_sets(systems: list[ScoredSystem]) -> list[str]:
    return [name for name in systems[0].scores if all(name in system.scores for system in systems)]

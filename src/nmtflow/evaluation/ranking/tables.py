"""Aggregation of ranked triplets into Tables 10 and 11 of Crego et al. (2016)."""

from collections import Counter
from collections.abc import Iterator
from itertools import permutations

from nmtflow.evaluation.ranking import ERROR_CATEGORIES, ERROR_SEVERITIES
from nmtflow.evaluation.ranking.sheet_reader import Judgement

TableRow = list[str | int]


def iter_preference_rows(triplets: list[list[Judgement]], systems: list[str]) -> Iterator[TableRow]:
    """Yield a header and one row per ordered pair of `systems`.

    The preference is wins minus losses, as a percentage of the triplets that contain both systems.
    """
    outcomes = Counter(
        (first.system, second.system, (first.rank < second.rank) - (first.rank > second.rank))
        for triplet in triplets
        for first, second in permutations(triplet, 2)
    )
    yield ["system", "against", "preference", "better", "same", "worse"]
    for system, opponent in permutations(systems, 2):
        better, same, worse = (outcomes[system, opponent, outcome] for outcome in (1, 0, -1))
        if total := better + same + worse:
            yield [system, opponent, f"{100 * (better - worse) / total:+.1f}", better, same, worse]


def iter_error_count_rows(
    triplets: list[list[Judgement]], systems: list[str]
) -> Iterator[TableRow]:
    """Yield the table of error counts by category and severity; no rows if no error is marked."""
    errors = {system: Counter[tuple[str, str]]() for system in systems}
    judgement_counts = Counter(judgement.system for triplet in triplets for judgement in triplet)
    for triplet in triplets:
        for judgement in triplet:
            errors[judgement.system] += judgement.errors
    if not any(errors.values()):
        return
    yield ["category", "severity", *systems]
    for error_type in (
        (category, severity) for category in ERROR_CATEGORIES for severity in ERROR_SEVERITIES
    ):
        yield [*error_type, *(counts[error_type] for counts in errors.values())]
    for severity in ERROR_SEVERITIES:
        totals = (
            sum(counts[error_category, severity] for error_category in ERROR_CATEGORIES)
            for counts in errors.values()
        )
        yield ["total", severity, *totals]
    yield ["total", "both", *(counts.total() for counts in errors.values())]
    yield ["translations judged", "", *(judgement_counts[system] for system in systems)]

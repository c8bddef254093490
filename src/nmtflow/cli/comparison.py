"""Print a pair's stored results, with their scores and the settings that differ."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby

from nmtflow.cli.launcher import load_rules
from nmtflow.config.experiment import ExperimentConfig
from nmtflow.pipeline.comparison import StoreComparison, StoredEvaluation
from nmtflow.pipeline.job_states import resolve_jobs

SCORE_TITLES = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER", "comet": "COMET"}
SCORE_TITLES |= {"lines_per_second": "Lines/s"}
LEGEND = (
    "Delta and p are of BLEU against the current result, by paired bootstrap resampling. "
    "* marks p < 0.05."
)


def print_comparison(experiment: ExperimentConfig, targets: Sequence[str]) -> None:
    pairs, run = experiment.select_pairs(list(targets)), load_rules(experiment)
    has_earlier_results = False
    for pair in pairs:
        graph = run.load_graph(pair)
        states = resolve_jobs(graph.store, graph.pair_jobs.jobs.values())
        evaluations = [
            evaluation
            for evaluation in StoreComparison(graph.store, states).list_evaluations()
            if not targets or pair in targets or f"{pair}/{evaluation.model}" in targets
        ]
        if not evaluations:
            print(f"{pair} has no scores yet. `nmtflow run {pair}` computes them.\n")
        pending_jobs = {name for name, state in states.items() if not state.is_done}
        for test_set, group in groupby(evaluations, lambda evaluation: evaluation.test_set):
            print(f"{pair}, test set {test_set}")
            print(*_format_table(list(group), pending_jobs), "", sep="\n")
        has_earlier_results |= any(not evaluation.is_current for evaluation in evaluations)
    if has_earlier_results:
        print(LEGEND)
    else:
        print("No earlier result is stored. After a change, one is kept until `nmtflow gc`.")


def _format_table(evaluations: list[StoredEvaluation], pending_jobs: set[str]) -> Iterator[str]:
    names = [name for name in SCORE_TITLES if any(name in item.scores for item in evaluations)]
    rows = [["Model", "Date", *map(SCORE_TITLES.__getitem__, names), "Delta", "p ", "Settings"]]
    for evaluation in evaluations:
        date = datetime.fromtimestamp(evaluation.timestamp).strftime("%Y-%m-%d %H:%M")
        scores = (evaluation.scores.get(name) for name in names)
        cells = [evaluation.model, date, *("" if x is None else f"{x:.2f}" for x in scores)]
        delta, p_value = (evaluation.significance.get(name) for name in ("delta", "p"))
        cells.append("" if delta is None else f"{delta:+z.2f}")
        cells.append("" if p_value is None else f"{p_value:.3f}{' *'[float(p_value) < 0.05]}")
        for note in _describe_evaluation(evaluation, pending_jobs):
            rows.append([*cells, note])
            cells = [""] * len(cells)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for model, date, *numbers, note in rows:
        aligned_numbers = map(str.rjust, numbers, widths[2:])
        yield "  ".join(["", model.ljust(widths[0]), date.ljust(widths[1]), *aligned_numbers, note])


def _describe_evaluation(evaluation: StoredEvaluation, pending_jobs: set[str]) -> Iterable[str]:
    if evaluation.is_current:
        is_pending = f"evaluate.{evaluation.model}@{evaluation.test_set}" in pending_jobs
        return ["current, as of the last run" if is_pending else "current"]
    if not (baseline := evaluation.baseline):
        return ["the config has no result on this test set"]
    notes = [f"compared with {baseline.model}"] * (baseline.model != evaluation.model)
    notes += ["the test set has changed"] * (not evaluation.significance)
    scopes = defaultdict(list)
    for description, scope in evaluation.differences:
        scopes[description].append(scope)
    for description, names in scopes.items():
        if any(names):
            description += f" in {', '.join(name or evaluation.model for name in names)}"
        notes.append(" ".join(description.split()))
    return notes or ["the same settings, computed at another time"]

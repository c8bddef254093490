"""The report's charts. Each `plot_*` function returns an SVG image as a data URL."""

import base64
import io
from collections import Counter
from collections.abc import Iterable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from nmtflow.evaluation.simplification import SimplificationAnalysis
from nmtflow.report.systems import ScoredSystem
from nmtflow.report.training_history import TrainingHistory

REFERENCE_COLOR, AUTOMATIC_COLOR, TRAINING_COLOR = "#94a3b8", "#1f6fd0", "#566374"
MAX_LENGTH_DIFFERENCE, MAX_CROSSINGS = 10, 8
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nmtflow",
    "text.parse_math": False,
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Segoe UI", "Helvetica", "Arial"],
    "axes.titlesize": 10,
    "axes.formatter.useoffset": False,
    "text.color": "#1c2633",
    "axes.edgecolor": "#c5cdd8",
    "axes.labelcolor": "#566374",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#dfe4ea",
    "xtick.color": "#566374",
    "ytick.color": "#566374",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
}
_METADATA = {"Date": None, "Creator": None}
matplotlib.rcParams.update(_STYLE)


def plot_learning_curves(systems: Iterable[ScoredSystem], metric: str) -> str:
    label = {"bleu": "Dev BLEU (greedy)", "perplexity": "Dev perplexity"}[metric]
    axes = _create_axes("Training time, minutes", label)
    for system in systems:
        validations = system.history["validations"] if system.history else []
        minutes = [validation["seconds"] / 60 for validation in validations]
        axes.plot(
            minutes, [validation[metric] for validation in validations], ".-", color=system.color
        )
    axes.set_xlim(left=0)
    low, high = axes.dataLim.intervaly
    if metric == "perplexity" and 10 * low < high:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(NullLocator())
    return _encode_data_url(axes)


def plot_training_history(history: TrainingHistory, color: str) -> str:
    """Plot the training and dev loss by epoch and, beside them, dev BLEU."""
    figure, validations = Figure(figsize=(5, 2.3)), history.validations
    axes = figure.add_axes((0.08, 0.2, 0.46 if validations else 0.89, 0.67))
    axes.set_title("Loss", loc="left")
    axes.plot(*zip(*history.list_training_losses(), strict=True), ".--", color=TRAINING_COLOR)
    if validations:
        axes.plot(*zip(*history.list_dev_losses(), strict=True), ".-", color=color)
        bleu_axes = figure.add_axes((0.64, 0.2, 0.33, 0.67))
        bleu_axes.set_title("Dev BLEU", loc="left")
        for results, style in ((validations, ".-"), (history.list_saved_validations(), "o")):
            epochs, scores = ([result[key] for result in results] for key in ("epoch", "bleu"))
            fill = "none" if style == "o" else color
            bleu_axes.plot(epochs, scores, style, color=color, markersize=7, markerfacecolor=fill)
    axes.legend(
        ["training", "dev"][: len(axes.lines)],
        loc="lower right",
        bbox_to_anchor=(1.05, 0.95),
        ncols=2,
        columnspacing=0.8,
        handletextpad=0.4,
    )
    for panel in figure.axes:
        panel.set(xlabel="Epoch", xlim=(0, 1.05 * panel.dataLim.x1))
        panel.locator_params(nbins=4, steps=[1, 2, 5, 10])
    return _encode_data_url(axes)


def plot_bleu_tradeoff(metric: str, systems: list[ScoredSystem], test_set: str) -> str:
    label = {"lines_per_second": "Lines per second", "megabytes": "Megabytes"}[metric]
    axes = _create_axes(label, f"BLEU on {test_set}")
    for system in systems:
        scores = system.scores[test_set]
        point, interval = (scores[metric], scores["bleu"]), scores.get("bleu_ci")
        axes.errorbar(*point, interval, fmt="o", color=system.color, capsize=3, linewidth=1)
    axes.set_xlim(0, 1.1 * axes.dataLim.x1)
    return _encode_data_url(axes)


def plot_pruning_curves(curves: Iterable[list[ScoredSystem]], test_set: str) -> str:
    axes = _create_axes("Weights pruned, %", f"BLEU on {test_set}")
    for curve in curves:
        line_points = []
        for system in (system for system in curve if test_set in system.scores):
            point = 100 * system.facts.get("pruned", 0), system.scores[test_set]["bleu"]
            if system.facts.get("retrained"):
                axes.plot(*point, "D", color=system.color, zorder=3)
            else:
                line_points.append(point)
        axes.plot(*zip(*line_points, strict=True), "o-", color=curve[0].color)
    return _encode_data_url(axes)


def plot_length_differences(analysis: SimplificationAnalysis) -> str:
    """Plot the length difference histograms (Crego and Senellart, 2016, Figure 1)."""
    axes = _create_axes("Target length minus source length, tokens", "Sentences, %")
    values = range(-MAX_LENGTH_DIFFERENCE, MAX_LENGTH_DIFFERENCE + 1)
    for histograms, offset, color, label in (
        (analysis.reference, -0.2, REFERENCE_COLOR, "reference"),
        (analysis.automatic, 0.2, AUTOMATIC_COLOR, "re-translation"),
    ):
        percentages = _compute_percentages(histograms.length_differences, values)
        axes.bar([value + offset for value in values], percentages, 0.4, color=color, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.legend(handlelength=1)
    return _encode_data_url(axes)


def plot_crossing_differences(analysis: SimplificationAnalysis) -> str:
    """Plot the change in the crossing histogram (Crego and Senellart, 2016, Figure 2)."""
    axes = _create_axes("Crossings of a source token", "Re-translation minus reference, points")
    values = range(MAX_CROSSINGS + 1)
    before, after = (
        _compute_percentages(histograms.crossings, values)
        for histograms in (analysis.reference, analysis.automatic)
    )
    deltas = [new - old for old, new in zip(before, after, strict=True)]
    axes.bar(
        values,
        deltas,
        0.7,
        color=[AUTOMATIC_COLOR if delta > 0 else REFERENCE_COLOR for delta in deltas],
    )
    axes.set_xticks(values, [*map(str, values[:-1]), f"{values[-1]}+"])
    return _encode_data_url(axes)


def _compute_percentages(histogram: Counter[int], values: range) -> list[float]:
    """Return the percentage of `histogram` at each of `values`, clamping to the first and last."""
    counts: Counter[int] = Counter()
    for value, count in histogram.items():
        counts[min(max(value, values[0]), values[-1])] += count
    return [100 * counts[value] / counts.total() for value in values]


def _create_axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(5, 3.3)).add_axes((0.14, 0.15, 0.83, 0.81))
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def _encode_data_url(axes: Axes) -> str:
    buffer = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(buffer, format="svg", metadata=_METADATA, transparent=True)
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()

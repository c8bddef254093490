"""Rendering of a language pair's report as one self-contained HTML page."""

import re
import shlex
from pathlib import PurePath
from typing import Any

from nmtflow.config.names import split_language_pair
from nmtflow.corpus.languages import get_language_name
from nmtflow.report import charts
from nmtflow.report.corpus_statistics import CorpusStatistics
from nmtflow.report.provenance import Provenance
from nmtflow.report.significance import describe_significance
from nmtflow.report.systems import SystemComparison
from nmtflow.report.templating import render_template
from nmtflow.report.training_history import TrainingHistory
from nmtflow.report.translations import encode_test_sets

_EXAMPLE_SENTENCE = re.compile(r"\w[^'\\]{9,59}")
"""Short enough for one line, and without what `echo` would interpret or need escaped."""


def render_page(
    summary: dict[str, Any],
    comparison: SystemComparison,
    corpus_statistics: CorpusStatistics,
    provenance: Provenance,
    pair_directory: PurePath,
    huggingface: dict[str, Any] | None = None,
) -> str:
    """Return the report's HTML.

    `pair_directory` is the published one, absolute or relative to the working directory.
    `huggingface` has the settings `prompt` and `codes` if the teacher is a Hugging Face model.
    """
    language_codes = split_language_pair(summary["pair"])
    languages = [code.replace("_", "-") for code in language_codes]
    recommended = comparison.systems_by_name[summary["model"]]
    example_sources = comparison.read_sources(summary["test_set"] or next(iter(recommended.scores)))
    return render_template(
        "report.html",
        summary=summary,
        comparison=comparison,
        recommended=recommended,
        corpus_statistics=corpus_statistics,
        provenance=provenance,
        charts=charts,
        languages=languages,
        language_names=list(map(get_language_name, language_codes)),
        example_argument=shlex.quote(_select_example_sentence(example_sources)),
        model_argument=summary["folder"] and shlex.quote(str(pair_directory / summary["folder"])),
        translate_options=_format_direction_options(summary["pair"], huggingface)
        if huggingface is not None and recommended.kind == "teacher"
        else "",
        significance=list(describe_significance(comparison)),
        trainings=[
            (system, TrainingHistory(system.history, system.config_path))
            for system in comparison.systems
            if system.history and system.config_path
        ],
        encoded_test_sets=encode_test_sets(comparison, languages),
        simplification=corpus_statistics.compute_simplification(),
    )


def _format_direction_options(pair: str, huggingface: dict[str, Any]) -> str:
    """Return options of `translate`: a model that an earlier release adopted has no direction."""
    options = ["--pair", pair]
    if (prompt := huggingface.get("prompt")) is not None:
        options += ["--prompt", prompt]
    if codes := huggingface.get("codes"):
        options += ["--codes", *codes]
    return shlex.join(options)


def _select_example_sentence(sources: list[str]) -> str:
    sentences = filter(str.isprintable, filter(_EXAMPLE_SENTENCE.fullmatch, sources))
    return next(sentences, "Your text")

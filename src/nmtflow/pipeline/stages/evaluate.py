"""Translate and score one test set."""

import logging
from typing import Any

from nmtflow.corpus.annotations import strip_features
from nmtflow.corpus.stored_corpus import SentencePair, read_pairs
from nmtflow.corpus.terms import read_terms
from nmtflow.evaluation.accuracy import compute_accuracy_metrics
from nmtflow.evaluation.comet import compute_comet_score
from nmtflow.evaluation.metrics import compute_scores
from nmtflow.pipeline.context import StageContext
from nmtflow.utils.files import read_json, read_lines, write_json, write_lines

logger = logging.getLogger(__name__)

MEASUREMENTS_FILE = "measurements.json"
"""Written by `translate` beside a Hugging Face model's translation. Like every timing, it is in no
cache key.
"""


def evaluate_system(context: StageContext) -> None:
    inputs = context.inputs
    pairs = list(read_pairs(inputs["test"]))
    terms = read_terms(inputs["terms"], *context.languages) if "terms" in inputs else None
    if "model" in inputs:
        translations, measurements = _run_model(context, pairs)
    else:
        translations = list(read_lines(inputs["given"]))
        measurements_path = inputs["given"].with_name(MEASUREMENTS_FILE)
        measurements = read_json(measurements_path) if measurements_path.is_file() else {}
    sources = [strip_features(source) for source, _ in pairs]
    references = [[strip_features(target) for _, target in pairs]]
    if "references" in inputs:
        rows = (row.split("\t") for row in read_lines(inputs["references"]))
        references += map(list, zip(*rows, strict=True))
    baseline = list(read_lines(inputs["baseline"])) if "baseline" in inputs else None
    target_language = context.languages[1]
    tokenizer = context.settings["tokenizer"]
    scores = compute_scores(translations, references, target_language, baseline, tokenizer)
    scores |= compute_accuracy_metrics(translations, references, sources, terms)
    if comet_model := context.settings.get("comet"):
        scores["comet"] = compute_comet_score(
            comet_model, sources, translations, references, context.device
        )
    write_lines(context.output_directory / "translation.txt", translations)
    write_json(context.output_directory / "links.json", measurements.get("links", {}))
    write_json(
        context.output_directory / "scores.json", scores | measurements.get("statistics", {})
    )
    logger.info(f"BLEU {scores['bleu']}, chrF {scores['chrf']}, TER {scores['ter']}")


def _run_model(
    context: StageContext, pairs: list[SentencePair]
) -> tuple[list[str], dict[str, Any]]:
    """Return the result of `translate_and_measure`, with the perplexity among the statistics."""
    from nmtflow.models.hardware import configure_torch_process
    from nmtflow.pipeline.measurement import translate_and_measure
    from nmtflow.training.perplexity import compute_perplexity
    from nmtflow.translator import Translator

    model_directory = context.inputs["model"]
    translator = Translator(
        model_directory,
        device=context.device,
        threads=context.threads,
        **context.settings["decode"],
    )
    translations, measurements = translate_and_measure(
        context, translator, [source for source, _ in pairs]
    )
    configure_torch_process(context.threads)
    # With another vocabulary, a Hugging Face model's perplexity would not be comparable.
    if not translator.pretrained_model and (
        perplexity := compute_perplexity(model_directory, pairs, context.device)
    ):
        measurements["statistics"]["perplexity"] = round(perplexity, 2)
    return translations, measurements

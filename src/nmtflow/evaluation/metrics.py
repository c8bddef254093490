"""sacreBLEU's metrics and paired bootstrap test, and the tokenized lowercased BLEU of papers."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import regex
from sacrebleu.metrics.base import Metric
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.significance import PairedTest

from nmtflow.config.names import get_base_language
from nmtflow.evaluation.ter import create_ter_metric
from nmtflow.evaluation.tokenizers import BUILT_IN_TOKENIZERS, select_bleu_tokenizer
from nmtflow.utils.errors import UserError
from nmtflow.utils.parallel import map_in_parallel

Lines = Sequence[str]
Scores = dict[str, float | str]

MAX_RESAMPLES, MIN_RESAMPLES = 1000, 100
MAX_RESAMPLED_LINES = 10_000_000
"""Limit on resamples times lines, since sacreBLEU holds every resample in memory.

A test set of over 10,000 lines gets fewer than MAX_RESAMPLES.
"""
_CASED_WORD = regex.compile(r"[\p{Lu}\p{Ll}]+")


def create_bleu_metric(language: str, references: Sequence[Lines]) -> BLEU:
    """Return the BLEU metric for validation.

    It uses a built-in tokenizer, so that checkpoint selection is independent of installed extras.
    """
    tokenizer = BUILT_IN_TOKENIZERS.get(get_base_language(language), "13a")
    return BLEU(tokenize=tokenizer, references=references, force=True)


def compute_scores(
    hypotheses: Lines,
    references: Sequence[Lines],
    language: str,
    baseline: Lines | None = None,
    tokenizer: str | None = None,
    cores: int = 1,
) -> Scores:
    """Return BLEU, chrF, TER, tokenized BLEU and case accuracy.

    `references` holds one list of lines per reference set, in which a blank line is a missing
    reference. The first three metrics come with `<metric>_signature` and `<metric>_ci`, the
    half-width of the 95% confidence interval. With `baseline`, they also have `<metric>_delta` and
    the p-value `<metric>_p`.
    """
    reference_sets = _mask_missing_references(references)
    evaluate = partial(_evaluate_metric, hypotheses=hypotheses, baseline=baseline)
    metric_functions: dict[str, Callable[[], tuple[float, Scores]]] = {
        "bleu": lambda: evaluate(
            _create_bleu(reference_sets, tokenizer or select_bleu_tokenizer(language))
        ),
        "chrf": lambda: evaluate(CHRF(references=reference_sets)),
        "ter": lambda: evaluate(create_ter_metric(language, reference_sets)),
        "tokenized_bleu": lambda: (
            round(compute_tokenized_bleu(hypotheses, references, language), 2),
            {},
        ),
    }
    results = map_in_parallel(lambda name: metric_functions[name](), metric_functions, cores)
    scores: Scores = {}
    details: Scores = {}
    for name, (value, metric_details) in zip(metric_functions, results, strict=True):
        scores[name] = value
        details |= {f"{name}_{key}": detail for key, detail in metric_details.items()}
    scores["case_accuracy"] = round(compute_case_accuracy(hypotheses, references[0]), 2)
    return scores | details


def compute_chrf_p_value(hypotheses: Lines, baseline: Lines, references: Sequence[Lines]) -> float:
    """Return `chrf_p` of `compute_scores`, or 0 if there are too many lines to resample."""
    metric = CHRF(references=_mask_missing_references(references))
    return float(_evaluate_metric(metric, hypotheses, baseline)[1].get("p", 0))


def _mask_missing_references(references: Sequence[Lines]) -> list[list[Any]]:
    """Replace each blank line by None, sacreBLEU's missing reference, unless all sets lack it.

    sacreBLEU reads an empty string as a reference of length 0, which cancels the brevity penalty.
    """
    has_reference = [any(map(str.strip, lines)) for lines in zip(*references, strict=True)]
    return [
        [
            line if line.strip() or not has_reference[index] else None
            for index, line in enumerate(lines)
        ]
        for lines in references
    ]


def create_bleu_test(
    references: Sequence[Lines], tokenizer: str
) -> Callable[[Lines, Lines], Scores]:
    """Return a function from hypotheses and a baseline to BLEU's `delta` and paired bootstrap `p`.

    Its calls share the references' n-grams and the tokenizer's cache.
    """
    metric = _create_bleu(_mask_missing_references(references), tokenizer)
    return lambda hypotheses, baseline: _evaluate_metric(metric, hypotheses, baseline)[1]


def _create_bleu(references: Sequence[Lines], tokenizer: str) -> BLEU:
    """Return the BLEU metric for test sets, which logs a warning for tokenized hypotheses."""
    try:
        return BLEU(tokenize=tokenizer, references=references)
    except RuntimeError:
        raise UserError(
            f'The {tokenizer} tokenizer requires the mecab extra: pip install ".[mecab]"'
        ) from None


def _evaluate_metric(
    metric: Metric, hypotheses: Lines, baseline: Lines | None
) -> tuple[float, Scores]:
    """Return the corpus score and its details: `ci`, `delta`, `p` and `signature`.

    `ci` and `p` are absent if MAX_RESAMPLED_LINES allows fewer than MIN_RESAMPLES resamples.
    """
    systems = [hypotheses] if baseline is None else [baseline, hypotheses]
    resample_count = min(MAX_RESAMPLES, MAX_RESAMPLED_LINES // len(hypotheses))
    details: Scores = {}
    if resample_count >= MIN_RESAMPLES:
        named_systems = [(str(index), lines) for index, lines in enumerate(systems)]
        table: dict[str, list[Any]] = PairedTest(
            named_systems, {"": metric}, None, "bs", resample_count
        )()[1]
        _, results = table.values()
        details["ci"] = round(float(results[-1].ci), 2)
    else:
        results = [metric.corpus_score(lines, None) for lines in systems]
    if baseline is not None:
        difference = results[1].score - results[0].score
        details["delta"] = round(difference, 2)
        if "ci" in details:
            # sacreBLEU reports a difference of exactly 0 as highly significant.
            details["p"] = round(results[1].p_value, 4) if difference else 1.0
    return round(results[-1].score, 2), details | {"signature": str(metric.get_signature())}


def compute_case_accuracy(hypotheses: Lines, references: Lines) -> float:
    """Return the percentage of case-insensitive word matches that also match in case."""
    exact_count = caseless_count = 0
    for pair in zip(hypotheses, references, strict=True):
        actual, expected = (_CASED_WORD.findall(line) for line in pair)
        exact_count += (Counter(actual) & Counter(expected)).total()
        caseless_count += (
            Counter(map(str.lower, actual)) & Counter(map(str.lower, expected))
        ).total()
    return 100 * exact_count / caseless_count if caseless_count else 100.0


def compute_tokenized_bleu(hypotheses: Lines, references: Sequence[Lines], language: str) -> float:
    """Return BLEU as in Multi30k's scripts: lowercased, Moses-normalized and Moses-tokenized."""
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    language_code = get_base_language(language)
    normalizer, tokenizer = MosesPunctNormalizer(language_code), MosesTokenizer(language_code)

    def preprocess_lines(lines: Lines) -> list[str]:
        normalized_lines = (normalizer.normalize(line.lower()) for line in lines)
        return [tokenizer.tokenize(line, return_str=True) for line in normalized_lines]

    metric = BLEU(
        tokenize=BUILT_IN_TOKENIZERS.get(language_code, "none"), force=True, smooth_method="none"
    )
    reference_sets = _mask_missing_references([*map(preprocess_lines, references)])
    return float(metric.corpus_score(preprocess_lines(hypotheses), reference_sets).score)

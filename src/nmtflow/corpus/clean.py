"""The first cleaning step, applied to each corpus separately: normalize, then filter."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path

from nmtflow.config.data import CleaningConfig
from nmtflow.corpus.annotations import strip_annotations
from nmtflow.corpus.filtered_corpus import (
    FilteredBlock,
    compute_pair_keys,
    format_drop_summary,
    partition_rows,
    write_filtered_blocks,
)
from nmtflow.corpus.filters import PairFilter
from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.language_id import LanguagePrediction, check_languages, predict_languages
from nmtflow.corpus.lengths import CALIBRATION_SIZE
from nmtflow.corpus.normalize import get_moses_punctuation_normalizer, normalize_text
from nmtflow.utils.errors import UserError
from nmtflow.utils.parallel import iter_chunks, map_in_parallel

BLOCK_SIZE = 4000
LanguagePredictions = tuple[list[LanguagePrediction], list[LanguagePrediction]]
"""For the source and for the target, the prediction for each block."""


def clean_corpus(
    corpus_name: str,
    units: Iterable[TranslationUnit],
    language_codes: tuple[str, str],
    settings: CleaningConfig,
    output_directory: Path,
    worker_count: int,
) -> Counter[str]:
    """Write the FilteredCorpus of `units` to `output_directory`; return pair counts by reason."""
    leading_units, units = peek_leading_units(units)
    filters = PairFilter(settings, *language_codes, leading_units)
    counts, predictions = clean_units(
        units, language_codes, settings, filters, output_directory, worker_count
    )
    check_cleaning(corpus_name, language_codes, counts, predictions)
    return counts


def peek_leading_units(
    units: Iterable[TranslationUnit],
) -> tuple[list[TranslationUnit], Iterator[TranslationUnit]]:
    """Return the units on which a PairFilter calibrates, and an iterator over all `units`."""
    iterator = iter(units)
    leading_units = list(islice(iterator, CALIBRATION_SIZE))
    return leading_units, chain(leading_units, iterator)


def clean_units(
    units: Iterable[TranslationUnit],
    language_codes: tuple[str, str],
    settings: CleaningConfig,
    filters: PairFilter,
    output_directory: Path,
    worker_count: int,
    cached_predictions: Mapping[str, LanguagePrediction] = {},
) -> tuple[Counter[str], LanguagePredictions]:
    """Clean a corpus or one chunk of it. Return the counts and predictions for `check_cleaning`."""

    def clean_block(
        columns: list[tuple[str, ...]],
    ) -> tuple[FilteredBlock, list[LanguagePrediction]]:
        sides = [_normalize_lines(columns[side], language_codes[side], settings) for side in (0, 1)]
        drop_reasons = [
            drop_reason or filters.get_drop_reason(source, target)
            for source, target, drop_reason in zip(*sides, columns[2], strict=True)
        ]
        block_predictions = [
            predict_languages(list(map(strip_annotations, lines)), code, cached_predictions)
            for lines, code in zip(sides, language_codes, strict=True)
            if settings.language
        ]
        for prediction in block_predictions:
            for index in prediction.wrong_language_indices:
                drop_reasons[index] = drop_reasons[index] or "language"
        pairs = list(zip(*sides, strict=True))
        keys = compute_pair_keys(
            pair for pair, reason in zip(pairs, drop_reasons, strict=True) if not reason
        )
        return partition_rows(list(map("\t".join, pairs)), drop_reasons, keys), block_predictions

    predictions: LanguagePredictions = ([], [])

    def iter_filtered_blocks() -> Iterator[FilteredBlock]:
        columns = (list(zip(*block, strict=True)) for block in iter_chunks(units, BLOCK_SIZE))
        for filtered_block, block_predictions in map_in_parallel(
            clean_block, columns, worker_count
        ):
            for side, prediction in enumerate(block_predictions):
                predictions[side].append(prediction)
            yield filtered_block

    return write_filtered_blocks(output_directory, iter_filtered_blocks()), predictions


def check_cleaning(
    corpus_name: str,
    language_codes: tuple[str, str],
    counts: Counter[str],
    predictions: LanguagePredictions,
) -> None:
    """Raise UserError if a whole corpus is in other languages, or if no pair was retained."""
    votes: list[Counter[str]] = [Counter(), Counter()]
    for side_votes, side_predictions in zip(votes, predictions, strict=True):
        for prediction in side_predictions:
            side_votes.update(prediction.votes)
    check_languages(corpus_name, language_codes, votes)
    if not counts["kept"]:
        raise UserError(
            f"{corpus_name}: cleaning {format_drop_summary(counts)}. Check its `clean` settings."
        )


def _normalize_lines(lines: Iterable[str], language: str, settings: CleaningConfig) -> list[str]:
    if settings.normalise:
        lines = map(normalize_text, lines)
    return list(
        map(get_moses_punctuation_normalizer(language), lines)
        if settings.moses_punctuation
        else lines
    )

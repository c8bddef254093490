"""Read one corpus, normalize it, and filter its pairs one by one."""

import logging
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from nmtflow.config.data import CleaningConfig
from nmtflow.corpus.clean import (
    LanguagePredictions,
    check_cleaning,
    clean_units,
    peek_leading_units,
)
from nmtflow.corpus.filtered_corpus import FILTERED_FILE_NAMES, format_drop_summary
from nmtflow.corpus.filters import PairFilter
from nmtflow.corpus.formats import TranslationUnit
from nmtflow.corpus.language_id import LanguagePrediction
from nmtflow.corpus.line_file import concatenate_files, iter_lazy_chunks
from nmtflow.pipeline.chunks import compute_chunks, compute_step, sum_counts
from nmtflow.pipeline.context import StageContext
from nmtflow.pipeline.dataset_input import read_input_units
from nmtflow.pipeline.shared_language_id import (
    PREDICTIONS_ENTRY,
    find_stored_predictions,
    list_prediction_file_names,
)
from nmtflow.utils.files import read_json, read_lines, write_json, write_lines

logger = logging.getLogger(__name__)

UNITS_FILE_NAME = "units.tsv.gz"
"""One process writes these files, and xopen's gzip is faster than its zstd."""
PREDICTIONS_FILE_NAME = "predictions.json"


def clean_pairs(context: StageContext) -> None:
    settings = CleaningConfig(**context.settings["clean"])
    leading_units, chunks = _read_unit_chunks(context)
    filters = PairFilter(settings, *context.languages, leading_units)

    def write_chunk(units: Iterable[TranslationUnit], directory: Path) -> None:
        chunk_leading_units, units = peek_leading_units(units)
        file_names = list_prediction_file_names(chunk_leading_units, context.languages)
        cached_predictions = {}
        if "results" in context.labels:
            cached_predictions = find_stored_predictions(
                Path(context.labels["results"]), file_names
            )
        _, predictions = clean_units(
            units,
            context.languages,
            settings,
            filters,
            directory,
            context.threads,
            cached_predictions,
        )
        write_json(
            directory / PREDICTIONS_FILE_NAME, list(zip(file_names, predictions, strict=True))
        )

    if not (directories := compute_chunks(context, chunks, write_chunk)):
        return
    counts = sum_counts(directories, "counts.json")
    predictions: LanguagePredictions = ([], [])
    for directory in directories:
        for side, (file_name, rows) in enumerate(read_json(directory / PREDICTIONS_FILE_NAME)):
            predictions[side].extend(LanguagePrediction(*row) for row in rows)
            write_json(context.output_directory / PREDICTIONS_ENTRY / file_name, rows)
    check_cleaning(context.labels["dataset"], context.languages, counts, predictions)
    for name in FILTERED_FILE_NAMES:
        concatenate_files((path / name for path in directories), context.output_directory / name)
    write_json(context.output_directory / "counts.json", dict(sorted(counts.items())))
    logger.info(format_drop_summary(counts))


def _read_unit_chunks(
    context: StageContext,
) -> tuple[list[TranslationUnit], Iterable[Iterable[TranslationUnit]]]:
    """Return the corpus's leading units, which are the same for every shard, and all its chunks.

    A user's file can only be parsed from its start, so it is split once for all shards.
    """
    index_path = context.checkpoint_directory / "units.json"
    if not index_path.exists():
        leading_units, all_units = peek_leading_units(read_input_units(context))
        chunks = iter_lazy_chunks(all_units)
        if "shard" not in context.labels:
            return leading_units, chunks
        directories = (
            compute_step(context, f"units-{index}", partial(_write_units, units))
            for index, units in enumerate(chunks)
        )
        names = [directory.name for directory in directories]
        context.check_user_files()
        write_json(index_path, names)
    paths = [context.checkpoint_directory / name for name in read_json(index_path)]
    leading_units, _ = peek_leading_units(chain.from_iterable(map(_read_units, paths)))
    return leading_units, map(_read_units, paths)


def _write_units(units: Iterable[TranslationUnit], directory: Path) -> None:
    lines = (f"{unit.source}\t{unit.target}\t{unit.drop_reason}" for unit in units)
    write_lines(directory / UNITS_FILE_NAME, lines)


def _read_units(directory: Path) -> Iterator[TranslationUnit]:
    for line in read_lines(directory / UNITS_FILE_NAME):
        source, target, drop_reason = line.split("\t")
        yield TranslationUnit(source, target, drop_reason)

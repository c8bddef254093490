"""Score or translate with a user's command, in the chunks of a re-translation."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from nmtflow.corpus.annotations import strip_features
from nmtflow.corpus.line_file import concatenate_files
from nmtflow.corpus.stored_corpus import (
    SentencePair,
    StoredCorpus,
    format_pair,
    read_pairs,
    replace_line_breaks,
)
from nmtflow.distillation import chunks
from nmtflow.pipeline.context import StageContext
from nmtflow.utils.files import write_lines
from nmtflow.utils.line_command import LineCommand

logger = logging.getLogger(__name__)

SCORES_FILE_NAME = "scores.txt.zst"
MAX_CHUNKS_PER_PROCESS = 500


def score_pairs(context: StageContext) -> None:
    """Write the command's score of each pair of `corpus`, one per line."""
    _compute_chunks(context, _format_both_sides, _check_score)
    if "shard" not in context.labels:
        directory = context.checkpoint_directory
        chunk_count = len(list(directory.glob("[0-9]*.zst")))
        paths = (chunks.get_chunk_path(directory, index) for index in range(chunk_count))
        concatenate_files(paths, context.output_directory / SCORES_FILE_NAME)


def retranslate_shard(context: StageContext) -> None:
    _compute_chunks(context, _format_source, replace_line_breaks)


def translate_set(context: StageContext) -> None:
    """Translate the sources of `pairs`. A blank line is not sent, and its translation is empty."""
    sources = list(map(_format_source, read_pairs(context.inputs["pairs"])))
    lines = {number: source for number, source in enumerate(sources, 1) if source.strip()}
    outputs = iter(_create_command(context).map_lines(lines, replace_line_breaks))
    translations = (next(outputs) if source.strip() else "" for source in sources)
    write_lines(context.output_directory / "translation.txt", translations)


def _compute_chunks(
    context: StageContext,
    format_line: Callable[[SentencePair], str],
    parse_line: Callable[[str], str],
) -> None:
    """Save the command's output for this job's missing chunks of `corpus`.

    A skipped line shows only once the command has exited, so no chunk is saved before that. The
    first process gets one chunk, and each later one as many as take `checkpoint_seconds`.
    """
    shard_index, shard_count = context.labels.get("shard", (0, 1))
    if shard_index < 0:
        return
    command, directory = _create_command(context), context.checkpoint_directory
    corpus = StoredCorpus(context.inputs["corpus"])  # A FilteredCorpus has the same file of pairs.
    missing_chunks = chunks.iter_missing_chunks(corpus, directory, shard_index, shard_count)
    chunk_count = 1
    while batch := dict(islice(missing_chunks, chunk_count)):
        start_time = time.monotonic()
        lines = {
            number: format_line(pair)
            for index, pairs in batch.items()
            for number, pair in enumerate(pairs, index * chunks.CHUNK_SIZE + 1)
        }
        outputs = iter(command.map_lines(lines, parse_line))
        context.check_user_files()
        for index, pairs in batch.items():
            write_lines(chunks.get_chunk_path(directory, index), islice(outputs, len(pairs)))
        context.record_progress()
        seconds = time.monotonic() - start_time
        logger.info(f"saved up to line {max(lines):,}, at {len(lines) / seconds:,.1f} lines/s")
        affordable_count = len(batch) * context.checkpoint_seconds / seconds
        chunk_count = max(1, round(min(affordable_count, MAX_CHUNKS_PER_PROCESS)))


def _create_command(context: StageContext) -> LineCommand:
    directory, input_name = context.labels["working_directory"], context.labels["input_name"]
    return LineCommand(context.settings["command"], Path(directory or ""), input_name)


def _format_source(pair: SentencePair) -> str:
    return replace_line_breaks(strip_features(pair[0]))


def _format_both_sides(pair: SentencePair) -> str:
    return format_pair((strip_features(pair[0]), strip_features(pair[1])))


def _check_score(line: str) -> str:
    with suppress(ValueError):
        if not math.isnan(score := float(line)):
            return repr(score)
    raise ValueError("is not a number")

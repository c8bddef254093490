"""Drop the pairs whose scores are outside the limits of a score filter."""

import logging
from collections import Counter
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtflow.corpus.filtered_corpus import (
    DROPPED_FILE_NAME,
    FilteredCorpus,
    drop_pairs,
    format_drop_summary,
)
from nmtflow.corpus.stored_corpus import StoredCorpus, format_pair
from nmtflow.pipeline.context import StageContext
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_lines, write_json, write_lines

logger = logging.getLogger(__name__)

DropMasks = dict[str, NDArray[np.bool_]]


def apply_score_limits(context: StageContext) -> None:
    """A pair that several filters drop is counted under the first of their names."""
    settings, corpus_directory = context.settings, context.inputs["corpus"]
    is_translated = "distill" in settings
    drop_masks = {
        name: _find_pairs_outside_limits(name, context.inputs[f"scores {name}"], **limits)
        for name, limits in sorted(
            settings["distill" if is_translated else "clean"]["score_filters"].items()
        )
    }
    if is_translated:
        counts = _drop_translations(
            StoredCorpus(corpus_directory), drop_masks, context.output_directory
        )
    else:
        counts = drop_pairs(FilteredCorpus(corpus_directory), drop_masks, context.output_directory)
    logger.info(format_drop_summary(counts))


def _find_pairs_outside_limits(
    name: str, scores_path: Path, min_score: float = -np.inf, max_score: float = np.inf
) -> NDArray[np.bool_]:
    scores = np.fromiter(map(float, read_lines(scores_path)), np.float64)
    if len(scores):
        quantiles = np.quantile(scores, [0, 0.1, 0.5, 0.9, 1], method="lower")
        summary = "minimum {:.4g}, 10% {:.4g}, median {:.4g}, 90% {:.4g}, maximum {:.4g}"
        logger.info(f"scores of {name}: {summary.format(*quantiles)}")
    return (scores < min_score) | (scores > max_score)


def _drop_translations(
    corpus: StoredCorpus, drop_masks: DropMasks, output_directory: Path
) -> Counter[str]:
    """Write the same files as `drop_pairs`, with repeat counts in place of hash keys."""
    reasons = ["kept", *drop_masks]
    indices = np.select(list(drop_masks.values()), list(np.arange(1, len(reasons), dtype=np.uint8)))
    is_retained = indices == 0
    if not is_retained.any():
        raise UserError(
            f"distill.score_filters drops all {len(corpus):,} pairs. Choose the limits of "
            f"{' and '.join(drop_masks)} from the score distribution in the log."
        )
    StoredCorpus(output_directory / "kept").save_pairs(
        compress(corpus.iter_pairs(), is_retained), corpus.load_repeats()[is_retained]
    )
    dropped_rows = (
        f"{reasons[index]}\t{format_pair(pair)}"
        for index, pair in zip(indices.data, corpus.iter_pairs(), strict=True)
        if index
    )
    write_lines(output_directory / DROPPED_FILE_NAME, dropped_rows)
    counts = +Counter(dict(zip(reasons, np.bincount(indices).tolist(), strict=False)))
    write_json(output_directory / "counts.json", dict(sorted(counts.items())))
    return counts

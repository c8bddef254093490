"""Drop the pairs that are not translations of each other."""

import logging
from pathlib import Path

import numpy as np

from nmtflow.alignment.score_filter import drop_misaligned_pairs, score_corpora
from nmtflow.corpus.filtered_corpus import FilteredCorpus, format_drop_summary
from nmtflow.corpus.line_file import list_chunks
from nmtflow.pipeline.chunks import compute_chunks
from nmtflow.pipeline.context import StageContext

logger = logging.getLogger(__name__)


def filter_by_alignment_score(context: StageContext) -> None:
    min_scores = context.settings["min_alignment_score"]
    corpora = {name: FilteredCorpus(context.inputs[name]) for name in sorted(min_scores)}
    # The largest corpus is first, so that smaller ones are scored with its lexicon.
    corpora = dict(sorted(corpora.items(), key=lambda item: -len(item[1])))
    is_scored = any(min_score is not None for min_score in min_scores.values())

    def write_chunk(rows: range, directory: Path) -> None:
        scores = (
            score_corpora(corpora.values(), rows, context.threads)
            if is_scored
            else np.zeros(len(rows), np.float32)
        )
        np.save(directory / "scores.npy", scores)

    sizes = list(map(len, corpora.values()))
    if not (directories := compute_chunks(context, list_chunks(sum(sizes)), write_chunk)):
        return
    scores = np.concatenate([np.load(directory / "scores.npy") for directory in directories])
    for name, corpus_scores in zip(corpora, np.split(scores, np.cumsum(sizes[:-1])), strict=True):
        directory = context.output_directory / "dropped" / name
        counts = drop_misaligned_pairs(corpora[name], corpus_scores, min_scores[name], directory)
        # A separate manifest entry, so that the mix's cache key depends only on the retained pairs.
        (directory / "kept").rename(context.output_directory / f"kept.{name}")
        logger.info(f"{name}: {format_drop_summary(counts)}")

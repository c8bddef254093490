"""Split a dev or test set off the cleaned corpora."""

import logging

from nmtflow.config.data import HoldoutConfig
from nmtflow.corpus.dedup import select_holdout_pairs
from nmtflow.corpus.filtered_corpus import FilteredCorpus
from nmtflow.corpus.stored_corpus import write_pairs
from nmtflow.pipeline.context import StageContext

logger = logging.getLogger(__name__)


def split_holdout_set(context: StageContext) -> None:
    corpora = [FilteredCorpus(context.inputs[name]) for name in sorted(context.inputs)]
    settings = HoldoutConfig(**context.settings["holdout"])
    pairs = select_holdout_pairs(corpora, context.settings["set"], settings)
    write_pairs(context.output_directory / "pairs.tsv", pairs)
    logger.info(f"{len(pairs):,} pairs")

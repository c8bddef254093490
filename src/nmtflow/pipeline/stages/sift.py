"""Drop the translations with the lowest alignment scores."""

import logging
from itertools import compress

from nmtflow.alignment.quantile_filter import find_lowest_scoring_pairs
from nmtflow.corpus.stored_corpus import StoredCorpus, write_pairs
from nmtflow.pipeline.context import StageContext

logger = logging.getLogger(__name__)


def drop_worst_translations(context: StageContext) -> None:
    corpus = StoredCorpus(context.inputs["corpus"])
    reference_corpus = StoredCorpus(context.inputs["reference"])
    drop_fraction = context.settings["distill"]["drop_worst"]
    drop_mask = find_lowest_scoring_pairs(corpus, reference_corpus, drop_fraction, context.threads)
    retained_mask = ~drop_mask
    retained_pairs = compress(corpus.iter_pairs(), retained_mask)
    output_corpus = StoredCorpus(context.output_directory / "corpus")
    output_corpus.save_pairs(retained_pairs, corpus.load_repeats()[retained_mask])
    dropped_pairs = compress(corpus.iter_pairs(), drop_mask)
    write_pairs(context.output_directory / "dropped.tsv.gz", dropped_pairs)
    logger.info(f"kept {retained_mask.sum():,} of {len(corpus):,} pairs")

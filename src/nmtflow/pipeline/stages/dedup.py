"""Drop duplicates, and pairs that overlap with a dev or test set."""

import logging
from functools import partial

from nmtflow.corpus.dedup import (
    find_duplicates,
    find_overlap,
    find_source_overlap,
    read_held_out_keys,
)
from nmtflow.corpus.filtered_corpus import FilteredCorpus, drop_pairs, format_drop_summary
from nmtflow.pipeline.context import StageContext

logger = logging.getLogger(__name__)


def deduplicate_pairs(context: StageContext) -> None:
    corpus = FilteredCorpus(context.inputs["corpus"])
    held_out_paths = context.list_inputs("held out")
    drop_masks = {}
    # The dev set is the first held-out set, and an automatic test set is the second.
    for set_name, path in zip(("dev", "test"), held_out_paths, strict=False):
        if set_name in context.settings["holdout"]:
            find_sources = partial(find_source_overlap, other_keys=read_held_out_keys([path]))
            drop_masks[f"set aside for {set_name}"] = corpus.map_keys(find_sources)
    held_out_keys = read_held_out_keys(held_out_paths)
    drop_masks["in dev or test"] = corpus.map_keys(partial(find_overlap, other_keys=held_out_keys))
    drop_masks["duplicate"] = find_duplicates(corpus, context.settings["duplicates"])
    counts_by_reason = drop_pairs(corpus, drop_masks, context.output_directory)
    logger.info(format_drop_summary(counts_by_reason))

"""Join sources and drafts into a post-editor's input."""

import logging
from collections.abc import Iterator
from itertools import compress

import numpy as np

from nmtflow.corpus.annotations import strip_features
from nmtflow.corpus.dedup import compute_held_out_keys, find_overlap, read_held_out_keys
from nmtflow.corpus.stored_corpus import SentencePair, StoredCorpus, read_pairs, write_pairs
from nmtflow.corpus.triples import PostEditTriple, read_triples
from nmtflow.pipeline.context import StageContext
from nmtflow.post_editing.post_editor import build_editor_input
from nmtflow.utils.errors import UserError
from nmtflow.utils.files import read_lines, write_lines
from nmtflow.utils.parallel import iter_chunks

logger = logging.getLogger(__name__)


def join_set_drafts(context: StageContext) -> None:
    """Write a dev or test set as editor examples, as (source, reference) pairs and as drafts."""
    output_directory = context.output_directory
    write_pairs(output_directory / "joined.tsv", _iter_examples(context))
    write_pairs(output_directory / "pairs.tsv", _iter_reference_pairs(context))
    write_lines(
        output_directory / "drafts.txt", (triple.draft for triple in _read_triples(context))
    )


def join_training_drafts(context: StageContext) -> None:
    """Write the editor's training corpus. Triples that overlap a dev or test set are dropped."""
    if "corpus" in context.inputs:
        repeats = StoredCorpus(context.inputs["corpus"]).load_repeats()
    else:
        held_out_paths = context.list_inputs("held out") + context.list_inputs("excluded")
        held_out_keys = read_held_out_keys(held_out_paths)
        chunks = iter_chunks(_iter_reference_pairs(context), 10_000)
        keys = np.concatenate([compute_held_out_keys(chunk) for chunk in chunks])
        overlap_mask = find_overlap(keys, held_out_keys)
        repeats = (~overlap_mask).astype(np.int32)
        logger.info(f"kept {repeats.sum():,} of {len(repeats):,} lines; the rest is in dev or test")
        if not repeats.any():
            raise UserError(f"{context.inputs['pe']} has no line that is not in dev or test.")
    examples = compress(_iter_examples(context), repeats)
    StoredCorpus(context.output_directory / "corpus").save_pairs(examples, repeats[repeats > 0])


def _iter_examples(context: StageContext) -> Iterator[SentencePair]:
    for source, draft, reference in _read_triples(context):
        yield build_editor_input(source, draft, context.settings["multi_source"]), reference


def _iter_reference_pairs(context: StageContext) -> Iterator[SentencePair]:
    return ((triple.source, triple.reference) for triple in _read_triples(context))


def _read_triples(context: StageContext) -> Iterator[PostEditTriple]:
    """Read the user's three files, or pairs and a model's translation of them."""
    inputs = context.inputs
    if "pe" in inputs:
        return read_triples(inputs, *context.languages)
    if "corpus" in inputs:
        pairs = StoredCorpus(inputs["corpus"]).iter_pairs()
        drafts: Iterator[str] = (draft for _, draft in StoredCorpus(inputs["drafted"]).iter_pairs())
    else:
        pairs = read_pairs(inputs["pairs"])
        drafts = read_lines(inputs["drafts"])
    return (
        PostEditTriple(strip_features(source), strip_features(draft), strip_features(reference))
        for (source, reference), draft in zip(pairs, drafts, strict=True)
    )

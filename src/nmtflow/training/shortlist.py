"""Learn a lexical shortlist from the word alignments of the training examples."""

from collections.abc import Iterator, Sequence

import numpy as np

from nmtflow.data.dataset import ExampleArrays
from nmtflow.text.processor import TextProcessor
from nmtflow.text.shortlist import Shortlist
from nmtflow.utils.arrays import IntArray

COMMON_TOKEN_COUNT = 1024
"""The number of most frequent target ids that are candidates for every sentence."""
MAX_CANDIDATES_PER_SOURCE_ID = 48
MAX_SAMPLED_TOKENS = 30_000_000
"""The limit on target tokens sampled from each dataset, at a constant stride."""
MIN_VOCABULARY_SIZE = 3000
EXAMPLES_PER_CHUNK = 1 << 13


def learn_shortlist(
    text_processor: TextProcessor, datasets: Sequence[ExampleArrays]
) -> Shortlist | None:
    """Return the shortlist, or None if the vocabulary is too small for it to save time."""
    vocabulary, vocabulary_size = text_processor.vocabulary, len(text_processor.vocabulary.pieces)
    if vocabulary.target_size < MIN_VOCABULARY_SIZE:
        return None
    target_counts, chunk_link_counts = np.zeros(vocabulary_size, np.int64), []
    for source_ids, target_ids, all_target_ids in (
        chunk for dataset in datasets for chunk in _iter_alignment_links(dataset)
    ):
        target_counts += np.bincount(all_target_ids, minlength=vocabulary_size)
        chunk_link_counts.append(np.unique_counts(source_ids * vocabulary_size + target_ids))
    link_keys, link_counts = map(np.concatenate, zip(*chunk_link_counts, strict=True))
    unique_keys, inverse_indices = np.unique_inverse(link_keys)
    source_ids, target_ids = np.divmod(unique_keys, vocabulary_size)
    special_ids = np.arange(text_processor.special_token_count)
    target_counts[special_ids] = target_counts.max() + 1
    common_ids = np.argsort(-target_counts[: vocabulary.target_size], kind="stable")[
        :COMMON_TOKEN_COUNT
    ]
    is_rare = ~np.isin(target_ids, common_ids)
    order = np.lexsort((-np.bincount(inverse_indices, link_counts)[is_rare], source_ids[is_rare]))
    source_ids, target_ids = source_ids[is_rare][order], target_ids[is_rare][order]
    is_top_candidate = (
        np.arange(len(source_ids)) - np.searchsorted(source_ids, source_ids)
        < MAX_CANDIDATES_PER_SOURCE_ID
    )
    identity_ids = np.arange(vocabulary.target_size)
    return Shortlist.from_id_pairs(
        np.concatenate([special_ids, common_ids]),
        np.concatenate([source_ids[is_top_candidate], identity_ids]),
        np.concatenate([target_ids[is_top_candidate], identity_ids]),
        vocabulary_size,
    )


def _iter_alignment_links(dataset: ExampleArrays) -> Iterator[tuple[IntArray, IntArray, IntArray]]:
    """Yield (aligned source ids, aligned target ids, all target ids) for each dataset chunk."""
    stride = -(-len(dataset.target) // MAX_SAMPLED_TOKENS)
    chunk_offsets, chunk_size = np.zeros(2, np.int64), EXAMPLES_PER_CHUNK * stride
    for chunk_start in range(0, len(dataset.examples), chunk_size):
        lengths = dataset.examples[chunk_start : chunk_start + chunk_size, :2]
        end_offsets = chunk_offsets + np.cumsum(lengths, 0, np.int64)
        token_indices = np.arange(
            -(-chunk_offsets[1] // stride) * stride, end_offsets[-1, 1], stride
        )
        chunk_offsets = end_offsets[-1]
        example_indices = np.searchsorted(end_offsets[:, 1], token_indices, "right")
        target_rows = dataset.target[token_indices].astype(np.int64)
        span_starts = (
            end_offsets[example_indices, 0] - lengths[example_indices, 0] + target_rows[:, -2]
        )
        span_lengths = target_rows[:, -1] - target_rows[:, -2]
        source_indices = np.repeat(
            span_starts - np.cumsum(span_lengths) + span_lengths, span_lengths
        ) + np.arange(span_lengths.sum())
        yield (
            dataset.source[source_indices, 0].astype(np.int64),
            np.repeat(target_rows[:, 0], span_lengths),
            target_rows[:, 0],
        )

"""Duplicate detection, overlap with dev and test sets, and holdout splitting."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtflow.config.data import HoldoutConfig
from nmtflow.corpus.filtered_corpus import (
    EXACT_COLUMN,
    SOURCE_COLUMN,
    TARGET_COLUMN,
    FilteredCorpus,
    PairKeys,
    compute_near_duplicate_keys,
    compute_pair_keys,
)
from nmtflow.corpus.normalize import normalize_text
from nmtflow.corpus.stored_corpus import SentencePair, parse_pair, read_pairs
from nmtflow.utils.errors import UserError

Mask = NDArray[np.bool_]

PARTITION_SIZE = 1 << 19
"""The mean number of hashes that are sorted at a time, up to MAX_PARTITION_COUNT partitions."""
MAX_PARTITION_COUNT = 255


def find_first_indices(hashes: NDArray[np.uint64]) -> NDArray[np.unsignedinteger]:
    """Return, for each hash, the index of its first occurrence."""
    partition_count = min(len(hashes) // PARTITION_SIZE + 1, MAX_PARTITION_COUNT)
    partitions = np.empty(len(hashes), np.uint8)
    np.remainder(hashes, np.uint64(partition_count), out=partitions, casting="unsafe")
    first_indices = np.empty(len(hashes), np.min_scalar_type(len(hashes)))
    for partition in range(partition_count):
        indices = np.flatnonzero(partitions == partition)
        _, first, inverse = np.unique(hashes[indices], return_index=True, return_inverse=True)
        first_indices[indices] = indices[first][inverse]
    return first_indices


def get_duplicate_mask(first_indices: NDArray[np.unsignedinteger]) -> Mask:
    return np.asarray(first_indices != np.arange(len(first_indices), dtype=first_indices.dtype))


def find_duplicates(corpus: FilteredCorpus, mode: str) -> Mask:
    """Return a mask of the pairs that duplicate an earlier pair. `mode` is near, exact or keep."""
    if mode == "keep":
        return np.zeros(len(corpus), np.bool_)
    get_hashes = compute_near_duplicate_keys if mode == "near" else get_exact_hashes
    return get_duplicate_mask(find_first_indices(corpus.map_keys(get_hashes)))


def get_exact_hashes(keys: PairKeys) -> NDArray[np.uint64]:
    return keys[:, EXACT_COLUMN]


def compute_held_out_keys(pairs: Iterable[SentencePair]) -> PairKeys:
    return compute_pair_keys(
        (normalize_text(source), normalize_text(target)) for source, target in pairs
    )


def read_held_out_keys(paths: Iterable[Path]) -> PairKeys:
    return compute_held_out_keys(pair for path in paths for pair in read_pairs(path))


def find_overlap(keys: PairKeys, other_keys: PairKeys) -> Mask:
    """Return a mask of the pairs that share a side with `other_keys`, ignoring case and spacing."""
    side_masks = [
        np.isin(keys[:, side], other_keys[:, side]) for side in (SOURCE_COLUMN, TARGET_COLUMN)
    ]
    return np.logical_or(*side_masks)


def find_source_overlap(keys: PairKeys, other_keys: PairKeys) -> Mask:
    return np.isin(keys[:, SOURCE_COLUMN], other_keys[:, SOURCE_COLUMN])


def get_holdout_mask(keys: PairKeys, set_name: str, fraction: float) -> Mask:
    """Return a mask of the candidates for `set_name` (dev or test), from the source hash alone."""
    unit_hash = keys[:, SOURCE_COLUMN] / 2.0**64
    return np.asarray(unit_hash < fraction if set_name == "dev" else unit_hash > 1 - fraction)


def select_holdout_pairs(
    corpora: Sequence[FilteredCorpus], set_name: str, settings: HoldoutConfig
) -> list[SentencePair]:
    """Return the pairs of `set_name`, one per distinct source, selected and ordered by hash."""
    get_mask = partial(get_holdout_mask, set_name=set_name, fraction=settings.share)
    candidate_hashes = [
        corpus.map_keys(lambda keys: keys[get_mask(keys), SOURCE_COLUMN]) for corpus in corpora
    ]
    distinct_hashes = np.unique(np.concatenate(candidate_hashes))
    selected_hashes = distinct_hashes[:: -1 if set_name == "test" else 1][: settings.size]
    pairs_by_hash: dict[int, SentencePair] = {}
    for corpus, hashes in zip(corpora, candidate_hashes, strict=True):
        is_selected, mask = np.isin(hashes, selected_hashes), corpus.map_keys(get_mask)
        mask[np.flatnonzero(mask)] = is_selected
        lines = compress(corpus.iter_lines(), mask.data)
        for source_hash, line in zip(hashes[is_selected].tolist(), lines, strict=True):
            pairs_by_hash.setdefault(source_hash, parse_pair(line))
    if not pairs_by_hash:
        raise UserError(
            f"The corpora are too small to hold out a {set_name} set. Set `{set_name}` for this "
            "language pair, or increase holdout.share."
        )
    return [pairs_by_hash[source_hash] for source_hash in selected_hashes.tolist()]

"""The weighted corpus mix (Crego et al., 2016, section 3): distinct pairs with repeat counts."""

from collections.abc import Mapping
from itertools import accumulate, chain, compress, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtflow.config.data import MixConfig
from nmtflow.corpus.dedup import find_first_indices, get_duplicate_mask, get_exact_hashes
from nmtflow.corpus.filtered_corpus import KEYS_FILE_NAME, FilteredCorpus
from nmtflow.corpus.stored_corpus import StoredCorpus
from nmtflow.utils.errors import UserError


class WeightedCorpus(NamedTuple):
    corpus: FilteredCorpus
    weight: float
    fraction: float | None


def write_weighted_mix(
    corpora: Mapping[str, WeightedCorpus], settings: MixConfig, output_corpus: StoredCorpus
) -> dict[str, dict[str, int]]:
    """Write the mix to `output_corpus` and return each corpus's pair counts in it."""
    repeats, statistics = _compute_repeats(corpora, settings)
    masks = {name: corpus_repeats > 0 for name, corpus_repeats in repeats.items()}
    if not any(mask.any() for mask in masks.values()):
        raise UserError(
            "No sentence pair is left for training. See the cleaning counts in the logs."
        )
    output_corpus.save_lines(
        chain.from_iterable(
            compress(corpora[name].corpus.iter_lines(), mask.data) for name, mask in masks.items()
        ),
        np.concatenate([repeats[name][mask] for name, mask in masks.items()]),
    )
    with (output_corpus.directory / KEYS_FILE_NAME).open("wb") as keys_file:
        for name, mask in masks.items():
            corpora[name].corpus.copy_keys(mask, keys_file)
    return statistics


def _compute_repeats(
    corpora: Mapping[str, WeightedCorpus], settings: MixConfig
) -> tuple[dict[str, NDArray[np.int32]], dict[str, dict[str, int]]]:
    """Return each corpus's repeat counts and statistics, sorted by name."""
    names = sorted(corpora)
    # A pair that occurs in several corpora is assigned to the one with the highest weight.
    order = sorted(names, key=lambda name: (-(corpora[name].fraction or 0), -corpora[name].weight))
    bounds = accumulate((len(corpora[name].corpus) for name in order), initial=0)
    rows = {name: slice(*span) for name, span in zip(order, pairwise(bounds), strict=True)}
    first_indices = find_first_indices(
        np.concatenate([corpora[name].corpus.map_keys(get_exact_hashes) for name in order])
    )
    is_assigned = {name: first_indices[rows[name]] >= rows[name].start for name in names}
    available_counts = {name: int(is_assigned[name].sum()) for name in names}
    quotas = _compute_quotas(corpora, available_counts, settings.size)
    repeats = np.zeros(len(first_indices), np.int32)
    for name in names:
        hashes = corpora[name].corpus.map_keys(get_exact_hashes)[is_assigned[name]]
        repeats[rows[name]][is_assigned[name]] = _distribute_repeats(
            hashes, quotas[name], settings.seed
        )
    # Move the repeats of duplicates (retained by `duplicates: keep`) to their first occurrence.
    is_duplicate = get_duplicate_mask(first_indices)
    np.add.at(repeats, first_indices[is_duplicate], repeats[is_duplicate])
    repeats[is_duplicate] = 0
    statistics = {
        name: {
            "available": available_counts[name],
            "distinct": int(np.count_nonzero(repeats[rows[name]])),
            "repeated": quotas[name],
        }
        for name in names
    }
    return {name: repeats[rows[name]] for name in names}, statistics


def _compute_quotas(
    corpora: Mapping[str, WeightedCorpus], corpus_sizes: dict[str, int], mix_size: int | None
) -> dict[str, int]:
    """Return each corpus's pair count in the mix. The counts sum to `mix_size`, if it is set."""
    fractions = {
        name: corpus.fraction
        for name, corpus in corpora.items()
        if corpus.fraction and corpus_sizes[name]
    }
    weighted_sizes = {
        name: corpora[name].weight * corpus_sizes[name]
        for name in corpus_sizes
        if not corpora[name].fraction
    }
    weighted_total, fixed_fraction = sum(weighted_sizes.values()), sum(fractions.values())
    total_size = (
        weighted_total / (1 - fixed_fraction)
        if weighted_total
        else sum(corpus_sizes[name] for name in fractions)
    )
    weighted_sizes |= {
        name: fraction * (total_size if weighted_total else total_size / fixed_fraction)
        for name, fraction in fractions.items()
    }
    cumulative_sizes = np.cumsum([weighted_sizes.get(name, 0) for name in corpus_sizes]) * (
        (mix_size or total_size) / (total_size or 1)
    )
    return dict(
        zip(
            corpus_sizes,
            np.diff(cumulative_sizes.round().astype(int), prepend=0).tolist(),
            strict=True,
        )
    )


def _distribute_repeats(hashes: NDArray[np.uint64], quota: int, seed: int) -> NDArray[np.int32]:
    """Return near-uniform repeat counts that sum to `quota`. Overwrites `hashes`.

    The remainder is assigned in hash order, so that a larger mix contains a smaller one.
    """
    base_repeats, remainder = divmod(quota, max(1, len(hashes)))
    if not remainder:
        return np.full(len(hashes), base_repeats, np.int32)
    hashes *= np.random.default_rng(abs(seed)).integers(1 << 63, dtype=np.uint64) | np.uint64(1)
    threshold = np.partition(hashes, remainder)[remainder]
    has_extra_repeat = hashes < threshold
    tie_count = remainder - int(has_extra_repeat.sum())
    has_extra_repeat[np.flatnonzero(hashes == threshold)[:tie_count]] = True
    return np.asarray(has_extra_repeat + np.int32(base_repeats))

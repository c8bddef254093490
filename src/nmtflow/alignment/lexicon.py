"""Word-pair counts accumulated over blocks, and their normalization to probabilities."""

from dataclasses import dataclass, field

import numpy as np

from nmtflow.utils.arrays import FloatArray, Int32Array, IntArray
from nmtflow.utils.jit import compile_kernel

MIN_RETAINED_COUNT = 0.05
"""Word pairs with a lower expected count are pruned after their block."""
IDENTICAL_WORD_PRIOR = 0.5
"""Pseudo-count for a word paired with itself, which favors copied names and numbers."""
SPARSE_PRIOR = 0.01
SMOOTHING = 1e-4


def _pack_word_pairs(word_pairs: Int32Array) -> IntArray:
    return word_pairs[:, 0].astype(np.int64) << 32 | word_pairs[:, 1]


@dataclass
class Lexicon:
    """Expected counts from all previous blocks. Field names are tensor names in saved aligners."""

    keys: IntArray = field(default_factory=lambda: np.empty(0, np.int64))
    """[rows], sorted: the source word id in the high 32 bits, the target word id in the low."""
    counts: FloatArray = field(default_factory=lambda: np.empty((0, 2), np.float32))
    """[rows, direction]"""
    null: FloatArray = field(default_factory=lambda: np.empty((0, 2), np.float32))
    """[vocabulary, direction]: how often each word is unaligned."""

    def get_word_pairs(self) -> Int32Array:
        return np.stack([self.keys >> 32, self.keys & 0xFFFFFFFF], 1).astype(np.int32)

    def look_up_counts(
        self, word_pairs: Int32Array, vocabulary_size: int
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the counts of `word_pairs`, and the total and null counts of each word."""
        counts = np.zeros((len(word_pairs), 2), np.float32)
        totals = np.zeros((vocabulary_size, 2), np.float32)
        if len(self.keys):
            _copy_stored_counts(
                self.get_word_pairs(),
                self.counts,
                word_pairs,
                counts,
                np.full(vocabulary_size, -1, np.int32),
            )
            accumulate_word_totals(self.get_word_pairs(), self.counts, totals)
        return counts, totals, np.pad(self.null, ((0, vocabulary_size - len(self.null)), (0, 0)))

    def add_counts(
        self, word_pairs: Int32Array, counts: FloatArray, null_counts: FloatArray
    ) -> None:
        is_retained = np.maximum(counts[:, 0], counts[:, 1]) >= MIN_RETAINED_COUNT
        keys = np.concatenate([self.keys, _pack_word_pairs(word_pairs[is_retained])])
        all_counts = np.concatenate([self.counts, counts[is_retained]])
        self.keys, rows = np.unique(keys, return_inverse=True)
        sums = [np.bincount(rows, all_counts[:, direction], len(self.keys)) for direction in (0, 1)]
        self.counts = np.stack(sums, 1).astype(np.float32)
        self.null = null_counts + np.pad(
            self.null, ((0, len(null_counts) - len(self.null)), (0, 0))
        )


@compile_kernel
def _copy_stored_counts(
    stored_pairs: Int32Array,
    stored_counts: FloatArray,
    word_pairs: Int32Array,
    counts: FloatArray,
    row_by_target: Int32Array,
) -> None:
    """Copy `stored_counts` to `counts` for matching word pairs, by a merge join.

    Both pair arrays are sorted by source word. `row_by_target` maps a target word to its latest row
    in `stored_pairs`.
    """
    next_row = 0
    for index in range(len(word_pairs)):
        while next_row < len(stored_pairs) and stored_pairs[next_row, 0] <= word_pairs[index, 0]:
            row_by_target[stored_pairs[next_row, 1]] = next_row
            next_row += 1
        row = row_by_target[word_pairs[index, 1]]
        if row >= 0 and stored_pairs[row, 0] == word_pairs[index, 0]:
            counts[index, 0], counts[index, 1] = stored_counts[row, 0], stored_counts[row, 1]


@compile_kernel
def accumulate_word_totals(word_pairs: Int32Array, counts: FloatArray, totals: FloatArray) -> None:
    for index in range(len(word_pairs)):
        totals[word_pairs[index, 0], 0] += counts[index, 0]
        totals[word_pairs[index, 1], 1] += counts[index, 1]


@compile_kernel
def _compute_exp_digamma(x: float) -> float:
    shift = 0.0
    while x < 4:
        shift, x = shift - 1 / x, x + 1
    return float((x - 0.5 + 1 / (24 * (x - 0.5))) * np.exp(shift))


@compile_kernel
def normalize_counts(
    word_pairs: Int32Array, counts: FloatArray, totals: FloatArray, use_variational_bayes: bool
) -> None:
    """Convert `counts` to probabilities in place, by variational Bayes or additive smoothing."""
    for index in range(len(word_pairs)):
        prior = IDENTICAL_WORD_PRIOR if word_pairs[index, 0] == word_pairs[index, 1] else 0.0
        for direction in range(2):
            count = counts[index, direction] + prior
            total = totals[word_pairs[index, direction], direction] + prior
            if not use_variational_bayes:
                counts[index, direction] = (count + SMOOTHING) / (total + SMOOTHING * len(totals))
            elif count < 0.03:
                counts[index, direction] = 1e-12
            else:
                counts[index, direction] = _compute_exp_digamma(count + SPARSE_PRIOR) / (total + 1)

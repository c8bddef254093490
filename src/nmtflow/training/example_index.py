"""Compact per-example arrays, built in chunks so that no temporary array grows with the corpus."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nmtflow.data.dataset import ExampleArrays

ExampleIndices = NDArray[np.signedinteger[Any]]

CHUNK_SIZE = 1 << 18
BLOCK_SIZE = 16
"""Token offsets are stored for the first example of each block, and computed for the others."""
_IS_PRECEDING = np.tri(BLOCK_SIZE, k=-1, dtype=np.int64)


class ExampleIndex:
    """The lengths and token offsets of the concatenated examples of `datasets`."""

    def __init__(self, datasets: Sequence[ExampleArrays]) -> None:
        tables = [dataset.examples for dataset in datasets]
        self.dataset_bounds = np.cumsum([0, *map(len, tables)])
        example_count, block_count = (
            self.dataset_bounds[-1],
            self.dataset_bounds[-1] // BLOCK_SIZE + 1,
        )
        dtype = np.min_scalar_type(max(table[:, :2].max(initial=0) for table in tables))
        self._blocks = np.zeros((block_count, BLOCK_SIZE, 2), dtype)
        self.lengths = self._blocks.reshape(-1, 2)[:example_count]
        """[examples, 2]: source and target lengths, in the smallest unsigned type."""
        np.concatenate([table[:, :2] for table in tables], out=self.lengths, casting="unsafe")
        self._block_offsets = np.zeros((block_count, 2), np.int64)
        self._blocks[:-1].sum(1, np.int64, self._block_offsets[1:])
        np.cumsum(self._block_offsets, 0, out=self._block_offsets)
        self._dataset_offsets = np.cumsum(
            [(0, 0), *((len(dataset.source), len(dataset.target)) for dataset in datasets)], 0
        )

    def locate_tokens(
        self, indices: ExampleIndices, side: int
    ) -> tuple[ExampleIndices, ExampleIndices]:
        """Return each example's dataset index, and its first row in that dataset's `side`."""
        block_indices, positions = np.divmod(indices, BLOCK_SIZE)
        block_lengths = self._blocks.take(block_indices, 0)[..., side]
        offsets = self._block_offsets[block_indices, side] + np.einsum(
            "ij,ij->i", block_lengths, _IS_PRECEDING.take(positions, 0), dtype=np.int64
        )
        dataset_indices = self.dataset_bounds.searchsorted(indices, "right") - 1
        return dataset_indices, offsets - self._dataset_offsets[dataset_indices, side]


def iter_chunk_slices(item_count: int) -> Iterator[slice]:
    for start in range(0, item_count, CHUNK_SIZE):
        yield slice(start, min(start + CHUNK_SIZE, item_count))


def sort_by_key(
    indices: ExampleIndices, get_keys: Callable[[ExampleIndices], NDArray[Any]]
) -> ExampleIndices:
    """Return `indices` in stable order of `get_keys`, by a counting sort for few distinct keys."""
    chunks = [indices[chunk] for chunk in iter_chunk_slices(len(indices))]
    if len(chunks) <= 1:
        return indices[get_keys(indices).argsort(kind="stable")]
    histograms = [np.unique_counts(get_keys(chunk)) for chunk in chunks]
    keys = np.unique(np.concatenate([histogram.values for histogram in histograms]))
    key_counts = np.zeros(len(keys), np.int64)
    for values, counts in histograms:
        key_counts[keys.searchsorted(values)] += counts
    write_offsets, sorted_indices = key_counts.cumsum() - key_counts, np.empty_like(indices)
    for chunk, (values, counts) in zip(chunks, histograms, strict=True):
        key_indices = keys.searchsorted(values)
        shifts = np.repeat(write_offsets[key_indices] - (counts.cumsum() - counts), counts)
        order = get_keys(chunk).argsort(kind="stable")
        sorted_indices[shifts + np.arange(len(chunk))] = chunk[order]
        write_offsets[key_indices] += counts
    return sorted_indices

"""A block of sentence pairs, with an index of its co-occurring word pairs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nmtflow.utils.arrays import Int32Array, IntArray
from nmtflow.utils.jit import compile_kernel

MAX_BLOCK_CELLS = 120_000_000
"""A cell is one (source token, target token) of a sentence pair, and takes four bytes."""
MAX_BLOCK_PAIRS = 400_000


class PackedSentences(NamedTuple):
    word_ids: Int32Array
    starts: IntArray
    """[sentences + 1]: offsets into `word_ids`."""


class AlignmentBlock(NamedTuple):
    source: PackedSentences
    target: PackedSentences
    cell_starts: IntArray
    cells: Int32Array
    """Per sentence pair, a flattened [source, target] matrix of row indices in `word_pairs`."""
    word_pairs: Int32Array
    """[rows, 2]: source word id and target word id, sorted by source word id."""


def pack_sentence_blocks(
    pairs: Iterable[tuple[list[int], list[int]]],
) -> Iterator[tuple[PackedSentences, PackedSentences]]:
    """Group `pairs` of word ids into (source, target) batches that each fit in one block."""
    pair_iterator = iter(pairs)
    while True:
        word_ids: tuple[list[int], list[int]] = ([], [])
        starts = ([0], [0])
        cell_count = 0
        for pair in pair_iterator:
            for side in (0, 1):
                word_ids[side].extend(pair[side])
                starts[side].append(len(word_ids[side]))
            cell_count += len(pair[0]) * len(pair[1])
            if cell_count >= MAX_BLOCK_CELLS or len(starts[0]) > MAX_BLOCK_PAIRS:
                break
        if len(starts[0]) == 1:
            return
        yield _pack_sentences(word_ids[0], starts[0]), _pack_sentences(word_ids[1], starts[1])


def build_block_index(
    source: PackedSentences, target: PackedSentences, vocabulary_size: int
) -> AlignmentBlock:
    cell_counts = np.diff(source.starts) * np.diff(target.starts)
    cell_starts = np.concatenate([[0], np.cumsum(cell_counts)])
    cells = np.empty(cell_starts[-1], np.int32)
    # Allocated for the worst case: only the pages that are written use physical memory.
    word_pairs = np.empty((len(cells), 2), np.int32)
    sentence_indices = np.repeat(np.arange(len(cell_counts)), np.diff(source.starts))
    positions_by_word = np.argsort(source.word_ids, kind="stable")
    last_seen = np.full((vocabulary_size, 2), -1, np.int32)
    row_count = _fill_index(
        AlignmentBlock(source, target, cell_starts, cells, word_pairs),
        positions_by_word,
        sentence_indices,
        last_seen,
    )
    return AlignmentBlock(source, target, cell_starts, cells, word_pairs[:row_count])


def _pack_sentences(word_ids: Sequence[int], starts: Sequence[int]) -> PackedSentences:
    return PackedSentences(np.array(word_ids, np.int32), np.array(starts, np.int64))


@compile_kernel
def _fill_index(
    block: AlignmentBlock,
    positions_by_word: IntArray,
    sentence_indices: IntArray,
    last_seen: Int32Array,
) -> int:
    """Fill `block.cells` and `block.word_pairs`, and return the number of distinct word pairs.

    Visiting tokens in order of source word id avoids hashing: `last_seen[target_word]` holds the
    latest source word that co-occurred with it, and the row of that word pair.
    """
    source, target, cell_starts, cells, word_pairs = block
    row_count = 0
    for position in positions_by_word:
        source_word, sentence_index = source.word_ids[position], sentence_indices[position]
        target_start, target_end = target.starts[sentence_index], target.starts[sentence_index + 1]
        cell_offset = cell_starts[sentence_index] + (position - source.starts[sentence_index]) * (
            target_end - target_start
        )
        for j in range(target_end - target_start):
            target_word = target.word_ids[target_start + j]
            if last_seen[target_word, 0] != source_word:
                last_seen[target_word, 0], last_seen[target_word, 1] = source_word, row_count
                word_pairs[row_count, 0], word_pairs[row_count, 1] = source_word, target_word
                row_count += 1
            cells[cell_offset + j] = last_seen[target_word, 1]
    return row_count

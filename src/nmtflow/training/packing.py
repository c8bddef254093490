"""Batches in a small set of fixed shapes, each of which gets one CUDA graph."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nmtflow.backends.cuda.graphs import round_up_to_bucket
from nmtflow.text.vocabulary import EOS_ID, PAD_ID
from nmtflow.training.dataset import Batch
from nmtflow.utils.arrays import IntArray

IGNORED_ID = -1
"""The label and factor value of a padding row."""


class PackedBatch(NamedTuple):
    """A Batch with its sentences concatenated, padded to M source and N target tokens."""

    source: Tensor
    """[M, 1 + factors]"""
    decoder_input_ids: Tensor
    """[N, 1 + factors]"""
    non_padding_indices: Tensor
    """[N]: each label's row in `decoder_input_ids`"""
    labels: Tensor
    alignment_spans: Tensor
    source_positions: Tensor
    target_positions: Tensor
    source_ranges: Tensor
    """[2, M, 2]: the row ranges of each token's sentence in `source` and `decoder_input_ids`"""
    target_ranges: Tensor
    """[3, N, 2]: each token's prefix and suffix, both including it, and its sentence in `source`"""

    def get_source_ids(self, length: int) -> Tensor:
        """Return [N, length, 1] source ids, from the start of each label's sentence."""
        rows = self.target_ranges[2, self.non_padding_indices, :1] + torch.arange(
            length, device=self.non_padding_indices.device
        )
        return self.source[rows.clamp_max(len(self.source) - 1), :1]


def pack_batch(batch: Batch) -> PackedBatch:
    source, decoder_input_ids, non_padding_indices, labels, alignment_spans = (
        tensor.numpy() for tensor in batch
    )
    source_sentences, source_positions = (source[..., 0] != PAD_ID).nonzero()
    target_rows = np.sort(non_padding_indices)
    target_sentences, target_positions = np.divmod(target_rows, decoder_input_ids.shape[1])
    source_spans, target_spans = map(_get_sentence_spans, (source_sentences, target_sentences))
    source_size, target_size = (
        round_up_to_bucket(len(rows), 8, 64) for rows in (source_sentences, target_rows)
    )
    indices, (starts, ends) = np.arange(len(non_padding_indices)), target_spans[target_sentences].T
    source_ranges = source_spans[source_sentences], target_spans[source_sentences]
    target_ranges = (
        np.column_stack([starts, indices + 1]),
        np.column_stack([indices, ends]),
        source_spans[target_sentences],
    )
    return PackedBatch(
        _pad_array(source[source_sentences, source_positions], source_size),
        _pad_array(decoder_input_ids[target_sentences, target_positions], target_size),
        torch.from_numpy(
            np.r_[
                target_rows.searchsorted(non_padding_indices),
                len(non_padding_indices) : target_size,
            ]
        ),
        _pad_array(labels, target_size, fill=IGNORED_ID),
        _pad_array(alignment_spans, target_size),
        _pad_array(source_positions, source_size),
        _pad_array(target_positions, target_size),
        _pad_array(np.array(source_ranges, np.int32), 2, source_size),
        _pad_array(np.array(target_ranges, np.int32), 3, target_size),
    )


def pad_batch(batch: Batch) -> Batch:
    """Round the sentence count and both lengths up, for the LSTM, which cannot be packed."""
    source, decoder_input_ids, non_padding_indices, labels, alignment_spans = (
        tensor.numpy() for tensor in batch
    )
    sentence_count = round_up_to_bucket(len(source), 4, 8)
    target_length = round_up_to_bucket(decoder_input_ids.shape[1], 4, 2)
    padded_source = _pad_array(source, sentence_count, round_up_to_bucket(source.shape[1], 2, 8))
    padded_source.numpy()[len(source) :, 0, 0] = EOS_ID  # Attention needs one unmasked position.
    sentences, positions = np.divmod(non_padding_indices, decoder_input_ids.shape[1])
    row_count = sentence_count * target_length
    return Batch(
        padded_source,
        _pad_array(decoder_input_ids, sentence_count, target_length),
        _pad_array(sentences * target_length + positions, row_count),
        _pad_array(labels, row_count, fill=IGNORED_ID),
        _pad_array(alignment_spans, row_count),
    )


def _get_sentence_spans(sentence_indices: IntArray) -> IntArray:
    """Return the [sentences, 2] start and end rows, from each row's sentence index."""
    lengths = np.bincount(sentence_indices)
    return np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()])


def _pad_array(array: np.ndarray, *leading_sizes: int, fill: int = 0) -> Tensor:
    padded = np.full((*leading_sizes, *array.shape[len(leading_sizes) :]), fill, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(padded)

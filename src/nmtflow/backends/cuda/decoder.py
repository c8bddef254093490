"""Incremental Transformer decoding in preallocated buffers, so that a step can be a CUDA graph."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from nmtflow.backends.cuda.attention import MIN_BLOCK_SIZE, compute_attention
from nmtflow.backends.cuda.graphs import SideStream, round_up_to_bucket
from nmtflow.backends.cuda.paged_attention import compute_paged_attention
from nmtflow.backends.cuda.transformer import FusedTransformer
from nmtflow.models.seq2seq import Seq2SeqModel
from nmtflow.models.transformer import Transformer
from nmtflow.text.processor import get_max_output_length
from nmtflow.utils.arrays import IntArray

MIN_SENTENCE_LENGTH = 16
"""A shorter source counts as this long in a batch's size, which bounds the batch's row count."""
SLOTS_PER_TOKEN = (get_max_output_length(MIN_SENTENCE_LENGTH) + 2) / MIN_SENTENCE_LENGTH
"""The maximum number of self-attention cache slots that a hypothesis needs per source token."""
MIN_ROW_BUCKET = 128
ROWS_PER_ATTENTION_ROW = 128
"""With few rows, each cross-attention program takes fewer queries, which lowers the latency."""


def get_bytes_per_token(network: Seq2SeqModel, max_source_length: int) -> int:
    """Estimate the memory of the caches, the encoder pass and the logits per unit of `capacity`."""
    architecture = network.config
    logit_count = network.vocabulary_sizes.target / MIN_SENTENCE_LENGTH
    cache_elements = 2 * architecture.width * architecture.decoder_layers * (SLOTS_PER_TOKEN + 2)
    element_count = (
        cache_elements + architecture.feed_forward + 6 * architecture.width + logit_count
    )
    attention_bytes = 4 * SLOTS_PER_TOKEN * max_source_length
    return int(element_count * network.words.weight.element_size() + attention_bytes)


class PagedDecoder:
    """Decodes one batch at a time, of up to `capacity` source tokens times the beam size.

    Keys and values stay in the cache slot that they were written to. A beam reordering permutes
    only the slot table.
    """

    def __init__(self, network: Transformer, capacity: int, max_source_length: int) -> None:
        weight, max_steps = network.words.weight, get_max_output_length(max_source_length) + 1
        self.capacity, self.max_source_length = capacity, max_source_length
        self._model = FusedTransformer(network, max_steps, SideStream(weight.device))
        self.row_count = get_row_bucket(capacity // MIN_SENTENCE_LENGTH)
        self.slot_count = int(SLOTS_PER_TOKEN * capacity) + self.row_count
        layer_count, kv_width = len(network.decoder_layers), 2 * network.config.width
        self._self_attention_cache = weight.new_zeros(layer_count, self.slot_count, kv_width)
        self._cross_attention_cache = weight.new_zeros(layer_count, capacity, kv_width)
        allocate = partial(torch.zeros, device=weight.device, dtype=torch.int32)
        self._slot_table = allocate(self.row_count, round_up_to_bucket(max_steps, 64, 16))
        self._source_ranges, self._position = allocate(self.row_count, 2), allocate(1)

    def start_batch(self, source: IntArray, lengths: IntArray) -> None:
        """Encode `source` [N, 1 + factors] and reset the state to one row per sentence."""
        ranges = np.stack([lengths.cumsum() - lengths, lengths.cumsum()], 1).astype(np.int32)
        token_ranges = ranges.repeat(lengths, 0)
        arrays = source, np.arange(len(source)) - token_ranges[:, 0], token_ranges, ranges
        *inputs, sentence_ranges = (
            torch.from_numpy(array).to(self._position.device) for array in arrays
        )
        for index, keys_values in enumerate(self._model.encode_source(*inputs)):
            self._cross_attention_cache[index, : len(keys_values)] = keys_values
        self._source_ranges[: len(lengths)] = sentence_ranges
        self._position.zero_()

    def decode_step(
        self, parent_rows: Tensor, slots: Tensor, previous_ids: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Extend the hypotheses in `parent_rows` [R], and cache their keys and values in `slots`.

        Return the hidden states [R, D] and the attention weights [R, max_source_length].
        """
        row_count, slot_table = len(slots), self._slot_table.index_select(0, parent_rows)
        slot_table.index_copy_(1, self._position.long(), slots.int()[:, None])
        source_ranges = self._source_ranges.index_select(0, parent_rows)
        self._slot_table[:row_count], self._source_ranges[:row_count] = slot_table, source_ranges
        head_count = self._model.network.config.heads
        rows_per_program = min(MIN_BLOCK_SIZE, row_count // ROWS_PER_ATTENTION_ROW)

        def attend_to_target(index: int, qkv: Tensor) -> Tensor:
            cache = self._self_attention_cache[index]
            return compute_paged_attention(qkv, cache, slot_table, self._position, head_count)

        def attend_to_source(index: int, query: Tensor, score_count: int) -> tuple[Tensor, ...]:
            cache = self._cross_attention_cache[index]
            return compute_attention(
                query, cache, source_ranges, head_count, score_count, rows_per_program
            )

        hidden, scores = self._model.decode_target(
            previous_ids, self._position, attend_to_target, attend_to_source, self.max_source_length
        )
        assert scores is not None
        self._position += 1
        return hidden, scores.softmax(1)


def get_row_bucket(row_count: int) -> int:
    return round_up_to_bucket(row_count, 4, MIN_ROW_BUCKET)

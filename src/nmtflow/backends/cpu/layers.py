"""Attention, layer normalization and LSTM cell kernels."""

from typing import NamedTuple, Self

import numpy as np

from nmtflow.backends.cpu.gemm import PackedArray
from nmtflow.utils.arrays import FloatArray, IntArray
from nmtflow.utils.jit import compile_exact_kernel
from nmtflow.utils.simd import (
    broadcast_scalar,
    compute_exp,
    fill_tail,
    load_vector,
    multiply_add,
    prefetch_cache_line,
    reduce_sum,
    store_vector,
)
from nmtflow.utils.softmax import apply_softmax
from nmtflow.utils.vector_type import VECTOR_WIDTH


class KvCacheView(NamedTuple):
    """The rows of a KV cache that each group of queries attends to."""

    slots: IntArray
    """[groups, max length]: row indices, of which the first `lengths[group]` are valid"""
    lengths: IntArray

    @classmethod
    def from_sentence_lengths(cls, lengths: IntArray) -> Self:
        """Return one group per sentence, for a cache that holds the sentences concatenated."""
        return cls((np.cumsum(lengths) - lengths)[:, None] + np.arange(lengths.max()), lengths)


@compile_exact_kernel
def write_kv_cache(x: FloatArray, kv_cache: PackedArray) -> None:
    """Copy the last 2D columns of `x` into `kv_cache` [rows, 2D], which may be bf16."""
    kv_width = kv_cache.shape[1]
    for row in range(len(x)):
        for start in range(0, kv_width, VECTOR_WIDTH):
            vector = load_vector(x, (row + 1) * x.shape[1] - kv_width + start, kv_width - start)
            store_vector(kv_cache, row * kv_width + start, vector, kv_width - start)


@compile_exact_kernel
def compute_attention(
    queries: FloatArray,
    kv_cache: PackedArray,
    slots: IntArray,
    lengths: IntArray,
    query_groups: IntArray,
    head_count: int,
    scale: float,
    first_head_weights: FloatArray,
) -> FloatArray:
    """Return the context [rows, D] of multi-head scaled dot-product attention.

    The queries are the first D columns of `queries`. A row of `kv_cache` [slots, 2D] is a key
    followed by its value. `slots` and `lengths` form a KvCacheView, and `query_groups` [rows] holds
    each query's group in it. Unless it is empty, `first_head_weights` [rows, max length] receives
    the attention weights of head 0.
    """
    width, max_length = kv_cache.shape[1] // 2, slots.shape[1]
    head_dim, cache_line_size = width // head_count, 64 // kv_cache.itemsize
    context = np.empty((len(queries), width), np.float32)
    stride = -(-max_length // VECTOR_WIDTH) * VECTOR_WIDTH
    scores = np.zeros((head_count, stride), np.float32)
    for row, group in enumerate(query_groups):
        length, next_group = lengths[group], query_groups[min(row + 1, len(query_groups) - 1)]
        for position in range(length):
            query_offset, key_offset = row * queries.shape[1], 2 * slots[group, position] * width
            for head in range(head_count):
                products = broadcast_scalar(0.0)
                for start in range(0, head_dim, VECTOR_WIDTH):
                    column, count = head * head_dim + start, head_dim - start
                    query = load_vector(queries, query_offset + column, count)
                    key = load_vector(kv_cache, key_offset + column, count)
                    products = multiply_add(products, query, key)
                scores[head, position] = reduce_sum(products) * scale
            if next_group != group:
                for offset in range(0, 2 * width, cache_line_size):
                    prefetch_cache_line(kv_cache, 2 * slots[next_group, position] * width + offset)
        for head in range(head_count):
            apply_softmax(scores, head * stride, length)
        for head in range(head_count):
            for start in range(0, head_dim, VECTOR_WIDTH):
                column = head * head_dim + start
                count = head_dim - start
                weighted_sum = broadcast_scalar(0.0)
                for position in range(length):
                    value = load_vector(
                        kv_cache, (2 * slots[group, position] + 1) * width + column, count
                    )
                    weighted_sum = multiply_add(weighted_sum, scores[head, position], value)
                store_vector(context, row * width + column, weighted_sum, count)
        for position in range(length if len(first_head_weights) else 0):
            first_head_weights[row, position] = scores[0, position]
    return context


@compile_exact_kernel
def apply_layer_norm(x: FloatArray, weight: FloatArray, bias: FloatArray) -> FloatArray:
    output, width = np.empty(x.shape, np.float32), x.shape[1]
    for offset in range(0, x.size, width):
        sums = squares = broadcast_scalar(0.0)
        for start in range(0, width, VECTOR_WIDTH):
            sums += load_vector(x, offset + start, width - start)
        mean = reduce_sum(sums) / np.float32(width)
        for start in range(0, width, VECTOR_WIDTH):
            centered = fill_tail(
                load_vector(x, offset + start, width - start) - mean, width - start, 0.0
            )
            squares += centered * centered
        inverse_std = np.float32(1) / np.sqrt(
            reduce_sum(squares) / np.float32(width) + np.float32(1e-5)
        )
        for start in range(0, width, VECTOR_WIDTH):
            count = width - start
            normalized = (load_vector(x, offset + start, count) - mean) * inverse_std
            result = multiply_add(
                load_vector(bias, start, count), normalized, load_vector(weight, start, count)
            )
            store_vector(output, offset + start, result, count)
    return output


@compile_exact_kernel
def update_lstm_cell(gates: FloatArray, cell_states: FloatArray) -> FloatArray:
    """Return the hidden states [rows, D], and update `cell_states` [rows, D] in place.

    `gates` [rows, 4D] holds the pre-activations of the input, forget and output gates and of the
    candidate.
    """
    output, width = np.empty(cell_states.shape, np.float32), cell_states.shape[1]
    for row in range(len(cell_states)):
        for start in range(0, width, VECTOR_WIDTH):
            gate_offset, offset, count = 4 * row * width + start, row * width + start, width - start
            input_gate = 1.0 / (1.0 + compute_exp(0.0 - load_vector(gates, gate_offset, count)))
            forget_gate = 1.0 / (
                1.0 + compute_exp(0.0 - load_vector(gates, gate_offset + width, count))
            )
            output_gate = 1.0 / (
                1.0 + compute_exp(0.0 - load_vector(gates, gate_offset + 2 * width, count))
            )
            candidate = 1.0 - 2.0 / (
                1.0 + compute_exp(2.0 * load_vector(gates, gate_offset + 3 * width, count))
            )
            cell_state = (
                forget_gate * load_vector(cell_states, offset, count) + input_gate * candidate
            )
            store_vector(cell_states, offset, cell_state, count)
            store_vector(
                output,
                offset,
                output_gate * (1.0 - 2.0 / (1.0 + compute_exp(2.0 * cell_state))),
                count,
            )
    return output

"""CPU kernels for attention and its gradient on packed rows.

Each kernel processes one head of one sentence at a time, so that the operands stay in cache.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nmtflow.models.openmp import as_numpy_view, parallel_for
from nmtflow.models.packed_layout import PackedBatchLayout
from nmtflow.utils.arrays import FloatArray
from nmtflow.utils.jit import compile_exact_kernel, compile_inline
from nmtflow.utils.simd import (
    broadcast_scalar,
    load_vector,
    multiply_add,
    prefetch_cache_line,
    reduce_sum,
    store_vector,
)
from nmtflow.utils.softmax import apply_softmax
from nmtflow.utils.vector_type import VECTOR_WIDTH

Rows = NDArray[Any]
RowOffsets = NDArray[np.int64]


class PackedAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        memory: Tensor | None,
        layouts: tuple[PackedBatchLayout, PackedBatchLayout],
        width: int,
        head_count: int,
        causal: bool,
    ) -> tuple[Tensor, Tensor]:
        """Return the context [rows, width] and the first head's weights [rows, S].

        `memory` is None in self-attention, where `queries` also contains the keys and values.
        """
        query_layout, key_layout = layouts
        output = _allocate_output(queries, width, query_layout)
        weights = torch.zeros(len(queries), head_count, key_layout.max_length)
        ctx.save_for_backward(queries, memory, weights)
        ctx.layouts, ctx.causal = layouts, causal
        arrays = map(
            as_numpy_view, (queries, queries if memory is None else memory, weights, output)
        )
        parallel_for(
            _compute_attention,
            query_layout.batch_size,
            query_layout.row_offsets,
            key_layout.row_offsets,
            causal,
            *arrays,
        )
        return output, weights[:, 0]

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor, grad_weights: Tensor) -> tuple[Tensor | None, ...]:
        queries, memory, weights = ctx.saved_tensors
        layouts: tuple[PackedBatchLayout, PackedBatchLayout] = ctx.layouts
        query_layout, key_layout = layouts
        grad_queries = _allocate_output(queries, queries.size(1), query_layout)
        grad_memory = (
            None if memory is None else _allocate_output(memory, memory.size(1), key_layout)
        )
        inputs_and_gradients = (
            (queries, grad_queries) * 2
            if grad_memory is None
            else (queries, grad_queries, memory, grad_memory)
        )
        arrays = map(
            as_numpy_view,
            (*inputs_and_gradients, weights, grad_output.contiguous(), grad_weights.contiguous()),
        )
        parallel_for(
            _compute_attention_gradients,
            query_layout.batch_size,
            query_layout.row_offsets,
            key_layout.row_offsets,
            ctx.causal,
            *arrays,
        )
        return grad_queries, grad_memory, None, None, None, None


def _allocate_output(template: Tensor, width: int, layout: PackedBatchLayout) -> Tensor:
    """Allocate [len(template), width] and zero the padding rows, which the kernels do not write."""
    output = template.new_empty(len(template), width)
    output[layout.row_offsets[-1] :] = 0
    return output


@compile_exact_kernel
def _compute_attention(
    start_sentence: int,
    end_sentence: int,
    query_offsets: RowOffsets,
    key_offsets: RowOffsets,
    causal: bool,
    queries: Rows,
    memory: Rows,
    weights: FloatArray,
    output: Rows,
) -> None:
    """Write `weights` [rows, H, S] and `output` [rows, D] for a range of sentences."""
    width, (_, head_count, max_key_count) = output.shape[1], weights.shape
    head_size, keys_column = width // head_count, memory.shape[1] - 2 * width
    query, keys, values, _ = _allocate_tiles(query_offsets, key_offsets, head_size)
    scores = np.zeros((len(query), -(-max_key_count // VECTOR_WIDTH) * VECTOR_WIDTH), np.float32)
    for sentence in range(start_sentence, end_sentence):
        query_start = query_offsets[sentence]
        query_count = query_offsets[sentence + 1] - query_offsets[sentence]
        key_start = key_offsets[sentence]
        key_count = key_offsets[sentence + 1] - key_offsets[sentence]
        for head in range(head_count):
            column = head * head_size
            _load_tile(query, queries, query_start, query_count, column, head_size, head_size**-0.5)
            _load_tile(keys, memory, key_start, key_count, keys_column + column, head_size, 1.0)
            _load_tile(
                values, memory, key_start, key_count, keys_column + width + column, head_size, 1.0
            )
            _compute_dot_products(scores, query, keys, query_count, key_count, causal)
            for query_index in range(query_count):
                apply_softmax(
                    scores, query_index * scores.shape[1], query_index + 1 if causal else key_count
                )
            for query_index in range(query_count):
                visible_count = query_index + 1 if causal else key_count
                for key_index in range(visible_count):
                    weights[query_start + query_index, head, key_index] = scores[
                        query_index, key_index
                    ]
                _store_weighted_sum(
                    output,
                    query_start + query_index,
                    column,
                    head_size,
                    scores,
                    query_index * scores.shape[1],
                    1,
                    values,
                    0,
                    visible_count,
                )


@compile_exact_kernel
def _compute_attention_gradients(
    start_sentence: int,
    end_sentence: int,
    query_offsets: RowOffsets,
    key_offsets: RowOffsets,
    causal: bool,
    queries: Rows,
    grad_queries: Rows,
    memory: Rows,
    grad_memory: Rows,
    weights: FloatArray,
    grad_output: Rows,
    grad_first_head: FloatArray,
) -> None:
    """Write `grad_queries` and `grad_memory` for a range of sentences.

    `grad_first_head` [rows, S] is the gradient with respect to the first head's attention weights.
    """
    width, (_, head_count, max_key_count) = grad_output.shape[1], weights.shape
    head_size, keys_column = width // head_count, memory.shape[1] - 2 * width
    query, keys, values, grad_context = _allocate_tiles(query_offsets, key_offsets, head_size)
    scores = np.zeros((len(query), max_key_count), np.float32)
    for sentence in range(start_sentence, end_sentence):
        query_start = query_offsets[sentence]
        query_count = query_offsets[sentence + 1] - query_offsets[sentence]
        key_start = key_offsets[sentence]
        key_count = key_offsets[sentence + 1] - key_offsets[sentence]
        for head in range(head_count):
            column = head * head_size
            _load_tile(query, queries, query_start, query_count, column, head_size, head_size**-0.5)
            _load_tile(
                keys, memory, key_start, key_count, keys_column + column, head_size, head_size**-0.5
            )
            _load_tile(
                values, memory, key_start, key_count, keys_column + width + column, head_size, 1.0
            )
            _load_tile(grad_context, grad_output, query_start, query_count, column, head_size, 1.0)
            _compute_dot_products(scores, grad_context, values, query_count, key_count, causal)
            for query_index in range(query_count):
                row = query_start + query_index
                visible_count = query_index + 1 if causal else key_count
                weighted_mean = np.float32(0)
                for key_index in range(visible_count):
                    scores[query_index, key_index] += (
                        np.float32(0) if head else grad_first_head[row, key_index]
                    )
                    weighted_mean += scores[query_index, key_index] * weights[row, head, key_index]
                for key_index in range(visible_count):
                    scores[query_index, key_index] = (
                        scores[query_index, key_index] - weighted_mean
                    ) * weights[row, head, key_index]
                _store_weighted_sum(
                    grad_queries,
                    row,
                    column,
                    head_size,
                    scores,
                    query_index * max_key_count,
                    1,
                    keys,
                    0,
                    visible_count,
                )
            for key_index in range(key_count):
                row = key_start + key_index
                first_query = key_index if causal else 0
                key_column = keys_column + column
                _store_weighted_sum(
                    grad_memory,
                    row,
                    key_column,
                    head_size,
                    scores,
                    key_index,
                    max_key_count,
                    query,
                    first_query,
                    query_count,
                )
                weight_offset = (query_start * head_count + head) * max_key_count + key_index
                stride = head_count * max_key_count
                _store_weighted_sum(
                    grad_memory,
                    row,
                    key_column + width,
                    head_size,
                    weights,
                    weight_offset,
                    stride,
                    grad_context,
                    first_query,
                    query_count,
                )


@compile_inline
def _allocate_tiles(
    query_offsets: RowOffsets, key_offsets: RowOffsets, head_size: int
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Allocate four tiles [max_length, padded head_size] whose rows are cache-line aligned."""
    max_length = 0
    for index in range(1, len(query_offsets)):
        max_length = max(
            max_length,
            query_offsets[index] - query_offsets[index - 1],
            key_offsets[index] - key_offsets[index - 1],
        )
    shape = 4, max_length, -(-head_size // VECTOR_WIDTH) * VECTOR_WIDTH
    buffer = np.empty(shape[0] * shape[1] * shape[2] + 16, np.float32)
    alignment_offset = -np.int64(buffer.ctypes.data) % 64 // 4
    tiles = buffer[alignment_offset : alignment_offset + len(buffer) - 16].reshape(shape)
    return tiles[0], tiles[1], tiles[2], tiles[3]


@compile_inline
def _load_tile(
    tile: FloatArray,
    rows: Rows,
    start_row: int,
    row_count: int,
    column: int,
    head_size: int,
    scale: float,
) -> None:
    """Copy `row_count` rows of one head from `rows` into `tile`, multiplied by `scale`."""
    for start in range(0, head_size, VECTOR_WIDTH):
        for row in range(row_count):
            offset = (start_row + row) * rows.shape[1] + column + start
            store_vector(
                tile,
                row * tile.shape[1] + start,
                load_vector(rows, offset, head_size - start) * scale,
            )
            # Prefetch the approximate address of the same head in the next sentence.
            for prefetch_offset in range(0, VECTOR_WIDTH, 64 // rows.itemsize):
                prefetch_cache_line(rows, offset + row_count * rows.shape[1] + prefetch_offset)


@compile_inline
def _compute_dot_products(
    output: FloatArray,
    left: FloatArray,
    right: FloatArray,
    row_count: int,
    column_count: int,
    causal: bool,
) -> None:
    """Write `left @ right.T` to `output`; only the lower triangle if `causal`."""
    head_size = left.shape[1]
    for start in range(0, head_size, VECTOR_WIDTH):
        for row in range(row_count):
            left_vector = load_vector(left, row * head_size + start)
            for column in range(row + 1 if causal else column_count):
                product = reduce_sum(left_vector * load_vector(right, column * head_size + start))
                output[row, column] = output[row, column] + product if start else product


@compile_inline
def _store_weighted_sum(
    output: Rows,
    row: int,
    column: int,
    head_size: int,
    weights: FloatArray,
    offset: int,
    stride: int,
    tile: FloatArray,
    start_row: int,
    end_row: int,
) -> None:
    """Write a weighted sum of `tile[start_row:end_row]` to `output[row]`, starting at `column`.

    The weight of tile row i is `weights.flat[offset + i * stride]`.
    """
    for start in range(0, head_size, VECTOR_WIDTH):
        weighted_sum = broadcast_scalar(0.0)
        for index in range(start_row, end_row):
            weight = weights.flat[offset + index * stride]
            weighted_sum = multiply_add(
                weighted_sum, weight, load_vector(tile, index * tile.shape[1] + start)
            )
        store_vector(
            output, row * output.shape[1] + column + start, weighted_sum, head_size - start
        )

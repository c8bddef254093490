"""Multi-head attention over concatenated sentences, with an online softmax (Dao et al., 2022).

Each query attends to one range of key rows. That expresses sentence boundaries, causal masking and
padding alike, and the launch grid depends only on the token count.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from nmtflow.models.seq2seq import MASK_VALUE

BLOCK_SIZE = 64
MIN_BLOCK_SIZE = 16
"""The smallest dimension that tl.dot accepts."""


class AttentionRanges(NamedTuple):
    """Half-open row ranges as int32. A padding row has the empty range (0, 0)."""

    key_ranges: Tensor
    """[queries, 2]: the keys that each query attends to"""
    query_ranges: Tensor
    """[keys, 2]: the queries that attend to each key"""


class PackedAttention(torch.autograd.Function):
    """`queries` is [N, D] and `memory` [N', 2D]. For self-attention, they are [N, 3D] and None."""

    @staticmethod
    def forward(
        context: Any,
        queries: Tensor,
        memory: Tensor | None,
        ranges: AttentionRanges,
        head_count: int,
        score_count: int,
    ) -> tuple[Tensor, Tensor]:
        output, scores, normalizers = compute_attention(
            *_split_inputs(queries, memory), ranges.key_ranges, head_count, score_count
        )
        context.save_for_backward(queries, memory, output, normalizers, *ranges)
        context.head_count = head_count
        return output, scores

    @staticmethod
    def backward(context: Any, output_grad: Tensor, score_grad: Tensor) -> tuple[Any, ...]:
        queries, memory, output, normalizers, key_ranges, query_ranges = context.saved_tensors
        gradients = torch.empty_like(queries), None if memory is None else torch.empty_like(memory)
        query, keys_values = _split_inputs(queries, memory)
        query_grad, keys_values_grad = _split_inputs(*gradients)
        head_count, score_count = context.head_count, score_grad.size(1)
        common_arguments = (
            query, keys_values, output_grad.contiguous(), score_grad.contiguous(), normalizers,
            torch.empty_like(normalizers), key_ranges, query.stride(0), keys_values.stride(0),
        )  # fmt: skip
        constants = _get_constants(query, head_count, score_count) | {"BLOCK": BLOCK_SIZE}
        query_gradient_kernel[(triton.cdiv(len(query), BLOCK_SIZE) * head_count,)](
            *common_arguments, output, query_grad, len(query), **constants
        )
        key_gradient_kernel[(triton.cdiv(len(keys_values), BLOCK_SIZE) * head_count,)](
            *common_arguments, query_ranges, keys_values_grad, len(keys_values), **constants
        )
        return *gradients, None, None, None


def compute_attention(
    query: Tensor,
    keys_values: Tensor,
    key_ranges: Tensor,
    head_count: int,
    score_count: int,
    rows_per_program: int = BLOCK_SIZE,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the context [N, D], the first head's logits and the log-normalizers [N, heads].

    The logits are [N, score_count], counted from the start of each query's range.
    """
    row_count = len(query)
    output = query.new_empty(query.shape)
    scores = query.new_full((row_count, score_count), MASK_VALUE, dtype=torch.float32)
    normalizers = query.new_empty((row_count, head_count), dtype=torch.float32)
    attention_kernel[(triton.cdiv(row_count, rows_per_program) * head_count,)](
        query, keys_values, key_ranges, output, scores, normalizers,
        query.stride(0), keys_values.stride(0), row_count, rows_per_program,
        **_get_constants(query, head_count, score_count),
        QUERY_BLOCK=max(MIN_BLOCK_SIZE, rows_per_program), BLOCK=BLOCK_SIZE,
    )  # fmt: skip
    return output, scores, normalizers


def _split_inputs(queries: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor]:
    width = queries.size(1) // 3
    return (queries[:, :width], queries[:, width:]) if memory is None else (queries, memory)


def _get_constants(query: Tensor, head_count: int, score_count: int) -> dict[str, int]:
    head_dim = query.size(1) // head_count
    return {
        "HEADS": head_count,
        "HEAD_DIM": head_dim,
        "DIM_BLOCK": max(MIN_BLOCK_SIZE, triton.next_power_of_2(head_dim)),
        "SCORE_COUNT": score_count,
    }


@triton.jit
def _locate_tile(
    rows: tl.tensor, is_valid: tl.tensor, HEAD_DIM: tl.constexpr, DIM_BLOCK: tl.constexpr,
    head: tl.tensor,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """Return the row indices, the column indices and the mask of one head's part of `rows`."""
    dims = tl.arange(0, DIM_BLOCK)[None, :]
    return rows.to(tl.int64)[:, None], head * HEAD_DIM + dims, is_valid[:, None] & (dims < HEAD_DIM)


@triton.jit
def _load_ranges(
    pointer: tl.tensor, rows: tl.tensor, is_valid: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return tl.load(pointer + 2 * rows, is_valid, 0), tl.load(pointer + 2 * rows + 1, is_valid, 0)


@triton.jit
def _find_next_row(starts: tl.tensor, ends: tl.tensor, cursor: tl.tensor) -> tl.tensor:
    """Return the first row from `cursor` on that is in any range."""
    return tl.min(tl.where(ends > cursor, tl.maximum(starts, cursor), 1 << 30), 0)


@triton.jit
def _multiply_tiles(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    return tl.dot(left.to(right.dtype), right, input_precision="ieee")


@triton.jit
def _score_key_block(
    query: tl.tensor, starts: tl.tensor, ends: tl.tensor, kv_ptr: tl.tensor, kv_stride: tl.tensor,
    first: tl.tensor, last: tl.tensor, head: tl.tensor,
    HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, DIM_BLOCK: tl.constexpr, BLOCK: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """Load the keys and values from row `first` on. The other results are [queries, keys]."""
    key_rows = first + tl.arange(0, BLOCK)
    key_row, column, key_mask = _locate_tile(key_rows, key_rows < last, HEAD_DIM, DIM_BLOCK, head)
    key_ptr = kv_ptr + key_row * kv_stride + column
    keys = tl.load(key_ptr, key_mask, 0.0)
    values = tl.load(key_ptr + HEADS * HEAD_DIM, key_mask, 0.0)
    positions = key_rows[None, :] - starts[:, None]
    is_visible = (positions >= 0) & (key_rows[None, :] < ends[:, None])
    scores = _multiply_tiles(query, tl.trans(keys)) * HEAD_DIM**-0.5
    return keys, values, scores, positions, is_visible


@triton.jit(do_not_specialize=["query_count", "rows_per_program"])
def attention_kernel(
    query_ptr: tl.tensor, kv_ptr: tl.tensor, key_range_ptr: tl.tensor, output_ptr: tl.tensor,
    score_ptr: tl.tensor, normalizer_ptr: tl.tensor, query_stride: tl.tensor, kv_stride: tl.tensor,
    query_count: tl.tensor, rows_per_program: tl.tensor,
    HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, DIM_BLOCK: tl.constexpr, SCORE_COUNT: tl.constexpr,
    QUERY_BLOCK: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    head, offsets = tl.program_id(0) % HEADS, tl.arange(0, QUERY_BLOCK)
    rows = tl.program_id(0) // HEADS * rows_per_program + offsets
    is_valid = (offsets < rows_per_program) & (rows < query_count)
    starts, ends = _load_ranges(key_range_ptr, rows, is_valid)
    row, column, mask = _locate_tile(rows, is_valid, HEAD_DIM, DIM_BLOCK, head)
    query = tl.load(query_ptr + row * query_stride + column, mask, 0.0)
    running_max = tl.full((QUERY_BLOCK,), -1e30, tl.float32)
    running_sum = tl.zeros((QUERY_BLOCK,), tl.float32)
    output = tl.zeros((QUERY_BLOCK, DIM_BLOCK), tl.float32)
    first, last = _find_next_row(starts, ends, 0), tl.max(ends, 0)
    while first < last:
        _keys, values, scores, positions, is_visible = _score_key_block(
            query, starts, ends, kv_ptr, kv_stride, first, last, head,
            HEADS, HEAD_DIM, DIM_BLOCK, BLOCK,
        )  # fmt: skip
        if SCORE_COUNT > 0:  # noqa: SIM102 (a compile-time and a run-time condition)
            if head == 0:
                tl.store(score_ptr + row * SCORE_COUNT + positions, scores, is_visible)
        scores = tl.where(is_visible, scores, float("-inf"))
        new_max = tl.maximum(running_max, tl.max(scores, 1))
        weights, rescale = tl.exp(scores - new_max[:, None]), tl.exp(running_max - new_max)
        output = output * rescale[:, None] + _multiply_tiles(weights, values)
        running_sum, running_max = running_sum * rescale + tl.sum(weights, 1), new_max
        first = _find_next_row(starts, ends, first + BLOCK)
    running_sum = tl.maximum(running_sum, 1.0)  # It is below 1 only for an empty range.
    tl.store(output_ptr + row * (HEADS * HEAD_DIM) + column, output / running_sum[:, None], mask)
    tl.store(normalizer_ptr + rows * HEADS + head, running_max + tl.log(running_sum), is_valid)


@triton.jit(do_not_specialize=["query_count"])
def query_gradient_kernel(
    query_ptr: tl.tensor, kv_ptr: tl.tensor, output_grad_ptr: tl.tensor, score_grad_ptr: tl.tensor,
    normalizer_ptr: tl.tensor, delta_ptr: tl.tensor, key_range_ptr: tl.tensor,
    query_stride: tl.tensor, kv_stride: tl.tensor,
    output_ptr: tl.tensor, query_grad_ptr: tl.tensor, query_count: tl.tensor,
    HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, DIM_BLOCK: tl.constexpr, SCORE_COUNT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Also store delta, each query's dot product of output and output gradient."""
    head, rows = tl.program_id(0) % HEADS, tl.program_id(0) // HEADS * BLOCK + tl.arange(0, BLOCK)
    is_valid = rows < query_count
    starts, ends = _load_ranges(key_range_ptr, rows, is_valid)
    row, column, mask = _locate_tile(rows, is_valid, HEAD_DIM, DIM_BLOCK, head)
    query = tl.load(query_ptr + row * query_stride + column, mask, 0.0)
    output = tl.load(output_ptr + row * (HEADS * HEAD_DIM) + column, mask, 0.0)
    output_grad = tl.load(output_grad_ptr + row * (HEADS * HEAD_DIM) + column, mask, 0.0)
    normalizer = tl.load(normalizer_ptr + rows * HEADS + head, is_valid, 0.0)
    delta = tl.sum(output.to(tl.float32) * output_grad.to(tl.float32), 1)
    tl.store(delta_ptr + rows * HEADS + head, delta, is_valid)
    query_grad = tl.zeros((BLOCK, DIM_BLOCK), tl.float32)
    first, last = _find_next_row(starts, ends, 0), tl.max(ends, 0)
    while first < last:
        keys, values, scores, positions, is_visible = _score_key_block(
            query, starts, ends, kv_ptr, kv_stride, first, last, head,
            HEADS, HEAD_DIM, DIM_BLOCK, BLOCK,
        )  # fmt: skip
        weights = tl.exp(tl.where(is_visible, scores - normalizer[:, None], float("-inf")))
        score_grad = weights * (_multiply_tiles(output_grad, tl.trans(values)) - delta[:, None])
        if SCORE_COUNT > 0:  # noqa: SIM102
            if head == 0:
                score_grad += tl.load(score_grad_ptr + row * SCORE_COUNT + positions, is_visible, 0)
        query_grad += _multiply_tiles(score_grad, keys)
        first += BLOCK
    tl.store(query_grad_ptr + row * query_stride + column, query_grad * HEAD_DIM**-0.5, mask)


@triton.jit(do_not_specialize=["key_count"])
def key_gradient_kernel(
    query_ptr: tl.tensor, kv_ptr: tl.tensor, output_grad_ptr: tl.tensor, score_grad_ptr: tl.tensor,
    normalizer_ptr: tl.tensor, delta_ptr: tl.tensor, key_range_ptr: tl.tensor,
    query_stride: tl.tensor, kv_stride: tl.tensor,
    query_range_ptr: tl.tensor, kv_grad_ptr: tl.tensor, key_count: tl.tensor,
    HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, DIM_BLOCK: tl.constexpr, SCORE_COUNT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Compute the gradients of keys and values. Score tiles are [keys, queries] here."""
    head, rows = tl.program_id(0) % HEADS, tl.program_id(0) // HEADS * BLOCK + tl.arange(0, BLOCK)
    starts, ends = _load_ranges(query_range_ptr, rows, rows < key_count)
    row, column, mask = _locate_tile(rows, rows < key_count, HEAD_DIM, DIM_BLOCK, head)
    offsets = row * kv_stride + column
    keys = tl.load(kv_ptr + offsets, mask, 0.0)
    values = tl.load(kv_ptr + offsets + HEADS * HEAD_DIM, mask, 0.0)
    key_grad = tl.zeros((BLOCK, DIM_BLOCK), tl.float32)
    value_grad = tl.zeros((BLOCK, DIM_BLOCK), tl.float32)
    first, last = _find_next_row(starts, ends, 0), tl.max(ends, 0)
    while first < last:
        query_rows = first + tl.arange(0, BLOCK)
        is_valid = query_rows < last
        query_row, _, query_mask = _locate_tile(query_rows, is_valid, HEAD_DIM, DIM_BLOCK, head)
        query = tl.load(query_ptr + query_row * query_stride + column, query_mask, 0.0)
        output_offsets = query_row * (HEADS * HEAD_DIM) + column
        output_grad = tl.load(output_grad_ptr + output_offsets, query_mask, 0.0)
        normalizer = tl.load(normalizer_ptr + query_rows * HEADS + head, is_valid, 0.0)
        delta = tl.load(delta_ptr + query_rows * HEADS + head, is_valid, 0.0)
        is_visible = (query_rows[None, :] >= starts[:, None]) & (
            query_rows[None, :] < ends[:, None]
        )
        scores = _multiply_tiles(keys, tl.trans(query)) * HEAD_DIM**-0.5
        weights = tl.exp(tl.where(is_visible, scores - normalizer[None, :], float("-inf")))
        value_grad += _multiply_tiles(weights, output_grad)
        score_grad = weights * (_multiply_tiles(values, tl.trans(output_grad)) - delta[None, :])
        if SCORE_COUNT > 0:  # noqa: SIM102
            if head == 0:
                bases = query_rows * SCORE_COUNT - tl.load(key_range_ptr + 2 * query_rows, is_valid)
                score_grad += tl.load(score_grad_ptr + bases[None, :] + row, is_visible, 0)
        key_grad += _multiply_tiles(score_grad, query)
        first += BLOCK
    tl.store(kv_grad_ptr + offsets, key_grad * HEAD_DIM**-0.5, mask)
    tl.store(kv_grad_ptr + offsets + HEADS * HEAD_DIM, value_grad, mask)

"""Decoder self-attention over a KV cache that beam search never reorders."""

import triton
import triton.language as tl
from torch import Tensor

BLOCK_SIZE = 16


def compute_paged_attention(
    qkv: Tensor, kv_cache: Tensor, slot_table: Tensor, position: Tensor, head_count: int
) -> Tensor:
    """Append the keys and values of `qkv` [R, 3D] to `kv_cache` [slots, 2D]; return the context.

    `slot_table[r, t]` is the cache slot of hypothesis r at time t, up to t = `position[0]`.
    """
    row_count, width = len(qkv), qkv.size(1) // 3
    output, head_dim = qkv.new_empty(row_count, width), width // head_count
    paged_attention_kernel[(row_count * head_count,)](
        qkv, kv_cache, slot_table, position, output, slot_table.stride(0),
        HEADS=head_count, HEAD_DIM=head_dim, DIM_BLOCK=triton.next_power_of_2(head_dim),
        BLOCK=BLOCK_SIZE, num_warps=1,
    )  # fmt: skip
    return output


@triton.jit
def paged_attention_kernel(
    qkv_ptr: tl.tensor, cache_ptr: tl.tensor, slot_ptr: tl.tensor, position_ptr: tl.tensor,
    output_ptr: tl.tensor, slot_stride: tl.tensor,
    HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, DIM_BLOCK: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    WIDTH: tl.constexpr = HEADS * HEAD_DIM
    row, dims = (tl.program_id(0) // HEADS).to(tl.int64), tl.arange(0, DIM_BLOCK)[None, :]
    columns, is_valid = tl.program_id(0) % HEADS * HEAD_DIM + dims, dims < HEAD_DIM
    input_ptr, position = qkv_ptr + row * 3 * WIDTH + columns, tl.load(position_ptr)
    query = tl.load(input_ptr, is_valid, 0.0).to(tl.float32) * HEAD_DIM**-0.5
    key = tl.load(input_ptr + WIDTH, is_valid, 0.0)
    value = tl.load(input_ptr + 2 * WIDTH, is_valid, 0.0)
    running_max, running_sum = tl.sum(query * key), tl.full((), 1.0, tl.float32)
    output, start = value.to(tl.float32), tl.zeros((), tl.int32)
    while start < position:
        times = start + tl.arange(0, BLOCK)
        slots = tl.load(slot_ptr + row * slot_stride + times, times < position, 0)[:, None]
        times = times[:, None]
        key_ptr = cache_ptr + slots.to(tl.int64) * (2 * WIDTH) + columns
        keys = tl.load(key_ptr, (times < position) & is_valid, 0.0)
        values = tl.load(key_ptr + WIDTH, (times < position) & is_valid, 0.0)
        scores = tl.where(times < position, tl.sum(query * keys, 1, keep_dims=True), float("-inf"))
        new_max = tl.maximum(running_max, tl.max(tl.max(scores, 1), 0))
        weights, rescale = tl.exp(scores - new_max), tl.exp(running_max - new_max)
        output = output * rescale + tl.sum(weights * values, 0, keep_dims=True)
        running_sum, running_max = running_sum * rescale + tl.sum(tl.sum(weights, 1), 0), new_max
        start += BLOCK
    tl.store(output_ptr + row * WIDTH + columns, output / running_sum, is_valid)
    new_slot = tl.load(slot_ptr + row * slot_stride + position).to(tl.int64)
    tl.store(cache_ptr + new_slot * (2 * WIDTH) + columns, key, is_valid)
    tl.store(cache_ptr + new_slot * (2 * WIDTH) + WIDTH + columns, value, is_valid)

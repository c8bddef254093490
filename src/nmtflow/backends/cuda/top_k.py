"""Log-softmax and top-k with one pass over the logits.

The pass keeps the maximum of each block of columns. A selection then reads one block again.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK_SIZE, BLOCKS_PER_TILE = 128, 32


def select_top_k(
    logits: Tensor, is_candidate: Tensor, required_ids: Tensor, k: int, vocabulary_size: int
) -> tuple[Tensor, Tensor]:
    """Compute `nmtflow.decoding.eager_engine.select_top_k`, breaking ties by the lower id."""
    row_count, column_count = logits.shape
    tile_count = triton.cdiv(column_count, BLOCK_SIZE * BLOCKS_PER_TILE)
    block_maxima = logits.new_empty(row_count, tile_count * BLOCKS_PER_TILE, dtype=torch.float32)
    tile_normalizers = block_maxima.new_empty(row_count, tile_count)
    scores = block_maxima.new_empty(row_count, len(required_ids) + k)
    ids = torch.empty_like(scores, dtype=torch.int32)
    common_arguments = (
        logits,
        is_candidate,
        block_maxima,
        tile_normalizers,
        logits.stride(0),
        column_count,
    )
    constants = {"BLOCK": BLOCK_SIZE, "TILE_BLOCKS": BLOCKS_PER_TILE, "TILES": tile_count}
    block_maximum_kernel[(row_count * tile_count,)](*common_arguments, vocabulary_size, **constants)
    top_k_kernel[(row_count,)](
        *common_arguments, required_ids, scores, ids, len(required_ids), k,
        **constants, PADDED_TILES=triton.next_power_of_2(tile_count), num_warps=1,
    )  # fmt: skip
    return scores, ids


@triton.jit
def block_maximum_kernel(
    logits_ptr: tl.tensor, candidate_ptr: tl.tensor, maximum_ptr: tl.tensor,
    normalizer_ptr: tl.tensor, logits_stride: tl.tensor, column_count: tl.tensor,
    vocabulary_size: tl.tensor, BLOCK: tl.constexpr, TILE_BLOCKS: tl.constexpr, TILES: tl.constexpr,
) -> None:  # fmt: skip
    tile, blocks = tl.program_id(0), tl.arange(0, TILE_BLOCKS)
    columns = (tile % TILES * TILE_BLOCKS + blocks[:, None]) * BLOCK + tl.arange(0, BLOCK)[None, :]
    row_ptr = logits_ptr + (tile // TILES).to(tl.int64) * logits_stride
    logits = tl.load(row_ptr + columns, columns < column_count, 0.0).to(tl.float32)
    is_candidate = tl.load(candidate_ptr + columns, columns < column_count, 0)
    logits = tl.where(columns < vocabulary_size, logits, float("-inf"))
    maximum = tl.maximum(tl.max(tl.max(logits, 1), 0), -1e30)
    exp_sum = tl.sum(tl.sum(tl.exp(logits - maximum), 1), 0)
    tl.store(normalizer_ptr + tile, maximum + tl.log(exp_sum))
    block_maxima = tl.max(tl.where(is_candidate, logits, float("-inf")), 1)
    tl.store(maximum_ptr + tile * TILE_BLOCKS + blocks, block_maxima)


@triton.jit(do_not_specialize=["required_count", "k"])
def top_k_kernel(
    logits_ptr: tl.tensor, candidate_ptr: tl.tensor, maximum_ptr: tl.tensor,
    normalizer_ptr: tl.tensor, logits_stride: tl.tensor, column_count: tl.tensor,
    required_ptr: tl.tensor, score_ptr: tl.tensor, id_ptr: tl.tensor, required_count: tl.tensor,
    k: tl.tensor, BLOCK: tl.constexpr, TILE_BLOCKS: tl.constexpr, TILES: tl.constexpr,
    PADDED_TILES: tl.constexpr,
) -> None:  # fmt: skip
    row, tiles = tl.program_id(0).to(tl.int64), tl.arange(0, PADDED_TILES)
    row_ptr, output_offset = logits_ptr + row * logits_stride, row * (required_count + k)
    normalizers = tl.load(normalizer_ptr + row * TILES + tiles, tiles < TILES, float("-inf"))
    normalizer = tl.max(normalizers, 0)
    normalizer += tl.log(tl.sum(tl.exp(normalizers - normalizer), 0))
    for start in range(0, required_count, BLOCK):
        indices = start + tl.arange(0, BLOCK)
        is_required = indices < required_count
        required_ids = tl.load(required_ptr + indices, is_required, 0)
        scores = tl.load(row_ptr + required_ids).to(tl.float32) - normalizer
        tl.store(score_ptr + output_offset + indices, scores, is_required)
        tl.store(id_ptr + output_offset + indices, required_ids, is_required)
    blocks = tl.arange(0, PADDED_TILES * TILE_BLOCKS)
    maximum_offsets = row * (TILES * TILE_BLOCKS) + blocks
    maxima = tl.load(maximum_ptr + maximum_offsets, blocks < TILES * TILE_BLOCKS, float("-inf"))
    best, best_id = tl.full((), float("inf"), tl.float32), tl.zeros((), tl.int32)
    for rank in range(k):
        previous, previous_id = best, best_id
        best = tl.max(maxima, 0)
        block = tl.min(tl.where(maxima == best, blocks, TILES * TILE_BLOCKS), 0)
        ids = block * BLOCK + tl.arange(0, BLOCK)
        logits = tl.load(row_ptr + ids, ids < column_count, 0.0).to(tl.float32)
        is_remaining = (logits < previous) | ((logits == previous) & (ids > previous_id))
        is_remaining &= tl.load(candidate_ptr + ids, ids < column_count, 0) != 0
        logits = tl.where(is_remaining, logits, float("-inf"))
        best_id = tl.min(tl.where(logits == best, ids, column_count - 1), 0)
        tl.store(score_ptr + output_offset + required_count + rank, best - normalizer)
        tl.store(id_ptr + output_offset + required_count + rank, best_id)
        next_best = tl.max(tl.where(ids == best_id, float("-inf"), logits), 0)
        maxima = tl.where(blocks == block, next_best, maxima)

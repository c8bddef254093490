"""Bias, dropout, residual connection and layer normalization in one kernel."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from nmtflow.backends.cuda.graphs import SideStream

TILE_SIZE = 1024
"""Elements that a program processes at once."""
BACKWARD_TILE_COUNT = 8
"""Tiles per program in the backward pass, which sums their parameter gradients in registers."""
EPSILON = tl.constexpr(1e-5)
"""The default of nn.LayerNorm."""


class ResidualLayerNorm(torch.autograd.Function):
    """Return `total = residual + dropout(branch + branch_bias)` and `layer_norm(total)`, [N, D].

    The dropout mask is a hash of `seed[0]` and the element index, so it is not stored.
    """

    @staticmethod
    def forward(
        context: Any,
        branch: Tensor,
        branch_bias: Tensor,
        residual: Tensor,
        weight: Tensor,
        bias: Tensor,
        seed: Tensor,
        dropout_rate: float,
        side_stream: SideStream,
    ) -> tuple[Tensor, Tensor]:
        total, normalized = torch.empty_like(branch), torch.empty_like(branch)
        program_count, constants = _plan_launch(branch, 1)
        layer_norm_kernel[(program_count,)](
            branch, branch_bias, residual, weight, bias, total, normalized,
            seed, dropout_rate, len(branch), **constants,
        )  # fmt: skip
        context.save_for_backward(total, weight, seed)
        context.dropout_rate, context.side_stream = dropout_rate, side_stream
        return total, normalized

    @staticmethod
    def backward(context: Any, total_grad: Tensor, normalized_grad: Tensor) -> tuple[Any, ...]:
        total, weight, seed = context.saved_tensors
        branch_grad, residual_grad = torch.empty_like(total), torch.empty_like(total)
        program_count, constants = _plan_launch(total, BACKWARD_TILE_COUNT)
        partial_sums = total.new_empty((program_count, 3, total.size(1)), dtype=torch.float32)
        layer_norm_gradient_kernel[(program_count,)](
            total, weight, total_grad.contiguous(), normalized_grad.contiguous(),
            branch_grad, residual_grad, partial_sums,
            seed, context.dropout_rate, len(total), **constants, TILES=BACKWARD_TILE_COUNT,
        )  # fmt: skip
        sums = context.side_stream.submit_work(lambda x: x.sum(0).to(total.dtype), partial_sums)
        return branch_grad, sums[0], residual_grad, sums[1], sums[2], None, None, None


def _plan_launch(rows: Tensor, tile_count: int) -> tuple[int, dict[str, int]]:
    width = rows.size(1)
    width_block = triton.next_power_of_2(width)
    row_block = max(1, TILE_SIZE // width_block)
    constants = {"WIDTH": width, "WIDTH_BLOCK": width_block, "ROW_BLOCK": row_block}
    return triton.cdiv(len(rows), row_block * tile_count), constants


@triton.jit
def _locate_tile(
    tile: tl.tensor, row_count: tl.tensor,
    WIDTH: tl.constexpr, WIDTH_BLOCK: tl.constexpr, ROW_BLOCK: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    rows = tile * ROW_BLOCK + tl.arange(0, ROW_BLOCK)[:, None]
    columns = tl.arange(0, WIDTH_BLOCK)[None, :]
    return rows.to(tl.int64) * WIDTH + columns, (rows < row_count) & (columns < WIDTH)


@triton.jit
def _load_floats(pointers: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.load(pointers, mask, 0.0).to(tl.float32)


@triton.jit
def _apply_dropout(
    x: tl.tensor, offsets: tl.tensor, seed_ptr: tl.tensor, rate: tl.tensor
) -> tl.tensor:
    """The hash is MurmurHash3's 32-bit finalizer, a tenth of the instructions of tl.rand."""
    bits = offsets.to(tl.uint32) * 0x9E3779B1 + tl.load(seed_ptr).to(tl.uint32)
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return tl.where((bits >> 8).to(tl.float32) >= rate * (1 << 24), x * (1 / (1 - rate)), 0.0)


@triton.jit
def _standardize_rows(
    x: tl.tensor, mask: tl.tensor, WIDTH: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    centered = tl.where(mask, x - tl.sum(x, 1, keep_dims=True) / WIDTH, 0.0)
    inverse_std = tl.rsqrt(tl.sum(centered * centered, 1, keep_dims=True) / WIDTH + EPSILON)
    return centered * inverse_std, inverse_std


@triton.jit(do_not_specialize=["row_count"])
def layer_norm_kernel(
    branch_ptr: tl.tensor, branch_bias_ptr: tl.tensor, residual_ptr: tl.tensor,
    weight_ptr: tl.tensor, bias_ptr: tl.tensor, total_ptr: tl.tensor, normalized_ptr: tl.tensor,
    seed_ptr: tl.tensor, dropout_rate: tl.tensor, row_count: tl.tensor,
    WIDTH: tl.constexpr, WIDTH_BLOCK: tl.constexpr, ROW_BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    offsets, mask = _locate_tile(tl.program_id(0), row_count, WIDTH, WIDTH_BLOCK, ROW_BLOCK)
    columns = tl.arange(0, WIDTH_BLOCK)[None, :]
    branch = _load_floats(branch_ptr + offsets, mask)
    branch += _load_floats(branch_bias_ptr + columns, columns < WIDTH)
    total = _load_floats(residual_ptr + offsets, mask)
    total += _apply_dropout(branch, offsets, seed_ptr, dropout_rate)
    total = total.to(total_ptr.dtype.element_ty)
    tl.store(total_ptr + offsets, total, mask)
    normalized, _ = _standardize_rows(total.to(tl.float32), mask, WIDTH)
    normalized *= _load_floats(weight_ptr + columns, columns < WIDTH)
    normalized += _load_floats(bias_ptr + columns, columns < WIDTH)
    tl.store(normalized_ptr + offsets, normalized, mask)


@triton.jit(do_not_specialize=["row_count"])
def layer_norm_gradient_kernel(
    total_ptr: tl.tensor, weight_ptr: tl.tensor, total_grad_ptr: tl.tensor,
    normalized_grad_ptr: tl.tensor, branch_grad_ptr: tl.tensor, residual_grad_ptr: tl.tensor,
    partial_sum_ptr: tl.tensor, seed_ptr: tl.tensor, dropout_rate: tl.tensor, row_count: tl.tensor,
    WIDTH: tl.constexpr, WIDTH_BLOCK: tl.constexpr, ROW_BLOCK: tl.constexpr, TILES: tl.constexpr,
) -> None:  # fmt: skip
    """Each program also stores its rows' gradients of branch_bias, weight and bias."""
    columns = tl.arange(0, WIDTH_BLOCK)[None, :]
    weight = _load_floats(weight_ptr + columns, columns < WIDTH)
    branch_bias_grad = tl.zeros((ROW_BLOCK, WIDTH_BLOCK), tl.float32)
    weight_grad, bias_grad = branch_bias_grad, branch_bias_grad
    for index in range(TILES):
        tile = tl.program_id(0) * TILES + index
        offsets, mask = _locate_tile(tile, row_count, WIDTH, WIDTH_BLOCK, ROW_BLOCK)
        total = _load_floats(total_ptr + offsets, mask)
        normalized_grad = _load_floats(normalized_grad_ptr + offsets, mask)
        total_grad = _load_floats(total_grad_ptr + offsets, mask)
        standardized, inverse_std = _standardize_rows(total, mask, WIDTH)
        scaled = normalized_grad * weight
        correction = standardized * tl.sum(scaled * standardized, 1, keep_dims=True)
        correction += tl.sum(scaled, 1, keep_dims=True)
        total_grad += inverse_std * (scaled - correction / WIDTH)
        branch_grad = _apply_dropout(total_grad, offsets, seed_ptr, dropout_rate)
        tl.store(residual_grad_ptr + offsets, total_grad, mask)
        tl.store(branch_grad_ptr + offsets, branch_grad, mask)
        branch_bias_grad = branch_bias_grad + branch_grad
        weight_grad = weight_grad + normalized_grad * standardized
        bias_grad = bias_grad + normalized_grad
    sum_ptr, is_valid = partial_sum_ptr + tl.program_id(0) * 3 * WIDTH + columns, columns < WIDTH
    tl.store(sum_ptr, tl.sum(branch_bias_grad, 0, keep_dims=True), is_valid)
    tl.store(sum_ptr + WIDTH, tl.sum(weight_grad, 0, keep_dims=True), is_valid)
    tl.store(sum_ptr + 2 * WIDTH, tl.sum(bias_grad, 0, keep_dims=True), is_valid)

"""Quantize weights and inputs to bytes, for `multiply_add`. Each row has its own scale.

Inputs are signed. Weights are stored unsigned, with WEIGHT_OFFSET added, and each accumulator
starts at the value that cancels this offset.

Without VNNI, `multiply_add` sums in 16 bits, which halves its multiplications. Each half of an
accumulator sums the 32 products of a half-block: bytes 0 and 1, or 2 and 3, of BLOCK_DEPTH packed
elements. By the Cauchy-Schwarz inequality, that sum is at most the product of the half-blocks'
norms. The scales limit those norms, which rounding raises by at most sqrt(32) / 2, so that no input
can overflow the sum.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nmtflow.utils.arrays import FloatArray
from nmtflow.utils.jit import compile_inline
from nmtflow.utils.simd import (
    broadcast_scalar,
    compute_maximum,
    load_vector,
    reduce_max,
    reduce_sum,
    round_vector,
    store_vector,
)
from nmtflow.utils.vector_type import HAS_VNNI, VECTOR_WIDTH

BLOCK_DEPTH = 1 << 30 if HAS_VNNI else 16
"""The number of packed elements that one accumulator sums."""
WEIGHT_OFFSET = 128 if HAS_VNNI else 64
_MAX_INPUT, _MAX_INPUT_NORM, _MAX_WEIGHT_NORM = 127, 253, 125
_LOW_HALF_MASK = np.resize(np.array([1, 1, 0, 0], np.float32), VECTOR_WIDTH)


def quantize_weight(weight: FloatArray) -> tuple[NDArray[np.int32], FloatArray]:
    """Return the packed bytes [rows, depth] and the scales [rows] of `weight`."""
    row_count, width = weight.shape
    scales = np.maximum(np.maximum(weight.max(1), -weight.min(1)), 1e-30) / (WEIGHT_OFFSET - 1)
    if not HAS_VNNI:
        padded = np.pad(weight, ((0, 0), (0, -width % (4 * BLOCK_DEPTH))))
        blocks = padded.reshape(row_count, -1, 4 * BLOCK_DEPTH)
        low_mask = np.resize(_LOW_HALF_MASK, 4 * BLOCK_DEPTH)
        squared_norms = np.square(blocks, out=blocks) @ np.stack([low_mask, 1 - low_mask], 1)
        scales = np.maximum(scales, np.sqrt(squared_norms.max((1, 2))) / _MAX_WEIGHT_NORM)
    scaled = weight / scales[:, None]
    scaled += WEIGHT_OFFSET
    values = np.zeros((row_count, width + -width % 4), np.uint8)
    values[:, :width] = np.rint(scaled, out=scaled)
    return values.view(np.int32), scales


@compile_inline
def quantize_input(x: FloatArray) -> tuple[NDArray[np.int32], NDArray[np.int32], FloatArray]:
    """Return the packed bytes, the accumulators' initial values [rows, blocks] and the scales."""
    width, block_width = x.shape[1], 4 * BLOCK_DEPTH
    values = np.empty((len(x), width + -width % 4), np.int8)
    offsets = np.empty((len(x), -(-width // block_width)), np.int32)
    scales = np.empty(len(x), np.float32)
    for row in range(len(x)):
        scales[row] = _compute_input_scale(x, row)
        inverse_scale = np.float32(1) / scales[row]
        for block in range(offsets.shape[1]):
            sums = broadcast_scalar(0.0)
            for start in range(
                block * block_width, min((block + 1) * block_width, width), VECTOR_WIDTH
            ):
                vector = load_vector(x, row * width + start, width - start)
                quantized = round_vector(vector * inverse_scale)
                store_vector(values, row * values.shape[1] + start, quantized, width - start)
                sums += quantized
            low, high = _sum_halves(sums * np.float32(-WEIGHT_OFFSET))
            offsets[row, block] = low + high if HAS_VNNI else int(high) << 16 | int(low) & 0xFFFF
    return values.view(np.int32), offsets, scales


@compile_inline
def _compute_input_scale(x: FloatArray, row: int) -> Any:
    width, block_width = x.shape[1], 4 * BLOCK_DEPTH
    max_squares, max_squared_norm = broadcast_scalar(1e-30), np.float32(0)
    for block_start in range(0, width, block_width):
        sums = broadcast_scalar(0.0)
        for start in range(block_start, min(block_start + block_width, width), VECTOR_WIDTH):
            vector = load_vector(x, row * width + start, width - start)
            max_squares = compute_maximum(max_squares, vector * vector)
            sums += vector * vector
        if not HAS_VNNI:
            low, high = _sum_halves(sums)
            max_squared_norm = max(max_squared_norm, low, high)
    return max(
        np.sqrt(reduce_max(max_squares)) / np.float32(_MAX_INPUT),
        np.sqrt(max_squared_norm) / np.float32(_MAX_INPUT_NORM),
    )


@compile_inline
def _sum_halves(vector: Any) -> tuple[Any, Any]:
    low = vector * load_vector(_LOW_HALF_MASK, 0)
    return reduce_sum(low), reduce_sum(vector - low)

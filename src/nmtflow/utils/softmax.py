"""Softmax for Numba kernels, over the `length` elements from `offset` of a flat array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nmtflow.utils.arrays import FloatArray
from nmtflow.utils.jit import compile_exact_kernel, compile_inline
from nmtflow.utils.simd import (
    broadcast_scalar,
    compute_exp,
    compute_maximum,
    fill_tail,
    load_vector,
    reduce_max,
    reduce_sum,
    store_vector,
)
from nmtflow.utils.vector_type import VECTOR_WIDTH


@compile_inline
def apply_softmax(scores: FloatArray, offset: int, length: int) -> None:
    """Apply softmax in place, and zero the following elements up to a multiple of VECTOR_WIDTH."""
    max_score, sums = compute_range_max(scores, offset, length), broadcast_scalar(0.0)
    for start in range(0, length, VECTOR_WIDTH):
        exponentials = fill_tail(
            compute_exp(load_vector(scores, offset + start) - max_score), length - start, 0.0
        )
        store_vector(scores, offset + start, exponentials)
        sums += exponentials
    inverse_sum = np.float32(1) / reduce_sum(sums)
    for start in range(offset, offset + length, VECTOR_WIDTH):
        store_vector(scores, start, load_vector(scores, start) * inverse_sum)


@compile_exact_kernel
def apply_log_softmax(scores: FloatArray) -> FloatArray:
    """Apply log-softmax in place to each row of `scores`, and return `scores`."""
    column_count = scores.shape[1]
    for offset in range(0, scores.size, column_count):
        normalizer = compute_log_sum_exp(scores, offset, column_count)
        for start in range(0, column_count, VECTOR_WIDTH):
            store_vector(
                scores,
                offset + start,
                load_vector(scores, offset + start, column_count - start) - normalizer,
                column_count - start,
            )
    return scores


@compile_inline
def compute_log_sum_exp(scores: NDArray[Any], offset: int, length: int) -> Any:
    max_score, sums = compute_range_max(scores, offset, length), broadcast_scalar(0.0)
    for start in range(0, length, VECTOR_WIDTH):
        count = length - start
        sums += compute_exp(
            fill_tail(load_vector(scores, offset + start, count), count, -np.inf) - max_score
        )
    return max_score + np.log(reduce_sum(sums))


@compile_inline
def compute_range_max(scores: NDArray[Any], offset: int, length: int) -> Any:
    maxima = broadcast_scalar(-np.inf)
    for start in range(0, length, VECTOR_WIDTH):
        count = length - start
        maxima = compute_maximum(
            maxima, fill_tail(load_vector(scores, offset + start, count), count, -np.inf)
        )
    return reduce_max(maxima)

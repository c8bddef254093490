"""Matrix multiplication with prepacked weights, in fp32 or int8.

A packed element has four bytes: one float32 or four int8 values, so both precisions share all code.
`depth` is the number of packed elements per row. The epilogue holds the per-output values that are
applied after the accumulation.
"""

from typing import Any, cast

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from nmtflow.backends.cpu.quantization import (
    BLOCK_DEPTH,
    quantize_input,
)
from nmtflow.utils.arrays import FloatArray
from nmtflow.utils.jit import compile_exact_kernel, compile_inline
from nmtflow.utils.simd import (
    add_accumulator,
    broadcast_scalar,
    compute_maximum,
    convert_to_float,
    load_vector,
    multiply_add,
    prefetch_cache_line,
    store_vector,
)
from nmtflow.utils.vector_type import VECTOR_WIDTH

PackedArray = NDArray[Any]
"""An array whose dtype depends on the precision: float32, 4 x int8 as int32, or bf16 as uint16."""

ROW_BLOCK_SIZE = 192
"""The number of input rows that are processed together, so that they stay in the CPU cache."""
OVERWRITE, ACCUMULATE, FIRST_COLUMN = cast(
    tuple[bool, bool, int], (np.False_, np.True_, np.int64(0))
)
"""Arguments for kernels. Numba would compile the callee again for each Python literal."""
SCALE, BIAS = range(2)
"""The fields of an epilogue."""


def prepare_input(
    x: FloatArray, panels: PackedArray
) -> tuple[PackedArray, PackedArray, FloatArray]:
    """Return the results of `quantize_input`, or their equivalent if `panels` is in fp32.

    Only kernels can call this function, through its overload.
    """
    raise NotImplementedError


@overload(prepare_input, strict=False)  # type: ignore[untyped-decorator]
def _overload_prepare_input(x: Any, panels: Any) -> Any:
    if panels.dtype == types.float32:
        return lambda x, panels: (x, np.zeros((len(x), 1), np.float32), np.ones(len(x), np.float32))
    return lambda x, panels: quantize_input(x)


@compile_exact_kernel
def apply_linear(
    x: FloatArray,
    panels: PackedArray,
    epilogue: FloatArray,
    output: FloatArray,
    accumulate: bool,
    min_value: float,
) -> None:
    """Store the linear layer's result in `output`, or add it if `accumulate`.

    The stored values are at least `min_value`, so 0 applies a ReLU.
    """
    values, offsets, scales = prepare_input(x, panels)
    multiply_panels(
        values, offsets, scales, panels, epilogue, output, FIRST_COLUMN, accumulate, min_value
    )


@compile_inline
def multiply_panels(
    x: PackedArray,
    offsets: PackedArray,
    scales: FloatArray,
    panels: PackedArray,
    epilogue: FloatArray,
    output: FloatArray,
    first_column: int,
    accumulate: bool,
    min_value: float,
) -> None:
    """Multiply `x` [rows, depth] by `panels` into `output[:, first_column:]`."""
    row_count, column_count = len(x), output.shape[1]
    for block_start in range(0, row_count, ROW_BLOCK_SIZE):
        for panel in range(len(panels)):
            column = first_column + panel * VECTOR_WIDTH
            for row in range(block_start, min(block_start + ROW_BLOCK_SIZE, row_count), 6):
                if row == row_count - 1:
                    total = _multiply_row(x, offsets, row, panels, panel)
                    totals = total, total, total, total, total, total
                else:
                    totals = _multiply_six_rows(x, offsets, row, panels, panel)
                total0, total1, total2, total3, total4, total5 = totals
                epilogue_offset = 2 * panel * VECTOR_WIDTH
                for output_row in range(row, min(row + 6, row_count)):
                    result = multiply_add(
                        load_vector(epilogue, epilogue_offset + BIAS * VECTOR_WIDTH),
                        convert_to_float(total0),
                        load_vector(epilogue, epilogue_offset + SCALE * VECTOR_WIDTH)
                        * scales[output_row],
                    )
                    if accumulate:
                        result += load_vector(
                            output, output_row * column_count + column, column_count - column
                        )
                    store_vector(
                        output,
                        output_row * column_count + column,
                        compute_maximum(result, min_value),
                        column_count - column,
                    )
                    total0, total1, total2, total3, total4 = total1, total2, total3, total4, total5


@compile_inline
def _multiply_six_rows(
    x: PackedArray, offsets: PackedArray, row: int, panels: PackedArray, panel: int
) -> tuple[Any, ...]:
    """Return the products of six rows from `row` on. Six accumulators fit in the registers."""
    last_row, depth = len(x) - 1, x.shape[1]
    row1, row2, row3 = min(row + 1, last_row), min(row + 2, last_row), min(row + 3, last_row)
    row4, row5 = min(row + 4, last_row), min(row + 5, last_row)
    total0 = total1 = total2 = total3 = total4 = total5 = broadcast_scalar(x.dtype.type(0))
    # Each row group prefetches a part of the next panel, which is rarely in the cache.
    prefetch_offset = ((panel + 1) * VECTOR_WIDTH + row // 6 % (VECTOR_WIDTH // 16) * 16) * depth
    for block in range(offsets.shape[1]):
        sum0, sum1 = broadcast_scalar(offsets[row, block]), broadcast_scalar(offsets[row1, block])
        sum2, sum3 = broadcast_scalar(offsets[row2, block]), broadcast_scalar(offsets[row3, block])
        sum4, sum5 = broadcast_scalar(offsets[row4, block]), broadcast_scalar(offsets[row5, block])
        for k in _get_block_range(offsets, block, depth):
            prefetch_cache_line(panels, prefetch_offset + 16 * k)
            weights = load_vector(panels, (panel * depth + k) * VECTOR_WIDTH)
            sum0 = multiply_add(sum0, x[row, k], weights)
            sum1 = multiply_add(sum1, x[row1, k], weights)
            sum2 = multiply_add(sum2, x[row2, k], weights)
            sum3 = multiply_add(sum3, x[row3, k], weights)
            sum4 = multiply_add(sum4, x[row4, k], weights)
            sum5 = multiply_add(sum5, x[row5, k], weights)
        total0, total1 = add_accumulator(total0, sum0), add_accumulator(total1, sum1)
        total2, total3 = add_accumulator(total2, sum2), add_accumulator(total3, sum3)
        total4, total5 = add_accumulator(total4, sum4), add_accumulator(total5, sum5)
    return total0, total1, total2, total3, total4, total5


@compile_inline
def _multiply_row(
    x: PackedArray, offsets: PackedArray, row: int, panels: PackedArray, panel: int
) -> Any:
    depth, total = x.shape[1], broadcast_scalar(x.dtype.type(0))
    for block in range(offsets.shape[1]):
        sums = broadcast_scalar(offsets[row, block])
        for k in _get_block_range(offsets, block, depth):
            weights = load_vector(panels, (panel * depth + k) * VECTOR_WIDTH)
            sums = multiply_add(sums, x[row, k], weights)
        total = add_accumulator(total, sums)
    return total


@compile_inline
def _get_block_range(offsets: PackedArray, block: int, depth: int) -> range:
    """Return the packed columns of `block`. The last block extends to `depth`."""
    stop = depth if block == offsets.shape[1] - 1 else (block + 1) * BLOCK_DEPTH
    return range(block * BLOCK_DEPTH, stop)

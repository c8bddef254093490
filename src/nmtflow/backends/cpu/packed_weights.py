"""Weights in the layout of `gemm`: linear layers and embedding tables."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nmtflow.backends.cpu.gemm import BIAS, SCALE, PackedArray, apply_linear
from nmtflow.backends.cpu.quantization import WEIGHT_OFFSET, quantize_weight
from nmtflow.utils.arrays import FloatArray, IntArray
from nmtflow.utils.jit import compile_exact_kernel
from nmtflow.utils.vector_type import VECTOR_WIDTH


class WeightMatrix(NamedTuple):
    """A row-major weight, for embedding lookups and for packing a subset of its rows."""

    values: PackedArray
    """[rows, depth]"""
    epilogue: FloatArray
    """[rows, 2]: each row's quantization scale and bias"""
    width: int

    @classmethod
    def from_weight(cls, weight: FloatArray, bias: FloatArray | None, use_int8: bool) -> Self:
        epilogue = np.zeros((len(weight), 2), np.float32)
        epilogue[:, SCALE], epilogue[:, BIAS] = 1, 0 if bias is None else bias
        if not use_int8:
            return cls(np.ascontiguousarray(weight), epilogue, weight.shape[1])
        values, epilogue[:, SCALE] = quantize_weight(weight)
        return cls(values, epilogue, weight.shape[1])

    def add_rows(self, ids: IntArray, factor: float, output: FloatArray) -> None:
        """Add `factor` times the rows `ids` to `output` [len(ids), width]."""
        is_int8 = self.values.dtype != np.float32
        values = self.values.view(np.uint8) if is_int8 else self.values
        _add_rows(values, self.epilogue, WEIGHT_OFFSET * is_int8, ids, factor, output)

    def pack_panels(self, ids: IntArray) -> "Panels":
        """Pack the rows `ids`. The product is -inf for a negative id and for padding."""
        panel_count = -(-len(ids) // VECTOR_WIDTH)
        values = allocate_aligned(
            (panel_count, self.values.shape[1], VECTOR_WIDTH), self.values.dtype
        )
        panels = Panels(values, allocate_aligned((panel_count, 2, VECTOR_WIDTH), np.float32))
        _pack_rows(self.values, self.epilogue, ids, *panels)
        return panels


class Panels(NamedTuple):
    """A weight in groups of VECTOR_WIDTH rows, in the order that `multiply_panels` reads them."""

    values: PackedArray
    """[panels, depth, VECTOR_WIDTH]"""
    epilogue: FloatArray
    """[panels, 2, VECTOR_WIDTH]"""


class Linear:
    def __init__(self, weight: FloatArray, bias: FloatArray | None, use_int8: bool) -> None:
        self.panels = WeightMatrix.from_weight(weight, bias, use_int8).pack_panels(
            np.arange(len(weight))
        )
        self._output_width = len(weight)

    def __call__(self, x: FloatArray, accumulator: FloatArray | None = None) -> FloatArray:
        """Return `x @ weight.T + bias`, added in place to `accumulator` if one is passed."""
        output = (
            np.empty((len(x), self._output_width), np.float32)
            if accumulator is None
            else accumulator
        )
        apply_linear(x, *self.panels, output, accumulator is not None, -np.inf)
        return output


def allocate_aligned(shape: tuple[int, ...], dtype: Any) -> PackedArray:
    """Return an uninitialized array that is aligned to a 64-byte cache line."""
    buffer = np.empty(math.prod(shape) + 32, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + len(buffer) - 32].reshape(shape)


@compile_exact_kernel
def _add_rows(
    values: PackedArray,
    epilogue: FloatArray,
    offset: int,
    ids: IntArray,
    factor: float,
    output: FloatArray,
) -> None:
    for index, row in enumerate(ids):
        if not 0 <= row < len(values):
            raise IndexError("A token id is outside the embedding table.")
        scale = epilogue[row, SCALE] * np.float32(factor)
        for column in range(output.shape[1]):
            output[index, column] += (np.float32(values[row, column]) - np.float32(offset)) * scale


@compile_exact_kernel
def _pack_rows(
    rows: PackedArray,
    row_epilogue: FloatArray,
    ids: IntArray,
    panels: PackedArray,
    epilogue: FloatArray,
) -> None:
    for index in range(len(panels) * VECTOR_WIDTH):
        panel, column = index // VECTOR_WIDTH, index % VECTOR_WIDTH
        is_valid = index < len(ids) and ids[index] >= 0
        row = ids[index] if is_valid else 0
        for k in range(rows.shape[1]):
            panels[panel, k, column] = rows[row, k]
        for field in range(2):
            epilogue[panel, field, column] = row_epilogue[row, field]
        if not is_valid:
            epilogue[panel, BIAS, column] = -np.inf

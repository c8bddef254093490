"""Read and write weights as safetensors, with optional int8 or sparse storage of matrices."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save

from nmtflow.utils.arrays import FloatArray

Weights = Mapping[str, FloatArray]

MIN_SPARSITY = 0.25
"""A matrix with at least this fraction of zeros is stored as a bit mask and non-zero values."""


def quantize_rows(matrix: FloatArray) -> tuple[NDArray[np.int8], FloatArray]:
    """Return int8 values [rows, columns] and scales [rows] whose product approximates `matrix`."""
    scales = np.maximum(np.maximum(matrix.max(1), -matrix.min(1)), 1e-30) / np.float32(127)
    scaled = matrix / scales[:, None]
    return np.rint(scaled, out=scaled).astype(np.int8), scales


def write_weights(path: Path, weights: Weights, int8: bool = False) -> None:
    """Write `weights` to `path`, quantizing matrices if `int8` is set.

    A quantized matrix adds the tensor `<name>:scales`. A sparse one adds `<name>:mask` and
    `<name>:shape`.
    """
    tensors: dict[str, NDArray[Any]] = {}
    for name, weight in weights.items():
        values: NDArray[Any] = weight
        if weight.ndim == 2 and int8:
            values, tensors[f"{name}:scales"] = quantize_rows(weight)
        if weight.ndim == 2 and (weight == 0).mean() >= MIN_SPARSITY:
            tensors[f"{name}:mask"] = np.packbits(weight != 0)
            tensors[f"{name}:shape"] = np.array(weight.shape)
            values = values[weight != 0]
        tensors[name] = np.ascontiguousarray(values)
    path.write_bytes(save(tensors))


class WeightFile(Weights):
    """A lazy mapping of names to fp32 weights, so that a model is never in memory twice."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with safe_open(path, "numpy") as file:
            self._keys = list(file.keys())

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._keys if ":" not in key)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    def __getitem__(self, name: str) -> FloatArray:
        if name not in self:
            raise KeyError(name)
        with safe_open(self._path, "numpy") as file:
            weight: FloatArray = file.get_tensor(name).astype(np.float32, copy=False)
            if f"{name}:mask" in self:
                values, weight = weight, np.zeros(file.get_tensor(f"{name}:shape"), np.float32)
                mask = np.unpackbits(file.get_tensor(f"{name}:mask"), count=weight.size)
                weight.reshape(-1)[mask.view(np.bool_)] = values
            if f"{name}:scales" in self:
                weight *= file.get_tensor(f"{name}:scales")[:, None]
        return weight

"""The Transformer's residual sublayers, one kernel each: call overhead dominates for few rows."""

from typing import NamedTuple

import numpy as np

from nmtflow.backends.cpu.gemm import ACCUMULATE, OVERWRITE, PackedArray, apply_linear
from nmtflow.backends.cpu.layers import apply_layer_norm, compute_attention, write_kv_cache
from nmtflow.utils.arrays import FloatArray, IntArray
from nmtflow.utils.jit import compile_exact_kernel


class SublayerWeights(NamedTuple):
    """The leading arguments of both kernels: a layer norm and two packed linear layers."""

    norm_weight: FloatArray
    norm_bias: FloatArray
    inner_width: int
    inner_panels: PackedArray
    inner_epilogue: FloatArray
    output_panels: PackedArray
    output_epilogue: FloatArray


@compile_exact_kernel
def add_feed_forward(
    norm_weight: FloatArray,
    norm_bias: FloatArray,
    inner_width: int,
    inner_panels: PackedArray,
    inner_epilogue: FloatArray,
    output_panels: PackedArray,
    output_epilogue: FloatArray,
    x: FloatArray,
) -> None:
    """Add `output(relu(inner(layer_norm(x))))` to `x` [rows, D] in place."""
    inner = np.empty((len(x), inner_width), np.float32)
    apply_linear(
        apply_layer_norm(x, norm_weight, norm_bias),
        inner_panels,
        inner_epilogue,
        inner,
        OVERWRITE,
        0.0,
    )
    apply_linear(inner, output_panels, output_epilogue, x, ACCUMULATE, -np.inf)


@compile_exact_kernel
def add_attention(
    norm_weight: FloatArray,
    norm_bias: FloatArray,
    inner_width: int,
    inner_panels: PackedArray,
    inner_epilogue: FloatArray,
    output_panels: PackedArray,
    output_epilogue: FloatArray,
    x: FloatArray,
    kv_cache: PackedArray,
    slots: IntArray,
    lengths: IntArray,
    query_groups: IntArray,
    head_count: int,
    first_head_weights: FloatArray,
) -> None:
    """Add the attention sublayer's output to `x` [rows, D] in place.

    For self-attention, `inner_width` is 3D, and the keys and values of `x` are first written to the
    last rows of `kv_cache`. See `compute_attention` for the arguments from `kv_cache` on.
    """
    inner, width = np.empty((len(x), inner_width), np.float32), x.shape[1]
    apply_linear(
        apply_layer_norm(x, norm_weight, norm_bias),
        inner_panels,
        inner_epilogue,
        inner,
        OVERWRITE,
        -np.inf,
    )
    if inner_width > width:
        write_kv_cache(inner, kv_cache[len(kv_cache) - len(x) :])
    scale = (width // head_count) ** -0.5
    context = compute_attention(
        inner, kv_cache, slots, lengths, query_groups, head_count, scale, first_head_weights
    )
    apply_linear(context, output_panels, output_epilogue, x, ACCUMULATE, -np.inf)

"""SIMD intrinsics for Numba kernels, on the type of `vector_type`.

Arrays are C-contiguous and take flat indices. An array of uint16 holds bf16 values.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nmtflow.utils.vector_type import (
    AVX2_REGISTER_WIDTH,
    BF16_VECTOR,
    BYTE_VECTOR,
    F32,
    FLOAT_VECTOR,
    FLOATS,
    HAS_VNNI,
    I32,
    INT_VECTOR,
    INTS,
    REGISTER_WIDTH,
    VECTOR_WIDTH,
    Vector,
    call_llvm,
    define_intrinsic,
    emit_broadcast,
    emit_shuffle,
    register_intrinsic,
)


def _emit_prefix_mask(builder: Any, count: Any) -> Any:
    limit = emit_broadcast(builder, builder.trunc(count, I32))
    return builder.icmp_signed("<", INT_VECTOR(list(range(VECTOR_WIDTH))), limit)


def _emit_access(
    builder: Any, count: Any, emit_unmasked: Callable[[], Any], emit_masked: Callable[[Any], Any]
) -> None:
    """Emit a memory access to `count` elements. Without AVX-512, masks are slow or emulated."""
    if count is None:
        emit_unmasked()
    elif REGISTER_WIDTH == 16:
        emit_masked(_emit_prefix_mask(builder, count))
    else:
        is_full = builder.icmp_signed(">=", count, count.type(VECTOR_WIDTH))
        with builder.if_else(is_full, likely=True) as (unmasked_branch, masked_branch):
            with unmasked_branch:
                emit_unmasked()
            with masked_branch:
                emit_masked(_emit_prefix_mask(builder, count))


def _emit_byte_dot_product(builder: Any, accumulator: Any, left: Any, right: Any) -> Any:
    """Implement `multiply_add` for one register of integers."""
    register_type, bit_count = accumulator.type, 32 * accumulator.type.count
    if HAS_VNNI:
        name = f"x86.avx512.vpdpbusd.{bit_count}"
        return call_llvm(builder, name, register_type, accumulator, right, left)
    byte_type, word_type = (ir.VectorType(ir.IntType(bits), bit_count // bits) for bits in (8, 16))
    operands = (builder.bitcast(operand, byte_type) for operand in (right, left))
    pair_sums = call_llvm(builder, "x86.avx2.pmadd.ub.sw", word_type, *operands)
    sums = builder.add(builder.bitcast(accumulator, word_type), pair_sums)
    return builder.bitcast(sums, register_type)


def _emit_halves_sum(builder: Any, register: Any) -> Any:
    word_type = ir.VectorType(ir.IntType(16), 2 * register.type.count)
    words = builder.bitcast(register, word_type)
    return call_llvm(builder, "x86.avx2.pmadd.wd", register.type, words, word_type(1))


def _emit_for_each_register(builder: Any, emit_ir: Callable[..., Any], *vectors: Any) -> Any:
    parts, width = [], REGISTER_WIDTH if HAS_VNNI else AVX2_REGISTER_WIDTH
    for start in range(0, VECTOR_WIDTH, width):
        indices = range(start, start + width)
        registers = (emit_shuffle(builder, vector, vector, indices) for vector in vectors)
        parts.append(emit_ir(builder, *registers))
    while len(parts) > 1:
        indices = range(2 * parts[0].type.count)
        parts = [
            emit_shuffle(builder, *pair, indices)
            for pair in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


def _emit_vector_pointer(builder: Any, data: Any, index: Any) -> tuple[Any, str]:
    element = data.type.pointee
    suffix = f"v{VECTOR_WIDTH}{'f32' if element == F32 else element}.p0"
    pointer = builder.bitcast(
        builder.gep(data, [index]), ir.VectorType(element, VECTOR_WIDTH).as_pointer()
    )
    return pointer, suffix


@define_intrinsic(lambda array, *_: INTS if array.dtype == types.int32 else FLOATS)
def load_vector(builder: Any, data: Any, index: Any, count: Any = None) -> Any:
    """Load a vector from `data[index:]`. Elements from `count` on are not read, and are zero."""
    pointer, suffix = _emit_vector_pointer(builder, data, index)
    vector_type = pointer.type.pointee
    result = cgutils.alloca_once(builder, vector_type)

    def load_masked(mask: Any) -> None:
        arguments = pointer, I32(2), mask, vector_type(None)
        builder.store(call_llvm(builder, f"masked.load.{suffix}", vector_type, *arguments), result)

    _emit_access(
        builder, count, lambda: builder.store(builder.load(pointer, align=2), result), load_masked
    )
    loaded = builder.load(result)
    if vector_type != BF16_VECTOR:
        return loaded
    return builder.bitcast(
        builder.shl(builder.zext(loaded, INT_VECTOR), INT_VECTOR(16)), FLOAT_VECTOR
    )


@define_intrinsic(lambda *_: types.none)
def store_vector(builder: Any, data: Any, index: Any, vector: Any, count: Any = None) -> Any:
    """Store `vector` at `data[index:]`. With `count`, write only that many elements."""
    pointer, suffix = _emit_vector_pointer(builder, data, index)
    if pointer.type.pointee == BF16_VECTOR:
        rounded = builder.add(builder.bitcast(vector, INT_VECTOR), INT_VECTOR(0x8000))
        vector = builder.trunc(builder.lshr(rounded, INT_VECTOR(16)), BF16_VECTOR)
    elif pointer.type.pointee == BYTE_VECTOR:
        vector = builder.trunc(builder.fptosi(vector, INT_VECTOR), BYTE_VECTOR)
    store_masked = partial(
        call_llvm, builder, f"masked.store.{suffix}", ir.VoidType(), vector, pointer, I32(2)
    )
    _emit_access(builder, count, lambda: builder.store(vector, pointer, align=1), store_masked)
    return cgutils.get_null_value(cgutils.voidptr_t)


@define_intrinsic(lambda *_: types.none)
def prefetch_cache_line(builder: Any, data: Any, index: Any) -> Any:
    """Prefetch the cache line of `data[index]`. `index` may be out of bounds."""
    pointer = builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)
    call_llvm(builder, "prefetch.p0", ir.VoidType(), pointer, I32(0), I32(2), I32(1))
    return cgutils.get_null_value(cgutils.voidptr_t)


@define_intrinsic(lambda scalar: INTS if scalar == types.int32 else FLOATS)
def broadcast_scalar(builder: Any, scalar: Any) -> Any:
    return emit_broadcast(builder, scalar)


@define_intrinsic(lambda *_: FLOATS)
def fill_tail(builder: Any, vector: Any, count: Any, fill_value: Any) -> Any:
    """Return `vector` with the elements from index `count` on replaced by `fill_value`."""
    return builder.select(
        _emit_prefix_mask(builder, count), vector, emit_broadcast(builder, fill_value)
    )


@define_intrinsic(lambda _: FLOATS)
def convert_to_float(builder: Any, vector: Any) -> Any:
    return builder.sitofp(vector, FLOAT_VECTOR) if vector.type == INT_VECTOR else vector


@define_intrinsic(lambda accumulator, *_: accumulator)
def multiply_add(builder: Any, accumulator: Any, left: Any, right: Any) -> Any:
    """Return `accumulator + left * right`.

    For integer vectors, each element holds four bytes, signed in `left` and unsigned in `right`,
    and the product is their dot product. Without VNNI, an element of `accumulator` is two 16-bit
    sums that wrap around, each over two of the bytes, and the bytes of `right` must be below 128.
    """
    left = emit_broadcast(builder, left)
    if accumulator.type == FLOAT_VECTOR:
        return call_llvm(
            builder,
            f"fmuladd.v{VECTOR_WIDTH}f32",
            FLOAT_VECTOR,
            left,
            emit_broadcast(builder, right),
            accumulator,
        )
    return _emit_for_each_register(builder, _emit_byte_dot_product, accumulator, left, right)


@define_intrinsic(lambda total, _: total)
def add_accumulator(builder: Any, total: Any, accumulator: Any) -> Any:
    """Return `total` plus the sums that `multiply_add` left in `accumulator`."""
    if total.type == FLOAT_VECTOR:
        return builder.fadd(total, accumulator, flags=("nsz",))
    if not HAS_VNNI:
        accumulator = _emit_for_each_register(builder, _emit_halves_sum, accumulator)
    return builder.add(total, accumulator)


@define_intrinsic(lambda _: FLOATS)
def round_vector(builder: Any, vector: Any) -> Any:
    return call_llvm(builder, f"rint.v{VECTOR_WIDTH}f32", FLOAT_VECTOR, vector)


@define_intrinsic(lambda *_: FLOATS)
def compute_maximum(builder: Any, left: Any, right: Any) -> Any:
    return call_llvm(
        builder,
        f"maxnum.v{VECTOR_WIDTH}f32",
        FLOAT_VECTOR,
        left,
        emit_broadcast(builder, right),
        fast=True,
    )


@define_intrinsic(lambda _: types.float32)
def reduce_sum(builder: Any, vector: Any) -> Any:
    return call_llvm(
        builder, f"vector.reduce.fadd.v{VECTOR_WIDTH}f32", F32, F32(0), vector, fast=True
    )


@define_intrinsic(lambda _: types.float32)
def reduce_max(builder: Any, vector: Any) -> Any:
    return call_llvm(builder, f"vector.reduce.fmax.v{VECTOR_WIDTH}f32", F32, vector, fast=True)


@define_intrinsic(lambda _: FLOATS)
def compute_exp(builder: Any, x: Any) -> Any:
    """Return e ** x to a relative error of 3e-7, clamped to about e ** ±60.

    The result is `2 ** integer_part` times a polynomial approximation of `2 ** fraction`.
    """
    fma_name = f"fmuladd.v{VECTOR_WIDTH}f32"
    x = builder.fmul(x, FLOAT_VECTOR(1.4426950408889634))
    for name, limit in (("maxnum", -86.0), ("minnum", 86.0)):
        x = call_llvm(
            builder, f"{name}.v{VECTOR_WIDTH}f32", FLOAT_VECTOR, x, FLOAT_VECTOR(limit), fast=True
        )
    integer_part = round_vector(builder, x)
    fraction, polynomial = builder.fsub(x, integer_part), FLOAT_VECTOR(1.3276472e-3)
    for coefficient in (9.6755413e-3, 5.5507133e-2, 0.24022120, 0.69314697, 1.0000001):
        polynomial = call_llvm(
            builder, fma_name, FLOAT_VECTOR, polynomial, fraction, FLOAT_VECTOR(coefficient)
        )
    exponent = builder.shl(builder.fptosi(integer_part, INT_VECTOR), INT_VECTOR(23))
    return builder.bitcast(
        builder.add(builder.bitcast(polynomial, INT_VECTOR), exponent), FLOAT_VECTOR
    )


def _define_operator(symbol: str, instruction: str) -> None:
    def emit_ir(builder: Any, *operands: Any) -> Any:
        vectors = (emit_broadcast(builder, operand) for operand in operands)
        return getattr(builder, instruction)(*vectors)

    signatures = (Vector, Vector), (Vector, types.Float), (types.Float, Vector)
    for key in (getattr(operator, symbol), getattr(operator, f"i{symbol}")):
        register_intrinsic(
            key,
            lambda *argument_types: FLOATS if FLOATS in argument_types else None,
            emit_ir,
            *signatures,
        )


for _operator in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define_operator(*_operator)

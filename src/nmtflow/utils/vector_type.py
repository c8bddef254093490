"""A Numba type for VECTOR_WIDTH elements, which LLVM splits over a few registers of this CPU."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

_CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
AVX2_REGISTER_WIDTH = 8
REGISTER_WIDTH = 16 if "+avx512f" in _CPU_FEATURES else AVX2_REGISTER_WIDTH
VECTOR_WIDTH = 64 if REGISTER_WIDTH == 16 else 16
HAS_VNNI = ("+avx512vnni" if REGISTER_WIDTH == 16 else "+avxvnni") in _CPU_FEATURES
HAS_INT8 = "+avx2" in _CPU_FEATURES
"""Whether `multiply_add` takes bytes, which is up to four times as fast as fp32."""

I32, F32 = ir.IntType(32), ir.FloatType()
INT_VECTOR, FLOAT_VECTOR = ir.VectorType(I32, VECTOR_WIDTH), ir.VectorType(F32, VECTOR_WIDTH)
BF16_VECTOR, BYTE_VECTOR = (ir.VectorType(ir.IntType(bits), VECTOR_WIDTH) for bits in (16, 8))
_FAST_MATH_FLAGS = ("reassoc", "nnan", "nsz")


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: str) -> None:
        super().__init__(f"Vector({element})")


FLOATS, INTS = Vector("float32"), Vector("int32")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Vector) -> None:
        super().__init__(manager, numba_type, FLOAT_VECTOR if numba_type == FLOATS else INT_VECTOR)


def register_intrinsic(
    key: Any, infer_type: Callable[..., Any], emit_ir: Callable[..., Any], *signatures: Any
) -> None:
    """Make `key` callable in kernels, with the type from `infer_type` and code from `emit_ir`."""

    class TypingTemplate(AbstractTemplate):  # type: ignore[misc]
        def generic(self, argument_types: Any, _: Any) -> Any:
            return_type = infer_type(*argument_types)
            return return_type and return_type(*map(types.unliteral, argument_types))

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        typed_values = zip(values, signature.args, strict=True)
        return emit_ir(
            builder, *(_lower_argument(context, builder, *pair) for pair in typed_values)
        )

    TypingTemplate.key = key
    infer_global(key, types.Function(TypingTemplate))
    for signature_types in signatures or [(types.VarArg(types.Any),)]:
        lower_builtin(key, *signature_types)(generate_code)


def define_intrinsic(infer_type: Callable[..., Any]) -> Callable[[Any], Callable[..., Any]]:
    """Return a decorator that registers an intrinsic. Kernels call it without `builder`."""

    def register_function(emit_ir: Callable[..., Any]) -> Callable[..., Any]:
        register_intrinsic(emit_ir, infer_type, emit_ir)
        return emit_ir

    return register_function


def _lower_argument(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    """Convert an array argument to its data pointer, and any float to float32."""
    if isinstance(numba_type, types.Array):
        return context.make_array(numba_type)(context, builder, value).data
    if isinstance(numba_type, types.Float):
        return context.cast(builder, value, numba_type, types.float32)
    return value


def call_llvm(builder: Any, name: str, return_type: Any, *values: Any, fast: bool = False) -> Any:
    function_type = ir.FunctionType(return_type, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}")
    return builder.call(function, values, fastmath=_FAST_MATH_FLAGS if fast else ())


def emit_broadcast(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    vector = builder.insert_element(
        ir.VectorType(value.type, VECTOR_WIDTH)(ir.Undefined), value, I32(0)
    )
    return builder.shuffle_vector(vector, vector, INT_VECTOR(None))


def emit_shuffle(builder: Any, left: Any, right: Any, indices: range) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(I32, len(indices))(list(indices)))

"""Explicit vectors for kernels, several registers wide.

LLVM lowers them to whatever the processor has. Left to itself it would keep running sums in
memory, and would not vectorise a dot product without licence to reorder it.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from brstudy.schema import Array

ROW_BYTES = 256  # rows are padded to a multiple of this on every machine
# Four rows of running sums must fit in the registers.
_VECTOR_BYTES = 256 if binding.get_host_cpu_features().get("avx512f") else 64
_I32 = ir.IntType(32)


def padded_zeros(*shape: int, dtype: Any = np.float64) -> Array:
    """Zeros whose last axis is widened to whole vectors, aligned to a cache line."""
    size = np.dtype(dtype).itemsize
    shape = (*shape[:-1], -(-shape[-1] * size // ROW_BYTES) * ROW_BYTES // size)
    n_bytes = int(np.prod(shape)) * size
    memory = np.zeros(n_bytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + n_bytes].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, _VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        values, kinds = cgutils.unpack_tuple(builder, arguments[1]), list(index_type)
    else:
        values, kinds = [arguments[1]], [index_type]
    parts = zip(values, kinds, strict=True)
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    array = context.make_array(array_type)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, context.get_value_type(Vector(array_type.dtype)).as_pointer())


def _pick(builder: Any, vector: Any, positions: Any) -> Any:
    positions = list(positions)
    mask = ir.Constant(ir.VectorType(_I32, len(positions)), positions)
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of `array`'s elements a vector holds."""
    n = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, n)


@intrinsic
def zero(_: Any, array: Any) -> Any:
    vector = Vector(array.dtype)
    return vector(array), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return Vector(array.dtype)(array, index), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, index, vector), build


@intrinsic
def fma(_: Any, factor: Any, vector: Any, addend: Any) -> Any:
    """`factor * vector + addend`, where `factor` is a number or a vector."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second, third = arguments
        if not isinstance(factor, Vector):
            number = context.cast(builder, first, factor, vector.dtype)
            single = builder.insert_element(ir.Constant(second.type, None), number, _I32(0))
            first = _pick(builder, single, [0] * vector.lanes)
        function = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(second.type, [second.type] * 3),
            f"llvm.fmuladd.v{vector.lanes}f{vector.dtype.bitwidth}",
        )
        return builder.call(function, [first, second, third])

    return vector(factor, vector, addend), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, n = arguments[0], vector.lanes
        while n := n // 2:
            sums = builder.fadd(
                _pick(builder, sums, range(n)), _pick(builder, sums, range(n, 2 * n))
            )
        return builder.extract_element(sums, _I32(0))

    return vector.dtype(vector), build

"""Explicit vectors for kernels, several registers wide.

LLVM lowers them to whatever the processor has. Left to itself it would keep running sums in
memory, and would not vectorise a dot product without licence to reorder it.

A vector holds 256 bytes on every processor, since its width sets the order of a sum across its
lanes. Only a `strip`, whose lanes never meet, is as wide as suits the registers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from brstudy.kernels.machine_code import target_processor
from brstudy.schema import Array

ROW_BYTES = 256  # the size of a vector; rows are padded to a multiple of this
# Four strips of running sums must fit in the registers.
STRIP_BYTES = ROW_BYTES if "+avx512f" in target_processor()[1] else 64
OCTET = 8
_I32 = ir.IntType(32)


def padded_zeros(*shape: int, dtype: Any = np.float64) -> Array:
    """Return zeros whose last axis is widened to whole vectors, aligned to a cache line."""
    size = np.dtype(dtype).itemsize
    n_vectors = -(-shape[-1] * size // ROW_BYTES)  # rounded up
    shape = (*shape[:-1], n_vectors * ROW_BYTES // size)
    n_bytes = int(np.prod(shape)) * size
    memory = np.zeros(n_bytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + n_bytes].view(dtype).reshape(shape)


class Vector(types.Type):
    def __init__(self, dtype: Any, n_bytes: int = ROW_BYTES) -> None:
        self.dtype = dtype
        self.lanes = n_bytes * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(
    context: Any, builder: Any, argument_types: Any, arguments: Any, vector: Vector
) -> Any:
    """Return a pointer to the element that the first two arguments, an array and an index, name."""
    array_type, index_type = argument_types[:2]
    if isinstance(index_type, types.BaseTuple):
        values, kinds = cgutils.unpack_tuple(builder, arguments[1]), list(index_type)
    else:
        values, kinds = [arguments[1]], [index_type]
    parts = zip(values, kinds, strict=True)
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    array = context.make_array(array_type)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


def _pick(builder: Any, vector: Any, positions: Any) -> Any:
    positions = list(positions)
    mask = ir.Constant(ir.VectorType(_I32, len(positions)), positions)
    return builder.shuffle_vector(vector, vector, mask)


def _lanes_and_load(n_bytes: int) -> tuple[Any, Any]:
    @intrinsic
    def lanes(_: Any, array: Any) -> Any:
        """Return how many of `array`'s elements are loaded at once."""
        n = Vector(array.dtype, n_bytes).lanes
        return types.intp(array), lambda context, *_: context.get_constant(types.intp, n)

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        vector = Vector(array.dtype, n_bytes)

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, signature.args, arguments, vector)
            return builder.load(address, align=4)

        return vector(array, index), build

    return lanes, load


lanes, load = _lanes_and_load(ROW_BYTES)
strip_lanes, load_strip = _lanes_and_load(STRIP_BYTES)
_, load_octet = _lanes_and_load(4 * OCTET)  # eight float32 values


@intrinsic
def zero(_: Any, array: Any) -> Any:
    vector = Vector(array.dtype)
    return vector(array), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature.args, arguments, vector)
        builder.store(arguments[2], address, align=4)

    return types.void(array, index, vector), build


@intrinsic
def fma(_: Any, factor: Any, vector: Any, addend: Any) -> Any:
    """Return `factor * vector + addend`, rounded once. `factor` is a number or a vector."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second, third = arguments
        if not isinstance(factor, Vector):
            number = context.cast(builder, first, factor, vector.dtype)
            single = builder.insert_element(ir.Constant(second.type, None), number, _I32(0))
            first = _pick(builder, single, [0] * vector.lanes)
        function = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(second.type, [second.type] * 3),
            f"llvm.fma.v{vector.lanes}f{vector.dtype.bitwidth}",
        )
        return builder.call(function, [first, second, third])

    return vector(factor, vector, addend), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of a vector's lanes, by adding its halves again and again."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        half = vector.lanes // 2
        while half:
            lower = _pick(builder, sums, range(half))
            upper = _pick(builder, sums, range(half, 2 * half))
            sums = builder.fadd(lower, upper)
            half //= 2
        return builder.extract_element(sums, _I32(0))

    return vector.dtype(vector), build

"""Cheap calls into kernels, for a model that gets one row at a time.

On each call numba checks the type of every array in its arguments, and then unpacks it. For a
learner with a hundred arrays, that costs more than the work on the row.
"""

import operator
import os
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, typeof_impl, unbox

from brstudy.kernels.jit import kernel, require_compiled
from brstudy.schema import Array

CHECK_CALLS = "BRSTUDY_CHECK_CALLS"  # an environment variable, which the tests set


class Specialised:
    """A kernel that is compiled for the exact types of its arguments, and called without checks.

    Its first arguments are the parts: the compiled tuples of the class `owner`, which a subclass
    may replace at any time. The other arguments must keep the types of the first call, since
    anything else would be read as garbage. With `CHECK_CALLS` set, that raises a `TypeError`
    instead, and each call takes some microseconds more.
    """

    def __init__(self, function: Callable[..., Any], owner: type) -> None:
        self.function = function
        self.owner = owner
        self.parts: tuple[Any, ...] = (None,)  # unlike any call's

    def call(self, parts: tuple[Any, ...], *arguments: Any) -> Any:
        if parts is not self.parts and not are_same(parts, self.parts):
            if not _differ_in_numbers_alone(parts, self.parts):
                self._compile(parts, arguments)
            self.parts = parts
        return self._entry(*parts, *arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Specialised, (self.function, self.owner)

    def _compile(self, parts: tuple[Any, ...], arguments: tuple[Any, ...]) -> None:
        require_compiled(parts)
        self._entry = _kernel_for(self.function, self.owner).compile(_types_of(parts + arguments))
        if os.environ.get(CHECK_CALLS):
            self._entry = partial(_checked_call, self._entry, list(map(_layout, arguments)))


@cache
def shared_call(function: Callable[..., Any], owner: type, kind: type) -> Specialised:
    """Return one `Specialised` for all callers whose arguments' types follow from `kind`.

    Finding the types of a large tuple takes a millisecond, which is much for a short run.
    """
    return Specialised(function, owner)


def _types_of(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(numba.typeof, arguments))


def _checked_call(entry: Callable[..., Any], expected: list[Any], *arguments: Any) -> Any:
    """Call the kernel if its last arguments, which are no parts, have the expected layouts."""
    found = list(map(_layout, arguments[-len(expected) :]))
    if found != expected:
        raise TypeError(f"A kernel that was compiled for {expected} was called with {found}.")
    return entry(*arguments)


def _layout(value: Any) -> Any:
    """Return what decides a value's numba type. Asking numba would make the tests far slower."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.c_contiguous, value.flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_layout, value)
    return value.layout if isinstance(value, Packed) else type(value)


def are_same(parts: tuple[Any, ...], others: tuple[Any, ...]) -> bool:
    return len(parts) == len(others) and all(map(operator.is_, parts, others))


def _differ_in_numbers_alone(new: Any, old: Any) -> bool:
    """Tell whether two parts differ only in floats, such as a rate that decays with every row.

    Their types are then the same, so nothing needs to be compiled.
    """
    if new is old or type(new) is type(old) is float:
        return True
    is_alike = isinstance(new, tuple) and type(new) is type(old) and len(new) == len(old)
    return is_alike and all(map(_differ_in_numbers_alone, new, old))


@cache
def _kernel_for(function: Callable[..., Any], owner: type) -> Any:
    return kernel(function, owner)


class Packed:
    """A tuple that is unpacked once, into memory that a kernel reads with `contents`.

    `owner` is the class of its learner. `kind` is as in `shared_call`, if there is one.
    """

    def __init__(self, value: tuple[Any, ...], owner: type, kind: type | None = None) -> None:
        self.value = value  # this reference keeps the arrays alive
        self.owner = owner
        self.kind = kind
        if not kind:
            require_compiled(value)

    @cached_property
    def address(self) -> int:
        """Where the tuple lies. It is unpacked at its first use: a mere copy compiles nothing."""
        if self.kind:
            pack = shared_call(_pack, self.owner, self.kind)
        else:
            pack = Specialised(_pack, self.owner)
        n_bytes = pack.call((), self.value, np.empty(0, np.uint8))
        self._memory = np.empty(n_bytes, np.uint8)
        pack.call((), self.value, self._memory)
        return int(self._memory.ctypes.data)

    @cached_property
    def numba_type(self) -> Any:
        return _PackedType(numba.typeof(self.value))

    @cached_property
    def layout(self) -> Any:
        return _layout(self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pack a copy anew, since its arrays are at other addresses."""
        return Packed, (self.value, self.owner)


class _PackedType(types.Type):
    def __init__(self, inner: Any) -> None:
        self.inner = inner
        self.types = (inner,)  # where the kernel cache looks for a user's classes
        super().__init__(f"Packed({inner})")


register_model(_PackedType)(models.OpaqueModel)
typeof_impl.register(Packed)(lambda packed, _: packed.numba_type)


@unbox(_PackedType)
def _unbox(_: Any, packed: Any, context: Any) -> Any:
    number = context.pyapi.object_getattr_string(packed, "address")
    address = cgutils.alloca_once(context.builder, context.pyapi.voidptr, zfill=True)
    has_failed = cgutils.is_null(context.builder, number)  # as after Ctrl-C during its first use
    with context.builder.if_then(context.builder.not_(has_failed)):
        context.builder.store(context.pyapi.long_as_voidptr(number), address)
        context.pyapi.decref(number)
    return NativeValue(context.builder.load(address), is_error=has_failed)


@intrinsic
def contents(_: Any, packed: Any) -> Any:
    """Return the tuple that a `Packed` holds. Only kernels can call this."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(packed.inner).as_pointer()
        return builder.load(builder.bitcast(arguments[0], pointer), align=1)

    return packed.inner(packed), build


def _pack(value: Any, memory: Array) -> int:
    """Write `value` into `memory` if it fits, and return the number of bytes that it takes."""
    if len(memory) >= _size_of(value):
        _write(memory, value)
    return _size_of(value)


@intrinsic
def _size_of(_: Any, value: Any) -> Any:
    def build(context: Any, *_: Any) -> Any:
        size = context.get_abi_sizeof(context.get_value_type(value))
        return context.get_constant(types.intp, size)

    return types.intp(value), build


@intrinsic
def _write(_: Any, memory: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(memory)(context, builder, arguments[0]).data
        builder.store(arguments[1], builder.bitcast(start, arguments[1].type.as_pointer()), align=1)

    return types.void(memory, value), build

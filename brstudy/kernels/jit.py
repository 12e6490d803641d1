"""How kernels are compiled and cached, and how they are grouped into objects.

Kernels use no fast-math flags and never allocate: their results do not depend on where they
were inlined, and passing arrays between them costs no reference counting. They keep the GIL,
so threads that share a learner cannot meet in its scratch arrays.
"""

import inspect
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numba
from numba import types
from numba.extending import models, overload_method, register_model, typeof_impl

from brstudy.fingerprint import code_digest
from brstudy.paths import cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_METHODS: dict[str, dict[type, Callable[..., Any]]] = {}


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def kernel(function: Function, owner: type | None = None) -> Function:
    """Compile a function that Python calls, and keep its machine code in the user's cache.

    Call it with one signature only: numba's cache index is not safe against two processes
    that add different signatures at once. A function shared by several classes is therefore
    compiled once per `owner`.
    """
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    home = owner or function
    if folder := _cache_folder(home.__module__, owner.__name__ if owner else ""):
        users_own, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
        try:
            compiled.enable_caching()
        finally:
            numba.config.CACHE_DIR = users_own
    return compiled


@cache
def _cache_folder(module: str, name: str) -> str | None:
    # numba watches only the kernel's own file; this digest covers everything it calls as well.
    folder = cache_dir() / "kernels" / code_digest(module) / name
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return os.fspath(folder)
    return None


class _Struct(types.NamedTuple):
    """The numba type of our tuples, so that their methods reach no other library's."""


register_model(_Struct)(models.TupleModel)


def compiled(cls: Class) -> Class:
    """Make the methods of a `NamedTuple` of arrays into kernels that other kernels can call too.

    Across all such classes, methods of one name take the same parameters, and no field has it.
    """
    typeof_impl.register(cls)(lambda fields, _: _Struct([numba.typeof(f) for f in fields], cls))
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and method.__module__ == cls.__module__:
            if name not in _METHODS:
                _METHODS[name] = {}
                _register(name, inspect.signature(method))
            _METHODS[name][cls] = method
            setattr(cls, name, kernel(method))
    return cls


def _register(name: str, signature: inspect.Signature) -> None:
    def implementation(self: Any, *arguments: Any) -> Any:
        return _METHODS[name].get(self.instance_class)

    implementation.__signature__ = signature  # type: ignore[attr-defined]
    overload_method(_Struct, name, strict=False, jit_options=_OPTIONS)(implementation)

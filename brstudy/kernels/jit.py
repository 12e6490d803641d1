"""How kernels are compiled and cached, and how they are grouped into objects.

Kernels use no fast-math flags and never allocate: their results do not depend on where they
were inlined, and passing arrays between them costs no reference counting. They keep the GIL,
so threads that share a learner cannot meet in its scratch arrays.
"""

import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numba
from llvmlite import binding
from numba import types
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload_method, register_model, typeof_impl

from brstudy.support.fingerprint import code_digest, digest
from brstudy.support.paths import cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_METHODS: dict[str, dict[type, Callable[..., Any]]] = {}
_FIELDS: dict[str, type] = {}  # a class that has the field


@cache
def target_processor() -> tuple[str, str]:
    """The name and the features that numba compiles for: by default, this machine's."""
    name, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    return (
        name or binding.get_host_cpu_name(),
        get_host_cpu_features() if features is None else features,
    )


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
    # Machines that share a home directory each get their own.
    machine = f"numba-{numba.__version__}-{digest(target_processor(), sys.version)}"
    folder = cache_dir() / "kernels" / machine / code_digest(module) / name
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

    `state`, which names the arrays that are saved, stays plain Python. numba finds a method by
    its name alone, so across all such classes, methods of one name take the same parameters, and
    no field has that name.
    """
    methods = {
        name: method
        for name, method in vars(cls).items()
        if inspect.isfunction(method) and method.__module__ == cls.__module__ and name != "state"
    }
    _refuse_clashes(cls, methods)
    typeof_impl.register(cls)(lambda fields, _: _Struct([numba.typeof(f) for f in fields], cls))
    for name in cls._fields:  # type: ignore[attr-defined]
        _FIELDS.setdefault(name, cls)
    for name, method in methods.items():
        if name not in _METHODS:
            _METHODS[name] = {}
            _register(name, inspect.signature(method))
        _METHODS[name][cls] = method
        setattr(cls, name, kernel(method))
    return cls


def _refuse_clashes(cls: Any, methods: dict[str, Any]) -> None:
    for name in cls._fields:
        if name in _METHODS:
            other = next(iter(_METHODS[name]))
            raise TypeError(
                f"{_full_name(cls, name)} is a field, but {_full_name(other, name)} is a method. "
                "Rename one."
            )
    for name, method in methods.items():
        if name in _FIELDS:
            raise TypeError(
                f"{_full_name(cls, name)} is a method, but {_full_name(_FIELDS[name], name)} is a "
                "field. Rename one."
            )
        own = list(inspect.signature(method).parameters)
        for other, namesake in _METHODS.get(name, {}).items():
            if own != (theirs := list(inspect.signature(namesake).parameters)):
                raise TypeError(
                    f"{_full_name(cls, name)} takes ({', '.join(own)}), but "
                    f"{_full_name(other, name)} takes ({', '.join(theirs)}). "
                    "Rename one, or give both the same parameters."
                )


def _full_name(cls: type, name: str) -> str:
    return f"{cls.__module__}.{cls.__name__}.{name}"


def _register(name: str, signature: inspect.Signature) -> None:
    def implementation(self: Any, *arguments: Any) -> Any:
        return _METHODS[name].get(self.instance_class)

    implementation.__signature__ = signature  # type: ignore[attr-defined]
    overload_method(_Struct, name, strict=False, jit_options=_OPTIONS)(implementation)

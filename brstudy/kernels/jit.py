"""How kernels are compiled, and how they are grouped into objects.

Kernels use no fast-math flags and never allocate: their results do not depend on where they
were inlined, and passing arrays between them costs no reference counting. They keep the GIL,
so threads that share a learner cannot meet in its scratch arrays.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba import types
from numba.core.registry import CPUDispatcher
from numba.extending import models, overload_method, register_model, typeof_impl

from brstudy.errors import UserError
from brstudy.kernels.machine_code import KernelCache
from brstudy.support.paths import is_bundled

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_OPTIONS = {"error_model": "numpy", "_nrt": False}
_METHODS: dict[str, dict[type, Callable[..., Any]]] = {}  # by name, then by class
_FIELDS: dict[str, type] = {}  # for each field's name, a class that has it
_CLASSES: dict[type, dict[str, Callable[..., Any]]] = {}  # each with its methods, uncompiled


class _Helper(CPUDispatcher):
    def __call__(self, *arguments: Any) -> Any:
        """Run the Python function: the machine code has no entry for Python, and would crash."""
        return self.py_func(*arguments)


def helper(function: Function) -> Function:
    """Compile a function for kernels to call. Called from Python, it runs as plain Python."""
    compiled = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    compiled.__class__ = _Helper
    return compiled


def inlined(function: Function) -> Function:
    """Make a small `helper` whose body takes the place of each call, so that nothing is passed."""
    compiled: Any = helper(function)
    compiled.targetoptions["inline"] = "always"
    return compiled


def kernel(function: Function, owner: type | None = None) -> Function:
    """Compile a function that Python calls.

    A function that works on any class's methods names an `owner`, whose module reaches their code.
    """
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    home = (owner or function).__module__
    if is_bundled(home):
        compiled._cache = KernelCache(function, home)
    return compiled


class _Struct(types.NamedTuple):
    """The numba type of our tuples, so that their methods reach no other library's."""

    def __init__(self, field_types: list[Any], cls: type) -> None:
        super().__init__(field_types, cls)
        self.name: str = f"{cls.__module__}.{self.name}"  # it names symbols in the machine code


register_model(_Struct)(models.TupleModel)


def compiled(cls: Class) -> Class:
    """Make the methods of a `NamedTuple` of arrays into kernels that other kernels can call too.

    `state`, which names the arrays that are saved, stays plain Python. numba finds a method by
    its name alone, so across all such classes, methods of one name take the same parameters, and
    no field has that name.
    """
    own_methods = {
        name: method
        for name, method in vars(cls).items()
        if inspect.isfunction(method) and method.__module__ == cls.__module__ and name != "state"
    }
    methods = _inherited(cls) | own_methods
    _refuse_clashes(cls, methods)
    _CLASSES[cls] = methods
    typeof_impl.register(cls)(lambda fields, _: _Struct([numba.typeof(f) for f in fields], cls))
    for name in cls._fields:  # type: ignore[attr-defined]
        _FIELDS.setdefault(name, cls)
    for name, method in methods.items():
        if name not in _METHODS:
            _METHODS[name] = {}
            _register(name, inspect.signature(method))
        _METHODS[name][cls] = method
        setattr(cls, name, kernel(method, cls))
    return cls


def is_compiled(value: Any) -> bool:
    """Tell whether a kernel that is given `value` would run all its methods as they are written."""
    return bool(_inherited(type(value))) and not _plain_overrides(value)


def require_compiled(value: Any) -> None:
    """Refuse a plain override, in `value` or inside it, which a kernel would pass over."""
    if isinstance(value, tuple):
        _refuse_overrides(value, _plain_overrides(value))
        for field in value:
            require_compiled(field)


def require_callable_from_python(value: Any) -> None:
    """Do as `require_compiled` does, but allow an override that no other method calls."""
    if isinstance(value, tuple):
        methods = _inherited(type(value)).values()
        called = {name for method in methods for name in method.__code__.co_names}
        _refuse_overrides(value, [name for name in _plain_overrides(value) if name in called])
        for field in value:
            require_compiled(field)


def _compiled_base(cls: type) -> type | None:
    """Return the nearest `@compiled` class among `cls` and its bases: kernels see that class."""
    return next((base for base in cls.__mro__ if base in _CLASSES), None)


def _inherited(cls: type) -> dict[str, Callable[..., Any]]:
    """Return the uncompiled methods of the nearest `@compiled` class, by name."""
    base = _compiled_base(cls)
    return _CLASSES[base] if base else {}


def _plain_overrides(value: Any) -> list[str]:
    """Return the names of the compiled methods that `value` overrides in plain Python."""
    cls = type(value)
    base = _compiled_base(cls)
    return [name for name in _inherited(cls) if getattr(cls, name) is not getattr(base, name)]


def _refuse_overrides(value: Any, names: list[str]) -> None:
    if names:
        raise UserError(
            f"{type(value).__name__}.{names[0]} is plain Python, but only compiled code calls it, "
            "so it would never run. Put @brstudy.kernels.jit.compiled above its class."
        )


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
            theirs = list(inspect.signature(namesake).parameters)
            if own != theirs:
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

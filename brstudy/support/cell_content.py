"""The content of an object from a notebook: its code, and all that this code can read."""

import ast
import dis
import inspect
import linecache
import pickle
import sys
import textwrap
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from cloudpickle import Pickler
from joblib.hashing import NumpyHasher

from brstudy.support.code_objects import with_inner_codes
from brstudy.support.fingerprint import digest
from brstudy.support.paths import is_bundled
from brstudy.support.user_code import is_installed, with_packages

# The attributes that Python and its libraries add to a class by themselves.
_NOT_CONTENT = {
    *("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__"),
    *("_abc_impl", "__abstractmethods__"),
}


def is_importable(value: Any) -> bool:
    """Tell whether another process would find this very class or function under its name."""
    if value.__module__ == "__main__" or is_off_the_path(value.__module__):
        return False
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def is_off_the_path(module: str) -> bool:
    """Tell whether a module came from a file that an import would not find.

    Test runners load modules in that way.
    """
    file = getattr(sys.modules.get(module), "__file__", None)
    if module == "__main__" or file is None or is_bundled(module) or is_installed(Path(file)):
        return False
    places = None
    for name in with_packages(module):
        specs = (finder.find_spec(name, places) for finder in sys.meta_path)
        spec = next(filter(None, specs), None)
        if spec is None:
            return True
        places = list(spec.submodule_search_locations or [])
    return False


def is_lru_cache(value: Any) -> bool:
    return type(value).__name__ == "_lru_cache_wrapper"


class CellContent(NumpyHasher):
    """A hash of an object's content, with a record of what the object uses.

    The `digest` changes with code and values. It does not depend on comments, on the cell that
    holds the code, or on the notebook's process.
    """

    def __init__(self, value: Any, by_value: Collection[str] = ()) -> None:
        """Hash `value`. Code from the modules in `by_value` counts by content, and not by name."""
        self.by_value = by_value
        super().__init__(hash_name="sha1")
        self.dispatch_table = Pickler.dispatch_table
        self.modules: set[str] = set()  # those that it imports, or whose definitions it uses
        self.definitions: list[Any] = []  # the classes and functions that are pickled with it
        self.values: dict[str, str] = {}  # the small globals that those definitions read
        self.names_used: set[str] = set()  # the variables and attributes that its code names
        self.globals_set: set[str] = set()
        self.looks_up_globals = False  # it calls globals(), so what it reads is not known
        self.digest = digest(self.hash(value))

    def save(self, value: Any) -> None:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            value = "module", value.__name__
        elif isinstance(value, type | FunctionType):
            value = self._definition(value)
        elif isinstance(value, CodeType):
            self.modules.update(_arguments_of(value, "IMPORT_NAME"))
            self.looks_up_globals |= "globals" in _arguments_of(value, "LOAD_GLOBAL")
            self.names_used.update(value.co_names)
            self.globals_set.update(_arguments_of(value, "STORE_GLOBAL"))
            names = value.co_names, value.co_varnames, value.co_freevars
            value = "code", value.co_code, value.co_consts, names, value.co_exceptiontable
        elif isinstance(value, frozenset | set):  # their order differs between processes
            digests = sorted(CellContent(item, self.by_value).digest for item in value)
            value = type(value).__name__, digests
        elif isinstance(value, cached_property):
            value = "cached_property", value.func
        elif is_lru_cache(value) and (
            not is_importable(value) or value.__module__ in self.by_value
        ):
            n_kept = value.cache_info().currsize if self.by_value else 0  # a copy starts empty
            value = "lru_cache", value.__wrapped__, n_kept
        elif _is_kernel(value):  # numba gives each kernel a random id
            value = "numba", value.py_func, value.targetoptions
        super().save(value)

    def _batch_setitems(self, items: Any, *rest: Any) -> None:
        """Hash a dict's items in their order, on which code may rely. joblib would sort them."""
        pickle._Pickler._batch_setitems(self, items, *rest)  # type: ignore[attr-defined]

    @property
    def compiled_classes(self) -> list[str]:
        """The names of the definitions that are named tuples with kernels as methods."""
        tuples = [each for each in self.definitions if hasattr(each, "_fields")]
        return [each.__name__ for each in tuples if any(map(_is_kernel, vars(each).values()))]

    def source(self) -> str:
        """Return the source of the small globals and the definitions, where Python has kept it."""
        parts = [f"{name} = {text}" for name, text in self.values.items()]
        outermost = [
            each for each in self.definitions if "." not in each.__qualname__.rpartition(">.")[2]
        ]
        return "\n\n".join([*parts, *filter(None, map(_source_of, outermost))])

    def _definition(self, value: Any) -> tuple[Any, ...]:
        is_imported = value.__module__ not in self.by_value and is_importable(value)
        if is_imported or value.__module__ == "builtins":
            self.modules.add(value.__module__)
            return "imported", value.__module__, value.__qualname__
        for position, known in enumerate(self.definitions):
            if known is value:
                return "again", position
        self.definitions.append(value)
        if isinstance(value, type):
            members = {k: v for k, v in vars(value).items() if k not in _NOT_CONTENT}
            return "class", value.__name__, type(value), value.__bases__, sorted(members.items())
        read = {name: value.__globals__[name] for name in _globals_read(value)}
        self.values |= {
            name: repr(each)
            for name, each in read.items()
            if isinstance(each, int | float | str) and len(repr(each)) < 80
        }
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = value.__defaults__, value.__kwdefaults__
        annotations = value.__annotations__
        return "function", value.__code__, defaults, annotations, read, closure, vars(value)


def _is_kernel(value: Any) -> bool:
    return "py_func" in getattr(value, "__dict__", {})


def _globals_read(function: FunctionType) -> list[str]:
    names = {
        name
        for code in with_inner_codes(function.__code__)
        for name in _arguments_of(code, "LOAD_GLOBAL", "LOAD_NAME")
    }
    return sorted(names & function.__globals__.keys())


@lru_cache(maxsize=4096)  # a worker hashes the same code before and after every run
def _arguments_of(code: CodeType, *operations: str) -> tuple[str, ...]:
    return tuple(each.argval for each in dis.get_instructions(code) if each.opname in operations)


def _source_of(definition: Any) -> str | None:
    """Return the source of a class or a function, or None if it cannot be found.

    `inspect` cannot find a notebook's class, but its methods show which cell defines it.
    """
    members = vars(definition).values() if isinstance(definition, type) else ()
    for method in filter(inspect.isfunction, members):
        with suppress(SyntaxError):
            if source := _class_around(method.__code__, definition.__name__):
                return source
    with suppress(OSError, TypeError):
        return textwrap.dedent(inspect.getsource(definition)).rstrip()
    return None


def _class_around(code: CodeType, name: str) -> str | None:
    lines = linecache.getlines(code.co_filename)
    for node in ast.walk(ast.parse("".join(lines))):
        if isinstance(node, ast.ClassDef) and node.name == name:
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if first <= code.co_firstlineno <= (node.end_lineno or first):
                return textwrap.dedent("".join(lines[first - 1 : node.end_lineno])).rstrip()
    return None

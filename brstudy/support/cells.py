"""Makes what a notebook's cell or a script defines importable, so that a config can name it.

Each such object gets a module of its own, named after its content. The module shows the source,
imports what the object uses, and loads the object from a pickle beside it.
"""

import inspect
import io
import pickle
import sys
from contextlib import ExitStack
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from brstudy.errors import UserError
from brstudy.support.files import write_whole

_PREFIX = "cell_"
_MODULE = """\
\"""Written by brstudy for `{name}`, which was defined in a notebook or a script.

The code in the comments is for reading. What runs is the pickle beside this file.
\"""

{source}
from brstudy.support.cells import {loader}

{name} = {loader}(__file__, python={python!r})


def _used():
    \"""It is never called. These modules are part of a run's identity.\"""
{imports}
"""
_PYTHON = "{}.{}".format(*sys.version_info)


def is_cell(module: str) -> bool:
    return module.startswith(_PREFIX) and len(module) == len(_PREFIX) + 24


def pickle_of(module_file: Path) -> Path:
    return module_file.with_suffix(".pickle")


def importable_name(value: Any, folder: Path, identity: Any = None) -> str:
    """Return a dotted path under which a worker can import the value.

    For an object that is no class or function, the path names a function that makes a copy of it.
    If an `identity` is given, it is hashed in place of the object's content.
    """
    from brstudy.support.cell_content import CellContent, is_importable

    is_code = inspect.isclass(value) or inspect.isfunction(value)
    is_top_level = is_code and value.__qualname__.isidentifier()
    if is_top_level and is_importable(value):
        return f"{value.__module__}.{value.__name__}"
    name = (value if is_code else type(value)).__name__.strip("<>")
    try:
        content = CellContent(value if identity is None else identity)
        pickled = _pickled(value, {each.__module__ for each in content.definitions})
    except Exception as error:  # each library raises errors of its own
        raise UserError(
            f"{name} cannot be sent to the workers: {error}. It, or a global variable that it "
            "reads, holds something that cannot be pickled. A module of your own has no such limit."
        ) from None
    if content.looks_up_globals:
        raise UserError(
            f"{name} calls globals(), but a worker gets only the variables that its code names."
        )
    if content.compiled_classes:  # a pickle would lose what numba has been told about them
        raise UserError(f"{content.compiled_classes[0]} is @compiled, so define it in a module.")
    if not is_top_level:  # a grid may hold several of one name
        name = f"{name}_{content.digest[:4]}"
    text = _MODULE.format(
        name=name,
        source="".join(f"# {line}".rstrip() + "\n" for line in content.source().splitlines()),
        loader="load" if is_code else "copier",
        python=_PYTHON,
        imports="\n".join(f"    import {module}" for module in sorted(content.modules)),
    )
    file = folder / f"{_PREFIX}{content.digest}.py"
    write_whole(pickle_of(file), pickled)
    write_whole(file, text.encode())
    return f"{file.stem}.{name}"


def load(module_file: str, python: str) -> Any:
    if python != _PYTHON:
        raise UserError(f"It was defined in a notebook under Python {python}, and needs that.")
    return pickle.loads(pickle_of(Path(module_file)).read_bytes())


def copier(module_file: str, python: str) -> Any:
    """Return a function that loads a fresh copy, since each run must start from the original."""

    def copy(**settings: Any) -> Any:
        if settings:
            raise UserError(
                f"'{min(settings)}' cannot be set on an object that is already built. "
                "Give its class instead, or a dict with the class as its _target_."
            )
        return load(module_file, python)

    return copy


def _with_lru_cache(function: Any, settings: dict[str, Any]) -> Any:
    return lru_cache(**settings)(function)


def _pickled(value: Any, modules: set[str]) -> bytes:
    """Pickle a value. `modules` define the classes and functions that must be pickled with it."""
    import cloudpickle

    from brstudy.support.cell_content import is_importable, is_lru_cache, is_off_the_path

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, each: Any) -> Any:
            if isinstance(each, cached_property):
                return cached_property, (each.func,), {"attrname": each.attrname}
            if is_lru_cache(each) and not is_importable(each):
                return _with_lru_cache, (each.__wrapped__, each.cache_parameters())
            reduced = super().reducer_override(each)
            # A class loses its tracking id. With one, loading would overwrite the notebook's own.
            if isinstance(each, type) and isinstance(reduced, tuple) and len(reduced) > 2:
                rebuild, (*arguments, _, extra), *rest = reduced
                return (rebuild, (*arguments, None, extra), *rest)
            return reduced

    file = io.BytesIO()
    with ExitStack() as stack:
        for module in [sys.modules[name] for name in modules if is_off_the_path(name)]:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        Pickler(file).dump(value)
    return file.getvalue()

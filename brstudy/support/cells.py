"""Makes what a notebook's cell or a script defines importable, so that a config can name it.

Each such object gets a module of its own, named after its content. The module shows the source,
imports what the object uses, and loads the object from a pickle beside it.
"""

import inspect
import io
import pickle
import sys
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


def importable_name(value: Any, folder: Path) -> str:
    """The dotted path of a class or a function, or of a function that copies any other object."""
    from brstudy.support.cell_content import CellContent, is_importable

    is_code = inspect.isclass(value) or inspect.isfunction(value)
    if is_code and is_importable(value) and "." not in value.__qualname__:
        return f"{value.__module__}.{value.__name__}"
    name = (value if is_code else type(value)).__name__.strip("<>")
    try:
        pickled, content = _pickled(value), CellContent(value)
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(
            f"{name} cannot be sent to the workers: {error}. "
            "It, or a global variable that it reads, holds something that cannot be pickled."
        ) from None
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
    """Each run must start from the object as it was given."""

    def copy() -> Any:
        return load(module_file, python)

    return copy


def _pickled(value: Any) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, each: Any) -> Any:
            """Without its tracking id. With one, loading would overwrite the notebook's class."""
            reduced = super().reducer_override(each)
            if isinstance(each, type) and isinstance(reduced, tuple) and len(reduced) > 2:
                rebuild, (*arguments, _, extra), *rest = reduced
                return (rebuild, (*arguments, None, extra), *rest)
            return reduced

    Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()

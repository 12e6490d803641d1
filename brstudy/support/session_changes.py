"""Finds what the calling program has changed in its own modules, which the workers will not see."""

import importlib
import inspect
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from brstudy.errors import UserError
from brstudy.support.cells import is_cell
from brstudy.support.user_code import import_anew, imported_anew, set_aside

_SCALARS = (bool, int, float, str, type(None))


def session_changes() -> list[str]:
    """Return a note for each variable that differs from its file. Call it in `imported_anew`.

    A scalar that none of the modules' functions sets was surely set on purpose, and is refused.
    Other values may differ just because the program has called something. If a file has been edited
    since the program started, all differences are put down to that.
    """
    fresh = {name: sys.modules[name] for name in set_aside() if name in sys.modules}
    originals = {name: module for name, module in set_aside().items() if module and name in fresh}
    if not originals or any(map(_edited_since_start, fresh.values())):
        return []
    read, written = _names_in_code(fresh)
    changed = _differing(fresh, originals, read)
    if changed:
        with imported_anew():  # a value such as the time of day differs with every import
            for name in originals:
                import_anew(name)
            again = {name: importlib.import_module(name) for name in originals}
            changed -= _differing(fresh, again, read)
    notes = []
    for module, name in sorted(changed):
        text = (
            f"{module}.{name} was changed in this session, but the workers read it from its file."
        )
        if isinstance(getattr(originals[module], name), _SCALARS) and name not in written:
            raise UserError(f"{text} Edit the file, or make the value a setting.")
        notes.append(text)
    return notes


def _differing(
    fresh: dict[str, ModuleType], others: dict[str, ModuleType], names: set[str]
) -> set[tuple[str, str]]:
    return {
        (module, name)
        for module, other in others.items()
        for name in names & vars(other).keys() & vars(fresh[module]).keys()
        if not name.startswith("_")
        and _content(getattr(other, name), fresh) != _content(getattr(fresh[module], name), fresh)
    }


def _content(value: Any, modules: Iterable[str]) -> str | None:
    """Return a value's digest, or None if it is code or cannot be hashed.

    Code is left out because it differs only where the variables that it reads do.
    """
    from brstudy.support.cell_content import CellContent

    if isinstance(value, type | ModuleType) or hasattr(value, "__code__"):
        return None
    try:
        return CellContent(value, by_value=set(modules)).digest
    except Exception:  # a global can be anything, such as an open file
        return None


def _names_in_code(modules: dict[str, ModuleType]) -> tuple[set[str], set[str]]:
    """Return the names that the modules' functions use at all, and the globals that they set."""
    from brstudy.support.cell_content import CellContent

    read: set[str] = set()
    written: set[str] = set()
    for value in [each for module in modules.values() for each in vars(module).values()]:
        if inspect.isclass(value) or inspect.isfunction(value):
            with suppress(Exception):  # it may read a global that cannot be hashed
                content = CellContent(value, by_value=set(modules))
                read |= content.names_used
                written |= content.globals_set
    return read, written


def _edited_since_start(module: ModuleType) -> bool:
    """Tell whether a module's file has changed since this process started.

    The modules of a notebook's classes are written anew for each study, so they do not count.
    """
    import psutil

    file = getattr(module, "__file__", None)
    if file is None or is_cell(module.__name__):
        return False
    return Path(file).stat().st_mtime > psutil.Process().create_time() - 1

"""Gives each run the user's code as it is when just imported, whatever earlier runs did to it."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager


@contextmanager
def left_as_found(modules: Collection[str]) -> Iterator[None]:
    """Forget these modules if their globals or their classes' attributes change meanwhile.

    Importing them for every run would be simpler, but would compile their numba code each time.
    """
    before = _state(modules)
    try:
        yield
    finally:
        if modules and (before is None or _state(modules) != before):
            for name in modules:
                sys.modules.pop(name, None)


def _state(modules: Collection[str]) -> str | None:
    """None if it cannot be told."""
    if not modules:
        return None
    from brstudy.support.cell_content import CellContent

    variables = {
        name: {key: value for key, value in vars(module).items() if not key.startswith("__")}
        for name in sorted(modules)
        if (module := sys.modules.get(name))
    }
    try:
        return CellContent(variables, by_value=modules).digest
    except Exception:  # a global can be anything, such as an open file
        return None

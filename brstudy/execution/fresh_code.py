"""Gives each run the user's code as it is when just imported, whatever earlier runs did to it."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from brstudy.support.user_code import with_packages

_imported: set[str] = set()  # the user's modules that any run of this process has needed


def forget_if_preloaded(modules: Collection[str], preloaded: Collection[str]) -> bool:
    """Forget the user's modules if any was loaded before its first run. Tell whether it did so.

    A Dask worker imports the user's script, and so modules whose objects we have never watched.
    """
    unwatched = set(modules) - _imported
    _imported.update(name for module in modules for name in with_packages(module))
    if unwatched.isdisjoint(preloaded):
        return False
    _forget()
    return True


@contextmanager
def left_as_found(modules: Collection[str]) -> Iterator[None]:
    """Forget the user's modules if the globals or class attributes of these change meanwhile.

    All are forgotten together, since one may hold objects of another. Importing them for every run
    would be simpler, but would compile their numba code each time.
    """
    before = _state(modules)
    try:
        yield
    finally:
        had_changed_torch = _reset_torch()  # an import may have done that, and must do it again
        if modules and (had_changed_torch or before is None or _state(modules) != before):
            _forget()


def _forget() -> None:
    for name in _imported:
        sys.modules.pop(name, None)


def _reset_torch() -> bool:
    """Restore torch's settings for the whole process, and tell whether they had changed."""
    torch = sys.modules.get("torch")
    if torch is None or (torch.get_default_dtype() == torch.float32 and torch.is_grad_enabled()):
        return False
    torch.set_default_dtype(torch.float32)
    torch.set_grad_enabled(True)
    return True


def _state(modules: Collection[str]) -> str | None:
    """Return a digest of the modules' globals, or None if there is none to be had."""
    if not modules:
        return None
    from brstudy.support.cell_content import CellContent

    variables = {}
    for name in sorted(modules):
        if module := sys.modules.get(name):
            own = vars(module).items()
            variables[name] = {key: value for key, value in own if not key.startswith("__")}
    try:
        return CellContent(variables, by_value=modules).digest
    except Exception:  # a global can be anything, such as an open file
        return None

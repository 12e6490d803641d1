"""Finds the user's own modules, and makes sure that a study runs them as they are on disk."""

import importlib
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from brstudy.support.fingerprint import module_name, source_files
from brstudy.support.paths import PACKAGE, is_bundled


def users_files(module: str) -> dict[Path, Path]:
    """Return the user's files that `module` can reach, each with the folder it is imported from.

    There are none for a module of brstudy or of an installed package.
    """
    if is_bundled(module):
        return {}
    found = source_files(module, source_roots(module))
    return {path: root for path, root in found.items() if not path.is_relative_to(PACKAGE)}


def source_roots(module: str) -> list[Path]:
    """Return the user's folders that `module` may import from."""
    folders = [Path(entry).absolute() for entry in sys.path]
    package = sys.modules.get(module.partition(".")[0])
    if file := getattr(package, "__file__", None):  # an editable install need not be on the path
        path = Path(file).absolute()
        if is_installed(path):
            return []
        folders.append(path.parents[1] if path.stem == "__init__" else path.parent)
    return [folder for folder in folders if not is_installed(folder)]


def with_packages(module: str) -> list[str]:
    """Return the names of a module's packages, outermost first, and then its own.

    A package holds its modules as attributes, even if it has no file of its own.
    """
    parts = module.split(".")
    return [".".join(parts[:n]) for n in range(1, len(parts) + 1)]


class _Imports:
    """A record of what one `imported_anew` block has done so far."""

    def __init__(self) -> None:
        self.targets: set[str] = set()
        self.set_aside: dict[str, ModuleType | None] = {}


_under_way: list[_Imports] = []


@contextmanager
def imported_anew() -> Iterator[None]:
    """Read each target's modules from disk again within this block, as the workers will.

    Afterwards the calling program has its own copies back.
    """
    importlib.invalidate_caches()
    imports = _Imports()
    _under_way.append(imports)
    try:
        yield
    finally:
        _under_way.remove(imports)
        for name, module in imports.set_aside.items():
            sys.modules.pop(name, None)
            if module:
                sys.modules[name] = module


def import_anew(target: str) -> None:
    """Set aside the user's modules that `target` reaches, so that importing it reads them again.

    Call it before `target` is imported. It does nothing outside `imported_anew`.
    """
    if not _under_way or target in _under_way[-1].targets:
        return
    imports = _under_way[-1]
    imports.targets.add(target)
    with suppress(SyntaxError):  # the import itself will report it
        for path, root in users_files(target).items():
            if module_name(path, root) not in imports.set_aside:
                # Python keeps stale bytecode after an edit within one second that keeps the size.
                with suppress(OSError):
                    Path(cache_from_source(str(path))).unlink()
            for name in with_packages(module_name(path, root)):
                if name not in imports.set_aside and name != "__main__":
                    imports.set_aside[name] = sys.modules.pop(name, None)


def set_aside() -> dict[str, ModuleType | None]:
    """Return the calling program's copy, or None, of each module imported anew, by its name."""
    return _under_way[-1].set_aside


@cache  # it is asked for every class and function that a run's code can reach
def is_installed(path: Path) -> bool:
    in_packages = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(in_packages) or path.is_relative_to(sysconfig.get_path("stdlib"))

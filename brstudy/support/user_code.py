"""The user's own modules: where they are, and that a study runs them as they stand on disk."""

import importlib
import json
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import cache_from_source, module_from_spec
from pathlib import Path
from types import ModuleType

from brstudy.errors import UserError
from brstudy.support.fingerprint import source_files
from brstudy.support.paths import PACKAGE, is_bundled


def users_files(module: str) -> dict[Path, Path]:
    """Those that `module` can reach, each with the folder that it is imported from.

    There are none for a module of brstudy's or of an installed package.
    """
    if is_bundled(module):
        return {}
    found = source_files(module, source_roots(module))
    return {path: root for path, root in found.items() if not path.is_relative_to(PACKAGE)}


def source_roots(module: str) -> list[Path]:
    """The user's folders that `module` may import from."""
    folders = [Path(entry).absolute() for entry in sys.path]
    package = sys.modules.get(module.partition(".")[0])
    if file := getattr(package, "__file__", None):  # an editable install need not be on the path
        path = Path(file).absolute()
        if _is_installed(path):
            return []
        folders.append(path.parents[1] if path.stem == "__init__" else path.parent)
    return [folder for folder in folders if not _is_installed(folder)]


def module_name(path: Path, root: Path) -> str:
    parts = path.relative_to(root).with_suffix("").parts
    return ".".join(parts[:-1] if parts[-1] == "__init__" else parts)


class _Imports:
    """What `imported_anew` has done so far."""

    def __init__(self) -> None:
        self.targets: set[str] = set()
        self.set_aside: dict[str, ModuleType | None] = {}


_under_way: list[_Imports] = []


@contextmanager
def imported_anew() -> Iterator[None]:
    """Within it, a target's modules are read from disk once more, as the workers will read them.

    Afterwards the calling program has its own copies back.
    """
    importlib.invalidate_caches()
    _under_way.append(imports := _Imports())
    try:
        yield
    finally:
        _under_way.remove(imports)
        for name, module in imports.set_aside.items():
            sys.modules.pop(name, None)
            if module:
                sys.modules[name] = module


def import_anew(target: str) -> None:
    """Call it before `target` is imported. It does nothing outside `imported_anew`."""
    if not _under_way or target in _under_way[-1].targets:
        return
    imports = _under_way[-1]
    imports.targets.add(target)
    with suppress(SyntaxError):  # the import itself will report it
        for path, root in users_files(target).items():
            name = module_name(path, root)
            if name not in imports.set_aside and name != "__main__":
                imports.set_aside[name] = sys.modules.pop(name, None)
                with suppress(OSError):  # Python misses an edit that keeps the size and the second
                    Path(cache_from_source(str(path))).unlink()


def refuse_session_changes() -> None:
    """A value that the calling program has set on a module would not reach the workers.

    If the file has been edited since the program started, a difference is put down to that.
    """
    for name, theirs in _under_way[-1].set_aside.items():
        ours = sys.modules.get(name)
        if not (theirs and ours and ours.__spec__ and ours.__spec__.loader):
            continue
        changed = _changed_values(ours, theirs)
        if changed and not _edited_since_start(Path(str(ours.__file__))):
            ours.__spec__.loader.exec_module(again := module_from_spec(ours.__spec__))
            if changed := changed - _changed_values(ours, again):  # such as the time of day
                raise UserError(
                    f"{name}.{min(changed)} was changed in this session, but the workers read "
                    f"{name} from its file. Edit the file, or make the value a setting."
                )


def _changed_values(module: ModuleType, other: ModuleType) -> set[str]:
    """Among its public variables that JSON can hold."""
    changed = set()
    for name in vars(module).keys() & vars(other).keys():
        with suppress(TypeError, ValueError):
            texts = {json.dumps(getattr(each, name)) for each in (module, other)}
            if len(texts) > 1 and not name.startswith("_"):
                changed.add(name)
    return changed


def _edited_since_start(path: Path) -> bool:
    import psutil

    return path.stat().st_mtime > psutil.Process().create_time() - 1


def _is_installed(path: Path) -> bool:
    in_packages = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(in_packages) or path.is_relative_to(sysconfig.get_path("stdlib"))

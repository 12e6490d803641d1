"""The code that decides a run's result, and the user's files that a remote worker needs."""

import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from brstudy import __version__
from brstudy.support.building import resolve, targets_in
from brstudy.support.fingerprint import code_digest, digest, source_files
from brstudy.support.paths import PACKAGE

_LIBRARIES = ("numpy", "numba", "llvmlite", "pandas", "river", "torch", "mlflow", "optuna")


class CodeIdentity:
    """Reads each module's source once, so a study has one answer from start to end."""

    def __init__(self) -> None:
        self._digests: dict[str, str] = {}

    def of(self, config: Mapping[str, Any]) -> str:
        modules = sorted({"brstudy.evaluation.run", *_modules(config)})
        for module in modules:
            if module not in self._digests:
                self._digests[module] = _module_digest(module)
        return digest([self._digests[module] for module in modules])


def user_sources(config: Mapping[str, Any]) -> dict[str, bytes]:
    """The files behind the config's targets that are not part of an installed package."""
    sources = {}
    for module in _modules(config):
        if not module.startswith("brstudy.") and (roots := _source_roots(module)):
            for path, root in source_files(module, roots).items():
                if not path.is_relative_to(PACKAGE):
                    sources[path.relative_to(root).as_posix()] = path.read_bytes()
    return sources


@cache
def library_versions() -> dict[str, str]:
    versions = {"brstudy": __version__, "python": sys.version.split()[0]}
    for name in _LIBRARIES:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            continue
    return versions


def _modules(config: Mapping[str, Any]) -> Iterator[str]:
    detector = config["model"].get("detector")
    by_name = [detector] if isinstance(detector, str) and "." in detector else []
    for name in (*targets_in(config), *by_name):
        target = resolve(name)
        for each in target.__mro__ if inspect.isclass(target) else [target]:
            if each.__module__.partition(".")[0] not in sys.stdlib_module_names:
                yield each.__module__


def _module_digest(module: str) -> str:
    if module.startswith("brstudy."):
        return code_digest(module)
    if roots := _source_roots(module):
        return code_digest(module, roots)
    package = sys.modules[module.partition(".")[0]]
    source = _file(module).read_text("utf-8") if _file(module).suffix == ".py" else ""
    return digest(str(getattr(package, "__version__", "")), source)


def _file(module: str) -> Path:
    return Path(getattr(sys.modules[module], "__file__", None) or "").absolute()


def _source_roots(module: str) -> list[Path]:
    """The user's folders that `module` may import from; none if it is an installed package."""
    path = _file(module)
    if path.suffix != ".py" or _is_installed(path):
        return []
    depth = module.count(".")
    own = path.parents[depth + 1 if path.stem == "__init__" else depth]
    folders = [Path(entry).absolute() for entry in sys.path]
    return [folder for folder in (*folders, own) if not _is_installed(folder)]


def _is_installed(path: Path) -> bool:
    in_packages = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(in_packages) or path.is_relative_to(sysconfig.get_path("stdlib"))

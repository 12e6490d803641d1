"""The code that decides a run's result, and the user's files that a remote worker needs."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from brstudy import __version__
from brstudy.learners.base import learner_class
from brstudy.support.building import resolve, settings_of, targets_in
from brstudy.support.cells import is_cell, pickle_of
from brstudy.support.fingerprint import code_digest, digest, imports_of, module_name
from brstudy.support.libraries import installed_versions
from brstudy.support.paths import is_bundled
from brstudy.support.user_code import source_roots, users_files

_LIBRARIES = ("numpy", "numba", "llvmlite", "pandas", "river", "torch", "mlflow", "optuna")
# Nearly every learner imports these. They are left out, or an upgrade would redo all runs.
_FOUNDATIONS = {"brstudy", "numpy", "numba", "annotated_types", *sys.stdlib_module_names}


class CodeIdentity:
    """Digests the code behind a config. It reads each module once, so a study has one answer."""

    def __init__(self) -> None:
        self._digests: dict[str, str] = {}
        self._users_modules: dict[str, set[str]] = {}
        self._versions: dict[str, dict[str, str]] = {}

    def of(self, config: Mapping[str, Any]) -> str:
        modules = sorted({"brstudy.evaluation.run", *_modules(config)})
        for module in modules:
            if module not in self._digests:
                self._digests[module] = _module_digest(module)
        late = [installed_versions(name) for name in late_libraries(config["model"])]
        return digest({module: self._digests[module] for module in modules}, late)

    def users_modules(self, config: Mapping[str, Any], code: str) -> set[str]:
        """Return the names of the user's modules behind a config, whose identity is `code`."""
        if code not in self._users_modules:
            files = [each for module in _modules(config) for each in users_files(module).items()]
            self._users_modules[code] = {module_name(path, root) for path, root in files}
        return self._users_modules[code]

    def versions(self, config: Mapping[str, Any], code: str) -> dict[str, str]:
        """Return the versions of the common libraries, and of those that this config brings."""
        if code not in self._versions:
            self._versions[code] = _library_versions(config)
        return self._versions[code]


def late_libraries(model: Mapping[str, Any]) -> list[str]:
    """Return the libraries that the learner loads only when it is built."""
    return learner_class(resolve(model["_target_"])).libraries(settings_of(model))


def user_sources(config: Mapping[str, Any]) -> dict[str, bytes]:
    """Return the files behind the config's targets that are not part of an installed package."""
    sources = {}
    for module in _modules(config):
        for path, root in users_files(module).items():
            files = [path, pickle_of(path)] if is_cell(path.stem) else [path]
            for file in files:
                sources[file.relative_to(root).as_posix()] = file.read_bytes()
    return sources


def _library_versions(config: Mapping[str, Any]) -> dict[str, str]:
    versions = {"brstudy": __version__, "python": sys.version.split()[0]}
    for name in _LIBRARIES:
        if find_spec(name):
            versions |= installed_versions(name)
    for name in late_libraries(config["model"]):
        versions |= installed_versions(name)
    for module in _modules(config):
        versions |= _libraries_of(module)
    return versions


def _modules(config: Mapping[str, Any]) -> Iterator[str]:
    for name in targets_in(config):
        target = resolve(name)
        named = name.replace(":", ".").rpartition(".")[0]
        if named in sys.modules:  # it may hold a class that was made elsewhere
            yield named
        if is_cell(named):  # it imports all that its class uses
            continue
        owners = target.__mro__ if inspect.isclass(target) else (target,)
        for each in owners:
            module = getattr(each, "__module__", "builtins")
            if module.partition(".")[0] not in sys.stdlib_module_names:
                yield module


def _module_digest(module: str) -> str:
    if is_bundled(module):
        return code_digest(module)
    if users_files(module):
        return digest(code_digest(module, source_roots(module)), _libraries_of(module))
    file = Path(getattr(sys.modules[module], "__file__", None) or "")
    return digest(_libraries_of(module), file.read_text("utf-8") if file.suffix == ".py" else "")


def _libraries_of(module: str) -> dict[str, str]:
    """Return the versions of a module's package, or of those that a user's module imports."""
    files = users_files(module)
    imported = [name for path, root in files.items() for name in imports_of(path, root)]
    packages = {name.partition(".")[0] for name in (module, *imported)}
    own = {module_name(path, root).partition(".")[0] for path, root in files.items()}
    versions: dict[str, str] = {}
    for package in sorted(packages - own - _FOUNDATIONS):
        versions |= installed_versions(package)
    return versions

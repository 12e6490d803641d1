"""Keeps the machine code of bundled kernels in the user's cache.

A user's own kernels, and ours when they are given a user's types, are compiled in each process.
Their code can change in ways that no key of ours would see.
"""

import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core.caching import NullCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from brstudy.support.cache_files import read_cached, write_cached
from brstudy.support.fingerprint import code_digest, digest
from brstudy.support.paths import cache_dir, is_bundled


@cache
def target_processor() -> tuple[str, str]:
    """Return the name and the features of the processor that numba compiles for."""
    name = numba.config.CPU_NAME or binding.get_host_cpu_name()
    features = numba.config.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features()
    return name, features


class KernelCache(NullCache):
    """A replacement for numba's cache, which watches one source file and trusts what it reads.

    All the code that the kernel runs must be reachable from the module `home`.
    """

    def __init__(self, function: Callable[..., Any], home: str) -> None:
        self.folder = _folder(home)
        self.name = f"{function.__module__}.{function.__qualname__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        if not _are_bundled(signature):
            return None
        content = read_cached(self._path(signature))
        if content is None:
            return None
        rtsys.initialize(context)  # a whole `refresh` would load the compiler too, for 0.5 s
        return CompileResult._rebuild(context, *pickle.loads(content))

    def save_overload(self, signature: Any, result: Any) -> None:
        if _are_bundled(signature) and not result.library.has_dynamic_globals:
            write_cached(self._path(signature), dumps(result._reduce()))

    def _path(self, signature: Any) -> Path:
        return self.folder / f"{self.name}-{digest([str(each) for each in signature])}"


@cache
def _folder(module: str) -> Path:
    return machine_folder() / code_digest(module)


def machine_folder() -> Path:
    """Return this machine's folder of kernels. Machines that share a home each get their own."""
    machine = f"numba-{numba.__version__}-{digest(target_processor(), sys.version)}"
    return cache_dir() / "kernels" / machine


def _are_bundled(types: Any) -> bool:
    """Tell whether no class of a user's is among these numba types, or inside them."""
    for each in types:
        if hasattr(each, "instance_class") and not is_bundled(each.instance_class.__module__):
            return False
        if not _are_bundled(getattr(each, "types", ())):
            return False
    return True

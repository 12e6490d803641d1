"""Libraries that only some learners need: whether they load, and their versions."""

from functools import cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, packages_distributions, version

from brstudy.errors import LibraryUnavailable

_EXTRAS = {"torch": "torch", "capymoa": "moa"}
# What the system lacks, by the words in the error of a library that is installed but cannot load.
_SYSTEM_PARTS = {
    ("libgomp", "libomp", "vcomp"): "OpenMP. Install libgomp1 with apt, or libomp with Homebrew",
    ("java", "jvm"): "Java. Install version 11 or later, such as default-jre-headless with apt",
}


def require_library(name: str, needed_by: str) -> None:
    try:
        import_module(name)
    except Exception as error:  # each library raises errors of its own
        raise LibraryUnavailable(
            f"{needed_by} needs {name}{_what_is_missing(name, error)}"
        ) from None


def _what_is_missing(name: str, error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        remedy = f"brstudy's `{_EXTRAS[name]}` extra" if name in _EXTRAS else error.name
        return f": install {remedy}."
    reason = str(error).strip().partition("\n")[0].removesuffix(".")
    for words, part in _SYSTEM_PARTS.items():
        if any(word in str(error).lower() for word in words):
            return f", which cannot load without {part} ({reason})."
    return f", which cannot load ({type(error).__name__}: {reason})."


@cache
def installed_versions(package: str) -> dict[str, str]:
    """Return the version of each distribution that provides a top-level package, by its name."""
    try:
        return {package: version(package)}
    except PackageNotFoundError:  # the names may differ, as scikit-learn provides sklearn
        return {name: version(name) for name in _distributions().get(package, [])}


_distributions = cache(packages_distributions)

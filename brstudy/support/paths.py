"""The locations of the bundled files and of the user's cache."""

import os
import sys
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parents[1]
REPORTS = "reports"


def bundled(folder: str) -> Path:
    """Return the folder `conf`, `studies` or `notebooks`, in a checkout or inside a wheel."""
    in_wheel = PACKAGE / "_data"
    return (in_wheel if in_wheel.is_dir() else PACKAGE.parent) / folder


def is_bundled(module: str) -> bool:
    """Tell whether a module's name, or a dotted path into it, is brstudy's own."""
    return module.partition(".")[0] == PACKAGE.name


def report_folder(directory: Path, study_name: str) -> Path:
    return directory / REPORTS / study_name


def cache_dir() -> Path:
    return Path(os.environ.get("BRSTUDY_CACHE_DIR") or platformdirs.user_cache_dir("brstudy"))


def import_path() -> str:
    """Return a PYTHONPATH under which a child process imports what this one does."""
    return os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)

"""What MLflow imports to load a saved model. Each model's folder holds a copy of this file.

An installed brstudy is used if there is one. If not, the source beside this file is.
"""

import hashlib
import sys
import tempfile
import zipfile
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def _load_pyfunc(data_path: str) -> Any:
    installed = find_spec("brstudy")
    if installed is None or installed.origin is None:  # a bare folder of that name is no package
        sys.path.append(str(_unpacked(Path(data_path).parents[1] / "code" / "brstudy.zip")))
    return import_module("brstudy.tracking.pyfunc")._load_pyfunc(data_path)


def _unpacked(archive: Path) -> Path:
    """Unpack the source, and return its folder.

    That is a lasting place if there is one, since compiled kernels are cached by their files.
    """
    import platformdirs

    name = hashlib.sha256(archive.read_bytes()).hexdigest()[:24]
    folder = platformdirs.user_cache_path("brstudy") / "code" / name
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        unfinished = Path(tempfile.mkdtemp(dir=folder.parent))
    except OSError:  # a container's home may be read-only
        unfinished = Path(tempfile.mkdtemp())
    with zipfile.ZipFile(archive) as source:
        source.extractall(unfinished)
    with suppress(OSError):  # it fails too if another process was first
        return unfinished.rename(folder)
    return unfinished

"""Creates SQLite databases so that a kill or a second creator cannot leave a broken one."""

import hashlib
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from brstudy.support.files import write_whole
from brstudy.support.paths import cache_dir


def sqlite_url(path: Path) -> str:
    return f"sqlite:///{quote(path.absolute().as_posix(), safe='/: ')}"


def ensure_database(path: Path, package: str, create: Callable[[Path], None]) -> None:
    """Migrations take seconds, so `package`'s empty database is made once and then copied."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock_path(path.parent, path.name)):
        if path.exists():
            return
        template = cache_dir() / "databases" / f"{package}-{version(package)}.db"
        if template.exists():
            write_whole(path, template.read_bytes())
            return
        with tempfile.TemporaryDirectory() as folder:
            create(empty := Path(folder, "empty.db"))
            write_whole(path, empty.read_bytes())
            with suppress(OSError):  # a cache that cannot be written only costs time
                write_whole(template, empty.read_bytes())


def lock_path(root: Path, name: str) -> Path:
    return root / "locks" / hashlib.sha256(name.encode()).hexdigest()[:16]

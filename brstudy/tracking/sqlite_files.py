"""Creates SQLite databases so that a kill or a second creator cannot leave a broken one."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

from brstudy.errors import UserError
from brstudy.support.cache_files import read_cached, write_cached
from brstudy.support.files import write_whole
from brstudy.support.paths import cache_dir


def sqlite_url(path: Path) -> str:
    return f"sqlite:///{quote(path.absolute().as_posix(), safe='/: ')}"


def ensure_database(path: Path, package: str, create: Callable[[Path], None]) -> None:
    """Create the database at `path`, unless it exists.

    Migrations take seconds, so `package`'s empty database is made once and then copied.
    """
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock_path(path.parent, path.name)):
        if path.exists():
            return
        template = cache_dir() / "databases" / f"{package}-{version(package)}"
        content = read_cached(template)
        if content is None:
            with tempfile.TemporaryDirectory() as folder:
                empty = Path(folder, "empty.db")
                create(empty)
                content = empty.read_bytes()
            write_cached(template, content)
        write_whole(path, content)


@contextmanager
def study_lock(root: Path, name: str) -> Iterator[Path]:
    """Hold the study's lock, or refuse if it is taken. It is freed however the process ends."""
    path = lock_path(root, f"study {name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path).acquire(blocking=False)
    except Timeout:
        raise UserError(f"The study '{name}' is already running here.") from None
    with lock:
        yield path


def lock_path(root: Path, name: str) -> Path:
    return root / "locks" / hashlib.sha256(name.encode()).hexdigest()[:16]

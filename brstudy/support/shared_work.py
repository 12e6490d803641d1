"""Lets two processes that need the same slow results compute each of them once, side by side."""

import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from brstudy.support.files import write_whole

Value = TypeVar("Value")


def computed_once(jobs: Mapping[str, Callable[[], Value]], folder: Path | None) -> dict[str, Value]:
    """Return each job's result by its name. `folder` must be private to the two processes.

    A job that the other process is working on is passed over at first, and waited for at the end.
    """
    if folder is None:
        return {name: job() for name, job in jobs.items()}
    results: dict[str, Value] = {}
    for should_wait in (False, True):
        for name in [name for name in jobs if name not in results]:
            with suppress(Timeout), FileLock(folder / f"{name}.lock", blocking=should_wait):
                file = folder / f"{name}.pickle"
                if not file.exists():
                    write_whole(file, pickle.dumps(jobs[name]()))
                results[name] = pickle.loads(file.read_bytes())
    return results

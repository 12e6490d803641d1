"""Times a learner, less the time for which it waits until kernels are compiled or loaded."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core.event import Listener, install_listener


class Stopwatch(Listener):
    """A stopwatch that pauses during numba's lock, which one compilation takes many times."""

    def __init__(self) -> None:
        self.seconds = self.cpu_seconds = 0.0
        self._n_locks = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        with install_listener("numba:compiler_lock", self):
            self._start()
            yield
            self._stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.on_start(None)
        try:
            yield
        finally:
            self.on_end(None)

    def on_start(self, event: Any) -> None:
        if self._n_locks == 0:
            self._stop()
        self._n_locks += 1

    def on_end(self, event: Any) -> None:
        self._n_locks -= 1
        if self._n_locks == 0:
            self._start()

    def _start(self) -> None:
        self._started, self._cpu_started = time.perf_counter(), time.thread_time()

    def _stop(self) -> None:
        self.cpu_seconds += time.thread_time() - self._cpu_started
        self.seconds += time.perf_counter() - self._started

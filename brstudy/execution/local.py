"""Runs jobs in worker processes on this machine."""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from brstudy.execution.executor import Callback, Executor
from brstudy.execution.jobs import Job, Outcome, lost_outcome
from brstudy.support.paths import import_path

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
ATTEMPTS = 2  # so that a worker killed from outside costs nothing, and a crashing run only itself


def usable_cores() -> int:
    from joblib import cpu_count  # it respects affinity and a container's quota

    return cpu_count()


class LocalExecutor(Executor):
    """Runs each worker over its own pipes, since a process pool fails all jobs when one dies."""

    def __init__(self, n_workers: int, folder: Path) -> None:
        self.most_workers = n_workers
        self.workers = [WorkerProcess(folder) for _ in range(n_workers)]
        # The latest worker goes first, so that runs which follow one another start no second one.
        self.idle: queue.LifoQueue[WorkerProcess] = queue.LifoQueue()
        for worker in self.workers:
            self.idle.put(worker)
        self.threads = ThreadPoolExecutor(n_workers)

    def submit(self, job: Job, done: Callback) -> None:
        self.threads.submit(self._run, job, done)

    def close(self) -> None:
        for worker in self.workers:
            worker.close()
        self.threads.shutdown(cancel_futures=True)

    def _run(self, job: Job, done: Callback) -> None:
        worker = self.idle.get()
        try:
            outcome = worker.run(job)
        except Exception as error:  # the coordinator must hear back, whatever happened
            outcome = lost_outcome(f"no worker could be started: {error}")
        self.idle.put(worker)
        done(outcome)


class WorkerProcess:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.closed = False
        self.process: subprocess.Popen[bytes] | None = None

    def run(self, job: Job) -> Outcome:
        for _ in range(ATTEMPTS):
            process = self.process or self._start()
            self.process = process
            assert process.stdin and process.stdout
            overdue = threading.Event()
            if not self.closed:
                with (
                    suppress(OSError, EOFError, pickle.UnpicklingError),
                    _killing_after(job.timeout, process, overdue),
                ):
                    pickle.dump(job, process.stdin)
                    process.stdin.flush()
                    return pickle.load(process.stdout)
            self.process = None
            process.kill()
            with suppress(OSError):
                process.communicate()
            if overdue.is_set():
                return lost_outcome(f"it ran for more than trainer.timeout={job.timeout:g} seconds")
            if self.closed:
                break
        return lost_outcome(f"the worker died (exit status {process.wait()})")

    def close(self) -> None:
        self.closed = True
        if process := self.process:
            process.kill()
            process.wait()

    def _start(self) -> "subprocess.Popen[bytes]":
        # numba's own cache would miss an edit to anything that a user's function calls.
        paths = {"PYTHONPATH": import_path(), "NUMBA_CACHE_DIR": str(self.folder / "numba")}
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "brstudy.execution.worker", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD | paths,
            start_new_session=True,  # Ctrl-C is for the coordinator to handle
        )


@contextmanager
def _killing_after(
    seconds: float | None, process: "subprocess.Popen[bytes]", overdue: threading.Event
) -> Iterator[None]:
    """Kill the process when it is overdue. It cannot do so itself if a learner holds its GIL."""

    def kill() -> None:
        overdue.set()
        process.kill()

    timer = threading.Timer(seconds or 0, kill)
    if seconds:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()

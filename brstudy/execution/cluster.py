"""Runs jobs on a Dask cluster. Data and users' own code travel through the scheduler."""

import importlib
import logging
import secrets
import shutil
import sys
import threading
from contextlib import closing
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker, LocalCluster, WorkerPlugin, get_worker
from threadpoolctl import threadpool_limits

from brstudy import __version__
from brstudy.errors import UserError
from brstudy.execution.executor import Callback, Executor
from brstudy.execution.identity import CodeIdentity, user_sources
from brstudy.execution.jobs import Job, Outcome, execute, lost_outcome
from brstudy.execution.local import WorkerProcess

_MAY_JOIN = 256  # workers that a batch system may add later, and that should find work
_identities: dict[str, CodeIdentity] = {}  # on a worker, for the study it is serving
_switching = threading.Lock()


class DaskExecutor(Executor):
    def __init__(self, address: str | None, n_workers: int) -> None:
        self.cluster = None
        if not address:
            self.cluster = LocalCluster(
                n_workers=n_workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,  # a worker may log an error as the cluster closes
            )
        try:
            self.client = Client(address or self.cluster, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"No Dask scheduler answers at {address}: {error}") from None
        self.folder = f"brstudy-{secrets.token_hex(6)}"
        self.plugins: list[str] = []
        self.sent: set[str] = set()
        self.futures: set[Future] = set()
        workers = _versions_by_worker(self.client)
        self.most_workers = max(len(workers), _MAY_JOIN) if address else n_workers
        for worker, theirs in workers.items():
            if theirs != __version__:
                self.close()
                raise UserError(f"Worker {worker} has brstudy {theirs}, but this is {__version__}.")
        if not workers:
            print("The Dask cluster has no workers yet. Waiting for them.", file=sys.stderr)

    def n_workers(self) -> int:
        """Count the workers' threads. An empty cluster counts one, so a first run waits there."""
        return max(self.client.scheduler_info(n_workers=0)["total_threads"], 1)

    def share(self, stream_file: Path) -> None:
        self._deliver({stream_file.name: stream_file.read_bytes()})

    def submit(self, job: Job, done: Callback) -> None:
        if job.code not in self.sent:
            self.sent.add(job.code)
            self._deliver({f"code/{name}": text for name, text in user_sources(job.config).items()})
        future = self.client.submit(_execute, job, self.folder, pure=False)
        self.futures.add(future)

        def finished(future: Future) -> None:
            self.futures.discard(future)
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = lost_outcome("the worker died each time it took this run")
            except BaseException as error:  # cancellation is not an Exception
                outcome = lost_outcome("")
                outcome.refusal = f"The Dask cluster failed: {type(error).__name__}: {error}"
            done(outcome)

        future.add_done_callback(finished)

    def close(self) -> None:
        if self.client.status == "running":
            self.client.cancel(list(self.futures))
            for name in self.plugins:
                self.client.unregister_worker_plugin(name)
        self.client.close()
        if self.cluster:
            self.cluster.close()

    def _deliver(self, files: dict[str, bytes]) -> None:
        if files:
            name = f"{self.folder}-{len(self.plugins)}"
            self.plugins.append(name)
            self.client.register_plugin(_Delivery(self.folder, files), name)


def _versions_by_worker(client: Client) -> Any:
    """Ask the code itself, since an editable install's metadata lags behind its checkout."""

    def version() -> str | None:  # it is local, so that it travels by value
        try:
            return importlib.import_module("brstudy").__version__
        except ImportError:
            return None

    return client.run(version)


class _Delivery(WorkerPlugin):
    """Writes files on each worker. As a plugin, it also reaches those that join later."""

    def __init__(self, folder: str, files: dict[str, bytes]) -> None:
        self.folder = folder
        self.files = files

    def setup(self, worker: Any) -> None:
        for name, content in self.files.items():
            path = Path(worker.local_directory, self.folder, name)
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
        importlib.invalidate_caches()

    def teardown(self, worker: Any) -> None:
        shutil.rmtree(Path(worker.local_directory, self.folder), ignore_errors=True)


def _execute(job: Job, folder_name: str) -> Outcome:
    workspace = Path(get_worker().local_directory)
    with _switching:
        if folder_name not in _identities:
            _forget_users_code(str(workspace / "brstudy-"))
            sys.path.insert(0, str(workspace / folder_name / "code"))
            _identities[folder_name] = CodeIdentity()
            threadpool_limits(1)
        identity = _identities[folder_name]
    if job.timeout:  # a thread cannot be stopped, so the run gets a process of its own
        with closing(WorkerProcess(workspace / folder_name)) as process:
            return process.run(job)
    return execute(job, workspace / folder_name, identity)


def _forget_users_code(prefix: str) -> None:
    """Forget the modules that earlier studies brought, whose paths start with `prefix`.

    A worker outlives studies, and the next one may bring another file of the same name.
    """
    _identities.clear()
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(prefix)]
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if str(file).startswith(prefix):
            del sys.modules[name]

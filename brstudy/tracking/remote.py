"""A team's store, named by `MLFLOW_TRACKING_URI` and reached through MLflow's client."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from requests import RequestException

from brstudy.errors import UserError, without_passwords
from brstudy.tracking.base import KEY, PARENT, Experiment, Record, Store, StoredRun

Result = TypeVar("Result")
PATIENCE_SECONDS = 600  # for a server that was there and went away
_STUDY = "brstudy.study"


class RemoteStore(Store):
    def __init__(self, uri: str) -> None:
        self.uri = _move_login_to_environment(uri)
        # We retry whole runs ourselves: a repeated request could create a run twice.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        try:
            self.client = MlflowClient(self.uri)
            self.client.search_experiments(max_results=1)
        except Exception as error:  # each backend has its own
            raise _unreachable(self.uri, error) from None

    def names(self) -> list[str]:
        query = f"tags.`{_STUDY}` = 'true'"
        found = _all_pages(
            lambda **page: self.client.search_experiments(filter_string=query, **page)
        )
        return sorted(experiment.name for experiment in found)

    def experiment(self, name: str) -> Experiment:
        client = self.client

        def find_or_create() -> Any:
            found = client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "deleted":
                client.restore_experiment(number := found.experiment_id)
                client.rename_experiment(number, f"{name} (deleted {number})")
                client.delete_experiment(number)
                found = None
            found = found or client.get_experiment(client.create_experiment(name))
            if _STUDY not in found.tags:
                client.set_experiment_tag(found.experiment_id, _STUDY, "true")
            return found

        return _RemoteExperiment(self, self.patiently(find_or_create))

    def patiently(self, action: Callable[[], Result]) -> Result:
        """Repeat `action` until the server is back. Finished runs wait in memory meanwhile."""
        deadline, told = time.monotonic() + PATIENCE_SECONDS, False
        while True:
            try:
                return action()
            except (MlflowException, RequestException) as error:
                if _status(error) < 500 or time.monotonic() > deadline:
                    raise _unreachable(self.uri, error) from None
                if not told:
                    print("\nThe MLflow server does not answer. Waiting for it.", file=sys.stderr)
                told = True
                time.sleep(1)


class _RemoteExperiment(Experiment):
    def __init__(self, store: RemoteStore, experiment: Any) -> None:
        self.client, self.patiently = store.client, store.patiently
        self.number = experiment.experiment_id
        self.artifacts = get_artifact_repository(experiment.artifact_location, store.uri)

    def runs(self) -> list[StoredRun]:
        return [
            StoredRun(run.info.run_id, run.data.tags, run.data.metrics)
            for run in self.patiently(lambda: self._search("attributes.status != 'RUNNING'"))
        ]

    def add(self, record: Record, children: Sequence[str] = ()) -> StoredRun:
        metrics = [Metric(*point) for points in record.histories() for point in points]
        params = [Param(*param) for param in record.params.items()]
        run_id, attempts = "", 0

        def upload() -> None:  # once the run exists, every step can be repeated safely
            nonlocal run_id, attempts
            attempts += 1
            if not run_id:
                if attempts > 1:
                    self._delete_unfinished()
                run = self.client.create_run(self.number, record.start_ms, record.tags, record.name)
                run_id = run.info.run_id
            self.client.log_batch(run_id, metrics, params, synchronous=True)
            self._upload(record.files, f"{run_id}/artifacts")
            for child in children:
                self.client.log_batch(child, tags=[RunTag(PARENT, run_id)], synchronous=True)
            self.client.set_terminated(run_id, record.status, record.end_ms)

        self.patiently(upload)
        return StoredRun(run_id, dict(record.tags), record.metrics)

    def delete(self, run_id: str) -> None:
        self.patiently(lambda: self.client.delete_run(run_id))

    def clean_up(self) -> None:
        self.patiently(self._delete_unfinished)

    def read(self, name: str, run_id: str | None = None) -> bytes | None:
        path = f"{run_id}/artifacts/{name}" if run_id else name

        def download() -> bytes | None:
            listed = self.artifacts.list_artifacts(path.rpartition("/")[0] or None)
            if path not in [file.path for file in listed]:
                return None
            with tempfile.TemporaryDirectory() as folder:
                return Path(self.artifacts.download_artifacts(path, folder)).read_bytes()

        return self.patiently(download)

    def write(self, name: str, content: bytes) -> None:
        self.patiently(lambda: self._upload({name: content}, None))

    def _upload(self, files: dict[str, bytes], destination: str | None) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
            self.artifacts.log_artifacts(folder, destination)

    def _delete_unfinished(self) -> None:
        for run in self._search("attributes.status = 'RUNNING'"):
            if KEY in run.data.tags:
                self.client.set_terminated(run.info.run_id, "KILLED")
                self.client.delete_run(run.info.run_id)

    def _search(self, query: str) -> list[Any]:
        order = ["attributes.end_time ASC"]
        runs = _all_pages(
            lambda **page: self.client.search_runs([self.number], query, order_by=order, **page)
        )
        return [run for run in runs if run.info.status != "KILLED"]


def _all_pages(search: Callable[..., Any]) -> list[Any]:
    found = list(page := search())
    while page.token:
        found += (page := search(page_token=page.token))
    return found


def _status(error: Exception) -> int:
    if isinstance(error, MlflowException):
        return error.get_http_status_code()
    return getattr(getattr(error, "response", None), "status_code", 503)


def _move_login_to_environment(uri: str) -> str:
    """MLflow quotes the address in its logs and errors, so it must not hold the password."""
    parts = urlsplit(uri)
    if not (parts.scheme.startswith("http") and parts.password):
        return uri
    os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(parts.username or "")
    os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(parts.password)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def _unreachable(uri: str, error: Exception) -> UserError:
    reason = str(error).splitlines()[0][:300]
    return UserError(without_passwords(f"The MLflow store at {uri} cannot be used: {reason}"))

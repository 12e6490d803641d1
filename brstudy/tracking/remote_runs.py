"""An experiment's runs on a team's server. A run takes many requests; each may be repeated."""

import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import (
    Dataset,
    DatasetInput,
    LoggedModelOutput,
    LoggedModelStatus,
    Metric,
    Param,
    RunTag,
)
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from brstudy.tracking.base import (
    CODE,
    DATASET_SOURCE,
    DESCRIPTION,
    KEY,
    MODEL,
    PARENT,
    Experiment,
    MetricPoint,
    ModelRecord,
    Record,
    StoredRun,
)
from brstudy.tracking.retries import Retrier

N_WRITERS = 8


class RemoteExperiment(Experiment):
    most_points = 40  # a server spends as long on 100 values as on creating a run

    def __init__(self, client: MlflowClient, retrying: Retrier, experiment: Any) -> None:
        self.client = client
        self.retrying = retrying
        self.number = experiment.experiment_id
        self.location = experiment.artifact_location
        self._dataset_lock = threading.Lock()
        self._description = experiment.tags.get(DESCRIPTION, "")

    def runs(self, code: str | None = None) -> list[StoredRun]:
        of_code = f" AND tags.`{CODE}` = '{code}'" if code else ""
        return [
            StoredRun(
                run.info.run_id,
                run.data.tags,
                run.data.metrics,
                run.info.start_time,
                run.info.end_time,
            )
            for run in self._search("attributes.status != 'RUNNING'" + of_code)
            if run.info.status != "KILLED"
        ]

    def add(self, records: Sequence[Record]) -> list[StoredRun]:
        return self._in_parallel(lambda record: record.stored_as(self._add(record)), records)

    def extend(self, run_id: str, points: Sequence[MetricPoint], status: str) -> bool:
        if not self._search(f"attributes.run_id = '{run_id}'"):
            return False
        metrics = [Metric(*point) for point in points]
        self.retrying(self.client.log_batch, run_id, metrics, synchronous=True)
        self.retrying(self.client.set_terminated, run_id, status)
        return True

    def retag(self, tags: Mapping[str, Mapping[str, str]]) -> None:
        self._in_parallel(lambda run_id: self._tag(run_id, tags[run_id]), tags)

    def bring_forward(self, run_ids: Sequence[str]) -> None:
        """Do nothing, since a server does not let a run's start be changed."""

    def delete(self, run_id: str) -> None:
        self.retrying(self.client.delete_run, run_id)

    def clean_up(self) -> None:
        for run in self._search("attributes.status = 'RUNNING'"):
            if KEY in run.data.tags:
                self.retrying(self.client.set_terminated, run.info.run_id, "KILLED")
                self.delete(run.info.run_id)

    def read(self, name: str, run_id: str | None = None) -> bytes | None:
        path = f"{run_id}/artifacts/{name}" if run_id else name
        artifacts = self._artifacts(self.location)
        listed = self.retrying(artifacts.list_artifacts, path.rpartition("/")[0] or None)
        if path not in [file.path for file in listed]:
            return None
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy")
            # The public method would hide why a download failed, and so whether to wait.
            self.retrying(artifacts._download_file, path, str(copy))
            return copy.read_bytes()

    def write(self, name: str, content: bytes) -> None:
        self._upload({name: content}, self.location)

    def description(self) -> str:
        return self._description

    def describe(self, text: str) -> None:
        self.retrying(self.client.set_experiment_tag, self.number, DESCRIPTION, text)
        self._description = text

    def _add(self, record: Record) -> str:
        """Store a run, and return its id. Its status is RUNNING until it is whole."""
        client, retrying = self.client, self.retrying
        run = retrying(client.create_run, self.number, record.start_ms, record.tags, record.name)
        run_id = run.info.run_id
        metrics = [Metric(*point) for point in record.metric_values()]
        params = [Param(*param) for param in record.params.items()]
        retrying(client.log_batch, run_id, metrics, params, synchronous=True)
        self._upload(record.files, run.info.artifact_uri)
        # On every seed's run, the dataset would cost a tenth more.
        if record.dataset and (record.children or record.model):
            dataset = DatasetInput(Dataset(*record.dataset, *DATASET_SOURCE))
            with self._dataset_lock:  # the server fails if two requests bring a new one at once
                retrying(client.log_inputs, run_id, [dataset])
        if record.model:
            self._log_model(run_id, record, record.model)
        for child in record.children:
            retrying(client.set_tag, child, PARENT, run_id, synchronous=True)
        retrying(client.set_terminated, run_id, record.status, record.end_ms)
        return run_id

    def _log_model(self, run_id: str, record: Record, model: ModelRecord) -> None:
        client, retrying = self.client, self.retrying
        logged = retrying(
            client.create_logged_model,
            self.number,
            model.name,
            run_id,
            tags={DESCRIPTION: model.description},
            params=model.params,
        )
        files = {
            name.removeprefix(f"{MODEL}/"): content
            for name, content in record.files.items()
            if name.startswith(f"{MODEL}/")
        }
        self._upload(files, logged.artifact_location)
        retrying(client.log_outputs, run_id, [LoggedModelOutput(logged.model_id, step=0)])

        # MLflow knows a model's dataset only through its metrics.
        name, digest = record.dataset or (None, None)
        scores = [
            Metric(*point, model_id=logged.model_id, dataset_name=name, dataset_digest=digest)
            for point in record.model_scores()
        ]
        retrying(client.log_batch, run_id, scores, synchronous=True)
        retrying(client.finalize_logged_model, logged.model_id, LoggedModelStatus.READY)

    def _tag(self, run_id: str, tags: Mapping[str, str]) -> None:
        run_tags = [RunTag(*tag) for tag in tags.items()]
        self.retrying(self.client.log_batch, run_id, tags=run_tags, synchronous=True)

    def _upload(self, files: Mapping[str, bytes], location: str) -> None:
        artifacts = self._artifacts(location)
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                place, _, file_name = name.rpartition("/")
                path = Path(folder, file_name)
                path.write_bytes(content)
                self.retrying(artifacts.log_artifact, str(path), place or None)

    def _artifacts(self, location: str) -> Any:
        return get_artifact_repository(location, self.retrying.uri)

    def _search(self, query: str) -> list[Any]:
        options = {"filter_string": query, "order_by": ["attributes.end_time ASC"]}
        search = self.client.search_runs
        return all_pages(self.retrying, search, experiment_ids=[self.number], **options)

    def _in_parallel(self, action: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        with ThreadPoolExecutor(N_WRITERS) as pool:
            try:
                return list(pool.map(action, items))
            except BaseException:  # Ctrl-C must not wait for a server that is away
                self.retrying.given_up.set()
                pool.shutdown(cancel_futures=True)
                self.retrying.given_up.clear()
                raise


def all_pages(retrying: Retrier, search: Callable[..., Any], **options: Any) -> list[Any]:
    page = retrying(search, **options)
    found = list(page)
    while page.token:
        page = retrying(search, page_token=page.token, **options)
        found += page
    return found

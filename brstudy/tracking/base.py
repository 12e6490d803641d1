"""What a study needs of a store."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from brstudy.errors import Failure, FailureKind, UserError
from brstudy.evaluation.trace import TRACE
from brstudy.upgrades.store import failure_kind, upgraded_document

STORE_FORMAT = 7
MANIFEST = "study.json"  # an experiment's document

# A run's artifacts
CURVES = "curves.json"
SCORES = "scores.json"
VERSIONS = "versions.json"
MODEL = "model"  # a saved model's folder

# An experiment's tags
STUDY = "brstudy.study"  # marks a study on a team's server
FOLDER = "brstudy.folder"  # in the embedded store: the artifacts' folder, relative to the store
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}

# A run's tags
KEY = "brstudy.key"  # the identity of a run or a trial
KIND = "brstudy.kind"  # run, trial or service
CODE = "brstudy.code"  # the identity of a run's code
COPIED_FROM = "brstudy.copied_from"  # the id of another study's run, which was not computed again
FAILURE = "brstudy.failure"
FAILURE_KIND = "brstudy.failure_kind"
MEMBERS = "brstudy.members"  # a digest of the runs that a parent sums up
SUPERSEDED = "brstudy.superseded"  # "true" while it is no part of the study's latest definition
PARENT = "mlflow.parentRunId"
RUN_NAME = "mlflow.runName"
DESCRIPTION = "mlflow.note.content"  # in Markdown; an experiment has one too

DATASET_SOURCE = "code", '{"tags": {}}'  # a type of source, and what MLflow expects of it

MetricPoint = tuple[str, float, int, int]  # a metric's key, value, timestamp and step


@dataclass
class ModelRecord:
    """What the UI shows of a saved model, apart from the dataset of its run."""

    name: str
    description: str
    params: dict[str, str]
    score_keys: Sequence[str]  # those of its run's metrics that are the model's too


@dataclass
class Record:
    """A whole run, ready to be stored. It failed if its tags hold a `FAILURE`."""

    name: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]  # the UI's comparison opens on the first of them
    curves: dict[str, list[tuple[int, float]]]
    files: dict[str, bytes]
    start_ms: int
    end_ms: int
    dataset: tuple[str, str] | None = None  # its name and digest
    model: ModelRecord | None = None  # if the files hold a `MODEL`
    children: Sequence[str] = ()

    @property
    def status(self) -> str:
        return "FAILED" if FAILURE in self.tags else "FINISHED"

    def metric_values(self) -> Iterator[MetricPoint]:
        """Yield the values of the metrics and the curves, as MLflow logs them.

        Timestamps count back from the end by a millisecond per sample. The UI plots against time by
        default, and would draw values that share one timestamp as a vertical line.
        """
        finals = {key: [(0, value)] for key, value in self.metrics.items()}
        for key, series in (finals | self.curves).items():
            last_step, _ = series[-1]
            origin = self.end_ms - last_step
            yield from ((key, value, origin + step, step) for step, value in series)

    def model_scores(self) -> list[MetricPoint]:
        """Return those of the `metric_values` that are the saved model's too."""
        keys = self.model.score_keys if self.model else ()
        return [(key, self.metrics[key], self.end_ms, 0) for key in keys]

    def stored_as(self, run_id: str) -> "StoredRun":
        tags = self.tags | {RUN_NAME: self.name}
        return StoredRun(run_id, tags, self.metrics, self.start_ms, self.end_ms)


@dataclass
class StoredRun:
    run_id: str
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    start_ms: int = 0
    end_ms: int = 0

    @property
    def failure(self) -> Failure | None:
        reason = self.tags.get(FAILURE)
        if reason is None:
            return None
        return Failure(FailureKind(self.tags.get(FAILURE_KIND) or failure_kind(reason)), reason)


class Experiment(ABC):
    """A study's runs, and documents that belong to no run."""

    number: str  # MLflow's id for it
    most_points: int | None = None  # the most values to log of a run's curve, if they are costly

    @abstractmethod
    def runs(self, code: str | None = None) -> list[StoredRun]:
        """Return the whole runs that have not been deleted, oldest first.

        With `code`, return only those whose tag `CODE` has that value.
        """

    @abstractmethod
    def add(self, records: Sequence[Record]) -> list[StoredRun]:
        """Store the runs, each whole or not at all."""

    @abstractmethod
    def extend(self, run_id: str, points: Sequence[MetricPoint], status: str) -> bool:
        """Add to the metrics of a run that goes on. Return False if it has been deleted."""

    @abstractmethod
    def retag(self, tags: Mapping[str, Mapping[str, str]]) -> None:
        """Set tags on runs, given the tags of each run by its id."""

    @abstractmethod
    def bring_forward(self, run_ids: Sequence[str]) -> None:
        """Date the runs now, so that they open the UI's list in this order."""

    @abstractmethod
    def delete(self, run_id: str) -> None: ...

    @abstractmethod
    def clean_up(self) -> None:
        """Remove what a killed coordinator left half written."""

    @abstractmethod
    def read(self, name: str, run_id: str | None = None) -> bytes | None:
        """Return a run's artifact or the experiment's document, or None if there is none."""

    @abstractmethod
    def write(self, name: str, content: bytes) -> None: ...

    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def describe(self, text: str) -> None: ...

    def runs_by_key(self) -> dict[str, StoredRun]:
        return {run.tags[KEY]: run for run in self.runs() if KEY in run.tags}

    def read_json(self, name: str, run_id: str | None = None) -> Any:
        """Return a document in the current format, or None if there is none."""
        content = self.read(name, run_id)
        if not content:
            return None
        document = json.loads(content)
        if document["format"] > STORE_FORMAT:
            raise UserError("This study was stored by a newer brstudy. Upgrade to open it.")
        return upgraded_document(name, document, self._trace_of)

    def write_json(self, name: str, document: dict[str, Any]) -> None:
        self.write(name, as_json(document))

    def _trace_of(self, key: str) -> bytes | None:
        run = self.runs_by_key().get(key)
        return self.read(TRACE, run.run_id) if run else None


class Store(ABC):
    uri: str

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def find(self, name: str) -> Experiment | None:
        """Open a study for reading, or return None if there is none of this name."""

    @abstractmethod
    def claim(self, name: str) -> Experiment:
        """Open or create a study for writing. One that was deleted in the UI is renamed first."""

    @abstractmethod
    def own_studies(self) -> list[Experiment]:
        """Return the studies in the store. On a team's server, return only this user's."""

    @abstractmethod
    def delete(self, experiment: Experiment) -> None:
        """Delete a study with its runs and their files."""


def not_a_study(name: str) -> UserError:
    return UserError(f"The MLflow experiment '{name}' is not a study. Set another name=.")


def as_json(document: dict[str, Any]) -> bytes:
    return json.dumps({"format": STORE_FORMAT, **document}).encode()

"""What a study needs of a store."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from brstudy.errors import Failure, FailureKind, UserError

STORE_FORMAT = 2
CURVES = "curves.json"  # a run's artifact
SCORES = "scores.json"  # likewise

KEY = "brstudy.key"  # the identity of a run or a trial
KIND = "brstudy.kind"  # run or trial
FAILURE = "brstudy.failure"
FAILURE_KIND = "brstudy.failure_kind"
MEMBERS = "brstudy.members"  # a digest of the runs that a parent sums up
PARENT = "mlflow.parentRunId"


@dataclass
class Record:
    """A whole run, ready to be stored. It failed if its tags hold a `FAILURE`."""

    name: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]
    curves: dict[str, list[tuple[int, float]]]
    files: dict[str, bytes]
    start_ms: int
    end_ms: int

    @property
    def status(self) -> str:
        return "FAILED" if FAILURE in self.tags else "FINISHED"

    def histories(self) -> Iterator[list[tuple[str, float, int, int]]]:
        """Per metric, its points as (key, value, timestamp, step).

        Timestamps count back from the end by a millisecond per sample. The UI plots against
        time by default, and would draw points that share one timestamp as a vertical line.
        """
        finals = {key: [(0, value)] for key, value in self.metrics.items()}
        for key, points in (self.curves | finals).items():
            origin = self.end_ms - points[-1][0]
            yield [(key, value, origin + step, step) for step, value in points]


@dataclass
class StoredRun:
    run_id: str
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)

    @property
    def failure(self) -> Failure | None:
        reason = self.tags.get(FAILURE)
        if reason is None:
            return None
        # Format 1 had no tag for the kind.
        told = FailureKind.DIVERGED if reason.startswith("diverged") else FailureKind.ERROR
        return Failure(FailureKind(self.tags.get(FAILURE_KIND, told)), reason)


class Experiment(ABC):
    """A study's runs, and documents that belong to no run."""

    @abstractmethod
    def runs(self) -> list[StoredRun]:
        """Every whole run that has not been deleted, oldest first."""

    @abstractmethod
    def add(self, record: Record, children: Sequence[str] = ()) -> StoredRun:
        """Store a run, whole or not at all, and make it the parent of `children`."""

    @abstractmethod
    def delete(self, run_id: str) -> None: ...

    @abstractmethod
    def clean_up(self) -> None:
        """Remove what a killed coordinator left half written."""

    @abstractmethod
    def read(self, name: str, run_id: str | None = None) -> bytes | None:
        """A run's artifact or the experiment's document; None if there is none."""

    @abstractmethod
    def write(self, name: str, content: bytes) -> None: ...

    def runs_by_key(self) -> dict[str, StoredRun]:
        return {run.tags[KEY]: run for run in self.runs() if KEY in run.tags}

    def read_json(self, name: str, run_id: str | None = None) -> Any:
        content = self.read(name, run_id)
        document = json.loads(content) if content else None
        if document and document["format"] > STORE_FORMAT:
            raise UserError("This study was stored by a newer brstudy. Upgrade to open it.")
        return document

    def write_json(self, name: str, document: dict[str, Any]) -> None:
        self.write(name, as_json(document))


class Store(ABC):
    uri: str

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def experiment(self, name: str) -> Experiment:
        """Open or create it. One deleted in the UI is renamed out of the way."""


def as_json(document: dict[str, Any]) -> bytes:
    return json.dumps({"format": STORE_FORMAT, **document}).encode()

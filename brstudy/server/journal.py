"""Every row and label that a service has acknowledged, in a SQLite database."""

import heapq
import json
import secrets
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from brstudy.errors import UserError
from brstudy.evaluation.metrics import task_of
from brstudy.evaluation.task import Tally
from brstudy.schema import Array, Target
from brstudy.server.service_forms import ServiceForm
from brstudy.support.files import replacing

JOURNAL_FORMAT = 1
# For a quantity, `prediction` and `class` hold numbers, and `probabilities` the interval's ends.
# SQLite keeps a float in such a column as it is, or as the whole number that equals it.
_TABLES = f"""
    PRAGMA user_version = {JOURNAL_FORMAT};
    CREATE TABLE service (id TEXT, source TEXT);
    CREATE TABLE asks (
        number INTEGER PRIMARY KEY, request INTEGER, time INTEGER, id TEXT UNIQUE,
        row TEXT, prediction INTEGER, probabilities BLOB
    );
    CREATE TABLE tells (
        number INTEGER PRIMARY KEY, request INTEGER, time INTEGER, id TEXT UNIQUE,
        label TEXT, class INTEGER
    );
"""


class Ask(NamedTuple):
    number: int  # the model's own count, so a saved model says where in the journal it stands
    request: int  # the time of its request's first row
    time: int  # microseconds since 1970; no two entries share one
    id: str  # JSON, like the row
    row: str
    prediction: float  # as the pipeline gave it
    outputs: bytes  # in the `stored_type`; of classes, for those that the model knew by then


class Tell(NamedTuple):
    number: int
    request: int
    time: int
    id: str
    label: str  # JSON
    encoded: float  # as the pipeline took it


class Answers(NamedTuple):
    """Answers whose labels have come, in the order of those labels."""

    target: Target
    labels: Array
    predictions: Array
    outputs: Array  # (outputs, answers); a class that was new to the model had no probability
    rows: list[str]  # JSON
    asked_at: Array
    told_at: Array
    last_number: int  # the journal's number of the last of these labels

    @classmethod
    def of(cls, entries: Sequence[tuple[Ask, Tell]], form: ServiceForm) -> "Answers":
        asks, tells = zip(*entries, strict=True)
        label_type, output_type = form.target.label_type, stored_type(form.target)
        labels = np.array([tell.encoded for tell in tells], label_type)
        given = [np.frombuffer(ask.outputs, output_type) for ask in asks]
        target = form.target_of(labels, given)
        outputs = np.zeros((target.n_outputs, len(asks)), output_type)
        for column, own in zip(outputs.T, given, strict=True):
            column[: len(own)] = own
        return cls(
            target=target,
            labels=labels,
            predictions=np.array([ask.prediction for ask in asks], label_type),
            outputs=outputs,
            rows=[ask.row for ask in asks],
            asked_at=np.array([ask.time for ask in asks]),
            told_at=np.array([tell.time for tell in tells]),
            last_number=tells[-1].number,
        )

    def tally(self, among: Array | slice = slice(None)) -> Tally:
        labels, predictions = self.labels[among], self.predictions[among]
        no_reference = np.zeros(len(labels))  # no headline metric needs one
        return task_of(self.target).tally(labels, predictions, self.outputs[:, among], no_reference)


class Journal:
    """A connection to a journal, for one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.db = sqlite3.connect(path, timeout=60, check_same_thread=False)
        try:
            if self.db.execute("PRAGMA user_version").fetchone()[0] > JOURNAL_FORMAT:
                raise UserError(f"{path} was written by a newer brstudy. Upgrade to open it.")
            self.service_id, self.source = self.db.execute("SELECT * FROM service").fetchone()
        except sqlite3.DatabaseError as error:
            raise UserError(f"{path} cannot be read: {error}.") from None
        self.db.execute("PRAGMA journal_mode = WAL")
        self.db.execute("PRAGMA synchronous = FULL")  # a commit outlives a power cut too
        self.latest_time = max(self._latest_time_in("asks"), self._latest_time_in("tells"))

    @staticmethod
    def create(path: Path, source: str) -> None:
        """Create an empty journal. `source` is a digest of the service's first model."""
        with replacing(path) as unfinished, closing(sqlite3.connect(unfinished)) as db, db:
            db.executescript(_TABLES)
            db.execute("INSERT INTO service VALUES (?, ?)", [secrets.token_hex(8), source])

    def next_times(self, n: int) -> range:
        """Return `n` new times. They rise even if the clock is set back, so they order events."""
        first = max(time.time_ns() // 1000, self.latest_time + 1)
        self.latest_time = first + n - 1
        return range(first, first + n)

    def add_asks(self, asks: Sequence[Ask]) -> None:
        with self.db:
            self.db.executemany("INSERT INTO asks VALUES (?, ?, ?, ?, ?, ?, ?)", asks)

    def add_tells(self, tells: Sequence[Tell]) -> None:
        with self.db:
            self.db.executemany("INSERT INTO tells VALUES (?, ?, ?, ?, ?, ?)", tells)

    def ask_of(self, key: str) -> Ask | None:
        found = self.db.execute("SELECT * FROM asks WHERE id = ?", [key]).fetchone()
        return found and Ask(*found)

    def tell_of(self, key: str) -> Tell | None:
        found = self.db.execute("SELECT * FROM tells WHERE id = ?", [key]).fetchone()
        return found and Tell(*found)

    def requests_after(self, n_asked: int, n_told: int) -> Iterator[list[Ask | Tell]]:
        """Yield the requests that follow these counts in their order, each as its entries."""
        asks = self.db.execute("SELECT * FROM asks WHERE number > ? ORDER BY number", [n_asked])
        tells = self.db.execute("SELECT * FROM tells WHERE number > ? ORDER BY number", [n_told])
        entries: Iterator[Ask | Tell] = heapq.merge(
            map(Ask._make, asks), map(Tell._make, tells), key=attrgetter("time")
        )
        for _, own in groupby(entries, attrgetter("request")):
            yield list(own)

    def answered(self, after: int, most: int, form: ServiceForm) -> Answers | None:
        """Return the answers whose labels follow number `after`, or None if there are none."""
        query = """SELECT asks.*, tells.* FROM tells CROSS JOIN asks ON asks.id = tells.id
                   WHERE tells.number > ? ORDER BY tells.number LIMIT ?"""
        n = len(Ask._fields)
        rows = self.db.execute(query, [after, most])
        entries = [(Ask(*both[:n]), Tell(*both[n:])) for both in rows]
        return Answers.of(entries, form) if entries else None

    def seen(self) -> Iterator[tuple[Ask, Tell | None]]:
        """Yield every row, with its label if that has come."""
        query = "SELECT asks.*, tells.* FROM asks LEFT JOIN tells USING (id) ORDER BY asks.number"
        n = len(Ask._fields)
        for both in self.db.execute(query):
            tell = None if both[n] is None else Tell(*both[n:])
            yield Ask(*both[:n]), tell

    def close(self) -> None:
        self.db.close()

    def _latest_time_in(self, table: str) -> int:
        query = f"SELECT time FROM {table} ORDER BY number DESC LIMIT 1"
        latest = self.db.execute(query).fetchone()
        return latest[0] if latest else 0


def stored_type(target: Target) -> np.dtype[Any]:
    """Return the type of the outputs in a journal, which is the same on every processor."""
    return np.dtype(target.output_type).newbyteorder("<")


def as_text(value: object) -> str:
    """Return the value as JSON, such that equal values give equal text."""
    return _ENCODER.encode(value)


_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"))

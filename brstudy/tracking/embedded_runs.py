"""An experiment's runs in the embedded store."""

import math
import secrets
import shutil
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from brstudy.support.files import write_whole
from brstudy.support.wall_time import now_ms
from brstudy.tracking.base import (
    CODE,
    DATASET_SOURCE,
    DESCRIPTION,
    MODEL,
    PARENT,
    RUN_NAME,
    Experiment,
    MetricPoint,
    ModelRecord,
    Record,
    StoredRun,
)

_READY = 2  # a logged model's status


class EmbeddedExperiment(Experiment):
    def __init__(self, db: sqlite3.Connection, number: Any, folder: Path) -> None:
        self.db = db
        self.number = str(number)
        self.folder = folder

    def runs(self, code: str | None = None) -> list[StoredRun]:
        where = """WHERE experiment_id = :number AND lifecycle_stage = 'active'
                   AND status IN ('FINISHED', 'FAILED')"""
        if code:
            runs_with_code = "SELECT run_uuid FROM tags WHERE key = :tag AND value = :code"
            where += f" AND run_uuid IN ({runs_with_code})"
        parameters = {"number": self.number, "tag": CODE, "code": code}
        query = f"SELECT run_uuid, start_time, end_time FROM runs {where} ORDER BY rowid"
        runs = {
            run_id: StoredRun(run_id, start_ms=start, end_ms=end)
            for run_id, start, end in self.db.execute(query, parameters)
        }
        query = f"SELECT run_uuid, key, value FROM runs JOIN tags USING (run_uuid) {where}"
        for run_id, key, value in self.db.execute(query, parameters):
            if run_id in runs:  # a running study may have added it meanwhile
                runs[run_id].tags[key] = value
        query = f"""SELECT run_uuid, key, value, is_nan FROM runs JOIN latest_metrics
                    USING (run_uuid) {where}"""
        for run_id, key, value, is_nan in self.db.execute(query, parameters):
            if run_id in runs:
                runs[run_id].metrics[key] = math.nan if is_nan else value
        return list(runs.values())

    def add(self, records: Sequence[Record]) -> list[StoredRun]:
        """Store the runs in one transaction, since a commit takes longer than a short run."""
        by_id = dict(zip(self._new_run_ids(len(records)), records, strict=True))
        try:
            for run_id, record in by_id.items():
                self._write_files(run_id, record)
            with self.db:
                for run_id, record in by_id.items():
                    self._insert_record(run_id, record)
        except (OSError, sqlite3.Error):
            for run_id in by_id:
                shutil.rmtree(self.folder / run_id, ignore_errors=True)
            raise
        return [record.stored_as(run_id) for run_id, record in by_id.items()]

    def extend(self, run_id: str, points: Sequence[MetricPoint], status: str) -> bool:
        with self.db:
            found = self.db.execute(
                """UPDATE runs SET status = ?, end_time = ?
                   WHERE run_uuid = ? AND lifecycle_stage = 'active'""",
                [status, now_ms(), run_id],
            ).rowcount
            if found:
                self._insert_metrics(run_id, points)
        return bool(found)

    def retag(self, tags: Mapping[str, Mapping[str, str]]) -> None:
        with self.db:
            for run_id, own in tags.items():
                self._insert_key_values("tags", run_id, own)
                if RUN_NAME in own:
                    query = "UPDATE runs SET name = ? WHERE run_uuid = ?"
                    self.db.execute(query, [own[RUN_NAME], run_id])

    def bring_forward(self, run_ids: Sequence[str]) -> None:
        with self.db:
            self.db.executemany(
                """UPDATE runs SET end_time = :start + end_time - start_time, start_time = :start
                   WHERE run_uuid = :run""",
                [
                    {"start": start, "run": run_id}
                    for start, run_id in enumerate(reversed(run_ids), now_ms())
                ],
            )

    def delete(self, run_id: str) -> None:
        with self.db:
            self.db.execute(
                "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?",
                [now_ms(), run_id],
            )

    def clean_up(self) -> None:
        """Do nothing: a kill leaves only artifacts that no run refers to, which do no harm."""

    def read(self, name: str, run_id: str | None = None) -> bytes | None:
        path = self.folder / run_id / "artifacts" / name if run_id else self.folder / name
        return path.read_bytes() if path.is_file() else None

    def write(self, name: str, content: bytes) -> None:
        write_whole(self.folder / name, content)

    def description(self) -> str:
        query = "SELECT max(value) FROM experiment_tags WHERE experiment_id = ? AND key = ?"
        return self.db.execute(query, [self.number, DESCRIPTION]).fetchone()[0] or ""

    def describe(self, text: str) -> None:
        tag = {"key": DESCRIPTION, "value": text, "experiment_id": self.number}
        with self.db:
            self._insert("experiment_tags", tag, on_conflict="REPLACE")

    def _new_run_ids(self, n_runs: int) -> list[str]:
        """Return ids that start with the runs' numbers in the store.

        The legend of the UI's comparison shows an id's first eight characters, and no name. Random
        ids would differ there too, but rising ones keep a large store's indexes quick to extend.
        """
        (last,) = self.db.execute("SELECT coalesce(max(rowid), 0) FROM runs").fetchone()
        numbers = range(last + 1, last + 1 + n_runs)
        return [f"{number:08d}{secrets.token_hex(12)}" for number in numbers]

    def _write_files(self, run_id: str, record: Record) -> None:
        for name, content in record.files.items():
            path = self.folder / run_id / "artifacts" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def _insert_record(self, run_id: str, record: Record) -> None:
        artifacts = self.folder / run_id / "artifacts"
        self._insert_run(run_id, record, artifacts)
        if record.dataset:
            self._insert_dataset(run_id, *record.dataset)
        if record.model:
            self._insert_model(run_id, record, record.model, artifacts / MODEL)

    def _insert_run(self, run_id: str, record: Record, artifacts: Path) -> None:
        self.db.execute(
            """INSERT INTO runs (run_uuid, name, status, start_time, end_time, artifact_uri,
               experiment_id, lifecycle_stage, source_type, source_name, entry_point_name,
               source_version, user_id)
               VALUES (?, ?, ?, ?, ?, ?, ?, 'active', 'UNKNOWN', '', '', '', 'unknown')""",
            [
                run_id,
                record.name,
                record.status,
                record.start_ms,
                record.end_ms,
                artifacts.as_uri(),
                self.number,
            ],
        )
        self._insert_key_values("tags", run_id, record.tags | {RUN_NAME: record.name})
        self._insert_key_values("params", run_id, record.params)
        self._insert_metrics(run_id, record.metric_values())
        for child in record.children:
            self._insert_key_values("tags", child, {PARENT: run_id})

    def _insert_key_values(self, table: str, run_id: str, values: Mapping[str, str]) -> None:
        self.db.executemany(
            f"INSERT OR REPLACE INTO {table} (key, value, run_uuid) VALUES (?, ?, ?)",
            [(key, value, run_id) for key, value in values.items()],
        )

    def _insert_metrics(self, run_id: str, points: Iterable[MetricPoint]) -> None:
        rows = []
        for key, value, timestamp, step in points:
            is_nan = value != value
            rows.append((key, 0 if is_nan else value, is_nan, timestamp, step, run_id))
        latest = {row[0]: row for row in rows}
        columns = "(key, value, is_nan, timestamp, step, run_uuid) VALUES (?, ?, ?, ?, ?, ?)"
        self.db.executemany(f"INSERT OR IGNORE INTO metrics {columns}", rows)
        self.db.executemany(f"INSERT OR REPLACE INTO latest_metrics {columns}", latest.values())

    def _insert_dataset(self, run_id: str, name: str, digest: str) -> None:
        identity = {"experiment_id": self.number, "name": name, "digest": digest}
        source = dict(zip(("dataset_source_type", "dataset_source"), DATASET_SOURCE, strict=True))
        self._insert("datasets", identity | source | {"dataset_uuid": secrets.token_hex(16)})
        query = """SELECT dataset_uuid FROM datasets
                   WHERE experiment_id = :experiment_id AND name = :name AND digest = :digest"""
        (dataset_id,) = self.db.execute(query, identity).fetchone()
        self._link("DATASET", dataset_id, "RUN", run_id)

    def _insert_model(self, run_id: str, record: Record, model: ModelRecord, folder: Path) -> None:
        model_id = f"m-{run_id}"
        owner = {"model_id": model_id, "experiment_id": self.number}
        attributes = {
            "name": model.name,
            "artifact_location": folder.as_uri(),
            "creation_timestamp_ms": record.end_ms,
            "last_updated_timestamp_ms": record.end_ms,
            "status": _READY,
            "lifecycle_stage": "active",
            "source_run_id": run_id,
        }
        self._insert("logged_models", owner | attributes)
        self._link("RUN_OUTPUT", run_id, "MODEL_OUTPUT", model_id)

        description = {"tag_key": DESCRIPTION, "tag_value": model.description}
        self._insert("logged_model_tags", owner | description)
        for key, text in model.params.items():
            self._insert("logged_model_params", owner | {"param_key": key, "param_value": text})

        # MLflow knows a model's dataset only through its metrics.
        dataset_name, dataset_digest = record.dataset or (None, None)
        for key, value, timestamp, step in record.model_scores():
            metric = {
                "metric_name": key,
                "metric_value": value,
                "metric_timestamp_ms": timestamp,
                "metric_step": step,
                "run_id": run_id,
                "dataset_name": dataset_name,
                "dataset_digest": dataset_digest,
            }
            self._insert("logged_model_metrics", owner | metric)

    def _link(self, source_type: str, source: str, destination_type: str, destination: str) -> None:
        self.db.execute(
            """INSERT INTO inputs (input_uuid, source_type, source_id, destination_type,
               destination_id) VALUES (?, ?, ?, ?, ?)""",
            [secrets.token_hex(16), source_type, source, destination_type, destination],
        )

    def _insert(self, table: str, row: dict[str, Any], on_conflict: str = "IGNORE") -> None:
        columns = ", ".join(row)
        places = ", ".join(f":{column}" for column in row)
        self.db.execute(f"INSERT OR {on_conflict} INTO {table} ({columns}) VALUES ({places})", row)

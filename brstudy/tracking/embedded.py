"""The store under `mlruns/`: an ordinary MLflow database, written with plain SQL.

MLflow's client takes several transactions and tens of milliseconds per run. One transaction is
faster than the learners, and a kill leaves a run either whole or absent. MLflow itself creates
the tables, and the tests read everything back through its client.
"""

import math
import os
import secrets
import shutil
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path

from brstudy.errors import UserError
from brstudy.tracking.base import PARENT, Experiment, Record, Store, StoredRun
from brstudy.tracking.sqlite_files import ensure_database, sqlite_url

DATABASE = "mlflow.db"
_FOLDER = "brstudy.folder"  # an experiment's tag: its artifacts, relative to the store


class EmbeddedStore(Store):
    def __init__(self, root: Path) -> None:
        self.root, self.uri = root.absolute(), sqlite_url(root / DATABASE)
        ensure_database(self.root / DATABASE, "mlflow", _create_tables)
        self.db = sqlite3.connect(self.root / DATABASE, timeout=120, isolation_level="IMMEDIATE")
        self._follow_move()

    def names(self) -> list[str]:
        query = """SELECT name FROM experiments JOIN experiment_tags USING (experiment_id)
                   WHERE lifecycle_stage = 'active' AND key = ? ORDER BY name"""
        return [name for (name,) in self.db.execute(query, [_FOLDER])]

    def experiment(self, name: str) -> Experiment:
        query = """SELECT experiment_id, value FROM experiments
                   JOIN experiment_tags USING (experiment_id)
                   WHERE name = ? AND lifecycle_stage = 'active' AND key = ?"""
        number, folder = self.db.execute(query, [name, _FOLDER]).fetchone() or self._create(name)
        return _EmbeddedExperiment(self.db, number, self.root / folder)

    def _create(self, name: str) -> tuple[int, str]:
        folder, now = f"artifacts/{secrets.token_hex(6)}", time.time_ns() // 10**6
        with self.db:
            self.db.execute(
                """UPDATE experiments SET name = name || ' (deleted ' || experiment_id || ')'
                   WHERE name = ? AND lifecycle_stage = 'deleted'""",
                [name],
            )
            if self.db.execute("SELECT 1 FROM experiments WHERE name = ?", [name]).fetchone():
                raise UserError(
                    f"The MLflow experiment '{name}' is not a study. Set another name=."
                )
            number = self.db.execute(
                """INSERT INTO experiments
                   (name, artifact_location, lifecycle_stage, creation_time, last_update_time)
                   VALUES (?, ?, 'active', ?, ?)""",
                [name, (self.root / folder).as_uri(), now, now],
            ).lastrowid
            assert number is not None
            tags = {_FOLDER: folder, "mlflow.experimentKind": "custom_model_development"}
            self.db.executemany(
                "INSERT INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)",
                [(*tag, number) for tag in tags.items()],
            )
        return number, folder

    def _follow_move(self) -> None:
        """MLflow's artifact paths are absolute: point them at where the store is now."""
        if not os.access(self.root / DATABASE, os.W_OK):
            return
        query = """SELECT experiment_id, artifact_location, value FROM experiments
                   JOIN experiment_tags USING (experiment_id) WHERE key = ?"""
        for number, old, folder in self.db.execute(query, [_FOLDER]).fetchall():
            if old == (new := (self.root / folder).as_uri()):
                continue
            with self.db:
                for table, column in [
                    ("experiments", "artifact_location"),
                    ("runs", "artifact_uri"),
                    ("logged_models", "artifact_location"),
                ]:
                    self.db.execute(
                        f"UPDATE {table} SET {column} = replace({column}, ?, ?) "
                        "WHERE experiment_id = ?",
                        [old, new, number],
                    )


class _EmbeddedExperiment(Experiment):
    def __init__(self, db: sqlite3.Connection, number: int, folder: Path) -> None:
        self.db, self.number, self.folder = db, number, folder

    def runs(self) -> list[StoredRun]:
        whole = """WHERE experiment_id = ? AND lifecycle_stage = 'active'
                   AND status IN ('FINISHED', 'FAILED') ORDER BY run_uuid"""
        runs: dict[str, StoredRun] = {}
        query = f"SELECT run_uuid, key, value FROM runs JOIN tags USING (run_uuid) {whole}"
        for run_id, key, value in self.db.execute(query, [self.number]):
            runs.setdefault(run_id, StoredRun(run_id)).tags[key] = value
        query = f"""SELECT run_uuid, key, value, is_nan FROM runs JOIN latest_metrics
                    USING (run_uuid) {whole}"""
        for run_id, key, value, is_nan in self.db.execute(query, [self.number]):
            if run_id in runs:
                runs[run_id].metrics[key] = math.nan if is_nan else value
        return list(runs.values())

    def add(self, record: Record, children: Sequence[str] = ()) -> StoredRun:
        # Rising ids keep the indexes growing at their ends, however large the store is.
        run_id = f"{time.time_ns():016x}{secrets.token_hex(8)}"
        artifacts = self.folder / run_id / "artifacts"
        try:
            for name, content in record.files.items():
                (artifacts / name).parent.mkdir(parents=True, exist_ok=True)
                (artifacts / name).write_bytes(content)
            with self.db:
                self._insert(run_id, record, artifacts, children)
        except (OSError, sqlite3.Error):
            shutil.rmtree(artifacts.parent, ignore_errors=True)
            raise
        return StoredRun(run_id, dict(record.tags), record.metrics)

    def delete(self, run_id: str) -> None:
        with self.db:
            self.db.execute(
                "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?",
                [time.time_ns() // 10**6, run_id],
            )

    def clean_up(self) -> None:
        """A kill can leave only artifacts that no run refers to, and they do no harm."""

    def read(self, name: str, run_id: str | None = None) -> bytes | None:
        path = self.folder / run_id / "artifacts" / name if run_id else self.folder / name
        return path.read_bytes() if path.is_file() else None

    def write(self, name: str, content: bytes) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        unfinished = self.folder / f"{name}.part"
        unfinished.write_bytes(content)
        unfinished.replace(self.folder / name)

    def _insert(
        self, run_id: str, record: Record, artifacts: Path, children: Sequence[str]
    ) -> None:
        self.db.execute(
            """INSERT INTO runs (run_uuid, name, status, start_time, end_time, artifact_uri,
               experiment_id, lifecycle_stage, source_type, source_name, entry_point_name,
               source_version, user_id)
               VALUES (?, ?, ?, ?, ?, ?, ?, 'active', 'UNKNOWN', '', '', '', 'unknown')""",
            [
                *(run_id, record.name, record.status, record.start_ms, record.end_ms),
                *(artifacts.as_uri(), self.number),
            ],
        )
        tags = [(*tag, run_id) for tag in (record.tags | {"mlflow.runName": record.name}).items()]
        tags += [(PARENT, run_id, child) for child in children]
        params = [(*param, run_id) for param in record.params.items()]
        for table, rows in (("tags", tags), ("params", params)):
            self.db.executemany(
                f"INSERT OR REPLACE INTO {table} (key, value, run_uuid) VALUES (?, ?, ?)", rows
            )

        history = [
            [
                (key, value if value == value else 0, value != value, timestamp, step, run_id)
                for key, value, timestamp, step in points
            ]
            for points in record.histories()
        ]
        columns = "(key, value, is_nan, timestamp, step, run_uuid) VALUES (?, ?, ?, ?, ?, ?)"
        every = (row for rows in history for row in rows)
        self.db.executemany(f"INSERT OR IGNORE INTO metrics {columns}", every)
        self.db.executemany(f"INSERT INTO latest_metrics {columns}", [rows[-1] for rows in history])


def _create_tables(path: Path) -> None:
    import logging

    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    logging.getLogger("mlflow.store").setLevel(logging.WARNING)
    SqlAlchemyStore(sqlite_url(path), (path.parent / "artifacts").as_uri()).engine.dispose()
    db = sqlite3.connect(path)
    with db:  # the default experiment would otherwise keep its artifacts in a temporary folder
        db.execute("UPDATE experiments SET artifact_location = 'mlruns/artifacts/default'")
    db.close()

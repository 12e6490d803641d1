"""The store under `mlruns/`: an ordinary MLflow database, written with plain SQL.

MLflow's client takes several transactions and tens of milliseconds per run. One transaction is
faster than the learners, and a kill leaves a run either whole or absent. MLflow itself creates
the tables, and the tests read everything back through its client.
"""

import os
import secrets
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from brstudy.errors import UserError
from brstudy.support.wall_time import now_ms
from brstudy.tracking.base import (
    EXPERIMENT_TAGS,
    FOLDER,
    MANIFEST,
    STUDY,
    Experiment,
    Store,
    not_a_study,
)
from brstudy.tracking.embedded_runs import EmbeddedExperiment
from brstudy.tracking.sqlite_files import ensure_database, sqlite_url

DATABASE = "mlflow.db"
SCHEMA = "a8f7c2d654e9"  # MLflow's name for the tables that our SQL was written for
_PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]
_OF_STUDY = "experiment_id = :number"
_RUNS = f"(SELECT run_uuid FROM runs WHERE {_OF_STUDY})"
_IS_REGISTERED = f"""current_stage != 'Deleted_Internal'
                     AND (run_id IN {_RUNS} OR instr(storage_location, :place) = 1)"""
# The tables are in the order of deletion. MLflow's own cascades delete the rows of other tables.
_ROWS_OF_A_STUDY = {
    "inputs": f"source_id IN {_RUNS} OR destination_id IN {_RUNS}",
    **dict.fromkeys(["metrics", "latest_metrics", "params", "tags"], f"run_uuid IN {_RUNS}"),
    **dict.fromkeys(["logged_models", "experiment_tags", "runs", "experiments"], _OF_STUDY),
}


class EmbeddedStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.uri = sqlite_url(root / DATABASE)
        ensure_database(self.root / DATABASE, "mlflow", _create_tables)
        self.db = sqlite3.connect(self.root / DATABASE, timeout=120, isolation_level="IMMEDIATE")
        self.has_our_schema = _is_known_schema(self._schema())
        if self.has_our_schema and os.access(self.root / DATABASE, os.W_OK):
            self._follow_move()

    def require_our_schema(self) -> None:
        """Refuse a database that another version of MLflow made.

        MLflow would migrate the file in place, and its owner's version could not read it any more.
        """
        if not self.has_our_schema:
            raise UserError(
                f"{self.root / DATABASE} was made by another version of MLflow, so it is left as "
                "it is. Work in another directory, or back it up and run "
                f"`mlflow db upgrade {self.uri}`."
            )

    def names(self) -> list[str]:
        return list(self._studies())

    def find(self, name: str) -> Experiment | None:
        query = """SELECT experiment_id, artifact_location FROM experiments
                   WHERE name = ? AND lifecycle_stage = 'active'"""
        found = self.db.execute(query, [name]).fetchone()
        if found is None:
            return None
        number, location = found
        folder = self._folder(number, location)
        return EmbeddedExperiment(self.db, number, folder) if folder else None

    def claim(self, name: str) -> Experiment:
        self.require_our_schema()
        return self.find(name) or self._create(name)

    def own_studies(self) -> list[Experiment]:
        return list(self._studies().values())

    def _studies(self) -> dict[str, Experiment]:
        query = "SELECT name FROM experiments WHERE lifecycle_stage = 'active' ORDER BY name"
        found = {name: self.find(name) for (name,) in self.db.execute(query).fetchall()}
        return {name: experiment for name, experiment in found.items() if experiment}

    def delete(self, experiment: Experiment) -> None:
        """Delete the study for good. MLflow itself would only mark it, and free no space."""
        assert isinstance(experiment, EmbeddedExperiment)
        self.require_our_schema()
        number = {"number": experiment.number}
        query = f"SELECT name FROM model_versions WHERE {_IS_REGISTERED}"
        parameters = number | {"place": experiment.folder.as_uri()}
        if found := self.db.execute(query, parameters).fetchone():
            raise UserError(
                f"The registered model '{found[0]}' keeps its files in this study. "
                "Delete that model's version in MLflow first."
            )
        self.db.execute("PRAGMA foreign_keys = ON")
        with self.db:
            for table, rows in _ROWS_OF_A_STUDY.items():
                self.db.execute(f"DELETE FROM {table} WHERE {rows}", number)
        self.db.execute("PRAGMA foreign_keys = OFF")
        if experiment.folder.parent in (self.root, self.root / "artifacts"):
            shutil.rmtree(experiment.folder, ignore_errors=True)

    def _schema(self) -> str:
        try:
            return self.db.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_ERROR", "SQLITE_NOTADB"):
                raise
            raise UserError(f"{self.root / DATABASE} is not an MLflow database.") from None

    def _folder(self, number: int, location: str) -> Path | None:
        """Return the folder of a study's artifacts, or None if the experiment is no study here.

        Tags can be removed in the UI, so a study is also recognised by its manifest.
        """
        query = "SELECT key, value FROM experiment_tags WHERE experiment_id = ?"
        tags = dict(self.db.execute(query, [number]))
        if FOLDER in tags:
            return self.root / tags[FOLDER]
        address = urlsplit(location)
        if address.scheme not in ("", "file"):  # a server keeps them, and only it can read them
            return None
        stated = Path(url2pathname(address.path)).absolute()
        for folder in (self.root / "artifacts" / stated.name, self.root / stated.name, stated):
            if (folder / MANIFEST).is_file():
                return folder
        return stated if STUDY in tags else None

    def _create(self, name: str) -> Experiment:
        folder = f"artifacts/{secrets.token_hex(6)}"
        now = now_ms()
        with self.db:
            query = """SELECT experiment_id, artifact_location, lifecycle_stage FROM experiments
                       WHERE name = ?"""
            for number, location, stage in self.db.execute(query, [name]).fetchall():
                if stage != "deleted" or not self._folder(number, location):
                    raise not_a_study(name)
                self.db.execute(
                    "UPDATE experiments SET name = ? WHERE experiment_id = ?",
                    [f"{name} (deleted {number})", number],
                )
            number = self.db.execute(
                """INSERT INTO experiments
                   (name, artifact_location, lifecycle_stage, creation_time, last_update_time)
                   VALUES (?, ?, 'active', ?, ?)""",
                [name, (self.root / folder).as_uri(), now, now],
            ).lastrowid
            self.db.executemany(
                "INSERT INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)",
                [(*tag, number) for tag in (EXPERIMENT_TAGS | {FOLDER: folder}).items()],
            )
        return EmbeddedExperiment(self.db, number, self.root / folder)

    def _follow_move(self) -> None:
        """Update MLflow's artifact paths, which are absolute, to where the store is now."""
        query = "SELECT experiment_id, artifact_location FROM experiments"
        for number, old in self.db.execute(query).fetchall():
            folder = self._folder(number, old)
            if folder is None or old in (folder.as_uri(), str(folder)):
                continue
            with self.db:
                for table, column in _PATH_COLUMNS:
                    self.db.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE instr({column} || '/', :old || '/') = 1",
                        {"old": old, "new": folder.as_uri()},
                    )


def _is_known_schema(schema: str) -> bool:
    if schema == SCHEMA:  # importing MLflow would take seconds
        return True
    from mlflow.store.db.utils import _get_latest_schema_revision

    return schema == _get_latest_schema_revision()


def _create_tables(path: Path) -> None:
    import logging

    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    logging.getLogger("mlflow.store").setLevel(logging.WARNING)
    SqlAlchemyStore(sqlite_url(path), (path.parent / "artifacts").as_uri()).engine.dispose()
    with closing(sqlite3.connect(path)) as db, db:
        # The default experiment would otherwise keep its artifacts in a temporary folder.
        db.execute("UPDATE experiments SET artifact_location = 'mlruns/artifacts/default'")

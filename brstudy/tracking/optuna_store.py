"""Keeps a copy of each grid and search in Optuna's database, for its dashboard and tools.

Nothing is read back from it: a search resumes from its stored proposals and runs.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import FrozenTrial
from sqlalchemy.exc import SQLAlchemyError

from brstudy.errors import UserError, without_passwords
from brstudy.tracking.sqlite_files import ensure_database, sqlite_url

optuna.logging.set_verbosity(optuna.logging.ERROR)


class OptunaStore:
    def __init__(self, root: Path) -> None:
        self.file = root / "optuna.db"
        self.team_url = os.environ.get("BRSTUDY_OPTUNA_STORAGE")
        self.mirrored: dict[str, list[Any]] = {}
        # A wrong address should show at once. Opening the file can wait until the workers are busy.
        if self.team_url:
            with self._as_user_error():
                self.storage.get_all_studies()

    @cached_property
    def storage(self) -> optuna.storages.RDBStorage:
        if self.team_url:
            return optuna.storages.RDBStorage(self.team_url, {"pool_pre_ping": True})
        ensure_database(self.file, "optuna", _create_tables)
        return optuna.storages.RDBStorage(sqlite_url(self.file), {"connect_args": {"timeout": 120}})

    def mirror(self, name: str, directions: Sequence[str], trials: list[FrozenTrial]) -> None:
        """Make the study start with exactly `trials`, adding only what it lacks."""
        with self._as_user_error():
            if name not in self.mirrored:
                stored = self._study(name, directions).get_trials(deepcopy=False)
                self.mirrored[name] = [_summary(trial) for trial in stored]
            known = self.mirrored[name]
            wanted = [_summary(trial) for trial in trials]
            if known[: len(wanted)] != wanted[: len(known)]:
                optuna.delete_study(study_name=name, storage=self.storage)
                known.clear()
            if new := trials[len(known) :]:
                self._study(name, directions).add_trials(new)
                known += wanted[len(known) :]

    def delete(self, study: str) -> None:
        """Delete the copies of a study's grids and searches.

        A team's database is left alone, since a colleague's may have the same names there.
        """
        if self.team_url or not self.file.exists():
            return
        with self._as_user_error():
            for name in optuna.get_all_study_names(self.storage):
                if name.startswith(f"{study}/"):
                    optuna.delete_study(study_name=name, storage=self.storage)

    def _study(self, name: str, directions: Sequence[str]) -> optuna.Study:
        return optuna.create_study(
            storage=self.storage,
            study_name=name,
            directions=directions,  # type: ignore[arg-type]
            sampler=optuna.samplers.RandomSampler(),
            load_if_exists=True,
        )

    @contextmanager
    def _as_user_error(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, optuna.exceptions.StorageInternalError, ImportError) as error:
            reason = str(error.__cause__ or error).splitlines()[0]
            message = f"Cannot write Optuna's database {self.team_url or self.file}: {reason}"
            raise UserError(without_passwords(message)) from None


def _create_tables(path: Path) -> None:
    optuna.storages.RDBStorage(sqlite_url(path)).engine.dispose()


def _summary(trial: FrozenTrial) -> Any:
    return trial.state, trial.values, trial.user_attrs

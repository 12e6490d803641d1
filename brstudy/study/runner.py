"""Runs a defined study: whatever of it the store does not hold yet."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from brstudy.config.definition import Definition
from brstudy.errors import DataUnavailable, UserError
from brstudy.evaluation.protocol import Protocol
from brstudy.execution.executor import Executor
from brstudy.execution.local import LocalExecutor, usable_cores
from brstudy.features.pipeline import Pipeline
from brstudy.learners.base import Learner
from brstudy.schema import Schema
from brstudy.study.coordinator import Coordinator
from brstudy.study.describe import describe, in_study_order, point_to_report
from brstudy.study.file_checks import check_file
from brstudy.study.grid import Grid
from brstudy.study.ledger import Ledger
from brstudy.study.manifest import DatasetEntry, write_manifest
from brstudy.study.profile import write_profile
from brstudy.study.search import Search
from brstudy.study.trials import TrialFactory
from brstudy.study.winners import model_plans
from brstudy.support.building import resolve
from brstudy.tracking.optuna_store import OptunaStore
from brstudy.tracking.sqlite_files import lock_path
from brstudy.tracking.stores import open_store, store_folder


class StudyRunner:
    """Building one checks everything that can be checked, and writes nothing."""

    def __init__(self, definition: Definition, directory: Path) -> None:
        self.definition, self.directory = definition, directory
        self.root, self.factory = store_folder(directory), TrialFactory()
        self.lock = lock_path(self.root, f"study {definition.name}")
        self.scratch = self.root / "scratch" / self.lock.name
        _check_models(definition)
        if definition.executor.kind == "dask" and not find_spec("distributed"):
            raise UserError("executor=dask needs Dask: install brstudy's `dask` extra.")

        kind: type[Grid | Search] = Search if definition.is_search else Grid
        self.parts = [kind(definition, cell, self.factory) for cell in definition.cells]
        points = {cell.base.dataset: cell.base for cell in definition.cells}
        self.streams = {name: self.factory.stream(point) for name, point in points.items()}
        self.missing_data = self._load_data()
        self.datasets = {name: self._dataset_entry(name) for name in self.streams}

    def notes(self) -> list[str]:
        return [line for dataset in self.datasets.values() for line in dataset.notes]

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """The lock ends with the process, however that ends."""
        self.lock.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.lock).acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"The study '{self.definition.name}' is already running here."
            ) from None
        with lock:
            try:
                shutil.rmtree(self.scratch, ignore_errors=True)
                self.scratch.mkdir(parents=True)
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def run(self) -> int:
        """Call within `exclusively`. Returns the number of runs that had to be computed."""
        experiment = open_store(self.directory).claim(self.definition.name)
        ledger = Ledger(experiment, self.definition.study.objectives)
        ledger.trials += [trial for part in self.parts for trial in part.known_trials]
        self._write_manifest(ledger, finished=False)
        n_runs = sum(part.n_runs for part in self.parts)
        coordinator = Coordinator(ledger, self._executor, self.scratch, n_runs)
        coordinator.without_data, completed = set(self.missing_data), False
        try:
            optuna_store = OptunaStore(self.root)
            coordinator.drive(
                plan for part in self.parts for plan in part.plans(ledger, optuna_store)
            )
            if self.definition.study.save_model:
                coordinator.drive(model_plans(self.definition, self.factory, ledger))
            if self._recommends:
                self._write_profiles(ledger)
            completed = True
        finally:
            coordinator.close(completed)
        ledger.present(in_study_order(ledger.trials, self.definition))
        point_to_report(experiment, self.definition, self.directory)
        self._write_manifest(ledger, finished=True)
        return coordinator.n_computed

    def _load_data(self) -> dict[str, str]:
        """Returns why, for each dataset that is left out."""

        def load(name: str) -> str | None:
            try:
                self.streams[name].load()
            except DataUnavailable as error:
                if not self.definition.may_skip_data:
                    raise
                return str(error)
            return None

        with ThreadPoolExecutor() as pool:
            reasons = dict(zip(self.streams, pool.map(load, self.streams), strict=True))
        return {name: reason for name, reason in reasons.items() if reason}

    def _dataset_entry(self, name: str) -> DatasetEntry:
        stream, cells = self.streams[name], self.definition.cells
        own = [
            part for part, cell in zip(self.parts, cells, strict=True) if cell.base.dataset == name
        ]
        untuned = next((part.untuned for part in own if part.untuned), None)
        entry = DatasetEntry(stream.notes(), self.missing_data.get(name), untuned)
        if entry.notes:  # it is a user's file
            check_file(entry, stream, [trial for part in own for trial in part.known_trials])
        return entry

    @property
    def _recommends(self) -> bool:
        return self.definition.study.notebook == "choose"

    def _write_profiles(self, ledger: Ledger) -> None:
        for trial in (part.known_trials[0] for part in self.parts):
            if trial.point.dataset not in self.missing_data:
                n_samples = Protocol(**trial.point.config["trainer"]).length(trial.stream)
                write_profile(ledger.experiment, trial, n_samples)

    def _executor(self) -> Executor:
        n_workers = self.definition.top.workers or usable_cores()
        if self.definition.executor.kind == "local":
            return LocalExecutor(n_workers, self.scratch)
        from brstudy.execution.cluster import DaskExecutor

        return DaskExecutor(self.definition.executor.address, n_workers)

    def _write_manifest(self, ledger: Ledger, finished: bool) -> None:
        manifest = describe(self.definition, self.datasets, ledger.trials, finished)
        write_manifest(ledger.experiment, manifest)


def _check_models(definition: Definition) -> None:
    """Build each model once per varied value, for the mistakes that only a constructor sees."""
    for cell in {cell.base.model: cell for cell in definition.cells}.values():
        target = resolve(cell.base.config["model"]["_target_"])
        if isinstance(target, type) and not issubclass(target, Learner):
            raise UserError(
                f"{target.__name__} must subclass brstudy.learners.base.Learner or RowLearner. "
                "A River classifier goes under model.classifier of model=river_arf."
            )
        changes = [each for each in cell.single_changes() if not _is_number(*each.values())]
        for change in changes or [{}]:
            try:
                config = cell.base.with_settings(change).config
                Pipeline.from_config(config["model"], config["features"], Schema(2, 2), seed=0)
            except UserError:
                raise
            except Exception:  # it may depend on the stream, so it is left to fail its own runs
                continue


def _is_number(value: object) -> bool:
    return type(value) in (int, float)

"""Runs a defined study: whatever of it the store does not hold yet."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from brstudy.config.definition import Definition
from brstudy.errors import DataUnavailable, UserError
from brstudy.evaluation.protocol import Protocol
from brstudy.execution.executor import Executor
from brstudy.execution.local import LocalExecutor, usable_cores
from brstudy.study.coordinator import Coordinator
from brstudy.study.describe import describe, in_study_order, point_to_report
from brstudy.study.file_checks import check_file
from brstudy.study.grid import Grid
from brstudy.study.ledger import Ledger
from brstudy.study.manifest import DatasetEntry, Recipe, write_manifest
from brstudy.study.model_checks import usable_part
from brstudy.study.profile import write_profile
from brstudy.study.recipe import store_recipe
from brstudy.study.reuse import OtherStudies
from brstudy.study.search import Search
from brstudy.study.trials import TrialFactory
from brstudy.study.winners import model_plans
from brstudy.tracking.optuna_store import OptunaStore
from brstudy.tracking.sqlite_files import study_lock
from brstudy.tracking.stores import open_store, store_folder


class StudyRunner:
    """Building one checks everything that can be checked, and writes nothing."""

    def __init__(self, definition: Definition, directory: Path) -> None:
        definition, self.missing_models = usable_part(definition)
        self.definition, self.directory = definition, directory
        self.root, self.factory = store_folder(directory), TrialFactory()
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
        with study_lock(self.root, self.definition.name) as lock:
            self.scratch = self.root / "scratch" / lock.name
            try:
                shutil.rmtree(self.scratch, ignore_errors=True)
                self.scratch.mkdir(parents=True)
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def run(self) -> tuple[int, int]:
        """Call within `exclusively`. Returns how many runs were computed, and how many copied."""
        store = open_store(self.directory)
        experiment = store.claim(self.definition.name)
        recipe = store_recipe(experiment, self.definition, self.directory, self.factory.identity)
        ledger = Ledger(experiment, self.definition.study.objectives)
        ledger.trials += [trial for part in self.parts for trial in part.known_trials]
        self._write_manifest(ledger, recipe, finished=False)
        n_runs = sum(part.n_runs for part in self.parts)
        coordinator = Coordinator(ledger, self._executor, self.scratch, n_runs)
        coordinator.without_data, completed = set(self.missing_data), False
        if self.definition.top.reuse:
            coordinator.others = OtherStudies(store, experiment)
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
        self._write_manifest(ledger, recipe, finished=True)
        return coordinator.n_computed, coordinator.n_copied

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

    def _write_manifest(self, ledger: Ledger, recipe: Recipe, finished: bool) -> None:
        manifest = describe(self.definition, self.datasets, ledger.trials, finished)
        manifest.recipe, manifest.missing_models = recipe, self.missing_models
        write_manifest(ledger.experiment, manifest)

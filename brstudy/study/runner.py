"""Runs a defined study: whatever of it the store does not hold yet."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from brstudy.building import build, resolve
from brstudy.errors import DataUnavailable, UserError
from brstudy.evaluation.objectives import DIRECTIONS, merit
from brstudy.fingerprint import digest
from brstudy.learners.base import Learner
from brstudy.names import DEFAULT, GRID, MODEL, TUNED
from brstudy.ranges import extremes
from brstudy.schema import Schema
from brstudy.study.coordinator import Coordinator, Plan
from brstudy.study.definition import Definition
from brstudy.study.executors import Executor, LocalExecutor, usable_cores
from brstudy.study.ledger import Ledger
from brstudy.study.manifest import manifest
from brstudy.study.scoring import finish
from brstudy.study.trials import Trial, TrialFactory
from brstudy.tracking.base import MANIFEST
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

        seeds = range(definition.top.seed, definition.top.seed + definition.study.seeds)
        self.searches, self.grids = [], []
        if definition.is_search:
            from brstudy.study.search import Search

            self.searches = [Search(definition, cell, self.factory) for cell in definition.cells]
        else:
            self.grids = [
                (cell, [self.factory.trial(point, GRID, seeds) for point in cell.grid_points()])
                for cell in definition.cells
            ]
        self.missing_data = self._load_data()

    def notes(self) -> list[str]:
        points = {cell.base.dataset: cell.base for cell in self.definition.cells}.values()
        return [line for point in points for line in self.factory.stream(point)[0].notes()]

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
        ledger = Ledger(open_store(self.directory).experiment(self.definition.name))
        ledger.trials += [trial for _, trials in self.grids for trial in trials]
        self._write_manifest(ledger, finished=False)
        coordinator = Coordinator(ledger, self._executor, self.scratch, self.definition.n_runs)
        coordinator.without_data, completed = set(self.missing_data), False
        try:
            coordinator.drive(self._plans(ledger))
            if self.definition.study.save_model:
                coordinator.drive(self._model_plans(ledger))
            completed = True
        finally:
            coordinator.close(completed)
        self._write_manifest(ledger, finished=True)
        return coordinator.n_computed

    def _plans(self, ledger: Ledger) -> list[Plan]:
        from brstudy.study.optuna_store import OptunaStore, frozen

        optuna_store, objectives = OptunaStore(self.root), self.definition.study.objectives

        def grid_plan(grid: dict[str, list[object]], trials: list[Trial], trial: Trial) -> Plan:
            yield trial.runs
            finish(trial, ledger, objectives)
            if all(each.state != "waiting" for each in reversed(trials)):
                space = {key: {"type": "categorical", "choices": grid[key]} for key in grid}
                identity = digest([each.key for each in trials], objectives)[:12]
                optuna_store.mirror(
                    f"{self.definition.name}/{trial.point.dataset}/{trial.point.model}/{identity}",
                    [DIRECTIONS[objective] for objective in objectives],
                    [frozen(each, space) for each in trials],
                )

        plans = [grid_plan(c.grid, trials, trial) for c, trials in self.grids for trial in trials]
        return plans + [search.plan(ledger, optuna_store) for search in self.searches]

    def _model_plans(self, ledger: Ledger) -> list[Plan]:
        """Train each dataset's best learner through the whole stream, and keep it."""

        def plan(winner: Trial) -> Plan:
            point = winner.point.with_settings({"trainer.score_from": 0})
            trial = self.factory.trial(point, MODEL, range(winner.seeds[0], winner.seeds[0] + 1))
            ledger.trials.append(trial)
            yield trial.runs
            finish(trial, ledger, self.definition.study.objectives)

        finals: dict[str, list[Trial]] = {}
        tuned = {(t.point.dataset, t.point.model) for t in ledger.trials if t.phase == TUNED}
        for trial in ledger.trials:
            untuned = (
                trial.phase == DEFAULT and (trial.point.dataset, trial.point.model) not in tuned
            )
            if trial.state == "complete" and (untuned or trial.phase in (GRID, TUNED)):
                finals.setdefault(trial.point.dataset, []).append(trial)
        order = [cell.base.model for cell in self.definition.cells]

        def rank(trial: Trial) -> tuple[list[float], int]:
            objectives = self.definition.study.objectives
            return merit(trial.values, objectives), -order.index(trial.point.model)

        return [plan(max(trials, key=rank)) for trials in finals.values()]

    def _load_data(self) -> dict[str, str]:
        """Returns why, for each dataset that is left out."""

        def load(name: str) -> str | None:
            try:
                self.factory.stream(points[name])[0].load()
            except DataUnavailable as error:
                if not self.definition.may_skip_data:
                    raise
                return str(error)
            return None

        points = {cell.base.dataset: cell.base for cell in self.definition.cells}
        with ThreadPoolExecutor() as pool:
            reasons = dict(zip(points, pool.map(load, points), strict=True))
        return {name: reason for name, reason in reasons.items() if reason}

    def _executor(self) -> Executor:
        n_workers = self.definition.top.workers or usable_cores()
        if self.definition.executor.kind == "local":
            return LocalExecutor(n_workers, self.scratch)
        from brstudy.study.dask_executor import DaskExecutor

        return DaskExecutor(self.definition.executor.address, n_workers)

    def _write_manifest(self, ledger: Ledger, finished: bool) -> None:
        document = manifest(
            self.definition, self.factory, ledger.trials, self.missing_data, finished
        )
        ledger.experiment.write_json(MANIFEST, document)


def _check_models(definition: Definition) -> None:
    """Build each model once per varied value, for the mistakes that only a constructor sees."""
    for cell in {cell.base.model: cell for cell in definition.cells}.values():
        target = resolve(cell.base.config["model"]["_target_"])
        if isinstance(target, type) and not issubclass(target, Learner):
            raise UserError(
                f"{target.__name__} must subclass brstudy.learners.base.Learner or RowLearner. "
                "A River classifier goes under model.classifier of model=river_arf."
            )
        axes = cell.grid | {key: extremes(spec) for key, spec in cell.space.items()}
        changes = [{key: value} for key in axes for value in axes[key] if not _is_number(value)]
        for change in changes or [{}]:
            try:
                build(cell.base.with_settings(change).config["model"], schema=Schema(2, 2), seed=0)
            except UserError:
                raise
            except Exception:  # it may depend on the stream, so it is left to fail its own runs
                continue


def _is_number(value: object) -> bool:
    return type(value) in (int, float)

"""Runs a defined study, and computes only what the store does not hold yet."""

import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from brstudy.config.definition import Definition
from brstudy.config.expand import Sweep
from brstudy.errors import DataUnavailable, UserError
from brstudy.execution.compiling import compile_learners
from brstudy.execution.executor import Executor
from brstudy.execution.local import LocalExecutor, usable_cores
from brstudy.study.budget import TimeBudget
from brstudy.study.coordinator import Coordinator
from brstudy.study.describe import describe, in_study_order, link_to_report
from brstudy.study.file_checks import check_file
from brstudy.study.grid import Grid
from brstudy.study.manifest import DatasetEntry, Recipe, write_manifest
from brstudy.study.model_checks import require_room_to_wait, usable_part
from brstudy.study.objectives import with_objectives
from brstudy.study.places import write_places
from brstudy.study.profile import write_profile
from brstudy.study.progress import Progress, UpcomingRuns
from brstudy.study.race import Race
from brstudy.study.recipe import store_recipe
from brstudy.study.reuse import OtherStudies
from brstudy.study.search import Search
from brstudy.study.shared import SharedSearch
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Trial, TrialFactory
from brstudy.study.winners import mark_winners, model_plans
from brstudy.tracking.optuna_store import OptunaStore
from brstudy.tracking.sqlite_files import study_lock
from brstudy.tracking.stores import open_store, store_folder


class StudyRunner:
    """Runs one study. Its constructor checks all that can be checked, and writes nothing."""

    def __init__(self, definition: Definition, directory: Path) -> None:
        self.factory = TrialFactory()
        points = {sweep.base.dataset: sweep.base for sweep in definition.sweeps}
        self.streams = {name: self.factory.stream(point) for name, point in points.items()}
        schemas = {name: stream.schema for name, stream in self.streams.items()}
        definition = with_objectives(definition, self.streams)
        definition, self.missing_models = usable_part(definition, schemas)
        self.definition = definition
        self.directory = directory
        self.root = store_folder(directory)
        if definition.executor.kind == "dask" and not find_spec("distributed"):
            raise UserError("executor=dask needs Dask: install brstudy's `dask` extra.")

        self.time_budget = TimeBudget(definition.study.budget_seconds)
        self.sweep_planners = [self._sweep_planner(sweep) for sweep in definition.sweeps]
        self.missing_data = self._load_data()
        self.datasets = {name: self._dataset_entry(name) for name in self.streams}
        require_room_to_wait(trial for each in self.sweep_planners for trial in each.known_trials)
        self.planners = self._planners()
        self._has_models_to_save = definition.study.save_model

    def notes(self) -> list[str]:
        return [line for dataset in self.datasets.values() for line in dataset.notes]

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Hold the study's lock, and an empty scratch folder that is removed afterwards."""
        with study_lock(self.root, self.definition.name) as lock:
            self.scratch = self.root / "scratch" / lock.name
            try:
                shutil.rmtree(self.scratch, ignore_errors=True)
                self.scratch.mkdir(parents=True)
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def run(self, with_profiles: bool) -> tuple[int, int]:
        """Return how many runs it computed and how many it copied. Call it within `exclusively`."""
        store = open_store(self.directory)
        experiment = store.claim(self.definition.name)
        recipe = store_recipe(experiment, self.definition, self.directory, self.factory.identity)
        tracker = Tracker(experiment, self.definition.study.objectives)
        tracker.trials += [
            trial for planner in self.sweep_planners for trial in planner.known_trials
        ]
        self._write_manifest(tracker, recipe, finished=False)
        progress = Progress(self._upcoming, self.time_budget)
        coordinator = Coordinator(tracker, self._executor, self.scratch, progress, self.time_budget)
        coordinator.without_data = set(self.missing_data)
        if self.definition.top.reuse:
            coordinator.others = OtherStudies(store, experiment)
        try:
            optuna_store = OptunaStore(self.root)
            coordinator.drive(
                plan for each in self.planners for plan in each.plans(tracker, optuna_store)
            )
            mark_winners(self.definition, tracker)
            if self._has_models_to_save:
                self._has_models_to_save = False
                coordinator.drive(model_plans(self.definition, self.factory, tracker))
            if with_profiles:
                self._write_profiles(tracker)
            self._write_places(tracker)
        finally:
            coordinator.close()
        tracker.present(in_study_order(tracker.trials, self.definition))
        link_to_report(experiment, self.definition, self.directory)
        self._write_manifest(tracker, recipe, finished=True)
        return coordinator.n_computed, coordinator.n_copied

    def _sweep_planner(self, sweep: Sweep) -> Grid | Search:
        if self.definition.is_search:
            return Search(self.definition, sweep, self.factory, self.time_budget)
        return Grid(self.definition, sweep, self.factory)

    def _planners(self) -> Sequence[Grid | Search | Race | SharedSearch]:
        """Return the sweeps' own planners, or else the groups of searches that decide together."""
        study = self.definition.study
        if not (self.definition.is_search and (study.race or study.shared)):
            return self.sweep_planners
        groups = defaultdict(list)
        for planner in self.sweep_planners:
            assert isinstance(planner, Search)
            group = planner.base.dataset if study.race else planner.base.model
            groups[group].append(planner)
        return [Race(each) if study.race else SharedSearch(each) for each in groups.values()]

    def _upcoming(self) -> Iterator[UpcomingRuns]:
        """Yield the work to come. Each dataset's first learner stands for its unknown winner."""
        for planner in self.planners:
            yield from planner.upcoming()
        if self._has_models_to_save:
            first_trials: dict[str, Trial] = {}
            for planner in self.sweep_planners:
                trial = planner.known_trials[0]
                first_trials.setdefault(trial.point.dataset, trial)
            for trial in first_trials.values():
                if not trial.may_win:
                    yield UpcomingRuns(trial, 1, is_last=True)

    def _load_data(self) -> dict[str, str]:
        """Load the datasets in parallel, and return the reason for each that is left out."""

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
        stream = self.streams[name]
        own = [
            planner
            for planner, sweep in zip(self.sweep_planners, self.definition.sweeps, strict=True)
            if sweep.base.dataset == name
        ]
        untuned = next((planner.untuned for planner in own if planner.untuned), None)
        entry = DatasetEntry(stream.notes(), self.missing_data.get(name), untuned)
        if stream.is_users_table:
            check_file(entry, stream, [trial for planner in own for trial in planner.known_trials])
        return entry

    def _write_profiles(self, tracker: Tracker) -> None:
        for planner in self.sweep_planners:
            trial = planner.known_trials[0]
            if trial.point.dataset not in self.missing_data:
                write_profile(tracker.experiment, trial)

    def _write_places(self, tracker: Tracker) -> None:
        known = (trial for planner in self.sweep_planners for trial in planner.known_trials)
        for trial in {trial.stream_key: trial for trial in known}.values():
            if trial.point.dataset not in self.missing_data:
                write_places(tracker.experiment, trial)

    def _executor(self) -> Executor:
        print("Starting workers.", file=sys.stderr)
        executor = self._new_executor()
        if not self.definition.executor.address:  # a cluster's machines have caches of their own
            configs = {sweep.base.model: sweep.base.config for sweep in self.definition.sweeps}
            target = next(iter(self.streams.values())).schema.target
            try:
                compile_learners(configs, target, executor, self.scratch, self.factory.identity)
            except BaseException:
                executor.close()
                raise
        return executor

    def _new_executor(self) -> Executor:
        n_workers = self.definition.top.workers or usable_cores()
        if self.definition.executor.kind == "local":
            return LocalExecutor(n_workers, self.scratch)
        from brstudy.execution.cluster import DaskExecutor

        return DaskExecutor(self.definition.executor.address, n_workers)

    def _write_manifest(self, tracker: Tracker, recipe: Recipe, finished: bool) -> None:
        manifest = describe(self.definition, self.datasets, tracker.trials, finished)
        manifest.recipe = recipe
        manifest.missing_models = self.missing_models
        manifest.out_of_time = self.time_budget.has_cut_short
        write_manifest(tracker.experiment, manifest)

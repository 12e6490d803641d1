"""A stored study as data frames."""

import io
import os
import re
from dataclasses import replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from brstudy.config.labels import settings_label
from brstudy.errors import UserError
from brstudy.evaluation.curves import Curves
from brstudy.evaluation.metrics import (
    METRICS,
    ROW_SPEED,
    Part,
    main_metrics,
    metric_key,
    more_metrics,
)
from brstudy.evaluation.task import Task, Unit
from brstudy.evaluation.trace import TRACE
from brstudy.schema import COVERAGE
from brstudy.study.manifest import (
    Manifest,
    Phase,
    StreamFacts,
    TrialEntry,
    TrialState,
    read_manifest,
)
from brstudy.study.records import stored_curves
from brstudy.study.selection import finalists
from brstudy.support.dotted import lookup
from brstudy.support.paths import report_folder
from brstudy.tracking.base import Experiment, StoredRun
from brstudy.tracking.stores import find_study, store_folder

PAIR = ["dataset", "model"]  # the columns that name one search or one grid


class RunStatus(StrEnum):
    FINISHED = "finished"
    FAILED = "failed"
    PRUNED = "pruned"
    NO_DATA = "no_data"
    PENDING = "pending"


class StudyResults:
    """The definition and the runs of a stored study, from which findings and figures are made.

    `runs` has a row for each run of the study's current definition, stored or not. Its column
    `trial` is a position in `trials`.
    """

    def __init__(self, experiment: Experiment, directory: Path, manifest: Manifest) -> None:
        self.experiment = experiment
        self.directory = directory
        self.manifest = manifest
        self.name = manifest.name
        self.datasets = manifest.datasets
        self.trials = manifest.trials
        self.objectives = manifest.study.objectives
        self.objective = METRICS[self.objectives[0]]
        self.task = _common_task(list(manifest.streams.values()))
        self.score = METRICS[self.task.score]  # the plain score, shown beside any objective
        self.shared_folder: Path | None = None  # for work that the report's processes share
        self._main_metrics = [metric.name for metric in main_metrics(type(self.task))]
        self._more_metrics = [metric.name for metric in more_metrics(type(self.task))]
        self._more_metrics.append("ogd_share")
        self._more_metrics += [metric.name for metric in self.task.stated_metrics]
        self.is_search = manifest.study.n_trials is not None
        self.axes = list(dict.fromkeys(key for trial in self.trials for key in trial.params))
        self.models = list(dict.fromkeys(trial.model for trial in self.trials))
        self.is_design = manifest.study.n_points is not None
        self.is_halved = self.is_search and manifest.study.pruner == "halving"
        self._stored = experiment.runs_by_key()
        self._metrics = {run.run_id: run.metrics for run in self._stored.values()}
        self._read_curves: dict[str, list[Curves]] = {}
        self._sizes: dict[str, dict[Any, float]] = {}
        self.runs = self._runs()

    @property
    def folder(self) -> Path:
        return report_folder(self.directory, self.name)

    @property
    def row_keys(self) -> list[str]:
        """The columns that name a table's row: the dataset, and the model if there are several."""
        return PAIR[:] if len(self.models) > 1 else PAIR[:1]

    @cached_property
    def varied_axes(self) -> list[str]:
        """The axes that take several values. The command line may have pinned others to one."""
        varied = []
        for key in self.axes:
            values = {repr(trial.params[key]) for trial in self.trials if key in trial.params}
            if len(values) > 1:
                varied.append(key)
        return varied

    @cached_property
    def sampled_trials(self) -> list[TrialEntry]:
        """A search's tuning trials, or a design's points."""
        phases = (Phase.TUNING, Phase.GRID)
        return [
            trial for trial in self.trials if trial.phase in phases and trial.number is not None
        ]

    @property
    def latest_end_ms(self) -> int:
        runs = (self._stored.get(key) for trial in self.trials for key in trial.runs)
        return max((run.end_ms for run in runs if run), default=0)

    def model_folder(self, dataset: str) -> Path:
        if len(self.datasets) == 1:
            return self.folder / "model"
        return self.folder / ("model-" + re.sub(r"\W", "_", dataset))

    def metrics_of(self, run_id: str) -> dict[str, float]:
        """Return all that a run stores, also what is no column of `runs`."""
        return self._metrics[run_id]

    def stream(self, trial: int) -> StreamFacts:
        return self.manifest.streams[self.trials[trial].stream]

    def trainer(self, trial: int) -> dict[str, Any]:
        config = self.trials[trial].config
        assert config, "a tuning trial has no stored config"
        return config["trainer"]

    def level(self, trial: int) -> float:
        """Return the share of the labels that a trial's intervals are to hold."""
        return float(self.trainer(trial).get("coverage", COVERAGE))

    def task_of(self, trial: int) -> Task:
        """Return the task that scored a trial. Trials on one stream may differ in their level."""
        facts = self.stream(trial)
        return replace(facts, target=facts.target.at_coverage(self.level(trial))).task

    def size_of(self, metric: str, dataset: Any) -> float:
        """Return the size against which a metric's values on a dataset are rounded.

        In the target's own unit, that is the least error on any part there, since a wild label
        inflates only the part that has it. `dataset` may be as in `compared`.
        """
        if METRICS[metric].unit != Unit.TARGET:
            return 1.0
        is_cost = metric in (each.name for each in self.task.stated_metrics)
        error = self.task.deciding_metric if is_cost else self.score.name
        if error not in self._sizes:
            self._sizes[error] = self._least_errors(error)
        return self._sizes[error].get(dataset, 1.0)

    def _least_errors(self, error: str) -> dict[Any, float]:
        runs = self.compared
        keys = [metric_key(error, part) for part in (Part.ALL, Part.CHOICE, Part.CHECK)]
        stored = [self._metrics.get(run_id, {}) for run_id in runs["run_id"]]
        by_part = pd.DataFrame(stored, runs.index, keys, dtype=float)
        errors = by_part.groupby([runs.source, runs.dataset, runs.learner]).mean().min(axis=1)
        errors = errors[errors > 0]
        return errors.groupby("dataset").min().to_dict() | errors.groupby("source").min().to_dict()

    def first_scored(self, run: Any) -> int:
        """Return where the scored samples start in the trace of a finished run."""
        return max(self.first_in_trace(run.trial, "score_from"), self.n_blind(run))

    def n_blind(self, run: Any) -> int:
        """Return how many samples a run left unscored, since no label had come before them."""
        if self.task.target.scores_blind_guesses:
            return 0
        return max((curves.start for curves in self.curves_of(run.run_id)), default=0)

    def first_in_trace(self, trial: int, setting: str) -> int:
        """Return where a trial's traces have the sample that `score_from` or `check_from` names."""
        return int(self.trainer(trial)[setting]) - self.trials[trial].n_hidden.get(setting, 0)

    @cached_property
    def final(self) -> pd.DataFrame:
        """The runs that represent each learner: all of a grid, or the held-out runs of a search.

        `setting` labels a grid point, and `learner` a model at that point.
        """
        final = self.runs[self.runs["trial"].isin(finalists(self.trials))]
        labels = [
            settings_label(trial.params, digits=10) if trial.phase == Phase.GRID else ""
            for trial in self.trials
        ]
        setting = pd.Series([labels[trial] for trial in final["trial"]], final.index, "str")
        return final.assign(setting=setting, learner=(final["model"] + " " + setting).str.strip())

    @cached_property
    def compared(self) -> pd.DataFrame:
        """The final runs, labelled so that learners are compared under the same conditions.

        A grid's `dataset.*` and `trainer.*` settings go into `dataset`, the others into `learner`.
        `source` keeps the dataset's plain name.
        """
        streams, learners = [], []
        for position in self.final["trial"]:
            trial = self.trials[position]
            varied = trial.params if trial.phase == Phase.GRID else {}
            conditions = {k: v for k, v in varied.items() if k.startswith(("dataset.", "trainer."))}
            own = {key: value for key, value in varied.items() if key not in conditions}
            streams.append(f"{trial.dataset} {settings_label(conditions, digits=10)}".strip())
            learners.append(f"{trial.model} {settings_label(own, digits=10)}".strip())
        return self.final.assign(source=self.final["dataset"], dataset=streams, learner=learners)

    def runs_table(self) -> pd.DataFrame:
        columns = ["dataset", "model", "seed", "status", *self._main_metrics, *self.axes]
        if self.is_search or self.manifest.study.save_model:
            columns += ["phase", "number"]
        return self.runs[[*columns, *self._more_metrics, "reason", "run_id"]]

    def trials_table(self) -> pd.DataFrame:
        rows = []
        for trial in self.sampled_trials:
            values = dict(zip(self.objectives, trial.values or [], strict=False))
            row = {"dataset": trial.dataset, "model": trial.model, "number": trial.number}
            outcome = {"state": trial.state.value, "value": values.get(self.objective.name)}
            rows.append(row | outcome | trial.params | values)
        columns = ["dataset", "model", "number", "state", "value", *self.axes]
        if len(self.objectives) > 1:
            columns += self.objectives
        return pd.DataFrame(rows, columns=columns).astype({"value": float})

    def curves(self, runs: pd.DataFrame) -> list[Curves]:
        return [curves for run_id in finished(runs)["run_id"] for curves in self.curves_of(run_id)]

    def trace(self, run_id: str, columns: list[str] | None = None) -> pd.DataFrame:
        """Return a run's prediction, label and mode for every sample."""
        content = self.experiment.read(TRACE, run_id) if isinstance(run_id, str) else None
        if content is None:
            raise UserError(f"Run {run_id} of '{self.name}' has no stored trace.")
        return pd.read_parquet(io.BytesIO(content), columns=columns)

    def curves_of(self, run_id: str) -> list[Curves]:
        """Return a list with the run's curves, which is empty if none are stored.

        They are cached, since several figures need them.
        """
        if run_id not in self._read_curves:
            self._read_curves[run_id] = stored_curves(self.experiment, [run_id])
        return self._read_curves[run_id]

    def _runs(self) -> pd.DataFrame:
        rows = []
        for position, trial in enumerate(self.trials):
            common: dict[str, Any] = {
                "dataset": trial.dataset,
                "model": trial.model,
                "phase": trial.phase.value,
                "number": trial.number,
                "trial": position,
                **_axis_values(trial, self.axes),
            }
            for key, seed in trial.runs.items():
                rows.append(common | {"seed": seed} | self._outcome(trial, self._stored.get(key)))
        columns = ["dataset", "model", "phase", "number", "trial", "seed", "status", "reason"]
        scores = self._main_metrics + self._more_metrics
        runs = pd.DataFrame(rows, columns=[*columns, "run_id", *self.axes, *scores, ROW_SPEED])
        counts = [name for name in scores if name in METRICS and METRICS[name].unit == Unit.COUNT]
        kinds = dict.fromkeys(scores, "float64") | dict.fromkeys([*counts, "number"], "Int64")
        return runs.astype(kinds | {"model": "str"})

    def _outcome(self, trial: TrialEntry, run: StoredRun | None) -> dict[str, Any]:
        if run is None:
            missing = self.datasets[trial.dataset].missing
            status = RunStatus.NO_DATA if missing else RunStatus.PENDING
            return {"status": status.value, "reason": missing}
        if run.failure:
            return {
                "status": RunStatus.FAILED.value,
                "reason": run.failure.reason,
                "run_id": run.run_id,
            }
        status = RunStatus.PRUNED if trial.state == TrialState.PRUNED else RunStatus.FINISHED
        return {"status": status.value, "reason": None, "run_id": run.run_id, **run.metrics}


def finished(runs: pd.DataFrame) -> pd.DataFrame:
    return runs[runs["status"] == RunStatus.FINISHED]


def _common_task(streams: list[StreamFacts]) -> Task:
    """Return a task with every baseline that any stream has. All have the same kind of target."""
    seasons = [season for facts in streams for season in facts.seasons]
    return replace(max(streams, key=lambda facts: facts.has_entities), seasons=seasons).task


def _axis_values(trial: TrialEntry, axes: list[str]) -> dict[str, Any]:
    """Return the trial's value on each axis. An untuned trial shows its defaults."""
    return {key: trial.params.get(key, lookup(trial.config, key)) for key in axes}


def load_study(name: str, directory: str | os.PathLike[str] | None = None) -> StudyResults:
    """Load a stored study by its name.

    Without `directory`, the store is sought from the working directory upwards, as suits a
    notebook.
    """
    places = [Path(directory).absolute()] if directory else [Path.cwd(), *Path.cwd().parents]
    home = next((place for place in places if store_folder(place).is_dir()), places[0])
    _, experiment = find_study(name, home)
    manifest = read_manifest(experiment)
    if manifest is None:
        raise UserError(f"The study '{name}' was stopped before it began. Run it again.")
    return StudyResults(experiment, home, replace(manifest, name=name))

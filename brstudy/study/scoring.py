"""Works out a trial's state and objective values from its stored runs."""

import math
from collections.abc import Sequence

import numpy as np

from brstudy.evaluation.metrics import Part, metric_key
from brstudy.schema import Array
from brstudy.study.coordinator import Plan
from brstudy.study.manifest import TrialState
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Trial
from brstudy.tracking.base import StoredRun


def objective_values(runs: Sequence[StoredRun], objectives: Sequence[str]) -> Array:
    """Return a row of values per run, with NaN for a failed run or an undefined metric."""
    return np.array([[run.metrics.get(name, math.nan) for name in objectives] for run in runs])


def score_trials(trials: Sequence[Trial], tracker: Tracker) -> Plan:
    """Return a plan that asks for all the trials' runs, and then finishes each trial."""
    yield [run for trial in trials for run in trial.runs]
    for trial in trials:
        finish(trial, tracker)


def finish(trial: Trial, tracker: Tracker, all_seeds: bool = False) -> None:
    """Set a trial's state and values from its stored runs, and put these under a parent.

    With `all_seeds`, one bad run fails the trial, so that no winner rests on its good seeds alone.
    """
    objectives = tracker.objectives
    values = objective_values(tracker.results(trial.runs), objectives)
    good = ~np.isnan(values).any(axis=1)
    if trial.state != TrialState.PRUNED:
        complete = good.all() if all_seeds else good.any()
        trial.state = TrialState.COMPLETE if complete else TrialState.FAILED
        trial.values = values[good].mean(axis=0).tolist() if complete else None
        trial.choice_values = trial.values
        if complete and trial.point.trainer.check_from:
            keys = [metric_key(name, Part.CHOICE) for name in objectives]
            chosen_by = objective_values(tracker.results(trial.runs), keys)[good].mean(axis=0)
            trial.choice_values = None if np.isnan(chosen_by).any() else chosen_by.tolist()
    tracker.close(trial)

"""One model's grid, or space-filling design, on one dataset. All its points are known at once."""

from collections.abc import Iterator
from typing import Any

from brstudy.config.definition import Definition
from brstudy.config.expand import Sweep
from brstudy.config.ranges import ChoiceRange, NumberRange, Range
from brstudy.evaluation.metrics import directions
from brstudy.study.budget import n_seeds
from brstudy.study.coordinator import Plan
from brstudy.study.manifest import Phase
from brstudy.study.progress import UpcomingRuns
from brstudy.study.samplers import frozen_trial
from brstudy.study.scoring import score_trials
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Trial, TrialFactory
from brstudy.support.fingerprint import digest
from brstudy.tracking.optuna_store import OptunaStore


class Grid:
    untuned = None  # only a search has a reason for keeping the defaults

    def __init__(self, definition: Definition, sweep: Sweep, factory: TrialFactory) -> None:
        n_samples = sweep.base.trainer.length(factory.stream(sweep.base))
        study = definition.study
        first_seed = definition.top.seed
        n_each = n_seeds(study, n_samples)
        self.known_trials: list[Trial] = []
        if study.n_points and sweep.space:
            for number, point in enumerate(sweep.design_points(study.n_points, first_seed)):
                # Each point has other seeds, so that no effect rests on one seed's luck.
                seeds = range(first_seed + number, first_seed + number + n_each)
                self.known_trials.append(factory.trial(point, Phase.GRID, seeds, number))
        else:
            seeds = range(first_seed, first_seed + n_each)
            for point in sweep.grid_points():
                self.known_trials.append(factory.trial(point, Phase.GRID, seeds))
        self.n_unscored = len(self.known_trials)
        self.objectives = study.objectives
        self.space = sweep.space or {key: _as_range(values) for key, values in sweep.grid.items()}
        key = digest([trial.key for trial in self.known_trials], self.objectives)[:12]
        self.name = f"{definition.name}/{sweep.base.dataset}/{sweep.base.model}/{key}"

    def plans(self, tracker: Tracker, optuna_store: OptunaStore) -> list[Plan]:
        return [self._plan(trial, tracker, optuna_store) for trial in self.known_trials]

    def upcoming(self) -> Iterator[UpcomingRuns]:
        """Yield nothing, since a grid's plans ask for all their runs at once."""
        return iter([])

    def _plan(self, trial: Trial, tracker: Tracker, optuna_store: OptunaStore) -> Plan:
        yield from score_trials([trial], tracker)
        self.n_unscored -= 1
        if self.n_unscored == 0:
            trials = [frozen_trial(each, self.space) for each in self.known_trials]
            optuna_store.mirror(self.name, directions(self.objectives), trials)


def _as_range(values: list[Any]) -> Range:
    """Return an axis of the grid as a range for Optuna.

    Optuna stores the choices with every trial, so a long axis of numbers becomes an interval.
    """
    if len(values) > 20 and {type(value) for value in values} <= {int, float}:
        return NumberRange("float", min(values), max(values))
    return ChoiceRange(values)

"""Asynchronous successive halving along the stream (Li et al. 2020), in its stopping form.

A trial's first run is scored at each rung, and goes on only if it is among the better half of the
latest trials that earlier batches brought there. So no learner is ever paused or started again, and
more trials change nothing for the earlier ones. The best that reach the end get the other seeds.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress

import numpy as np
import optuna
from optuna.trial import FrozenTrial

from brstudy.analysis.ranking import ranks
from brstudy.config.options import StudyOptions
from brstudy.config.ranges import Space
from brstudy.evaluation.metrics import METRICS, merit
from brstudy.evaluation.rungs import STOPPED_AT, Rung, dominates, on_front
from brstudy.schema import Array
from brstudy.study.coordinator import Plan
from brstudy.study.manifest import TrialState
from brstudy.study.pruning import TrialEvaluator
from brstudy.study.samplers import frozen_trial
from brstudy.study.scoring import finish, objective_values
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Trial

# Keeping a third, or starting at a shorter rung, costs more in score than it saves in time.
RUNG_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
TRIALS_PER_SURVIVOR = 25
FEWEST_SURVIVORS = 2
# A rung's bar is set by so many of the latest trials: as the sampler improves, it must rise too.
N_RIVALS = 12


def n_survivors(n_trials: int) -> int:
    return max(n_trials // TRIALS_PER_SURVIVOR, FEWEST_SURVIVORS)


class Halving(TrialEvaluator):
    def __init__(
        self, study: StudyOptions, space: Space, seeds: range, tracker: Tracker, places: list[range]
    ) -> None:
        super().__init__(study, space, seeds, tracker)
        self.rungs = [Rung(place.start, place.stop, self.objectives) for place in places]
        # A sampler may repeat a setting, so these go by a trial's key.
        self._first_trials: dict[str, Trial] = {}
        self._merits: dict[str, dict[int, list[float]]] = {}  # and then by sample

    def prepare(self, batch: list[Trial]) -> None:
        rungs = [replace(rung, bar=_bar(self._merits_at(rung.stop))) for rung in self.rungs]
        for trial in batch:
            trial.seeds = [self.seeds[0]]
            first = self._first_trials.get(trial.key)
            trial.rungs = first.rungs if first else rungs

    def conclude(self) -> Plan:
        """Give the best trials their other seeds. If one then fails, the next takes its place."""
        waiting = [trial for trial in self.trials if trial.state == TrialState.WAITING]
        n_wanted = n_survivors(len(self.trials))
        while waiting and n_wanted > 0:
            distinct = {trial.key: trial for trial in waiting}
            keys = self._best(distinct.values(), n_wanted)
            survivors = [trial for trial in waiting if trial.key in keys]
            for trial in survivors:
                trial.seeds = list(self.seeds)
            yield [run for trial in survivors for run in trial.runs]
            for trial in survivors:
                finish(trial, self.tracker, all_seeds=True)
            n_wanted -= len({trial.key for trial in survivors if trial.values})
            waiting = [trial for trial in waiting if trial.key not in keys]
        for trial in waiting:
            trial.state = TrialState.PRUNED
            finish(trial, self.tracker)

    def for_dashboard(self) -> list[FrozenTrial]:
        is_single = len(self.objectives) == 1  # Optuna has no steps for several
        return [
            frozen_trial(trial, self.space, intermediate_values=trial.steps if is_single else None)
            for trial in self.trials
        ]

    def for_sampler(self) -> list[FrozenTrial]:
        """Return all trials as complete, with ranks for scores. Most samplers skip pruned ones."""
        values = np.empty((len(self.trials), len(self.objectives)))
        merits = [self._merits[trial.key] for trial in self.trials]
        for j, name in enumerate(self.objectives):
            own = [{stop: each[j] for stop, each in steps.items()} for steps in merits]
            values[:, j] = -METRICS[name].sign * ranks(own)
        complete = optuna.trial.TrialState.COMPLETE
        return [
            frozen_trial(trial, self.space, state=complete, values=own)
            for trial, own in zip(self.trials, values.tolist(), strict=True)
        ]

    def _finish(self, batch: list[Trial]) -> None:
        for trial in batch:
            self._first_trials.setdefault(trial.key, trial)
            scores = self._scores_by_sample(trial)
            self._merits[trial.key] = {
                stop: merit(values, self.objectives) for stop, values in scores.items()
            }
            trial.steps = {stop: values[0] for stop, values in scores.items()}
            stopped_at = self.tracker.results(trial.runs)[0].metrics.get(STOPPED_AT)
            if stopped_at:
                trial.state = TrialState.PRUNED
                trial.stopped_at = int(stopped_at)
            if stopped_at or not scores or len(self.seeds) == 1:
                finish(trial, self.tracker, all_seeds=True)

    def _scores_by_sample(self, trial: Trial) -> dict[int, list[float]]:
        """Return the defined scores at the rungs and at the end, or none if the trial failed."""
        runs = self.tracker.results(trial.runs)
        keys_by_sample = {rung.stop: rung.keys for rung in trial.rungs}
        keys_by_sample[trial.n_samples] = self.objectives
        scores = {}
        for stop, keys in keys_by_sample.items():
            values = objective_values(runs, keys)[0].tolist()
            if not any(map(math.isnan, values)):
                scores[stop] = values
        return scores if trial.n_samples in scores or STOPPED_AT in runs[0].metrics else {}

    def _merits_at(self, stop: int) -> Array:
        found = [steps[stop] for steps in self._merits.values() if stop in steps]
        return np.array(found[-N_RIVALS:])

    def _best(self, trials: Iterable[Trial], n: int) -> set[str]:
        """Return the keys of the best `n` at the stream's end, and of the whole Pareto front."""
        merits = {trial.key: self._merits[trial.key][trial.n_samples] for trial in trials}
        keys = sorted(merits, key=merits.__getitem__, reverse=True)
        if len(self.objectives) == 1:
            return set(keys[:n])
        front = on_front(np.array([merits[key] for key in keys]))
        return {*keys[:n], *compress(keys, front)}


def _bar(merits: Array) -> list[list[float]]:
    """Return the worst merits of the better half.

    With several objectives, the better half is the one that the fewest others dominate.
    """
    if len(merits) == 0:
        return []
    beats = dominates(merits, merits)
    n_better = beats.sum(axis=0)
    is_kept = n_better <= np.sort(n_better)[max(len(merits) // 2, 1) - 1]
    is_worst = is_kept & ~beats[:, is_kept].any(axis=1)
    return np.unique(merits[is_worst], axis=0).tolist()

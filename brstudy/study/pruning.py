"""How a search evaluates its trials: whole, or with one of Optuna's pruners between seeds."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import optuna
from optuna.trial import FrozenTrial

from brstudy.config.options import StudyOptions
from brstudy.config.ranges import Space
from brstudy.evaluation.metrics import directions
from brstudy.schema import Array
from brstudy.study.coordinator import Plan
from brstudy.study.manifest import TrialState
from brstudy.study.samplers import frozen_trial, new_pruner
from brstudy.study.scoring import finish, objective_values
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Run, Trial


class TrialEvaluator:
    """Evaluates a search's trials, each with every seed. Its subclasses stop some trials early."""

    def __init__(self, study: StudyOptions, space: Space, seeds: range, tracker: Tracker) -> None:
        self.study = study
        self.space = space
        self.seeds = seeds
        self.tracker = tracker
        self.objectives = study.objectives
        self.trials: list[Trial] = []  # in their order, with the batch that is being evaluated
        self._frozen: list[FrozenTrial] = []

    def prepare(self, batch: list[Trial]) -> None:
        """Set what decides the runs of new trials, such as their seeds."""

    def first_runs(self, batch: list[Trial]) -> list[Run]:
        """Return the runs that `evaluate` starts with."""
        return [run for trial in batch for run in trial.runs]

    def evaluate(self, batch: list[Trial]) -> Plan:
        self.trials += batch
        yield self.first_runs(batch)
        self._finish(batch)

    def conclude(self) -> Plan:
        """Do what remains to be done after the last batch."""
        yield []

    def steps(self, trial: Trial) -> dict[int, float]:
        """Return Optuna's intermediate values, which are the running mean over the seeds."""
        scores = self._scores(trial)
        return _defined(np.cumsum(scores) / np.arange(1, len(scores) + 1))

    def for_dashboard(self) -> list[FrozenTrial]:
        for trial in self.trials[len(self._frozen) :]:
            steps = self.steps(trial)
            self._frozen.append(frozen_trial(trial, self.space, intermediate_values=steps))
        return self._frozen

    def for_sampler(self) -> list[FrozenTrial]:
        return self.for_dashboard()

    def past(self, trials: Sequence[FrozenTrial]) -> optuna.Study:
        study = optuna.create_study(directions=directions(self.objectives))  # type: ignore[arg-type]
        study.add_trials(trials)
        return study

    def _scores(self, trial: Trial) -> Array:
        return objective_values(self.tracker.results(trial.runs), self.objectives)[:, 0]

    def _finish(self, batch: list[Trial]) -> None:
        for trial in batch:
            finish(trial, self.tracker, all_seeds=True)


class SeedPruning(TrialEvaluator):
    """Runs a batch seed by seed, and lets one of Optuna's pruners stop trials in between."""

    def first_runs(self, batch: list[Trial]) -> list[Run]:
        return [trial.runs[0] for trial in batch]

    def evaluate(self, batch: list[Trial]) -> Plan:
        past = self.past(self.for_sampler())
        pruner = new_pruner(self.study.pruner)
        self.trials += batch
        alive = batch
        for n_done in range(1, len(self.seeds)):
            yield [trial.runs[n_done - 1] for trial in alive]
            for trial in alive:
                steps = self.steps(replace(trial, seeds=trial.seeds[:n_done]))
                running = optuna.trial.TrialState.RUNNING
                partial = optuna.trial.create_trial(state=running, intermediate_values=steps)
                if len(steps) == n_done and pruner.prune(past, partial):
                    trial.state = TrialState.PRUNED
                    trial.seeds = trial.seeds[:n_done]
            alive = [trial for trial in alive if trial.state != TrialState.PRUNED]
        yield [trial.runs[-1] for trial in alive]
        self._finish(batch)

    def steps(self, trial: Trial) -> dict[int, float]:
        """Return each seed's own score for Wilcoxon's test, which pairs them; else the means."""
        if self.study.pruner == "wilcoxon":
            return _defined(self._scores(trial))
        return super().steps(trial)


def _defined(scores: Array) -> dict[int, float]:
    return {step: score for step, score in enumerate(scores.tolist()) if not math.isnan(score)}

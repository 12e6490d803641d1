"""How far one trial is ahead of another, with the interval that the report would give."""

import math

import pandas as pd

from brstudy.analysis.statistics import Interval, difference, interval
from brstudy.evaluation.metrics import LEARNER, METRICS, Part, metric_key
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Trial
from brstudy.tracking.base import SCORES, StoredRun


class Margins:
    """Compares trials in the first objective, on one part of the samples. Higher is better."""

    def __init__(self, tracker: Tracker, part: Part) -> None:
        self.tracker = tracker
        self.part = part
        self.metric = METRICS[tracker.objectives[0]]
        self._tables: dict[str, pd.DataFrame] = {}

    def merit(self, trial: Trial) -> float:
        """Return the trial's mean merit, or NaN if it has no score."""
        return interval(self._table(trial)[0]).mean

    def between(self, own: Trial, rival: Trial) -> Interval:
        return difference(self._table(own), self._table(rival)).interval()

    def _table(self, trial: Trial) -> pd.DataFrame:
        """Return a row per seed, with its merit and then any merits without each stretch."""
        if trial.key not in self._tables:
            rows = [self._scores(run) for run in self.tracker.results(trial.runs)]
            self._tables[trial.key] = self.metric.sign * pd.DataFrame(rows, trial.seeds)
        return self._tables[trial.key]

    def _scores(self, run: StoredRun) -> list[float]:
        name = self.metric.name
        whole = [run.metrics.get(metric_key(name, self.part), math.nan)]
        if not self.metric.pooled:
            return whole
        document = self.tracker.experiment.read_json(SCORES, run.run_id)
        by_part = document["scores"][LEARNER] if document else {}  # a failed run has none
        return by_part.get(self.part, {}).get(name, whole)

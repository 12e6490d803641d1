"""How far one trial is ahead of another, with the interval that the report would give."""

import io
import math

import numpy as np
import pandas as pd

from brstudy.analysis.statistics import DECISIVE, Interval, decisive_sample, difference, interval
from brstudy.evaluation.metrics import LEARNER, METRICS, Part, metric_key
from brstudy.evaluation.regression import Regression
from brstudy.evaluation.task import Metric
from brstudy.evaluation.trace import TRACE, trace_of
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Trial
from brstudy.tracking.base import SCORES, StoredRun


class Margins:
    """Compares trials in the first objective, on one part of the samples. Higher is better."""

    def __init__(self, tracker: Tracker, part: Part) -> None:
        self.tracker = tracker
        self.part = part
        self.metric = METRICS[tracker.objectives[0]]
        self._tables: dict[tuple[str, str], pd.DataFrame] = {}

    def merit(self, trial: Trial) -> float:
        """Return the trial's mean merit, or NaN if it has no score."""
        return interval(self._table(trial)[0]).mean

    def between(self, own: Trial, rival: Trial) -> Interval:
        return difference(self._table(own), self._table(rival)).interval()

    def without_heaviest_stretch(self, own: Trial, rival: Trial) -> tuple[float, float] | None:
        """Return both mean merits without the stretch that has most of their squared error.

        There are none where no stretch can swamp the score, as with classes.
        """
        if (left := self._squared_error_left(own, rival)) is None:
            return None
        column = left.sum(axis=1).idxmin()
        return float(self._table(own)[column].mean()), float(self._table(rival)[column].mean())

    def without_wild_label(self, own: Trial, rival: Trial) -> Interval | None:
        """Return the margin without the sample, if any, that makes most of each one's error.

        Neither foresaw that label, so it only hides what the other samples show.
        """
        left = self._squared_error_left(own, rival)
        if left is None or left.max(axis=1).min() > 1 - DECISIVE:
            return None  # which spares reading the traces
        found = [self._tamed(trial) for trial in (own, rival)]
        if found[0] is None or found[1] is None or found[0][0] != found[1][0]:
            return None
        margin = difference(found[0][1], found[1][1]).interval()
        return None if math.isnan(margin.mean) else margin

    def telling(self, own: Trial, rival: Trial) -> Interval:
        """Return the margin, without any wild label."""
        return self.without_wild_label(own, rival) or self.between(own, rival)

    def _squared_error_left(self, own: Trial, rival: Trial) -> pd.DataFrame | None:
        """Return each trial's mean squared error without each stretch, as a share of the whole."""
        if not (self.metric.pooled and isinstance(own.task, Regression)):
            return None
        rmse = METRICS[own.task.score]
        means = [self._table(trial, rmse).pow(2).mean() for trial in (own, rival)]
        left = pd.concat([each[1:] / each[0] for each in means], axis=1).dropna()
        return None if left.empty else left

    def _tamed(self, trial: Trial) -> tuple[int, pd.DataFrame] | None:
        """Return a trial's decisive sample, and the same as `_table` without it."""
        task = trial.task
        wild, rows = None, {}
        for seed, run in zip(trial.seeds, self.tracker.results(trial.runs), strict=True):
            if (samples := self._samples(trial, run)) is None:
                continue
            if wild is None:
                labels, predictions = samples[["label", "prediction"]].to_numpy().T
                wild = decisive_sample(task.sample_scores(labels, predictions))
            if wild is None:
                return None
            rest = samples.drop(samples.index[wild])
            scores = task.scores(trace_of(rest), range(len(rest)), [self.metric], by_stretch=True)
            rows[seed] = scores[self.metric.name]
        return None if wild is None else (wild, self.metric.sign * pd.DataFrame(rows).T)

    def _samples(self, trial: Trial, run: StoredRun) -> pd.DataFrame | None:
        """Return the part's rows of a run's trace. A failed run has none."""
        content = None if run.failure else self.tracker.experiment.read(TRACE, run.run_id)
        if content is None:
            return None
        scored = pd.read_parquet(io.BytesIO(content)).tail(int(run.metrics["n_samples"]))
        if self.part == Part.ALL:
            return scored
        trainer = trial.point.trainer
        first = np.count_nonzero(trainer.kept_in_trace(trial.stream)[: trainer.check_from])
        return scored[(scored.index >= first) == (self.part == Part.CHECK)]

    def _table(self, trial: Trial, metric: Metric | None = None) -> pd.DataFrame:
        """Return a row per seed, with its merit and then any merits without each stretch."""
        metric = metric or self.metric
        key = trial.key, metric.name
        if key not in self._tables:
            rows = [self._scores(run, metric) for run in self.tracker.results(trial.runs)]
            self._tables[key] = metric.sign * pd.DataFrame(rows, trial.seeds)
        return self._tables[key]

    def _scores(self, run: StoredRun, metric: Metric) -> list[float]:
        name = metric.name
        whole = [run.metrics.get(metric_key(name, self.part), math.nan)]
        if not metric.pooled:
            return whole
        document = self.tracker.experiment.read_json(SCORES, run.run_id)
        by_part = document["scores"][LEARNER] if document else {}  # a failed run has none
        return by_part.get(self.part, {}).get(name, whole)

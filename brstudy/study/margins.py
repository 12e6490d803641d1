"""How far one trial is ahead of another, with the interval that the report would give."""

import math
from typing import NamedTuple

import numpy as np

from brstudy.evaluation.metrics import LEARNER, METRICS, Part, metric_key
from brstudy.evaluation.statistics import interval
from brstudy.schema import Array
from brstudy.study.ledger import Ledger
from brstudy.study.trials import Trial
from brstudy.tracking.base import SCORES


class Margin(NamedTuple):
    """In the study's first objective. Above zero is better."""

    mean: float
    low: float
    high: float


class Margins:
    """On one part of the scored samples, paired by seed and by stretch."""

    def __init__(self, ledger: Ledger, part: Part) -> None:
        self.ledger, self.part, self.metric = ledger, part, METRICS[ledger.objectives[0]]
        self._tables: dict[str, Array] = {}

    def merit(self, trial: Trial) -> float:
        """NaN if it has no score."""
        return interval(self._table(trial)[:, 0]).mean

    def between(self, own: Trial, rival: Trial) -> Margin:
        first, second = self._table(own), self._table(rival)
        if first.shape != second.shape:
            first, second = first[:, :1], second[:, :1]
        return Margin(*interval(first - second)[:3])

    def _table(self, trial: Trial) -> Array:
        """A row per seed: its merit, then any merits without each stretch."""
        if trial.key not in self._tables:
            name, rows = self.metric.name, []
            for run in self.ledger.results(trial.runs):
                row = [run.metrics.get(metric_key(name, self.part), math.nan)]
                if self.metric.pooled and (stored := self._stored_scores(run.run_id)):
                    row = stored[LEARNER].get(self.part, {}).get(name, row)
                rows.append(row)
            table = np.full((len(rows), max(map(len, rows))), math.nan)
            for place, row in zip(table, rows, strict=True):
                place[: len(row)] = row
            self._tables[trial.key] = self.metric.sign * table
        return self._tables[trial.key]

    def _stored_scores(self, run_id: str) -> dict[str, dict[str, dict[str, list[float]]]] | None:
        document = self.ledger.experiment.read_json(SCORES, run_id)
        return document and document["scores"]

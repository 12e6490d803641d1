"""How far a follower is ahead of the champion, on the rows that both have answered."""

from functools import partial
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from brstudy.analysis.statistics import interval
from brstudy.evaluation.metrics import task_of
from brstudy.evaluation.task import Metric, Tally, whole_and_without_each
from brstudy.server.answers import first_paired_label, paired_answers
from brstudy.server.journal import Journal
from brstudy.server.service_forms import ServiceForm
from brstudy.server.stretches import Stretches

FEWEST_PAIRED = 100  # labels, for an interval
FEWEST_STRETCHES = 10


class Margin(BaseModel):
    own: float
    champion: float
    margin: float = Field(description="It is positive where this model is better.")
    low: float | None = Field(default=None, description="The 95% interval's lower end.")
    high: float | None = None


class Comparison(BaseModel):
    n_paired: int = Field(
        default=0, description="The labels of rows that both models have answered."
    )
    verdict: Literal["better", "worse", "undecided"] = Field(
        default="undecided", description="By the interval of the log loss, or of a quantity's RMSE."
    )
    margins: dict[str, Margin] = {}


class PairedScores:
    """Follows two models, whose answers are both in the journal after label number `n_tells`."""

    def __init__(self, form: ServiceForm, own: int, champion: int, n_tells: int) -> None:
        self._form = form
        self._models = own, champion
        self._n_searched = n_tells  # for the first paired label
        self._stretches: Stretches | None = None

    def comparison(self, journal: Journal, n_tells: int) -> Comparison:
        if self._stretches is None:  # with late labels, the first ones are of earlier rows
            numbers = range(self._n_searched + 1, n_tells + 1)
            first = first_paired_label(journal, self._models, numbers)
            self._n_searched = max(self._n_searched, n_tells)
            if first is None:
                return Comparison()
            self._stretches = Stretches(first, first)
        read = partial(paired_answers, journal, self._form, self._models)
        self._stretches.update(journal, read, n_tells + 1)

        parts = [part for part in self._stretches.parts if part.tallies]
        n_paired = sum(part.n_answers for part in parts)
        own, theirs = (whole_and_without_each([part.tallies[k] for part in parts]) for k in (0, 1))
        has_interval = n_paired >= FEWEST_PAIRED and len(parts) >= FEWEST_STRETCHES
        task = task_of(self._form.target)
        margins = {
            metric.name: _margin(metric, own, theirs, has_interval)
            for metric in task.metrics
            if metric.name in task.headline_metrics and metric.direction
        }
        found = Comparison(n_paired=n_paired, margins=margins)
        decisive = margins[task.choice_metric]
        if decisive.low is not None and decisive.low > 0:
            found.verdict = "better"
        elif decisive.high is not None and decisive.high < 0:
            found.verdict = "worse"
        return found


def _margin(metric: Metric, own: list[Tally], theirs: list[Tally], has_interval: bool) -> Margin:
    assert metric.from_tally
    scores = np.array([list(map(metric.from_tally, tallies)) for tallies in (own, theirs)])
    merits = metric.sign * (scores[0] - scores[1]) + 0.0  # never -0.0
    found = Margin(own=scores[0, 0], champion=scores[1, 0], margin=merits[0])
    if has_interval:
        _, low, high, _ = interval([merits])
        found.low, found.high = float(low), float(high)
    return found

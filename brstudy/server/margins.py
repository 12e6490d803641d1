"""How far a follower is ahead of the champion, on the rows that both have answered."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from brstudy.analysis.statistics import interval
from brstudy.decision import Decision
from brstudy.evaluation.metrics import task_of
from brstudy.evaluation.task import Metric, whole_and_without_each
from brstudy.server.answers import Answers, first_paired_label, paired_answers
from brstudy.server.journal import Journal
from brstudy.server.service_forms import ServiceForm
from brstudy.server.stretches import Stretches

FEWEST_PAIRED = 100  # labels, for an interval
FEWEST_STRETCHES = 10
LIKE_SHARES = 0.1  # the relative difference up to which two models flag as many rows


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
        default="undecided",
        description="By the interval of a stated decision's metric, the log loss or the RMSE.",
    )
    margins: dict[str, Margin] = {}


class PairedScores:
    """Follows two models, whose answers are both in the journal after label number `n_tells`."""

    def __init__(self, form: ServiceForm, own: int, champion: int, n_tells: int) -> None:
        self._form = form
        self._models = own, champion
        self._n_searched = n_tells  # for the first paired label
        self._stretches: Stretches | None = None

    def comparison(self, journal: Journal, n_tells: int, decision: Decision | None) -> Comparison:
        """Compare the two. `decision` is the champion's, and so is the same in every call."""
        if self._stretches is None:  # with late labels, the first ones are of earlier rows
            numbers = range(self._n_searched + 1, n_tells + 1)
            first = first_paired_label(journal, self._models, numbers)
            self._n_searched = max(self._n_searched, n_tells)
            if first is None:
                return Comparison()
            self._stretches = Stretches(first, first)

        def read(numbers: range) -> list[Answers]:
            both = paired_answers(journal, self._form, self._models, numbers)
            return [answers.under(decision) for answers in both]

        self._stretches.update(journal, read, n_tells + 1)

        parts = [part for part in self._stretches.parts if part.tallies]
        n_paired = sum(part.n_answers for part in parts)
        own, theirs = (whole_and_without_each([part.tallies[k] for part in parts]) for k in (0, 1))
        has_interval = n_paired >= FEWEST_PAIRED and len(parts) >= FEWEST_STRETCHES
        target: Any = self._form.target
        task = task_of(replace(target, decision=decision))
        scores = [
            [task.tally_scores(t) | task.stated_scores(t) for t in each] for each in (own, theirs)
        ]
        margins = {
            metric.name: _margin(metric, scores, has_interval)
            for metric in task.metrics
            if metric.direction and not math.isnan(scores[0][0].get(metric.name, math.nan))
        }
        found = Comparison(n_paired=n_paired, margins=margins)
        # Flagging more rows would catch more, so recall decides only between like shares.
        flagged = [each[0].get("flagged", 0.0) for each in scores]
        is_fair = task.deciding_metric in margins and math.isclose(*flagged, rel_tol=LIKE_SHARES)
        decisive = margins[task.deciding_metric if is_fair else task.choice_metric]
        if decisive.low is not None and decisive.low > 0:
            found.verdict = "better"
        elif decisive.high is not None and decisive.high < 0:
            found.verdict = "worse"
        return found


def _margin(metric: Metric, by_model: list[list[dict[str, float]]], has_interval: bool) -> Margin:
    """`by_model` has each model's scores on the whole, and then without each stretch."""
    scores = np.array([[each[metric.name] for each in own] for own in by_model])
    merits = metric.sign * (scores[0] - scores[1]) + 0.0  # never -0.0
    found = Margin(own=scores[0, 0], champion=scores[1, 0], margin=merits[0])
    if has_interval:
        _, low, high, _ = interval([merits])
        found.low, found.high = float(low), float(high)
    return found

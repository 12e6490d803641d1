"""Sums up a run's probes: how much each column matters, and where that changes."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from brstudy.analysis.statistics import ALPHA, estimate, holm
from brstudy.evaluation.importance import Importance
from brstudy.evaluation.task import N_STRETCHES
from brstudy.schema import Array

MOST_CHANGES = 4
FEWEST_PROBES = 8  # on each side of a change
# The best of many places and columns is taken, so the usual 2 standard errors would be far too few.
LEAST_T = 5.0
LEAST_RATIO = 3.0  # between a column's importance on the two sides
LEAST_TO_MATTER, LEAST_TO_CHANGE = 0.01, 0.1  # as in `_is_large`
LEAST_OF_SCORE = 0.1


class Change(NamedTuple):
    probe: int  # the first one after it
    before: dict[str, float]  # the importance of each column that has changed
    after: dict[str, float]


class ColumnImportance:
    """A column's importance is the rise in the log loss or, with `is_squared`, in the RMSE."""

    def __init__(self, probed: Importance, is_squared: bool) -> None:
        self.columns = probed.columns
        self.samples = np.array(probed.samples)
        self.n_tested = np.array(probed.n_tested)
        self._is_squared = is_squared
        self._weights = np.array(probed.weights)
        self._rises = np.array(probed.rises).reshape(len(self.samples), len(self.columns))
        self._sums = self._weights[:, None] * np.column_stack([probed.losses, self._rises])

    def over(self, probes: range) -> pd.DataFrame:
        """Return a row per column, with its importance, 95% interval and Holm-corrected p-value.

        The interval is a jackknife over stretches of these probes.
        """
        own = np.arange(probes.start, probes.stop)
        stretches = np.array_split(own, min(N_STRETCHES, len(own)))
        whole = self._importance(own)
        values = whole[None]
        if (n := len(stretches)) > 1:
            without = np.array([self._importance(np.setdiff1d(own, each)) for each in stretches])
            values = whole + (n - 1) * (without.mean(axis=0) - without)
        estimates = [estimate(column) for column in values.T]
        table = pd.DataFrame(
            [each.interval()[:3] for each in estimates], columns=["importance", "ci_low", "ci_high"]
        )
        table.insert(0, "column", self.columns)
        p_values = holm([each.p_value() for each in estimates])
        matters = (p_values < ALPHA) & self._is_large(own, LEAST_TO_MATTER)
        return table.assign(share=_shares(whole), p_value=p_values, matters=matters)

    @cached_property
    def changes(self) -> list[Change]:
        """Cut the probes, the clearest cut first, wherever some column's importance changes."""
        edges = [0, len(self.samples)]
        for _ in range(MOST_CHANGES):
            strengths = {
                cut: self._strength(start, cut, stop)
                for start, stop in pairwise(edges)
                for cut in range(start + FEWEST_PROBES, stop - FEWEST_PROBES + 1)
            }
            if not any(strengths.values()):
                break
            edges = sorted([*edges, max(strengths, key=strengths.__getitem__)])
        found = []
        for start, cut, stop in zip(edges, edges[1:], edges[2:], strict=False):
            sides = np.arange(start, cut), np.arange(cut, stop)
            if changed := np.flatnonzero(self._has_changed(*sides)).tolist():
                means = map(self._importance, sides)
                before, after = ({self.columns[c]: each[c] for c in changed} for each in means)
                found.append(Change(cut, before, after))
        return found

    def _importance(self, probes: Array) -> Array:
        return self._scores(probes)[1]

    def _scores(self, probes: Array) -> tuple[float, Array]:
        """Return the learner's own score, and its rise for each column."""
        means = self._sums[probes].sum(axis=0) / self._weights[probes].sum()
        loss, rises = means[0], means[1:]
        if self._is_squared:
            return np.sqrt(loss), np.sqrt(np.maximum(loss + rises, 0)) - np.sqrt(loss)
        return loss, rises

    def _is_large(self, probes: Array, least: float) -> Array:
        """Mark the columns with this share of all the importance, or a part of the model's score.

        The second is for a trend, beside which all else is small. It has a floor, since a nearly
        perfect learner's score is no measure.
        """
        score, importance = self._scores(probes)
        shares = _shares(importance)
        return np.asarray(
            (shares >= least) | (importance > LEAST_OF_SCORE * score) & (shares >= least / 50)
        )

    def _strength(self, start: int, cut: int, stop: int) -> float:
        """Return how much of the clear changes a cut explains, which is 0 if there are none."""
        before, after = np.arange(start, cut), np.arange(cut, stop)
        has_changed = self._has_changed(before, after)
        step = self._rises[before].mean(axis=0) - self._rises[after].mean(axis=0)
        return float(np.square(step[has_changed]).sum() * len(before) * len(after) / (stop - start))

    def _has_changed(self, before: Array, after: Array) -> Array:
        """Mark the columns whose importance clearly differs, by Welch's t.

        Its share must differ too, since all columns matter more once a learner has caught up.
        """
        one, other = self._rises[before], self._rises[after]
        error = np.sqrt(sum(side.var(axis=0, ddof=1) / len(side) for side in (one, other)))
        t = (other.mean(axis=0) - one.mean(axis=0)) / np.where(error > 0, error, np.inf)
        has_risen = (t > LEAST_T) & self._is_far_higher(after, before)
        return np.asarray(has_risen | (t < -LEAST_T) & self._is_far_higher(before, after))

    def _is_far_higher(self, probes: Array, others: Array) -> Array:
        own, theirs = self._importance(probes), self._importance(others)
        is_higher = (own > LEAST_RATIO * theirs) & (_shares(own) > LEAST_RATIO * _shares(theirs))
        return np.asarray(is_higher & self._is_large(probes, LEAST_TO_CHANGE))


def _shares(importance: Array) -> Array:
    positive = np.maximum(importance, 0)
    return np.asarray(positive / (positive.sum() or 1))

"""Finds the values that a quantity does not pass, as sales do not fall below zero.

The lowest or the highest label is such a limit once the labels have come back to it a few times.
Whole numbers that drift come back to each record too, so a limit that gives way makes the next one
need more visits.
"""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.schema import Array, State

LOW, HIGH = range(2)
FEWEST_VISITS, MOST_VISITS = 3, 100
NEEDED_FACTOR, MOST_NEEDED = 4, 80  # times the visits of the limit that gave way, up to so many
BREACH_COST = 10  # in visits, so that a well-founded limit outlasts a single refund
PATIENCE = 200  # changes of the label, after which an extreme that is no limit is forgotten


@compiled
class LabelLimits(NamedTuple):
    extremes: Array  # LOW and HIGH, as are the next four
    n_visits: Array  # from another value
    n_needed: Array  # the visits that make a limit
    ages: Array  # the changes of the label since the last visit
    was_passed: Array  # by the previous label

    def limit_at(self, end: int) -> float:
        if self.n_visits[end] >= self.n_needed[end]:
            return self.extremes[end]
        return -math.inf if end == LOW else math.inf

    def observe_extreme(self, label: float, is_change: bool) -> None:
        for end in (LOW, HIGH):
            is_beyond = label < self.extremes[end] if end == LOW else label > self.extremes[end]
            is_limit = self.n_visits[end] >= self.n_needed[end]
            is_founded = self.n_visits[end] >= self.n_needed[end] + BREACH_COST
            is_stale = self.n_visits[end] < FEWEST_VISITS and self.ages[end] > PATIENCE
            if is_beyond and is_founded and not self.was_passed[end]:
                self.n_visits[end] -= BREACH_COST
            elif is_beyond or is_stale:
                if is_limit:
                    self.n_needed[end] = min(NEEDED_FACTOR * self.n_visits[end], MOST_NEEDED)
                self.extremes[end] = label
                self.n_visits[end] = 1
                self.ages[end] = 0
            elif is_change and label == self.extremes[end]:
                self.n_visits[end] = min(self.n_visits[end] + 1, MOST_VISITS)
                self.ages[end] = 0
            elif is_change:
                self.ages[end] += 1
            self.was_passed[end] = is_beyond

    def state(self) -> State:
        return self._asdict()


def new_label_limits() -> LabelLimits:
    n_visits, ages = np.zeros((2, 2), np.int64)
    n_needed = np.full(2, FEWEST_VISITS)
    return LabelLimits(np.array([np.inf, -np.inf]), n_visits, n_needed, ages, np.zeros(2, bool))

"""The views in which ABR's experts see a quantity. Each takes away a base, and divides by a unit.

    FIXED      nothing is taken away, so what is remembered stays comparable
    STANDARD   the running mean and deviation of all labels, which gradient steps need
    LOCAL      the level of the row's series, and a unit between its spread and that of all series
    SEASONAL   the series' forecast from its season, and its own spread

In the last two, the forecasts among the features are viewed as the label is. So an expert can
follow a level that leaves its past range, and entities of any size teach it the same pattern.
"""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.scaler import HORIZON, Scaler, new_scaler
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, Role, Schema, State

FIXED, STANDARD, LOCAL, SEASONAL = range(4)
N_VIEWS = 4
BASE, UNIT = range(2)
SIZE = 2 * N_VIEWS  # the row of a memo that holds its series' spread over that of all series
MEMO_SIZE = SIZE + 1
LARGEST_LABELS = (math.inf, 30.0, 20.0, 6.0)  # per view, in its unit
# A size gets this added, so that a series that has stood still does not divide by nothing. A tiny
# series would then pass for a far larger one, so it gets only a multiple of its own, or the least.
ADDED_SIZE, ADDED_FACTOR, LEAST_SIZE = 0.03, 3.0, 0.001
N_ADDED = 3  # features that the local views add, to tell what they have taken away
_ABSENT = -1


@compiled
class Views(NamedTuple):
    """Its methods take the `memos` from the first of their rows that are its own."""

    row_features: Array  # the positions of those that describe the row itself
    is_forecast: Array  # per feature
    is_difference: Array
    level: int  # the position of the feature with that role, as are the next two
    spread: int
    seasonal: int
    scaler: Scaler  # of the label alone
    spreads: Array  # the mean of the series' spreads, and the number that it rests on
    value: Array  # scratch

    def place_rows(self, steps: Steps, X: Array, told: Array, memos: Array, out: Array) -> None:
        """Take the steps, and write each row's bases and units into its memo.

        `out` gets the labels in the standard view as it is when they come. A late label could be
        far out in that of its row, and the next vote would multiply that by the larger unit.
        """
        for step in range(len(steps.asks)):
            row, label = steps.asks[step], steps.tells[step]
            if row != NONE:
                self.place_row(X[row], memos[steps.ask_slots[row], :, 0])
            if label == NONE:
                continue
            self.value[0] = steps.labels[label]
            base, unit = self.scaler.centre[0], self.standard_unit()
            out[label] = _viewed(steps.labels[label], base, unit, LARGEST_LABELS[STANDARD])
            self.scaler.observe(self.value)
            if self.spread != _ABSENT and told[label, self.spread] > 0:
                self.spreads[1] = min(self.spreads[1] + 1, HORIZON)
                self.spreads[0] += (told[label, self.spread] - self.spreads[0]) / self.spreads[1]

    def standard_unit(self) -> float:
        return self.scaler.spread[0] if self.scaler.spread[0] > 0 else 1.0

    def place_row(self, x: Array, memo: Array) -> None:
        memo[2 * FIXED + BASE] = 0.0
        memo[2 * FIXED + UNIT] = 1.0
        memo[2 * STANDARD + BASE] = self.scaler.centre[0]
        memo[2 * STANDARD + UNIT] = self.standard_unit()
        memo[SIZE] = 1.0
        if self.spread == _ABSENT:
            return
        usual = self.spreads[0]
        if usual > 0 and x[self.spread] > 0:
            size = x[self.spread] / usual
            memo[SIZE] = size + min(max(ADDED_FACTOR * size, LEAST_SIZE), ADDED_SIZE)
        memo[2 * LOCAL + BASE] = x[self.level]
        memo[2 * LOCAL + UNIT] = usual * math.sqrt(memo[SIZE])
        memo[2 * SEASONAL + BASE] = x[self.seasonal]
        memo[2 * SEASONAL + UNIT] = usual * memo[SIZE]

    def write_row_features(self, X: Array, out: Array) -> None:
        for row in range(len(X)):
            out[row, 0] = 0.0  # the one feature of rows that have none
            for j in range(len(self.row_features)):
                out[row, j] = X[row, self.row_features[j]]

    def write_local_features(
        self, view: int, X: Array, slots: Array, memos: Array, out: Array
    ) -> None:
        n = X.shape[1]
        for row in range(len(X)):
            x, memo = X[row], memos[slots[row], :, 0]
            base, unit = memo[2 * view + BASE], memo[2 * view + UNIT]
            factor = 1 / unit if unit > 0 else 0.0
            for j in range(n):
                if self.is_forecast[j]:
                    out[row, j] = (x[j] - base) * factor
                else:
                    out[row, j] = x[j] * factor if self.is_difference[j] else x[j]
            out[row, n] = base
            out[row, n + 1] = math.log(memo[SIZE])
            out[row, n + 2] = unit

    def write_labels(self, view: int, steps: Steps, memos: Array, out: Array) -> None:
        """Write the labels as they are in their rows' view."""
        for label in range(len(out)):
            memo = memos[steps.tell_slots[label], :, 0]
            base, unit = memo[2 * view + BASE], memo[2 * view + UNIT]
            out[label] = _viewed(steps.labels[label], base, unit, LARGEST_LABELS[view])

    def restore_votes(self, view: int, slots: Array, memos: Array, votes: Array) -> None:
        """Turn the rows' votes, which were given in a view, into labels on the fixed scale."""
        for slot in slots:
            base, unit = memos[slot, 2 * view + BASE, 0], memos[slot, 2 * view + UNIT, 0]
            for member in range(votes.shape[1]):
                votes[slot, member, 0] = base + unit * votes[slot, member, 0]

    def state(self) -> State:
        return {"scaler": self.scaler.state(), "spreads": self.spreads}


@helper
def _viewed(label: float, base: float, unit: float, largest: float) -> float:
    """Return the label in a view, or 0 before any spread is known."""
    return min(max((label - base) / unit, -largest), largest) if unit > 0 else 0.0


def new_views(schema: Schema) -> Views:
    roles = schema.roles or (Role.ROW,) * schema.n_features
    level = roles.index(Role.LEVEL) if Role.LEVEL in roles else _ABSENT
    return Views(
        row_features=np.flatnonzero([role == Role.ROW for role in roles]),
        is_forecast=np.array([role.is_forecast for role in roles], bool),
        is_difference=np.array([role in (Role.DIFFERENCE, Role.SPREAD) for role in roles], bool),
        level=level,
        spread=roles.index(Role.SPREAD) if Role.SPREAD in roles else _ABSENT,
        seasonal=roles.index(Role.SEASONAL) if Role.SEASONAL in roles else level,
        scaler=new_scaler(1),
        spreads=np.zeros(2),
        value=np.zeros(1),
    )

"""A running scaler that outliers and stuck sensors cannot spoil."""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled, helper
from brstudy.schema import Array, State

CLIP = 5.0
OPENING = 16  # a feature's first values, too few to bound an outlier by their spread
REACH = 8.0  # later values count as at most this many spreads from the centre
STUCK = 100  # repeats after which a value no longer moves the centre
HORIZON = 20_000  # older values fade


@compiled
class RobustScaler(NamedTuple):
    """The spread counts only values that differ from the one before."""

    centre: Array
    spread: Array
    previous: Array
    n_values: Array
    n_changes: Array
    n_repeats: Array
    opening: Array  # (features, OPENING)
    steps: Array  # scratch

    def scale_row(self, x: Array, out: Array) -> None:
        for j in range(len(x)):
            deviation = (x[j] - self.centre[j]) / self.spread[j] if self.spread[j] > 0 else 0.0
            out[j] = min(max(deviation, -CLIP), CLIP)

    def observe(self, x: Array) -> None:
        for j in range(len(x)):
            changed = x[j] != self.previous[j]
            self.previous[j] = x[j]
            self.n_repeats[j] = 0 if changed else self.n_repeats[j] + 1
            if self.n_repeats[j] > STUCK:
                continue
            self.n_values[j] = min(self.n_values[j] + 1, HORIZON)
            n = self.n_changes[j] = min(self.n_changes[j] + changed, HORIZON)
            if changed and n <= OPENING:
                self.opening[j, n - 1] = x[j]
                self.centre[j], self.spread[j] = _robust_moments(self.opening[j, :n], self.steps)
                self.n_values[j] = n
                continue
            reach = REACH * self.spread[j]
            deviation = min(max(x[j] - self.centre[j], -reach), reach)
            self.centre[j] += deviation / self.n_values[j]
            if changed:
                self.spread[j] = math.sqrt((self.spread[j] ** 2 * (n - 1) + deviation**2) / n)

    def state(self) -> State:
        return {
            "centre": self.centre,
            "spread": self.spread,
            "previous": self.previous,
            "n_values": self.n_values,
            "n_changes": self.n_changes,
            "n_repeats": self.n_repeats,
            "opening": self.opening,
        }


def robust_scaler(n_features: int) -> RobustScaler:
    centre, spread = np.zeros((2, n_features))
    counts = np.zeros((3, n_features), np.int64)
    opening, steps = np.zeros((n_features, OPENING)), np.zeros(OPENING)
    previous = np.full(n_features, np.nan)
    return RobustScaler(centre, spread, previous, counts[0], counts[1], counts[2], opening, steps)


@helper
def _robust_moments(values: Array, steps: Array) -> tuple[float, float]:
    """Mean and deviation, with every value pulled to within a few typical steps of the median."""
    n = len(values)
    for i in range(1, n):
        steps[i - 1] = abs(values[i] - values[i - 1])
    middle, reach = _median(values), REACH * _median(steps[: n - 1])
    total = squares = 0.0
    for value in values:
        deviation = min(max(value - middle, -reach), reach)
        total, squares = total + deviation, squares + deviation**2
    return middle + total / n, math.sqrt(max(squares / n - (total / n) ** 2, 0))


@helper
def _median(values: Array) -> float:
    """The lower one, or 0 of nothing."""
    for value in values:
        below = not_above = 0
        for other in values:
            below, not_above = below + (other < value), not_above + (other <= value)
        if below <= (len(values) - 1) // 2 < not_above:
            return value
    return 0.0

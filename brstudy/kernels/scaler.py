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
LARGEST = 1e150  # its square is still finite


@compiled
class Scaler(NamedTuple):
    """The spread counts only values that differ from the one before. A gap takes the centre."""

    centre: Array
    spread: Array
    previous: Array
    n_values: Array
    n_changes: Array
    n_repeats: Array
    opening: Array  # (features, OPENING)
    opening_counts: Array  # how often each of those came in a row
    steps: Array  # scratch

    def scale_row(self, x: Array, out: Array) -> None:
        for j in range(len(x)):
            is_known = self.spread[j] > 0 and math.isfinite(x[j])
            deviation = (x[j] - self.centre[j]) / self.spread[j] if is_known else 0.0
            out[j] = min(max(deviation, -CLIP), CLIP)

    def fill_row(self, x: Array, out: Array) -> None:
        for j in range(len(x)):
            out[j] = x[j] if math.isfinite(x[j]) else self.centre[j]

    def observe(self, x: Array) -> None:
        for j in range(len(x)):
            if not math.isfinite(x[j]):
                continue
            value = min(max(x[j], -LARGEST), LARGEST)
            changed = value != self.previous[j]
            self.previous[j] = value
            self.n_repeats[j] = 0 if changed else self.n_repeats[j] + 1
            if self.n_repeats[j] > STUCK:
                continue
            self.n_values[j] = min(self.n_values[j] + 1, HORIZON)
            n = self.n_changes[j] = min(self.n_changes[j] + changed, HORIZON)
            if n <= OPENING:
                self.opening[j, n - 1] = value
                self.opening_counts[j, n - 1] += 1
                if changed:
                    values, counts = self.opening[j, :n], self.opening_counts[j]
                    self.centre[j], self.spread[j] = _robust_moments(values, counts, self.steps)
                    continue
            reach = REACH * self.spread[j]
            deviation = min(max(value - self.centre[j], -reach), reach)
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
            "opening_counts": self.opening_counts,
        }


def new_scaler(n_features: int) -> Scaler:
    return Scaler(
        centre=np.zeros(n_features),
        spread=np.zeros(n_features),
        previous=np.full(n_features, np.nan),
        n_values=np.zeros(n_features, np.int64),
        n_changes=np.zeros(n_features, np.int64),
        n_repeats=np.zeros(n_features, np.int64),
        opening=np.zeros((n_features, OPENING)),
        opening_counts=np.zeros((n_features, OPENING)),
        steps=np.zeros(OPENING),
    )


@helper
def _robust_moments(values: Array, counts: Array, steps: Array) -> tuple[float, float]:
    """Mean and deviation, with every value pulled to within a few typical steps of the median."""
    n = len(values)
    for i in range(1, n):
        steps[i - 1] = abs(values[i] - values[i - 1])
    middle, reach = _median(values), REACH * _median(steps[: n - 1])
    total = squares = weighted = weight = 0.0
    for i in range(n):
        deviation = min(max(values[i] - middle, -reach), reach)
        total, squares = total + deviation, squares + deviation**2
        weighted, weight = weighted + counts[i] * deviation, weight + counts[i]
    return middle + weighted / weight, math.sqrt(max(squares / n - (total / n) ** 2, 0))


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

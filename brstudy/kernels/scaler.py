"""A running scaler that outliers and stuck sensors cannot spoil."""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled, helper
from brstudy.schema import Array, State

CLIP = 5.0
OPENING = 16  # the warm-up: a feature's first values, too few to bound an outlier by their spread
MAX_SPREADS = 8.0  # later values count as at most this many spreads from the centre
MAX_REPEATS = 100  # after so many repeats, a value no longer moves the centre
HORIZON = 20_000  # values that are older than this fade
LARGEST = 1e150  # values are clipped to this, so that their squares stay finite


@compiled
class Scaler(NamedTuple):
    """A running centre and spread for each feature.

    The spread counts only values that differ from the one before. A missing value is replaced by
    the centre.
    """

    centre: Array
    spread: Array
    previous: Array
    n_values: Array
    n_changes: Array
    n_repeats: Array
    opening: Array  # (features, OPENING): the values of the warm-up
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
            if self.n_repeats[j] > MAX_REPEATS:
                continue
            self.n_values[j] = min(self.n_values[j] + 1, HORIZON)
            n = min(self.n_changes[j] + changed, HORIZON)
            self.n_changes[j] = n
            if n <= OPENING:
                self.opening[j, n - 1] = value
                self.opening_counts[j, n - 1] += 1
                if changed:
                    values, counts = self.opening[j, :n], self.opening_counts[j]
                    self.centre[j], self.spread[j] = _robust_moments(values, counts, self.steps)
                    continue
            limit = MAX_SPREADS * self.spread[j]
            deviation = min(max(value - self.centre[j], -limit), limit)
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
    """Return the mean and the standard deviation of the clipped values.

    Each is clipped to within a few typical steps of the median. The mean is weighted by `counts`.
    """
    n = len(values)
    for i in range(1, n):
        steps[i - 1] = abs(values[i] - values[i - 1])
    middle = _median(values)
    limit = MAX_SPREADS * _median(steps[: n - 1])
    total = squares = weighted = weight = 0.0
    for i in range(n):
        deviation = min(max(values[i] - middle, -limit), limit)
        total += deviation
        squares += deviation**2
        weighted += counts[i] * deviation
        weight += counts[i]
    mean = middle + weighted / weight
    variance = max(squares / n - (total / n) ** 2, 0)
    return mean, math.sqrt(variance)


@helper
def _median(values: Array) -> float:
    """Return the lower median, or 0 if there are no values."""
    for value in values:
        below = not_above = 0
        for other in values:
            if other < value:
                below += 1
            if other <= value:
                not_above += 1
        if below <= (len(values) - 1) // 2 < not_above:
            return value
    return 0.0

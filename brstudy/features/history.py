"""The blocks of features that tell of the earlier rows, of the labels so far, and of the time."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.label_vectors import fade_and_add, weight_of
from brstudy.features.settings import memory_of
from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.scaler import LARGEST, OPENING, Scaler
from brstudy.schema import Array, Rows, State

SPIKE = 30.0  # spreads from the centre, beyond which a value weighs no more in a running mean
_DAY = 86_400


@helper
def without_spike(value: float, scaler: Scaler, j: int) -> float:
    """Return a value of the scaler's feature `j` as a running mean is to count it."""
    reach = SPIKE * scaler.spread[j] if scaler.n_changes[j] > OPENING else LARGEST
    return min(max(value, scaler.centre[j] - reach), scaler.centre[j] + reach)


@compiled
class NumberChanges(NamedTuple):
    """Each number's change from the previous row, and then its distance from its running mean."""

    width: int
    row_memory: float
    previous: Array  # per number; NaN before the first
    means: Array
    n_rows: Array  # per number, up to the memory

    def write_features(self, rows: Rows, row: int, out: Array) -> None:
        x = rows.features[row]
        n = len(self.previous)
        for j in range(n):
            out[j] = x[j] - self.previous[j]
            out[n + j] = x[j] - self.means[j] if self.n_rows[j] > 0 else math.nan

    def observe_numbers(self, x: Array, scaler: Scaler) -> None:
        """Update the previous values and the means. These numbers are the scaler's first."""
        for j in range(len(self.previous)):
            if not math.isfinite(x[j]):
                continue
            self.previous[j] = x[j]
            self.n_rows[j] = min(self.n_rows[j] + 1, self.row_memory)
            if scaler.n_changes[j] <= OPENING:  # too early to tell a spike; the centre ignores one
                self.means[j] = scaler.centre[j]
                continue
            value = without_spike(x[j], scaler, j)
            self.means[j] += (value - self.means[j]) / self.n_rows[j]

    def state(self) -> State:
        return {"previous": self.previous, "means": self.means, "n_rows": self.n_rows}


@compiled
class RecentLabels(NamedTuple):
    """The mean of the latest label vectors, over each span."""

    width: int
    n_forecasts: int
    group_width: int
    memories: Array
    sums: Array  # (spans, entries of a label vector)

    def write_features(self, rows: Rows, row: int, out: Array) -> None:
        n_entries = self.sums.shape[1] - 1
        for span in range(len(self.memories)):
            weight = weight_of(self.sums[span])
            for i in range(self.group_width):
                total = self.sums[span, n_entries - self.group_width + i]
                out[span * self.group_width + i] = total / weight if weight > 0 else 1 / n_entries

    def observe_label(self, rows: Rows, row: int, vector: Array) -> None:
        for span in range(len(self.memories)):
            fade_and_add(self.sums[span], vector, self.memories[span])

    def state(self) -> State:
        return {"sums": self.sums}


@compiled
class TimeOfWeek(NamedTuple):
    """The time of day on a circle, and the weekday. A row without a time takes the latest."""

    width: int
    latest_time: Array

    def write_features(self, rows: Rows, row: int, out: Array) -> None:
        time = rows.times[row]
        days = (self.latest_time[0] if math.isnan(time) else time) / _DAY
        angle = 2 * math.pi * (days - np.floor(days))
        out[0] = math.sin(angle)
        out[1] = math.cos(angle)
        out[2] = (np.floor(days) + 3) % 7  # 1970 began on a Thursday

    def observe_row(self, rows: Rows, row: int, scaler: Scaler) -> None:
        if not math.isnan(rows.times[row]):
            self.latest_time[0] = rows.times[row]

    def state(self) -> State:
        return {"latest_time": self.latest_time}


def new_number_changes(n_numbers: int, span: float) -> NumberChanges:
    return NumberChanges(
        width=2 * n_numbers,
        row_memory=memory_of(span),
        previous=np.full(n_numbers, np.nan),
        means=np.zeros(n_numbers),
        n_rows=np.zeros(n_numbers),
    )


def new_recent_labels(form: Any, spans: Sequence[float]) -> RecentLabels:
    """Build the block. `form` is the labels' vector form."""
    return RecentLabels(
        width=len(spans) * form.n_features,
        n_forecasts=len(spans),
        group_width=form.n_features,
        memories=np.array([memory_of(span) for span in spans], np.float64),
        sums=np.zeros((len(spans), len(form.vector))),
    )


def new_time_of_week(is_on: bool) -> TimeOfWeek:
    return TimeOfWeek(width=3 if is_on else 0, latest_time=np.full(1, np.nan))

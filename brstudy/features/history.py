"""What the earlier rows and the labels known so far tell of the next row."""

import math
from typing import NamedTuple

import numpy as np

from brstudy.features.settings import FeatureSettings, memory_of
from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import fade_and_count
from brstudy.kernels.scaler import OPENING, Scaler
from brstudy.schema import MAX_FOLLOWED, Array, State

N_CLOCK_FEATURES = 3
SPIKE = 30.0  # spreads from the centre, beyond which a value weighs no more in a running mean
_DAY = 86_400


@compiled
class History(NamedTuple):
    row_memory: float
    label_memories: Array
    previous: Array  # per number; NaN before the first
    means: Array
    n_rows: Array  # per number, up to the span
    label_counts: Array  # (spans, classes + 1): the last is for the classes added in service
    latest_time: Array

    def compare_numbers(self, x: Array, out: Array) -> None:
        """Each number's change from the previous row, then its distance from its running mean."""
        n = len(self.previous)
        for j in range(n):
            out[j] = x[j] - self.previous[j]
            out[n + j] = x[j] - self.means[j] if self.n_rows[j] > 0 else math.nan

    def recent_shares(self, span: int, out: Array) -> None:
        """Of the last `len(out)` classes."""
        counts, total = self.label_counts[span], 0.0
        n_classes = len(counts) - 1
        for c in range(len(counts)):
            total += counts[c]
        for i in range(len(out)):
            out[i] = counts[n_classes - len(out) + i] / total if total > 0 else 1 / n_classes

    def read_clock(self, time: float, out: Array) -> None:
        """The time of day on a circle, and the weekday. A row without a time takes the latest."""
        days = (self.latest_time[0] if math.isnan(time) else time) / _DAY
        angle = 2 * math.pi * (days - np.floor(days))
        out[0], out[1] = math.sin(angle), math.cos(angle)
        out[2] = (np.floor(days) + 3) % 7  # 1970 began on a Thursday

    def enter_row(self, x: Array, time: float, scaler: Scaler) -> None:
        """`scaler`'s first features are these numbers."""
        for j in range(len(self.previous)):
            if not math.isfinite(x[j]):
                continue
            value = self.previous[j] = x[j]
            self.n_rows[j] = min(self.n_rows[j] + 1, self.row_memory)
            if scaler.n_changes[j] <= OPENING:  # too early to tell a spike; the centre ignores one
                self.means[j] = scaler.centre[j]
                continue
            reach = SPIKE * scaler.spread[j]
            value = min(max(value, scaler.centre[j] - reach), scaler.centre[j] + reach)
            self.means[j] += (value - self.means[j]) / self.n_rows[j]
        if not math.isnan(time):
            self.latest_time[0] = time

    def enter_label(self, label: int) -> None:
        for span in range(len(self.label_memories)):
            counts = self.label_counts[span]
            fade_and_count(counts, min(label, len(counts) - 1), self.label_memories[span])

    def state(self) -> State:
        return {
            "previous": self.previous,
            "means": self.means,
            "n_rows": self.n_rows,
            "label_counts": self.label_counts,
            "latest_time": self.latest_time,
        }


def new_history(n_numbers: int, n_classes: int, settings: FeatureSettings) -> History:
    """Under `features=none` it is empty."""
    is_on = settings.kind == "history"
    n_followed = n_numbers if is_on and n_numbers <= MAX_FOLLOWED else 0
    spans = settings.label_spans if is_on else []
    return History(
        row_memory=memory_of(settings.row_span),
        label_memories=np.array([memory_of(span) for span in spans], np.float64),
        previous=np.full(n_followed, np.nan),
        means=np.zeros(n_followed),
        n_rows=np.zeros(n_followed),
        label_counts=np.zeros((len(spans), n_classes + 1)),
        latest_time=np.full(1, np.nan),
    )

"""A trace reduced to curves of bounded size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from brstudy.evaluation.metrics import METRICS
from brstudy.learners.base import EventKind
from brstudy.schema import Array

if TYPE_CHECKING:
    from brstudy.evaluation.pools import Scoring
    from brstudy.evaluation.trace import Trace

MAX_POINTS = 1000  # longer streams get wider windows
MAX_METRIC_POINTS = 100  # an area under a curve needs many samples, and takes long


class Series(NamedTuple):
    """A value for each window that has one."""

    ends: list[int]
    values: list[float]


@dataclass
class Curves:
    ends: list[int]  # of the windows
    accuracy: list[float]  # per window
    mode_shares: dict[str, list[float]]  # likewise, for each of the learner's modes
    drifts: list[int]  # every alarm
    switches: list[int]
    metrics: dict[str, Series] = field(default_factory=dict)  # the objectives, but for accuracy
    recorded: dict[str, Series] = field(default_factory=dict)  # the means of its diagnostics

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> "Curves":
        fields = {name: value for name, value in document.items() if name != "format"}
        if document["format"] == 1:  # only BR had modes
            ogd = fields.pop("ogd_share")
            fields["mode_shares"] = {"rls": [1 - s for s in ogd], "ogd": ogd} if ogd else {}
        for kind in ("metrics", "recorded"):  # since format 3
            fields[kind] = {name: Series(*each) for name, each in fields.get(kind, {}).items()}
        return cls(**fields)


class RecordedMeans:
    """Averages a learner's diagnostics by window while the stream runs."""

    def __init__(self, n_samples: int, window: int) -> None:
        self.window = widened(window, n_samples, MAX_POINTS)
        self.ends = window_ends(n_samples, self.window)
        self.sums: dict[str, Array] = {}
        self.counts: dict[str, Array] = {}

    def add(self, name: str, samples: Array, values: Sequence[float]) -> None:
        windows, n_windows = samples // self.window, len(self.ends)
        self.sums[name] = self.sums.get(name, 0) + np.bincount(windows, values, n_windows)
        self.counts[name] = self.counts.get(name, 0) + np.bincount(windows, minlength=n_windows)

    def series(self) -> dict[str, Series]:
        found = {}
        for name, counts in self.counts.items():
            filled = counts > 0
            means = self.sums[name][filled] / counts[filled]
            found[name] = Series(self.ends[filled].tolist(), means.tolist())
        return found


def widened(window: int, n_samples: int, most_points: int) -> int:
    """The least multiple of `window` that gives no more points than this."""
    return window * math.ceil(n_samples / (window * most_points))


def window_ends(n_samples: int, window: int) -> Array:
    return np.minimum(np.arange(0, n_samples, window) + window, n_samples)


def needs_own_curve(metric: str) -> bool:
    """Accuracy always has one, and a metric of a whole run, such as its speed, can have none."""
    return METRICS[metric].pooled and metric != "accuracy"


def metric_curve(trace: "Trace", metric: str, scoring: "Scoring", window: int) -> Series:
    n = len(trace.labels)
    series, start = Series([], []), 0
    for end in window_ends(n, widened(window, n, MAX_METRIC_POINTS)).tolist():
        (pool,) = scoring.pools(trace, range(start, end), by_stretch=False)
        value, start = METRICS[metric].compute(pool), end
        if value is not None and math.isfinite(value):
            series.ends.append(end)
            series.values.append(float(value))
    return series


def mean_series(seeds: Sequence[Series]) -> Series:
    """Per window, over the seeds that have a value there."""
    ends, windows = np.unique(np.concatenate([each.ends for each in seeds]), return_inverse=True)
    sums = np.bincount(windows, np.concatenate([each.values for each in seeds]))
    return Series(ends.astype(int).tolist(), (sums / np.bincount(windows)).tolist())


def trace_curves(trace: "Trace", window: int) -> Curves:
    n = len(trace.labels)
    window = widened(window, n, MAX_POINTS)
    starts, ends = range(0, n, window), window_ends(n, window)

    def shares(flags: Array) -> list[float]:
        counts = [np.count_nonzero(flags[start : start + window]) for start in starts]
        return (counts / (ends - starts)).tolist()

    return Curves(
        ends=ends.tolist(),
        accuracy=shares(trace.predictions == trace.labels),
        mode_shares={
            name: shares(trace.modes == number) for number, name in enumerate(trace.mode_names, 1)
        },
        drifts=trace.samples_of(EventKind.DRIFT),
        switches=trace.samples_of(EventKind.SWITCH),
        recorded=trace.recorded,
    )

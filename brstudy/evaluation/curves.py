"""A trace reduced to curves of bounded size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from brstudy.evaluation.task import Metric, Task
from brstudy.evaluation.trace import Series, Trace
from brstudy.learners.base import EventKind
from brstudy.schema import Array

MAX_POINTS = 1000  # longer streams get wider windows
MAX_METRIC_POINTS = 100  # an area under a curve needs many samples, and takes long


@dataclass
class Curves:
    ends: list[int]  # the sample at which each window ends
    mean_scores: list[float]  # of the samples in each window, as `Task.score_of` takes them
    mode_shares: dict[str, list[float]]  # per window, for each of the learner's modes
    drifts: list[int]  # every alarm
    switches: list[int]
    metrics: dict[str, Series] = field(default_factory=dict)  # of the other objectives
    recorded: dict[str, Series] = field(
        default_factory=dict
    )  # the means of the learner's diagnostics
    start: int = 0  # the sample at which the first window starts; earlier ones have no prediction

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> "Curves":
        fields = {name: value for name, value in document.items() if name != "format"}
        for kind in ("metrics", "recorded"):
            fields[kind] = {name: Series(*each) for name, each in fields[kind].items()}
        return cls(**fields)


class RecordedMeans:
    """Averages a learner's diagnostics by window while the stream runs."""

    def __init__(self, n_samples: int, window: int) -> None:
        self.window = widened(window, n_samples, MAX_POINTS)
        self.n_samples = n_samples
        self.sums: dict[str, Array] = {}
        self.counts: dict[str, Array] = {}

    def add(self, name: str, samples: Array, values: Sequence[float]) -> None:
        windows = samples // self.window
        n_windows = math.ceil(self.n_samples / self.window)
        self.sums[name] = self.sums.get(name, 0) + np.bincount(windows, values, n_windows)
        self.counts[name] = self.counts.get(name, 0) + np.bincount(windows, minlength=n_windows)

    def series(self, n_samples: int | None = None) -> dict[str, Series]:
        """Return the curves. `n_samples` is where the run ended, if it was stopped early."""
        ends = window_ends(n_samples or self.n_samples, self.window)
        starts = np.arange(len(ends))  # so the last window takes all that follows its start
        found = {}
        for name in self.counts:
            sums = np.add.reduceat(self.sums[name], starts)
            counts = np.add.reduceat(self.counts[name], starts)
            filled = counts > 0
            means = sums[filled] / counts[filled]
            found[name] = Series(ends[filled].tolist(), means.tolist())
        return found


def widened(window: int, n_samples: int, most_points: int) -> int:
    """Return the least multiple of `window` that gives no more points than this."""
    return window * math.ceil(n_samples / (window * most_points))


def window_ends(n_samples: int, window: int) -> Array:
    """Return where each window ends. The last also takes the samples that are left over.

    In a window of their own, those few would end the curve on a jump that is only noise.
    """
    n_windows = max(n_samples // window, 1)
    ends = window * np.arange(1, n_windows + 1)
    ends[-1] = n_samples
    return ends


def needs_own_curve(task: Task, name: str) -> bool:
    """Tell whether a metric has a curve, other than the one of the score that every run has."""
    return name != task.score and any(metric.name == name for metric in task.metrics)


def metric_curve(
    trace: Trace, task: Task, metric: Metric, window: int, reference: Array | None = None
) -> Series:
    """Take a pooled metric window by window. `reference` is as in `Task.scores`."""
    n = len(trace.labels)
    first = trace.n_blind
    ends = window_ends(n, widened(window, n, MAX_METRIC_POINTS))
    series = Series([], [])
    for start, end in pairwise([first, *ends[ends > first].tolist()]):
        (value,) = task.scores(trace, range(start, end), [metric], reference)[metric.name]
        if math.isfinite(value):
            series.ends.append(end)
            series.values.append(value)
    return series


def mean_series(seeds: Sequence[Series]) -> Series:
    """Average each window over the seeds that have a value there."""
    ends, windows = np.unique(np.concatenate([each.ends for each in seeds]), return_inverse=True)
    sums = np.bincount(windows, np.concatenate([each.values for each in seeds]))
    return Series(ends.astype(int).tolist(), (sums / np.bincount(windows)).tolist())


def trace_curves(trace: Trace, task: Task, window: int) -> Curves:
    n = len(trace.labels)
    window = widened(window, n, MAX_POINTS)
    first = trace.n_blind
    ends = window_ends(n, window)
    ends = ends[ends > first]
    edges = [first, *ends.tolist()]

    def means(values: Array) -> list[float]:
        sums = [values[start:end].sum() for start, end in pairwise(edges)]
        return (sums / np.diff(edges)).tolist()

    return Curves(
        ends=ends.tolist(),
        mean_scores=means(task.sample_scores(trace.labels, trace.predictions)),
        mode_shares={
            name: means(trace.modes == number) for number, name in enumerate(trace.mode_names, 1)
        },
        drifts=trace.samples_of(EventKind.DRIFT),
        switches=trace.samples_of(EventKind.SWITCH),
        recorded=trace.recorded,
        start=first,
    )

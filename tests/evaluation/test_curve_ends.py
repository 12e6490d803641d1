"""The samples that are left over after the last whole window join that window."""

import numpy as np
import pytest

from brstudy.evaluation.curves import RecordedMeans, metric_curve, trace_curves, window_ends
from brstudy.evaluation.metrics import METRICS, task_of
from brstudy.evaluation.trace import Trace
from brstudy.schema import Classes


@pytest.mark.parametrize(
    ("n_samples", "ends"),
    [(12, [12]), (100, [100]), (199, [199]), (200, [100, 200]), (312, [100, 200, 312])],
)
def test_only_a_short_stream_has_a_short_window(n_samples, ends):
    assert window_ends(n_samples, 100).tolist() == ends


def test_the_last_window_of_each_curve_holds_the_samples_left_over():
    is_left_over = np.arange(312) >= 300
    trace = Trace(
        predictions=is_left_over.astype(np.uint8),
        labels=np.zeros(312, np.uint8),
        outputs=None,
        modes=np.where(is_left_over, 2, 1),
        mode_names=("rls", "ogd"),
        events=[],
    )
    task = task_of(Classes(2))
    curves = trace_curves(trace, task, 100)
    assert curves.ends == [100, 200, 312]
    assert curves.mean_scores == [1, 1, 100 / 112]
    assert curves.mode_shares["ogd"] == [0, 0, 12 / 112]
    assert metric_curve(trace, task, METRICS["accuracy"], 100) == (curves.ends, curves.mean_scores)


@pytest.mark.parametrize(("n_planned", "stopped_at"), [(312, None), (1000, 312)])
def test_the_last_recorded_mean_holds_the_samples_left_over(n_planned, stopped_at):
    recorded = RecordedMeans(n_planned, 100)
    recorded.add("sample", np.arange(312), np.arange(312.0))
    assert recorded.series(stopped_at)["sample"] == ([100, 200, 312], [49.5, 149.5, 255.5])

"""A trace reduced to curves of bounded size."""

from typing import Any

import numpy as np

from brstudy.evaluation.prequential import Trace
from brstudy.learners.base import Mode

MAX_POINTS = 1000  # longer streams get wider windows


def trace_curves(trace: Trace, window: int) -> dict[str, Any]:
    """Per window: where it ends, its accuracy and its share of OGD mode. Every alarm and switch."""
    n = len(trace.labels)
    window *= -(-n // (window * MAX_POINTS))
    starts = range(0, n, window)
    ends = np.minimum(np.array(starts) + window, n)

    def shares(flags: Any) -> list[float]:
        counts = [np.count_nonzero(flags[start : start + window]) for start in starts]
        return (counts / (ends - starts)).tolist()

    has_modes = trace.modes[0] != Mode.NONE
    return {
        "ends": ends.tolist(),
        "accuracy": shares(trace.predictions == trace.labels),
        "ogd_share": shares(trace.modes == Mode.OGD.value) if has_modes else None,
        "drifts": [event.sample for event in trace.events if event.kind == "drift"],
        "switches": [event.sample for event in trace.events if event.kind.startswith("switch")],
    }

"""How a run met each of a stream's known drifts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from brstudy.schema import Array

GRACE = 1000  # samples after a drift has completed in which an alarm or a dip still belongs to it
BASELINE = 1000  # samples before a drift that set the level to return to
RECOVERED = 0.95  # of that level


class Response(NamedTuple):
    drift: int
    detection_delay: float  # NaN if missed
    dip: float  # from the earlier level to the worst window
    recovery_samples: int  # the whole concept if it never recovered
    recovered: bool
    allowed_delay: int  # a later alarm does not count


def responses(
    scores: Array, alarms: Sequence[int], drifts: Sequence[int], width: int, window: int
) -> list[Response]:
    """`scores` has one per sample, and `width` is the number of samples that a drift takes."""
    found = []
    alarm_points = np.array([*alarms, np.inf])
    edges = [0, *(drift for drift in drifts if drift < len(scores)), len(scores)]
    for previous, drift, end in zip(edges, edges[1:], edges[2:], strict=False):
        deadline = min(drift + width + GRACE, end)
        alarm = alarm_points[np.searchsorted(alarm_points, drift)]
        level = scores[max(drift - BASELINE, (previous + drift) // 2) : drift].mean()
        size = min(window, end - drift)
        means = scores[drift : end - (end - drift) % size].reshape(-1, size).mean(axis=1)
        worst = int(means[: max((deadline - drift) // size, 1)].argmin())
        back = np.flatnonzero(means[worst:] >= RECOVERED * level)
        recovery = end - drift
        if len(back):
            recovery = int(worst + back[0]) * size if back[0] else 0
        delay = float(alarm - drift) if alarm < deadline else math.nan
        dip = max(float(level - means[worst]), 0.0)
        found.append(Response(drift, delay, dip, recovery, len(back) > 0, deadline - drift))
    return found

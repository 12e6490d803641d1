"""How a run met each of a stream's known drifts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from brstudy.evaluation.task import Task
from brstudy.schema import Array

GRACE = 1000  # samples after a drift has completed in which an alarm or a dip still belongs to it
LOOK_BACK = 1000  # samples before a drift that set the level to return to
RECOVERED = 0.95  # of that level


class DriftResponse(NamedTuple):
    drift: int
    detection_delay: float  # NaN if missed
    dip: float  # from the earlier level to the worst window
    recovery_samples: int  # the whole concept if it never recovered
    recovered: bool
    allowed_delay: int  # a later alarm does not count


def responses(
    task: Task, scores: Array, alarms: Sequence[int], drifts: Sequence[int], width: int, window: int
) -> list[DriftResponse]:
    """Return the response to each drift, from the score of each sample and the alarms.

    `width` is the number of samples that a drift takes.
    """
    found = []
    alarm_samples = np.array([*alarms, np.inf])
    edges = [0, *(drift for drift in drifts if drift < len(scores)), len(scores)]
    for previous, drift, end in zip(edges, edges[1:], edges[2:], strict=False):
        deadline = min(drift + width + GRACE, end)
        alarm = alarm_samples[np.searchsorted(alarm_samples, drift)]
        usual = float(np.nanmean(scores[max(drift - LOOK_BACK, (previous + drift) // 2) : drift]))
        level = task.performance(usual, usual)
        size = min(window, end - drift)
        means = scores[drift : end - (end - drift) % size].reshape(-1, size).mean(axis=1)
        means = task.performance(means, usual)
        worst = int(means[: max((deadline - drift) // size, 1)].argmin())
        good_windows = np.flatnonzero(means[worst:] >= RECOVERED * level)
        recovered = len(good_windows) > 0
        if not recovered:
            recovery = end - drift
        elif good_windows[0] == 0:  # even the worst window was good enough
            recovery = 0
        else:
            recovery = int(worst + good_windows[0]) * size
        delay = float(alarm - drift) if alarm < deadline else math.nan
        dip = max(float(level - means[worst]), 0.0)
        found.append(DriftResponse(drift, delay, dip, recovery, recovered, deadline - drift))
    return found

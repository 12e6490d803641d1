"""Drift detectors over a learner's errors: bits for classes, and from 0 to 1 for a quantity.

HDDM follows Frías-Blanco et al. 2015 in its one-sided form, with River's conventions.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from brstudy.errors import UserError, unknown
from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import fill
from brstudy.schema import Array, State
from brstudy.support.building import resolve
from brstudy.support.seeding import seeded_clone
from brstudy.support.settings import Count, Fraction

STABLE, WARNING, DRIFT = 0, 1, 2
_NEVER, _AVERAGES, _WEIGHTED, _PERIODIC = range(4)


@compiled
class Detector(NamedTuple):
    """Any of the bundled detectors. They are one type, so that a learner is compiled only once."""

    kind: int
    memory: Array  # all zero at the start and after a drift
    drift_confidence: float = 0.0
    warning_confidence: float = 0.0
    smoothing: float = 0.0
    period: int = 0

    def update(self, error: float) -> int:
        """Take one error, and return STABLE, WARNING or DRIFT."""
        signal = STABLE
        if self.kind == _AVERAGES:
            signal = _hddm_a(self, error)
        elif self.kind == _WEIGHTED:
            signal = _hddm_w(self, error)
        elif self.kind == _PERIODIC:
            self.memory[0] += 1
            signal = DRIFT if self.memory[0] == self.period else STABLE
        if signal == DRIFT:
            fill(self.memory, 0.0)
        return signal

    def state(self) -> State:
        return {"memory": self.memory}


def hddm_a(drift_confidence: Fraction = 0.001, warning_confidence: Fraction = 0.005) -> Detector:
    """Return HDDM-A, which compares the mean error before and after its best cut.

    A detector's `update(error)` takes one sample's error, and returns a constant of this module:
    `STABLE`, `WARNING` or `DRIFT`.

    Parameters
    ----------
    drift_confidence, warning_confidence
        The chance of each signal while nothing changes. Higher is more eager.

    Examples
    --------
    >>> detector = hddm_a()
    >>> [detector.update(t >= 100) for t in range(120)].index(DRIFT)
    103
    """
    return Detector(_AVERAGES, np.zeros(4), drift_confidence, warning_confidence)


def hddm_w(
    drift_confidence: Fraction = 0.001,
    warning_confidence: Fraction = 0.005,
    smoothing: Fraction = 0.05,
) -> Detector:
    """Return HDDM-W, which compares moving averages of the error.

    Parameters
    ----------
    drift_confidence, warning_confidence
        They mean the same as in `hddm_a`.
    smoothing
        The weight of the latest error in an average.

    Examples
    --------
    >>> detector = hddm_w()
    >>> [detector.update(t >= 100) for t in range(120)].index(DRIFT)
    113
    """
    return Detector(_WEIGHTED, np.zeros(7), drift_confidence, warning_confidence, smoothing)


def periodic(period: Count = 3000) -> Detector:
    """Return a detector that ignores the errors: a control for whether detection matters.

    Parameters
    ----------
    period
        The number of samples between two alarms.

    Examples
    --------
    >>> detector = periodic(3)
    >>> [detector.update(False) == DRIFT for _ in range(4)]
    [False, False, True, False]
    """
    return Detector(_PERIODIC, np.zeros(1), period=period)


def never() -> Detector:
    return Detector(_NEVER, np.zeros(1))


class RiverDetector:
    def __init__(self, detector: Any, seed: int = 0) -> None:
        from river.base import BinaryDriftDetector

        self.detector = seeded_clone(detector, seed)
        self.needs_bits = isinstance(detector, BinaryDriftDetector)

    def update(self, error: float) -> int:
        is_graded = isinstance(error, float) and not self.needs_bits
        self.detector.update(float(error) if is_graded else bool(error >= 0.5))
        if self.detector.drift_detected:
            return DRIFT
        return WARNING if getattr(self.detector, "warning_detected", False) else STABLE


NAMED: dict[str, Any] = {"hddm_a": hddm_a, "hddm_w": hddm_w, "periodic": periodic, "none": never}


def new_detector(choice: Any, seed: int = 0) -> Detector | RiverDetector:
    """Return a fresh detector from a name, a River class's path, or a detector to copy."""
    if choice is None or isinstance(choice, str):
        name = choice or "none"
        if name not in NAMED and not name.startswith("river.drift."):
            raise unknown("detector", name, [*NAMED, "river.drift.ADWIN"])
        build = NAMED.get(name) or resolve(name)
        choice = build()
    if isinstance(choice, Detector):
        return choice._replace(memory=np.zeros_like(choice.memory))
    if not hasattr(choice, "drift_detected"):
        raise UserError(f"model.detector={choice!r} is not a drift detector.")
    return RiverDetector(choice, seed)


@helper
def _hddm_a(detector: Detector, error: float) -> int:
    """Update HDDM-A's memory: the numbers of samples and errors, and n and the mean at the cut."""
    memory = detector.memory
    memory[0] += 1
    memory[1] += error
    n = memory[0]
    mean = memory[1] / n
    log_term = math.log(1 / detector.drift_confidence)  # of Hoeffding's bound
    bound = mean + math.sqrt(log_term / (2 * n))
    n_cut, mean_cut = memory[2], memory[3]
    if n_cut == 0 or bound <= mean_cut + math.sqrt(log_term / (2 * n_cut)):
        memory[2], memory[3] = n, mean
        return STABLE
    spread = (n - n_cut) / (2 * n * n_cut)
    if mean - mean_cut >= math.sqrt(spread * math.log(2 / detector.drift_confidence)):
        return DRIFT
    if mean - mean_cut >= math.sqrt(spread * math.log(2 / detector.warning_confidence)):
        return WARNING
    return STABLE


@helper
def _hddm_w(detector: Detector, error: float) -> int:
    """Update HDDM-W's memory.

    It holds the summaries of all errors, of those before the cut and of those after it, and then
    the bound on the error at the cut.
    """
    memory = detector.memory
    overall, before, after = memory[0:2], memory[2:4], memory[4:6]
    _smooth(overall, error, detector.smoothing)
    bound = overall[0] + math.sqrt(overall[1] * math.log(1 / detector.drift_confidence) / 2)
    if before[1] == 0 or bound < memory[6]:
        memory[6] = bound
        before[0], before[1] = overall[0], overall[1]
        fill(after, 0.0)
        return STABLE
    _smooth(after, error, detector.smoothing)
    rise = after[0] - before[0]
    spread = (before[1] + after[1]) / 2
    if rise > math.sqrt(spread * math.log(1 / detector.drift_confidence)):
        return DRIFT
    if rise > math.sqrt(spread * math.log(1 / detector.warning_confidence)):
        return WARNING
    return STABLE


@helper
def _smooth(summary: Array, error: float, rate: float) -> None:
    """Add an error to a summary.

    A summary is a moving average and its sum of squared weights, which is 0 while it is empty.
    """
    if summary[1] == 0:
        summary[0], summary[1] = error, 1.0
    summary[0] = rate * error + (1 - rate) * summary[0]
    summary[1] = rate**2 + (1 - rate) ** 2 * summary[1]

"""BR's switching rule (Liu, Wen and Liu), written once.

It is compiled when the engine, the detector and the rule are, and runs as plain Python otherwise.
It pauses wherever BR may leave RLS mode, so that a user's switch can decide that in Python.
The paper's M is `block_size`, m the length of `block_errors`, and e the stability constant.
The error of a quantity is scaled to lie from 0 to 1, so its mean takes the place of the error rate.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.kernels.labels import error_of
from brstudy.kernels.linalg import copy
from brstudy.learners.base import Event, EventKind
from brstudy.learners.detectors import DRIFT, STABLE
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, Schema, State
from brstudy.support.memory import require_memory

MODES = ("rls", "ogd")
RLS, OGD = 1, 2  # as saved models and traces number them
_WARNED, _DRIFTED, _TO_RLS = range(3)
_EVENTS = {
    _WARNED: (EventKind.WARNING, None),
    _DRIFTED: (EventKind.DRIFT, None),
    _TO_RLS: (EventKind.SWITCH, "rls"),
}
BUFFER = 1000  # samples kept for a refit, and outputs kept for calibration
MAX_FACTOR = 100.0


def switching_rule(
    engine: Any,
    detector: Any,
    rule: "Rule",
    steps: Steps,
    first_step: int,
    X: Array,
    told: Array,
    output: "RuleOutput",
) -> tuple[int, float]:
    """Take the steps from `first_step` on, until BR may leave RLS mode.

    Return the step after which it paused, and e there. After the last step, return NONE and NaN.
    """
    for step in range(first_step, len(steps.asks)):
        row, i = steps.asks[step], steps.tells[step]
        if i == NONE:
            engine.classify(X[row])
            output.store_scores(row, engine.scores, rule.mode[0])
            continue
        label = steps.labels[i]
        if rule.mode[0] == RLS:
            predicted = engine.rls_step(told[i:], label)
        else:
            predicted = engine.ogd_step(told[i], label)
        if row != NONE:
            output.store_scores(row, engine.scores, rule.mode[0])
        if predicted < 0:  # it has diverged, and all later scores will show that
            continue

        error = error_of(engine.scores, predicted, label)
        signal = detector.update(error)
        if signal == STABLE:
            rule.n_buffered[0] = 0
        else:
            rule.buffer(told[i], label)

        if signal == DRIFT:
            n = min(rule.n_buffered[0], BUFFER)
            engine.refit(rule.buffered_X[:n], rule.buffered_y[:n])
            output.store_event(i, _DRIFTED, float(n))
            if rule.mode[0] == OGD:
                output.store_event(i, _TO_RLS, 0.0)
            rule.mode[0] = RLS
            rule.n_buffered[0] = 0
            rule.n_settling[0] = 0
            continue
        if rule.n_buffered[0] == 1:
            output.store_event(i, _WARNED, 0.0)

        if rule.mode[0] == RLS:
            stability = rule.stability(engine.scores, label, error)
            if stability <= rule.delta:
                return step, float(stability)
    return NONE, math.nan


@compiled
class Rule(NamedTuple):
    """The rule's settings and memory."""

    delta: float
    block_size: int
    use_variance: bool
    calibrate: bool
    mode: Array
    n_settling: Array  # samples in RLS mode since the start or the last drift
    block_errors: Array  # the sum of the errors in each of the last m blocks
    recent_errors: Array  # each sample's error in those blocks; kept only for a user's switch
    n_buffered: Array  # samples since the warning began
    buffered_X: Array
    buffered_y: Array
    recent_scores: Array
    recent_labels: Array

    def buffer(self, x: Array, label: Any) -> None:
        slot = self.n_buffered[0] % BUFFER
        copy(self.buffered_X[slot], x, len(x))
        self.buffered_y[slot] = label
        self.n_buffered[0] += 1

    def stability(self, scores: Array, label: Any, error: Any) -> float:
        """Count one sample. Return e at a block's end once m blocks are whole, else infinity."""
        n = self.n_settling[0]
        n_blocks = len(self.block_errors)
        self.n_settling[0] += 1
        slot = n % len(self.recent_labels)
        copy(self.recent_scores[slot], scores, len(scores))
        self.recent_labels[slot] = label
        block, position = divmod(n, self.block_size)
        if position == 0:
            self.block_errors[block % n_blocks] = 0
        self.block_errors[block % n_blocks] += error
        if len(self.recent_errors):
            self.recent_errors[block % n_blocks, position] = error
        if position + 1 < self.block_size or block + 1 < n_blocks:
            return math.inf
        total = squares = 0  # whole numbers for classes, so that e = δ is not decided by rounding
        for errors in self.block_errors:
            total += errors
            squares += errors * errors
        variance = max(n_blocks * squares - total**2, 0) * 1e4 / (n_blocks * self.block_size) ** 2
        return variance if self.use_variance else math.sqrt(variance)

    def calibration(self) -> float:
        """Return the factor on recent outputs that minimises their cross-entropy, by bisection."""
        n, n_classes = self.recent_scores.shape
        smoothing = 1 / (n + 2)  # smoothed targets keep the factor finite when nothing was wrong
        low, high = 1.0, MAX_FACTOR
        for _ in range(16):
            factor = math.sqrt(low * high)
            slope = 0.0
            for i in range(n):
                scores = self.recent_scores[i]
                top = max(scores)
                mass = expected = total = 0.0
                for score in scores:
                    weight = math.exp(factor * (score - top))
                    mass += weight
                    expected += weight * score
                    total += score
                label_score = scores[self.recent_labels[i]]
                target = (1 - smoothing) * label_score + smoothing * total / n_classes
                slope += expected / mass - target
            if slope > 0:
                high = factor
            else:
                low = factor
        return math.sqrt(low * high)

    def state(self) -> State:
        return {
            "mode": self.mode,
            "n_settling": self.n_settling,
            "block_errors": self.block_errors,
            "n_buffered": self.n_buffered,
            "buffered_X": self.buffered_X,
            "buffered_y": self.buffered_y,
            "recent_scores": self.recent_scores,
            "recent_labels": self.recent_labels,
        }


def new_rule(
    schema: Schema, mode: str, delta: float, block_size: int, n_blocks: int, **options: bool
) -> Rule:
    n_recent = min(block_size * n_blocks, BUFFER)
    label_type = schema.target.label_type  # the errors have it too
    return Rule(
        delta=float(delta),
        block_size=int(block_size),
        mode=np.array([MODES.index(mode) + 1], np.int64),
        n_settling=np.zeros(1, np.int64),
        block_errors=np.zeros(n_blocks, label_type),
        recent_errors=np.zeros((0, block_size), np.float32 if schema.is_quantity else np.uint8),
        n_buffered=np.zeros(1, np.int64),
        buffered_X=np.zeros((BUFFER, schema.n_features), np.float32),
        buffered_y=np.zeros(BUFFER, label_type),
        recent_scores=np.zeros((n_recent, schema.n_scores)),
        recent_labels=np.zeros(n_recent, label_type),
        **options,
    )


def pausing_at_every_block(rule: Rule) -> Rule:
    """Return a rule that pauses at every block's end, for a user's switch in place of δ."""
    shape = len(rule.block_errors), rule.block_size
    require_memory(8 * math.prod(shape), "model.block_size or model.n_blocks")
    errors = np.zeros(shape, rule.recent_errors.dtype)
    return rule._replace(delta=sys.float_info.max, recent_errors=errors)


def errors_by_block(rule: Rule) -> Array:
    """Return the errors of the last m blocks, a row each, oldest first, at a block's end."""
    n_blocks = len(rule.recent_errors)
    oldest = rule.n_settling[0] // rule.block_size % n_blocks
    rows = rule.recent_errors[oldest:], rule.recent_errors[:oldest]
    return np.concatenate(rows, dtype=rule.block_errors.dtype)


@compiled
class RuleOutput(NamedTuple):
    """What one call of the rule produced."""

    scores: Array  # per row
    modes: Array  # per row: the mode that gave its scores
    events: Array  # per event: its label's position, its key in _EVENTS, and its value
    n_events: Array

    def store_scores(self, row: int, scores: Array, mode: int) -> None:
        copy(self.scores[row], scores, len(scores))
        self.modes[row] = mode

    def store_event(self, row: int, kind: int, value: float) -> None:
        event = self.events[self.n_events[0]]
        event[0], event[1], event[2] = row, kind, value
        self.n_events[0] += 1


def new_rule_output(n_rows: int, n_labels: int, n_scores: int) -> RuleOutput:
    return RuleOutput(
        scores=np.empty((n_rows, n_scores)),
        modes=np.empty(n_rows, np.uint8),
        events=np.empty((2 * n_labels, 3)),
        n_events=np.zeros(1, np.int64),
    )


def take_events(output: RuleOutput, first_sample: int) -> list[Event]:
    """Return the events since the last call, and remove them from `output`."""
    events = []
    for row, key, value in output.events[: output.n_events[0]].tolist():
        kind, mode = _EVENTS[int(key)]
        events.append(Event(first_sample + int(row), kind, value, mode))
    output.n_events[0] = 0
    return events

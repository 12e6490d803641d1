"""The one test-then-train loop."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numba.core.event import install_timer

from brstudy.evaluation.protocol import Protocol
from brstudy.learners.base import Event, EventKind, Learner
from brstudy.schema import Array
from brstudy.streams.base import Stream


@dataclass
class Trace:
    predictions: Array
    labels: Array
    modes: Array  # in which each sample was predicted: a place in `mode_names` from 1, or 0
    mode_names: tuple[str, ...]
    events: list[Event]  # at the sample after whose prediction they happened
    seconds: float
    cpu_seconds: float

    def samples_of(self, kind: EventKind) -> list[int]:
        return [event.sample for event in self.events if event.kind == kind]


def run_prequential(
    learner: Learner, stream: Stream, seed: int, protocol: Protocol, learn_all: bool = False
) -> Trace:
    """Predict every sample; learn sample t − `label_delay` just after predicting sample t.

    With `learn_all`, the labels still outstanding at the end are learnt too.
    """
    n, delay, n_classes = protocol.length(stream), protocol.label_delay, stream.schema.n_classes
    predictions, labels = np.zeros((2, n), np.min_scalar_type(n_classes))
    waiting, clock, start = np.zeros((0, stream.schema.n_features)), _Clock(), 0
    for X, y in stream.blocks(seed):
        X, stop = X[: n - start], min(start + len(y), n)
        labels[start:stop] = y[: len(X)]
        n_early = min(max(delay - start, 0), len(X))  # predicted before any label arrives
        n_due = len(X) - n_early
        due = labels[start + n_early - delay :][:n_due].astype(np.int64)
        rows = np.concatenate([waiting, X]) if delay else X
        with clock.running():
            if n_early:
                predictions[start : start + n_early] = _valid(
                    learner.predict(X[:n_early]), n_early, n_classes
                )
            if n_due and delay:
                predicted = learner.test_ahead_then_train(rows[:n_due], due, X[n_early:])
            elif n_due:
                predicted = learner.test_then_train(X, due)
        if n_due:
            predictions[start + n_early : stop] = _valid(predicted, n_due, n_classes)
        waiting, start = rows[n_due:], stop
        if start == n:
            break

    events = [event._replace(sample=event.sample + delay) for event in learner.events]
    if learn_all and len(waiting):
        learner.test_then_train(waiting, labels[-len(waiting) :].astype(np.int64))
    modes = _modes(learner, events, n)
    return Trace(
        predictions, labels, modes, learner.modes, events, clock.seconds, clock.cpu_seconds
    )


def _valid(predicted: Array, n: int, n_classes: int) -> Array:
    predicted = np.asarray(predicted)
    if predicted.shape != (n,) or (predicted.astype(np.int64) % n_classes != predicted).any():
        raise ValueError(f"the learner must return one class from 0 to {n_classes - 1} per row")
    return predicted


def _modes(learner: Learner, events: list[Event], n: int) -> Array:
    numbers = {name: number for number, name in enumerate((None, *learner.modes))}
    switches = [event for event in events if event.kind == EventKind.SWITCH]
    entered = [learner.initial_mode, *(event.mode for event in switches)]
    modes = np.array([numbers[name] for name in entered], np.uint8)
    return np.repeat(modes, np.diff([0, *(event.sample + 1 for event in switches), n]))


class _Clock:
    """Times the learner, less the time it waits for kernels to be compiled or loaded."""

    def __init__(self) -> None:
        self.seconds = self.cpu_seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        compiling: list[float] = []
        start, cpu_start = time.perf_counter(), time.thread_time()
        with install_timer("numba:compiler_lock", compiling.append):
            yield
        elapsed, cpu = time.perf_counter() - start, time.thread_time() - cpu_start
        learning = max(elapsed - sum(compiling), 1e-9)
        self.seconds += learning
        self.cpu_seconds += min(cpu, learning)

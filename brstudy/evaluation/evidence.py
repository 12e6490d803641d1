"""What the metrics are computed from. Every sample from `score_from` on counts."""

import math
from functools import cached_property

import numpy as np

from brstudy.evaluation.drifts import Response, responses
from brstudy.evaluation.prequential import Trace
from brstudy.evaluation.protocol import Protocol
from brstudy.evaluation.tally import CHUNK, Tally, kappa
from brstudy.learners.base import EventKind
from brstudy.learners.trivial import Majority, NoChange
from brstudy.schema import Array, Schema
from brstudy.streams.base import Stream

BASELINES = {"no_change": NoChange, "majority": Majority}


class Evidence:
    def __init__(self, trace: Trace, stream: Stream, protocol: Protocol) -> None:
        self.trace, self.stream, self.protocol = trace, stream, protocol
        self.scored = slice(protocol.score_from, None)
        self.tally = self._tally(trace.predictions)
        kinds = [event.kind for event in trace.events if event.sample >= protocol.score_from]
        self.n_drifts, self.n_switches = kinds.count(EventKind.DRIFT), kinds.count(EventKind.SWITCH)
        self.samples_per_second = len(trace.labels) / trace.seconds

    def baseline_accuracy(self, name: str) -> float:
        return self._baselines[name].accuracy()

    def kappa_temporal(self) -> float:
        return kappa(self.tally.accuracy(), self.baseline_accuracy("no_change"))

    def mode_shares(self) -> dict[str, float]:
        modes = self.trace.modes[self.scored]
        return {
            f"{name}_share": np.count_nonzero(modes == number) / len(modes)
            for number, name in enumerate(self.trace.mode_names, 1)
        }

    @cached_property
    def responses(self) -> list[Response] | None:
        """None where nobody knows the drifts."""
        drifts, trace = self.stream.drift_points, self.trace
        if drifts is None:
            return None
        correct, alarms = trace.predictions == trace.labels, trace.samples_of(EventKind.DRIFT)
        found = responses(correct, alarms, drifts, self.stream.drift_span, self.protocol.window)
        return [each for each in found if each.drift >= self.protocol.score_from]

    def mean_response(self, field: str) -> float | None:
        values = [getattr(each, field) for each in self.responses or []]
        values = [value for value in values if not math.isnan(value)]
        return float(np.mean(values)) if values else None

    def missed_drifts(self) -> int | None:
        return None if self.responses is None else len(self.responses) - self._n_detected()

    def false_alarms(self) -> int | None:
        return None if self.responses is None else self.n_drifts - self._n_detected()

    def _n_detected(self) -> int:
        return sum(not math.isnan(each.detection_delay) for each in self.responses or [])

    @cached_property
    def _baselines(self) -> dict[str, Tally]:
        labels, n_classes = self.trace.labels, self.stream.schema.n_classes
        return {
            name: self._tally(blind_predictions(name, labels, n_classes, self.protocol.label_delay))
            for name in BASELINES
        }

    def _tally(self, predictions: Array) -> Tally:
        n_classes = self.stream.schema.n_classes
        return Tally.of(self.trace.labels[self.scored], predictions[self.scored], n_classes)


def blind_predictions(name: str, labels: Array, n_classes: int, delay: int) -> Array:
    """A baseline reads no features, so late labels only shift its predictions."""
    baseline = BASELINES[name](Schema(0, n_classes))
    predictions = np.zeros(len(labels) + delay, labels.dtype)
    for start in range(0, len(labels), CHUNK):
        y = labels[start : start + CHUNK]
        predictions[start + delay :][: len(y)] = baseline.test_then_train(np.zeros((len(y), 0)), y)
    return predictions[: len(labels)]

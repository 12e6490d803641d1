"""What a run's metrics are computed from. Every sample from `score_from` on counts."""

import math
from functools import cached_property

import numpy as np

from brstudy.evaluation.baselines import Labels, yardstick
from brstudy.evaluation.drifts import Response, responses
from brstudy.evaluation.metrics import Part, PartScores
from brstudy.evaluation.pools import Pool
from brstudy.evaluation.trace import Trace
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.learners.base import EventKind, Learner
from brstudy.streams.base import Stream


class Evidence:
    trace: Trace
    learner: Learner
    n_samples: int
    n_drifts: int
    n_switches: int

    def __init__(
        self, trace: Trace, learner: Learner, stream: Stream, trainer: TrainerSettings, seed: int
    ) -> None:
        """The trace may end before the stream does."""
        self.learner, self.stream, self.window = learner, stream, trainer.window
        kept = None
        if not trainer.score_pending:
            kept = trainer.known_by_end(stream)[: len(trace.labels)]
        self.yardstick = yardstick(Labels.of(stream, trace.labels), trainer, seed, kept)
        self.trace = trace = self.yardstick.visible(trace)
        self.n_samples = len(trace.labels) - trace.first_scored
        kinds = [event.kind for event in trace.events if event.sample >= trace.first_scored]
        self.n_drifts, self.n_switches = kinds.count(EventKind.DRIFT), kinds.count(EventKind.SWITCH)

    @cached_property
    def scores(self) -> PartScores:
        return self.yardstick.scores(self.trace)

    @cached_property
    def pool(self) -> Pool:
        """Of all the scored samples."""
        scored = self.yardstick.parts[Part.ALL]
        return self.yardstick.scoring.pools(self.trace, scored, by_stretch=False)[0]

    def baseline_accuracy(self, name: str) -> float:
        return self.yardstick.baselines[name][Part.ALL]["accuracy"][0]

    def mode_shares(self) -> dict[str, float]:
        modes = self.trace.modes[self.trace.first_scored :]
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
        if (kept := self.yardstick.kept) is not None:  # the trace lacks the other samples
            before = np.cumsum(kept) - kept
            drifts = sorted({int(before[drift]) for drift in drifts if drift < len(kept)} - {0})
        correct, alarms = trace.predictions == trace.labels, trace.samples_of(EventKind.DRIFT)
        found = responses(correct, alarms, drifts, self.stream.drift_span, self.window)
        return [each for each in found if each.drift >= trace.first_scored]

    def mean_response(self, field: str) -> float | None:
        values = [getattr(each, field) for each in self.responses or []]
        return float(np.mean(values)) if values else None

    def detection_delay(self) -> float | None:
        """A missed drift counts for the whole time allowed, so that missing one never pays."""
        delays = [
            each.allowed_delay if math.isnan(each.detection_delay) else each.detection_delay
            for each in self.responses or []
        ]
        return float(np.mean(delays)) if delays and self.trace.has_all_alarms else None

    def n_alarms(self) -> int | None:
        return self.n_drifts if self.trace.has_all_alarms else None

    def missed_drifts(self) -> int | None:
        if self.responses is None or not self.trace.has_all_alarms:
            return None
        return len(self.responses) - self._n_detected()

    def false_alarms(self) -> int | None:
        if self.responses is None or not self.trace.has_all_alarms:
            return None
        return self.n_drifts - self._n_detected()

    def _n_detected(self) -> int:
        return sum(not math.isnan(each.detection_delay) for each in self.responses or [])

"""The baselines that every run is set against. They get its labels, just as late."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from brstudy.evaluation.metrics import BASELINES, Part, PartScores, pooled_scores
from brstudy.evaluation.pools import Scoring
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.protocol import Protocol
from brstudy.evaluation.trace import Trace
from brstudy.features.pipeline import Pipeline
from brstudy.learners.label_history import LabelHistory
from brstudy.learners.trivial import Majority, NoChange
from brstudy.schema import Array, Rows, Schema
from brstudy.streams.base import Batch, Stream, Timeline

_CLASSES = dict(zip(BASELINES, (NoChange, Majority, LabelHistory), strict=True))
_CELLS = 2**16  # per batch
_MAX_REMEMBERED = 16


class Labels(Stream):
    """A stream's samples without their features."""

    def __init__(
        self,
        labels: Array,
        n_classes: int,
        recorded: bool,
        timeline: Timeline | None = None,
        positive_class: int = 1,
    ) -> None:
        self.labels, self.n_samples, self.recorded = labels, len(labels), recorded
        self._n_classes, self._timeline, self.positive_class = n_classes, timeline, positive_class

    @classmethod
    def of(cls, stream: Stream, labels: Array) -> "Labels":
        return cls(
            labels,
            stream.schema.n_classes,
            stream.recorded,
            stream.timeline(),
            stream.positive_class,
        )

    @property
    def schema(self) -> Schema:
        return Schema(0, self._n_classes, has_clock=self._timeline is not None)

    def timeline(self) -> Timeline | None:
        return self._timeline

    def blocks(self, seed: int) -> Iterator[tuple[Array, Array]]:
        yield np.zeros((self.n_samples, 0)), self.labels

    def batches(self, seed: int) -> Iterator[Batch]:
        size, timeline = max(_CELLS // self._n_classes, 256), self._timeline
        for start in range(0, self.n_samples, size):
            samples = slice(start, min(start + size, self.n_samples))
            labels = self.labels[samples].astype(np.int64)
            rows, label_times = Rows.plain(np.zeros((len(labels), 0))), None
            if timeline:
                rows = rows._replace(times=timeline.times[samples])
                label_times = (
                    None if timeline.label_times is None else timeline.label_times[samples]
                )
            yield Batch(rows, labels, label_times)

    def fingerprint(self) -> tuple[object, ...]:
        hashes = hashlib.sha1(self.labels.data, usedforsecurity=False)
        times, label_times, simultaneous = self._timeline or (None, None, False)
        for array in (times, label_times):
            hashes.update(b"" if array is None else array.tobytes())
        return hashes.digest(), simultaneous, self._n_classes, self.recorded, self.positive_class


@dataclass
class Yardstick:
    """Scores any learner's trace of one stream, and holds the baselines' scores."""

    scoring: Scoring
    kept: Array | None  # the samples whose labels may be seen; None for all
    parts: dict[Part, range]
    by_stretch: bool
    baselines: dict[str, PartScores]

    def visible(self, trace: Trace) -> Trace:
        return trace if self.kept is None else trace.only(self.kept)

    def scores(self, trace: Trace) -> PartScores:
        """Of a `visible` trace."""
        return {
            part: pooled_scores(
                self.scoring.pools(trace, samples, self.by_stretch and part != Part.CHOICE)
            )
            for part, samples in self.parts.items()
        }


_remembered: OrderedDict[object, Yardstick] = OrderedDict()


def yardstick(labels: Labels, protocol: Protocol, seed: int = 0) -> Yardstick:
    """A study's runs mostly share their labels, so a worker remembers the latest."""
    seed = seed if protocol.label_share < 1 else 0  # it only chooses the labels that come
    key = labels.fingerprint(), protocol, seed
    if key not in _remembered:
        _remembered[key] = _new_yardstick(labels, protocol, seed)
        if len(_remembered) > _MAX_REMEMBERED:
            _remembered.popitem(last=False)
    return _remembered[key]


def _new_yardstick(labels: Labels, protocol: Protocol, seed: int) -> Yardstick:
    kept = None if protocol.score_pending else protocol.known_by_end(labels)

    def run(name: str) -> Trace:
        trace = run_prequential(Pipeline.of(_CLASSES[name], labels.schema), labels, seed, protocol)
        return trace if kept is None else trace.only(kept)

    no_change = run("no_change")
    scored = range(no_change.first_scored, len(no_change.labels))
    parts = {Part.ALL: scored}
    if protocol.check_from and protocol.check_from < scored.stop:
        parts[Part.CHOICE] = range(scored.start, protocol.check_from)
        parts[Part.CHECK] = range(protocol.check_from, scored.stop)

    no_change_hits = no_change.predictions == no_change.labels
    scoring = Scoring(labels.schema.n_classes, labels.positive_class, no_change_hits)
    is_final = protocol.score_pending  # a tuning run is given no interval
    found = Yardstick(scoring, kept, parts, is_final and (labels.recorded or len(parts) > 1), {})
    for name in BASELINES:
        found.baselines[name] = found.scores(no_change if name == "no_change" else run(name))
    return found

"""The baselines that every run is set against. They get its labels, just as late."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from brstudy.evaluation.metrics import BASELINES, Part, PartScores, pooled_scores
from brstudy.evaluation.pools import Scoring
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trace import Trace
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.learners.label_history import LabelHistory
from brstudy.learners.trivial import Majority, NoChange
from brstudy.schema import Array, Rows, Schema
from brstudy.streams.base import Batch, Stream, Timeline

_CLASSES = dict(zip(BASELINES, (NoChange, Majority, LabelHistory), strict=True))
_CELLS = 2**16  # per batch
_MAX_REMEMBERED = 32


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


class Yardstick:
    """Scores any learner's trace of one stream, and holds the baselines' scores.

    `kept` marks the samples whose labels may be seen, if not all may.
    """

    def __init__(
        self, labels: Labels, trainer: TrainerSettings, seed: int, kept: Array | None
    ) -> None:
        self.labels, self.trainer, self.seed, self.kept = labels, trainer, seed, kept
        no_change = self._run("no_change")
        scored = range(no_change.first_scored, len(no_change.labels))
        self.parts = {Part.ALL: scored}
        if trainer.check_from and trainer.check_from < scored.stop:
            self.parts[Part.CHOICE] = range(scored.start, trainer.check_from)
            self.parts[Part.CHECK] = range(trainer.check_from, scored.stop)
        self.by_stretch = labels.recorded or len(self.parts) > 1
        no_change_hits = no_change.predictions == no_change.labels
        self.scoring = Scoring(labels.schema.n_classes, labels.positive_class, no_change_hits)

    @cached_property
    def baselines(self) -> dict[str, PartScores]:
        return {name: self.scores(self._run(name)) for name in BASELINES}

    def visible(self, trace: Trace) -> Trace:
        return trace if self.kept is None else trace.only(self.kept)

    def scores(self, trace: Trace) -> PartScores:
        """Of a `visible` trace."""
        return {
            part: pooled_scores(self.scoring.pools(trace, samples, self.by_stretch))
            for part, samples in self.parts.items()
        }

    def _run(self, name: str) -> Trace:
        pipeline = Pipeline.of(_CLASSES[name], self.labels.schema)
        return self.visible(run_prequential(pipeline, self.labels, self.seed, self.trainer))


_remembered: OrderedDict[object, Yardstick] = OrderedDict()


def yardstick(
    labels: Labels, trainer: TrainerSettings, seed: int = 0, kept: Array | None = None
) -> Yardstick:
    """A study's runs mostly share their labels, so a worker remembers the latest."""
    seed = seed if trainer.label_share < 1 else 0  # it only chooses the labels that come
    key = labels.fingerprint(), trainer, seed, None if kept is None else kept.tobytes()
    if key not in _remembered:
        _remembered[key] = Yardstick(labels, trainer, seed, kept)
        if len(_remembered) > _MAX_REMEMBERED:
            _remembered.popitem(last=False)
    _remembered.move_to_end(key)
    return _remembered[key]

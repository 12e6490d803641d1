"""The one test-then-train loop."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from brstudy.errors import UserError
from brstudy.evaluation.arrivals import Arrivals
from brstudy.evaluation.curves import RecordedMeans
from brstudy.evaluation.stopwatch import Stopwatch
from brstudy.evaluation.trace import Trace, room_for_probabilities
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.learners.base import Event, EventKind, Learner
from brstudy.learners.steps import Steps
from brstudy.schema import NO_LABEL, Array, Target
from brstudy.streams.base import Batch, Stream


def run_prequential(
    pipeline: Pipeline, stream: Stream, seed: int, trainer: TrainerSettings, learn_all: bool = False
) -> Trace:
    """Predict every row, and learn each label when it comes. A sample is a row with a label.

    With `learn_all`, the labels that come after the last row are learnt too.
    """
    return Prequential(pipeline, stream, seed, trainer).finish(learn_all)


class Prequential:
    """A run that can pause."""

    def __init__(
        self, pipeline: Pipeline, stream: Stream, seed: int, trainer: TrainerSettings
    ) -> None:
        self.pipeline, self.stream, self.seed, self.trainer = pipeline, stream, seed, trainer
        self.length, self.n_classes = trainer.length(stream), stream.schema.n_classes
        kind = np.min_scalar_type(self.n_classes)
        self.predictions, self.labels = np.zeros((2, self.length), kind)
        self.probabilities = room_for_probabilities(self.n_classes, self.length)
        self.arrivals = Arrivals(trainer, stream.timeline(), seed)
        self.recorded = RecordedMeans(self.length, trainer.window)
        self.stopwatch, self.events = Stopwatch(), list[Event]()
        self.n_samples = self.n_learnt = 0
        self._batches: Iterator[Batch] = iter(stream.batches(seed))

    def advance(self, stop: int) -> None:
        """Until so many samples are predicted. Those that a stream lacks are not made up."""
        while self.n_samples < stop and (batch := next(self._batches, None)):
            batch = _checked(batch, self.stream.schema.target)
            counts = self.n_samples + np.cumsum(batch.labels != NO_LABEL)
            n_rows = int(np.searchsorted(counts, stop)) + 1
            if n_rows < len(counts):
                self._batches = chain([batch.take(slice(n_rows, None))], self._batches)
            if len(counts):
                self._run(batch.take(slice(n_rows)))

    def finish(self, learn_all: bool = False) -> Trace:
        self.advance(self.length)
        if self.n_samples <= self.trainer.score_from:
            raise UserError(
                f"The stream ended after {self.n_samples:,} of its {self.length:,} samples, and "
                "none is scored."
            )
        if learn_all:
            slots, last_labels = self.arrivals.rest()
            self.pipeline.tell(slots, last_labels)
            self.n_learnt += len(slots)
        return self.trace()

    def trace(self) -> Trace:
        """So far."""
        n, learner = self.n_samples, self.pipeline.learner
        return Trace(
            predictions=self.predictions[:n],
            labels=self.labels[:n],
            probabilities=self.probabilities[:, :n],
            modes=_modes(learner, self.events, n),
            mode_names=learner.mode_names,
            events=list(self.events),
            first_scored=self.trainer.score_from,
            n_learnt=self.n_learnt,
            samples_per_second=n / self.stopwatch.seconds,
            cpu_seconds=self.stopwatch.cpu_seconds,
            has_all_alarms=learner.reports_alarms or bool(self.events),
            recorded=self.recorded.series(),
        )

    def _run(self, batch: Batch) -> None:
        pipeline, steps = self.pipeline, self.arrivals.steps(batch)
        with self.stopwatch.running():
            predicted = pipeline.run(steps, pipeline.checked(batch.rows))
        labelled = batch.labels != NO_LABEL
        samples = slice(self.n_samples, self.n_samples + int(labelled.sum()))
        self.labels[samples] = batch.labels[labelled]
        self.predictions[samples] = predicted.labels[labelled]
        self.probabilities[:, samples] = predicted.probabilities[labelled].T
        place = partial(_placed, self.n_learnt, steps, labelled, samples.start)
        if (new := pipeline.take_events()) and len(steps.labels):
            places = place([event.sample for event in new]).tolist()
            self.events += [each._replace(sample=at) for each, at in zip(new, places, strict=True)]
        for name, (counts, values) in pipeline.learner.take_records().items():
            self.recorded.add(name, place(counts), values)
        self.n_samples = samples.stop
        self.n_learnt += len(steps.labels)


def _checked(batch: Batch, target: Target) -> Batch:
    n_rows, shape = len(batch.rows.features), batch.labels.shape
    if shape != (n_rows,):
        raise UserError(f"The stream gave {n_rows:,} rows with labels of shape {shape}.")
    try:
        return batch._replace(labels=target.checked(batch.labels, allow_unknown=True))
    except ValueError as error:
        raise UserError(f"The stream's labels cannot be used. {error}") from None


def _placed(n_learnt: int, steps: Steps, labelled: Array, start: int, counts: list[int]) -> Array:
    """A learner counts the labels that it has learnt; a trace counts the samples predicted."""
    if not len(steps.labels):
        return np.full(len(counts), max(start - 1, 0))
    latest = start - 1 + np.concatenate([[0], np.cumsum(labelled)])[steps.rows_before()]
    positions = np.clip(np.array(counts) - n_learnt, 0, len(latest) - 1)
    return np.maximum(latest[positions], 0)


def _modes(learner: Learner, events: list[Event], n: int) -> Array:
    numbers = {name: number for number, name in enumerate((None, *learner.mode_names))}
    switches = [event for event in events if event.kind == EventKind.SWITCH]
    entered = [learner.initial_mode, *(event.mode for event in switches)]
    modes = np.array([numbers[name] for name in entered], np.uint8)
    return np.repeat(modes, np.diff([0, *(event.sample + 1 for event in switches), n]))

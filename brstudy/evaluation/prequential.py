"""The one test-then-train loop."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain

import numpy as np

from brstudy.errors import UserError
from brstudy.evaluation.arrivals import Arrivals
from brstudy.evaluation.curves import RecordedMeans
from brstudy.evaluation.horizons import HorizonTrials
from brstudy.evaluation.importance import ColumnProbes
from brstudy.evaluation.stopwatch import Stopwatch
from brstudy.evaluation.trace import Outputs, Trace
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.features.waiting import PendingLabels
from brstudy.learners.base import Event, EventKind, Learner
from brstudy.learners.steps import Steps
from brstudy.schema import Array
from brstudy.streams.base import Batch, Stream


def run_prequential(
    pipeline: Pipeline, stream: Stream, seed: int, trainer: TrainerSettings, learn_all: bool = False
) -> Trace:
    """Predict every row, and learn each label when it comes. A sample is a row with a label.

    With `learn_all`, the labels that come after the last row are learnt too.
    """
    return Prequential(pipeline, stream, seed, trainer).finish(learn_all)


class Prequential:
    """A prequential run that can pause, so that it can be scored at a rung.

    With `may_be_saved`, it also measures what only a saved model needs. With `probes_columns`, it
    measures which columns matter.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        stream: Stream,
        seed: int,
        trainer: TrainerSettings,
        may_be_saved: bool = False,
        probes_columns: bool = False,
    ) -> None:
        self.pipeline = pipeline
        self.stream = stream
        self.seed = seed
        self.trainer = trainer
        self.length = trainer.length(stream)
        self.target = pipeline.schema.target
        self.predictions = np.zeros(self.length, self.target.trace_type)
        self.labels = np.zeros_like(self.predictions)
        self.outputs = Outputs(self.target.n_outputs, self.length, self.target.output_type)
        self.arrivals = Arrivals(trainer, self.target, stream.timeline(), seed)
        self.recorded = RecordedMeans(self.length, trainer.window)
        self.stopwatch = Stopwatch()
        self.held_back: PendingLabels | None = None  # they count as learnt
        self.events: list[Event] = []
        self.n_samples = self.n_learnt = self.n_blind = 0
        self._batches: Iterator[Batch] = iter(stream.batches(seed))
        self._horizons = HorizonTrials.of(pipeline, stream, seed, trainer) if may_be_saved else None
        self.probes: ColumnProbes | None = None
        if probes_columns:
            encoder = stream.encoder()
            self.probes = ColumnProbes(pipeline, encoder, self.length, self.stopwatch.paused)

    def advance(self, stop: int) -> None:
        """Go on until so many samples are predicted, or the stream ends."""
        for_horizons = self._horizons.pauses_before(stop) if self._horizons else []
        for_probes = self.probes.pauses_before(stop) if self.probes else []
        for pause in sorted({*for_horizons, *for_probes}):
            self._advance(pause)
            if self._horizons and pause in for_horizons:
                self._horizons.predict_ahead(pause)
        self._advance(stop)

    def _advance(self, stop: int) -> None:
        while self.n_samples < stop:
            batch = next(self._batches, None)
            if not batch:
                break
            batch = _checked(batch, self.stream)
            counts = self.n_samples + np.cumsum(self.target.is_known(batch.labels))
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
        if self.n_blind == self.n_samples:
            raise UserError("No label came before the last sample, so none is scored.")
        if learn_all:
            self._learn_rest()
            if self._horizons:
                self._horizons.finish()
        return self.trace()

    def trace(self) -> Trace:
        """Return the trace of the samples so far."""
        n = self.n_samples
        learner = self.pipeline.learner
        return Trace(
            predictions=self.predictions[:n],
            labels=self.labels[:n],
            outputs=self.outputs,
            modes=_modes(learner, self.events, n),
            mode_names=learner.mode_names,
            events=list(self.events),
            first_scored=max(self.trainer.score_from, self.n_blind),
            n_learnt=self.n_learnt,
            samples_per_second=n / self.stopwatch.seconds,
            cpu_seconds=self.stopwatch.cpu_seconds,
            has_all_alarms=learner.reports_alarms or bool(self.events),
            recorded=self.recorded.series(n),
        )

    def _learn_rest(self) -> None:
        """Learn the labels that come after the last row, or leave them to the saved model.

        That is for a quantity's history, to which it matters how old the last label is.
        """
        rest = self.arrivals.rest()
        made = self.pipeline.maker.schema
        n_now = len(rest.due)
        if made.is_quantity and made.n_past and self.stream.encoder().clock:
            n_now = int(np.count_nonzero(rest.due == -np.inf))
        self.pipeline.tell(rest.slots[:n_now].copy(), rest.labels[:n_now].copy())
        self.n_learnt += len(rest.due)
        if n_now < len(rest.due):
            self.held_back = rest.take(slice(n_now, None))

    def _run(self, batch: Batch) -> None:
        pipeline = self.pipeline
        steps = self.arrivals.steps(batch)
        rows = pipeline.checked(batch.rows)
        probing: AbstractContextManager[None] = nullcontext()
        if self.probes:
            probing = self.probes.watching(rows, batch.labels, self.n_samples, self.n_learnt > 0)
        with probing, self.stopwatch.running():
            predicted = pipeline.run(steps, rows)
        labelled = self.target.is_known(batch.labels)
        samples = slice(self.n_samples, self.n_samples + int(labelled.sum()))
        if self.n_learnt == 0 and not self.target.scores_blind_guesses:
            is_blind = steps.labels_before() == 0
            predicted.labels[is_blind] = predicted.outputs[is_blind] = np.nan
            self.n_blind += int(np.count_nonzero(is_blind & labelled))
        self.labels[samples] = batch.labels[labelled]
        self.predictions[samples] = predicted.labels[labelled]
        self.outputs.write(samples.start, predicted.outputs[labelled])
        place = partial(_placed, self.n_learnt, steps, labelled, samples.start)
        new = pipeline.take_events()
        if new and len(steps.labels):
            places = place([event.sample for event in new]).tolist()
            self.events += [each._replace(sample=at) for each, at in zip(new, places, strict=True)]
        for name, (counts, values) in pipeline.learner.take_records().items():
            self.recorded.add(name, place(counts), values)
        self.n_samples = samples.stop
        self.n_learnt += len(steps.labels)


def _checked(batch: Batch, stream: Stream) -> Batch:
    n_rows = len(batch.rows.features)
    shape = batch.labels.shape
    if shape != (n_rows,):
        raise UserError(f"The stream gave {n_rows:,} rows with labels of shape {shape}.")
    return batch._replace(labels=stream.checked_labels(batch.labels, allow_unknown=True))


def _placed(n_learnt: int, steps: Steps, labelled: Array, start: int, counts: list[int]) -> Array:
    """Turn a learner's counts of the labels that it has learnt into samples of the trace."""
    if not len(steps.labels):
        return np.full(len(counts), max(start - 1, 0))
    latest = start - 1 + np.concatenate([[0], np.cumsum(labelled)])[steps.rows_before()]
    positions = np.clip(np.array(counts) - n_learnt, 0, len(latest) - 1)
    return np.maximum(latest[positions], 0)


def _modes(learner: Learner, events: list[Event], n: int) -> Array:
    if not learner.mode_names:
        return np.broadcast_to(np.uint8(0), n)  # it takes no memory
    numbers = {name: number for number, name in enumerate((None, *learner.mode_names))}
    switches = [event for event in events if event.kind == EventKind.SWITCH]
    entered = [learner.initial_mode, *(event.mode for event in switches)]
    modes = np.array([numbers[name] for name in entered], np.uint8)
    return np.repeat(modes, np.diff([0, *(event.sample + 1 for event in switches), n]))

"""The one test-then-train loop."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from brstudy.errors import UserError
from brstudy.evaluation.arrivals import Arrivals
from brstudy.evaluation.curves import RecordedMeans
from brstudy.evaluation.protocol import Protocol
from brstudy.evaluation.stopwatch import Stopwatch
from brstudy.evaluation.trace import Trace, room_for_probabilities
from brstudy.features.pipeline import Pipeline
from brstudy.learners.base import Event, EventKind, Learner
from brstudy.learners.steps import Steps
from brstudy.schema import NO_LABEL, Array
from brstudy.streams.base import Batch, Stream


def run_prequential(
    pipeline: Pipeline, stream: Stream, seed: int, protocol: Protocol, learn_all: bool = False
) -> Trace:
    """Predict every row, and learn each label when it comes. A sample is a row with a label.

    With `learn_all`, the labels that come after the last row are learnt too.
    """
    n, n_classes = protocol.length(stream), stream.schema.n_classes
    predictions, labels = np.zeros((2, n), np.min_scalar_type(n_classes))
    probabilities = room_for_probabilities(n_classes, n)
    arrivals = Arrivals(protocol, stream.timeline(), seed)
    recorded = RecordedMeans(n, protocol.window)
    clock, events, start, n_learnt = Stopwatch(), [], 0, 0

    for batch in _batches(stream, seed, n):
        steps = arrivals.steps(batch)
        with clock.running():
            cast = pipeline.run(steps, pipeline.checked(batch.rows))
        labelled = batch.labels != NO_LABEL
        samples = slice(start, start + int(labelled.sum()))
        labels[samples], predictions[samples] = batch.labels[labelled], cast.predictions[labelled]
        probabilities[:, samples] = cast.probabilities[labelled].T
        place = partial(_placed, n_learnt, steps, labelled, start)
        if (new := pipeline.take_events()) and len(steps.labels):
            places = place([event.sample for event in new]).tolist()
            events += [event._replace(sample=at) for event, at in zip(new, places, strict=True)]
        for name, (counts, values) in pipeline.learner.take_records().items():
            recorded.add(name, place(counts), values)
        start, n_learnt = samples.stop, n_learnt + len(steps.labels)

    if start <= protocol.score_from:
        raise UserError(
            f"The stream ended after {start:,} of its {n:,} samples, and none is scored."
        )
    if learn_all:
        slots, last_labels = arrivals.rest()
        pipeline.tell(slots, last_labels)
        n_learnt += len(slots)
    return Trace(
        predictions=predictions[:start],
        labels=labels[:start],
        probabilities=probabilities[:, :start],
        modes=_modes(pipeline.learner, events, start),
        mode_names=pipeline.learner.mode_names,
        events=events,
        first_scored=protocol.score_from,
        n_learnt=n_learnt,
        samples_per_second=start / clock.seconds,
        cpu_seconds=clock.cpu_seconds,
        has_all_alarms=pipeline.learner.reports_alarms or bool(events),
        recorded=recorded.series(),
    )


def _batches(stream: Stream, seed: int, n_samples: int) -> Iterator[Batch]:
    """Up to the last sample. Those that a stream declared but does not yield are not made up."""
    for batch in stream.batches(seed):
        _check(batch, stream.schema.n_classes)
        counts = np.cumsum(batch.labels != NO_LABEL)
        if len(counts) == 0:
            continue
        if counts[-1] >= n_samples:
            yield batch.head(int(np.searchsorted(counts, n_samples)) + 1)
            return
        n_samples -= int(counts[-1])
        yield batch


def _check(batch: Batch, n_classes: int) -> None:
    n_rows, labels = len(batch.rows.features), batch.labels
    if labels.shape != (n_rows,):
        raise UserError(f"The stream gave {n_rows:,} rows with labels of shape {labels.shape}.")
    if n_rows and not NO_LABEL <= labels.min() <= labels.max() < n_classes:
        raise UserError(f"The stream's labels must lie between 0 and {n_classes - 1}.")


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

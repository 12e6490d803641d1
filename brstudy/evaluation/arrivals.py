"""When each label comes.

A row is predicted at its time, and its label serves every row whose time is later than the
label's. A delay of d samples is the same rule on a clock that counts samples, on which a label
also waits for the last sample that shares its row's time.
"""

import numpy as np

from brstudy.evaluation.protocol import Protocol
from brstudy.features.waiting import Slots
from brstudy.learners.steps import Steps
from brstudy.schema import NO_LABEL, Array
from brstudy.streams.base import Batch, Timeline

_PENDING = np.dtype([("due", float), ("slot", np.int64), ("label", np.int64)])


class Arrivals:
    """Turns one batch after another into steps."""

    def __init__(self, protocol: Protocol, timeline: Timeline | None = None) -> None:
        self.delay, self.seconds = protocol.label_delay, protocol.delay_seconds
        self.slots, self.pending = Slots(), np.zeros(0, _PENDING)
        self.n_samples, self.now = 0, -np.inf
        self.ties = timeline if timeline and timeline.simultaneous else None

    def steps(self, batch: Batch) -> Steps:
        labelled = batch.labels != NO_LABEL
        by_clock = batch.label_times is not None or self.seconds is not None
        if not by_clock and self.delay == 0 and not self.ties and labelled.all():
            self.n_samples += len(labelled)
            return Steps.prompt(batch.labels)

        times, due = self._on_the_clock(batch) if by_clock else self._in_samples(labelled)
        slots, will_come = self.slots.take(len(times)), labelled & (due < np.inf)
        new = np.empty(np.count_nonzero(will_come), _PENDING)
        new["due"], new["slot"], new["label"] = (
            due[will_come],
            slots[will_come],
            batch.labels[will_come],
        )
        pending = np.concatenate([self.pending, new])
        # The next batch may start at the same time, but not with the same sample.
        is_due = pending["due"] < times[-1] if by_clock else pending["due"] <= times[-1]
        self.pending, told = pending[~is_due], _by_time(pending[is_due])

        self.slots.free(np.concatenate([told["slot"], slots[~will_come]]).tolist())
        after = np.searchsorted(times, told["due"], side="right")
        return Steps.mixed(slots, told["slot"].copy(), told["label"].copy(), after)

    def rest(self) -> tuple[Array, Array]:
        """The slots and the labels that come after the last row."""
        told, self.pending = _by_time(self.pending), self.pending[:0]
        return told["slot"].copy(), told["label"].copy()

    def _on_the_clock(self, batch: Batch) -> tuple[Array, Array]:
        """Time never runs back: a gap, or a row out of order, takes the latest time so far."""
        times = np.fmax.accumulate(np.concatenate([[self.now], batch.rows.times]))[1:]
        self.now = times[-1]
        if batch.label_times is None:
            return times, times + self.seconds
        return times, np.maximum(batch.label_times, times)

    def _in_samples(self, labelled: Array) -> tuple[Array, Array]:
        """A row without a label stands between two samples."""
        times = self.n_samples + np.cumsum(labelled) - np.where(labelled, 1, 0.5)
        due, samples = times + self.delay, slice(self.n_samples, self.n_samples + labelled.sum())
        if self.ties:
            last_of_its_time = self.ties.later_than(self.ties.times[samples]) - 1
            due[labelled] = np.maximum(due[labelled], last_of_its_time)
        self.n_samples = int(samples.stop)
        return times, due


def _by_time(pending: Array) -> Array:
    return pending[np.argsort(pending["due"], kind="stable")]

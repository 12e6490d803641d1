"""When each label comes.

A row is predicted at its time, and its label serves every row whose time is later than the
label's. A delay of d samples is the same rule on a clock that counts samples, on which a label
also waits for the last sample that shares its row's time.
"""

import math

import numpy as np

from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.waiting import PendingLabels, Slots
from brstudy.learners.steps import Steps
from brstudy.schema import Array, Target
from brstudy.streams.base import Batch, Timeline

_DRAWN_TOGETHER = 1000
_LABELS_SEED = 3  # keeps this source of randomness apart from a stream's and a learner's


class Arrivals:
    """Turns one batch after another into steps."""

    def __init__(
        self,
        trainer: TrainerSettings,
        target: Target,
        timeline: Timeline | None = None,
        seed: int = 0,
    ) -> None:
        self.target = target
        self.seed = seed
        self.share = trainer.label_share
        self.delay = trainer.label_delay
        self.seconds = trainer.delay_seconds
        self.slots = Slots()
        fields = [("due", float), ("slot", np.int64), ("label", target.label_type)]
        self.pending = np.zeros(0, fields)
        self.n_samples = 0
        self.now = -np.inf
        self.timeline = timeline
        self.ties = timeline if timeline and timeline.simultaneous else None

    def steps(self, batch: Batch) -> Steps:
        labelled = self.target.is_known(batch.labels)
        by_clock = batch.label_times is not None or self.seconds is not None
        samples = slice(self.n_samples, self.n_samples + int(labelled.sum()))
        self.n_samples = samples.stop
        given = labelled.copy()
        if self.share < 1:
            given[labelled] = labels_given(samples, self.share, self.seed)
        if not by_clock and self.delay == 0 and not self.ties and given.all():
            return Steps.prompt(batch.labels)

        times, due = self._on_the_clock(batch) if by_clock else self._in_samples(labelled, samples)
        slots = self.slots.take(len(times))
        will_come = given & (due < np.inf)
        new = np.empty(np.count_nonzero(will_come), self.pending.dtype)
        new["due"] = due[will_come]
        new["slot"] = slots[will_come]
        new["label"] = batch.labels[will_come]
        pending = np.concatenate([self.pending, new])
        # The next batch may start at the same time, but not with the same sample.
        is_due = pending["due"] < times[-1] if by_clock else pending["due"] <= times[-1]
        self.pending = pending[~is_due]
        told = _by_time(pending[is_due])

        self.slots.free(np.concatenate([told["slot"], slots[~will_come]]).tolist())
        after = np.searchsorted(times, told["due"], side="right")
        return Steps.mixed(slots, told["slot"].copy(), told["label"].copy(), after)

    def rest(self) -> PendingLabels:
        """Take the labels that come after the last row. Without a clock, they count as due."""
        told = _by_time(self.pending)
        self.pending = self.pending[:0]
        return PendingLabels(self._on_the_rows_clock(told["due"]), told["slot"], told["label"])

    def _on_the_rows_clock(self, due: Array) -> Array:
        """Return these times as the rows have them, or -inf where no later row has to wait."""
        if self.now > -np.inf:
            return np.where(due > self.now, due, -np.inf)
        times = self.timeline.times[: self.n_samples] if self.timeline else np.zeros(0)
        times = times[np.isfinite(times)]
        if len(times) < 2:
            return np.full(len(due), -np.inf)
        pace = (times[-1] - times[0]) / (len(times) - 1)  # which later rows are taken to keep
        n_later = due - (self.n_samples - 1)
        return np.where(n_later > 0, times[-1] + (n_later + 0.5) * pace, -np.inf)

    def _on_the_clock(self, batch: Batch) -> tuple[Array, Array]:
        """Return the times of the rows and of their labels.

        Time never runs back: a gap, or a row out of order, takes the latest time so far.
        """
        times = np.fmax.accumulate(np.concatenate([[self.now], batch.rows.times]))[1:]
        self.now = times[-1]
        if batch.label_times is None:
            return times, times + self.seconds
        return times, np.maximum(batch.label_times, times)

    def _in_samples(self, labelled: Array, samples: slice) -> tuple[Array, Array]:
        """Return the same times, counted in samples. An unlabelled row stands between two."""
        times = samples.start + np.cumsum(labelled) - np.where(labelled, 1, 0.5)
        due = times + self.delay
        if self.ties:
            last_of_its_time = self.ties.first_after(self.ties.times[samples]) - 1
            due[labelled] = np.maximum(due[labelled], last_of_its_time)
        return times, due


def labels_given(samples: slice, share: float, seed: int) -> Array:
    """Tell for each sample whether its label ever comes. Each thousand get their share, at random.

    For one seed, every learner gets the same labels, and a shorter stream gets the first of them.
    """
    first = samples.start // _DRAWN_TOGETHER
    flags = [np.zeros(0, bool)]
    for number in range(first, math.ceil(samples.stop / _DRAWN_TOGETHER)):
        n_before = round(number * _DRAWN_TOGETHER * share)
        n_after = round((number + 1) * _DRAWN_TOGETHER * share)
        order = np.random.default_rng([_LABELS_SEED, seed, number]).permutation(_DRAWN_TOGETHER)
        flags.append(order < n_after - n_before)
    offset = first * _DRAWN_TOGETHER
    return np.concatenate(flags)[samples.start - offset : samples.stop - offset]


def _by_time(pending: Array) -> Array:
    return pending[np.argsort(pending["due"], kind="stable")]

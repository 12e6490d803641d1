"""The order in which rows are predicted and labels are learnt."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from brstudy.schema import Array, Target

NONE = -1
_NOTHING = np.zeros(0, np.int64)


class Steps(NamedTuple):
    """A step predicts a row, learns a label, or does both for one row whose label comes at once.

    Rows and labels are each taken in order. A row keeps its slot until its label has come, so
    whatever is stored in that slot at the one step is there at the other. No two rows share one.
    The labels must be as `Target.checked` returns them: kernels check neither types nor bounds.
    """

    asks: Array  # per step: the row to predict, or NONE
    tells: Array  # per step: the position of the label to learn, or NONE
    labels: Array
    ask_slots: Array  # per row
    tell_slots: Array  # per label
    is_prompt: bool = False  # every step does both, so nothing has to wait

    @classmethod
    def prompt(cls, labels: Array) -> "Steps":
        """Return the steps for rows whose labels each come at once."""
        order = np.arange(len(labels))
        return cls(order, order, labels, order, order, True)

    @classmethod
    def asking(cls, slots: Array, target: Target) -> "Steps":
        """Return the steps that only predict rows, which then wait in these slots."""
        order, nones = _order_and_nones(len(slots))
        return cls(order, nones, np.zeros(0, target.label_type), slots, _NOTHING)

    @staticmethod
    @lru_cache(maxsize=16)
    def predicting(n_rows: int, target: Target) -> "Steps":
        """Return the steps for rows whose labels will never come."""
        return Steps.asking(np.arange(n_rows), target)

    @classmethod
    def checked_prompt(cls, n_rows: int, labels: Array, target: Target) -> "Steps":
        """Return the steps of `prompt`, after checking labels that come from outside brstudy."""
        if n_rows != len(labels):
            raise ValueError(f"{n_rows} rows came with {len(labels)} labels.")
        return cls.prompt(target.checked(labels))

    @classmethod
    def telling(cls, slots: Array, labels: Array) -> "Steps":
        """Return the steps that only learn the labels of the rows in these slots."""
        order, nones = _order_and_nones(len(slots))
        return cls(nones, order, labels, _NOTHING, slots)

    @classmethod
    def mixed(cls, ask_slots: Array, tell_slots: Array, labels: Array, after: Array) -> "Steps":
        """Return the steps in which label j comes when `after[j]` rows have been predicted."""
        n_rows, n_labels = len(ask_slots), len(labels)
        is_tell = np.zeros(n_rows + n_labels, bool)
        is_tell[after + np.arange(n_labels)] = True
        asks, tells = np.full((2, len(is_tell)), NONE)
        asks[~is_tell] = np.arange(n_rows)
        tells[is_tell] = np.arange(n_labels)
        slots = np.empty(len(is_tell), np.int64)
        slots[~is_tell] = ask_slots
        slots[is_tell] = tell_slots

        # A row that is followed by its own label becomes one step.
        at_once = np.flatnonzero(slots[1:] == slots[:-1])
        tells[at_once] = tells[at_once + 1]
        asks, tells = np.delete(asks, at_once + 1), np.delete(tells, at_once + 1)
        return cls(asks, tells, labels, ask_slots, tell_slots)

    @property
    def n_rows(self) -> int:
        return len(self.ask_slots)

    def labels_before(self) -> Array:
        """Return for each row how many of the labels are learnt before it is predicted."""
        is_tell = self.tells != NONE
        return (np.cumsum(is_tell) - is_tell)[self.asks != NONE]

    def rows_before(self) -> Array:
        """Return for each label how many of the rows are predicted before it is learnt."""
        return np.cumsum(self.asks != NONE)[self.tells != NONE]

    def cut_after(self, n_labels: Iterable[int]) -> Iterator[tuple["Steps", slice, slice]]:
        """Cut the steps wherever one of these numbers of labels has been learnt.

        Each part, the last one too, comes with the slices of its rows and of its labels.
        """
        n_labels = [n for n in n_labels if 0 < n <= len(self.labels)]
        if not n_labels:
            return iter([(self, slice(0, self.n_rows), slice(0, len(self.labels)))])
        ends = np.flatnonzero(self.tells != NONE) + 1
        return self.cut_at(int(ends[n - 1]) for n in n_labels)

    def cut_at(self, stops: Iterable[int]) -> Iterator[tuple["Steps", slice, slice]]:
        """Cut the steps after these numbers of steps, and yield parts as `cut_after` does."""
        start = first_row = first_label = 0
        for stop in (*stops, len(self.asks)):
            asks, tells = self.asks[start:stop], self.tells[start:stop]
            if len(asks) == 0:
                continue
            rows = slice(first_row, max(first_row, int(asks.max()) + 1))
            labels = slice(first_label, max(first_label, int(tells.max()) + 1))
            part = Steps(
                np.maximum(asks - first_row, NONE),
                np.maximum(tells - first_label, NONE),
                self.labels[labels],
                self.ask_slots[rows],
                self.tell_slots[labels],
                self.is_prompt,
            )
            yield part, rows, labels
            start = stop
            first_row, first_label = rows.stop, labels.stop


class Predictions(NamedTuple):
    """What was said of each row when it was asked."""

    labels: Array
    outputs: Array  # the probabilities of the classes, or the two ends of a quantity's interval


@lru_cache(maxsize=16)
def _order_and_nones(n: int) -> tuple[Array, Array]:
    """Return 0 to n - 1, and n times NONE. Steps share these arrays, so never write to them."""
    return np.arange(n), np.full(n, NONE)

"""What is kept of a row while its label has not come."""

import math
from typing import NamedTuple

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array, Rows

MAX_WAITING_BYTES = 2 * 10**9  # of one learner


class Slots:
    """Hands out the slots of waiting rows, the freed ones first."""

    def __init__(self) -> None:
        self.n_made = 0
        self._free: list[int] = []

    def take(self, n: int) -> Array:
        if n == 1 and self._free:  # the usual call in service
            return np.array([self._free.pop()])
        n_reused = min(n, len(self._free))
        reused = self._free[len(self._free) - n_reused :]
        del self._free[len(self._free) - n_reused :]
        first = self.n_made
        self.n_made += n - n_reused
        return np.array([*reused, *range(first, self.n_made)], np.int64)

    def free(self, slots: list[int]) -> None:
        self._free += slots


class PendingLabels(NamedTuple):
    """Labels that have not come yet, in the order in which they will."""

    due: Array  # on the rows' clock
    slots: Array
    labels: Array

    def take(self, labels: slice) -> "PendingLabels":
        return PendingLabels(self.due[labels], self.slots[labels], self.labels[labels])


class WaitingRows:
    """The waiting rows, the features that the learner was given, and its memos, by slot.

    Of a row's own numbers, `rows` keeps only the first, as many as a block of features learns from.
    """

    def __init__(self, rows: Rows, features: Array, memos: Array) -> None:
        self.rows = rows
        self.features = features
        self.memos = memos
        self.intervals = np.zeros((0, 0))  # for a quantity, each row's interval as it was issued

    def arrays(self) -> dict[str, Array]:
        numbers, codes, times, terms = self.rows
        rows = {"numbers": numbers, "codes": codes, "times": times, "terms": terms}
        arrays = rows | {"features": self.features, "memos": self.memos}
        return arrays | {"intervals": self.intervals} if self.intervals.shape[1] else arrays

    @property
    def bytes_per_row(self) -> int:
        return sum(array.itemsize * math.prod(array.shape[1:]) for array in self.arrays().values())

    @property
    def capacity(self) -> int:
        """The most rows that may wait."""
        return MAX_WAITING_BYTES // self.bytes_per_row

    def require_room(self, n_rows: int, subject: str, fix: str) -> None:
        """Refuse so many rows if they would not fit. `subject` says why they would wait."""
        if n_rows > self.capacity:
            raise UserError(
                f"{subject}, {n_rows:,} rows would wait for their labels. At "
                f"{self.bytes_per_row / 1e3:,.1f} kB each, only {self.capacity:,} fit into the "
                f"limit of {MAX_WAITING_BYTES / 1e9:g} GB. {fix}"
            )

    def stored_form(self, features: Array, memos: Array) -> dict[str, Array]:
        """Return whole features and memos as it keeps them, by their names in `arrays`."""
        return {"features": features, "memos": memos}

    def reserve(self, n_slots: int) -> None:
        if n_slots > len(self.memos):
            self._lengthen(max(n_slots, len(self.memos) * 3 // 2))

    def take_over(self, other: "WaitingRows") -> None:
        """Take the rows that waited for a learner with fewer classes."""
        arrays = other.arrays()
        if type(other) is not type(self):
            arrays |= self.stored_form(other.features, other.memos)
        self.reserve(len(other.memos))
        for name, own in self.arrays().items():
            own[tuple(map(slice, arrays[name].shape))] = arrays[name]

    def _lengthen(self, size: int) -> None:
        self.rows = Rows(*(lengthened(array, size) for array in self.rows))
        self.features = lengthened(self.features, size)
        self.memos = lengthened(self.memos, size)
        self.intervals = lengthened(self.intervals, size)


def lengthened(array: Array, size: int) -> Array:
    longer = np.zeros((size, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer

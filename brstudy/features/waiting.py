"""What is kept of a row while its label has not come."""

import numpy as np

from brstudy.schema import Array, Rows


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

    def reserve(self, n_slots: int) -> None:
        if n_slots > len(self.memos):
            size = max(n_slots, len(self.memos) * 3 // 2)
            self.rows = Rows(*(_longer(array, size) for array in self.rows))
            self.features = _longer(self.features, size)
            self.memos = _longer(self.memos, size)
            self.intervals = _longer(self.intervals, size)

    def take_over(self, other: "WaitingRows") -> None:
        """Take the rows that waited for a learner with fewer classes."""
        self.rows = other.rows
        self.features = other.features
        self.memos = _longer(self.memos, len(other.memos))
        self.memos[:, :, : other.memos.shape[2]] = other.memos


def _longer(array: Array, size: int) -> Array:
    longer = np.zeros((size, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer

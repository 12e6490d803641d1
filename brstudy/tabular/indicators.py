"""One-hot encodes categories."""

from collections.abc import Sequence

import numpy as np

from brstudy.schema import GAP_CODE, Array


class Indicators:
    """A one-hot encoder. `sizes` and `blank_is_zero` have an entry per categorical column."""

    def __init__(self, sizes: Sequence[int], blank_is_zero: Sequence[bool]) -> None:
        # Per indicator: its column, its category's code, and its value at a gap.
        self.columns = np.repeat(np.arange(len(sizes)), sizes)
        self.codes = np.array([code for size in sizes for code in range(1, size + 1)])
        self.at_gap = np.where(blank_is_zero, 0.0, np.nan)[self.columns]

    def after(self, numbers: Array, codes: Array) -> Array:
        """Return the numbers, followed by each column's indicators."""
        if len(self.columns) == 0:
            return numbers
        found = codes.take(self.columns, axis=1)
        indicators = np.where(found == GAP_CODE, self.at_gap, found == self.codes)
        return np.concatenate([numbers, indicators], axis=1)

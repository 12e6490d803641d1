"""The class shares of each category, in a table of fixed size.

When the table is full, the categories that have had no label for longest give way.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from brstudy.features.settings import memory_of
from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import fade_and_count, fill
from brstudy.schema import Array, Schema, State

OVERALL_MEMORY = 2048.0
WAYS = 8  # places where a category may stand
WIDE_ROOM = 2**17  # categories, if any column has too many for indicators
MAX_NUMBERS = 2**23


@compiled
class CategoryShares(NamedTuple):
    """A row of counts has one per class, and a last one for the classes added in service."""

    shrinkage: float
    memories: Array  # per span
    keys: Array  # 0 is a free place
    stamps: Array  # when each last had a label
    counts: Array  # (places, spans, classes + 1)
    overall: Array
    n_labels: Array

    def place_of(self, column: int, code: int) -> tuple[int, bool]:
        """Where the category stands; or, with False, where it would."""
        key = code * 8192 + column + 1
        mixed = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40)
        first = int(np.int64(mixed)) % (len(self.keys) // WAYS) * WAYS
        oldest = first
        for place in range(first, first + WAYS):
            if self.keys[place] == key:
                return place, True
            if self.stamps[place] < self.stamps[oldest]:
                oldest = place
        return oldest, False

    def overall_share(self, c: int) -> float:
        return (self.overall[c] + 1 / len(self.overall)) / (self.n_labels[1] + 1)

    def add_shares(self, column: int, code: int, span: int, centred: bool, out: Array) -> None:
        """Add its shares of the last `len(out)` classes, less the overall ones if `centred`."""
        place, is_known = self.place_of(column, code)
        counts, total = self.counts[place, span], 0.0
        for c in range(len(counts)):
            total += counts[c]
        for i in range(len(out)):
            c = len(counts) - 1 - len(out) + i
            share = usual = self.overall_share(c)
            if is_known:
                share = (counts[c] + self.shrinkage * usual) / (total + self.shrinkage)
            out[i] += share - usual if centred else share

    def count_label(self, codes: Array, label: int) -> None:
        label = min(label, len(self.overall) - 1)
        fade_and_count(self.overall, label, OVERALL_MEMORY)
        self.n_labels[0] += 1
        self.n_labels[1] = self.n_labels[1] * (1 - 1 / OVERALL_MEMORY) + 1
        for column in range(len(codes)):
            place, is_known = self.place_of(column, codes[column])
            self.keys[place], self.stamps[place] = (
                codes[column] * 8192 + column + 1,
                self.n_labels[0],
            )
            for span in range(len(self.memories)):
                if not is_known:
                    fill(self.counts[place, span], 0.0)
                fade_and_count(self.counts[place, span], label, self.memories[span])

    def state(self) -> State:
        return {
            "keys": self.keys,
            "stamps": self.stamps,
            "counts": self.counts,
            "overall": self.overall,
            "n_labels": self.n_labels,
        }


def new_category_shares(schema: Schema, spans: Sequence[float], shrinkage: float) -> CategoryShares:
    n_counts = schema.n_first_classes + 1
    wanted = WIDE_ROOM if 0 in schema.indicators else 4 * sum(schema.indicators) + 4096
    n_places = min(wanted, MAX_NUMBERS // (len(spans) * n_counts)) // WAYS * WAYS
    if not schema.indicators:
        n_places = 0
    return CategoryShares(
        shrinkage=float(shrinkage),
        memories=np.array([memory_of(span) for span in spans], np.float64),
        keys=np.zeros(n_places, np.int64),
        stamps=np.zeros(n_places, np.int64),
        counts=np.zeros((n_places, len(spans), n_counts), np.float32),
        overall=np.zeros(n_counts),
        n_labels=np.zeros(2),  # all, and fading
    )

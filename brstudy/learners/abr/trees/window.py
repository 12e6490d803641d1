"""The latest labelled rows, with each value also as one of 256 bins."""

from typing import Any, NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled, kernel
from brstudy.kernels.linalg import copy
from brstudy.schema import Array, Schema, State

N_BINS = 256
_N_LEVELS = N_BINS.bit_length() - 1  # of a binary search among them
MAX_VALUES = 2**23  # a wide stream keeps fewer rows
FEWEST_ROWS = 1000
FIRST_BINS = 8  # rows until the first bins
EDGE_ROWS = 4096  # the most rows from which the edges are computed


@compiled
class SlidingWindow(NamedTuple):
    """A ring buffer, in which row number n stands at n modulo its size."""

    rows: Array
    bins: Array
    labels: Array
    edges: Array  # (features, bins): a value's bin is the first whose edge it does not pass
    n_stored: Array
    mean_label: Array  # a quantity's, from which the trees start; it is empty for classes

    def push(self, x: Array, label: Any) -> int:
        """Store a row and its bins, and return its place."""
        place = self.n_stored[0] % len(self.labels)
        copy(self.rows[place], x, len(x))
        self.labels[place] = label
        self.n_stored[0] += 1
        if len(self.mean_label):
            memory = min(self.n_stored[0], len(self.labels) / 2)
            self.mean_label[0] += (label - self.mean_label[0]) / memory
        self.bin_row(place)
        return place

    def bin_row(self, place: int) -> None:
        for j in range(len(self.edges)):
            value = self.rows[place, j]
            found = np.uint32(0)  # an unsigned index is not checked for being negative
            for level in range(_N_LEVELS):
                step = np.uint32(N_BINS // 2 >> level)
                found += step * np.uint32(value > self.edges[j, found + step - np.uint32(1)])
            self.bins[place, j] = found

    def bin_all(self) -> None:
        for place in range(min(self.n_stored[0], len(self.labels))):
            self.bin_row(place)

    def state(self) -> State:
        return {
            "rows": self.rows,
            "bins": self.bins,
            "labels": self.labels,
            "edges": self.edges,
            "n_stored": self.n_stored,
            "mean_label": self.mean_label if len(self.mean_label) else None,
        }


def new_window(size: int, n_features: int, schema: Schema) -> SlidingWindow:
    n_scores = 1 if schema.is_quantity else schema.classes.n_first
    size = min(size, max(MAX_VALUES // max(n_features, n_scores), FEWEST_ROWS))
    return SlidingWindow(
        rows=np.zeros((size, n_features), np.float32),
        bins=np.zeros((size, n_features), np.uint8),
        labels=np.zeros(size, np.float64 if schema.is_quantity else np.int16),
        edges=np.full((n_features, N_BINS), np.inf, np.float32),
        n_stored=np.zeros(1, np.int64),
        mean_label=np.zeros(int(schema.is_quantity)),
    )


def labels_until_rebin(n_stored: int, most: int) -> int:
    """Return the number of labels until the bins are next computed.

    That happens at each doubling of the rows, until `most` labels lie between two times.
    """
    period = min(max(1 << n_stored.bit_length(), FIRST_BINS), most)
    return period - n_stored % period


def rebin(window: SlidingWindow) -> None:
    """Compute the edges anew, and put every row into its new bins.

    Edges lie halfway between values, at quantiles of a sample that favours recent rows.
    """
    n_stored = int(window.n_stored[0])
    size = len(window.labels)
    n = min(n_stored, size)
    ages = np.arange(min(n, EDGE_ROWS))
    if n > EDGE_ROWS:
        ages = (ages**2 * n) // EDGE_ROWS**2
    columns = np.sort(window.rows[(n_stored - 1 - ages) % size].T, axis=1)
    _place_edges(np.ascontiguousarray(columns), window.edges, np.empty(len(ages), np.float32))
    window.bin_all()


@kernel
def _place_edges(columns: Array, all_edges: Array, cuts: Array) -> None:
    """Write each feature's edges, from its sorted values. `cuts` is scratch."""
    for j in range(len(columns)):
        values, edges = columns[j], all_edges[j]
        n_cuts = 0
        for i in range(1, len(values)):
            n_cuts += values[i] != values[i - 1]
        takes_all = n_cuts < N_BINS
        n_cuts = 0
        quantile = 1
        for i in range(1, len(values)):
            if values[i] == values[i - 1]:
                continue
            # A cut follows each value that holds a quantile, or precedes it if it is the last.
            is_wanted = takes_all or (values[i] == values[-1] and quantile < N_BINS)
            while quantile < N_BINS and quantile * len(values) // N_BINS < i:
                is_wanted = True
                quantile += 1
            if is_wanted:
                cuts[n_cuts] = values[i - 1] / np.float32(2) + values[i] / np.float32(2)
                n_cuts += 1
        cuts[n_cuts] = np.inf
        for b in range(N_BINS):  # few values fill all bins too
            edges[b] = cuts[b * (n_cuts + 1) // N_BINS]

"""Grows one tree on histograms of gradients, always splitting the leaf that gains most.

A row's statistics are an octet, so that one vector instruction adds them to a bin: its gradients
for up to six classes, a 1 that counts it, and the sum of its curvatures. Coarse bins
choose the feature of a split, and only that feature's fine bins then place it.
"""

from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import add_scaled, fill
from brstudy.kernels.simd import OCTET, fma, load_octet, padded_zeros, store
from brstudy.learners.abr.trees.window import N_BINS
from brstudy.schema import Array

N_GRADIENTS, COUNT, CURVATURE = 6, 6, 7  # within an octet
RIDGE = 1.0
SHIFT = 3  # from a fine bin to its coarse one
STRIDE = (N_BINS >> SHIFT) * OCTET  # the length of one feature's part of a coarse histogram


@compiled
class Grower(NamedTuple):
    """The scratch space in which a tree is grown. The caller fills the first three arrays."""

    features: Array  # those that the tree may split on
    bins: Array  # per sampled row: its bin in each of those features
    statistics: Array  # per sampled row
    order: Array  # the sampled rows, leaf by leaf
    spare: Array  # the rows on the right, while a leaf is split
    starts: Array  # per leaf, in `order`
    stops: Array
    histograms: Array  # per leaf: (features, coarse bins, octet), flat
    fine: Array  # one feature's (bins, octet), flat
    sums: Array  # two octets: a leaf's, and its left side's
    gains: Array  # per leaf: the gain of its best split
    best_features: Array  # per leaf: that split's feature, as a position in `features`
    links: Array  # per leaf: twice its parent's number, plus 1 on the right

    def grow(
        self, n_rows: int, n_lanes: int, min_leaf: int, max_leaves: int, tree: Array, credit: Array
    ) -> int:
        """Grow `tree`, add each feature's gains to `credit`, and return the number of leaves.

        A node of `tree` is its feature, its last bin on the left, and its children. A child that
        is leaf l is written as ~l.
        """
        for i in range(n_rows):
            self.order[i] = i
        self.starts[0], self.stops[0] = 0, n_rows
        tree[0, 0], tree[0, 1], tree[0, 2], tree[0, 3] = 0, 0, ~0, ~0
        self.fill_histogram(0)
        self.find_split(0, n_lanes, min_leaf)

        for new in range(1, max_leaves):
            node = new - 1
            leaf = 0
            for other in range(new):
                if self.gains[other] > self.gains[leaf]:
                    leaf = other
            if self.gains[leaf] <= 0:
                return new
            feature = self.features[self.best_features[leaf]]
            credit[feature] += self.gains[leaf]
            if node > 0:
                tree[self.links[leaf] // 2, 2 + self.links[leaf] % 2] = node
            last_bin = self.place_split(leaf, n_lanes, min_leaf)
            tree[node, 0], tree[node, 1] = feature, last_bin

            side = self.split_leaf(leaf, last_bin, new)
            tree[node, 2 + side] = ~new
            tree[node, 3 - side] = ~leaf
            self.links[new] = 2 * node + side
            self.links[leaf] = 2 * node + 1 - side
            if new + 1 < max_leaves:
                self.fill_histogram(new)
                add_scaled(self.histograms[leaf], -1.0, self.histograms[new])
                self.find_split(leaf, n_lanes, min_leaf)
                self.find_split(new, n_lanes, min_leaf)
        return max_leaves

    def split_leaf(self, leaf: int, last_bin: int, new: int) -> int:
        """Split a leaf's rows, and give the smaller side to `new`. Return that side: 0 is left."""
        start, stop = self.starts[leaf], self.stops[leaf]
        feature = self.best_features[leaf]
        middle = start
        n_right = 0
        for i in range(start, stop):  # no branch: the side cannot be predicted
            row = self.order[i]
            is_left = self.bins[row, feature] <= last_bin
            self.order[middle] = row
            self.spare[n_right] = row
            middle += is_left
            n_right += 1 - is_left
        for i in range(n_right):
            self.order[middle + i] = self.spare[i]
        if middle - start <= n_right:
            self.starts[new], self.stops[new] = start, middle
            self.starts[leaf] = middle
            return 0
        self.starts[new], self.stops[new] = middle, stop
        self.stops[leaf] = middle
        return 1

    def fill_histogram(self, leaf: int) -> None:
        histogram = self.histograms[leaf]
        fill(histogram, 0.0)
        for i in range(self.starts[leaf], self.stops[leaf]):
            row = self.order[i]
            octet = load_octet(self.statistics, (row, 0))
            bins = self.bins[row]
            for f in range(len(bins)):
                at = f * STRIDE + OCTET * (np.int64(bins[f]) >> SHIFT)
                store(histogram, at, fma(1.0, octet, load_octet(histogram, at)))

    def find_split(self, leaf: int, n_lanes: int, min_leaf: int) -> None:
        """Find the feature whose coarse bins split a leaf best, and note it with its gain."""
        histogram = self.histograms[leaf]
        self.gains[leaf] = 0
        if self.stops[leaf] - self.starts[leaf] < 2 * min_leaf:
            return
        _add_up(histogram[:STRIDE], self.sums[0])
        for f in range(len(self.features)):
            own = histogram[f * STRIDE : (f + 1) * STRIDE]
            gain, _ = _best_cut(own, self.sums[0], self.sums[1], n_lanes, min_leaf)
            if gain > self.gains[leaf]:
                self.gains[leaf] = gain
                self.best_features[leaf] = f

    def place_split(self, leaf: int, n_lanes: int, min_leaf: int) -> int:
        """Return the last bin on the left: halfway through the empty bins between the sides."""
        fine = self.fine
        feature = self.best_features[leaf]
        fill(fine, 0.0)
        for i in range(self.starts[leaf], self.stops[leaf]):
            row = self.order[i]
            at = OCTET * np.int64(self.bins[row, feature])
            octet = load_octet(self.statistics, (row, 0))
            store(fine, at, fma(1.0, octet, load_octet(fine, at)))
        _add_up(fine, self.sums[0])
        _, last = _best_cut(fine, self.sums[0], self.sums[1], n_lanes, min_leaf)
        following = last + 1
        while following < N_BINS - 1 and fine[following * OCTET + COUNT] == 0:
            following += 1
        return (last + following - 1) // 2


@helper
def _add_up(histogram: Array, out: Array) -> None:
    total = load_octet(histogram, 0)
    for at in range(OCTET, len(histogram), OCTET):
        total = fma(1.0, load_octet(histogram, at), total)
    store(out, 0, total)


@helper
def _best_cut(
    histogram: Array, whole: Array, left: Array, n_lanes: int, min_leaf: int
) -> tuple[float, int]:
    """Return the gain of the histogram's best cut, and the last bin on its left."""
    ridge = np.float32(RIDGE)
    unsplit = np.float32(0)
    for lane in range(n_lanes):
        unsplit += whole[lane] ** 2
    unsplit /= whole[CURVATURE] + ridge
    best = np.float32(0)
    last = 0
    running = fma(-1.0, load_octet(whole, 0), load_octet(whole, 0))  # an octet of zeros
    for at in range(0, len(histogram), OCTET):
        if histogram[at + COUNT] == 0:
            continue
        running = fma(1.0, load_octet(histogram, at), running)
        store(left, 0, running)
        if left[COUNT] > whole[COUNT] - min_leaf:
            break
        on_left = on_right = np.float32(0)
        for lane in range(n_lanes):
            on_left += left[lane] ** 2
            on_right += (whole[lane] - left[lane]) ** 2
        score = on_left / (left[CURVATURE] + ridge)
        score += on_right / (whole[CURVATURE] - left[CURVATURE] + ridge)
        if score > best and left[COUNT] >= min_leaf:
            best = score
            last = at // OCTET
    return float(best - unsplit), last


def new_grower(n_rows: int, n_features: int, n_leaves: int) -> Grower:
    starts, stops, best_features, links = np.zeros((4, n_leaves), np.int64)
    return Grower(
        features=np.zeros(n_features, np.int64),
        bins=np.zeros((n_rows, n_features), np.uint8),
        statistics=np.zeros((n_rows, OCTET), np.float32),
        order=np.zeros(n_rows, np.uint32),
        spare=np.zeros(n_rows, np.uint32),
        starts=starts,
        stops=stops,
        histograms=padded_zeros(n_leaves, n_features * STRIDE, dtype=np.float32),
        fine=padded_zeros(N_BINS * OCTET, dtype=np.float32),
        sums=np.zeros((2, OCTET), np.float32),
        gains=np.zeros(n_leaves),
        best_features=best_features,
        links=links,
    )

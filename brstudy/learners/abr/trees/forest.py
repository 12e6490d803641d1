"""Boosted trees that never need a refit.

Every few labels, the oldest tree gives way to one that is fitted to what the others still get
wrong. The forest gives two votes: the steady one from the leaves as they were fitted, and the
nimble one with offsets that each label corrects at once.
"""

from typing import Any, NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.kernels.labels import entry_of
from brstudy.kernels.linalg import copy, fill, softmax
from brstudy.learners.abr.trees.grower import RIDGE, Grower, new_grower
from brstudy.learners.abr.trees.sampler import Subsampler, new_sampler
from brstudy.learners.abr.trees.window import FIRST_BINS, SlidingWindow, new_window
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, Schema, State

STEADY, NIMBLE = range(2)
LARGEST_STEP = 8.0  # a leaf's Newton step is clipped to this, before the rate is applied
LARGEST = 1e37  # a feature's value is clipped to this, so that it fits a float32
_ROWS_AT_ONCE = 128  # so few that their margins stay in the cache


class ForestSettings(NamedTuple):
    span: int  # how many rows back it learns from
    half_age: float  # the age at which a row counts half
    pace: float  # the share of those rows that is new when the next tree is due
    n_trees: int
    n_leaves: int
    min_leaf: int
    rate: float  # the learning rate of the leaves' values
    nimble_rate: float  # the learning rate of their offsets
    n_features: int = 32  # the most that one tree may split on
    n_rows: int = 10_000  # the most that one tree is fitted to
    row_share: float = 1.0  # and the largest share of a long window that these may be
    warm_up: int = 256  # with fewer rows than this, every label brings a new tree


@compiled
class Forest(NamedTuple):
    plan: ForestSettings
    window: SlidingWindow
    nodes: Array  # (trees, nodes, 4), as the grower writes them
    thresholds: Array  # (trees, nodes)
    values: Array  # (trees, leaves, classes)
    offsets: Array  # what the nimble vote adds to `values`
    leaves: Array  # (trees, rows): where each row of the window falls
    margins: Array  # (rows, classes): the sums of those leaves' values
    n_grown: Array
    n_until_next: Array
    sampler: Subsampler
    grower: Grower
    row: Array  # scratch: the latest row
    path: Array  # scratch: that row's leaf in each tree
    ballots: Array  # scratch: the two votes on that row
    has_ballots: Array  # scratch: whether nothing has been learnt since those
    sums: Array  # scratch: (2, classes)
    travellers: Array  # scratch: the rows or trees that are not yet at a leaf, and their nodes

    def grow_and_vote(self, steps: Steps, X: Array, told: Array, memos: Array, first: int) -> None:
        """Take the steps, and write the two votes into the memos' rows `first` and `first + 1`.

        It reads as many of each row's first features as it was built for.
        """
        for step in range(len(steps.asks)):
            row, label = steps.asks[step], steps.tells[step]
            self.vote_twice(X[row] if row != NONE else told[label])
            if row != NONE:
                for k in range(2):
                    copy(memos[steps.ask_slots[row], first + k], self.ballots[k], memos.shape[2])
            if label != NONE:
                self.learn_latest(steps.labels[label])

    def vote_twice(self, x: Array) -> None:
        """Write both votes on `x` into `ballots`, unless those are on this very row already."""
        is_voted = self.has_ballots[0]
        for j in range(len(self.row)):
            value = np.float32(min(max(x[j], -LARGEST), LARGEST))
            is_voted &= value == self.row[j]
            self.row[j] = value
        if is_voted:
            return
        self.has_ballots[0] = True
        steady, nimble = self.ballots[STEADY], self.ballots[NIMBLE]
        fill(steady, 0.0)
        fill(nimble, 0.0)
        n_trees = min(self.n_grown[0], len(self.nodes))
        self.route_row(n_trees)
        for tree in range(n_trees):
            leaf = self.path[tree]
            for c in range(len(steady)):
                steady[c] += self.values[tree, leaf, c]
                nimble[c] += self.values[tree, leaf, c] + self.offsets[tree, leaf, c]
        if self.sampler.is_quantity:
            steady[0] += self.window.mean_label[0]
            nimble[0] += self.window.mean_label[0]
        else:
            softmax(steady)
            softmax(nimble)

    def route_row(self, n_trees: int) -> None:
        """Fill `path`. All trees descend a level at a time, so no step waits for the one before."""
        trees, at = self.travellers[0], self.travellers[1]
        n_open = np.int64(n_trees)
        for tree in range(n_trees):
            trees[tree], at[tree] = tree, 0
        while n_open:
            n_left = np.uint64(0)  # an unsigned index is not checked for being negative
            for i in range(n_open):
                tree, node = trees[i], at[i]
                value = self.row[np.uint32(self.nodes[tree, node, 0])]
                side = np.uint32(value > self.thresholds[tree, node])
                child = self.nodes[tree, node, np.uint32(2) + side]
                # No branch: a tree that has reached a leaf is overwritten by the next one.
                self.path[tree] = ~child
                trees[n_left], at[n_left] = tree, child
                is_open = child >= 0
                n_left += np.uint64(is_open)
            n_open = np.int64(n_left)

    def route_window(self, tree: int, n_rows: int) -> None:
        """Fill the tree's `leaves`. All rows descend a level at a time, as in `route_row`."""
        nodes, leaves, bins = self.nodes[tree], self.leaves[tree], self.window.bins
        places, at = self.travellers[0], self.travellers[1]
        n_open = np.int64(n_rows)
        for place in range(n_rows):
            places[place], at[place] = place, 0
        while n_open:
            n_left = np.uint64(0)
            for i in range(n_open):
                place, node = places[i], at[i]
                feature = np.uint32(nodes[node, 0])
                side = np.uint32(bins[place, feature] > nodes[node, 1])
                child = nodes[node, np.uint32(2) + side]
                leaves[place] = ~child
                places[n_left], at[n_left] = place, child
                is_open = child >= 0
                n_left += np.uint64(is_open)
            n_open = np.int64(n_left)

    def learn_latest(self, label: Any) -> None:
        """Learn the row on which it has just voted."""
        self.has_ballots[0] = False
        place = self.window.push(self.row, label)
        n_stored = self.window.n_stored[0]
        margin = self.margins[place]
        nimble_vote = self.ballots[NIMBLE]
        fill(margin, 0.0)
        for tree in range(min(self.n_grown[0], len(self.nodes))):
            leaf = self.path[tree]
            self.leaves[tree, place] = leaf
            for c in range(len(margin)):
                margin[c] += self.values[tree, leaf, c]
                residual = entry_of(label, c) - nimble_vote[c]
                self.offsets[tree, leaf, c] += self.plan.nimble_rate * residual

        self.n_until_next[0] -= 1
        if self.n_until_next[0] <= 0 and n_stored > FIRST_BINS:
            n = min(n_stored, len(self.margins))
            self.n_until_next[0] = 1 if n < self.plan.warm_up else max(int(self.plan.pace * n), 6)
            self.replace_oldest(n)

    def replace_oldest(self, n: int) -> None:
        window, grower, sampler = self.window, self.grower, self.sampler
        tree = self.n_grown[0] % len(self.nodes)
        nodes, values = self.nodes[tree], self.values[tree]
        self.add_tree(tree, n, -1.0)

        sampler.draw_features(grower.features)
        n_drawn = sampler.draw_rows(window, self.margins, n, grower)
        n_lanes = sampler.fill_statistics(n_drawn, grower.statistics)
        min_leaf = min(self.plan.min_leaf, 1 + n // 50)
        n_leaves = grower.grow(n_drawn, n_lanes, min_leaf, len(values), nodes, sampler.credit)
        for node in range(n_leaves - 1):
            self.thresholds[tree, node] = window.edges[nodes[node, 0], nodes[node, 1]]
        for leaf in range(n_leaves):
            self.fit_leaf(grower.order[grower.starts[leaf] : grower.stops[leaf]], values[leaf])
            fill(self.offsets[tree, leaf], 0.0)

        self.route_window(tree, n)
        self.add_tree(tree, n, 1.0)
        self.n_grown[0] += 1

    def add_tree(self, tree: int, n_rows: int, sign: float) -> None:
        """Add a tree's leaf values, times `sign`, to the `margins` of the window's rows."""
        values, leaves = self.values[tree], self.leaves[tree]
        factor = np.float32(sign)
        for first in range(0, n_rows, _ROWS_AT_ONCE):
            margins = self.margins[first:n_rows][:_ROWS_AT_ONCE]
            own_leaves = leaves[first:]
            for c in range(values.shape[1]):  # the long loop is innermost
                for i in range(len(margins)):
                    margins[i, c] += factor * values[own_leaves[i], c]

    def fit_leaf(self, drawn: Array, out: Array) -> None:
        """Write a leaf's values into `out`: a Newton step on its rows, for each class."""
        slopes, curvatures = self.sums[0], self.sums[1]
        fill(slopes, 0.0)
        fill(curvatures, 0.0)
        for row in drawn:
            for c in range(len(out)):
                gradient = self.sampler.gradients[row, c]
                weight = self.sampler.weights[row]
                slopes[c] += weight * gradient
                curvatures[c] += weight * abs(gradient) * (1 - abs(gradient))
        if self.sampler.is_quantity:
            out[0] = -self.plan.rate * slopes[0] / (len(drawn) + RIDGE)  # each row weighs 1
            return
        for c in range(len(out)):
            step = min(max(-slopes[c] / (curvatures[c] + RIDGE), -LARGEST_STEP), LARGEST_STEP)
            out[c] = self.plan.rate * (1 - 1 / len(out)) * step

    def state(self) -> State:
        return {
            "window": self.window.state(),
            "nodes": self.nodes,
            "thresholds": self.thresholds,
            "values": self.values,
            "offsets": self.offsets,
            "leaves": self.leaves,
            "margins": self.margins,
            "n_grown": self.n_grown,
            "n_until_next": self.n_until_next,
            "sampler": self.sampler.state(),
        }


def unused(settings: ForestSettings) -> ForestSettings:
    """Return the settings of a forest that never runs, and so need not take up memory."""
    return settings._replace(span=1, n_trees=1)


def new_forest(settings: ForestSettings, n_features: int, schema: Schema, seed: int) -> Forest:
    window = new_window(settings.span, n_features, schema)
    span = len(window.labels)
    n_classes = schema.n_scores
    n_drawn = min(span, settings.n_rows) + 1
    values, offsets = np.zeros((2, settings.n_trees, settings.n_leaves, n_classes), np.float32)
    return Forest(
        plan=settings,
        window=window,
        nodes=np.zeros((settings.n_trees, settings.n_leaves - 1, 4), np.int32),
        thresholds=np.zeros((settings.n_trees, settings.n_leaves - 1), np.float32),
        values=values,
        offsets=offsets,
        leaves=np.zeros((settings.n_trees, span), np.uint8),
        margins=np.zeros((span, n_classes), np.float32),
        n_grown=np.zeros(1, np.int64),
        n_until_next=np.zeros(1, np.int64),
        sampler=new_sampler(
            n_drawn, n_features, schema, settings.half_age, settings.row_share, seed
        ),
        grower=new_grower(n_drawn, min(n_features, settings.n_features), settings.n_leaves),
        row=np.zeros(n_features, np.float32),
        path=np.zeros(settings.n_trees, np.uint8),
        ballots=np.zeros((2, n_classes)),
        has_ballots=np.zeros(1, bool),
        sums=np.zeros((2, n_classes)),
        travellers=np.zeros((2, max(span, settings.n_trees)), np.uint32),
    )

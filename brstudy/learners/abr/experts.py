"""ABR's least-squares and nearest-neighbour experts."""

import math
from typing import Any, NamedTuple

import numpy as np

from brstudy.kernels.distributions import nearest_distribution
from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.labels import error_of
from brstudy.kernels.linalg import add_rows, argmax, copy, fill
from brstudy.kernels.rls import RLS, new_rls
from brstudy.kernels.simd import padded_zeros
from brstudy.learners.detectors import DRIFT, STABLE, Detector
from brstudy.schema import Array, Quantity, State, Target

REPLAY = 256  # the most rows that are learnt again after a restart
SPANS = (512, 4096)  # how far back the short and the long memory reach
NEIGHBOURS = 5


@compiled
class RestartedRLS(NamedTuple):
    """A ridge fit to the rows since its own detector's last alarm. Its input is `rls.query`."""

    rls: RLS
    detector: Detector
    warned_rows: Array
    warned_labels: Array
    n_warned: Array
    is_quantity: bool

    def vote(self, out: Array) -> None:
        self.rls.score(self.rls.query)
        if self.is_quantity:
            out[0] = self.rls.scores[0]
        else:
            nearest_distribution(self.rls.scores, out)

    def learn_query(self, label: Any) -> int:
        """Learn `rls.query`. Return the number of rows replayed if it restarted, or else 0."""
        _learn_row(self.rls, self.rls.query, label)
        signal = self.detector.update(error_of(self.rls.scores, argmax(self.rls.scores), label))
        if signal == STABLE:
            self.n_warned[0] = 0
            return 0
        slot = self.n_warned[0] % REPLAY
        copy(self.warned_rows[slot], self.rls.query, len(self.rls.query))
        self.warned_labels[slot] = label
        self.n_warned[0] += 1
        if signal != DRIFT:
            return 0
        n = min(self.n_warned[0], REPLAY)
        self.n_warned[0] = 0
        self.rls.reset()
        for i in range(n):
            _learn_row(self.rls, self.warned_rows[i], self.warned_labels[i])
        return n

    def state(self) -> State:
        return {
            "rls": self.rls.state(),
            "detector": self.detector.state(),
            "warned_rows": self.warned_rows,
            "warned_labels": self.warned_labels,
            "n_warned": self.n_warned,
        }


def restarted_rls(n_inputs: int, target: Target, ridge: float, detector: Detector) -> RestartedRLS:
    rows = padded_zeros(REPLAY, n_inputs)
    labels: Array = np.zeros(REPLAY, target.label_type)
    rls = new_rls(n_inputs, target.n_scores, ridge)
    return RestartedRLS(
        rls, detector, rows, labels, np.zeros(1, np.int64), isinstance(target, Quantity)
    )


@helper
def _learn_row(rls: RLS, row: Array, label: Any) -> None:
    copy(rls.rows[rls.n_learnt[0]], row, len(row))
    rls.stage(1)
    rls.learn_staged(label)


@compiled
class Neighbours(NamedTuple):
    """Distance-weighted votes over a short and a long window, from one pass of distances."""

    points: Array  # a ring buffer, with one column per sample
    norms: Array  # the squared norm of each sample
    labels: Array
    n_stored: Array
    axes: Array  # 0, 1, 2, ...
    factors: Array  # scratch from here on
    distances: Array
    best_distances: Array
    best_labels: Array

    def vote_by_span(self, x: Array, out: Array) -> None:
        """Write the vote of each span's nearest neighbours into its row of `out`."""
        size = len(self.labels)
        n = min(self.n_stored[0], size)
        norm = 0.0
        for j in range(len(x)):
            norm += x[j] ** 2
            self.factors[j] = -2 * x[j]
        copy(self.distances, self.norms, n)
        add_rows(self.distances, n, self.points, self.axes, self.factors, len(x))

        best = self.best_distances
        newest = self.n_stored[0] - 1
        age = 0
        fill(best, math.inf)
        for span in range(len(SPANS)):
            worst = best[-1]
            while age < min(SPANS[span], n):  # newest first, so that it wins ties
                slot = np.uint64((newest - age) & (size - 1))
                if self.distances[slot] < worst:
                    place = NEIGHBOURS - 1
                    while place > 0 and best[place - 1] > self.distances[slot]:
                        best[place] = best[place - 1]
                        self.best_labels[place] = self.best_labels[place - 1]
                        place -= 1
                    best[place] = self.distances[slot]
                    self.best_labels[place] = self.labels[slot]
                    worst = best[-1]
                age += 1
            votes = out[span]
            total = 1e-30
            fill(votes, 0.0)
            for k in range(NEIGHBOURS):
                weight = 1 / math.sqrt(max(best[k] + norm, 0) + 1e-5)
                _add_vote(votes, self.best_labels[k], weight)
                total += weight
            for c in range(len(votes)):
                votes[c] /= total

    def remember(self, x: Array, label: Any) -> None:
        slot = self.n_stored[0] % len(self.labels)
        norm = 0.0
        for j in range(len(x)):
            norm += x[j] ** 2
            self.points[j, slot] = x[j]
        self.norms[slot] = norm
        self.labels[slot] = label
        self.n_stored[0] += 1

    def state(self) -> State:
        return {
            "points": self.points,
            "norms": self.norms,
            "labels": self.labels,
            "n_stored": self.n_stored,
        }


@helper
def _add_vote(votes: Array, label: Any, weight: float) -> None:
    if isinstance(label, float):
        votes[0] += weight * label
    else:
        votes[label] += weight


def empty_neighbours(n_inputs: int, target: Target) -> Neighbours:
    size = SPANS[-1]  # a power of two, so that a bit mask finds a slot
    norms, distances = padded_zeros(2, size, dtype=np.float32)
    return Neighbours(
        points=padded_zeros(n_inputs, size, dtype=np.float32),
        norms=norms,
        labels=np.zeros(size, target.label_type),
        n_stored=np.zeros(1, np.int64),
        axes=np.arange(n_inputs, dtype=np.uint32),
        factors=np.zeros(n_inputs, np.float32),
        distances=distances,
        best_distances=np.zeros(NEIGHBOURS, np.float32),
        best_labels=np.zeros(NEIGHBOURS, target.label_type),
    )

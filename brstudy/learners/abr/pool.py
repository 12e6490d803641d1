"""ABR's expert that pools the forecasts among its features: a text's, an entity's, a season's.

Each such forecast has a feature for every class. Trees must learn class by class that it matters,
which takes too long where classes are many. Here a forecast has two weights, shared by all classes.
"""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import copy, fill, softmax
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, Schema, State

RATE = 0.1


@compiled
class Pool(NamedTuple):
    """Softmax regression by AdaGrad on each forecast's share of a class, and on its logarithm."""

    starts: Array  # of each forecast's features
    n_shares: int  # so many forecasts are shares; the later ones are log odds
    n_first: int  # the classes that have features; of two, only the second has one
    weights: Array
    squares: Array  # per weight: the sum of its squared gradients, from 1
    inputs: Array  # scratch: (classes, 2 × forecasts)
    scores: Array  # scratch

    def descend_and_vote(self, steps: Steps, X: Array, told: Array, memos: Array, at: int) -> None:
        """Take the steps, and write the votes into the memos' row `at`."""
        for step in range(len(steps.asks)):
            row, label = steps.asks[step], steps.tells[step]
            self.pool_forecasts(X[row] if row != NONE else told[label])
            if row != NONE:
                copy(memos[steps.ask_slots[row], at], self.scores, len(self.scores))
            if label != NONE:
                self.adagrad_step(steps.labels[label])

    def pool_forecasts(self, x: Array) -> None:
        least = 0.01 / self.n_first
        fill(self.scores, 0.0)
        for c in range(len(self.scores)):
            for forecast in range(len(self.starts)):
                share = self.share_of(x, forecast, c)
                self.inputs[c, 2 * forecast] = share
                self.inputs[c, 2 * forecast + 1] = math.log(share + least)
            for j in range(len(self.weights)):
                self.scores[c] += self.weights[j] * self.inputs[c, j]
        softmax(self.scores)

    def share_of(self, x: Array, forecast: int, c: int) -> float:
        if c >= self.n_first:
            return 0.0
        value = x[self.starts[forecast] + (0 if self.n_first == 2 else c)]
        share = value if forecast < self.n_shares else 1 / (1 + math.exp(-value))
        share = min(max(share, 0.0), 1.0)
        return 1 - share if self.n_first == 2 and c == 0 else share

    def adagrad_step(self, label: int) -> None:
        for j in range(len(self.weights)):
            gradient = -self.inputs[label, j]
            for c in range(len(self.scores)):
                gradient += self.scores[c] * self.inputs[c, j]
            self.squares[j] += gradient * gradient
            self.weights[j] -= RATE * gradient / math.sqrt(self.squares[j])

    def state(self) -> State:
        return {"weights": self.weights, "squares": self.squares}


def new_pool(schema: Schema) -> Pool:
    """Return a pool that starts as the geometric mean of the forecasts."""
    starts = np.array([*schema.share_starts, *schema.log_odds_starts], np.int64)
    return Pool(
        starts=starts,
        n_shares=len(schema.share_starts),
        n_first=schema.classes.n_first,
        weights=np.tile([0.0, 1 / max(len(starts), 1)], len(starts)),
        squares=np.ones(2 * len(starts)),
        inputs=np.zeros((schema.n_classes, 2 * len(starts))),
        scores=np.zeros(schema.n_classes),
    )

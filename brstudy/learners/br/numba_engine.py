"""BR's numerical steps as kernels: float32 hidden layers under a float64 head on `[h, 1]`."""

from typing import Any, NamedTuple

import numpy as np

from brstudy.kernels.forgetting import Forgetting
from brstudy.kernels.jit import compiled
from brstudy.kernels.labels import damping, is_amount, to_gradient
from brstudy.kernels.layers import Layers
from brstudy.kernels.linalg import add_scaled, argmax, copy, dot, fill
from brstudy.kernels.rls import BLOCK, RLS
from brstudy.kernels.simd import padded_zeros
from brstudy.schema import Array, State


@compiled
class NumbaEngine(NamedTuple):
    """BR's network in compiled code.

    Both kinds of step return the class predicted before learning, or -1 on divergence. For a
    quantity that is 0, and the prediction is in `scores`.
    """

    rate: float
    layers: Layers
    head: RLS
    forgetting: Forgetting
    scores: Array
    feature_gradient: Array
    scratch: Array

    def evaluate(self, x: Array) -> None:
        features = self.head.query
        width = self.layers.sizes[-1]
        self.layers.forward(x)
        copy(features, self.layers.values[-1], width)
        features[width] = 1
        self.head.score(features)
        copy(self.scores, self.head.scores, len(self.scores))

    def classify(self, x: Array) -> int:
        self.evaluate(x)
        return argmax(self.scores)

    def rls_step(self, rows: Array, label: Any) -> int:
        """Learn `rows[0]`. The hidden layers are frozen, so later rows share its products."""
        head = self.head
        width = self.layers.sizes[-1]
        if head.n_staged[0] == 0:
            n = min(len(rows), head.capacity_left(), self.forgetting.capacity_left())
            self.layers.forward_block(rows[:n], self.scratch)
            for i in range(n):
                row = head.rows[head.n_learnt[0] + i]
                copy(row, self.scratch[0, i], width)
                row[width] = 1
            head.stage(n)
        head.learn_weighted(label, self.forgetting.next_variance())
        copy(self.scores, head.scores, len(self.scores))
        if self.forgetting.capacity_left() == 0:
            self.forgetting.renew_penalty(head)
        return argmax(self.scores)

    def ogd_step(self, x: Array, label: Any) -> int:
        predicted = self.classify(x)
        error = self.head.scores
        to_gradient(error, label)
        if is_amount(label):
            features, weights = self.head.query, self.head.weights[0]
            error[0] /= damping(self.rate, dot(features, features), dot(weights, weights))
        fill(self.feature_gradient, 0.0)
        for c in range(len(error)):
            add_scaled(self.feature_gradient, error[c], self.head.weights[c])
            add_scaled(self.head.weights[c], -self.rate * error[c], self.head.query)
        copy(self.layers.gradients[-1], self.feature_gradient, self.layers.sizes[-1])
        self.layers.backward(self.rate)
        return predicted

    def refit(self, X: Array, y: Array) -> None:
        self.head.reset()
        self.forgetting.reset()
        for i in range(len(y)):
            self.rls_step(X[i:], y[i])

    def scale_head(self, factor: float) -> None:
        weights = self.head.weights
        for c in range(len(weights)):
            for j in range(weights.shape[1]):
                weights[c, j] *= factor

    def state(self) -> State:
        return {
            "layers": self.layers.state(),
            "head": self.head.state(),
            "forgetting": self.forgetting.state(),
        }


def numba_engine(layers: Layers, head: RLS, forgetting: Forgetting, rate: float) -> NumbaEngine:
    return NumbaEngine(
        rate=float(rate),
        layers=layers,
        head=head,
        forgetting=forgetting,
        scores=np.zeros(len(head.weights)),
        feature_gradient=padded_zeros(len(head.inverse)),
        scratch=padded_zeros(2, BLOCK, layers.values.shape[1], dtype=np.float32),
    )

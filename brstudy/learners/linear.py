"""Online multinomial logistic regression."""

from typing import NamedTuple

import numpy as np

from brstudy.kernels import linalg
from brstudy.kernels.jit import compiled
from brstudy.kernels.simd import padded_zeros
from brstudy.learners.templates.compiled import CompiledLearner
from brstudy.schema import Array, Schema, State
from brstudy.support.settings import Positive


@compiled
class Logistic(NamedTuple):
    rate: float
    weights: Array  # (classes, inputs and a bias)
    inputs: Array
    scores: Array  # probabilities

    def evaluate(self, x: Array) -> None:
        linalg.copy(self.inputs, x, len(x))
        self.inputs[len(x)] = 1
        for c in range(len(self.scores)):
            self.scores[c] = linalg.dot(self.weights[c], self.inputs)
        linalg.softmax(self.scores)

    def learn(self, rows: Array, label: int) -> None:
        self.evaluate(rows[0])
        self.learn_evaluated(label)

    def learn_evaluated(self, label: int) -> None:
        """Take a gradient step on the row that was evaluated last."""
        for c in range(len(self.scores)):
            step = self.rate * ((c == label) - self.scores[c])
            linalg.add_scaled(self.weights[c], step, self.inputs)

    def state(self) -> State:
        return {"weights": self.weights}


def new_logistic(n_inputs: int, n_classes: int, rate: float) -> Logistic:
    weights = padded_zeros(n_classes, n_inputs + 1)
    inputs = padded_zeros(n_inputs + 1)
    return Logistic(float(rate), weights, inputs, np.zeros(n_classes))


class Linear(CompiledLearner):
    """Softmax regression. With two classes it is ordinary logistic regression at twice the rate."""

    dtype = np.float64
    adds_classes = True

    def __init__(self, schema: Schema, seed: int = 0, lr: Positive = 0.01) -> None:
        super().__init__(schema, seed)
        self.core = new_logistic(schema.n_features, schema.n_classes, lr)

"""Online linear models: multinomial logistic regression, and least squares for a quantity."""

from typing import Any, NamedTuple

import numpy as np

from brstudy.kernels import linalg
from brstudy.kernels.jit import compiled
from brstudy.kernels.labels import entry_of
from brstudy.kernels.simd import padded_zeros
from brstudy.learners.templates.compiled import CompiledLearner
from brstudy.schema import Array, Classes, Quantity, Schema, State, Target
from brstudy.support.settings import Positive


@compiled
class Logistic(NamedTuple):
    rate: float
    weights: Array  # (classes, inputs and a bias)
    inputs: Array
    scores: Array  # probabilities, or the quantity
    is_quantity: bool = False

    def evaluate(self, x: Array) -> None:
        linalg.copy(self.inputs, x, len(x))
        self.inputs[len(x)] = 1
        for c in range(len(self.scores)):
            self.scores[c] = linalg.dot(self.weights[c], self.inputs)
        if not self.is_quantity:
            linalg.softmax(self.scores)

    def learn(self, rows: Array, label: Any) -> None:
        self.evaluate(rows[0])
        self.learn_evaluated(label)

    def learn_evaluated(self, label: Any) -> None:
        """Take a gradient step on the row that was evaluated last."""
        rate = self.rate
        if self.is_quantity:  # an implicit step, which no rate can make overshoot
            rate /= 1 + rate * linalg.dot(self.inputs, self.inputs)
        for c in range(len(self.scores)):
            step = rate * (entry_of(label, c) - self.scores[c])
            linalg.add_scaled(self.weights[c], step, self.inputs)

    def state(self) -> State:
        return {"weights": self.weights}


def new_logistic(n_inputs: int, target: Target, rate: float) -> Logistic:
    weights = padded_zeros(target.n_scores, n_inputs + 1)
    inputs = padded_zeros(n_inputs + 1)
    return Logistic(
        float(rate), weights, inputs, np.zeros(target.n_scores), isinstance(target, Quantity)
    )


class Linear(CompiledLearner):
    """Softmax regression, or for a quantity linear regression.

    With two classes it is ordinary logistic regression at twice the rate.
    """

    targets = (Classes, Quantity)
    dtype = np.float64
    adds_classes = True

    def __init__(self, schema: Schema, seed: int = 0, lr: Positive = 0.01) -> None:
        super().__init__(schema, seed)
        self.core = new_logistic(schema.n_features, schema.target, lr)

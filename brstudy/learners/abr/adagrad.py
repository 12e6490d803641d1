"""ABR's linear expert on the row and its history."""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import copy
from brstudy.kernels.scaler import Scaler, new_scaler
from brstudy.learners.linear import Logistic, new_logistic
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, State, Target

RATE = 0.02
INTERCEPT_INPUT = 3.0  # a further constant input, so that the intercept settles before the weights


@compiled
class AdaGradLogistic(NamedTuple):
    """Softmax regression whose steps shrink as labels come, so that it averages out their noise."""

    scaler: Scaler
    logistic: Logistic
    squares: Array  # per weight: the sum of its squared gradients, from 1
    scaled: Array  # scratch

    def descend_and_vote(self, steps: Steps, X: Array, told: Array, memos: Array, at: int) -> None:
        """Take the steps, and write the votes into the memos' row `at`."""
        logistic = self.logistic
        for step in range(len(steps.asks)):
            row, label = steps.asks[step], steps.tells[step]
            x = X[row] if row != NONE else told[label]
            self.scaler.scale_row(x, self.scaled)
            logistic.evaluate(self.scaled)
            if row != NONE:
                copy(memos[steps.ask_slots[row], at], logistic.scores, len(logistic.scores))
            if label != NONE:
                self.adagrad_step(steps.labels[label])
                self.scaler.observe(x)

    def adagrad_step(self, label: int) -> None:
        logistic = self.logistic
        for c in range(len(logistic.scores)):
            error = logistic.scores[c] - (c == label)
            weights, squares = logistic.weights[c], self.squares[c]
            for j in range(len(squares)):
                gradient = error * logistic.inputs[j]
                squares[j] += gradient * gradient
                weights[j] -= logistic.rate * gradient / math.sqrt(squares[j])

    def state(self) -> State:
        return {"scaler": self.scaler.state(), "squares": self.squares} | self.logistic.state()


def new_adagrad_logistic(n_features: int, target: Target) -> AdaGradLogistic:
    return AdaGradLogistic(
        scaler=new_scaler(n_features),
        logistic=new_logistic(n_features + 1, target, RATE),
        squares=np.ones((target.n_scores, n_features + 2)),
        scaled=np.append(np.zeros(n_features), INTERCEPT_INPUT),
    )

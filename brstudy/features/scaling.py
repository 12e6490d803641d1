"""Running standardisation and gap filling, from earlier samples only."""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.learners.base import Learner
from brstudy.learners.templates.block import feature_rows
from brstudy.schema import Array, State

CLIP = 5.0


@compiled
class Scaler(NamedTuple):
    standardise: bool  # if not, only gaps are filled
    n_seen: Array
    mean: Array
    squares: Array  # of deviations from the mean

    def scale_row(self, x: Array, out: Array) -> None:
        for j in range(len(x)):
            value = x[j] if math.isfinite(x[j]) else self.mean[j]
            if not self.standardise:
                out[j] = value
            elif self.squares[j] > 0:
                deviation = (value - self.mean[j]) * math.sqrt(self.n_seen[j] / self.squares[j])
                out[j] = min(max(deviation, -CLIP), CLIP)
            else:
                out[j] = 0

    def scale(self, X: Array, out: Array) -> None:
        for i in range(len(X)):
            self.scale_row(X[i], out[i])

    def scale_then_learn(self, X: Array, ahead: Array, out: Array, out_ahead: Array) -> None:
        for i in range(len(X)):
            if len(ahead):
                self.scale_row(ahead[i], out_ahead[i])
            self.scale_row(X[i], out[i])
            for j in range(X.shape[1]):
                if math.isfinite(X[i, j]):
                    self.n_seen[j] += 1
                    deviation = X[i, j] - self.mean[j]
                    self.mean[j] += deviation / self.n_seen[j]
                    self.squares[j] += deviation * (X[i, j] - self.mean[j])

    def state(self) -> State:
        return {"n_seen": self.n_seen, "mean": self.mean, "squares": self.squares}


class Scaled(Learner):
    """A learner behind its scaler: this is what a study runs and saves."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.schema = learner, learner.schema
        self.events = learner.events
        self.modes, self.initial_mode = learner.modes, learner.initial_mode
        standardise = learner.standardise and not self.schema.prescaled
        self.scaler = Scaler(standardise, *np.zeros((3, self.schema.n_features)))

    def predict(self, X: Array) -> Array:
        return self.learner.predict(self._scaled(X))

    def predict_proba(self, X: Array) -> Array:
        return self.learner.predict_proba(self._scaled(X))

    def test_then_train(self, X: Array, y: Array) -> Array:
        return self.learner.test_then_train(self._scaled_then_learnt(X, X[:0])[0], y)

    def test_ahead_then_train(self, X: Array, y: Array, ahead: Array) -> Array:
        if len(ahead) != len(X):
            raise ValueError(f"{len(X)} rows to learn came with {len(ahead)} to predict.")
        X, ahead = self._scaled_then_learnt(X, ahead)
        return self.learner.test_ahead_then_train(X, y, ahead)

    def state(self) -> State:
        return {"scaler": self.scaler.state(), "learner": self.learner.state()}

    def restore(self, state: State) -> None:
        self.learner.restore(state["learner"])

    def _scaled(self, X: Array) -> Array:
        X = feature_rows(X, self.schema, np.float64)
        out = np.empty_like(X)
        self.scaler.scale(X, out)
        return out

    def _scaled_then_learnt(self, X: Array, ahead: Array) -> tuple[Array, Array]:
        X, ahead = (feature_rows(rows, self.schema, np.float64) for rows in (X, ahead))
        out, out_ahead = np.empty_like(X), np.empty_like(ahead)
        self.scaler.scale_then_learn(X, ahead, out, out_ahead)
        return out, out_ahead

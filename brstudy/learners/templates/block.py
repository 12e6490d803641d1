"""The base of learners that score every class and take many steps per call."""

from abc import abstractmethod

import numpy as np

from brstudy.errors import Diverged
from brstudy.kernels.distributions import PROBABILITIES, to_probabilities
from brstudy.learners.base import Learner
from brstudy.learners.steps import Cast, Steps
from brstudy.schema import Array, Schema, State


class BlockLearner(Learner):
    """Predicts the highest score. A subclass writes `_score`, and all else follows from it."""

    savable = True
    score_kind = PROBABILITIES
    dtype: type = np.float32  # of the rows that `_score` gets

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        super().__init__(schema, seed)
        self.n_learnt = 0

    @abstractmethod
    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        """Take the steps, and return a new array of one score per row of `X` and class."""

    def _score_kinds(self, n_rows: int) -> Array:
        """For the rows just scored."""
        return np.full(n_rows, self.score_kind, np.uint8)

    def run_steps(self, steps: Steps, X: Array, told: Array, memos: Array) -> Cast:
        scores, predictions = (
            self._checked_scores(steps, X, told, memos),
            np.empty(len(X), np.int64),
        )
        to_probabilities(scores, self._score_kinds(len(X)), predictions)
        if len(X) and predictions.min() < 0:
            raise Diverged(self.n_learnt + int(steps.labels_before()[np.argmax(predictions < 0)]))
        self.n_learnt += len(told)
        return Cast(predictions, scores)

    def scores(self, X: Array) -> Array:
        return self._checked_scores(
            Steps.asking(np.arange(len(X))), X, X[:0], self.new_memos(len(X))
        )

    def predict(self, X: Array) -> Array:
        return self.cast(X).predictions

    def predict_proba(self, X: Array) -> Array:
        return self.cast(X).probabilities

    def test_then_train(self, X: Array, y: Array) -> Array:
        return self.run_steps(Steps.prompt(y), X, X, self.new_memos(len(X))).predictions

    def state(self) -> State:
        return {"n_learnt": self.n_learnt}

    def restore(self, state: State) -> None:
        self.n_learnt = int(state["n_learnt"])

    def _checked_scores(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        """Kernels check no bounds."""
        y = steps.labels
        if len(X) != steps.n_rows or len(told) != len(y):
            raise ValueError(f"{len(told)} rows came with {len(y)} labels.")
        if len(y) and not 0 <= y.min() <= y.max() < self.schema.n_classes:
            raise ValueError(f"Labels must lie between 0 and {self.schema.n_classes - 1}.")
        rows = feature_rows(X, self.schema.n_features, self.dtype)
        told = rows if told is X else feature_rows(told, self.schema.n_features, self.dtype)
        return self._score(steps, rows, told, memos)


def feature_rows(X: Array, n_features: int, dtype: type) -> Array:
    """`X` in the one layout that kernels are compiled for."""
    rows: Array = np.ascontiguousarray(X, dtype)
    if rows.shape[1:] != (n_features,):
        raise ValueError(f"Expected rows of {n_features} features, not shape {rows.shape}.")
    return rows if rows.flags.writeable and rows.flags.aligned else rows.copy()

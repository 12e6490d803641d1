"""The base of learners that score every class and take many steps per call."""

from abc import abstractmethod
from functools import lru_cache

import numpy as np

from brstudy.errors import Diverged
from brstudy.kernels.distributions import PROBABILITIES, to_probabilities
from brstudy.learners.base import LabelScaleName, Learner
from brstudy.learners.overrides import overridden
from brstudy.learners.steps import Predictions, Steps
from brstudy.schema import Array, Schema, State


class BlockLearner(Learner):
    """A learner that predicts the class with the highest score, or a quantity as its one score.

    A subclass writes `_score`, and all else follows from it.
    """

    savable = True
    label_scale: LabelScaleName = "standard"
    score_kind = PROBABILITIES
    dtype: type = np.float32  # the type of the rows that `_score` gets

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        super().__init__(schema, seed)
        self.n_learnt = 0

    @abstractmethod
    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        """Take the steps, and return a new array of one score per row of `X` and class."""

    def _score_kinds(self, n_rows: int) -> Array:
        """Return the kind of scores, such as LOGITS, for each of the rows just scored."""
        return _all_of_kind(self.score_kind, n_rows)

    def run_steps(self, steps: Steps, X: Array, told: Array, memos: Array) -> Predictions:
        """Take the steps in one block, or a row at a time if a public method is overridden."""
        if overridden(self):
            return super().run_steps(steps, X, told, memos)
        return self._run_block(steps, X, told, memos)

    def _run_block(self, steps: Steps, X: Array, told: Array, memos: Array) -> Predictions:
        rows: Array = X.astype(self.dtype, copy=False)
        told = rows if told is X else told.astype(self.dtype, copy=False)
        self._diagnostics.move_to(self.n_learnt + len(told) - 1)
        return self._predictions_of(self._score(steps, rows, told, memos), steps)

    def _predictions_of(self, scores: Array, steps: Steps) -> Predictions:
        if self.schema.is_quantity:
            self.n_learnt += len(steps.labels)
            return Predictions(
                scores[:, 0], self.schema.target.certain_of(scores[:, 0], len(scores))
            )
        predictions = np.empty(len(scores), np.int64)
        if len(scores):
            n_finite = to_probabilities(scores, self._score_kinds(len(scores)), predictions)
            if n_finite < len(scores):
                raise Diverged(self.n_learnt + int(steps.labels_before()[n_finite]))
        self.n_learnt += len(steps.labels)
        return Predictions(predictions, scores)

    def predict_with_proba(self, X: Array) -> Predictions:
        scores = np.array(self.scores(X), np.float64, order="C")
        if scores.shape != (len(X), self.schema.n_scores):  # kernels check no bounds
            raise ValueError("scores must return one number for each row and class")
        return self._predictions_of(scores, Steps.predicting(len(X), self.schema.target))

    def scores(self, X: Array) -> Array:
        X = self._checked(X)
        steps = Steps.predicting(len(X), self.schema.target)
        return self._score(steps, X, X[:0], self.new_memos(len(X)))

    def predict(self, X: Array) -> Array:
        return self.predict_with_proba(X).labels

    def predict_proba(self, X: Array) -> Array:
        if self.schema.is_quantity:
            return super().predict_proba(X)
        return self.predict_with_proba(X).outputs

    def test_then_train(self, X: Array, y: Array) -> Array:
        X = self._checked(X)
        steps = Steps.checked_prompt(len(X), y, self.schema.target)
        return self._run_block(steps, X, X, self.new_memos(len(X))).labels

    def state(self) -> State:
        return {"n_learnt": self.n_learnt}

    def restore(self, state: State) -> None:
        self.n_learnt = int(state["n_learnt"])

    def _checked(self, X: Array) -> Array:
        return feature_rows(X, self.schema.n_features, self.dtype)


def feature_rows(X: Array, n_features: int, dtype: type) -> Array:
    """Return `X` in the one memory layout that kernels are compiled for."""
    rows: Array = np.ascontiguousarray(X, dtype)
    if rows.shape[1:] != (n_features,):
        raise ValueError(f"Expected rows of {n_features} features, not shape {rows.shape}.")
    return rows if rows.flags.behaved else rows.copy()  # behaved means aligned and writeable


@lru_cache(maxsize=16)
def _all_of_kind(kind: int, n_rows: int) -> Array:
    return np.full(n_rows, kind, np.uint8)

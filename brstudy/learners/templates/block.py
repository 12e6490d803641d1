"""The base of learners that score every class and learn a whole block per call."""

from abc import abstractmethod

import numpy as np

from brstudy.errors import Diverged
from brstudy.learners.base import Learner
from brstudy.schema import Array, Schema, State


class BlockLearner(Learner):
    """Predicts the highest score, and learns a whole block per call."""

    savable = True

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        super().__init__(schema, seed)
        self.n_learnt = 0

    @abstractmethod
    def scores(self, X: Array) -> Array:
        """One score per row and class."""

    @abstractmethod
    def _learn(self, X: Array, y: Array, ahead: Array) -> Array:
        """The predictions for `ahead`, or for `X` if that is empty; -1 marks divergence."""

    def predict(self, X: Array) -> Array:
        return best_classes(self.scores(X), self.n_learnt)

    def predict_proba(self, X: Array) -> Array:
        return nearest_distributions(self.scores(X))

    def test_then_train(self, X: Array, y: Array) -> Array:
        return self.test_ahead_then_train(X, y, X[:0])

    def test_ahead_then_train(self, X: Array, y: Array, ahead: Array) -> Array:
        y = np.array(y, np.int64)
        # Kernels check no bounds.
        if len(X) != len(y) or len(ahead) not in (0, len(y)):
            raise ValueError(f"{len(X)} rows came with {len(y)} labels.")
        if len(y) and not 0 <= y.min() <= y.max() < self.schema.n_classes:
            raise ValueError(f"Labels must lie between 0 and {self.schema.n_classes - 1}.")
        predictions = self._learn(X, y, ahead)
        if (predictions < 0).any():
            raise Diverged(self.n_learnt + int(np.argmax(predictions < 0)))
        self.n_learnt += len(y)
        return predictions

    def state(self) -> State:
        return {"n_learnt": self.n_learnt}

    def restore(self, state: State) -> None:
        self.n_learnt = int(state["n_learnt"])


def feature_rows(X: Array, schema: Schema, dtype: type = np.float32) -> Array:
    """`X` in the one layout that kernels are compiled for."""
    rows = np.require(X, dtype, ["C", "W", "A", "E"])
    if rows.shape[1:] != (schema.n_features,):
        raise ValueError(f"Expected rows of {schema.n_features} features, not shape {rows.shape}.")
    return rows


def best_classes(scores: Array, sample: int) -> Array:
    if not np.isfinite(scores).all():
        raise Diverged(sample)
    return scores.argmax(axis=1)


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def nearest_distributions(scores: Array) -> Array:
    """Project each row on the probability simplex, as suits least-squares outputs."""
    ranked = -np.sort(-scores, axis=1)
    shifts = (ranked.cumsum(axis=1) - 1) / np.arange(1, scores.shape[1] + 1)
    return np.maximum(scores - shifts.max(axis=1, keepdims=True), 0)

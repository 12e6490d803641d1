"""The interface of a learner, and three ways to meet it."""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from brstudy.errors import Diverged
from brstudy.schema import Array, Schema


class Mode(IntEnum):
    NONE = 0
    RLS = 1
    OGD = 2


class Event(NamedTuple):
    sample: int  # counted in samples learnt
    kind: str  # warning, drift, switch_to_ogd or switch_to_rls
    value: float


class Learner(ABC):
    """A classifier over rows of finite features and classes numbered from 0."""

    standardise = True  # False asks for the raw features, with gaps filled
    initial_mode = Mode.NONE

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        self.schema = schema
        self.events: list[Event] = []

    @abstractmethod
    def predict(self, X: Array) -> Array:
        """A class for each row. Changes nothing."""

    @abstractmethod
    def test_then_train(self, X: Array, y: Array) -> Array:
        """Predict each row, then learn it."""

    def test_ahead_then_train(self, X: Array, y: Array, ahead: Array) -> Array:
        """For late labels: predict `ahead[i]`, then learn `X[i]`."""
        predictions = np.empty(len(y), np.int64)
        for i in range(len(y)):
            predictions[i] = self.predict(ahead[i : i + 1])[0]
            self.test_then_train(X[i : i + 1], y[i : i + 1])
        return predictions

    def predict_proba(self, X: Array) -> Array:
        return np.eye(self.schema.n_classes)[self.predict(X)]


class RowLearner(Learner):
    """The easiest base for a new learner: one sample at a time."""

    @abstractmethod
    def predict_one(self, x: Array) -> int: ...

    @abstractmethod
    def learn_one(self, x: Array, y: int) -> None: ...

    def predict(self, X: Array) -> Array:
        return np.array([self.predict_one(x) for x in X], np.int64)

    def test_then_train(self, X: Array, y: Array) -> Array:
        return self.test_ahead_then_train(X, y, X)

    def test_ahead_then_train(self, X: Array, y: Array, ahead: Array) -> Array:
        predictions = np.empty(len(y), np.int64)
        for i, label in enumerate(y.tolist()):
            predictions[i] = self.predict_one(ahead[i])
            self.learn_one(X[i], label)
        return predictions


class BlockLearner(Learner):
    """Predicts the highest score, and learns a whole block per call."""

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

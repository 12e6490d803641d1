"""The base of learners whose whole step is a kernel."""

from functools import cache
from typing import Any

import numpy as np

from brstudy.kernels.jit import kernel
from brstudy.kernels.linalg import argmax, copy
from brstudy.learners.templates.block import BlockLearner, feature_rows
from brstudy.schema import Array, State


class CompiledLearner(BlockLearner):
    """`core` is a `@compiled` tuple with a `scores` array and two methods that fill it.

    `evaluate(x)` only scores. `learn(rows, label)` scores `rows[0]` and then learns it; the
    later rows are the samples to come, whose features it may prepare in one product.
    """

    core: Any
    dtype: type = np.float32

    def scores(self, X: Array) -> Array:
        scores = np.empty((len(X), self.schema.n_classes))
        compiled_for(_score_rows, type(self.core))(self.core, self._rows(X), scores)
        return scores

    def _learn(self, X: Array, y: Array, ahead: Array) -> Array:
        predictions = np.full(len(y), -1)
        loop = compiled_for(_learn_rows, type(self.core))
        loop(self.core, self._rows(X), y, self._rows(ahead), predictions)
        return predictions

    def state(self) -> State:
        return super().state() | self.core.state()

    def _rows(self, X: Array) -> Array:
        return feature_rows(X, self.schema, self.dtype)


compiled_for: Any = cache(kernel)


def _score_rows(core: Any, X: Array, scores: Array) -> None:
    for i in range(len(X)):
        core.evaluate(X[i])
        copy(scores[i], core.scores, len(core.scores))


def _learn_rows(core: Any, X: Array, y: Array, ahead: Array, predictions: Array) -> None:
    for i in range(len(y)):
        if len(ahead):
            core.evaluate(ahead[i])
            predictions[i] = argmax(core.scores)
        core.learn(X[i:], y[i])
        if not len(ahead):
            predictions[i] = argmax(core.scores)
        if predictions[i] < 0:
            return

"""Baselines that ignore the features. A learner that loses to one has learnt nothing useful."""

import numpy as np

from brstudy.learners.templates.block import BlockLearner
from brstudy.schema import Array, Schema, State


class NoChange(BlockLearner):
    """Repeats the last label it was given."""

    standardise = False

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        super().__init__(schema, seed)
        self.last = 0

    def scores(self, X: Array) -> Array:
        return np.tile(np.arange(self.schema.n_classes) == self.last, (len(X), 1)).astype(float)

    def _learn(self, X: Array, y: Array, ahead: Array) -> Array:
        labels = np.concatenate([[self.last], y])
        self.last = int(labels[-1])
        return labels[:-1]

    def state(self) -> State:
        return super().state() | {"last": self.last}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.last = int(state["last"])


class Majority(BlockLearner):
    """Predicts the most frequent label so far."""

    standardise = False

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        super().__init__(schema, seed)
        self.counts = np.zeros(schema.n_classes, np.int64)

    def scores(self, X: Array) -> Array:
        return np.tile(self.counts / max(self.counts.sum(), 1), (len(X), 1))

    def _learn(self, X: Array, y: Array, ahead: Array) -> Array:
        arrivals = y[:, None] == np.arange(self.schema.n_classes)
        counts = np.vstack([self.counts, arrivals]).cumsum(axis=0)
        self.counts = counts[-1].copy()
        return counts[:-1].argmax(axis=1)

    def state(self) -> State:
        return super().state() | {"counts": self.counts}

"""The base of learners that train on whole chunks."""

from abc import abstractmethod

import numpy as np

from brstudy.learners.templates.block import BlockLearner, best_classes, feature_rows
from brstudy.schema import Array, Schema, State


class ChunkedLearner(BlockLearner):
    """Every sample is predicted by the model as it stood after the last whole chunk."""

    def __init__(self, schema: Schema, seed: int, chunk_size: int) -> None:
        super().__init__(schema, seed)
        self.chunk_X = np.zeros((chunk_size, schema.n_features))
        self.chunk_y = np.zeros(chunk_size, np.int64)

    @abstractmethod
    def _train(self, X: Array, y: Array, last_sample: int) -> None: ...

    def _learn(self, X: Array, y: Array, ahead: Array) -> Array:
        X = feature_rows(X, self.schema, np.float64)
        queries, predictions, start = ahead if len(ahead) else X, np.empty(len(y), np.int64), 0
        while start < len(y):
            filled = (self.n_learnt + start) % len(self.chunk_y)
            n = min(len(self.chunk_y) - filled, len(y) - start)
            rows, slots = slice(start, start + n), slice(filled, filled + n)
            predictions[rows] = best_classes(self.scores(queries[rows]), self.n_learnt + start)
            self.chunk_X[slots], self.chunk_y[slots] = X[rows], y[rows]
            start += n
            if slots.stop == len(self.chunk_y):
                self._train(self.chunk_X, self.chunk_y, self.n_learnt + start - 1)
        return predictions

    def state(self) -> State:
        return super().state() | {"chunk_X": self.chunk_X, "chunk_y": self.chunk_y}

"""The base of learners that train on whole chunks."""

from abc import abstractmethod

import numpy as np

from brstudy.learners.steps import Steps
from brstudy.learners.templates.block import BlockLearner
from brstudy.schema import Array, Schema, State
from brstudy.support.memory import require_memory


class ChunkedLearner(BlockLearner):
    """A learner that predicts every sample as it stood after the last whole chunk."""

    dtype = np.float64

    def __init__(self, schema: Schema, seed: int, chunk_size: int) -> None:
        super().__init__(schema, seed)
        require_memory(8 * chunk_size * schema.n_features, "model.chunk_size")
        self.chunk_X = np.zeros((chunk_size, schema.n_features))
        self.chunk_y = np.zeros(chunk_size, np.int64)

    @abstractmethod
    def _current_scores(self, X: Array) -> Array: ...

    @abstractmethod
    def _train(self, X: Array, y: Array, last_sample: int) -> None: ...

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        size = len(self.chunk_y)
        scores = np.empty((len(X), self.schema.n_classes))
        chunk_ends = range(size - self.n_learnt % size, len(told) + 1, size)
        for part, rows, labels in steps.cut_after(chunk_ends):
            if part.n_rows:
                scores[rows] = self._current_scores(X[rows])
            filled = (self.n_learnt + labels.start) % size
            places = slice(filled, filled + len(part.labels))
            self.chunk_X[places] = told[labels]
            self.chunk_y[places] = part.labels
            if places.stop == size:
                self._train(self.chunk_X, self.chunk_y, self.n_learnt + labels.stop - 1)
        return scores

    def state(self) -> State:
        return super().state() | {"chunk_X": self.chunk_X, "chunk_y": self.chunk_y}

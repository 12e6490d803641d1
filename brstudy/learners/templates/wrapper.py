"""The base of learners that hand each row to another library's classifier."""

from abc import abstractmethod

import numpy as np

from brstudy.kernels.distributions import FLOOR
from brstudy.learners.base import RowLearner
from brstudy.learners.overrides import users_methods
from brstudy.learners.steps import Cast
from brstudy.schema import Array


class Wrapper(RowLearner):
    """A forest is slow, so one question gives both the class and the probabilities."""

    @abstractmethod
    def _ask(self, x: Array, votes: Array) -> int:
        """Write the row's vote for each class into `votes`, and return the predicted class."""

    def predict_proba(self, X: Array) -> Array:
        return self._ask_rows(X).probabilities

    def _cast_rows(self, X: Array) -> Cast:
        if users_methods(type(self)) & {"predict_one", "predict", "predict_proba"}:
            return super()._cast_rows(X)
        return self._ask_rows(X)

    def _ask_rows(self, X: Array) -> Cast:
        n_classes = self.schema.n_classes
        predictions, shares = np.zeros(len(X), np.int64), np.zeros((len(X), n_classes))
        for i, x in enumerate(X):
            predictions[i] = self._ask(x, shares[i])
        shares[~(shares.sum(axis=1) > 0)] = 1  # it abstained
        shares /= shares.sum(axis=1, keepdims=True)
        return Cast(predictions, FLOOR + (1 - n_classes * FLOOR) * shares)

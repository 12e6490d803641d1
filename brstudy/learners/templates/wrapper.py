"""The bases of learners that hand each row to another library's classifier or regressor."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np

from brstudy.learners.base import RowLearner
from brstudy.learners.overrides import overridden
from brstudy.learners.steps import Predictions
from brstudy.schema import LEAST_PROBABILITY, Array, Schema
from brstudy.support.words import listed


class Wrapper(RowLearner):
    """A learner around another library's estimator."""

    reports_alarms = False  # the alarms of the estimator's own detectors stay inside it
    counterparts: ClassVar[tuple[str, ...]]  # the library's configs for the other kind of target

    @classmethod
    def refusal(cls, schema: Schema) -> str | None:
        reason = super().refusal(schema)
        return reason and f"{reason} For that, its library has {listed(cls.counterparts)}."

    @cached_property
    def _columns(self) -> Array:
        """The positions of the features, in the order in which their source has them."""
        return np.array(self.schema.source_order or range(self.schema.n_features), np.int64)


class ClassifierWrapper(Wrapper):
    """A learner around another library's classifier.

    A forest is slow to predict, so one call of it gives both the class and the probabilities.
    """

    @abstractmethod
    def _ask(self, x: Array, votes: Array) -> int:
        """Write the row's vote for each class into `votes`, and return the predicted class."""

    def predict_proba(self, X: Array) -> Array:
        if "predict_proba_one" in overridden(self):
            return super().predict_proba(X)
        return self._ask_rows(X).outputs

    def _predict_rows(self, X: Array) -> Predictions:
        if overridden(self) & {"predict_one", "predict", "predict_proba", "predict_proba_one"}:
            return super()._predict_rows(X)
        return self._ask_rows(X)

    def _ask_rows(self, X: Array) -> Predictions:
        n_classes = self.schema.n_classes
        predictions = np.zeros(len(X), np.int64)
        shares = np.zeros((len(X), n_classes))
        for i, x in enumerate(X):
            predictions[i] = self._ask(x, shares[i])
        has_voted = shares.sum(axis=1) > 0
        shares[~has_voted] = 1  # where it abstained, all classes are equally likely
        shares /= shares.sum(axis=1, keepdims=True)
        probabilities = LEAST_PROBABILITY + (1 - n_classes * LEAST_PROBABILITY) * shares
        return Predictions(predictions, probabilities)

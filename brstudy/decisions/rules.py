"""The rules that answer a row at the least expected cost, and the interface of all rules."""

from abc import ABC, abstractmethod
from statistics import NormalDist

import numpy as np

from brstudy.decision import ClassCosts, ErrorCosts
from brstudy.learners.steps import Predictions
from brstudy.schema import Array, State


class Rule(ABC):
    """Replaces a learner's predicted labels. Its probabilities and intervals stay as they are.

    A rule never writes into its arrays, so a shallow copy is independent of it.
    """

    @abstractmethod
    def decide(self, predicted: Predictions) -> Array:
        """Return the answers for the next rows of the stream."""

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:  # noqa: B027
        """Take over a saved state, as `Learner.restore` does."""


class CheapestClass(Rule):
    def __init__(self, costs: ClassCosts, n_classes: int) -> None:
        matrix = costs.matrix(n_classes)
        # Most entries of a row are equal, and what all answers cost alike decides nothing.
        usual = np.median(matrix, axis=1, keepdims=True) if n_classes > 2 else 0
        self.labels, self.answers = np.nonzero(matrix - usual)
        self.extra_costs = (matrix - usual)[self.labels, self.answers]

    def decide(self, predicted: Predictions) -> Array:
        """Add up in a fixed order, so that a row gets the same answer in any batch."""
        expected = np.zeros(predicted.outputs.T.shape)
        extra = predicted.outputs[:, self.labels] * self.extra_costs
        np.add.at(expected, self.answers, extra.T)
        return expected.argmin(axis=0)


class CheapestAmount(Rule):
    """Moves a prediction towards the end of its interval at which an error costs less.

    That end is a calibrated quantile. Between the two, the errors are taken to be normal.
    """

    def __init__(self, costs: ErrorCosts, coverage: float) -> None:
        score_of = NormalDist().inv_cdf
        self.end = int(costs.quantile > 0.5)
        self.reach = abs(score_of(costs.quantile)) / score_of((1 + coverage) / 2)

    def decide(self, predicted: Predictions) -> Array:
        ends = predicted.outputs[:, self.end]
        return np.asarray(predicted.labels + self.reach * (ends - predicted.labels))

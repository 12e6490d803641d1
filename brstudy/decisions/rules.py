"""The interface of a rule, and the rule that answers with the class of least expected cost."""

from abc import ABC, abstractmethod

import numpy as np

from brstudy.decision import ClassCosts
from brstudy.learners.steps import Predictions, Steps
from brstudy.schema import Array, State


class Rule(ABC):
    """Replaces a learner's predicted labels. Its probabilities and intervals stay as they are.

    A rule never writes into its arrays, so a shallow copy is independent of it.
    """

    memo_size = 0  # numbers that it keeps for a row until the label comes

    @abstractmethod
    def decide(self, predicted: Predictions) -> Array:
        """Return the answers for the next rows of the stream, among which no label comes."""

    def run(self, steps: Steps, predicted: Predictions, memos: Array) -> Array:
        """Return the answers for the steps' rows, and learn their labels. `memos` are by slot."""
        return self.decide(predicted)

    def settle(self) -> None:  # noqa: B027
        """Get ready to be saved at the end of a study."""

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

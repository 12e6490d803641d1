"""The interface of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple

import numpy as np

from brstudy.schema import Array, Schema, State


class EventKind(StrEnum):
    WARNING = "warning"
    DRIFT = "drift"
    SWITCH = "switch"


class Event(NamedTuple):
    """Something that happened inside a learner, just after it learnt its `sample`-th row."""

    sample: int
    kind: EventKind
    value: float
    mode: str | None = None  # that a switch enters

    @property
    def label(self) -> str:
        return f"switch_to_{self.mode}" if self.kind == EventKind.SWITCH else str(self.kind)


class Learner(ABC):
    """A classifier over rows of finite features and classes numbered from 0.

    Predicting must change nothing, and a prediction must not depend on its own label or on later
    rows. The annotations of a subclass's constructor state its settings and their ranges.

    Parameters
    ----------
    schema
        The numbers of features and classes.
    seed
        For all of the learner's randomness.

    Attributes
    ----------
    standardise
        False asks for the raw features, with gaps filled.
    modes, initial_mode
        The names of the ways in which the learner can work, if it switches between several.
    events
        Its warnings, drifts and switches.

    Examples
    --------
    >>> class Sign(Learner):
    ...     def predict(self, X):
    ...         return (X[:, 0] > 0).astype(int)
    ...
    ...     def test_then_train(self, X, y):
    ...         return self.predict(X)
    >>> Sign(Schema(n_features=1, n_classes=2)).predict(np.array([[-1.0], [2.0]]))
    array([0, 1])
    """

    standardise = True
    modes: tuple[str, ...] = ()
    initial_mode: str | None = None
    savable: ClassVar[bool] = False  # whether it has a `state`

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
        """A distribution over the classes for each row. Changes nothing."""
        return np.eye(self.schema.n_classes)[self.predict(X)]

    def state(self) -> State:
        """All that it has drawn or learnt. The names are those of the saved file: keep them."""
        raise NotImplementedError

    def restore(self, state: State) -> None:  # noqa: B027
        """Take over a saved state's numbers, and its arrays of changing shape.

        The other arrays are then filled in place, and the result is checked against the file.
        """

    @classmethod
    def needs_code(cls, settings: Mapping[str, Any]) -> str | None:
        """What, in these settings, a file of arrays could not bring back."""
        return None


class RowLearner(Learner):
    """The easiest base for a new learner: one sample at a time. Its parameters are `Learner`'s.

    Examples
    --------
    >>> class Parrot(RowLearner):
    ...     last = 0
    ...
    ...     def predict_one(self, x):
    ...         return self.last
    ...
    ...     def learn_one(self, x, y):
    ...         self.last = y
    >>> Parrot(Schema(1, 3)).test_then_train(np.zeros((3, 1)), np.array([2, 1, 1]))
    array([0, 2, 1])
    """

    @abstractmethod
    def predict_one(self, x: Array) -> int:
        """The class of one row. Changes nothing."""

    @abstractmethod
    def learn_one(self, x: Array, y: int) -> None:
        """Learn that the row `x` has the class `y`."""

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

"""The interface of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import StrEnum
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from brstudy.errors import Diverged, UserError
from brstudy.learners.diagnostics import Diagnostics
from brstudy.learners.overrides import LeakWatch, calls_record, overridden, refuse_idle_methods
from brstudy.learners.steps import NONE, Predictions, Steps
from brstudy.schema import Array, Classes, Schema, State, Target
from brstudy.support.sizes import pickled_size

_BOOKKEEPING = ("schema", "events", "_diagnostics", "_leak_watch")


class EventKind(StrEnum):
    WARNING = "warning"
    DRIFT = "drift"
    SWITCH = "switch"


class Inputs(StrEnum):
    """What a learner reads."""

    ROW = "the row"
    HISTORY = "the row and the past"
    LABELS = "earlier labels only"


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
    mode_names, initial_mode
        The names of the ways in which the learner can work, if it switches between several.
    events
        Its warnings, drifts and switches.
    search
        Ranges by setting, which add to the search space of its parent class.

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
    mode_names: tuple[str, ...] = ()
    initial_mode: str | None = None
    search: ClassVar[dict[str, Any]] = {}
    targets: ClassVar[tuple[type[Target], ...]] = (Classes,)  # the kinds that it can learn
    savable: ClassVar[bool] = False  # whether it has a `state`
    adds_classes: ClassVar[bool] = False  # whether that state fits a learner with more classes
    memo_size = 0  # rows of one number per class, kept from a prediction until its label comes
    reports_alarms = True  # if not, the metrics of its detector are undefined
    # By name, the remedy for a method that a subclass might write, but that nothing would call.
    mistaken_methods: ClassVar[dict[str, str]] = dict.fromkeys(
        ["predict_one", "predict_proba_one", "learn_one"],
        "Its parent is no RowLearner, so override test_then_train(X, y) and predict(X) instead.",
    )
    is_online: ClassVar[bool] = True  # if not, it is fitted anew from time to time
    _n_labels = 0  # that `run_steps` has handed over

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        if not isinstance(schema.target, self.targets):
            raise UserError(f"{type(self).__name__} cannot learn a target of {schema.target}.")
        self.schema = schema
        self.events: list[Event] = []
        refuse_idle_methods(type(self), self.mistaken_methods)

    @abstractmethod
    def predict(self, X: Array) -> Array:
        """A class for each row. Changes nothing."""

    @abstractmethod
    def test_then_train(self, X: Array, y: Array) -> Array:
        """Predict each row, then learn it."""

    def predict_proba(self, X: Array) -> Array:
        """A distribution over the classes for each row. Changes nothing.

        Unless a subclass writes this, the predicted class gets all of it.
        """
        return self.schema.target.certain_of(self.predict(X), len(X))

    def record(self, name: str, value: float) -> None:
        """Add a point to the curve of this name, at the sample that is being learnt."""
        self._diagnostics.add(name, value)

    def n_bytes(self) -> int | None:
        """The metric `model_bytes`: the size of its attributes, or None if it cannot be told."""
        own = {name: value for name, value in vars(self).items() if name not in _BOOKKEEPING}
        return pickled_size(own)

    def predict_with_proba(self, X: Array) -> Predictions:
        """Each row's class and probabilities. Changes nothing."""
        steps = Steps.predicting(len(X), self.schema.target)
        return self.run_steps(steps, X, X[:0], self.new_memos(len(X)))

    def run_steps(self, steps: Steps, X: Array, told: Array, memos: Array) -> Predictions:
        """Predict the rows of `X`, and learn those of `told`, in the order of the steps."""
        if steps.is_prompt and not self._needs_single_rows:
            self._count_labels(len(X))
            predictions = self.test_then_train(X, steps.labels)
            return Predictions(
                np.asarray(predictions), self.schema.target.certain_of(predictions, len(X))
            )
        if len(told) == 0:
            return self._predict_rows(X)
        target = self.schema.target
        labels: Array = np.empty(len(X), target.label_type)
        predicted = Predictions(labels, np.empty((len(X), target.n_outputs)))
        own = overridden(self)
        for row, label in zip(steps.asks.tolist(), steps.tells.tolist(), strict=True):
            if row != NONE:
                one = slice(row, row + 1)
                predicted.labels[one], predicted.probabilities[one] = self._predict_rows(X[one])
            if label == NONE:
                continue
            x, y, n_events = told[label], steps.labels[label].item(), len(self.events)
            self._count_labels(1)
            if "test_then_train" not in own:
                self._learn_row(x, y)
            elif row != NONE:
                self._overrule(predicted, row, self.test_then_train(x[None], np.array([y])), y)
            else:
                self._learn_late(x, y, must_agree="predict" not in own)
            for place in range(n_events, len(self.events)):  # it may count its rows otherwise
                self.events[place] = self.events[place]._replace(sample=self._n_labels - 1)
        return predicted

    def new_memos(self, n_slots: int) -> Array:
        return np.zeros((n_slots, self.memo_size, self.schema.target.n_outputs), np.float32)

    def take_records(self) -> dict[str, tuple[list[int], list[float]]]:
        """By name, the samples and the values that it has recorded since the last call."""
        return self._diagnostics.take()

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

    @classmethod
    def inputs(cls, settings: Mapping[str, Any]) -> Inputs | None:
        """None leaves it to the study's `features`."""
        return None

    @classmethod
    def libraries(cls, settings: Mapping[str, Any]) -> list[str]:
        """Those that it loads late. They must be installed, and their versions identify a run."""
        return []

    @classmethod
    def looks_for_drift(cls, settings: Mapping[str, Any]) -> bool:
        """Say whether it has a detector, so that a run without an alarm says something."""
        return False

    @classmethod
    def is_costly(cls, schema: Schema) -> bool:
        """Whether it is so slow on such a stream that a race cannot wait for it to catch up."""
        return False

    @classmethod
    def unused_settings(cls, settings: Mapping[str, Any]) -> list[str]:
        """Those that the others make idle, so that a default search leaves them alone."""
        return []

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        return Diagnostics()

    @cached_property
    def _leak_watch(self) -> LeakWatch:
        return LeakWatch()

    @cached_property
    def _has_probabilities(self) -> bool:
        return bool(overridden(self) & {"predict_proba", "predict_proba_one"}) or (
            type(self).predict_proba not in (Learner.predict_proba, RowLearner.predict_proba)
        )

    @property
    def _needs_single_rows(self) -> bool:
        """Whether `test_then_train` on a whole block would lose something of the learner's."""
        skips_predict = isinstance(self, RowLearner) and "predict" in overridden(self)
        return self._has_probabilities or calls_record(type(self)) or skips_predict

    def _predict_rows(self, X: Array) -> Predictions:
        predictions = np.asarray(self.predict(X))
        probabilities = self.schema.target.certain_of(predictions, len(X))
        if self._has_probabilities:
            shape, probabilities = probabilities.shape, np.asarray(self.predict_proba(X), float)
            if np.isnan(probabilities).any():
                raise Diverged(self._n_labels)
            is_whole = (
                probabilities.shape == shape
                and abs(probabilities.sum(axis=1) - 1).max(initial=0) < 1e-3
            )
            if not is_whole or (probabilities < 0).any():
                raise ValueError(
                    f"predict_proba must return {shape[1]} shares per row that add up to 1"
                )
        return Predictions(predictions, probabilities)

    def _count_labels(self, n: int) -> None:
        self._n_labels += n
        self._diagnostics.pin(self._n_labels - 1)

    def _learn_row(self, x: Array, label: int) -> None:
        self.test_then_train(x[None], np.array([label]))

    def _overrule(self, predicted: Predictions, row: int, predictions: Array, label: int) -> None:
        """What a user's own `test_then_train` returns is what is scored."""
        certain = self.schema.target.certain_of(predictions, 1)
        if predictions[0] != predicted.labels[row]:
            self._leak_watch.note(type(self).__name__, is_right=bool(predictions[0] == label))
            predicted.labels[row], predicted.probabilities[row] = predictions[0], certain[0]

    def _learn_late(self, x: Array, label: int, must_agree: bool) -> None:
        """The row was answered by `predict`, which must speak for `test_then_train` too."""
        expected = self.predict(x[None]) if must_agree else None
        found = self.test_then_train(x[None], np.array([label]))
        if expected is not None and not np.array_equal(found, expected):
            raise UserError(
                f"{type(self).__name__}.test_then_train predicts otherwise than the `predict` that "
                "it inherits, and rows whose labels come late are answered by that. Override both."
            )


def learner_class(target: Any) -> type[Learner]:
    """For asking a config's target about itself. A function that builds one has no answers."""
    return target if isinstance(target, type) and issubclass(target, Learner) else Learner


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

    mistaken_methods: ClassVar[dict[str, str]] = {}

    @abstractmethod
    def predict_one(self, x: Array) -> int:
        """The class of one row. Changes nothing."""

    @abstractmethod
    def learn_one(self, x: Array, y: int) -> None:
        """Learn that the row `x` has the class `y`."""

    def predict(self, X: Array) -> Array:
        return np.array([self.predict_one(x) for x in X], self.schema.target.label_type)

    def test_then_train(self, X: Array, y: Array) -> Array:
        predictions: Array = np.empty(len(y), self.schema.target.label_type)
        for i, label in enumerate(np.asarray(y).tolist()):
            predictions[i] = self.predict_one(X[i])
            self.learn_one(X[i], label)
        return predictions

    def predict_proba(self, X: Array) -> Array:
        """From `predict_proba_one(x)`, if a subclass has that: a list, or a dict by class."""
        if not hasattr(self, "predict_proba_one"):
            return super().predict_proba(X)
        classes, rows = range(self.schema.n_classes), []
        for x in X:
            shares = self.predict_proba_one(x)
            if isinstance(shares, Mapping):  # an empty one abstains, as in River
                shares = [shares.get(c, 0) if shares else 1 / len(classes) for c in classes]
            rows.append(shares)
        return np.array(rows, float).reshape(len(X), -1 if rows else len(classes))

    def _learn_row(self, x: Array, label: int) -> None:
        self.learn_one(x, label)

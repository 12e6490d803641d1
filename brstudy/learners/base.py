"""The interface of a learner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import StrEnum
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from brstudy.errors import Diverged, UserError
from brstudy.learners.diagnostics import Diagnostics
from brstudy.learners.overrides import LeakWatch, calls_record, overridden, refuse_uncalled_methods
from brstudy.learners.steps import NONE, Predictions, Steps
from brstudy.schema import Array, Classes, Schema, State, Target
from brstudy.support.paths import is_bundled
from brstudy.support.sizes import pickled_size

LabelScaleName = Literal["raw", "standard", "fixed"]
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
    mode: str | None = None  # the mode that a switch enters

    @property
    def label(self) -> str:
        return f"switch_to_{self.mode}" if self.kind == EventKind.SWITCH else str(self.kind)


class Learner(ABC):
    """A predictor over rows of finite features, of classes numbered from 0 or of a quantity.

    Predicting must change nothing, and a prediction must not depend on its own label or on later
    rows. The annotations of a subclass's constructor state its settings and their ranges.

    Parameters
    ----------
    schema
        The number of features, and what the labels are.
    seed
        The seed of all the learner's randomness.

    Attributes
    ----------
    standardise
        False asks for the raw features, with gaps filled.
    targets
        The kinds of label that it can learn: `Classes`, `Quantity` or both.
    label_scale
        In what form it gets a quantity, and predicts it. `"raw"` is the user's own unit.
        `"standard"` has the running mean at 0 and the running deviation at 1, and clips wild
        labels. `"fixed"` does so by the first few labels, and then never changes.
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
    label_scale: LabelScaleName = "raw"
    savable: ClassVar[bool] = False  # whether it has a `state`
    adds_classes: ClassVar[bool] = False  # whether that state fits a learner with more classes
    memo_size = 0  # rows of one number per score, kept from a prediction until its label comes
    reports_alarms = True  # if not, the metrics of its detector are undefined
    # Methods that a subclass might write but that nothing would call, each with its remedy.
    mistaken_methods: ClassVar[dict[str, str]] = dict.fromkeys(
        ["predict_one", "predict_proba_one", "learn_one"],
        "Its parent is no RowLearner, so override test_then_train(X, y) and predict(X) instead.",
    )
    is_online: ClassVar[bool] = True  # if not, it is fitted anew from time to time
    _n_labels = 0  # how many labels `run_steps` has handed over

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        if reason := self.refusal(schema):
            raise UserError(f"{type(self).__name__} {reason}")
        self.schema = schema
        self.events: list[Event] = []
        refuse_uncalled_methods(type(self), self.mistaken_methods)

    @abstractmethod
    def predict(self, X: Array) -> Array:
        """Return a class or a number for each row, without changing the learner."""

    @abstractmethod
    def test_then_train(self, X: Array, y: Array) -> Array:
        """Predict each row, then learn it, and return the predictions."""

    def predict_proba(self, X: Array) -> Array:
        """Return a distribution over the classes for each row, without changing the learner.

        Unless a subclass overrides this, the predicted class has probability 1.
        """
        return self.schema.classes.certain_of(self.predict(X), len(X))

    def record(self, name: str, value: float) -> None:
        """Add a point to the curve of this name, at the sample that is being learnt."""
        self._diagnostics.add(name, value)

    def n_bytes(self) -> int | None:
        """Return the metric `model_bytes`: the size of its attributes, or None if unknown."""
        own = {name: value for name, value in vars(self).items() if name not in _BOOKKEEPING}
        return pickled_size(own)

    def predict_with_proba(self, X: Array) -> Predictions:
        """Return each row's class and probabilities, without changing the learner."""
        steps = Steps.predicting(len(X), self.schema.target)
        return self.run_steps(steps, X, X[:0], self.new_memos(len(X)))

    def run_steps(self, steps: Steps, X: Array, told: Array, memos: Array) -> Predictions:
        """Predict the rows of `X`, and learn those of `told`, in the order of the steps."""
        if steps.is_prompt and not self._needs_single_rows:
            self._count_labels(len(X))
            predictions = self.test_then_train(X, steps.labels)
            probabilities = self.schema.target.certain_of(predictions, len(X))
            return Predictions(np.asarray(predictions), probabilities)
        if len(told) == 0:
            return self._predict_rows(X)
        target = self.schema.target
        labels: Array = np.empty(len(X), target.label_type)
        predicted = Predictions(labels, np.empty((len(X), target.n_outputs)))
        own = overridden(self)
        for row, label in zip(steps.asks.tolist(), steps.tells.tolist(), strict=True):
            if row != NONE:
                one = slice(row, row + 1)
                predicted.labels[one], predicted.outputs[one] = self._predict_rows(X[one])
            if label == NONE:
                continue
            x, y = told[label], steps.labels[label].item()
            n_events = len(self.events)
            self._count_labels(1)
            if "test_then_train" not in own:
                self._learn_row(x, y)
            elif row != NONE:
                returned = self.test_then_train(x[None], np.array([y]))
                self._overrule(predicted, row, returned, y)
            else:
                self._learn_late(x, y, must_agree="predict" not in own)
            # A subclass may count its rows otherwise, so new events get our count.
            for place in range(n_events, len(self.events)):
                self.events[place] = self.events[place]._replace(sample=self._n_labels - 1)
        return predicted

    def new_memos(self, n_slots: int) -> Array:
        shape = n_slots, self.memo_size, self.schema.n_scores
        return np.zeros(shape, self.schema.target.output_type)

    def take_records(self) -> dict[str, tuple[list[int], list[float]]]:
        """Return the samples and the values recorded since the last call, by curve name."""
        return self._diagnostics.take()

    def state(self) -> State:
        """Return all that it has drawn or learnt. The keys are the saved file's, so keep them."""
        raise NotImplementedError

    def restore(self, state: State) -> None:  # noqa: B027
        """Take over a saved state's numbers, and its arrays of changing shape.

        The other arrays are then filled in place, and the result is checked against the file.
        """

    @classmethod
    def refusal(cls, schema: Schema) -> str | None:
        """Say why it cannot learn such a stream, as the rest of a sentence, or return None."""
        if isinstance(schema.target, cls.targets):
            return None
        own = " or ".join(target.noun for target in cls.targets)
        reason = f"learns {own}, but the target is {schema.target.noun}."
        if is_bundled(cls.__module__):
            return reason
        kind = type(schema.target).__name__
        return f"{reason} If it can learn that, give its class `targets = (brstudy.{kind},)`."

    @classmethod
    def needs_code(cls, settings: Mapping[str, Any]) -> str | None:
        """Name what in these settings a file of arrays could not restore, or return None."""
        return None

    @classmethod
    def inputs(cls, settings: Mapping[str, Any]) -> Inputs | None:
        """Return what it reads with these settings, or None to let `features` decide."""
        return None

    @classmethod
    def libraries(cls, settings: Mapping[str, Any]) -> list[str]:
        """Return the libraries that it imports only when it is built.

        They must be installed, and their versions are part of a run's identity.
        """
        return []

    @classmethod
    def looks_for_drift(cls, settings: Mapping[str, Any]) -> bool:
        """Tell whether it has a detector, so that a run without an alarm says something."""
        return False

    @classmethod
    def is_costly(cls, schema: Schema) -> bool:
        """Tell whether it is so slow on such a stream that a race cannot wait for it."""
        return False

    @classmethod
    def unused_settings(cls, settings: Mapping[str, Any]) -> list[str]:
        """Return the settings that the others leave without effect. Default searches skip them."""
        return []

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        return Diagnostics()

    @cached_property
    def _leak_watch(self) -> LeakWatch:
        return LeakWatch()

    @cached_property
    def _has_probabilities(self) -> bool:
        if overridden(self) & {"predict_proba", "predict_proba_one"}:
            return True
        return type(self).predict_proba not in (Learner.predict_proba, RowLearner.predict_proba)

    @property
    def _needs_single_rows(self) -> bool:
        """Whether training on a whole block would skip its probabilities, curves or `predict`.

        That holds for every subclass of a bundled learner, also on a quantity.
        """
        skips_predict = isinstance(self, RowLearner) and "predict" in overridden(self)
        return self._has_probabilities or calls_record(type(self)) or skips_predict

    def _predict_rows(self, X: Array) -> Predictions:
        predictions = np.asarray(self.predict(X))
        probabilities = self.schema.target.certain_of(predictions, len(X))
        if self._has_probabilities and not self.schema.is_quantity:
            shape = probabilities.shape
            probabilities = np.asarray(self.predict_proba(X), float)
            if np.isnan(probabilities).any():
                raise Diverged(self._n_labels)
            adds_up = (
                probabilities.shape == shape
                and abs(probabilities.sum(axis=1) - 1).max(initial=0) < 1e-3
            )
            if not adds_up or (probabilities < 0).any():
                raise ValueError(
                    f"predict_proba must return {shape[1]} shares per row that add up to 1"
                )
        return Predictions(predictions, probabilities)

    def _count_labels(self, n: int) -> None:
        self._n_labels += n
        self._diagnostics.pin(self._n_labels - 1)

    def _learn_row(self, x: Array, label: Any) -> None:
        self.test_then_train(x[None], np.array([label]))

    def _overrule(self, predicted: Predictions, row: int, predictions: Array, label: Any) -> None:
        """Score what a user's own `test_then_train` returned, where `predict` said otherwise."""
        certain = self.schema.target.certain_of(predictions, 1)
        if predictions[0] != predicted.labels[row]:
            is_right = self.schema.target.is_improvement(
                predictions[0], predicted.labels[row], label
            )
            self._leak_watch.note(type(self).__name__, is_right)
            predicted.labels[row] = predictions[0]
            predicted.outputs[row] = certain[0]

    def _learn_late(self, x: Array, label: Any, must_agree: bool) -> None:
        """Learn a row whose label came late, and which `predict` has therefore answered.

        With `must_agree`, refuse a `test_then_train` that predicts otherwise than `predict`.
        """
        expected = self.predict(x[None]) if must_agree else None
        found = self.test_then_train(x[None], np.array([label]))
        if expected is not None and not np.array_equal(found, expected):
            raise UserError(
                f"{type(self).__name__}.test_then_train predicts otherwise than the `predict` that "
                "it inherits, and rows whose labels come late are answered by that. Override both."
            )


def learner_class(target: Any) -> type[Learner]:
    """Return the class whose class methods describe a config's target.

    A function that builds a learner has no such methods, so it gets the defaults of `Learner`.
    """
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
    def predict_one(self, x: Array) -> Any:
        """Return the class or the number of one row, without changing the learner."""

    @abstractmethod
    def learn_one(self, x: Array, y: Any) -> None:
        """Learn that the row `x` has the label `y`."""

    def predict(self, X: Array) -> Array:
        return self._as_labels([self.predict_one(x) for x in X])

    def test_then_train(self, X: Array, y: Array) -> Array:
        predictions = []
        for i, label in enumerate(np.asarray(y).tolist()):
            predictions.append(self.predict_one(X[i]))
            self.learn_one(X[i], label)
        return self._as_labels(predictions)

    def predict_proba(self, X: Array) -> Array:
        """Ask `predict_proba_one(x)`, if a subclass has it, for a list or a dict by class."""
        if not hasattr(self, "predict_proba_one"):
            return super().predict_proba(X)
        n_classes = self.schema.n_classes
        rows = []
        for x in X:
            shares = self.predict_proba_one(x)
            if not isinstance(shares, Mapping):
                rows.append(shares)
            elif shares:
                rows.append([shares.get(c, 0) for c in range(n_classes)])
            else:  # an empty dict abstains, as in River
                rows.append([1 / n_classes] * n_classes)
        return np.array(rows, float).reshape(len(X), -1 if rows else n_classes)

    def _learn_row(self, x: Array, label: Any) -> None:
        self.learn_one(x, label)

    def _as_labels(self, predictions: list[Any]) -> Array:
        target, labels = self.schema.target, np.array(predictions)
        if labels.dtype != target.label_type:
            target.certain_of(labels, len(predictions))  # a cast would make 0.9 the class 0
        return labels.astype(target.label_type, copy=False)

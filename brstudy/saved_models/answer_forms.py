"""How a model's answers reach its user, for each kind of target."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from brstudy.errors import UserError
from brstudy.learners.steps import Predictions
from brstudy.schema import Array
from brstudy.tabular.columns import Label, QuantityColumn, TargetColumn


class AnswerForm(ABC):
    """Turns a pipeline's predictions into the user's labels, and names its outputs."""

    method: ClassVar[str]  # of a saved model, which gives the outputs
    parameter: ClassVar[str]  # of MLflow's `predict`, which asks for them
    output_names: Sequence[Label]
    file_columns: Sequence[str]  # the outputs' names in a file of answers
    example_label: Label

    @property
    @abstractmethod
    def classes(self) -> list[Label]: ...

    @abstractmethod
    def labels(self, encoded: Array) -> Array:
        """Return a pipeline's labels or predictions as the user's own."""

    @abstractmethod
    def label(self, encoded: Any) -> Label:
        """Return one of them, as Python's own value."""

    @abstractmethod
    def answer_table(self, predicted: Predictions) -> tuple[Array, Sequence[Label]]:
        """Return the whole answers, with a row each, and the names of the columns."""


class ClassForm(AnswerForm):
    method = "predict_proba"
    parameter = "probabilities"

    def __init__(self, column: TargetColumn) -> None:
        self.column = column
        self.output_names = column.classes
        self.file_columns = [f"p_{label}" for label in column.classes]
        self.example_label = column.classes[0]

    @property
    def classes(self) -> list[Label]:
        return self.column.classes

    def labels(self, encoded: Array) -> Array:
        return self.column.labels[encoded]

    def label(self, encoded: Any) -> Label:
        return self.column.classes[encoded]

    def answer_table(self, predicted: Predictions) -> tuple[Array, Sequence[Label]]:
        return predicted.outputs, self.output_names


class NoClasses(UserError, AttributeError):
    """It is an `AttributeError` too, so that `hasattr(model, "classes")` says no."""


class QuantityForm(AnswerForm):
    method = "predict_interval"
    parameter = "interval"
    output_names = file_columns = ("low", "high")
    example_label = 0.0

    @property
    def classes(self) -> list[Label]:
        raise NoClasses("This model predicts a quantity, so it has no classes.")

    def labels(self, encoded: Array) -> Array:
        return encoded

    def label(self, encoded: Any) -> Label:
        return float(encoded)

    def answer_table(self, predicted: Predictions) -> tuple[Array, Sequence[Label]]:
        table = np.concatenate([predicted.labels[:, None], predicted.outputs], axis=1)
        return table, ("prediction", *self.output_names)


def form_of(column: QuantityColumn | TargetColumn) -> AnswerForm:
    return ClassForm(column) if isinstance(column, TargetColumn) else QuantityForm()

"""What a service does differently for each kind of target."""

import math
from abc import ABC, abstractmethod
from statistics import median
from typing import Any, ClassVar

from pydantic import BaseModel

from brstudy.saved_models.model import Model
from brstudy.schema import COVERAGE, Array, Classes, Quantity, Target
from brstudy.tabular.columns import Label

N_FIRST_ERRORS = 30  # after the start or a drift, which set the scale of the later ones
MOST_MEDIANS = 3.0  # an error counts in full from so many times their median on


class Interval(BaseModel):
    low: float
    high: float


class ServiceForm(ABC):
    """`target` is the model's when the service starts."""

    outputs_key: ClassVar[str]  # in the answer of `/ask`
    answer_fields: ClassVar[dict[str, Any]]  # with their types
    status_fields: ClassVar[dict[str, Any]]  # those that describe the target

    def __init__(self, target: Any) -> None:
        self.target = target

    @abstractmethod
    def status(self, model: Model) -> dict[str, Any]:
        """Return the values of `status_fields`."""

    def target_of(self, labels: Array, n_outputs: int) -> Target:
        """Return the target for scoring these labels, whose longest answer has so many outputs."""
        return self.target

    @abstractmethod
    def detector_error(self, score: Any, first_errors: list[float]) -> float | None:
        """Turn a sample's score into an error from 0 to 1, or return None to skip the sample.

        It may add to `first_errors`, which is kept until the next drift.
        """

    def export_settings(self) -> list[str]:
        """Return the settings with which a study takes an export's target as the model does."""
        return []


class ClassService(ServiceForm):
    outputs_key = "probabilities"
    answer_fields: ClassVar = {"labels": list[Label], outputs_key: list[dict[str, float]]}
    status_fields: ClassVar = {"classes": list[Label]}

    def status(self, model: Model) -> dict[str, Any]:
        return {"classes": model.form.classes}

    def target_of(self, labels: Array, n_outputs: int) -> Target:
        """Count the classes, since the model may have learnt new ones meanwhile."""
        return Classes(max(int(labels.max()) + 1, n_outputs, 2))

    def detector_error(self, score: Any, first_errors: list[float]) -> float | None:
        return not score


class QuantityService(ServiceForm):
    target: Quantity
    outputs_key = "intervals"
    answer_fields: ClassVar = {"labels": list[float], outputs_key: list[Interval]}
    status_fields: ClassVar = {"interval_level": float}

    def status(self, model: Model) -> dict[str, Any]:
        return {"interval_level": self.target.coverage}

    def detector_error(self, score: Any, first_errors: list[float]) -> float | None:
        """Use a scale that stands still: a running one would make errors that fell rise again."""
        error = math.sqrt(score)
        if len(first_errors) < N_FIRST_ERRORS:
            first_errors.append(error)
            return None
        scale = MOST_MEDIANS * median(first_errors)
        return min(error / scale, 1.0) if scale else float(error > 0)

    def export_settings(self) -> list[str]:
        settings = ["dataset.task=regression"]  # a few labels would pass for classes
        if self.target.coverage != COVERAGE:
            settings.append(f"trainer.coverage={self.target.coverage}")
        return settings


_FORMS: dict[type[Target], type[ServiceForm]] = {Classes: ClassService, Quantity: QuantityService}


def service_form(target: Target) -> ServiceForm:
    return _FORMS[type(target)](target)

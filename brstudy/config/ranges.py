"""The ranges of a search."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from brstudy.errors import UserError, unknown

if TYPE_CHECKING:
    from optuna import Trial
    from optuna.distributions import BaseDistribution

_FIELDS = {
    "float": {"low", "high"},
    "log": {"low", "high"},
    "int": {"low", "high"},
    "categorical": {"choices"},
}


@dataclass(frozen=True)
class NumberRange:
    type: Literal["float", "log", "int"]
    low: int | float
    high: int | float

    @property
    def extremes(self) -> list[Any]:
        return [self.low, self.high]

    def __contains__(self, value: Any) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high

    def distribution(self) -> "BaseDistribution":
        from optuna.distributions import FloatDistribution, IntDistribution

        if self.type == "int":
            return IntDistribution(int(self.low), int(self.high))
        return FloatDistribution(self.low, self.high, log=self.type == "log")

    @property
    def n_values(self) -> float:
        if self.type == "int" or self.low == self.high:
            return self.high - self.low + 1
        return math.inf

    def at(self, share: float) -> Any:
        """The value with this share of the range below it."""
        if self.type == "int":
            return min(int(self.low + share * self.n_values), self.high)
        if self.type == "log":
            return min(self.low * (self.high / self.low) ** share, self.high)
        return self.low + share * (self.high - self.low)

    def share_of(self, value: Any) -> float:
        """The reverse of `at`."""
        if self.n_values < math.inf:
            return (value - self.low + 0.5) / self.n_values
        if self.type == "log":
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def suggest(self, trial: "Trial", key: str) -> Any:
        if self.type == "int":
            return trial.suggest_int(key, int(self.low), int(self.high))
        return trial.suggest_float(key, self.low, self.high, log=self.type == "log")


@dataclass(frozen=True)
class ChoiceRange:
    choices: list[Any]
    type: Literal["categorical"] = "categorical"

    @property
    def extremes(self) -> list[Any]:
        return self.choices

    def __contains__(self, value: Any) -> bool:
        return value in self.choices

    def distribution(self) -> "BaseDistribution":
        from optuna.distributions import CategoricalDistribution

        return CategoricalDistribution([plain_choice(choice) for choice in self.choices])

    @property
    def n_values(self) -> float:
        return len(self.choices)

    def at(self, share: float) -> Any:
        return self.choices[min(int(share * len(self.choices)), len(self.choices) - 1)]

    def share_of(self, value: Any) -> float:
        return (self.choices.index(value) + 0.5) / len(self.choices)

    def suggest(self, trial: "Trial", key: str) -> Any:
        return trial.suggest_categorical(key, self.choices)


Range = NumberRange | ChoiceRange
Space = dict[str, Range]  # by dotted key


def parse_range(key: str, spec: Any) -> Range:
    if not isinstance(spec, Mapping) or "type" not in spec:
        raise UserError(f"The range of {key} must look like {{type: float, low: 1, high: 10}}.")
    kind = str(spec["type"])
    if kind not in _FIELDS:
        raise unknown(f"type of range for {key}", kind, _FIELDS)
    # A range that replaces an inherited one of another type still carries that one's fields.
    if strangers := spec.keys() - {"type", "low", "high", "choices"}:
        raise unknown(f"field in the range of {key}", str(strangers.pop()), _FIELDS[kind])
    if absent := _FIELDS[kind] - spec.keys():
        raise UserError(f"The range of {key} needs `{min(absent)}`.")
    if kind == "categorical":
        return _choice_range(key, spec["choices"])
    return _number_range(key, kind, spec["low"], spec["high"])


def distributions(space: Space) -> dict[str, "BaseDistribution"]:
    return {key: values.distribution() for key, values in space.items()}


def plain_choice(value: Any) -> Any:
    """Optuna stores no lists or mappings, which a grid may hold."""
    return json.dumps(value) if isinstance(value, list | dict) else value


def _choice_range(key: str, choices: Any) -> ChoiceRange:
    is_list = isinstance(choices, list) and len(choices) > 0
    if not is_list or any(isinstance(choice, list | dict) for choice in choices):
        raise UserError(f"The choices of {key} must be a list of numbers or names.")
    return ChoiceRange(choices)


def _number_range(key: str, kind: Any, low: Any, high: Any) -> NumberRange:
    number = int if kind == "int" else float
    are_numbers = {type(low), type(high)} <= {int, number}
    if not are_numbers or low > high or (kind == "log" and low <= 0):
        needs = {"int": "whole numbers", "float": "numbers", "log": "positive numbers"}[kind]
        raise UserError(f"The range of {key} needs {needs} with low ≤ high, not {low} to {high}.")
    return NumberRange(kind, number(low), number(high))

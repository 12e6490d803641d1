"""The ranges of a search."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from brstudy.config.points import PARTS
from brstudy.errors import UserError, unknown
from brstudy.support.dotted import dotted
from brstudy.support.settings import Settings

if TYPE_CHECKING:
    from optuna import Trial
    from optuna.distributions import BaseDistribution

_REQUIRED = {
    "float": {"low", "high"},
    "log": {"low", "high"},
    "int": {"low", "high"},
    "categorical": {"choices"},
}
_FIELDS = {"type", "low", "high", "choices", "log", "step", "when"}
Condition = dict[str, list[Any]]  # the values of other keys under which a range is searched


@dataclass(frozen=True)
class NumberRange:
    type: Literal["float", "log", "int"]
    low: int | float
    high: int | float
    log: bool = False  # a log scale for whole numbers; floats have the type `log` instead
    step: int | float | None = None
    when: Condition = field(default_factory=dict)

    @property
    def extremes(self) -> list[Any]:
        return [self.low, self.high]

    @property
    def is_log(self) -> bool:
        return self.log or self.type == "log"

    def __contains__(self, value: Any) -> bool:
        if not (isinstance(value, int | float) and self.low <= value <= self.high):
            return False
        return self._spacing is None or _is_whole((value - self.low) / self._spacing)

    def distribution(self) -> "BaseDistribution":
        from optuna.distributions import FloatDistribution, IntDistribution

        if self.type == "int":
            return IntDistribution(int(self.low), int(self.high), self.log, int(self.step or 1))
        return FloatDistribution(self.low, self.high, self.is_log, self.step)

    @property
    def n_values(self) -> float:
        if self._spacing:
            return round((self.high - self.low) / self._spacing) + 1
        return 1 if self.low == self.high else math.inf

    def values(self) -> list[Any]:
        """Return all values of the range, which must have a finite number of them."""
        return [self._nth(n) for n in range(int(self.n_values))]

    def at(self, share: float) -> Any:
        """Return the value that has this share of the range below it."""
        if self.is_log:
            low, high = self._log_ends
            value = low * (high / low) ** share
            return min(max(round(value) if self.log else value, self.low), self.high)
        if self._spacing:
            return self._nth(int(share * self.n_values))
        return self.low + share * (self.high - self.low)

    def share_of(self, value: Any) -> float:
        """Return the share of the range below a value. It is the inverse of `at`."""
        if self.n_values == 1:
            return 0.5
        if self.is_log:
            low, high = self._log_ends
            return math.log(value / low) / math.log(high / low)
        if self._spacing:
            return ((value - self.low) / self._spacing + 0.5) / self.n_values
        return (value - self.low) / (self.high - self.low)

    def suggest(self, trial: "Trial", key: str) -> Any:
        if self.type == "int":
            step = int(self.step or 1)
            return trial.suggest_int(key, int(self.low), int(self.high), step=step, log=self.log)
        value = trial.suggest_float(key, self.low, self.high, step=self.step, log=self.is_log)
        return self.at(self.share_of(value)) if self.step else value

    @property
    def _spacing(self) -> float | None:
        return self.step or (1 if self.type == "int" else None)

    @property
    def _log_ends(self) -> tuple[float, float]:
        """The ends of a log scale, on which a whole number stands for all that round to it."""
        return (self.low - 0.5, self.high + 0.5) if self.log else (self.low, self.high)

    def _nth(self, n: int) -> Any:
        value = min(self.low + n * (self._spacing or 0), self.high)
        return value if self.type == "int" else float(f"{value:.12g}")  # 0.3, not 0.300…04


@dataclass(frozen=True)
class ChoiceRange:
    choices: list[Any]
    type: Literal["categorical"] = "categorical"
    when: Condition = field(default_factory=dict)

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

    def values(self) -> list[Any]:
        return self.choices

    def at(self, share: float) -> Any:
        return self.choices[min(int(share * len(self.choices)), len(self.choices) - 1)]

    def share_of(self, value: Any) -> float:
        return (self.choices.index(value) + 0.5) / len(self.choices)

    def suggest(self, trial: "Trial", key: str) -> Any:
        return trial.suggest_categorical(key, self.choices)


Range = NumberRange | ChoiceRange
Space = dict[str, Range]  # by dotted key; a key follows those that its condition names


def parse_range(key: str, spec: Any) -> Range:
    if not isinstance(spec, Mapping) or "type" not in spec:
        raise UserError(f"The range of {key} must look like {{type: float, low: 1, high: 10}}.")
    kind = str(spec["type"])
    if kind not in _REQUIRED:
        raise unknown(f"type of range for {key}", kind, _REQUIRED)
    # A range that replaces an inherited one of another type still carries that one's fields.
    if unknown_fields := spec.keys() - _FIELDS:
        raise unknown(f"field in the range of {key}", str(unknown_fields.pop()), _FIELDS)
    if absent := _REQUIRED[kind] - spec.keys():
        raise UserError(f"The range of {key} needs `{min(absent)}`.")
    if kind == "categorical":
        return ChoiceRange(_choices(key, spec["choices"]), when=_condition(key, spec.get("when")))
    return _number_range(key, kind, spec)


def draw(space: Space, value_of: Callable[[str, Range], Any]) -> Settings:
    """Draw one point with `value_of`, leaving out each key whose condition fails there."""
    params: Settings = {}
    for key, values in space.items():
        if all(name in params and params[name] in own for name, own in values.when.items()):
            params[key] = value_of(key, values)
    return params


def suggest(space: Space, trial: "Trial") -> Settings:
    return draw(space, lambda key, values: values.suggest(trial, key))


def sobol_points(space: Space, n_points: int, seed: int) -> list[Settings]:
    """Return points of a scrambled Sobol sequence, so a longer design keeps the earlier points."""
    from scipy.stats import qmc

    def point(shares: list[float]) -> Settings:
        by_key = dict(zip(space, shares, strict=True))
        return draw(space, lambda key, values: values.at(by_key[key]))

    sequence = qmc.Sobol(len(space), rng=seed).random_base2((n_points - 1).bit_length())
    return [point(shares) for shares in sequence[:n_points].tolist()]


def distributions(space: Space) -> dict[str, "BaseDistribution"]:
    return {key: values.distribution() for key, values in space.items()}


def plain_choice(value: Any) -> Any:
    """Write a list or a mapping as JSON, since a grid may hold them and Optuna cannot."""
    return json.dumps(value) if isinstance(value, list | dict) else value


def _choices(key: str, choices: Any) -> list[Any]:
    is_list = isinstance(choices, list) and len(choices) > 0
    if not is_list or any(isinstance(choice, list | dict) for choice in choices):
        raise UserError(f"The choices of {key} must be a list of numbers or names.")
    return choices


def _number_range(key: str, kind: Any, spec: Mapping[str, Any]) -> NumberRange:
    low, high = spec["low"], spec["high"]
    step = spec.get("step")
    log = spec.get("log") or False
    if not isinstance(log, bool):
        raise UserError(f"`log` in the range of {key} must be true or false, not {log}.")
    number = int if kind == "int" else float
    is_log = log or kind == "log"
    words = "whole numbers" if kind == "int" else "numbers"
    if not {type(low), type(high)} <= {int, number} or low > high or (is_log and low <= 0):
        needs = f"positive {words}" if is_log else words
        raise UserError(f"The range of {key} needs {needs} with low ≤ high, not {low} to {high}.")
    if step is not None:
        if is_log:
            raise UserError(f"The range of {key} can have a log scale or a step, but not both.")
        if type(step) not in (int, number) or step <= 0 or not _is_whole((high - low) / step):
            raise UserError(
                f"The step of {key} must lead from {low} to {high} in {words}, and {step} does not."
            )
    if kind == "float" and log:
        kind = "log"
    when = _condition(key, spec.get("when"))
    return NumberRange(kind, number(low), number(high), log and kind == "int", step, when)


def _condition(key: str, spec: Any) -> Condition:
    """Parse a range's `when`. A key without a part, as in a model's `search`, is the model's."""
    if spec is None:
        return {}
    if not isinstance(spec, Mapping):
        raise UserError(f"`when` in the range of {key} must look like {{model.kind: [a, b]}}.")
    condition = {}
    for name, values in dotted(spec).items():
        full_name = name if name.partition(".")[0] in PARTS else f"model.{name}"
        allowed = values if isinstance(values, list) else [values]
        condition[full_name] = _choices(f"{full_name} in the `when` of {key}", allowed)
    return condition


def _is_whole(number: float) -> bool:
    return math.isclose(number, round(number), rel_tol=1e-12, abs_tol=1e-9)

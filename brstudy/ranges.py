"""The ranges of a search."""

import json
from collections.abc import Mapping
from typing import Any

from brstudy.errors import UserError, unknown

_FIELDS = {
    "float": {"low", "high"},
    "log": {"low", "high"},
    "int": {"low", "high"},
    "categorical": {"choices"},
}


def checked_range(key: str, spec: Any) -> dict[str, Any]:
    if not isinstance(spec, Mapping) or "type" not in spec:
        raise UserError(f"The range of {key} must look like {{type: float, low: 1, high: 10}}.")
    kind = str(spec["type"])
    if kind not in _FIELDS:
        raise unknown(f"type of range for {key}", kind, _FIELDS)
    # A range that replaces an inherited one of another type still carries that one's fields.
    for name in spec.keys() - {"type", "low", "high", "choices"}:
        raise unknown(f"field in the range of {key}", name, _FIELDS[kind])
    for name in _FIELDS[kind] - spec.keys():
        raise UserError(f"The range of {key} needs `{name}`.")
    if kind == "categorical":
        choices = spec["choices"]
        if not (isinstance(choices, list) and choices) or any(
            isinstance(c, list | dict) for c in choices
        ):
            raise UserError(f"The choices of {key} must be a list of numbers or names.")
        return {"type": kind, "choices": choices}
    low, high = spec["low"], spec["high"]
    number = int if kind == "int" else float
    if not (
        {type(low), type(high)} <= {int, number} and low <= high and (kind != "log" or low > 0)
    ):
        needs = {"int": "whole numbers", "float": "numbers", "log": "positive numbers"}[kind]
        raise UserError(f"The range of {key} needs {needs} with low ≤ high, not {low} to {high}.")
    return {"type": kind, "low": number(low), "high": number(high)}


def extremes(spec: Mapping[str, Any]) -> list[Any]:
    return spec["choices"] if spec["type"] == "categorical" else [spec["low"], spec["high"]]


def contains(spec: Mapping[str, Any], value: Any) -> bool:
    if spec["type"] == "categorical":
        return value in spec["choices"]
    return isinstance(value, int | float) and spec["low"] <= value <= spec["high"]


def distributions(space: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    def one(spec: Mapping[str, Any]) -> Any:
        if spec["type"] == "categorical":
            return CategoricalDistribution([plain_choice(choice) for choice in spec["choices"]])
        if spec["type"] == "int":
            return IntDistribution(spec["low"], spec["high"])
        return FloatDistribution(spec["low"], spec["high"], log=spec["type"] == "log")

    return {key: one(spec) for key, spec in space.items()}


def plain_choice(value: Any) -> Any:
    """Optuna stores no lists or mappings, which a grid may hold."""
    return json.dumps(value) if isinstance(value, list | dict) else value

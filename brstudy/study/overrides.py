"""Reads Hydra's override syntax, and converts between dotted and nested keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from brstudy.errors import UserError
from brstudy.study.catalog import GROUPS


@dataclass
class Overrides:
    choices: dict[str, str] = field(default_factory=dict)  # group → option
    values: dict[str, Any] = field(default_factory=dict)  # dotted key → value
    removed: list[str] = field(default_factory=list)


def parse_overrides(arguments: Sequence[str]) -> Overrides:
    """A leading + is accepted and changes nothing: every key is checked against the real ones."""
    overrides, parser = Overrides(), OverridesParser.create()
    for argument in arguments:
        key, equals, text = argument.lstrip("+").partition("=")
        if key.startswith("~"):
            overrides.removed.append(key[1:])
        elif not (key and equals):
            raise UserError(f"'{argument}' is not a command or a key=value pair. See --help.")
        elif key in (*GROUPS, "study"):
            overrides.choices[key] = text.strip("'\"")
        else:
            overrides.values[key] = _value(parser, key, text)
    return overrides


def _value(parser: OverridesParser, key: str, text: str) -> Any:
    try:
        override = parser.parse_override(f"value={text}")
    except HydraException:
        if text.startswith(("[", "{")):
            raise UserError(
                f"Cannot read {key}={text}. Close every bracket, and put quotes around "
                "items that hold accents or punctuation."
            ) from None
        return text  # Hydra's grammar has no accents or brackets, but paths and names do
    if override.is_sweep_override():
        raise UserError(
            f"{key}={text} gives several values. For a list write {key}=[...]; to try each, "
            f"write study.grid.{key}=[...]; for text with a comma, put it in quotes."
        )
    return override.value()


def nested(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """{"a.b": 1} as {"a": {"b": 1}}"""
    result: dict[str, Any] = {}
    for key, value in mapping.items():
        assign(result, str(key), value)
    return result


def assign(config: dict[str, Any], key: str, value: Any) -> None:
    *parents, leaf = key.split(".")
    for parent in parents:
        if not isinstance(config.get(parent), dict):
            config[parent] = {}
        config = config[parent]
    config[leaf] = value


def dotted(mapping: Mapping[str, Any], leaf_key: str = "") -> dict[str, Any]:
    """The reverse of `nested`. A mapping that has `leaf_key` is kept whole."""
    result: dict[str, Any] = {}
    for key, value in mapping.items():
        if isinstance(value, Mapping) and value and leaf_key not in value:
            result |= {f"{key}.{rest}": item for rest, item in dotted(value, leaf_key).items()}
        else:
            result[str(key)] = value
    return result

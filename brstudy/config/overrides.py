"""Reads the command line, whose words are in Hydra's override syntax or are JSON objects."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from brstudy.config.catalog import GROUPS, MEMBERS
from brstudy.errors import UserError


@dataclass
class Overrides:
    choices: dict[str, str] = field(default_factory=dict)  # group → option
    values: dict[str, Any] = field(default_factory=dict)  # dotted key → value
    removed: list[str] = field(default_factory=list)
    # The entries of the datasets and the models that `run_study` was given, by part and name.
    given: dict[str, dict[str, Any]] = field(default_factory=dict)

    def pins(self, key: str) -> bool:
        """Tell whether the command line fixes this key, which the study might otherwise vary."""
        return key in self.values or (key == "features.kind" and "features" in self.choices)

    def replaces_members(self, part: str) -> bool:
        """Tell whether the command line replaces the datasets or models of the study's file."""
        is_given = part == "dataset" and part in self.given
        return part in self.choices or f"study.{part}s" in self.values or is_given


def parse_overrides(arguments: Sequence[str]) -> Overrides:
    """Parse the words of a command line.

    A leading + is accepted and changes nothing, since every key is checked against the real ones.
    """
    overrides = Overrides()
    parser = OverridesParser.create()
    for argument in arguments:
        if argument.startswith("{"):
            _add_json_word(overrides, argument)
            continue
        key, equals, text = argument.lstrip("+").partition("=")
        if key.startswith("~"):
            _require_supported(key[1:])
            if key[1:] in (*GROUPS, "study"):
                raise unsupported(f"Removing a config group, as {key} does,")
            overrides.removed.append(key[1:])
            continue
        if not (key and equals):
            raise UserError(f"'{argument}' is not a command or a key=value pair. See --help.")
        _require_supported(key)
        if key in (*GROUPS, "study"):
            overrides.choices[key] = text.strip("'\"")
        else:
            overrides.values[key] = _value(parser, key, text)
    return overrides


def _add_json_word(overrides: Overrides, text: str) -> None:
    """Add a dict that `run_study` wrote as JSON. A dict under a group sets several of its keys."""
    try:
        content = json.loads(text)
    except ValueError as error:
        raise UserError(f"Cannot read {text} as JSON: {error}.") from None
    for key, value in content.items():
        key = key.lstrip("+")
        _require_supported(key)
        if key.removesuffix("s") in MEMBERS and key not in MEMBERS:
            if not (isinstance(value, dict) and all(isinstance(v, dict) for v in value.values())):
                raise UserError(f"To list names, set study.{key} instead of `{key}`.")
            overrides.given.setdefault(key.removesuffix("s"), {}).update(value)
        elif key not in (*GROUPS, "study"):
            overrides.values[key] = value
        elif isinstance(value, dict):
            overrides.values |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            overrides.choices[key] = str(value)


def unsupported(feature: str) -> UserError:
    return UserError(f"{feature} is a Hydra feature that brstudy does not support.")


def _require_supported(key: str) -> None:
    if key.replace("/", ".").partition(".")[0] == "hydra":
        raise unsupported(f"Setting Hydra's own config, as {key} does,")
    if "@" in key:
        raise unsupported(f"Moving a group to another package, as {key} does,")
    if "/" in key:
        raise unsupported(f"Choosing a nested group on the command line, as {key} does,")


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

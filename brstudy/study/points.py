"""A point: one dataset, one model and the trainer, with every setting resolved and checked."""

import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from brstudy.building import resolve, settings_of
from brstudy.errors import UserError
from brstudy.evaluation.protocol import Protocol
from brstudy.names import lookup
from brstudy.settings import SUPPLIED, checked, parameters
from brstudy.study.overrides import assign

PARTS = ("dataset", "model", "trainer")


@dataclass(frozen=True)
class Point:
    dataset: str
    model: str
    config: dict[str, Any]  # one entry per part
    params: dict[str, Any] = field(default_factory=dict)  # the keys that the study varies

    def has(self, key: str) -> bool:
        part, _, rest = key.partition(".")
        return part in PARTS and rest.partition(".")[0] in self.config[part]

    def value(self, key: str) -> Any:
        return lookup(self.config, key)

    def with_settings(self, settings: Mapping[str, Any]) -> "Point":
        config = copy.deepcopy(self.config)
        for key, value in settings.items():
            assign(config, key, value)
        for part in {key.partition(".")[0] for key in settings}:
            config[part] = checked_part(part, config[part])
        return replace(self, config=config)

    def varied(self, params: Mapping[str, Any]) -> "Point":
        return replace(self.with_settings(params), params=dict(params))


def setting_names(config: Mapping[str, Any]) -> list[str]:
    """The keys that a dataset's or a model's class takes."""
    if "_target_" not in config:
        return ["_target_"]
    names = parameters(resolve(config["_target_"]))
    return ["_target_", *(name for name in names if name not in SUPPLIED)]


def checked_part(part: str, config: Mapping[str, Any]) -> dict[str, Any]:
    """With the class's own defaults filled in."""
    if part != "trainer" and "_target_" not in config:
        raise UserError(f"A {part} needs a `_target_` that names its class.")
    target = Protocol if part == "trainer" else resolve(config["_target_"])
    given = settings_of(config)
    # An object given by its own `_target_` is checked when it is built.
    objects = {
        key: given.pop(key)
        for key in parameters(target)
        if isinstance(given.get(key), dict) and "_target_" in given[key]
    }
    settings = checked(target, given, f"{part}.") | objects
    complete = {} if part == "trainer" else {"_target_": config["_target_"]}
    for name, parameter in parameters(target).items():
        if name in settings:
            complete[name] = settings[name]
        elif name not in SUPPLIED and parameter.default is inspect.Parameter.empty:
            raise UserError(f"{part}.{name} is required.")
        elif name not in SUPPLIED and isinstance(
            parameter.default, bool | int | float | str | None
        ):
            complete[name] = parameter.default
    return complete

"""A point: one dataset and one model with their features and trainer, resolved and checked."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from brstudy.config.references import References, has_references, literal
from brstudy.errors import UserError
from brstudy.evaluation.trainer import RunConfig, TrainerSettings
from brstudy.features.settings import FeatureSettings
from brstudy.learners.base import learner_class
from brstudy.support.building import resolve, settings_of
from brstudy.support.dotted import assign, lookup
from brstudy.support.settings import (
    SUPPLIED,
    Settings,
    checked,
    own_parameters,
    parameters,
    takes_kwargs,
)

PARTS = tuple(RunConfig.__annotations__)
# The other parts name their class as `_target_`.
_FIXED_CLASSES = {"features": FeatureSettings, "trainer": TrainerSettings}


@dataclass(frozen=True)
class Template:
    """A whole config before its references are resolved."""

    config: Settings
    references: References

    def with_settings(self, settings: Mapping[str, Any]) -> "Template":
        config = copy.deepcopy(self.config)
        for key, value in settings.items():
            assign(config, key, literal(value))
        return replace(self, config=config)

    def resolved(self) -> Settings:
        if has_references(self.config):
            return self.references.resolve(self.config)
        return self.config

    def run_config(self) -> RunConfig:
        config = self.resolved()
        return cast(RunConfig, {part: checked_part(part, config[part]) for part in PARTS})


@dataclass(frozen=True)
class Point:
    dataset: str
    model: str
    config: RunConfig
    template: Template  # it is kept so that a reference to a varied key can follow that key
    params: Settings = field(default_factory=dict)  # the keys that the study varies

    @property
    def pair(self) -> tuple[str, str]:
        return self.dataset, self.model

    @property
    def trainer(self) -> TrainerSettings:
        return TrainerSettings(**self.config["trainer"])

    def has(self, key: str) -> bool:
        part, _, rest = key.partition(".")
        if part not in PARTS:
            return False
        config = lookup(self.config, part)
        return rest == "_target_" or takes(part, config, rest)

    def value(self, key: str) -> Any:
        return lookup(self.config, key)

    def default(self, key: str) -> Any:
        """Return a key's value or, if the config lacks it, the default of its class."""
        owner, _, name = key.rpartition(".")
        config = lookup(self.config, owner)
        if not isinstance(config, dict) or name in config or "_target_" not in config:
            return self.value(key)
        parameter = parameters(resolve(config["_target_"])).get(name)
        return parameter.default if parameter else None

    def unused_settings(self, settings: Mapping[str, Any]) -> list[str]:
        """Return the model's keys that have no effect under these settings."""
        return learner_class(_class_of("model", self.config["model"])).unused_settings(settings)

    def with_settings(self, settings: Mapping[str, Any]) -> "Point":
        template = self.template.with_settings(settings)
        return replace(self, config=template.run_config(), template=template)

    def varied(self, params: Mapping[str, Any]) -> "Point":
        return replace(self.with_settings(params), params=dict(params))


def setting_names(part: str, config: Mapping[str, Any]) -> list[str]:
    """Return the keys that the part's class takes."""
    return [name for name in parameters(_class_of(part, config)) if name not in SUPPLIED]


def takes(part: str, config: Mapping[str, Any], key: str) -> bool:
    """Tell whether the part's class has the dotted key, as far as nested `_target_`s can show."""
    name, _, rest = key.partition(".")
    if name not in setting_names(part, config):
        return False
    inner = config.get(name)
    while rest and isinstance(inner, dict) and "_target_" in inner:
        name, _, rest = rest.partition(".")
        if name not in inner and not name.startswith("_"):
            target = resolve(inner["_target_"])
            return name in parameters(target) or takes_kwargs(target)
        inner = inner.get(name)
    return True


def known_keys(part: str, config: Mapping[str, Any], like: str) -> list[str]:
    """Return the keys that could stand in the place of the unknown key `like`, for its message."""
    owner = like.rpartition(".")[0]
    inner = lookup({part: config}, owner)
    if "." in owner and isinstance(inner, dict) and "_target_" in inner:
        return [f"{owner}.{name}" for name in parameters(resolve(inner["_target_"]))]
    return [f"{part}.{name}" for name in setting_names(part, config)]


def with_class_defaults(part: str, config: Settings) -> Settings:
    """Return a config with its class's defaults filled in, in the constructor's order.

    A default that a config could not hold is left to the class. So is the default of a key that the
    class takes through `**kwargs`, since it may give its own.
    """
    complete = {"_target_": config["_target_"]} if "_target_" in config else {}
    for name, parameter in own_parameters(_class_of(part, config)).items():
        is_plain = isinstance(parameter.default, bool | int | float | str | None)
        if name in config:
            complete[name] = config[name]
        elif is_plain and name not in SUPPLIED:
            complete[name] = literal(parameter.default)
    if part == "features":  # its lists come from default factories, which a signature hides
        complete = vars(FeatureSettings()) | complete
    return complete | config


def checked_part(part: str, config: Settings) -> Settings:
    target = _class_of(part, config)
    given = settings_of(config)
    if part == "trainer":  # its costs name classes, which may be numbers
        given = _with_text_keys(given)
    for name, parameter in own_parameters(target).items():
        if parameter.default is inspect.Parameter.empty and name not in (*given, *SUPPLIED):
            raise UserError(f"{part}.{name} is required.")
    for name in parameters(target):
        if isinstance(given.get(name), dict) and "_target_" in given[name]:
            del given[name]  # an object with its own `_target_` is checked when it is built
    return config | checked(target, given, f"{part}.")


def _with_text_keys(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {str(key): _with_text_keys(item) for key, item in value.items()}


def _class_of(part: str, config: Mapping[str, Any]) -> Callable[..., Any]:
    if part in _FIXED_CLASSES:
        return _FIXED_CLASSES[part]
    if "_target_" not in config:
        raise UserError(f"A {part} needs a `_target_` that names its class.")
    return resolve(config["_target_"])

"""Turns a config with `_target_` keys into objects."""

from collections.abc import Iterator, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

from brstudy.errors import UserError
from brstudy.support.paths import is_bundled
from brstudy.support.seeding import SEED_NAMES
from brstudy.support.settings import checked, parameters
from brstudy.support.user_code import import_anew


def resolve(target: Any) -> Any:
    if str(target).startswith("__main__"):
        raise UserError(
            f"The workers cannot import {target}. Give run_study the class itself, in `models`, "
            "in `datasets`, or as a value in a dict of overrides."
        )
    import_anew(str(target).replace(":", "."))
    try:
        found = resolve_name(str(target))
    except Exception as error:  # a user's module can raise anything
        reason = f"{type(error).__name__}: {error}"
        raise UserError(f"Cannot import _target_ {target} ({reason}).") from None
    if not callable(found):
        raise UserError(f"_target_ {target} is not a class or a function.")
    return found


def settings_of(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in ("_target_", "_partial_")}


def build(config: Mapping[str, Any], **supplied: Any) -> Any:
    """Call the target with its settings, and with those of `supplied` that it takes."""
    target = resolve(config["_target_"])
    seed = {"seed": supplied["seed"]} if "seed" in supplied else {}
    settings = {key: _build_nested(value, seed) for key, value in settings_of(config).items()}
    if seed and "schema" not in supplied:  # a learner gets only `seed`: other keys are its own
        supplied |= dict.fromkeys(SEED_NAMES, seed["seed"])
    taken = {key: value for key, value in supplied.items() if key in parameters(target)}
    positional = settings.pop("_args_", ())
    if config.get("_partial_"):
        return partial(target, *positional, **(taken | settings))
    return target(*positional, **(taken | settings))


def targets_in(config: Any) -> Iterator[str]:
    if isinstance(config, Mapping):
        if "_target_" in config:
            yield config["_target_"]
        config = list(config.values())
    if isinstance(config, list):
        for value in config:
            yield from targets_in(value)


def _build_nested(value: Any, seed: dict[str, int]) -> Any:
    if isinstance(value, list):
        return [_build_nested(item, seed) for item in value]
    if not isinstance(value, Mapping):
        return value
    if "_target_" not in value:
        return {key: _build_nested(item, seed) for key, item in value.items()}
    if is_bundled(str(value["_target_"])):
        checked(resolve(value["_target_"]), settings_of(value))
    try:
        return build(value, **seed)
    except (TypeError, ValueError) as error:
        raise UserError(f"Cannot build {value['_target_']}: {error}") from None

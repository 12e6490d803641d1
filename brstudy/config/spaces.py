"""The default search space that a user's class takes over from its parents."""

import inspect
from functools import cache
from typing import Any

from brstudy.config.catalog import config_files
from brstudy.config.source import read_file
from brstudy.errors import UserError
from brstudy.support.building import resolve
from brstudy.support.dotted import dotted
from brstudy.support.paths import bundled, is_bundled
from brstudy.support.settings import Settings

SEARCH = "search"  # the key of a model's default space in its file, its entry or its class


def ranges_by_key(space: Any) -> Settings:
    if space is not None and not isinstance(space, dict):
        raise UserError(f"A model's `{SEARCH}` must hold `key: range` lines.")
    return dotted(space or {}, leaf_key="type")


def inherited_space(model: Settings) -> Settings:
    """Return the space of the nearest bundled parent, overridden by the subclasses' `search`."""
    target = resolve(model["_target_"])
    space: Settings = {}
    if not inspect.isclass(target) or is_bundled(target.__module__):
        return space
    for cls in target.__mro__:
        if is_bundled(cls.__module__):
            return _bundled_space(cls) | space
        if isinstance(vars(cls).get(SEARCH), dict):
            space = ranges_by_key(vars(cls)[SEARCH]) | space
    return space


@cache
def _bundled_space(cls: type) -> Settings:
    """Return the default space in the file of a bundled class, without its nested keys.

    A nested key belongs to the classifier that the file names, and not to the class.
    """
    for path in config_files("model", bundled("conf").parent).values():
        content, _ = read_file(path)
        if content.get("_target_", "").endswith(f".{cls.__name__}"):
            ranges = ranges_by_key(content.get(SEARCH))
            return {key: spec for key, spec in ranges.items() if "." not in key}
    return {}

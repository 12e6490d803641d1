"""Keys of a space that exist only under another key's choice."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from brstudy.config.points import Point
from brstudy.config.ranges import Space
from brstudy.errors import UserError
from brstudy.support.settings import Settings
from brstudy.support.words import listed


def resolve_conditions(space: Space, base: Point) -> Space:
    """Return the space with each key after those that it depends on.

    A condition on a key that is not searched holds always or never, so it is decided here.
    """
    result: Space = {}
    for key in _ordered(space):
        values = space[key]
        when = {}
        for name, allowed in values.when.items():
            if name in result:
                _require_possible(key, name, allowed, result)
                when[name] = allowed
            elif name in space or not base.has(name) or base.default(name) not in allowed:
                break  # the condition never holds, so the key is dropped
        else:
            result[key] = replace(values, when=when)
    return result


def enabling_values(space: Space, key: str) -> Settings:
    """Return values of the other keys under which this key exists."""
    settings: Settings = {}
    for name, allowed in space[key].when.items():
        settings |= enabling_values(space, name) | {name: allowed[0]}
    return settings


def _ordered(space: Space) -> list[str]:
    needs = {key: values.when.keys() & space.keys() for key, values in space.items()}
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        keys = listed(dict.fromkeys(error.args[1]))
        raise UserError(f"The `when` of {keys} runs in a circle.") from None
    depths: dict[str, int] = {}
    for key in order:
        depths[key] = max((depths[name] + 1 for name in needs[key]), default=0)
    return sorted(space, key=depths.__getitem__)


def _require_possible(key: str, name: str, allowed: list[object], space: Space) -> None:
    if space[name].type != "int" and space[name].type != "categorical":
        raise UserError(f"The `when` of {key} needs {name} to be categorical or a whole number.")
    for value in allowed:
        if value not in space[name]:
            raise UserError(f"The `when` of {key} asks for {name}={value}, which is never tried.")

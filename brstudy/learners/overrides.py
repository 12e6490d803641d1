"""What a user's subclass has written itself, so that no shortcut of ours passes over it."""

import inspect
from collections.abc import Iterator
from functools import cache
from types import CodeType
from typing import Any

from brstudy.support.paths import is_bundled


@cache
def users_methods(cls: type) -> frozenset[str]:
    """The names that `cls` takes from classes outside brstudy."""
    return frozenset(name for name, _ in _users_members(cls))


@cache
def calls_record(cls: type) -> bool:
    """Whether any of those methods names `record`."""
    functions = (inspect.unwrap(member) for _, member in _users_members(cls) if callable(member))
    return any(_names_record(each.__code__) for each in functions if inspect.isfunction(each))


def _users_members(cls: type) -> Iterator[tuple[str, Any]]:
    taken: set[str] = set()
    for base in cls.__mro__:
        if is_bundled(base.__module__):
            taken |= vars(base).keys()
        else:
            yield from ((name, member) for name, member in vars(base).items() if name not in taken)


def _names_record(code: CodeType) -> bool:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return "record" in code.co_names or any(map(_names_record, inner))

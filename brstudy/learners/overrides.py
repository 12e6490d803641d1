"""Finds the methods that a user's subclass has written, so that no shortcut skips them."""

import inspect
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from brstudy.errors import UserError
from brstudy.support.code_objects import with_inner_codes
from brstudy.support.paths import is_bundled

_PUBLIC_METHODS = frozenset(
    {"test_then_train", "predict", "predict_proba", "scores", "predict_with_proba"}
    | {"predict_one", "predict_proba_one", "learn_one"}
)
_CLASSES_REMEMBERED = 64  # a worker may import a user's class anew for each run
_LEAK_STREAK = 30  # so many departures, all towards the true label, show a leak


def overridden(learner: Any) -> frozenset[str]:
    """Return the names of the public methods that the user has put in the class or the object."""
    own = vars(learner)
    in_class = _users_names(learner.__class__) & _PUBLIC_METHODS
    if _PUBLIC_METHODS.isdisjoint(own):
        return in_class
    return in_class | {name for name in _PUBLIC_METHODS if callable(own.get(name))}


def refuse_uncalled_methods(cls: type, remedies: dict[str, str]) -> None:
    """Refuse a method of one of these names, unless the user's own code calls it."""
    for name in sorted(_users_names(cls) & remedies.keys()):
        if not _mentions(cls, name):
            raise UserError(f"{cls.__name__}.{name} would never be called. {remedies[name]}")


def refuse_patches(cls: type) -> None:
    """Refuse a patched method of a bundled class: the patch exists in this process alone."""
    for base in cls.__mro__:
        if not is_bundled(base.__module__):
            continue
        for name, member in vars(base).items():
            is_foreign = inspect.isfunction(member) and not is_bundled(member.__module__)
            if is_foreign and name in _PUBLIC_METHODS:
                raise UserError(
                    f"{base.__name__}.{name} was replaced in this session, but the workers would "
                    "run the original. Write a subclass instead."
                )


class LeakWatch:
    """A check for label leaks.

    It counts the samples on which a user's `test_then_train` departs from their `predict`.
    """

    def __init__(self) -> None:
        self.n_right = 0
        self.has_erred = False

    def note(self, name: str, is_right: bool) -> None:
        if is_right:
            self.n_right += 1
        else:
            self.has_erred = True
        if self.n_right >= _LEAK_STREAK and not self.has_erred:
            raise UserError(
                f"{name}.test_then_train departed from `predict` {self.n_right} times, and always "
                "towards the true label. It seems to see the label before it predicts."
            )


def calls_record(cls: type) -> bool:
    return _mentions(cls, "record")


@lru_cache(maxsize=_CLASSES_REMEMBERED)
def _users_names(cls: type) -> frozenset[str]:
    return frozenset(name for name, member in _users_members(cls) if _is_method(member))


@lru_cache(maxsize=_CLASSES_REMEMBERED)
def _mentions(cls: type, name: str) -> bool:
    """Tell whether any of the user's methods uses an attribute of this name."""
    functions = (inspect.unwrap(member) for _, member in _users_members(cls) if callable(member))
    codes = [each.__code__ for each in functions if inspect.isfunction(each)]
    all_codes = (inner for code in codes for inner in with_inner_codes(code))
    return any(name in code.co_names for code in all_codes)


def _is_method(member: Any) -> bool:
    return hasattr(member, "__get__") or callable(member)


def _users_members(cls: type) -> Iterator[tuple[str, Any]]:
    """Yield the members of the user's classes, but for those that a bundled class overrides."""
    taken: set[str] = set()
    for base in cls.__mro__:
        if is_bundled(base.__module__):
            taken |= vars(base).keys()
        else:
            yield from ((name, member) for name, member in vars(base).items() if name not in taken)

"""A user's own rule for leaving RLS mode, in plain Python."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from brstudy.errors import UserError
from brstudy.learners.diagnostics import Diagnostics
from brstudy.schema import Array


class Switch(ABC):
    """A rule that decides when BR leaves RLS mode, in place of δ.

    Its constructor takes its settings. Each run gets its own copy, which may keep any state in its
    attributes.

    Examples
    --------
    >>> class Accurate(Switch):
    ...     def is_stable(self, errors):
    ...         return errors[-1].mean() < 0.1
    >>> bool(Accurate().is_stable(np.zeros((5, 100))))
    True
    """

    _diagnostics: Diagnostics | None = None  # those of the learner that it serves

    @abstractmethod
    def is_stable(self, errors: Array) -> bool:
        """Tell whether BR should enter OGD mode now.

        It is asked at the end of each block in RLS mode, once `n_blocks` whole blocks have followed
        the start or the last drift. `errors` has a row for each of the last `n_blocks`, the oldest
        first. A row holds `block_size` numbers: 1 for a wrong prediction and 0 for a right one.
        For a quantity, each is the absolute error in deviations of the label, and at most 1.
        """

    def on_drift(self) -> None:  # noqa: B027
        """React to a drift alarm. BR calls this after each one, in either mode."""

    def record(self, name: str, value: float) -> None:
        """Add a point to a curve, as a learner's `record` does."""
        if self._diagnostics is not None:
            self._diagnostics.add(name, value)


class _FunctionSwitch(Switch):
    def __init__(self, function: Callable[[Array], bool]) -> None:
        self.function = function

    def is_stable(self, errors: Array) -> bool:
        return self.function(errors)


def new_switch(choice: Any, diagnostics: Diagnostics) -> Switch:
    """Return a fresh switch from one to copy, from its class, or from a function of the errors."""
    switch = choice() if isinstance(choice, type) else copy.deepcopy(choice)
    if not isinstance(switch, Switch):
        if not callable(switch):
            raise UserError(
                f"model.switch={choice!r} is no switch. Give {{_target_: module.Class}}, "
                "where the class subclasses brstudy.Switch."
            )
        switch = _FunctionSwitch(switch)
    object.__setattr__(switch, "_diagnostics", diagnostics)  # it may be a frozen dataclass
    return switch


def says_stable(switch: Switch, errors: Array) -> bool:
    answer = switch.is_stable(errors)
    if not isinstance(answer, bool | np.bool_):
        raise UserError(f"model.switch must answer True or False, but it returned {answer!r}.")
    return bool(answer)

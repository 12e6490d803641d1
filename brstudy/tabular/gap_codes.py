"""Refuses a label such as -200 or 9999, which instruments write for a missing reading."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.support.words import counted
from brstudy.tabular.ids import are_whole
from brstudy.tabular.values import text_of

_NINES = re.compile(r"-?99+(\.9+)?")
_FEWEST_CODES = 3  # rows
_FEWEST_VALUES = 21  # among fewer, a number that stands apart may be one more class
_SPIKE = 3  # times the range of the usual values


class _End(NamedTuple):
    """The lowest or the highest value, in how many rows it stands, and the others in order."""

    value: float
    n_rows: int
    others: Array

    @property
    def is_far(self) -> bool:
        return bool(np.abs(self.others - self.value).min() > np.ptp(self.others))

    @property
    def is_nines(self) -> bool:
        return bool(_NINES.fullmatch(text_of(self.value)))

    @property
    def is_the_only_negative(self) -> bool:
        return bool(self.value <= -1 and self.others[0] >= 0)


def refuse_code_in_classes(name: str, numbers: Array) -> None:
    """Refuse a value that stands apart, which would become a class or fall into the wrong band."""
    for end in _ends(numbers):
        is_code = end.is_far and end.is_nines
        is_among_many = len(end.others) + 1 >= _FEWEST_VALUES
        if is_among_many and end.n_rows >= _FEWEST_CODES and end.value != 0:
            is_code = end.is_far or end.is_the_only_negative
        if is_code:
            raise _code_error(name, end)


def refuse_code_in_quantity(name: str, numbers: Array) -> None:
    """Refuse only what is plainly a code, since prices have spikes, caps and floors."""
    for end in _ends(numbers):
        if end.n_rows < _FEWEST_CODES:
            continue
        usual = np.quantile(numbers[numbers != end.value], [0.05, 0.95])
        may_be_a_cap = end.value > 0 and np.ptp(end.others) > _SPIKE * np.ptp(usual)
        # A count may fall just below zero, as sales do by returns.
        may_be_a_count = end.value > -10 and are_whole(end.others)
        if (end.is_nines and end.is_far and not may_be_a_cap) or (
            end.is_the_only_negative and not may_be_a_count
        ):
            raise _code_error(name, end)


def _ends(numbers: Array) -> Iterator[_End]:
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) >= 3:
        yield _End(values[0], counts[0], values[1:])
        yield _End(values[-1], counts[-1], values[:-1])


def _code_error(name: str, end: _End) -> UserError:
    text = text_of(end.value)
    return UserError(
        f"The target '{name}' is {text} in {counted(end.n_rows, 'row')}, apart from its other "
        f"values, which run from {end.others[0]:g} to {end.others[-1]:g}. If that means "
        f"no reading, set 'dataset.gaps=[{text}]'; if it is a value, 'dataset.gaps=[]'."
    )

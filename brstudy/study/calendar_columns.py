"""Finds the columns that only follow the calendar. They always move, so they explain no drift."""

import numpy as np
import pandas as pd

from brstudy.schema import Array, Rows
from brstudy.streams.files.sequences import STEADY, changes, steadiness
from brstudy.tabular.columns import CategoryColumn
from brstudy.tabular.encoder import Encoder
from brstudy.tabular.ids import FEWEST_STEPS
from brstudy.tabular.months import month_number
from brstudy.tabular.part_fitting import is_year

_FEWEST_BY_ONE = 4  # fewer steps may be the versions of a machine or a program
_MOST_IN_A_PART = 12  # distinct values, as a year has months


def calendar_columns(encoder: Encoder, rows: Rows, times: Array | None) -> list[bool]:
    """Tell for each numeric column, and then each categorical one, whether it follows the calendar.

    `rows` come from all over the stream, in order.
    """
    numbers = list(rows.features.T[: len(encoder.numbers)])
    columns = [*numbers, *rows.codes.T]
    is_calendar_itself = [
        *map(_is_counter_or_curve, numbers),
        *map(_names_months, encoder.categories),
    ]
    parts = _calendar_parts(times)
    # A season or a quarter follows the month, which may itself be a column.
    parts += [
        values
        for values, is_calendar in zip(columns, is_calendar_itself, strict=True)
        if is_calendar and len(np.unique(values)) <= _MOST_IN_A_PART
    ]
    return [
        is_calendar or any(_follows(values, part) for part in parts)
        for values, is_calendar in zip(columns, is_calendar_itself, strict=True)
    ]


def _calendar_parts(times: Array | None) -> list[Array]:
    """Return the year, the month, the weekday and the hour of each of the times."""
    if times is None:
        return []
    moments = pd.to_datetime(np.where(np.isfinite(times), times, np.nan), unit="s")
    parts = (moments.year, moments.month, moments.day_of_week, moments.hour)
    return [part.to_numpy(np.float64) for part in parts]


def _is_counter_or_curve(values: Array) -> bool:
    """Tell whether the values count, or trace a curve without noise as the sine of the day does."""
    steps = np.diff(values[~np.isnan(values)])
    steps = steps[steps != 0]
    if len(steps) >= FEWEST_STEPS:
        return steadiness(steps) >= STEADY or bool(changes(steps > 0).mean() <= 0.1)
    fewest = 1 if is_year(values) else _FEWEST_BY_ONE
    return len(steps) >= fewest and bool(np.mean(steps == 1) >= 0.7)


def _names_months(column: CategoryColumn) -> bool:
    names = column.vocabulary.names
    return sum(month_number(name) is not None for name in names) >= max(2, 0.8 * len(names))


def _follows(values: Array, part: Array) -> bool:
    """Tell whether this part of the calendar decides the values.

    A single step does not count: it may be a real change on the first of a month.
    """
    is_new = changes(values)
    is_new_part = changes(part)
    if np.count_nonzero(is_new) < 2 or (is_new & ~is_new_part).any():
        return False
    return len(np.unique([values, part], axis=1).T) == len(np.unique(part))

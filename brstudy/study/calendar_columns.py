"""Tells the columns that only follow the calendar. They move at any time, so explain no drift."""

import numpy as np
import pandas as pd

from brstudy.schema import Array
from brstudy.streams.files.sequences import changes, steadiness
from brstudy.tabular.clock_fitting import is_year
from brstudy.tabular.columns import CategoryColumn
from brstudy.tabular.ids import FEWEST_STEPS, are_whole
from brstudy.tabular.months import month_number

_FEWEST_BY_ONE = 4  # fewer steps may be the versions of a machine or a program


def calendar_parts(times: Array | None) -> list[Array]:
    """The year, the month, the weekday and the hour of each of the times."""
    if times is None:
        return []
    moments = pd.to_datetime(np.where(np.isfinite(times), times, np.nan), unit="s")
    parts = (moments.year, moments.month, moments.weekday, moments.hour)
    return [part.to_numpy(np.float64) for part in parts]


def is_calendar_number(values: Array, parts: list[Array]) -> bool:
    """`values` are those of rows from all over the stream, in order, as are the `parts`."""
    steps = np.diff(values[~np.isnan(values)])
    steps = steps[steps != 0]
    if len(steps) >= FEWEST_STEPS and steadiness(steps) >= 0.8:
        return True
    if len(steps) >= (1 if is_year(values) else _FEWEST_BY_ONE) and np.mean(steps == 1) >= 0.7:
        return True
    return any(_follows(values, part, are_whole(values)) for part in parts)


def is_calendar_category(column: CategoryColumn, codes: Array, parts: list[Array]) -> bool:
    names = column.vocabulary.names
    n_months = sum(month_number(name) is not None for name in names)
    if n_months >= max(2, 0.8 * len(names)):
        return True
    return any(_follows(codes, part, could_name_it=True) for part in parts)


def _follows(values: Array, part: Array, could_name_it: bool) -> bool:
    """Whether the part decides the value: each time that it comes round, or one to one."""
    pairs = pd.DataFrame({"value": values, "part": part}).dropna().drop_duplicates()
    if not pairs["part"].is_unique:
        return False
    comes_round = np.count_nonzero(changes(part)) >= 1.5 * len(pairs)
    return bool(comes_round or (could_name_it and len(pairs) > 2 and pairs["value"].is_unique))

"""Finds the clock of a quantity whose file has only numbered periods, such as years and weeks.

The sizes of a panel's shops hide whether a period's labels have something in common. So its rows
share their time unless they are seen to follow each other.
"""

import numpy as np
import pandas as pd

from brstudy.schema import Array
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.clock_parts import has_hours_within, is_steady_within
from brstudy.streams.files.clocks import FileClock, joined_clock
from brstudy.streams.files.groups import Groups
from brstudy.streams.files.panels import divides_a_period, is_panel
from brstudy.streams.files.sequences import changes, moves_on_within, rises
from brstudy.tabular.clock import TimeColumn
from brstudy.tabular.clock_fitting import (
    TimeReading,
    is_named_like_a_part,
    is_year,
    parts_of_a_year,
)
from brstudy.tabular.ids import FEWEST_STEPS, is_named_like_a_period


def period_clock(columns: CandidateColumns) -> FileClock | None:
    """Return the finest rising clock of periods, or None if there is none that times the rows."""
    clocks = [
        _clock_of(index, columns)
        for index, values in columns.whole_numbers.items()
        if _is_a_period(columns.name(index)) and not np.isnan(values).any()
    ]
    rising = [clock for clock in clocks if rises(clock.times)]
    finest = max(rising, key=lambda clock: clock.n_steps, default=None)
    return finest if finest and _times_the_rows(finest, columns) else None


def periods_in_words(clock: FileClock, columns: CandidateColumns) -> Groups | None:
    """Return the groups of a count's parts, as `Q1` to `Q4` are a year's, if it has any."""
    if not clock.clock.is_count:
        return None
    is_new = changes(clock.times)
    found = []
    for index, cells in columns.cells.items():
        is_named = _is_a_period(cells.name) or divides_a_period(cells)
        if index not in columns.numbers and is_named and _come_in_turn(cells.codes, is_new):
            found.append(Groups.of([*clock.clock.names, cells.name], is_new | changes(cells.codes)))
    return max(found, key=lambda groups: groups.numbers[-1], default=None)


def _come_in_turn(codes: Array, is_new: Array) -> bool:
    """Tell whether each period runs through these parts once, and always in the same order."""
    codes, distinct = pd.factorize(codes)
    is_next = changes(codes)
    periods = np.concatenate([[0], np.cumsum(is_new)])
    n_pairs = len(pd.unique(periods * len(distinct) + codes))
    if not (is_next & ~is_new).any() or np.count_nonzero(is_next | is_new) + 1 > n_pairs:
        return False
    return bool(np.mean(np.diff(codes)[is_next] % len(distinct) == 1) >= 0.9)


def _is_a_period(name: str) -> bool:
    return is_named_like_a_period(name) or is_named_like_a_part(name)


def _clock_of(index: int, columns: CandidateColumns) -> FileClock:
    """Return a period's clock. Beside a year it may start again, so the year belongs to it."""
    whole = columns.whole_numbers
    name, values = columns.name(index), whole[index]
    years = [i for i in whole if i != index and is_year(whole[i]) and rises(whole[i])]
    if years and parts_of_a_year(name, values, whole[years[0]]):
        parts = {years[0]: whole[years[0]], index: values}
        return joined_clock(columns.table, columns.reading, [], parts)
    return FileClock.of(index, TimeReading(TimeColumn(name, unit="count"), values))


def _times_the_rows(clock: FileClock, columns: CandidateColumns) -> bool:
    is_new = changes(clock.times)
    if is_panel(is_new, columns):
        return True
    if clock.n_steps < FEWEST_STEPS or has_hours_within(clock, columns):
        return False
    is_a_series = moves_on_within(is_new, columns.labels.codes)
    return not (is_a_series or _has_shorter_periods(is_new, columns))


def _has_shorter_periods(is_new: Array, columns: CandidateColumns) -> bool:
    """Tell whether another column counts the parts of each period, as the days of a week."""
    for index, cells in columns.cells.items():
        if index in columns.numbers:
            is_a_period, values = is_named_like_a_period(cells.name), columns.numbers[index]
        else:
            is_a_period, values = divides_a_period(cells), cells.codes
        if is_a_period and is_steady_within(values, ~is_new):
            return True
    return False

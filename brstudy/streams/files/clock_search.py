"""Finds the columns that could be a file's clock.

A clock is known by what its columns hold, so their names may be in any language.
"""

import re
from collections.abc import Iterator

import numpy as np

from brstudy.schema import Array
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.clock_parts import calendars, with_time_of_day
from brstudy.streams.files.clocks import FileClock, likeliest_clock
from brstudy.streams.files.sequences import STEADY, rises, steadiness
from brstudy.tabular.cells import Cells
from brstudy.tabular.clock import TimeColumn
from brstudy.tabular.clock_fitting import (
    TimeReading,
    is_dated,
    numeric_readings,
    time_readings,
)
from brstudy.tabular.ids import FEWEST_STEPS, are_whole, is_named_like_a_clock, is_named_like_an_id
from brstudy.tabular.times import DAY, HOUR, MINUTE
from brstudy.tabular.values import BadCell

_N_LOOKED_AT = 200  # so many first rows are enough to rule most columns out
# The ranges in which numbers count as seconds since 1970 although their name does not say so.
# Other large numbers are amounts or account numbers.
_ORDERED_EPOCHS = (7.9e8, 2.2e9)  # from 1995 to 2040, if they are in some order
_UNORDERED_EPOCHS = (1.26e9, 2.05e9)  # from 2010 to 2035, if they are in none
_NOT_A_TIME = "Or list it in dataset.gaps, or leave the column out with dataset.drop."


def possible_clocks(columns: CandidateColumns) -> list[FileClock]:
    """Return every clock that the columns could make up.

    If other columns give a date's time of day, the date comes first with it, and then without.
    """
    singles = list(_single_columns(columns))
    dated = [clock for clock in singles if clock.tells_the_date]
    if not any(rises(clock.times) for clock in dated):
        singles += calendars(columns)
    times_of_day = [c for c in singles if not c.tells_the_date and not c.clock.is_count]
    found = []
    for clock in singles:
        finer = with_time_of_day(clock, times_of_day, columns) if clock.has_whole_days else None
        if finer:
            found.append(finer)
        found.append(clock)
    return found


def _single_columns(columns: CandidateColumns) -> Iterator[FileClock]:
    for index, cells in columns.cells.items():
        if index in columns.nominal:
            continue
        if index in columns.numbers:
            clock = _numeric_clock(index, columns)
        else:
            clock = _text_clock(index, cells, columns)
        if clock is None:
            continue
        known = clock.times[~np.isnan(clock.times)]
        enough = FEWEST_STEPS if clock.clock.is_count else 2
        if len(known) >= max(enough, len(cells) / 2) and known.min() < known.max():
            yield clock


def _text_clock(index: int, cells: Cells, columns: CandidateColumns) -> FileClock | None:
    if not is_dated(cells, columns.reading):
        return None
    with columns.table.locating(cells, _NOT_A_TIME):
        try:
            return likeliest_clock(index, time_readings(cells, columns.reading))
        except BadCell as error:
            if re.fullmatch(r"[-\d:.]+:[\d.]+", str(error.value).strip()):
                return None  # durations, of which some exceed a day
            raise


def _numeric_clock(index: int, columns: CandidateColumns) -> FileClock | None:
    cells, values = columns.cells[index], columns.numbers[index]
    is_named = is_named_like_a_clock(cells.name)
    first_values = values[:_N_LOOKED_AT]
    is_large = first_values.max(initial=0, where=~np.isnan(first_values)) > 3e4
    if is_named or (is_large and not is_named_like_an_id(cells.name)):
        readings = numeric_readings(cells, values, columns.reading)
        if readings and (is_named or _looks_dated(readings[0], values)):
            return likeliest_clock(index, readings)
    if is_named or (index in columns.whole_numbers and _counts_one_way(values)):
        return FileClock.of(index, TimeReading(TimeColumn(cells.name, unit="count"), values))
    return None


def _counts_one_way(values: Array) -> bool:
    if steadiness(np.diff(values[:_N_LOOKED_AT])) not in (0, 1):
        return False
    steps = np.diff(values[~np.isnan(values)])
    return steadiness(steps) == 1 and int(np.count_nonzero(steps)) >= FEWEST_STEPS


def _looks_dated(found: TimeReading, values: Array) -> bool:
    """Tell whether numbers that could be dates also behave as dates do."""
    is_known = ~np.isnan(values)
    times, values = found.times[is_known], values[is_known]
    steady = steadiness(np.diff(times))
    if found.column.unit == "digits":
        has_days = values.min() >= 10**6
        return steady >= STEADY or (has_days and len(np.unique(values[:10_000])) >= 10)
    if found.column.unit == "serial":
        return steady == 1 and not are_whole(values)
    if np.median(np.abs(np.diff(values))) == 1:  # steps of one are serial numbers, not times
        return False
    if steady >= STEADY:
        is_plausible = _ORDERED_EPOCHS[0] < times.min() and times.max() < _ORDERED_EPOCHS[1]
        return is_plausible and (steady == 1 or are_whole(values))
    is_recent = _UNORDERED_EPOCHS[0] < times.min() and times.max() < _UNORDERED_EPOCHS[1]
    is_brief = HOUR < times.max() - times.min() < 10 * 365 * DAY
    are_minutes = not np.any(times % MINUTE)
    lowest, low, high, highest = np.quantile(times, [0, 0.25, 0.75, 1])
    is_even = 0.45 < (high - low) / max(highest - lowest, 1) < 0.55  # unlike most measurements
    return (
        steady > 0 and is_recent and are_whole(values) and (are_minutes or (is_brief and is_even))
    )

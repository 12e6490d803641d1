"""Reads the clock that the user named, and finds the columns that could be one.

A clock is known by what its columns hold, so their names may be in any language.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.streams.files.sequences import changes, groups_share_labels, rises, steadiness
from brstudy.support.words import listed
from brstudy.tabular.cells import Cells
from brstudy.tabular.clock import Clock, TimeColumn
from brstudy.tabular.clock_fitting import (
    TimeReading,
    fit_parts,
    is_dated,
    is_year,
    lies_within,
    month_numbers,
    numeric_readings,
    time_readings,
)
from brstudy.tabular.fitting import Reading, is_numeric
from brstudy.tabular.ids import FEWEST_STEPS, are_whole, is_named_like_a_clock, is_named_like_an_id
from brstudy.tabular.numeric_times import are_whole_days, from_calendar
from brstudy.tabular.raw import RawTable
from brstudy.tabular.times import DATE, DAY, HOUR, MINUTE
from brstudy.tabular.values import BadCell

STEADY = 0.8  # of its steps go one way in a clock that starts again now and then
_N_LOOKED_AT = 200  # first rows, which rule most columns out
_MOST_PER_PART = 5  # columns that are tried as the year, the month or the day
# Seconds since 1970 under a name that does not say so: from 1995 to 2040 if they are in some order,
# and from 2010 to 2035 if they are in none. Other large numbers are amounts or account numbers.
_ORDERED_EPOCHS, _UNORDERED_EPOCHS = (7.9e8, 2.2e9), (1.26e9, 2.05e9)
_NOT_A_TIME = "Or list it in dataset.gaps, or leave the column out with dataset.drop."
_HOUR_NAME = re.compile(r"(?i)hour|^hr?$|^hh$|stunde|heure|hora")


@dataclass
class Columns:
    """The columns that may be features, by their position and in the order of the file."""

    table: RawTable
    reading: Reading
    cells: dict[int, Cells]
    numbers: dict[int, Array]  # of those that hold bare numbers
    labels: Array
    nominal: set[int]  # the user calls them categorical, so they are no clock

    @cached_property
    def whole_numbers(self) -> dict[int, Array]:
        return {index: values for index, values in self.numbers.items() if are_whole(values)}

    def name(self, index: int) -> str:
        return self.table.names[index]


@dataclass
class FileClock:
    """A clock with the times that it gives, in the order of the file."""

    clock: Clock
    numbers: dict[int, Array]  # what each of its columns holds, by position
    times: Array
    is_guess: bool = False  # day and month could be swapped without changing the order

    @classmethod
    def of(cls, index: int, found: TimeReading) -> "FileClock":
        return cls(Clock([found.column]), {index: found.times}, found.times)

    @cached_property
    def tells_the_date(self) -> bool:
        return not self.clock.is_count and bool(np.nanmax(np.abs(self.times)) >= 2 * DAY)

    @cached_property
    def has_whole_days(self) -> bool:
        return self.tells_the_date and are_whole_days(self.times)

    @property
    def title(self) -> str:
        return listed(self.clock.names)


def named_clock(table: RawTable, named: dict[int, Cells], reading: Reading) -> FileClock:
    """Of `dataset.time`. Its columns are dates, times of day, and numbers that are their parts."""
    singles, parts = [], {}
    for index, cells in named.items():
        months = None if len(named) == 1 or is_numeric(cells, reading) else month_numbers(cells)
        if months is not None:
            parts[index] = months
            continue
        with table.locating(cells):
            single = _likeliest(index, time_readings(cells, reading))
        if np.isnan(single.times).all():
            raise UserError(f"The time column '{cells.name}' is empty.")
        if single.clock.is_count and len(named) > 1:
            parts[index] = single.times
        else:
            singles.append(single)

    dates = [single for single in singles if single.tells_the_date]
    if len(named) > 1 and (len(singles) - len(dates) > 1 or len(dates) > 1):
        names = listed(single.title for single in singles)
        raise UserError(f"dataset.time: {names} do not add up to one time. Name only one of them.")
    if len(named) > 1 and dates and not dates[0].has_whole_days:
        raise UserError(
            f"dataset.time: '{dates[0].title}' has its own times of day. Name it alone."
        )
    return _joined(table, reading, singles, parts)


def possible_clocks(columns: Columns) -> list[FileClock]:
    """A date comes with its time of day first, if other columns give that, and then without."""
    singles = list(_single_columns(columns))
    dated = [clock for clock in singles if clock.tells_the_date]
    if not any(rises(clock.times) for clock in dated):
        singles += _calendars(columns)
    times_of_day = [c for c in singles if not c.tells_the_date and not c.clock.is_count]
    found = []
    for clock in singles:
        if clock.has_whole_days and (finer := _with_time_of_day(clock, times_of_day, columns)):
            found.append(finer)
        found.append(clock)
    return found


def has_hours_within(days: FileClock, columns: Columns) -> bool:
    """Whether another column counts the hours of these numbered days."""
    is_same_day = ~changes(days.times)
    return any(
        _is_hour(index, is_same_day, columns) and _runs_on(values, is_same_day)
        for index, values in columns.whole_numbers.items()
    )


def _joined(
    table: RawTable, reading: Reading, singles: list[FileClock], parts: dict[int, Array]
) -> FileClock:
    numbers = {index: times for single in singles for index, times in single.numbers.items()}
    numbers |= parts
    by_name = {table.names[index]: values for index, values in parts.items()}
    follow_a_date = any(single.tells_the_date for single in singles)
    clock = Clock(
        [column for single in singles for column in single.clock.times],
        fit_parts(by_name, reading, follow_a_date),
    )
    times = clock.total({table.names[index]: values for index, values in numbers.items()})
    return FileClock(clock, numbers, times, any(single.is_guess for single in singles))


def _likeliest(index: int, readings: list[TimeReading]) -> FileClock:
    """Of the ways to read the dates, one that is in order; then one at an even pace, or brief."""
    if len(readings) == 1:
        return FileClock.of(index, readings[0])
    fitting = [each for each in readings if rises(each.times) or rises(each.times[::-1])]
    fitting = fitting or readings
    fitting = [each for each in fitting if each.column.order != "ymd"] or fitting
    best = min(fitting, key=lambda each: _unevenness_and_span(each.times))
    return replace(FileClock.of(index, best), is_guess=len(fitting) > 1)


def _unevenness_and_span(times: Array) -> tuple[bool, float]:
    """Read the wrong way round, the first of each month is twelve days of each January."""
    steps = np.diff(np.unique(times[~np.isnan(times)]))
    return bool(len(steps) and steps.max() > 20 * np.median(steps)), float(steps.sum())


def _single_columns(columns: Columns) -> Iterator[FileClock]:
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


def _text_clock(index: int, cells: Cells, columns: Columns) -> FileClock | None:
    if not is_dated(cells, columns.reading):
        return None
    with columns.table.locating(cells, _NOT_A_TIME):
        try:
            return _likeliest(index, time_readings(cells, columns.reading))
        except BadCell as error:
            if re.fullmatch(r"[-\d:.]+:[\d.]+", str(error.value).strip()):
                return None  # durations, of which some exceed a day
            raise


def _numeric_clock(index: int, columns: Columns) -> FileClock | None:
    cells, values = columns.cells[index], columns.numbers[index]
    is_named = is_named_like_a_clock(cells.name)
    is_large = values[:_N_LOOKED_AT].max(initial=0, where=~np.isnan(values[:_N_LOOKED_AT])) > 3e4
    if is_named or (is_large and not is_named_like_an_id(cells.name)):
        readings = numeric_readings(cells, values, columns.reading)
        if readings and (is_named or _looks_dated(readings[0], values)):
            return _likeliest(index, readings)
    if is_named or (index in columns.whole_numbers and _counts_one_way(values)):
        return FileClock.of(index, TimeReading(TimeColumn(cells.name, unit="count"), values))
    return None


def _counts_one_way(values: Array) -> bool:
    if steadiness(np.diff(values[:_N_LOOKED_AT])) not in (0, 1):
        return False
    steps = np.diff(values[~np.isnan(values)])
    return steadiness(steps) == 1 and int(np.count_nonzero(steps)) >= FEWEST_STEPS


def _looks_dated(found: TimeReading, values: Array) -> bool:
    """Whether numbers that could be dates also behave as dates do."""
    is_known = ~np.isnan(values)
    times, values = found.times[is_known], values[is_known]
    steady = steadiness(np.diff(times))
    if found.column.unit == "digits":
        has_days = values.min() >= 10**6
        return steady >= STEADY or (has_days and len(np.unique(values[:10_000])) >= 10)
    if found.column.unit == "serial":
        return steady == 1 and not are_whole(values)
    if np.median(np.abs(np.diff(values))) == 1:  # they are numbered, and not timed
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


def _calendars(columns: Columns) -> list[FileClock]:
    """The best date that a year, a month and a day give; or else a year and a month."""
    whole = columns.whole_numbers
    years = [index for index, values in whole.items() if is_year(values)][:_MOST_PER_PART]
    if not years:
        return []
    months = {index: values for index, values in whole.items() if lies_within(values, 1, 12)}
    for index, cells in columns.cells.items():
        if index not in columns.numbers and (named := month_numbers(cells)) is not None:
            months[index] = named
    days = [i for i, v in whole.items() if lies_within(v, 1, 31) and np.nanmax(v) >= 28]

    found: dict[tuple[int, ...], tuple[int, float, int]] = {}
    for year in years:
        nearest = sorted(months, key=lambda index: abs(index - year))[:_MOST_PER_PART]
        for month, day in product(nearest, [*days[:_MOST_PER_PART], None]):
            indices = (year, month) if day is None else (year, month, day)
            span = max(indices) - min(indices)
            parts = [whole[year], months[month], *([] if day is None else [whole[day]])]
            if (steady := _calendar_steadiness(parts, span, columns.labels)) is not None:
                found[indices] = (len(indices), steady, -span)
    if not found:
        return []
    best = max(found, key=found.__getitem__)
    numbers = whole | months
    return [_joined(columns.table, columns.reading, [], {index: numbers[index] for index in best})]


def _calendar_steadiness(parts: list[Array], span: int, labels: Array) -> float | None:
    """None if these are no calendar. `span` is how far apart their columns stand."""
    year, month, *day = parts
    times = from_calendar(year, month, day[0] if day else 1)
    if np.isnan(times).sum() > np.isnan(sum(parts)).sum():  # such as 30 February
        return None
    steady = steadiness(np.diff(times))
    if day:
        is_calendar = steady >= STEADY or (steady > 0 and span == 2 and np.nanmax(month) == 12)
    else:
        is_calendar = (
            steady >= STEADY and np.nanmax(month) == 12 and np.nanmin(year) < np.nanmax(year)
        )
    # The last part may number the shops that report each month or year.
    longer_period = from_calendar(year, month if day else 1, 1)
    if not is_calendar or groups_share_labels(changes(longer_period), labels, changes(times)):
        return None
    return steady


def _with_time_of_day(
    date: FileClock, times_of_day: list[FileClock], columns: Columns
) -> FileClock | None:
    calendar = {} if date.clock.times else date.numbers
    singles = [date] if date.clock.times else []
    if (calendar and len(calendar) < 3) or (singles and date.clock.times[0].forms != [DATE]):
        return None
    is_same_day = ~changes(date.times)
    for time in times_of_day:
        is_beside = abs(min(time.numbers) - max(date.numbers)) == 1
        is_sparse = is_beside and np.nanmax(time.times) >= 12 * HOUR
        steady = steadiness(np.diff(time.times)[is_same_day])
        if steady >= STEADY or (steady == 0 and is_sparse):
            return _joined(columns.table, columns.reading, [*singles, time], calendar)

    parts = dict(calendar)
    is_same = is_same_day
    for fits in (_is_hour, _is_minute, _is_minute):  # seconds look like minutes
        for index, values in columns.whole_numbers.items():
            is_new = index not in parts and index not in date.numbers
            if is_new and fits(index, is_same, columns) and _runs_on(values, is_same):
                parts[index] = values
                is_same = is_same & ~changes(values)
                break
        else:
            break
    if len(parts) == len(calendar):
        return None
    return _joined(columns.table, columns.reading, singles, parts)


def _runs_on(values: Array, is_same_period: Array) -> bool:
    return steadiness(np.diff(values)[is_same_period]) >= 0.95


def _is_hour(index: int, is_same_day: Array, columns: Columns) -> bool:
    """Of the day, also written as 1430. The 24 shops that report each day count likewise."""
    values = columns.numbers[index]
    if not lies_within(values, 0, 2400):
        return False
    first, last = np.nanmin(values), np.nanmax(values)
    if last > 24:
        spans_the_day = last - first >= 1200 and not np.any(values % 100 >= 60)
    elif _HOUR_NAME.search(columns.name(index)):
        return True
    else:
        spans_the_day = last - first >= 23 or (first >= 5 and last - first >= 7)
    return spans_the_day and not _numbers_entities(values, is_same_day, columns)


def _is_minute(index: int, is_same_hour: Array, columns: Columns) -> bool:
    values = columns.numbers[index]
    if not lies_within(values, 0, 59) or np.nanmin(values) > 0 or np.nanmax(values) < 30:
        return False
    return not _numbers_entities(values, is_same_hour, columns)


def _numbers_entities(values: Array, is_same_period: Array, columns: Columns) -> bool:
    """Whether all its values share the label of their period, as shops would."""
    return groups_share_labels(~is_same_period, columns.labels, changes(values) | ~is_same_period)

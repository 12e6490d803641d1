"""Finds a clock that is spread over several columns: a year, a month, a day, an hour."""

import re
from itertools import product

import numpy as np
import pandas as pd

from brstudy.schema import Array
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.clocks import FileClock, joined_clock
from brstudy.streams.files.labels import Labels
from brstudy.streams.files.sequences import (
    NOISE,
    STEADY,
    changes,
    groups_share_labels,
    moves_on_within,
    steadiness,
)
from brstudy.tabular.clock_fitting import month_numbers
from brstudy.tabular.numeric_times import from_calendar
from brstudy.tabular.part_fitting import is_year, lies_within
from brstudy.tabular.times import DATE, HOUR

_MOST_PER_PART = 5  # columns that are tried as the year, the month or the day
_HOUR_NAME = re.compile(r"(?i)hour|^hr?$|^hh$|stunde|heure|hora")
_SLOT_NAME = re.compile(r"(?i)period|interval|slot|step|half.?hour")
_SLOTS_OF_A_DAY = (24, 25, 48, 50, 96, 100, 144, 288)  # also on a day on which the clocks go back


def calendars(columns: CandidateColumns) -> list[FileClock]:
    """Return the best clock made of a year, a month and a day, or else of a year and a month.

    The list is empty if no columns make up a date.
    """
    whole = columns.whole_numbers
    years = [index for index, values in whole.items() if is_year(values)][:_MOST_PER_PART]
    if not years:
        return []
    months = {index: values for index, values in whole.items() if lies_within(values, 1, 12)}
    for index, cells in columns.cells.items():
        named = None if index in columns.numbers else month_numbers(cells)
        if named is not None:
            months[index] = named
    days = [
        index
        for index, values in whole.items()
        if lies_within(values, 1, 31) and np.nanmax(values) >= 28
    ]

    # More parts are better, then steadier times, and then columns that stand closer together.
    found: dict[tuple[int, ...], tuple[int, float, int]] = {}
    for year in years:
        nearest = sorted(months, key=lambda index: abs(index - year))[:_MOST_PER_PART]
        for month, day in product(nearest, [*days[:_MOST_PER_PART], None]):
            indices = (year, month) if day is None else (year, month, day)
            span = max(indices) - min(indices)
            parts = [whole[year], months[month]]
            if day is not None:
                parts.append(whole[day])
            steady = _calendar_steadiness(parts, span, columns.labels)
            if steady is not None:
                found[indices] = (len(indices), steady, -span)
    if not found:
        return []
    best = max(found, key=found.__getitem__)
    numbers = whole | months
    best_parts = {index: numbers[index] for index in best}
    return [joined_clock(columns.table, columns.reading, [], best_parts)]


def with_time_of_day(
    date: FileClock, times_of_day: list[FileClock], columns: CandidateColumns
) -> FileClock | None:
    """Return the date joined with the columns that give its time of day, or None if none do."""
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
            return joined_clock(columns.table, columns.reading, [*singles, time], calendar)

    parts = dict(calendar)
    is_same = is_same_day
    for fits in (_is_hour, _is_minute, _is_minute):  # seconds look like minutes
        for index, values in columns.whole_numbers.items():
            is_new = index not in parts and index not in date.numbers
            if is_new and fits(index, is_same, columns) and is_steady_within(values, is_same):
                parts[index] = values
                is_same = is_same & ~changes(values)
                break
        else:
            break
    if len(parts) == len(calendar):
        return None
    return joined_clock(columns.table, columns.reading, singles, parts)


def hours_within(is_new_day: Array, columns: CandidateColumns) -> list[int]:
    """Return the columns that count the hours of numbered days."""
    return [
        index
        for index, values in columns.whole_numbers.items()
        if _is_hour(index, ~is_new_day, columns) and is_steady_within(values, ~is_new_day)
    ]


def _calendar_steadiness(parts: list[Array], span: int, labels: Labels) -> float | None:
    """Return the steadiness of the dates that the parts give, or None if they are no calendar.

    `span` is how far apart their columns stand.
    """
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


def is_steady_within(values: Array, is_same_period: Array) -> bool:
    """Tell whether the values nearly always move one way within a period."""
    return steadiness(np.diff(values)[is_same_period]) >= 0.95


def _is_hour(index: int, is_same_day: Array, columns: CandidateColumns) -> bool:
    """Tell whether a column holds the hour of the day, which may also be written as 1430.

    For a quantity, numbered slots such as half hours count too. The numbers of 24 shops that report
    each day look the same, so the labels or the column's name must rule that out.
    """
    values = columns.numbers[index]
    if not lies_within(values, 0, 2400):
        return False
    first, last = np.nanmin(values), np.nanmax(values)
    are_slots = _SLOT_NAME.search(columns.name(index)) and last - first + 1 in _SLOTS_OF_A_DAY
    if are_slots and columns.labels.is_quantity:
        return not _slots_share_their_day(values, is_same_day, columns.labels)
    if last > 24:
        spans_the_day = last - first >= 1200 and not np.any(values % 100 >= 60)
    elif _HOUR_NAME.search(columns.name(index)):
        return True
    else:
        spans_the_day = last - first >= 23 or (first >= 5 and last - first >= 7)
    return spans_the_day and not _identifies_entities(values, is_same_day, columns)


def _slots_share_their_day(slots: Array, is_same_day: Array, labels: Labels) -> bool:
    """Tell whether a day's slots have a level in common and are no series, as parking slots."""
    days = np.concatenate([[0], np.cumsum(~is_same_day)])
    means = pd.Series(labels.values).groupby([days, slots], sort=False).mean().dropna()
    ranks = means.groupby(level=1).rank(pct=True).to_numpy()  # so that their sizes do not count
    is_new_day = changes(means.index.get_level_values(0).to_numpy())
    if not is_new_day.any() or is_new_day.all() or moves_on_within(is_new_day, ranks):
        return False
    centred = ranks - ranks.mean()
    products = (centred[1:] * centred[:-1])[~is_new_day]  # positive where neighbours are alike
    return bool(products.sum() > NOISE * np.sqrt(products @ products))


def _is_minute(index: int, is_same_hour: Array, columns: CandidateColumns) -> bool:
    values = columns.numbers[index]
    if not lies_within(values, 0, 59) or np.nanmin(values) > 0 or np.nanmax(values) < 30:
        return False
    return not _identifies_entities(values, is_same_hour, columns)


def _identifies_entities(values: Array, is_same_period: Array, columns: CandidateColumns) -> bool:
    """Tell whether the rows of a period share their label whatever their value, as shops would."""
    return groups_share_labels(~is_same_period, columns.labels, changes(values) | ~is_same_period)

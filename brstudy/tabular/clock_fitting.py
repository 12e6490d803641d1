"""Decides how a column of times is read."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from brstudy.schema import Array
from brstudy.tabular.cells import Cells
from brstudy.tabular.clock import TimeColumn, TimeUnit
from brstudy.tabular.columns import NumberColumn
from brstudy.tabular.fitting import ReadOptions, evenly_spaced, holds_for_most, is_numeric
from brstudy.tabular.months import month_number
from brstudy.tabular.numeric_times import are_whole_days
from brstudy.tabular.part_fitting import is_named_like_a_week
from brstudy.tabular.period_words import period_numbers, period_starts
from brstudy.tabular.text_times import iso_times
from brstudy.tabular.times import (
    DATE,
    LOCAL_TIME,
    DateOrder,
    Form,
    parse_time,
    seasonal_abbreviations,
)
from brstudy.tabular.values import GAPS, BadCell, text_of

_N_TRIED = 50  # cells that may rule out a reading before the whole column is read in it
_DATE_ORDERS: list[DateOrder] = ["ymd", "dmy", "mdy"]
_NUMERIC_READINGS: list[tuple[TimeUnit, DateOrder | None]] = [
    ("digits", None),
    ("digits", "dmy"),
    ("digits", "mdy"),
    ("epoch", None),
    ("serial", None),
]


@dataclass
class TimeReading:
    """One way to read a column, with the times that it gives."""

    column: TimeColumn
    times: Array


def reads_as_time(text: str) -> bool:
    """Tell whether a text is a date or a time, with its day and month in any order."""
    return any(not math.isnan(parse_time(text, order).seconds) for order in _DATE_ORDERS)


def is_dated(cells: Cells, reading: ReadOptions) -> bool:
    """Tell whether a column is typed as times, or most of its text is dates or times of day."""
    if cells.holds_text:
        return holds_for_most(reads_as_time, cells, reading)
    return pa.types.is_timestamp(cells.array.type) or pa.types.is_date(cells.array.type)


def time_readings(cells: Cells, reading: ReadOptions) -> list[TimeReading]:
    """Return each different way in which all of a column's cells can be read as times."""
    plain = TimeColumn(cells.name, reading.gaps or [], reading.any_decimal)
    if is_numeric(cells, reading):
        numbers = NumberColumn(plain.name, plain.gaps, plain.decimal).read_all(cells)
        dated = numeric_readings(cells, numbers, reading)
        return dated or [TimeReading(replace(plain, unit="count"), numbers)]
    if not reading.gaps and (found := iso_times(cells)):
        return [_with_forms(replace(plain, order=reading.date_order), cells, *found)]

    readings: list[TimeReading] = []
    errors: list[BadCell] = []
    orders = [reading.date_order] if reading.date_order else [None, *_DATE_ORDERS]
    for order in orders:
        column = replace(plain, order=order)
        try:
            for text in evenly_spaced(list(cells.sample), _N_TRIED):  # a wrong order fails early
                column.parse(text)
            times, forms = column.parse_all(cells)
        except BadCell as error:
            errors.append(error)
            continue
        if not any(np.array_equal(times, other.times, equal_nan=True) for other in readings):
            readings.append(_with_forms(column, cells, times, forms))
    if readings:
        return readings
    if periods := dated_periods(cells):
        return [periods]
    if (counts := period_numbers(cells)) is not None:
        return [TimeReading(replace(plain, unit="count"), counts)]
    raise max(errors, key=lambda error: cells.first_row(error.value))


def dated_periods(cells: Cells) -> TimeReading | None:
    """Read periods with their year, such as FY24 Q1. Bare digits need the name of a week."""
    are_digits = cells.holds_numbers or any(text.isdigit() for text in cells.sample)
    if are_digits and not is_named_like_a_week(cells.name):
        return None
    times = period_starts(cells)
    column = TimeColumn(cells.name, unit="period", forms=[DATE])
    return None if times is None else TimeReading(column, times)


def numeric_readings(cells: Cells, numbers: Array, reading: ReadOptions) -> list[TimeReading]:
    """Return the ways in which every number is a date, all in the first unit that fits."""
    known = numbers[~np.isnan(numbers)]
    if len(known) == 0:
        return []
    readings: list[TimeReading] = []
    for unit, order in _NUMERIC_READINGS:
        if readings and (unit != "digits" or readings[0].column.order is None):
            break
        if order and reading.date_order not in (None, order):
            continue
        column = TimeColumn(cells.name, reading.gaps or [], reading.any_decimal, False, unit, order)
        if np.isnan(column.from_numbers(known[:_N_TRIED])).any():
            continue
        times, forms = column.parse_all(cells)
        if np.count_nonzero(~np.isnan(times)) == len(known):
            readings.append(_with_forms(column, cells, times, forms))
    return readings


def _with_forms(column: TimeColumn, cells: Cells, times: Array, forms: set[Form]) -> TimeReading:
    if forms <= {DATE, LOCAL_TIME} and are_whole_days(times):
        forms = {DATE}
    zones = {form.zone for form in forms if form.has_time}
    if len(zones) > 1 and not zones <= seasonal_abbreviations(max(zones)):
        _refuse_zones(column, cells)
    return TimeReading(replace(column, forms=sorted(forms)), times)


def _refuse_zones(column: TimeColumn, cells: Cells) -> None:
    """Refuse a column whose times are in several zones.

    An abbreviation gives no offset to convert by: CST is used in Chicago, Havana and Beijing.
    """
    examples: dict[str, object] = {}
    for value in cells.distinct:
        form = column.parse(value).form
        if form.has_time:
            examples.setdefault(form.zone, value)
    first, *others = examples
    other = next((zone for zone in others if zone not in seasonal_abbreviations(first)), others[-1])
    problem = f"is not in the time zone of '{examples[first]}'"
    fix = "Write all times in one zone, or each with its offset, as in 14:30-08:00."
    raise BadCell(examples[other], problem, fix)


def month_numbers(cells: Cells) -> Array | None:
    """Return each row's month from 1, or None unless the column holds only names of months."""
    if not cells.holds_text or cells.n_distinct > 40:
        return None
    texts = [text_of(value) for value in cells.distinct]
    numbers = [math.nan if text.lower() in GAPS else month_number(text) for text in texts]
    return None if None in numbers else np.array(numbers, np.float64)[cells.codes]

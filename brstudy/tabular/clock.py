"""The rows' clock: one column of times, or several columns that give the time together.

A file may have gaps in its clock. A row that is sent to a model may not, and its time must be
written so that it cannot mean another time than it would have in the file.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.tabular import numeric_times
from brstudy.tabular.cells import Cells
from brstudy.tabular.columns import Column, NumberColumn
from brstudy.tabular.period_words import period_number, period_start
from brstudy.tabular.text_times import parse_in_bulk
from brstudy.tabular.times import (
    ABSOLUTE_TIME,
    DATE,
    DAY,
    HOUR,
    LOCAL_TIME,
    MINUTE,
    OFFSET,
    TIME_OF_DAY,
    DateOrder,
    Form,
    Time,
    parse_time,
    seasonal_abbreviations,
    time_of,
)
from brstudy.tabular.values import NUMBER_GAPS, BadCell, looks_numeric, text_of

# `digits` is 20240131 or 202401311430, `serial` a spreadsheet's days, `period` is FY24 Q1, and
# `count` is any other number, which may follow a word.
TimeUnit = Literal["text", "digits", "epoch", "serial", "period", "count"]
_CALENDAR = ("year", "quarter", "month", "day")
WEEK, _LAST_DAY = 7 * DAY, 364 * DAY
_EXAMPLES = {"epoch": 1_706_711_400, "serial": 45_322, "period": "2024 Q1", "count": 0}


@dataclass(frozen=True)
class ClockColumn(Column):
    @cached_property
    def _as_numbers(self) -> NumberColumn:
        return NumberColumn(self.name, self.gaps, self.decimal)

    def _is_gap(self, value: Any) -> bool:
        return text_of(value).lower() in NUMBER_GAPS or value in self.declared_gaps


@dataclass(frozen=True)
class TimeColumn(ClockColumn):
    """A column of times, read as seconds since 1970. A gap is NaN.

    If the `unit` is `count`, its numbers are taken as they are.
    """

    unit: TimeUnit = "text"
    order: DateOrder | None = None  # if the file needs none, a date that needs one is refused
    forms: list[Form] = field(default_factory=list)  # the file's forms; if empty, any is accepted

    def read(self, value: Any) -> float:
        seconds, form = self.parse(value)
        if form in self.forms or not self.forms or math.isnan(seconds):
            return seconds
        if form == LOCAL_TIME and self.forms == [DATE]:
            return seconds // DAY * DAY
        if form == LOCAL_TIME and self.forms == [TIME_OF_DAY]:  # pandas adds today's date
            return seconds % DAY
        if any(_is_other_season(form, own) for own in self.forms):
            return seconds
        fix = f"Write it as in '{self.example}'."
        raise BadCell(value, _difference(form, self.forms[-1]), fix)

    def parse(self, value: Any) -> Time:
        """Return a value's time and its form, whether or not the file used that form."""
        if isinstance(value, np.datetime64):
            value = pd.Timestamp(value)
        if isinstance(value, date) and value is not pd.NaT:
            return time_of(value)
        if isinstance(value, timedelta) and timedelta(0) <= value < timedelta(days=1):
            return Time(value.total_seconds(), TIME_OF_DAY)
        if isinstance(value, time):
            value = value.isoformat()
        if self._is_gap(value):
            return Time(math.nan, DATE)
        text = text_of(value)
        if self.unit == "period":
            found = Time(period_start(text), DATE)
        elif self.unit != "text" and looks_numeric(text):
            found = self._from_number(self._as_numbers.read(value))
        elif self.unit == "count":
            found = self._from_number(period_number(text))
        else:
            found = parse_time(text, self.order)
        if math.isnan(found.seconds):
            raise BadCell(value, "is not a time", f"Write it as in '{self.example}'.")
        return found

    def parse_all(self, cells: Cells) -> tuple[Array, set[Form]]:
        """Return the times of a whole column, and the forms that occur among them."""
        if self.unit != "text":
            numbers = self._as_numbers.read_all(cells)
            known = numbers[~np.isnan(numbers)]
            extremes = [known.min(), known.max()] if len(known) else []
            return self.from_numbers(numbers), {self._from_number(each).form for each in extremes}

        seconds, forms = parse_in_bulk(cells, self.order)
        rest = np.flatnonzero(np.isnan(seconds))
        if self.gaps:
            rest = np.arange(len(seconds))
        if len(rest):
            others = cells.take(rest)
            times = [self.parse(value) for value in others.distinct]
            seconds[rest] = np.array([each.seconds for each in times])[others.codes]
            forms |= {each.form for each in times if not math.isnan(each.seconds)}
        return seconds, forms

    def from_numbers(self, numbers: Array) -> Array:
        """Convert numbers to times, with NaN for any that is not a time in this unit."""
        match self.unit:
            case "digits":
                return numeric_times.from_digits(numbers, self.order or "ymd")
            case "epoch":
                return numeric_times.from_epochs(numbers)
            case "serial":
                return numeric_times.from_serials(numbers)
        return numbers

    @property
    def example(self) -> Any:
        form = self.forms[-1] if self.forms else LOCAL_TIME
        if self.unit == "digits":
            day = {"ymd": 20240131, "dmy": 31012024, "mdy": 1312024}[self.order or "ymd"]
            return day * 10**4 + 1430 if form.has_time else day
        if self.unit != "text":
            return _EXAMPLES[self.unit]
        zone = "+00:00" if form.zone == OFFSET else f" {form.zone}"
        day_text = "2024-01-31" if form.has_date else ""
        time_text = f"14:30:00{zone}" if form.has_time else ""
        return f"{day_text} {time_text}".strip()

    def _from_number(self, number: float) -> Time:
        if self.unit == "epoch":
            return Time(numeric_times.from_epoch(number), ABSOLUTE_TIME)
        is_date = self.unit == "digits" and not numeric_times.has_time_of_day(number)
        return Time(float(self.from_numbers(np.array(number))), DATE if is_date else LOCAL_TIME)


@dataclass(frozen=True)
class TimePart(ClockColumn):
    """A column that holds a part of the time.

    The part is a year, a quarter, a month, a day, a time of day written as 1430, or a count of
    equal `steps`.
    """

    role: Literal["year", "quarter", "month", "day", "hhmm", "steps"] = "steps"
    first: float = 0
    last: float = 0
    step: float = 1  # in seconds, or in the units of a clock that only counts
    opens_year: float = 0  # in a fiscal year, lower numbers than this lie in the next calendar year

    def read(self, value: Any) -> float:
        """Return the value's number, or NaN for a gap."""
        if self._is_gap(value):
            return math.nan
        text = text_of(value)
        number = self._as_numbers.read(value) if looks_numeric(text) else period_number(text)
        # A file may have had no week 0 or 53, which only some years have.
        first, last = (0, 53) if self.step == WEEK else (self.first, self.last)
        if not first <= number <= last:
            raise BadCell(value, f"does not lie between {first:g} and {last:g}")
        if self.role in _CALENDAR and number % 1:
            raise BadCell(value, "is not a whole number")
        return number

    def seconds(self, numbers: Array) -> Array:
        """Convert numbers to seconds since the start of the enclosing period, such as the day."""
        if self.role == "hhmm":
            return numbers // 100 * HOUR + numbers % 100 * MINUTE
        seconds = (numbers - self.first) * self.step
        # The weeks at the turn of a year must not pass those of the next year, or of the last.
        return np.clip(seconds, -DAY, _LAST_DAY) if self.step == WEEK else seconds

    @property
    def example(self) -> Any:
        return 2024 if self.role == "year" else int(self.first)


@dataclass(frozen=True)
class Clock:
    """The columns that give a row's time.

    The time is the sum of the `times`, such as a date and a time of day, and of the `parts`.
    """

    times: list[TimeColumn]
    parts: list[TimePart] = field(default_factory=list)
    required: bool = True  # if not, a time that is missing or cannot be read is a gap
    simultaneous: bool = False  # rows that share a time do not see each other's labels
    cycle: int = 0  # a count may start again after so many steps

    @cached_property
    def columns(self) -> list[TimeColumn | TimePart]:
        return [*self.times, *self.parts]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def is_count(self) -> bool:
        """Whether the clock only orders the rows, and knows nothing of hours and days."""
        has_year = any(part.role == "year" for part in self.parts)
        return not has_year and all(column.unit == "count" for column in self.times)

    @property
    def example(self) -> dict[str, Any]:
        return {column.name: column.example for column in self.columns}

    def read(self, cell_of: Callable[[str], Any]) -> float:
        """Return the time of one row. `cell_of` gives the row's cell for a column's name."""
        try:
            numbers = {column.name: _read_required(column, cell_of) for column in self.columns}
            return self._sum(numbers)
        except UserError:
            if self.required:
                raise
            return math.nan

    def following(self, times: Array, present: float) -> Array:
        """Return a count's times as they go on from the `present`, where it has started again.

        A row may lie up to a quarter of a cycle before the present.
        """
        n_cycles = np.floor((present - self.cycle / 4 - times) / self.cycle) + 1
        return np.asarray(times + self.cycle * np.fmax(n_cycles, 0))

    def _sum(self, numbers: dict[str, float]) -> float:
        if not self.parts:
            return sum(numbers.values())
        seconds = float(self.total({name: np.array(number) for name, number in numbers.items()}))
        if math.isnan(seconds):
            cells = ", ".join(f"{name}={number:g}" for name, number in numbers.items())
            raise UserError(f"There is no such day: {cells}.")
        return seconds

    def total(self, numbers: Mapping[str, Array]) -> Array:
        """Add up the times from the numbers that each column has read, by the column's name."""
        summands = [numbers[column.name] for column in self.times]
        calendar = {}
        for part in self.parts:
            if part.role in _CALENDAR:
                calendar[part.role] = numbers[part.name]
            else:
                summands.append(part.seconds(numbers[part.name]))
        if calendar:
            month = calendar.get("month", 3 * calendar.get("quarter", 1) - 2)
            day = calendar.get("day", 1)
            year = calendar["year"]
            if (last := self.parts[-1]).opens_year:
                year = year + (numbers[last.name] < last.opens_year)
            summands.append(numeric_times.from_calendar(year, month, day))
        return sum(summands[1:], summands[0])


def _read_required(column: TimeColumn | TimePart, cell_of: Callable[[str], Any]) -> float:
    try:
        number = column.read(cell_of(column.name))
    except BadCell as error:
        raise UserError(f"In column '{column.name}', {error}") from None
    if math.isnan(number):
        raise UserError(
            f"A row has no '{column.name}'. This model reads the clock, so give every row its "
            f"time, as in '{column.example}'."
        )
    return number


def _is_other_season(form: Form, own: Form) -> bool:
    """Tell whether two forms differ at most in the season, as CEST differs from a file's CET."""
    if form._replace(zone=own.zone) != own or own.zone in ("", OFFSET):
        return False
    return form.zone in seasonal_abbreviations(own.zone)


def _difference(form: Form, own: Form) -> str:
    if form.has_date != own.has_date:
        return "has a date, unlike the file's times" if form.has_date else "has no date"
    if own.has_time and not form.has_time:
        return "has no time of day"
    if not own.zone:
        return "has a time zone, but that of the file's times is not known"
    if not form.zone:
        return "has no time zone, unlike the file's times"
    return "gives its time zone in another way than the file's times"

"""Decides which part of the time a column of numbers holds, such as the year or the hour."""

import re
from dataclasses import replace

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.support.words import listed
from brstudy.tabular.clock import WEEK, TimePart
from brstudy.tabular.fitting import ReadOptions
from brstudy.tabular.numeric_times import FIRST_YEAR, LAST_YEAR
from brstudy.tabular.times import DAY, HOUR, MINUTE

_YEAR, _MONTH = 366 * DAY, 31 * DAY
_LARGEST_COUNT = 2.0**53
_NAMES_OF_PARTS = {  # by how many of them a year has at most
    4: re.compile(r"(?i)quart|qtr|trimest|^f?q$"),
    12: re.compile(r"(?i)month|monat|maand|(^|_)(mois|mes|mese)($|_)"),
    53: re.compile(r"(?i)week(?!day)|woche|semaine|semana|settimana|vecka|(^|_)(wk|kw|uge)($|_)"),
}
_EQUAL_PARTS = re.compile(r"(?i)period|semest|halbjahr|season|(^|_)(sem|half)(_?year)?$")
_DAY_NAME = re.compile(r"(?i)(^|[\W_])(day|tag|jour|d[ií]a|giorno|dag)($|[\W_])")
_FISCAL_PERIODS = 13  # of four weeks each
# The parts that may follow each period, as their first number, last number and length of a step.
_SHORTER: dict[float, list[tuple[int, int, float]]] = {
    _YEAR: [(1, 12, _MONTH), (1, 53, WEEK), (0, 52, WEEK), (1, 366, DAY)],
    _MONTH: [(1, 31, DAY)],
    WEEK: [(0, 6, DAY), (1, 7, DAY)],
    DAY: [(0, 24, HOUR)],
    HOUR: [(0, 59, MINUTE)],
    MINUTE: [(0, 60, 1)],
}


def is_year(numbers: Array) -> bool:
    return lies_within(numbers, FIRST_YEAR, LAST_YEAR)


def lies_within(numbers: Array, first: float, last: float) -> bool:
    """Tell whether there are numbers, and all but the gaps are whole and in this range."""
    known = numbers[~np.isnan(numbers)]
    if len(known) == 0 or known.min() < first or known.max() > last:
        return False
    return bool((known == np.floor(known)).all())


def fit_parts(
    columns: dict[str, Array], reading: ReadOptions, follow_a_date: bool
) -> list[TimePart]:
    """Decide which part of the time each column holds.

    The columns run from the longest period to the shortest, or they open with a date whose year
    comes last.
    """
    names = list(columns)
    if not follow_a_date:
        names = _year_first(columns)
    period: float | None = DAY if follow_a_date else None
    parts = []
    for name in names:
        plain = TimePart(name, reading.gaps or [], reading.any_decimal)
        if period is None and not is_year(columns[name]):
            return _counting_parts(columns, reading)
        part = _part_of(period, plain, columns[name], years=columns[names[0]])
        parts.append(part)
        period = part.step
    if len(parts) == 2 and parts[0].role == "year":
        parts[1] = replace(parts[1], opens_year=_fiscal_start(*(columns[name] for name in names)))
    return parts


def _fiscal_start(years: Array, numbers: Array) -> float:
    """Return the number with which each year begins, or 0 if that is the lowest.

    In a year from April to March, the year's number rises where the month's goes from 3 to 4.
    """
    for way in (1, -1):  # the newest row may be the first
        parts = numbers[::way]
        year_steps, steps = np.diff(years[::way]), np.diff(parts)
        firsts = parts[1:][year_steps == 1]
        if len(firsts) and (firsts == firsts[0]).all() and (steps[year_steps == 1] == 1).all():
            return float(firsts[0])
        starts_again_once = parts[1:][steps < 0].tolist() == [1] and np.count_nonzero(steps) > 2
        if starts_again_once and parts[-1] < parts[0] and not year_steps.any():
            return float(parts[0])
    return 0


def parts_of_a_year(name: str, numbers: Array, years: Array) -> int | None:
    """Return how many such periods a year has, if their name or their numbers show it."""
    for n_parts, pattern in _NAMES_OF_PARTS.items():
        first = 0 if n_parts == 53 else 1  # some calendars have a week 0
        if pattern.search(name) and lies_within(numbers, first, n_parts):
            return n_parts
    if is_named_like_a_part(name) and lies_within(numbers, 1, 53) and np.nanmax(numbers) >= 52:
        return 53
    if not lies_within(numbers, 1, _FISCAL_PERIODS):
        return None
    if np.nanmax(numbers) == _FISCAL_PERIODS:
        return _FISCAL_PERIODS
    # Only a year that has ended shows that no higher number will come.
    last = int(np.nanmax(numbers))
    has_ended = last > 1 and last in numbers[years < np.nanmax(years)]
    return last if has_ended and (last == 12 or is_named_like_a_part(name)) else None


def cycle_of(name: str, numbers: Array) -> int:
    """Return after how many steps a count without its year may start again, or 0."""
    if _DAY_NAME.search(name) and lies_within(numbers, 0, 366):
        return 365
    # Its own restarts show where a year has ended.
    n_parts = parts_of_a_year(name, numbers, np.cumsum(np.diff(numbers, prepend=0) < 0))
    return min(n_parts or 0, 52)


def is_named_like_a_week(name: str) -> bool:
    return bool(_NAMES_OF_PARTS[53].search(name))


def is_named_like_a_part(name: str) -> bool:
    """Tell whether a name is that of a year's equal parts, however many they are."""
    return bool(_EQUAL_PARTS.search(name))


def _part_of(period: float | None, plain: TimePart, numbers: Array, years: Array) -> TimePart:
    if period is None:
        return replace(plain, role="year", first=FIRST_YEAR, last=LAST_YEAR, step=_YEAR)
    n_parts = parts_of_a_year(plain.name, numbers, years) if period == _YEAR else None
    if n_parts == 4:
        return replace(plain, role="quarter", first=1, last=4, step=_YEAR / 4)
    if n_parts == _FISCAL_PERIODS:
        return replace(plain, first=1, last=n_parts, step=4 * WEEK)
    if n_parts and n_parts < 12:
        return replace(plain, first=1, last=n_parts, step=_YEAR // DAY // n_parts * DAY)
    for first, last, step in _SHORTER.get(period, []):
        if n_parts == 53 and step == _MONTH:
            continue
        if lies_within(numbers, first, last):
            part = replace(plain, first=first, last=last, step=step)
            if period == _MONTH:
                return replace(part, role="day")
            return replace(part, role="month") if step == _MONTH else part
    lowest, highest = np.nanmin(numbers), np.nanmax(numbers)
    is_hhmm = lies_within(numbers, 0, 2400) and highest >= 100 and not np.any(numbers % 100 >= 60)
    if period == DAY and is_hhmm:
        return replace(plain, role="hhmm", last=2400, step=MINUTE)
    if period == _MONTH:
        raise UserError(f"'{plain.name}' follows a month in dataset.time, but is not its day.")
    # Any other part divides the period into equal steps, such as the 48 half hours of a day.
    step = period / (highest - lowest + 1)
    return replace(plain, first=float(lowest), last=float(highest), step=float(step))


def _year_first(columns: dict[str, Array]) -> list[str]:
    names = list(columns)
    place = next((i for i, name in enumerate(names[:3]) if is_year(columns[name])), 0)
    date = names[: place + 1][::-1]
    if place == 2 and not lies_within(columns[date[1]], 1, 12):  # month, day, year
        date[1], date[2] = date[2], date[1]
    return date + names[place + 1 :]


def _counting_parts(columns: dict[str, Array], reading: ReadOptions) -> list[TimePart]:
    """Fit parts that only order the rows. They count from left to right, as digits do."""
    parts: list[TimePart] = []
    step = 1.0
    for name, numbers in reversed(columns.items()):
        first, last = float(np.nanmin(numbers)), float(np.nanmax(numbers))
        is_last = not parts
        if not (is_last or lies_within(numbers, first, last)):
            raise UserError(
                f"dataset.time: {listed(columns)} are neither a date and its parts nor whole "
                "numbers to sort by."
            )
        gaps, decimal = reading.gaps or [], reading.any_decimal
        parts.insert(0, TimePart(name, gaps, decimal, False, "steps", first, last, step))
        step *= last - first + 1
    return [replace(parts[0], last=_LARGEST_COUNT), *parts[1:]]  # the first goes on counting

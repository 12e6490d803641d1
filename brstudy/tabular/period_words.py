"""Reads periods that are written with a letter or a word, such as `Q3`, `Week 17` or `FY16 Q1`.

A fiscal year is read as the calendar year of its number, which keeps its order and its length.
"""

import math
import re
from collections.abc import Callable

import numpy as np

from brstudy.schema import Array
from brstudy.tabular.cells import Cells
from brstudy.tabular.months import month_number
from brstudy.tabular.numeric_times import from_calendar
from brstudy.tabular.times import DAY
from brstudy.tabular.values import GAPS, text_of

_YEAR = r"(?:fy ?'?(?P<fiscal>\d\d|\d{4})|(?P<year>\d{4}))(?:[-/]\d\d(?:\d\d)?)?"
_PART = r"(?P<word>[^\W\d_]+)\.?[ _-]?(?P<number>\d{1,6})"
_YEAR_ALONE, _PART_ALONE = (re.compile(each, re.IGNORECASE) for each in (_YEAR, _PART))
_DATED = [
    re.compile(rf"{_YEAR}[ _/-]*{_PART}", re.IGNORECASE),
    re.compile(rf"{_PART}[ ,_/-]+{_YEAR}", re.IGNORECASE),
    re.compile(r"(?P<number>\d)(?P<word>[qh]) ?(?P<year>)(?P<fiscal>\d\d|\d{4})", re.IGNORECASE),
    re.compile(r"(?P<fiscal>)(?P<year>\d{4})(?P<word>)(?P<number>\d\d)"),  # a year and its week
]
_YEAR_WITHIN = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")
_MONTHS = {"q": 3, "qtr": 3, "quarter": 3, "h": 6, "half": 6, "m": 1, "month": 1}  # in each part
_WEEKS = {"": 1, "w": 1, "wk": 1, "week": 1, "kw": 1, "cw": 1, "p": 4, "period": 4}
_MOST_WEEKS = 53
_LAST_CENTURY = 70  # FY70 is 1970, and FY69 is 2069
_N_TRIED = 20  # rows, which rule most columns out


def period_number(text: str) -> float:
    """Return the number of a period such as `P03`, `FY16` or `May`. Any other text is NaN."""
    if year := _YEAR_ALONE.fullmatch(text):
        return _year_of(year)
    part = _PART_ALONE.fullmatch(text)
    return float(part["number"]) if part else month_number(text) or math.nan


def period_start(text: str) -> float:
    """Return the time at which a period with its year begins. Any other text is NaN."""
    found = next(filter(None, (each.fullmatch(text) for each in _DATED)), None)
    if found is None or int(found["number"]) == 0:
        return math.nan
    year = np.array(_year_of(found))
    word, n_before = found["word"].lower(), int(found["number"]) - 1
    if word in _MONTHS:
        return float(from_calendar(year, n_before * _MONTHS[word] + 1, 1))
    if word not in _WEEKS or (n_before + 1) * _WEEKS[word] > _MOST_WEEKS:
        return math.nan
    return float(from_calendar(year, 1, 1)) + n_before * _WEEKS[word] * 7 * DAY


def period_numbers(cells: Cells) -> Array | None:
    """Return each row's `period_number`, or None unless all but the gaps have one of one kind."""
    numbers = _read_all(period_number, cells) if cells.holds_text else None
    if numbers is None:
        return None
    parts = filter(None, (_PART_ALONE.fullmatch(text_of(value)) for value in cells.distinct))
    return numbers if len({part["word"].lower() for part in parts}) <= 1 else None


def period_starts(cells: Cells) -> Array | None:
    """Return each row's `period_start`, or None unless all but the gaps have one."""
    return _read_all(period_start, cells)


def years_within(cells: Cells) -> Array | None:
    """Return the year in each text, as in `Fall 2023`, or None unless all but the gaps have one."""
    return _read_all(_year_within, cells) if cells.holds_text else None


def _year_within(text: str) -> float:
    found = _YEAR_WITHIN.search(text)
    return float(found[0]) if found else math.nan


def _read_all(read: Callable[[str], float], cells: Cells) -> Array | None:
    for part in (cells.head(_N_TRIED), cells):
        texts = [text_of(value) for value in part.distinct]
        is_gap = np.array([text.lower() in GAPS for text in texts])
        numbers = np.array([read(text) for text in texts])
        if is_gap.all() or np.isnan(numbers[~is_gap]).any():
            return None
    return numbers[cells.codes]


def _year_of(found: re.Match[str]) -> float:
    year = int(found["fiscal"] or found["year"])
    if year < 100:
        year += 1900 if year >= _LAST_CENTURY else 2000
    return float(year)

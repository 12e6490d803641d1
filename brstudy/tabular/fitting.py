"""Decides what a file's column is: numbers, categories, times, or nothing to learn from."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import get_args

import numpy as np
import pyarrow as pa

from brstudy.schema import Array
from brstudy.tabular.cells import Cells
from brstudy.tabular.columns import PER_SECOND, CategoryColumn, NumberColumn, TimeColumn, TimeUnit
from brstudy.tabular.spellings import fit_vocabulary
from brstudy.tabular.times import DateOrder, parse_time
from brstudy.tabular.values import (
    GAPS,
    NUMBER_GAPS,
    BadCell,
    Decimal,
    DeclaredGaps,
    looks_numeric,
    number_key,
    parse_number,
    text_of,
)
from brstudy.tabular.vocabulary import Vocabulary

MAX_INDICATORS = 200  # per column; a wider one is read through its categories' labels
ID_SHARE = 0.9  # of the rows: text with more different values than this is an id
_EPOCH_SECONDS = (3e8, 4e9)  # 1979 to 2096
_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|index|idx|row|seq)_*$|^unnamed)|[a-z]I[dD]$|^__index")
_CLOCK = re.compile(r"(?i)time|date|(^|_)ts$|epoch|^day$|^year$|_at$")
_MARKS: tuple[Decimal, ...] = get_args(Decimal)


@dataclass
class Reading:
    """The answers to what a cell alone leaves open: the user's, or what the whole file shows."""

    decimal: Decimal | None = None
    gaps: list[str] | None = None
    merge_spellings: bool | None = None
    date_order: DateOrder | None = None
    files_decimal: Decimal | None = None
    dots_may_group: bool = False
    optional: set[str] = field(default_factory=set)  # columns that a row may lack

    @property
    def any_decimal(self) -> Decimal:
        return self.decimal or self.files_decimal or "."


def is_numeric(cells: Cells, reading: Reading) -> bool:
    """Whether most cells are numbers. The others are then mistakes."""
    return cells.holds_numbers or _holds_for_most(looks_numeric, cells, reading)


def is_dated(cells: Cells, reading: Reading) -> bool:
    def is_time(text: str) -> bool:
        return any(not math.isnan(parse_time(text, order)) for order in get_args(DateOrder))

    if cells.holds_text:
        return _holds_for_most(is_time, cells, reading)
    return pa.types.is_temporal(cells.array.type)


def shown_decimal(cells: Cells) -> Decimal | None:
    """The mark with which more of a numeric column's text can be read."""
    if not cells.holds_text:
        return None
    n_read = {}
    for mark in _MARKS:
        numbers = cells.plain_numbers(mark)
        for odd in np.flatnonzero(np.isnan(numbers)):
            numbers[odd] = parse_number(text_of(cells.distinct[odd]), mark)
        n_read[mark] = np.count_nonzero(~np.isnan(numbers[cells.codes]))
    return None if n_read["."] == n_read[","] else max(_MARKS, key=n_read.__getitem__)


def common_decimal(shown: Iterable[Decimal | None]) -> Decimal | None:
    marks = {mark for mark in shown if mark}
    return marks.pop() if len(marks) == 1 else None


def fit_number(cells: Cells, reading: Reading, shown: Decimal | None) -> NumberColumn:
    decimal = reading.decimal or shown or reading.files_decimal
    if decimal is None and cells.holds_text:
        _refuse_doubtful_marks(cells, reading)
    return NumberColumn(
        cells.name, reading.gaps or [], decimal or ".", cells.name in reading.optional
    )


def is_id(cells: Cells) -> bool:
    return cells.n_distinct > max(20, ID_SHARE * len(cells.filled))


def fit_category(cells: Cells, reading: Reading) -> CategoryColumn:
    counts = filled_counts(cells, reading, GAPS)
    decimal, has_gaps = reading.any_decimal, counts.total() < len(cells)
    wide = len(counts) > min(MAX_INDICATORS, max(20, len(cells) / 2))
    if wide:  # among thousands of codes, aB3 and Ab3 are no slip
        loose = reading.merge_spellings is True
        vocabulary = Vocabulary(_same_as_numbers(counts, decimal), decimal=decimal, loose=loose)
    else:
        vocabulary = fit_vocabulary(counts, reading.merge_spellings, decimal, has_gaps, False)
    blank_is_zero = not wide and len(vocabulary.names) == 1 and has_gaps
    optional = cells.name in reading.optional
    return CategoryColumn(
        cells.name, reading.gaps or [], decimal, optional, vocabulary, wide, blank_is_zero
    )


def filled_counts(cells: Cells, reading: Reading, gap_words: set[str]) -> Counter[str]:
    declared = DeclaredGaps(reading.gaps or [], reading.any_decimal)
    return Counter(
        {
            text: count
            for text, count in cells.text_counts.items()
            if text.lower() not in gap_words and text not in declared
        }
    )


def time_readings(cells: Cells, reading: Reading) -> list[tuple[TimeColumn, Array]]:
    """Each different way in which all cells can be read, with the times that it gives."""
    gaps, decimal = reading.gaps or [], reading.any_decimal
    if is_numeric(cells, reading):
        numbers = NumberColumn(cells.name, gaps, decimal).read_all(cells)
        column = TimeColumn(cells.name, gaps, decimal, True, _time_unit(numbers))
        return [(column, column.read_all(cells))]

    readings: list[tuple[TimeColumn, Array]] = []
    errors: list[BadCell] = []
    for order in [reading.date_order] if reading.date_order else get_args(DateOrder):
        column = TimeColumn(cells.name, gaps, decimal, True, "text", order)
        try:
            times = column.read_all(cells)
        except BadCell as error:
            errors.append(error)
            continue
        if not any(np.array_equal(times, other, equal_nan=True) for _, other in readings):
            readings.append((column, times))
    if not readings:
        raise max(errors, key=lambda error: cells.first_row(error.value))
    return readings


def is_named_like_a_clock(name: str) -> bool:
    return bool(_CLOCK.search(name))


def is_named_like_an_id(name: str) -> bool:
    return bool(_ID.search(name))


def is_row_number(name: str, values: Array) -> bool:
    """A counter or a clock, which would only teach a learner how far the file has run."""
    values = values[~np.isnan(values)]
    steps = np.diff(values)
    if is_named_like_a_clock(name) and (steps >= 0).all():
        return True
    counts = len(steps) >= 20 and ((steps > 0).all() or (steps < 0).all())
    is_key = is_named_like_an_id(name) and len(np.unique(values)) == len(values)
    return bool((counts or is_key) and (values == values.round()).all())


def _holds_for_most(test: Callable[[str], bool], cells: Cells, reading: Reading) -> bool:
    declared = DeclaredGaps(reading.gaps or [], reading.any_decimal)
    n_filled = n_passed = 0
    for text, count in Counter(cells.sample).items():
        if text.lower() not in NUMBER_GAPS and text not in declared:
            n_filled += count
            n_passed += count if test(text) else 0
    return n_passed > n_filled / 2


def _refuse_doubtful_marks(cells: Cells, reading: Reading) -> None:
    """No cell of the file shows which mark is the decimal one."""
    marks = {",": "comma", ".": "point"} if reading.dots_may_group else {",": "comma"}
    for text in filled_counts(cells, reading, NUMBER_GAPS):
        for mark, word in marks.items():
            if mark in text and looks_numeric(text):
                fix = "Name the decimal mark: dataset.decimal=point or dataset.decimal=comma."
                raise BadCell(text, f"could have a decimal {word} or a thousands {word}", fix)


def _same_as_numbers(words: Iterable[str], decimal: Decimal) -> list[str]:
    """Those, such as 01 and 1, that only their writing keeps apart."""
    groups: dict[str | None, list[str]] = {}
    for word in words:
        groups.setdefault(number_key(word, decimal), []).append(word)
    groups.pop(None, None)
    return sorted(word for group in groups.values() if len(group) > 1 for word in group)


def _time_unit(numbers: Array) -> TimeUnit:
    known = numbers[~np.isnan(numbers)]
    if len(known) == 0:
        return "count"
    for n_digits in (8, 12, 14):
        year, month, day = (
            known // 10 ** (n_digits - 4),
            known // 10 ** (n_digits - 6) % 100,
            known // 10 ** (n_digits - 8) % 100,
        )
        is_date = (
            (year >= 1900) & (year < 2100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
        )
        if is_date.all():
            return "digits"
    for unit, factor in PER_SECOND.items():
        if _EPOCH_SECONDS[0] < known.min() / factor and known.max() / factor < _EPOCH_SECONDS[1]:
            return unit
    return "count"

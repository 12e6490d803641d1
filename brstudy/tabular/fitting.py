"""Decides what a file's column is: numbers, categories, or nothing to learn from."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import get_args

import numpy as np
import pyarrow as pa

from brstudy.tabular.cells import Cells
from brstudy.tabular.columns import CategoryColumn, NumberColumn
from brstudy.tabular.spellings import fit_vocabulary
from brstudy.tabular.times import DateOrder
from brstudy.tabular.units import DURATION, duration_seconds, split_unit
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

MAX_INDICATORS = 200  # per column; a wider one gets only its target encoding
# A column with a unit needs more distinct values than this to be read as numbers. A few, such as
# "36 months" and "60 months", are categories.
FEWEST_WITH_UNIT = 20
_N_TESTED = 50  # the number of distinct texts that are tested in a column's sample
_MARKS: tuple[Decimal, ...] = get_args(Decimal)


@dataclass
class ReadOptions:
    """The options for reading ambiguous cells, given by the user or shown by the whole file."""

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


def is_numeric(cells: Cells, reading: ReadOptions) -> bool:
    """Tell whether most cells are numbers, in which case the others are mistakes."""
    return cells.holds_numbers or holds_for_most(looks_numeric, cells, reading)


def unit_of(
    cells: Cells, reading: ReadOptions, fewest_with_unit: int = FEWEST_WITH_UNIT
) -> str | None:
    """Return the unit of most cells: "" for bare numbers, or None if they are not numbers."""
    if is_numeric(cells, reading):
        return ""
    if pa.types.is_duration(cells.array.type):
        return DURATION
    if holds_for_most(lambda text: not math.isnan(duration_seconds(text)), cells, reading):
        return DURATION
    if len(cells.sample) <= fewest_with_unit:
        return None
    parts = [split_unit(text) for text in evenly_spaced(list(cells.sample), _N_TESTED)]
    units = Counter(unit for _, unit in parts if unit)
    if units.total() <= len(parts) / 2:
        return None
    # Seats such as 12A and 14C are names. Weights in kg and in g are numbers, and an error.
    usual, n_usual = units.most_common(1)[0]
    n_spaced = sum(" " in text or "." in text for text in cells.sample)
    are_amounts = n_spaced > len(cells.sample) / 2 and len(units) <= 4
    return usual if n_usual >= 0.9 * units.total() or are_amounts else None


def shown_decimal(cells: Cells, unit: str = "") -> Decimal | None:
    """Return the decimal mark with which more of a column's text can be read, if either."""
    if not cells.holds_text or unit == DURATION:
        return None
    n_read = {}
    for mark in _MARKS:
        numbers = cells.plain_numbers(mark, unit)
        for code in np.flatnonzero(np.isnan(numbers)):
            text = text_of(cells.distinct[code])
            numbers[code] = parse_number(split_unit(text)[0] if unit else text, mark)
        n_read[mark] = np.count_nonzero(~np.isnan(numbers[cells.codes]))
    return None if n_read["."] == n_read[","] else max(_MARKS, key=n_read.__getitem__)


def common_decimal(shown: Iterable[Decimal | None]) -> Decimal | None:
    marks = {mark for mark in shown if mark}
    return marks.pop() if len(marks) == 1 else None


def fit_number(
    cells: Cells, reading: ReadOptions, shown: Decimal | None, unit: str = ""
) -> NumberColumn:
    decimal = reading.decimal or shown or reading.files_decimal
    if decimal is None and cells.holds_text:
        _refuse_doubtful_marks(cells, reading)
    optional = cells.name in reading.optional
    return NumberColumn(cells.name, reading.gaps or [], decimal or ".", optional, unit)


def fit_category(cells: Cells, reading: ReadOptions, of_numbers: bool) -> CategoryColumn:
    counts = filled_counts(cells, reading, NUMBER_GAPS if of_numbers else GAPS)
    decimal = reading.any_decimal
    has_gaps = counts.total() < len(cells)
    wide = len(counts) > min(MAX_INDICATORS, max(20, len(cells) / 2))
    if wide:  # among thousands of codes, aB3 is not a typo of Ab3
        loose = reading.merge_spellings is True
        vocabulary = Vocabulary(_same_as_numbers(counts, decimal), decimal=decimal, loose=loose)
    else:
        vocabulary = fit_vocabulary(
            counts, reading.merge_spellings, decimal, has_gaps, of_labels=False
        )
    blank_is_zero = not wide and len(vocabulary.names) == 1 and has_gaps
    optional = cells.name in reading.optional
    gaps = reading.gaps or []
    return CategoryColumn(
        cells.name, gaps, decimal, optional, vocabulary, wide, blank_is_zero, of_numbers
    )


def filled_counts(cells: Cells, reading: ReadOptions, gap_words: set[str]) -> Counter[str]:
    declared = DeclaredGaps(reading.gaps or [], reading.any_decimal)
    return Counter(
        {
            text: count
            for text, count in cells.text_counts.items()
            if text.lower() not in gap_words and text not in declared
        }
    )


def holds_for_most(test: Callable[[str], bool], cells: Cells, reading: ReadOptions) -> bool:
    """Tell whether most filled cells of the column's sample pass the test."""
    declared = DeclaredGaps(reading.gaps or [], reading.any_decimal)
    texts = [text for text, _ in cells.sample.most_common()]
    texts = [*texts[:_N_TESTED], *evenly_spaced(texts[_N_TESTED:], _N_TESTED)]
    filled = [text for text in texts if text.lower() not in NUMBER_GAPS and text not in declared]
    n_passed = sum(cells.sample[text] for text in filled if test(text))
    return n_passed > sum(cells.sample[text] for text in filled) / 2


def evenly_spaced(texts: Sequence[str], most: int) -> Sequence[str]:
    return texts[:: len(texts) // most + 1]


def _refuse_doubtful_marks(cells: Cells, reading: ReadOptions) -> None:
    """Refuse a number with an ambiguous mark, in a file where no cell shows the decimal one."""
    marks = {",": "comma", ".": "point"} if reading.dots_may_group else {",": "comma"}
    for text in filled_counts(cells, reading, NUMBER_GAPS):
        for mark, word in marks.items():
            if mark in text and looks_numeric(split_unit(text)[0]):
                fix = "Name the decimal mark: dataset.decimal=point or dataset.decimal=comma."
                raise BadCell(text, f"could have a decimal {word} or a thousands {word}", fix)


def _same_as_numbers(words: Iterable[str], decimal: Decimal) -> list[str]:
    """Return the words, such as 01 and 1, that are the same number as another word."""
    groups: dict[str | None, list[str]] = {}
    for word in words:
        groups.setdefault(number_key(word, decimal), []).append(word)
    groups.pop(None, None)
    return sorted(word for group in groups.values() if len(group) > 1 for word in group)

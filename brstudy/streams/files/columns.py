"""Decides what each column is: numbers, categories, the classes, or nothing to learn from."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.streams.files.cells import (
    DOUBTFUL_GAPS,
    GAPS,
    MOMENT,
    NUMBER_GAPS,
    Decimal,
    parse_numbers,
    spelling_key,
    tidy,
)
from brstudy.streams.files.table import Table

MAX_CATEGORIES = 200  # per column
MAX_CLASSES = 1_000
RARE_SPELLING = 0.1  # of the usual one; more often, it may be a value of its own
_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|index|idx|row|seq)_*$|^unnamed)|[a-z]I[dD]$|^__index")
_CLOCK = re.compile(r"(?i)time|date|^ts$|epoch|^day$|^year$")


@dataclass
class Reading:
    """The user's answers to what a file leaves open."""

    decimal: Decimal | None = None
    gaps: list[str] | None = None
    merge_spellings: bool | None = None


class Column:
    """Works on the distinct cells, which `codes` spreads over the rows."""

    def __init__(self, table: Table, index: int, reading: Reading) -> None:
        self.name, self.place, self.reading = table.names[index], table.place, reading
        self.codes, distinct = pd.factorize(table.columns[index], use_na_sentinel=False)
        cells = pd.Series(distinct)
        self.is_boolean = pd.api.types.infer_dtype(cells, skipna=True) == "boolean"
        self.text, self.counts = tidy(cells), np.bincount(self.codes, minlength=len(cells))
        self.lowered = self.text.str.lower()
        self.declared_gap = self.text.isin(reading.gaps or []).to_numpy()
        self.readings = {
            style: cells.to_numpy(float)
            if cells.dtype.kind in "iuf"
            else parse_numbers(self.text, style)
            for style in get_args(Decimal)
        }

    def among(self, words: set[str]) -> Array:
        return self.lowered.isin(words).to_numpy() | self.declared_gap

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most cells are numbers. The others are then mistakes."""
        numeric = ~np.isnan(self.readings["."]) | ~np.isnan(self.readings[","])
        filled = ~self.among(NUMBER_GAPS)
        return self.counts[numeric & filled].sum() > self.counts[filled].sum() / 2

    @cached_property
    def styles(self) -> list[str]:
        """The decimal styles in which most cells can be read."""
        n_read = {
            style: self.counts[~np.isnan(read)].sum() for style, read in self.readings.items()
        }
        return [style for style, n in n_read.items() if n == max(n_read.values())]

    @property
    def is_moment(self) -> bool:
        filled = ~self.among(NUMBER_GAPS)
        dated = self.text.str.fullmatch(MOMENT).to_numpy(bool)
        return not self.is_numeric and self.counts[dated].sum() > self.counts[filled].sum() / 2

    def decimal(self, file_style: str | None) -> str | None:
        """`file_style` is the decimal mark that other columns prove."""
        return self.reading.decimal or (self.styles[0] if len(self.styles) == 1 else file_style)

    def numbers(self, file_style: str | None) -> Array:
        """Per distinct cell."""
        style = self.decimal(file_style)
        doubtful = self.text.str.contains(",").to_numpy(bool) & ~np.isnan(self.readings["."])
        if style is None and doubtful.any():
            fix = "Name the decimal mark: dataset.decimal=point or dataset.decimal=comma."
            raise self.error(doubtful, "could have a decimal comma or a thousands comma", fix)
        numbers, gap = self.readings[style or "."], self.among(NUMBER_GAPS)
        if (dirty := np.isnan(numbers) & ~gap).any():
            fix = "Correct it, list it in dataset.gaps, or list the column in dataset.categorical."
            raise self.error(dirty, "is not a number like the rest", fix)
        return np.where(gap | np.isinf(numbers), np.nan, numbers)

    def categories(self, gap: Array) -> tuple[Array, list[str], int]:
        """Per distinct cell its category (-1 for a gap); their names; the rows respelt."""
        words = self.text.str.replace(r"^(-?[0-9]+)\.0+$", r"\1", regex=True)
        counts = pd.Series(self.counts[~gap]).groupby(words[~gap].to_numpy()).sum()
        usual: dict[str, str] = {}
        meant: dict[str, str] = {}
        for word in counts.sort_values(ascending=False, kind="stable").index:
            first = usual.setdefault(spelling_key(word), word)
            merge = self.reading.merge_spellings
            doubtful = len(word) == 1 or counts[word] > RARE_SPELLING * counts[first]
            if word != first and merge is None and doubtful:
                raise self.error(
                    (words == word).to_numpy(),
                    f"may or may not mean '{first}'",
                    "Set dataset.merge_spellings to true or false.",
                )
            meant[word] = word if merge is False else first
        names = sorted(set(meant.values()), key=lambda word: (spelling_key(word), word))
        codes = pd.Index(names, dtype="str").get_indexer(words.map(meant).astype("str"))
        n_respelt = sum(counts[word] for word in meant if meant[word] != word)
        return np.where(gap, -1, codes), names, int(n_respelt)

    def classes(self, file_style: str | None, as_text: bool) -> tuple[Array, list[Any], int]:
        """Like `categories`. Classes are sorted, so their order reveals no label."""
        n_rows = self.counts.sum()
        if self.is_numeric and not as_text:
            numbers = self.numbers(file_style)
            values = np.unique(numbers[~np.isnan(numbers)])
            whole = bool((values == values.round()).all())
            if len(values) > (max(20, min(n_rows / 5, MAX_CLASSES)) if whole else 20):
                raise UserError(
                    f"The target '{self.name}' looks continuous: it has {len(values):,} different "
                    "numbers. brstudy predicts classes, so group the values first."
                )
            names = [int(value) if whole else float(value) for value in values]
            return np.where(np.isnan(numbers), -1, np.searchsorted(values, numbers)), names, 0

        gap = self.among(GAPS)
        if self.reading.gaps is None and (doubtful := self.among(DOUBTFUL_GAPS)).any():
            fix = (
                "List the words that mean a gap, as in dataset.gaps=[NA], or none: dataset.gaps=[]."
            )
            raise self.error(doubtful, "could be a class or a missing label", fix)
        if (n := int((~gap).sum())) > (limit := min(MAX_CLASSES, max(20, n_rows // 2))):
            raise UserError(
                f"The target '{self.name}' has {n:,} classes; the limit here is {limit:,}."
            )
        codes, words, n_respelt = self.categories(gap)
        return codes, [word == "True" for word in words] if self.is_boolean else words, n_respelt

    def is_row_number(self, values: Array) -> bool:
        """A counter or a clock, which would only teach a learner how far the file has run."""
        values = values[~np.isnan(values)]
        steps, whole = np.diff(values), (values == values.round()).all()
        rising, unique = (steps >= 0).all(), len(self.counts) >= len(values)
        named = (_ID.search(self.name) and whole and unique) or (
            _CLOCK.search(self.name) and rising
        )
        return bool(named or (whole and len(steps) >= 20 and (steps > 0).all()))

    def error(self, cells: Array, problem: str, fix: str) -> UserError:
        row = int(np.argmax(cells[self.codes]))
        value = self.text.iloc[self.codes[row]][:60]
        return UserError(f"In {self.place(row)}, column '{self.name}', '{value}' {problem}. {fix}")


def decimal_style(columns: list[Column]) -> str | None:
    """The decimal mark, if the columns that show theirs agree."""
    shown = {c.styles[0] for c in columns if c.is_numeric and len(c.styles) == 1}
    return shown.pop() if len(shown) == 1 else None

"""Fitted columns. `read` takes one value, and `read_all` does the same for a whole column."""

import hashlib
import math
import re
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from brstudy.schema import GAP_CODE, NO_LABEL, Array, Classes, Quantity
from brstudy.support.words import some
from brstudy.tabular.cells import Cells
from brstudy.tabular.units import DURATION, duration_seconds, split_unit
from brstudy.tabular.values import (
    DOUBTFUL_GAPS,
    GAPS,
    NUMBER_GAPS,
    BadCell,
    Decimal,
    DeclaredGaps,
    number_key,
    parse_number,
    spelling_key,
    text_of,
)
from brstudy.tabular.vocabulary import Vocabulary

MAX_CLASSES = 1_000
MAX_LABEL_LENGTH = 200  # characters
Label = bool | int | float | str
# Control characters other than white space, surrogates, and non-characters.
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Column:
    name: str
    gaps: list[str] = field(default_factory=list)  # the values that the user declared as gaps
    decimal: Decimal = "."
    optional: bool = False  # some of the file's records lacked the key, so a row may too

    @cached_property
    def declared_gaps(self) -> DeclaredGaps:
        return DeclaredGaps(self.gaps, self.decimal)


@dataclass(frozen=True)
class NumberColumn(Column):
    """A column of numbers. A gap is read as NaN, which the scaler fills from earlier rows."""

    # The unit of the file's cells, or `DURATION`. A bare number is taken to be in this unit.
    unit: str = ""

    def read(self, value: Any) -> float:
        number = value if type(value) is float else self._parse(value)
        if math.isinf(number) or number in self.declared_gaps.numbers:
            return math.nan
        return number

    def read_all(self, cells: Cells) -> Array:
        if cells.holds_numbers:
            return self.read_numbers(cells.numbers())
        if pa.types.is_duration(cells.array.type):
            return cells.array.to_numpy() / np.timedelta64(1, "s")
        numbers = cells.plain_numbers(self.decimal, self.unit)
        for code in np.flatnonzero(np.isnan(numbers)):
            numbers[code] = self.read(cells.distinct[code])
        return self.read_numbers(numbers)[cells.codes]

    def read_numbers(self, numbers: Array) -> Array:
        gap = np.isinf(numbers)
        if self.declared_gaps.numbers:
            gap |= np.isin(numbers, list(self.declared_gaps.numbers))
        return np.where(gap, np.nan, numbers) if gap.any() else numbers

    def _parse(self, value: Any) -> float:
        if type(value) is int and abs(value) < 2**53:
            return float(value)
        text = text_of(value)
        if text.lower() in NUMBER_GAPS or text in self.declared_gaps.words:
            return math.nan
        number = parse_number(text, self.decimal if isinstance(value, str) else ".")
        if math.isnan(number) and self.unit:
            number = self._parse_with_unit(value)
        if math.isnan(number):
            raise BadCell(value, "is not a number" + (f" in {self.unit}" if self.unit else ""))
        return number

    def _parse_with_unit(self, value: Any) -> float:
        if self.unit == DURATION:
            return duration_seconds(value)
        digits, unit = split_unit(text_of(value))
        return parse_number(digits, self.decimal) if unit == self.unit else math.nan


@dataclass(frozen=True)
class CategoryColumn(Column):
    """A column of categories, each coded by its place in the vocabulary from 1, or else by a hash.

    Hashing spares the column from storing thousands of values, or from remembering new ones.
    """

    vocabulary: Vocabulary = field(default_factory=lambda: Vocabulary([]))
    wide: bool = False  # it gets no indicators; the vocabulary only keeps `01` apart from `1`
    blank_is_zero: bool = False  # it holds a single mark, such as a tick, so a gap means no
    of_numbers: bool = False  # the categories are numbers, so `NA` and the like are gaps

    @property
    def n_indicators(self) -> int:
        return 0 if self.wide else len(self.vocabulary.names)

    def read(self, value: Any) -> int:
        if value in self.declared_gaps:
            return GAP_CODE
        position = self.vocabulary.find(value)
        if position is not None:
            return position + 1
        text = text_of(value)
        if text.lower() in (NUMBER_GAPS if self.of_numbers else GAPS):
            return GAP_CODE
        key = number_key(value, self.decimal)
        if key is None:
            key = spelling_key(text) if self.vocabulary.loose else text
        digest = hashlib.blake2b(key.encode(errors="replace"), digest_size=6).digest()
        return 2**48 + int.from_bytes(digest)

    def read_all(self, cells: Cells) -> Array:
        return np.array([self.read(value) for value in cells.distinct], np.int64)[cells.codes]


@dataclass(frozen=True)
class TargetColumn(Column):
    """The column of labels.

    `classes` are the labels in the user's own type, in the order of the vocabulary's names.
    """

    classes: list[Label] = field(default_factory=list)
    vocabulary: Vocabulary = field(default_factory=lambda: Vocabulary([]))
    bands: list[float] = field(default_factory=list)  # upper edges that cut a number into classes

    @property
    def target(self) -> Classes:
        return Classes(max(len(self.classes), 2))

    def read(self, value: Any) -> int | None:
        """Return a label's class, or `NO_LABEL` for a gap, or None for a label that is new."""
        if type(value) in (str, int) and value in self._positions:
            return self._positions[value]
        if value in self.declared_gaps:
            return NO_LABEL
        position = self.vocabulary.find(value)
        if position is not None:
            return position
        if self.bands:
            number = NumberColumn(self.name, self.gaps, self.decimal).read(value)
            return NO_LABEL if math.isnan(number) else bisect_left(self.bands, number)
        gap_words = GAPS if isinstance(self.classes[0], str) else NUMBER_GAPS
        return NO_LABEL if text_of(value).lower() in gap_words else None

    def read_all(self, cells: Cells) -> Array:
        return np.array([self.read(value) for value in cells.distinct], np.int16)[cells.codes]

    @cached_property
    def _positions(self) -> dict[Label, int]:
        return {label: position for position, label in enumerate(self.classes)}

    @cached_property
    def labels(self) -> Array:
        """The classes as an array, which predictions can index."""
        return np.array(self.classes)

    def with_class(self, value: Any) -> "TargetColumn":
        """Return a copy with one more class. A label of another type than the rest is refused."""
        text = text_of(value)
        key = number_key(value, self.decimal)
        kind = type(self.classes[0])
        label: Label | None = None
        if kind is str and text.lower() in DOUBTFUL_GAPS:
            raise BadCell(value, "may stand for a gap, and so cannot become a class")
        if kind is str:
            label = text
        elif kind is int and key is not None and key.lstrip("-").isdigit():
            label = int(key)
        elif kind is float and key is not None:
            label = float(key)
        if label is None:
            raise BadCell(value, f"is none of the classes: {some(self.classes)}")
        if len(self.classes) >= MAX_CLASSES:
            raise BadCell(value, f"would be a class beyond the limit of {MAX_CLASSES:,}")
        vocabulary = replace(self.vocabulary, names=[*self.vocabulary.names, text])
        return replace(self, classes=[*self.classes, label], vocabulary=vocabulary)

    def only(self, positions: list[int]) -> "TargetColumn":
        classes = [self.classes[position] for position in positions]
        return replace(self, classes=classes, vocabulary=self.vocabulary.only(positions))


@dataclass(frozen=True)
class QuantityColumn(NumberColumn):
    """The column of labels, where they are a quantity. A gap is read as NaN."""

    kind: Literal["quantity"] = field(kw_only=True)  # it tells a stored one from a `TargetColumn`

    @property
    def target(self) -> Quantity:
        return Quantity()


def require_valid_label(value: Any) -> None:
    """Refuse a label that is long or is not valid text, as it goes into pages, files and JSON."""
    text = text_of(value)
    if len(text) > MAX_LABEL_LENGTH:
        raise BadCell(value, f"is longer than a label may be: {MAX_LABEL_LENGTH} characters")
    if _NOT_TEXT.search(value if isinstance(value, str) else text) or isinstance(value, bytes):
        raise BadCell(value, "is not valid text")

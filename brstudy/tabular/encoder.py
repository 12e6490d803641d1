"""Turns named columns into feature rows, for a study's stream and for a saved model alike."""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from brstudy.errors import UserError
from brstudy.schema import LARGEST_QUANTITY, MAX_TERMS, NO_LABEL, Array, Rows, Schema, Season
from brstudy.support.words import some
from brstudy.tabular.clock import Clock, ClockColumn
from brstudy.tabular.columns import (
    CategoryColumn,
    NumberColumn,
    QuantityColumn,
    TargetColumn,
    require_valid_label,
)
from brstudy.tabular.indicators import Indicators
from brstudy.tabular.raw import find_name
from brstudy.tabular.text import TextColumn
from brstudy.tabular.values import TRUTH_VALUES, BadCell, text_of
from brstudy.tabular.vocabulary import Vocabulary

Feature = NumberColumn | CategoryColumn | TextColumn
# The codes, the time and the terms of a single row that has none.
_NO_CODES = np.zeros((1, 0), np.int64)
_NO_TIME = np.full(1, np.nan)
_NO_TERMS = np.zeros((1, 0), np.uint32)
_LEAVE_OUT = "Leave out the rows that have no label."


@dataclass(frozen=True)
class Encoder:
    """A table's fitted columns. Reading never changes them, so a value always means the same."""

    numbers: list[NumberColumn]
    categories: list[CategoryColumn]
    clock: Clock | None
    target: QuantityColumn | TargetColumn
    texts: list[TextColumn] = field(default_factory=list)
    entity: list[str] = field(default_factory=list)  # the names of its columns, among `categories`
    n_entities: int = 0
    seasons: list[Season] = field(default_factory=list)
    # Where rows came in groups without a date: the columns whose cells a group shares. There are
    # none if each group was a file.
    groups: list[str] | None = None

    @classmethod
    def numbered(cls, schema: Schema) -> "Encoder":
        """Make an encoder for an unnamed stream, with columns x0, x1, ... and classes 0, 1, ..."""
        n_numbers = schema.n_features - sum(schema.indicators)
        numbers = [NumberColumn(f"x{i}") for i in range(n_numbers)]
        categories = []
        for i, size in enumerate(schema.indicators, n_numbers):
            vocabulary = Vocabulary([str(n) for n in range(size)])
            categories.append(CategoryColumn(f"x{i}", vocabulary=vocabulary, wide=not size))
        if schema.is_quantity:
            return cls(numbers, categories, None, QuantityColumn("y", kind="quantity"))
        classes = range(schema.n_classes)
        class_names = Vocabulary([str(c) for c in classes])
        target = TargetColumn("y", classes=[*classes], vocabulary=class_names)
        return cls(numbers, categories, None, target)

    @property
    def schema(self) -> Schema:
        indicators = tuple(column.n_indicators for column in self.categories)
        return Schema(
            n_features=len(self.numbers) + sum(indicators),
            target=self.target.target,
            indicators=indicators,
            has_clock=self.clock is not None and not self.clock.is_count,
            entity=tuple(i for i, each in enumerate(self.categories) if each.name in self.entity),
            n_entities=self.n_entities,
            seasons=tuple(self.seasons),
            n_texts=len(self.texts),
            simultaneous=self.clock is not None and self.clock.simultaneous,
        )

    @property
    def features(self) -> list[Feature]:
        return [*self.numbers, *self.categories, *self.texts]

    @property
    def clock_columns(self) -> list[ClockColumn]:
        """The columns of the clock that are not also features."""
        if not self.clock:
            return []
        names = {column.name for column in self.features}
        return [column for column in self.clock.columns if column.name not in names]

    def requiring_clock(self, required: bool) -> "Encoder":
        return replace(self, clock=self.clock and replace(self.clock, required=required))

    def require_columns(self, records: Sequence[Mapping[Any, Any]]) -> None:
        """Refuse the records if any one of them lacks a required column.

        `encode` is more lenient: a key that only some of the records lack is a gap in those.
        """
        required = {column.name for column in self.features if not column.optional}
        for record in records:
            if not required <= record.keys():
                self.encode([record])

    def assemble(self, numbers: Array, codes: Array, times: Array, terms: Array) -> Rows:
        """Build rows from what the columns have read."""
        return Rows(self._indicators.after(numbers, codes), codes, times, terms)

    def encode(self, rows: Any) -> Rows:
        """Encode a DataFrame, a dict of columns, a list of dicts, or one dict."""
        record = rows[0] if type(rows) is list and len(rows) == 1 else rows
        if type(record) is dict:
            try:
                return self._encode_one(record)
            except (KeyError, BadCell, UserError):
                pass  # it may still be readable; if not, the general path below says why
        table = _Records.of(rows) or _Frame(rows)
        numbers = np.empty((len(table), len(self.numbers)))
        codes = np.empty((len(table), len(self.categories)), np.int64)
        times = np.full(len(table), np.nan)
        terms = np.empty((len(table), len(self.texts), MAX_TERMS), np.uint32)
        if len(table):
            for place, number in enumerate(self.numbers):
                numbers[:, place] = _read(number, table)
            for place, category in enumerate(self.categories):
                codes[:, place] = _read(category, table)
            for place, text in enumerate(self.texts):
                terms[:, place] = _read(text, table)
            if self.clock:
                times[:] = _read_clock(self.clock, table)
        return self.assemble(
            numbers, codes, times, terms.reshape(len(table), len(self.texts) * MAX_TERMS)
        )

    def time_changes(self, rows: Any, times: Array) -> Array | None:
        """Tell for each row after the first whether it begins another time or group.

        `times` are those of `encode`. The result is None if all rows come one after another.
        """
        if self.groups is None:
            return times[1:] != times[:-1] if self.clock and self.clock.simultaneous else None
        table = _Records.of(rows) or _Frame(rows)
        is_new = np.zeros(len(table) - 1, bool)
        for name in self.groups:
            cells = table.column(name)
            if cells is None:
                raise UserError(
                    f"The rows lack the column '{name}', which tells those that share a time and "
                    "may not see each other's labels."
                )
            # A gap goes on with the group above it, as merged cells do.
            texts = pd.Series([text_of(cell) or None for cell in cells]).ffill().fillna("")
            is_new |= (texts != texts.shift()).to_numpy()[1:]
        return is_new

    def encode_labels(self, labels: Any, new_classes: bool = False) -> tuple[Array, "Encoder"]:
        """Return the labels as a pipeline takes them, and an encoder that knows any new classes."""
        if isinstance(labels, (Mapping, Set)):
            raise UserError(f"Give the labels as a list, and not as a {type(labels).__name__}.")
        if not isinstance(new_classes, (bool, np.bool_)):
            raise UserError(f"new_classes={new_classes!r}: it should be True or False.")
        target = self.target
        classes = []
        try:
            if isinstance(target, QuantityColumn):
                return _amounts(as_list(labels), target, new_classes), self
            for label in as_list(labels):
                position = target.read(label)
                if position == NO_LABEL:
                    raise BadCell(label, "is a gap", _LEAVE_OUT)
                if position is None:
                    _check_new_label(label, target, new_classes)
                    position = len(target.classes)
                    target = target.with_class(label)
                classes.append(position)
        except BadCell as error:
            raise UserError(f"The label {error}") from None
        grown = self if target is self.target else replace(self, target=target)
        return np.array(classes, np.int64), grown

    def _encode_one(self, record: dict[Any, Any]) -> Rows:
        """Encode one dict, the usual request to a served model, at a tenth of a table's cost."""
        numbers = [*map(record.__getitem__, self._number_names)]
        are_plain = {*map(type, numbers)} == {float} and math.isfinite(sum(numbers))
        if self._has_declared_gaps or not are_plain:
            numbers = [*map(NumberColumn.read, self.numbers, numbers)]
        times = np.array([self.clock.read(record.__getitem__)]) if self.clock else _NO_TIME
        terms = _NO_TERMS
        if self.texts:
            terms = np.hstack([column.read_many([record[column.name]]) for column in self.texts])
        if not self.categories:
            return Rows(np.array([numbers]), _NO_CODES, times, terms)
        codes = [column.read(record[column.name]) for column in self.categories]
        return self.assemble(np.array([numbers]), np.array([codes]), times, terms)

    @cached_property
    def _number_names(self) -> list[str]:
        return [column.name for column in self.numbers]

    @cached_property
    def _has_declared_gaps(self) -> bool:
        return any(column.gaps for column in self.numbers)

    @cached_property
    def _indicators(self) -> Indicators:
        sizes = [column.n_indicators for column in self.categories]
        return Indicators(sizes, [column.blank_is_zero for column in self.categories])


def as_list(values: Any) -> list[Any]:
    """Return the values as a list. A lone value becomes a list of one."""
    if isinstance(values, list):
        return values
    if isinstance(values, (str, int)):
        return [values]
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    return list(values) if pd.api.types.is_list_like(values) else [values]


def cells_of(records: Sequence[Mapping[Any, Any]], name: str) -> list[Any]:
    return _Records(records).column(name) or [None] * len(records)


def raw_columns(rows: Any, names: Iterable[str]) -> dict[str, list[Any]]:
    """Return the cells of the named columns as the rows have them, or None where they lack one."""
    table = _Records.of(rows) or _Frame(rows)
    columns = {}
    for name in names:
        cells = table.column(name)
        cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
        columns[name] = cells or [None] * len(table)
    return columns


def _amounts(labels: list[Any], target: QuantityColumn, new_classes: bool) -> Array:
    if new_classes:
        raise UserError("new_classes=True does not apply, since the model predicts a quantity.")
    amounts = np.empty(len(labels))
    for place, label in enumerate(labels):
        is_float = isinstance(label, float)  # NumPy's too, which would be read through its text
        if not is_float and text_of(label).lower() in TRUTH_VALUES:
            raise BadCell(label, "is a truth value, and no number")
        amount = amounts[place] = target.read(float(label) if is_float else label)
        if math.isnan(amount):
            raise BadCell(label, "is a gap, or is not finite", _LEAVE_OUT)
        if abs(amount) > LARGEST_QUANTITY:
            raise BadCell(label, f"is not within ±{LARGEST_QUANTITY:g}")
    return amounts


def _check_new_label(label: Any, target: TargetColumn, new_classes: bool) -> None:
    require_valid_label(label)
    if not new_classes:
        fix = "If it is a new class, say so with new_classes=True."
        raise BadCell(label, f"is none of the classes: {some(target.classes)}", fix)


def _read_clock(clock: Clock, table: "_Records | _Frame") -> list[float]:
    columns = [table.column(name) for name in clock.names]
    cells = [[None] * len(table) if column is None else list(column) for column in columns]
    rows = (dict(zip(clock.names, row, strict=True)) for row in zip(*cells, strict=True))
    return [clock.read(row.__getitem__) for row in rows]


def _read(column: Feature, table: "_Records | _Frame") -> Any:
    values = table.column(column.name)
    if values is None and not column.optional:
        raise UserError(f"The rows lack the column '{column.name}'.")
    if isinstance(values, np.ndarray):
        if isinstance(column, NumberColumn):
            return column.read_numbers(values.astype(np.float64))
        values = values.tolist()
    try:
        if isinstance(column, TextColumn):
            return column.read_many(values or [None])
        return [column.read(value) for value in values or [None]]
    except BadCell as error:
        raise UserError(f"In column '{column.name}', {error}") from None


class _Records:
    """Rows given as dicts. They are read without pandas, which costs far more than a prediction."""

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        self.records = records

    @classmethod
    def of(cls, rows: Any) -> "_Records | None":
        if isinstance(rows, Mapping) and not any(map(pd.api.types.is_list_like, rows.values())):
            return cls([rows])
        if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
            return cls(rows)
        return None

    def __len__(self) -> int:
        return len(self.records)

    def column(self, name: str) -> list[Any] | None:
        """Return a column's cells, with a gap where a record lacks the key, or None if all do."""
        try:
            return [record[name] for record in self.records]
        except KeyError:
            keys = [_key_for(name, list(record)) for record in self.records]
        if all(key is None for key in keys):
            return None
        return [record.get(key) for record, key in zip(self.records, keys, strict=True)]


class _Frame:
    def __init__(self, rows: Any) -> None:
        try:
            self.frame = rows.to_frame().T if isinstance(rows, pd.Series) else pd.DataFrame(rows)
        except (ValueError, TypeError):
            raise UserError("Rows must be a DataFrame, a list of dicts or one dict.") from None

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, name: str) -> Array | list[Any] | None:
        key = _key_for(name, list(self.frame.columns))
        if key is None:
            return None
        values = self.frame[key]
        if values.dtype == np.float32:  # widened through text, so 0.1 is not 0.10000000149
            return values.to_numpy().astype(str).astype(np.float64)
        is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iufb"
        return values.to_numpy() if is_plain else values.tolist()


def _key_for(name: str, keys: list[Any]) -> Any:
    """Return the key that stands for a column's name, or None.

    A file without a header has the columns `column 0`, `column 1`, ..., which pandas calls 0, 1,
    ...
    """
    position = find_name([str(key) for key in keys], name)
    if position is None:
        position = find_name([f"column {key}" for key in keys], name)
    return None if position is None else keys[position]

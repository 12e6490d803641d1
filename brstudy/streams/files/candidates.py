"""Decides which of a table's columns become features, and reads them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import GAP_CODE, Array
from brstudy.streams.files.labels import Labels
from brstudy.streams.files.roles import Roles, holds_single_values
from brstudy.tabular import fitting, ids
from brstudy.tabular.cells import Cells
from brstudy.tabular.clock_fitting import is_dated
from brstudy.tabular.columns import CategoryColumn, NumberColumn
from brstudy.tabular.fitting import ReadOptions
from brstudy.tabular.raw import Key, RawTable, find_name, name_key
from brstudy.tabular.terms import Terms
from brstudy.tabular.text import TextColumn, is_free_text

_FEWEST_BLANKS = 3  # with so many blanks, a column of a single number becomes an indicator
_NOT_A_NUMBER = (
    "Correct it, list it in dataset.gaps, or list the column in dataset.categorical or "
    "dataset.text."
)


@dataclass
class CandidateColumns:
    """The columns that may be features, by their position, with their rows in the file's order."""

    table: RawTable
    reading: ReadOptions
    cells: dict[int, Cells]
    numbers: dict[int, Array]  # the values of the columns that hold numbers without a unit
    labels: Labels
    nominal: set[int]  # the user calls these categorical, so none of them is the clock
    quantities: set[int]  # the columns of numbers, with a unit or without, and those named as text

    @cached_property
    def whole_numbers(self) -> dict[int, Array]:
        return {index: values for index, values in self.numbers.items() if ids.are_whole(values)}

    def name(self, index: int) -> str:
        return self.table.names[index]


@dataclass
class FeatureColumns:
    """The fitted feature columns, each with its values in the order of the stream."""

    numbers: list[tuple[NumberColumn, Array]] = field(default_factory=list)
    categories: list[tuple[CategoryColumn, Array]] = field(default_factory=list)
    texts: list[tuple[TextColumn, Terms]] = field(default_factory=list)
    text_codes: list[Array] = field(default_factory=list)  # equal where the texts are


class Candidates:
    """A table's columns, by their position, while it is decided which are features.

    Every column but the target is a candidate until it is entered in `left_out`.
    """

    def __init__(self, table: RawTable, roles: Roles, reading: ReadOptions, target: int) -> None:
        self.table = table
        self.target = target
        self.cells = [Cells(*column) for column in zip(table.names, table.columns, strict=True)]
        self.as_categories = self._find(roles.categorical, "dataset.categorical")
        self.as_text = self._find(roles.text, "dataset.text")
        self.kept = self.as_categories | self.as_text | self._find(roles.keep, "dataset.keep")
        self.left_out = self._unusable(roles)  # the reason for each, by its position

        usable = {i: cells for i, cells in enumerate(self.cells) if i not in self.left_out}
        units = {index: fitting.unit_of(cells, reading) for index, cells in usable.items()}
        self._units = {index: unit for index, unit in units.items() if unit is not None}
        self._decimals = {
            index: fitting.shown_decimal(usable[index], unit) for index, unit in self._units.items()
        }
        sparse = self.cells if table.sparse_keys else []
        self.reading = replace(
            reading,
            files_decimal=fitting.common_decimal([table.decimal, *self._decimals.values()]),
            dots_may_group=table.dots_may_group,
            optional={cells.name for cells in sparse if cells.array.null_count},
        )
        self._numbers: dict[int, tuple[NumberColumn, Array]] = {}

    @property
    def reasons(self) -> dict[str, str]:
        """The reason why each column was left out, by the column's name."""
        return {self.table.names[index]: why for index, why in sorted(self.left_out.items())}

    def columns(self, labels: Labels) -> CandidateColumns:
        """Return the remaining columns, among which the clock is searched for."""
        cells = self._remaining()
        bare = [i for i in cells if self._is_numeric(i) and not self._units[i]]
        numbers = {index: self._read_numbers(index)[1] for index in bare}
        quantities = {index for index in cells if self._is_numeric(index)} | self.as_text
        return CandidateColumns(
            self.table, self.reading, cells, numbers, labels, self.as_categories, quantities
        )

    def make_categories(self, indices: list[int]) -> None:
        """Have these columns read as categories, even if they look like numbers or ids."""
        self.as_categories |= set(indices)
        self.kept |= set(indices)

    def features(self, rows: Array | slice) -> FeatureColumns:
        """Fit and read the remaining columns, with the `rows` in this order."""
        found = FeatureColumns()
        for index in self._remaining():
            if self._is_numeric(index):
                self._add_number(index, rows, found)
            elif self._is_text(index):
                self._add_text(index, rows, found)
            else:
                self._add_category(index, rows, found)
        keys = [name_key(name) for name in self.table.names]
        if len(set(keys)) < len(keys):  # a saved model finds its columns by name
            for column, _ in (*found.numbers, *found.categories, *found.texts):
                find_name(self.table.names, column.name)
        return found

    def _find(self, keys: list[Key], setting: str) -> set[int]:
        return {self.table.find(key, setting) for key in keys}

    def _unusable(self, roles: Roles) -> dict[int, str]:
        """Return the reason for each column that is dropped or holds no single values."""
        dropped = self._find(roles.drop, "dataset.drop") - {self.target}
        reasons = dict.fromkeys(sorted(dropped), "dropped")
        for index, column in enumerate(self.table.columns):
            if not holds_single_values(column):
                if index == self.target:
                    raise UserError(
                        f"The target '{self.table.names[index]}' holds no single values."
                    )
                reasons.setdefault(index, "not single values")
        return reasons

    def _remaining(self) -> dict[int, Cells]:
        excluded = {*self.left_out, self.target}
        return {i: cells for i, cells in enumerate(self.cells) if i not in excluded}

    def _is_numeric(self, index: int) -> bool:
        is_nominal = index in self.as_categories or index in self.table.categorical
        return index in self._units and not is_nominal and index not in self.as_text

    def _is_text(self, index: int) -> bool:
        if index in self.as_text:
            return True
        cells = self.cells[index]
        is_nominal = index in self.as_categories or index in self.table.categorical
        return not is_nominal and is_free_text(cells) and not is_dated(cells, self.reading)

    def _read_numbers(self, index: int) -> tuple[NumberColumn, Array]:
        """Return the fitted column, and its values in the order of the file."""
        if index not in self._numbers:
            cells = self.cells[index]
            unit = self._units[index]
            with self.table.locating(cells):
                column = fitting.fit_number(cells, self.reading, self._decimals[index], unit)
            with self.table.locating(cells, _NOT_A_NUMBER):
                self._numbers[index] = column, column.read_all(cells)
        return self._numbers[index]

    def _add_number(self, index: int, rows: Array | slice, found: FeatureColumns) -> None:
        column, values = self._read_numbers(index)
        del self._numbers[index]  # or a sorted file would be held twice
        values = values[rows]
        is_kept = index in self.kept
        lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
        if np.isnan(lowest):
            self.left_out[index] = "empty"
        elif lowest == highest and np.count_nonzero(np.isnan(values)) >= _FEWEST_BLANKS:
            self._add_category(index, rows, found)
        elif lowest == highest:
            self.left_out[index] = "constant"
        elif not is_kept and ids.is_row_number(column.name, values):
            self.left_out[index] = "a row number or timestamp"
        elif not is_kept and not column.unit and ids.is_numeric_id(column.name, values):
            self.left_out[index] = "a number that behaves as an id"
        else:
            found.numbers.append((column, values))

    def _add_text(self, index: int, rows: Array | slice, found: FeatureColumns) -> None:
        cells = self.cells[index]
        optional = cells.name in self.reading.optional
        column = TextColumn(cells.name, self.reading.gaps or [], self.reading.any_decimal, optional)
        found.texts.append((column, column.read_all(cells, rows)))
        found.text_codes.append(cells.codes[rows])

    def _add_category(self, index: int, rows: Array | slice, found: FeatureColumns) -> None:
        cells = self.cells[index]
        if index not in self.kept and is_dated(cells, self.reading):
            self.left_out[index] = "a timestamp"
            return
        if index not in self.kept and ids.is_text_id(cells):
            has_spaces = any(" " in text for text in cells.sample)
            hint = "; if it is free text, name it in dataset.text" if has_spaces else ""
            self.left_out[index] = f"an id, which seldom repeats{hint}"
            return
        with self.table.locating(cells):
            column = fitting.fit_category(cells, self.reading, of_numbers=index in self._units)
            codes = column.read_all(cells)[rows]
        if (codes == GAP_CODE).all():
            self.left_out[index] = "empty"
        elif (codes == codes[0]).all():
            self.left_out[index] = "constant"
        else:
            found.categories.append((column, codes))

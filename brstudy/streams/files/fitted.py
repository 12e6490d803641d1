"""Reads a table with an encoder that was fitted to another."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.streams.files.samples import Samples
from brstudy.tabular import fitting
from brstudy.tabular.cells import Cells
from brstudy.tabular.clock import Clock, TimeColumn, TimePart
from brstudy.tabular.clock_fitting import reads_as_time
from brstudy.tabular.columns import Column, NumberColumn
from brstudy.tabular.encoder import Encoder
from brstudy.tabular.fitting import ReadOptions
from brstudy.tabular.raw import RawTable, find_name
from brstudy.tabular.times import Form
from brstudy.tabular.values import BadCell, Decimal, text_of


def read_fitted(table: RawTable, encoder: Encoder, decimal: Decimal | None = None) -> Samples:
    """Return the rows in the table's order, and without labels.

    The table may write its numbers with another decimal mark than the encoder's did.
    """
    numeric = [(column, cells_for(column, table)) for column in encoder.numbers]
    shown = [fitting.shown_decimal(cells, column.unit) for column, cells in numeric]
    files_decimal = fitting.common_decimal([table.decimal, *shown])
    reading = ReadOptions(decimal, files_decimal=files_decimal, dots_may_group=table.dots_may_group)
    numbers, codes, terms = [], [], []
    for (number, cells), own in zip(numeric, shown, strict=True):
        with table.locating(cells):
            numbers.append(_as_written(number, cells, reading, own).read_all(cells))
    for category in encoder.categories:
        with table.locating(cells := cells_for(category, table)):
            codes.append(category.read_all(cells))
    for text in encoder.texts:
        with table.locating(cells := cells_for(text, table)):
            terms.append(text.read_all(cells, slice(None)))
    times = _times(encoder.clock, table) if encoder.clock else None
    return Samples(encoder, numbers, codes, terms, None, times, np.zeros(len(table)), None)


def cells_for(column: Column, table: RawTable) -> Cells:
    """Return a column's cells, which are gaps if it is optional and the table lacks it."""
    index = find_name(table.names, column.name)
    if index is not None:
        return Cells(table.names[index], table.columns[index])
    if not column.optional:
        raise UserError(f"It lacks the column '{column.name}'.")
    return Cells(column.name, pa.chunked_array([pa.nulls(len(table), pa.string())]))


def _as_written(
    column: NumberColumn, cells: Cells, reading: ReadOptions, shown: Decimal | None
) -> NumberColumn:
    if column.decimal == "," and not (reading.decimal or shown or reading.files_decimal):
        return column
    return replace(column, decimal=fitting.fit_number(cells, reading, shown, column.unit).decimal)


def _times(clock: Clock, table: RawTable) -> Array:
    """Return the rows' times. As in a request, a clock that the model reads may have no gap."""
    try:
        times = clock.total({each.name: _part(each, table) for each in clock.columns})
    except UserError:
        if clock.required:
            raise
        return np.full(len(table), np.nan)
    if clock.required and np.isnan(times).any():
        place = table.place(int(np.isnan(times).argmax()))
        raise UserError(
            f"In {place}, the time in {', '.join(map(repr, clock.names))} is missing or no real "
            "day. This model reads the clock, so give every row its time."
        )
    return times


def _part(column: TimeColumn | TimePart, table: RawTable) -> Array:
    cells = cells_for(column, table)
    with table.locating(cells):
        if isinstance(column, TimeColumn) and column.unit == "text":
            times, forms = _parsed(column, cells)
            if not column.forms or forms <= set(column.forms):
                return times
        return np.array([column.read(value) for value in cells.distinct])[cells.codes]


def _parsed(column: TimeColumn, cells: Cells) -> tuple[Array, set[Form]]:
    try:
        return column.parse_all(cells)
    except BadCell as error:
        if not reads_as_time(text_of(error.value)):
            raise
        problem = "is not written as in the model's own file"
        raise BadCell(error.value, problem, "Set dataset.date_order to dmy or mdy.") from None

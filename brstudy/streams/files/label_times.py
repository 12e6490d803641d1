"""Reads `dataset.label_time`: when each row's label became known."""

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.streams.files.order import Clock
from brstudy.tabular.cells import Cells
from brstudy.tabular.fitting import Reading, time_readings
from brstudy.tabular.raw import RawTable
from brstudy.tabular.times import HOUR, is_repeated_hour
from brstudy.tabular.values import text_of


def read_label_times(table: RawTable, cells: Cells, clock: Clock | None, reading: Reading) -> Array:
    """In the order of the file. A label without a time never arrives."""
    if clock is None:
        raise UserError("dataset.label_time needs the rows' own times: set dataset.time=COLUMN.")
    with table.locating(cells):
        readings = time_readings(cells, reading)
    # Dates are written as the clock's are, if they can be.
    column, times = min(readings, key=lambda found: found[0].order != clock.column.order)
    if np.isnan(times).all():
        raise UserError(f"The column '{cells.name}' is empty, so no label would ever arrive.")
    if (column.unit == "count") != (clock.column.unit == "count"):
        raise UserError(
            f"'{cells.name}' and '{clock.column.name}' must both hold dates, or both plain numbers."
        )
    for row in np.flatnonzero(times < clock.times).tolist():
        if clock.times[row] - times[row] > HOUR or not is_repeated_hour(times[row]):
            own, label = (
                text_of(each[row].as_py()) for each in (table.columns[clock.index], cells.array)
            )
            raise UserError(
                f"In {table.place(row)}, the label is known at {label}, before the row's own "
                f"time, {own}."
            )
    return np.where(np.isnan(times), np.inf, times)

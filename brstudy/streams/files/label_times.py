"""Reads `dataset.label_time`: when each row's label became known."""

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.streams.files.clocks import FileClock
from brstudy.tabular.cells import Cells
from brstudy.tabular.clock import TimeColumn
from brstudy.tabular.clock_fitting import time_readings
from brstudy.tabular.fitting import ReadOptions
from brstudy.tabular.raw import RawTable
from brstudy.tabular.times import DATE, DAY, HOUR, OFFSET, is_repeated_hour
from brstudy.tabular.values import text_of


def read_label_times(
    table: RawTable, cells: Cells, clock: FileClock | None, reading: ReadOptions
) -> Array:
    """Return when each label became known, in the order of the file.

    A label without a time never arrives, so its time is infinite.
    """
    if clock is None:
        raise UserError("dataset.label_time needs the rows' own times: set dataset.time=COLUMN.")
    with table.locating(cells):
        readings = time_readings(cells, reading)
    # Day, month and year are read in the same order as the clock's, if they can be.
    orders = [column.order for column in clock.clock.times]
    found = min(readings, key=lambda each: each.column.order not in orders)
    times = found.times
    if np.isnan(times).all():
        raise UserError(f"The column '{cells.name}' is empty, so no label would ever arrive.")
    _require_comparable(found.column, clock)
    if found.column.forms == [DATE] and not clock.has_whole_days:
        times = times + DAY  # the label is certain to have come only by the end of its day

    for row in np.flatnonzero(times < clock.times).tolist():
        if clock.times[row] - times[row] > HOUR or not is_repeated_hour(times[row]):
            own = " ".join(text_of(table.columns[index][row].as_py()) for index in clock.numbers)
            raise UserError(
                f"In {table.place(row)}, the label is known at {text_of(cells.array[row].as_py())}"
                f", before the row's own time, {own}."
            )
    return np.where(np.isnan(times), np.inf, times)


def _require_comparable(column: TimeColumn, clock: FileClock) -> None:
    names = f"'{column.name}' and '{clock.title}'"
    if (column.unit == "count") != clock.clock.is_count:
        raise UserError(f"{names} must both hold dates, or both plain numbers.")
    # Seconds since 1970 are often made from local times, so only written offsets are compared.
    written = [each for each in (column, *clock.clock.times) if each.unit == "text"]
    zones = {form.zone == OFFSET for each in written for form in each.forms if form.has_time}
    if len(zones) > 1:
        raise UserError(
            f"Of {names}, one has offsets such as +02:00 and the other has none, so the delays "
            "between them are not known. Write both in the same way."
        )

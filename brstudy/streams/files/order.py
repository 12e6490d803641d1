"""Puts a table's rows in time order, and finds its clock."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.support.words import listed
from brstudy.tabular.cells import Cells
from brstudy.tabular.columns import TimeColumn
from brstudy.tabular.fitting import (
    Reading,
    is_dated,
    is_named_like_a_clock,
    is_named_like_an_id,
    is_numeric,
    time_readings,
)
from brstudy.tabular.raw import RawTable
from brstudy.tabular.times import DAY, HOUR, is_repeated_hour
from brstudy.tabular.values import BadCell

Wish = Literal["time", "file"] | None  # dataset.order
_MAX_CLOCK_CHANGES = 1000  # a column with more steps back is simply out of order
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass
class Clock:
    """A column of times, in the order of the file."""

    index: int
    column: TimeColumn
    times: Array
    is_guess: bool = False  # day and month could be swapped without changing the order

    @property
    def tells_the_date(self) -> bool:
        return self.column.unit != "count" and bool(np.nanmax(self.times) >= 2 * DAY)


@dataclass
class Order:
    clock: Clock | None = None
    rows: Array | slice = field(default_factory=lambda: slice(None))
    note: str = "in order"

    def describe(self) -> str:
        if self.clock and self.clock.is_guess:
            return f"{self.note}; dates read {_ORDER_WORDS[self.clock.column.order]}"
        return self.note


def named_order(table: RawTable, index: int, cells: Cells, reading: Reading, wish: Wish) -> Order:
    with table.locating(cells):
        clock = _read_clock(index, cells, reading, table.ends)
    if np.isnan(clock.times).all():
        raise UserError(f"The time column '{cells.name}' is empty.")
    if wish == "file":
        return Order(clock, note="the file's order is kept")
    if found := _evident_order(clock, table.ends):
        return found
    if clock.is_guess:
        raise UserError(
            f"The dates in '{cells.name}' can be read in several ways, which sort differently. "
            "Set dataset.date_order to dmy, mdy or ymd."
        )
    return Order(clock, np.argsort(held(clock.times), kind="stable"), "the rows were sorted by it")


def found_order(table: RawTable, columns: dict[int, Cells], reading: Reading, wish: Wish) -> Order:
    """Without `dataset.time`, a column that rises or falls throughout is the clock."""
    clocks = _candidates(table, columns, reading)
    dated = [clock for clock in clocks if clock.tells_the_date]
    orders = [order for clock in dated or clocks if (order := _evident_order(clock, table.ends))]
    rising = [order for order in orders if isinstance(order.rows, slice)]
    if wish == "file" or (rising and len(rising) == len(orders)):
        return _as_it_stands(rising)
    if dated and orders and not rising:
        return orders[0]
    if wish == "time" and len(dated) == 1:
        return named_order(table, dated[0].index, columns[dated[0].index], reading, wish)

    names = [clock.column.name for clock in dated or [o.clock for o in orders if o.clock]]
    if not names and wish is None:
        return Order()
    if not names:
        raise UserError("dataset.order=time needs a time column: set dataset.time=COLUMN.")
    if rising:
        problem = f"Of {listed(names)}, one rises and another falls"
    elif dated:
        problem = f"The rows are not in the order of {' or of '.join(names)}"
    else:
        problem = f"{listed(names)} falls throughout, as in a file that starts with the newest row"
    raise UserError(
        f"{problem}. Sort the rows with dataset.time=COLUMN, as in 'dataset.time={names[0]}', or "
        "keep them as they are with dataset.order=file."
    )


def held(times: Array) -> Array:
    """For sorting. A gap takes the time before it, and so does an hour that the clocks repeated."""
    known = np.flatnonzero(~np.isnan(times))
    times = times[known[np.maximum(np.searchsorted(known, np.arange(len(times)), "right") - 1, 0)]]
    steps_back = np.flatnonzero(np.diff(times) < 0)
    if len(steps_back) > _MAX_CLOCK_CHANGES:
        return times
    days = times[steps_back] // DAY
    for row in steps_back[np.count_nonzero(days[:, None] == days, axis=1) == 1]:
        before, after = times[row], times[row + 1]
        if before - after <= HOUR and is_repeated_hour(after):
            stop = row + 1
            while stop < len(times) and after <= times[stop] < before:
                stop += 1
            times[row + 1 : stop] = before
    return times


def _as_it_stands(rising: list[Order]) -> Order:
    """A rising id is no clock."""
    for order in rising:
        column = order.clock.column if order.clock else None
        if column and (column.unit != "count" or is_named_like_a_clock(column.name)):
            return order
    return Order()


def _candidates(table: RawTable, columns: dict[int, Cells], reading: Reading) -> list[Clock]:
    clocks = []
    for index, cells in columns.items():
        is_named = is_named_like_a_clock(cells.name) or is_named_like_an_id(cells.name)
        if not (is_named if is_numeric(cells, reading) else is_dated(cells, reading)):
            continue
        try:
            clock = _read_clock(index, cells, reading, table.ends)
        except BadCell:
            if is_numeric(cells, reading):
                continue  # reading it as a feature names the cell
            with table.locating(cells, "Correct it, or leave the column out with dataset.drop."):
                raise
        if clock.column.unit not in ("text", "count") and not is_named_like_a_clock(cells.name):
            clock.column = TimeColumn(cells.name, unit="count")  # an id that resembles a date
        known = clock.times[~np.isnan(clock.times)]
        enough = 2 if clock.column.unit != "count" else 20
        if len(known) >= max(enough, len(cells) / 2) and known.min() < known.max():
            clocks.append(clock)
    return clocks


def _read_clock(index: int, cells: Cells, reading: Reading, ends: list[int]) -> Clock:
    """Of the ways to read the dates, one that is in order; of those, the one that spans least."""
    clocks = [Clock(index, *found) for found in time_readings(cells, reading)]
    if len(clocks) == 1:
        return clocks[0]
    fitting = [clock for clock in clocks if _evident_order(clock, ends)] or clocks
    fitting = [clock for clock in fitting if clock.column.order != "ymd"] or fitting
    best = min(fitting, key=lambda clock: np.nanmax(clock.times) - np.nanmin(clock.times))
    best.is_guess = len(fitting) > 1
    return best


def _evident_order(clock: Clock, ends: list[int]) -> Order | None:
    """If the file, or each of several files, runs one way in time."""
    times, rows = clock.times, np.arange(len(clock.times))
    if _rises(times):
        return Order(clock)
    if _rises(times[::-1]):
        return Order(clock, rows[::-1], "newest first, so the file was read from its end")
    if len(ends) == 1 or not clock.tells_the_date:
        return None
    parts = []
    for start, stop in pairwise([0, *ends]):
        part = rows[start:stop]
        if not _rises(times[part]):
            part = part[::-1]
        if not _rises(times[part]):
            return None
        parts.append(part)
    rows = np.concatenate(parts)
    merged = rows[np.argsort(held(times[rows]), kind="stable")]
    return Order(clock, merged, "the files were put in order by it")


def _rises(times: Array) -> bool:
    return bool(np.isnan(times).all() or (np.diff(held(times)) >= 0).all())

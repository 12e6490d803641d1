"""Puts a table's rows in time order."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.clock_parts import hours_within
from brstudy.streams.files.clock_search import possible_clocks
from brstudy.streams.files.clocks import FileClock
from brstudy.streams.files.order_errors import disorder_error, entity_order_error, unsortable_error
from brstudy.streams.files.panels import is_panel
from brstudy.streams.files.period_clock import period_clocks
from brstudy.streams.files.period_order import (
    calendar_out_of_order,
    finest_periods,
    refuse_misplaced_periods,
)
from brstudy.streams.files.repeats import whole_row_copies
from brstudy.streams.files.restarts import (
    find_restart,
    first_restart,
    restart_of_text,
)
from brstudy.streams.files.roles import OrderSetting, Roles
from brstudy.streams.files.sequences import (
    changes,
    groups_share_labels,
    labels_change_with,
    rises,
    sortable_times,
    steadiness,
)
from brstudy.support.words import listed
from brstudy.tabular.ids import (
    FEWEST_STEPS,
    is_counter,
    is_named_like_a_clock,
    is_named_like_a_period,
)
from brstudy.tabular.part_fitting import is_year, parts_of_a_year
from brstudy.tabular.times import DAY, HOUR

_FINER = 5  # a much finer clock changes more than so many times as often
_NEARLY_IN_ORDER = 0.98  # the share of a clock's steps that go one way
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass
class Order:
    """The order in which a table's rows are streamed, and the clock that it follows."""

    clock: FileClock | None = None
    rows: Array | slice = field(default_factory=lambda: slice(None))
    note: str = "in order"

    @property
    def is_file_order(self) -> bool:
        return isinstance(self.rows, slice)

    def describe(self) -> str:
        if self.clock and self.clock.is_guess:
            order = self.clock.clock.times[0].order or "ymd"
            return f"{self.note}; dates read {_ORDER_WORDS[order]}"
        return self.note


def named_order(clock: FileClock, ends: list[int], asked: OrderSetting) -> Order:
    """Return the order by a clock that the user has chosen. `asked` is `dataset.order`."""
    if asked == "file":
        return Order(clock, note="the file's order is kept")
    if found := _evident_order(clock, ends):
        return found
    if clock.is_guess:
        raise UserError(
            f"The dates in '{clock.title}' can be read in several ways, which sort differently. "
            "Set dataset.date_order to dmy, mdy or ymd."
        )
    return Order(
        clock, np.argsort(sortable_times(clock.times), kind="stable"), "the rows were sorted by it"
    )


def found_order(columns: CandidateColumns, roles: Roles) -> Order:
    """Find the order without `dataset.time`, by a column that rises or falls throughout."""
    clocks = possible_clocks(columns)
    dated = [clock for clock in clocks if clock.tells_the_date]
    if dated:
        return _by_dates(dated, columns, roles)
    return _without_dates(clocks, columns, roles)


def _by_dates(clocks: list[FileClock], columns: CandidateColumns, roles: Roles) -> Order:
    ends = columns.table.ends
    asked = roles.order
    evident = [_evident_order(clock, ends) for clock in clocks]
    orders = [order for order in evident if order]
    rising = [order for order in orders if order.is_file_order]
    if asked == "file":
        return _finest(rising, columns) if rising else Order()
    if rising and len(rising) < len(orders):
        names = dict.fromkeys(order.clock.title for order in orders if order.clock)
        raise disorder_error(
            f"Of {listed(names)}, one rises and another falls", clocks[0].clock.names
        )
    if orders:
        order = _finest(orders, columns)
        _refuse_other_clock(order, clocks, columns)
        return order

    # A date with its time of day and the same date without are one choice.
    choices = [clock for clock in clocks if not any(other.extends(clock) for other in clocks)]
    if asked == "time" and len(choices) == 1:
        return named_order(choices[0], ends, asked)
    for clock in choices:
        if n_copies := _copies_out_of_order(clock, columns):
            if roles.repeats:
                return named_order(clock, ends, asked)
            raise UserError(
                f"The rows are not in the order of {clock.title}, because {n_copies:,} of them are "
                "copies of earlier ones, as where two exports overlap. Leave them out with "
                "dataset.repeats=drop, or sort them in with dataset.repeats=keep."
            )
        if restart := find_restart(clock.times, clock.numbers, columns):
            raise entity_order_error(restart, columns)
    titles = " or of ".join(clock.title for clock in choices)
    raise disorder_error(f"The rows are not in the order of {titles}", choices[0].clock.names)


def _without_dates(clocks: list[FileClock], columns: CandidateColumns, roles: Roles) -> Order:
    """Find the order of a file without dates.

    A rising number may be an id, so only its name or a time of day makes it the clock.
    """
    rising = [clock for clock in clocks if rises(clock.times)]
    named = [clock for clock in rising if _is_surely_a_time(clock)]
    order = next((Order(clock) for clock in named if _orders_the_rows(clock, columns)), Order())
    if roles.order == "file":
        return order
    periods = period_clocks(columns) if columns.labels.is_quantity else []
    if calendar := calendar_out_of_order(periods, order.clock):
        return _by_dates([calendar], columns, roles)
    if finest := finest_periods(periods, order.clock, columns):
        order = _evident_order(finest, columns.table.ends) or order
    if order.clock:
        return order
    if restart := first_restart(columns):
        raise entity_order_error(restart, columns)
    if restart := restart_of_text(columns):
        raise unsortable_error(restart, columns)
    falling = [clock for clock in (*clocks, *periods) if _counts_down(clock, columns)]
    if falling and not named:
        problem = (
            f"'{falling[0].title}' falls throughout, as in a file that starts with the newest row"
        )
        raise disorder_error(problem, _with_part_of_the_year(falling[0], columns))
    if columns.labels.is_quantity:
        refuse_misplaced_periods(periods, columns)
    if roles.order == "time":
        raise UserError("dataset.order=time needs a time column: set dataset.time=COLUMN.")
    return order


def _with_part_of_the_year(clock: FileClock, columns: CandidateColumns) -> list[str]:
    """Return the names of a clock's columns, and after a year that of its week or quarter."""
    if not is_year(clock.times):
        return clock.clock.names
    parts = [
        name
        for index, values in columns.whole_numbers.items()
        if is_named_like_a_period(name := columns.name(index))
        and parts_of_a_year(name, values, clock.times)
    ]
    return clock.clock.names + parts[-1:]


def _counts_down(clock: FileClock, columns: CandidateColumns) -> bool:
    """Tell whether a column that falls throughout is the time.

    A battery's level falls throughout too, but neither with each row nor with the labels.
    """
    if not rises(clock.times[::-1]):
        return False
    steps = changes(clock.times)
    numbers_the_rows = bool(steps.mean() > 0.9)
    is_time = _is_surely_a_time(clock) or is_named_like_a_period(clock.title)
    return is_time or numbers_the_rows or labels_change_with(steps, columns.labels)


def _is_surely_a_time(clock: FileClock) -> bool:
    """Tell whether a column's name or its form shows that it is the time.

    A numbered week or cycle must change with every row. Otherwise it may hold rows that follow each
    other, which `groups.py` judges.
    """
    if is_named_like_a_clock(clock.title) or not clock.clock.is_count:
        return True
    return is_named_like_a_period(clock.title) and bool(changes(clock.times).all())


def _copies_out_of_order(clock: FileClock, columns: CandidateColumns) -> int:
    """Count the rows that come a second time, if all others are in order. Otherwise return 0."""
    counters = [index for index, values in columns.numbers.items() if is_counter(values)]
    others = [cells.codes for index, cells in columns.cells.items() if index not in counters]
    is_copy = whole_row_copies([clock.times, columns.labels.codes, *others])
    times = clock.times[~is_copy]
    return int(is_copy.sum()) if rises(times) or rises(times[::-1]) else 0


def _orders_the_rows(clock: FileClock, columns: CandidateColumns) -> bool:
    """Tell whether a column is fine enough to be the clock.

    A column with three years in it is too coarse, unless each year has its own labels or lists
    the same names once.
    """
    steps = changes(clock.times)
    if clock.clock.is_count and not steps.all() and hours_within(steps, columns):
        return False
    is_fine = clock.n_steps >= min(FEWEST_STEPS, len(steps) / 2)
    return is_fine or groups_share_labels(steps, columns.labels) or is_panel(steps, columns)


def _finest(orders: list[Order], columns: CandidateColumns) -> Order:
    """Return the first order, unless it has only dates and another adds their times of day."""
    first = orders[0]
    assert first.clock
    if not first.clock.has_whole_days:
        return first
    for order in orders[1:]:
        assert order.clock
        if np.array_equal(order.clock.times // DAY * DAY, first.clock.times, equal_nan=True):
            is_finer = not (order.clock.has_whole_days or _stamps_batches(order.clock, columns))
            return order if is_finer else first
    return first


def _stamps_batches(clock: FileClock, columns: CandidateColumns) -> bool:
    """Tell whether the clock only says when each day's rows were entered, all within moments."""
    is_new_day = changes(clock.times // DAY)
    steps = np.abs(np.diff(clock.times))
    is_brief = np.nansum(steps[~is_new_day]) < HOUR * np.count_nonzero(is_new_day)
    return bool(is_brief) and groups_share_labels(is_new_day, columns.labels)


def _refuse_other_clock(order: Order, clocks: list[FileClock], columns: CandidateColumns) -> None:
    """Refuse the order if another clock, which is out of order, seems to be the true one.

    A month of billing or the day on which a shop opened may rise, while the true clock does not.
    """
    assert order.clock
    is_same_time = ~changes(order.clock.times)
    for clock in clocks:
        if clock.numbers.keys() & order.clock.numbers.keys():
            continue
        steps = np.diff(clock.times)
        steps_back = -steps[steps < 0]
        span = np.nanmax(clock.times) - np.nanmin(clock.times)
        mostly_rises = np.count_nonzero(steps[is_same_time] > 0) > 2 * len(steps_back)
        starts_again = len(steps_back) > 0 and np.median(steps_back) > span / 4
        if mostly_rises and starts_again:
            restart = find_restart(clock.times, clock.numbers, columns)
            if restart:
                raise entity_order_error(restart, columns)
        is_finer = np.count_nonzero(steps) > _FINER * np.count_nonzero(~is_same_time)
        if is_finer and _NEARLY_IN_ORDER <= steadiness(steps) < 1 and not rises(clock.times):
            raise disorder_error(
                f"A few rows are not in the order of {clock.title}", clock.clock.names
            )


def _evident_order(clock: FileClock, ends: list[int]) -> Order | None:
    """Return the order if the file, or each of several files, runs one way in time."""
    times = clock.times
    rows = np.arange(len(times))
    if rises(times):
        return Order(clock)
    if rises(times[::-1]):
        return Order(clock, rows[::-1], "newest first, so the file was read from its end")
    if len(ends) == 1 or not clock.tells_the_date:
        return None
    parts = []
    for start, stop in pairwise([0, *ends]):
        part = rows[start:stop]
        if not rises(times[part]):
            part = part[::-1]
        if not rises(times[part]):
            return None
        parts.append(part)
    rows = np.concatenate(parts)
    merged = rows[np.argsort(sortable_times(times[rows]), kind="stable")]
    return Order(clock, merged, "the files were put in order by it")

"""Decides by which of its periods a quantity's file without dates is ordered.

`named` is the rising clock that a column's name shows, such as `time` or `year`, if there is one.
"""

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.clocks import FileClock
from brstudy.streams.files.order_errors import (
    disorder_error,
    entity_order_error,
    unsortable_error,
    unsorted_periods_error,
)
from brstudy.streams.files.period_clock import with_cycle
from brstudy.streams.files.period_rows import is_a_periods_name, share_their_period
from brstudy.streams.files.restarts import changing_with_cycle, first_restart, restart_of_cycle
from brstudy.streams.files.roles import OrderSetting
from brstudy.streams.files.sequences import changes, rises, steadiness
from brstudy.tabular.ids import FEWEST_STEPS
from brstudy.tabular.period_words import years_within

_ROUGHLY_IN_ORDER = 0.7  # the share of the steps that go one way
_MOST_RUNS = 1.5  # for each period, of rows that stand together


def calendar_out_of_order(periods: list[FileClock], named: FileClock | None) -> FileClock | None:
    """Return periods with their year that are the time, although they do not rise.

    They are if only their year rises, or if nothing does and they are roughly in some order.
    """
    rising = [clock for clock in _in_order(periods, named) if not clock.starts_again]
    for clock in periods:
        has_its_year = clock.tells_the_date or len(clock.numbers) > 1
        if not has_its_year or rises(clock.times):
            continue
        if rising and all(map(clock.extends, rising)):
            return clock
        if not rising and steadiness(np.diff(clock.times)) >= _ROUGHLY_IN_ORDER:
            return clock
    return None


def finest_periods(
    periods: list[FileClock], named: FileClock | None, columns: CandidateColumns
) -> FileClock | None:
    """Return the finest clock that is in order, or None unless it times the rows."""
    if not periods:
        return None
    finest = max(_in_order(periods, named), key=lambda clock: clock.n_steps, default=None)
    if finest is None or not share_their_period(changes(finest.times), columns):
        return None
    if finest.starts_again:
        if restart := first_restart(columns):
            raise entity_order_error(restart, columns)
        if restart := restart_of_cycle(finest, columns):
            raise unsortable_error(restart, columns)
    return finest


def refuse_misplaced_periods(periods: list[FileClock], columns: CandidateColumns) -> None:
    """Refuse a file without a clock whose periods have stray rows, or begin with the newest."""
    for clock in periods:
        if not (clock.clock.is_count and _has_misplaced_rows(clock.times)):
            continue
        problem = f"Some rows are not in the order of {clock.title}"
        if not clock.starts_again or _has_misplaced_rows(clock.written):
            raise disorder_error(problem, clock.clock.names)
        raise unsorted_periods_error(problem)
    for cells in columns.cells.values():
        is_named = is_a_periods_name(cells.name) or cells.name.lower() == "term"
        years = years_within(cells) if is_named else None
        if years is not None and rises(years[::-1]) and not rises(years):
            raise unsorted_periods_error(
                f"The years in '{cells.name}' fall throughout, as if the newest row came first"
            )


def _has_misplaced_rows(times: Array) -> bool:
    """Tell whether the rows of most periods stand together and in order, but not all."""
    steps = np.diff(times)
    n_periods = len(np.unique(times))
    runs_through_again = (np.abs(steps) == np.ptp(times)).any()  # as the days of a month do
    if n_periods < FEWEST_STEPS or rises(times) or rises(times[::-1]) or runs_through_again:
        return False
    stand_together = np.count_nonzero(steps) < _MOST_RUNS * n_periods
    return bool(stand_together and steadiness(steps) >= _ROUGHLY_IN_ORDER)


def named_count(clock: FileClock, columns: CandidateColumns, asked: OrderSetting) -> FileClock:
    """Give a quantity's named count its cycle. Refuse to sort several years by their weeks."""
    cyclic = with_cycle(clock)
    if not cyclic.starts_again:
        return cyclic
    is_in_order = rises(cyclic.times) or rises(cyclic.times[::-1])
    is_unexplained = cyclic.restarts
    n_restarts = np.count_nonzero(is_unexplained)
    for is_new in changing_with_cycle(cyclic, columns).values():
        is_unexplained &= ~is_new
    are_years = is_in_order and np.count_nonzero(is_unexplained) >= n_restarts / 2
    if are_years and asked is None and len(columns.table.ends) == 1:
        raise UserError(
            f"'{clock.title}' starts again, as it would with each year, so sorting by it would mix "
            "the years. Leave dataset.time out, or sort by it anyway with dataset.order=time."
        )
    return clock


def _in_order(periods: list[FileClock], named: FileClock | None) -> list[FileClock]:
    # A falling count may be the weeks that are left, unless it starts again as a calendar does.
    clocks = [
        clock
        for clock in periods
        if rises(clock.times) or (clock.starts_again and rises(clock.times[::-1]))
    ]
    if named and named.title not in [clock.title for clock in clocks]:
        clocks.append(named)
    return clocks

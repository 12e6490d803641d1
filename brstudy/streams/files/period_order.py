"""Decides by which of its periods a quantity's file without dates is ordered.

`named` is the rising clock that a column's name shows, such as `time` or `year`, if there is one.
"""

import numpy as np

from brstudy.errors import UserError
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.clocks import FileClock
from brstudy.streams.files.order_errors import entity_order_error, unsortable_error
from brstudy.streams.files.period_clock import with_cycle
from brstudy.streams.files.period_rows import share_their_period
from brstudy.streams.files.restarts import changing_with_cycle, first_restart, restart_of_cycle
from brstudy.streams.files.roles import OrderSetting
from brstudy.streams.files.sequences import changes, rises, steadiness

_ROUGHLY_IN_ORDER = 0.7  # the share of the steps that go one way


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


def named_count(clock: FileClock, columns: CandidateColumns, asked: OrderSetting) -> FileClock:
    """Give a quantity's named count its cycle. Refuse to sort several years by their weeks."""
    cyclic = with_cycle(clock)
    if not cyclic.starts_again:
        return cyclic
    is_in_order = rises(cyclic.times) or rises(cyclic.times[::-1])
    are_years = is_in_order and not changing_with_cycle(cyclic, columns)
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
    return [*clocks, named] if named else clocks

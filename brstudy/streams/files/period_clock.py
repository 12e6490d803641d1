"""Finds the clocks of a quantity whose file has only periods, such as years and weeks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from brstudy.schema import Array
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.clock_parts import hours_within
from brstudy.streams.files.clocks import FileClock, joined_clock
from brstudy.streams.files.period_rows import is_a_periods_name
from brstudy.streams.files.sequences import changes, filled_down, rises
from brstudy.tabular.clock import TimeColumn
from brstudy.tabular.clock_fitting import TimeReading, dated_periods
from brstudy.tabular.part_fitting import cycle_of, is_year, parts_of_a_year
from brstudy.tabular.period_words import period_numbers


def period_clocks(columns: CandidateColumns) -> list[FileClock]:
    """Return every clock that the periods could make up, in order or not.

    A gap has the period above it, as where only a period's first line names it.
    """
    counts = dict(_counts(columns))
    years = {
        index: values
        for index, values in (columns.whole_numbers | counts).items()
        if is_year(values) and (index in counts or rises(values))
    }
    clocks = list(_dated(columns))
    for index, values in counts.items():
        clocks += _clocks_of(index, values, years, columns)
    return [clock for clock in clocks if clock.n_steps]


def with_cycle(clock: FileClock) -> FileClock:
    """Let a lone count that may start again, as a week's number does, go on where it does."""
    if not clock.clock.is_count or clock.clock.parts or np.isnan(clock.times).any():
        return clock
    cycle = cycle_of(clock.title, clock.times)
    if not cycle:
        return clock
    times = clock.times
    if not (rises(times) or rises(times[::-1])):  # or a long pause would pass for a step back
        times = np.unwrap(times, period=cycle)
        times -= (times - clock.times).min()
    return replace(clock, clock=replace(clock.clock, cycle=cycle), times=times)


def _counts(columns: CandidateColumns) -> Iterator[tuple[int, Array]]:
    for index, cells in columns.cells.items():
        if is_a_periods_name(cells.name):
            is_number = index in columns.numbers
            values = columns.whole_numbers.get(index) if is_number else period_numbers(cells)
            if values is not None and not np.isnan(values).all():
                yield index, filled_down(values)


def _dated(columns: CandidateColumns) -> Iterator[FileClock]:
    for index, cells in columns.cells.items():
        if index not in columns.nominal and (found := dated_periods(cells)):
            yield FileClock.of(index, replace(found, times=filled_down(found.times)))


def _clocks_of(
    index: int, values: Array, years: dict[int, Array], columns: CandidateColumns
) -> Iterator[FileClock]:
    """Yield a count with the year that it is a part of, or else alone and with its hours."""
    name = columns.name(index)
    for year, own in years.items():
        if year != index and parts_of_a_year(name, values, own):
            yield joined_clock(columns.table, columns.reading, [], {year: own, index: values})
            if rises(own) or rises(own[::-1]):
                return
    yield with_cycle(FileClock.of(index, TimeReading(TimeColumn(name, unit="count"), values)))
    for hour in hours_within(changes(values), columns) if rises(values) else []:
        parts = {index: values, hour: columns.numbers[hour]}
        joined = joined_clock(columns.table, columns.reading, [], parts)
        if len(np.unique(joined.times)) < len(values):  # or else the file's order says it all
            yield joined

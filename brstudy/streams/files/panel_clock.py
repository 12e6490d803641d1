"""Finds the clock of a panel of quantities that has only numbered periods.

A saved model needs a clock to know which rows share a time, and how old a label is.
"""

import numpy as np

from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.clocks import FileClock, joined_clock
from brstudy.streams.files.groups import is_panel
from brstudy.streams.files.sequences import changes, rises
from brstudy.tabular.clock import TimeColumn
from brstudy.tabular.clock_fitting import TimeReading, is_year, lies_within
from brstudy.tabular.ids import is_named_like_a_period

_MONTHS, _WEEKS = 12, 53  # of a year


def panel_clock(columns: CandidateColumns) -> FileClock | None:
    """Return the rising clock of the periods that each list the same names once, if any."""
    for index, values in columns.whole_numbers.items():
        if not is_named_like_a_period(columns.name(index)) or np.isnan(values).any():
            continue
        clock = _clock_of(index, columns)
        if clock and rises(clock.times) and is_panel(changes(clock.times), columns):
            return clock
    return None


def _clock_of(index: int, columns: CandidateColumns) -> FileClock | None:
    """Return a period's clock. Beside a year it will start again, so the year belongs to it."""
    whole = columns.whole_numbers
    values = whole[index]
    year = next((i for i in whole if i != index and is_year(whole[i]) and rises(whole[i])), None)
    if year is None or values.max() > _WEEKS:
        count = TimeColumn(columns.name(index), unit="count")
        return FileClock.of(index, TimeReading(count, values))
    if values.max() > _MONTHS and lies_within(values, 0, _WEEKS):
        return joined_clock(columns.table, columns.reading, [], {year: whole[year], index: values})
    return None  # they may be weeks, months or quarters

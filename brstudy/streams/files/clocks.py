"""A file's clock with its times, read from the columns that make it up."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.streams.files.sequences import changes, rises
from brstudy.support.words import listed
from brstudy.tabular.cells import Cells
from brstudy.tabular.clock import Clock
from brstudy.tabular.clock_fitting import TimeReading, month_numbers, time_readings
from brstudy.tabular.fitting import ReadOptions, is_numeric
from brstudy.tabular.numeric_times import are_whole_days
from brstudy.tabular.part_fitting import fit_parts
from brstudy.tabular.raw import RawTable
from brstudy.tabular.times import DAY


@dataclass
class FileClock:
    """A clock with the times that it gives, in the order of the file."""

    clock: Clock
    numbers: dict[int, Array]  # what each of its columns holds, by position
    times: Array
    is_guess: bool = False  # day and month could be swapped without changing the order

    @classmethod
    def of(cls, index: int, found: TimeReading) -> "FileClock":
        return cls(Clock([found.column]), {index: found.times}, found.times)

    @cached_property
    def tells_the_date(self) -> bool:
        return not self.clock.is_count and bool(np.nanmax(np.abs(self.times)) >= 2 * DAY)

    @cached_property
    def has_whole_days(self) -> bool:
        return self.tells_the_date and are_whole_days(self.times)

    @cached_property
    def n_steps(self) -> int:
        return int(np.count_nonzero(changes(self.times)))

    @property
    def written(self) -> Array:
        """A lone count's numbers as the file has them."""
        (numbers,) = self.numbers.values()
        return numbers

    @property
    def restarts(self) -> Array:
        """For each row after the first, whether a lone count starts again there."""
        return changes(self.times - self.written)

    @property
    def starts_again(self) -> bool:
        """Whether its count starts again within the file, so that its times are not as written."""
        return bool(self.clock.cycle) and not np.array_equal(self.times, self.written)

    @property
    def title(self) -> str:
        return listed(self.clock.names)

    def extends(self, other: "FileClock") -> bool:
        """Tell whether it has all the other's columns, and more."""
        return self.numbers.keys() > other.numbers.keys()


def named_clock(table: RawTable, named: dict[int, Cells], reading: ReadOptions) -> FileClock:
    """Build the clock from the columns that `dataset.time` names.

    They may be dates, times of day, and numbers that are parts of these.
    """
    singles = []
    parts = {}
    for index, cells in named.items():
        months = None if len(named) == 1 or is_numeric(cells, reading) else month_numbers(cells)
        if months is not None:
            parts[index] = months
            continue
        with table.locating(cells):
            single = likeliest_clock(index, time_readings(cells, reading))
        if np.isnan(single.times).all():
            raise UserError(f"The time column '{cells.name}' is empty.")
        if single.clock.is_count and len(named) > 1:
            parts[index] = single.times
        else:
            singles.append(single)

    dates = [single for single in singles if single.tells_the_date]
    if len(named) > 1 and (len(singles) - len(dates) > 1 or len(dates) > 1):
        names = listed(single.title for single in singles)
        raise UserError(f"dataset.time: {names} do not add up to one time. Name only one of them.")
    if len(named) > 1 and dates and not dates[0].has_whole_days:
        raise UserError(
            f"dataset.time: '{dates[0].title}' has its own times of day. Name it alone."
        )
    return joined_clock(table, reading, singles, parts)


def joined_clock(
    table: RawTable, reading: ReadOptions, singles: list[FileClock], parts: dict[int, Array]
) -> FileClock:
    """Add up columns of dates or times (`singles`) and of their `parts` to one clock."""
    numbers = {index: times for single in singles for index, times in single.numbers.items()}
    numbers |= parts
    by_name = {table.names[index]: values for index, values in parts.items()}
    follow_a_date = any(single.tells_the_date for single in singles)
    clock = Clock(
        [column for single in singles for column in single.clock.times],
        fit_parts(by_name, reading, follow_a_date),
    )
    times = clock.total({table.names[index]: values for index, values in numbers.items()})
    return FileClock(clock, numbers, times, any(single.is_guess for single in singles))


def likeliest_clock(index: int, readings: list[TimeReading]) -> FileClock:
    """Return the clock of the likeliest way to read the dates.

    A reading that is in order is preferred, then one whose year does not come first, then one at an
    even pace, and then the one that spans the least time.
    """
    if len(readings) == 1:
        return FileClock.of(index, readings[0])
    likely = [each for each in readings if rises(each.times) or rises(each.times[::-1])]
    likely = likely or readings
    likely = [each for each in likely if each.column.order != "ymd"] or likely
    best = min(likely, key=lambda each: _unevenness_and_span(each.times))
    return replace(FileClock.of(index, best), is_guess=len(likely) > 1)


def _unevenness_and_span(times: Array) -> tuple[bool, float]:
    """Return whether the times come at an uneven pace, and how long they span.

    With day and month swapped, the first of each month becomes twelve days of each January.
    """
    steps = np.diff(np.unique(times[~np.isnan(times)]))
    is_uneven = bool(len(steps) and steps.max() > 20 * np.median(steps))
    return is_uneven, float(steps.sum())

"""Notices a file that runs entity after entity: all of one shop's days, then all of the next's.

Such a file has a column that rises and starts again, and one or two columns whose value changes
just there and never comes back.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from brstudy.schema import Array
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.clocks import FileClock
from brstudy.streams.files.panels import lists_each_once
from brstudy.streams.files.sequences import changes, groups_share_labels
from brstudy.tabular.clock_fitting import month_numbers
from brstudy.tabular.ids import (
    FEWEST_STEPS,
    is_named_like_a_count,
    is_named_like_a_period,
    is_named_like_an_id,
)
from brstudy.tabular.part_fitting import is_year, lies_within

_N_LOOKED_AT = 500  # so many first rows are enough to rule most columns out
_MOST_TRIED = 10  # at most so many columns are tried as the clock, and so many as the entity
_FEW_YEARS = 5
_BRIEF = 20  # rows from one restart to the next
_MOST_PER_TIME = 1440  # rows; a column that is constant for longer is a sort key, and no clock
_MOST_NAMED_PARTS = 13  # so few periods may be the parts of a year, which start again anyway
# How many values the parts of a calendar have. They start again in a file that is in order too.
_WITHIN_A_YEAR = {4, 12, 52, 53, 365, 366}
_WITHIN_A_MONTH = {7, 24, 28, 29, 30, 31, 48, 60, 96, 144, 288, 1440}


@dataclass
class Restart:
    """A clock that starts again with each entity. Its columns are given by their position."""

    clock: list[int]
    entity: list[int]  # empty if each file is an entity
    row: int  # the first row in which the clock starts again


def first_restart(columns: CandidateColumns) -> Restart | None:
    """Find a restart in a file without dates, in which any column of numbers may be the time."""
    rising = [i for i, values in columns.numbers.items() if _runs_one_way(values[:_N_LOOKED_AT])]
    for index in rising[:_MOST_TRIED]:
        values = columns.numbers[index]
        restart = find_restart(values, [index], columns) or _restart_by_file(index, columns)
        if restart is None or _is_in_time_order(restart, columns):
            continue
        if is_year(values):
            weeks = [i for i in rising if i != index and lies_within(columns.numbers[i], 0, 366)]
            return Restart([index, *weeks[:1]], restart.entity, restart.row)
        years = [i for i in restart.entity if i in columns.numbers and is_year(columns.numbers[i])]
        others = [i for i in restart.entity if i not in years]
        if others or not years:
            return Restart([*years, index], others, restart.row)
    return None


def restart_of_text(columns: CandidateColumns) -> Restart | None:
    """Find periods such as "FY12 Q1", which have no order, but come once for each entity."""
    texts = {i: cells for i, cells in columns.cells.items() if i not in columns.numbers}
    entities = [
        index
        for index in (*texts, *columns.whole_numbers)
        if not is_named_like_a_count(columns.name(index))
    ]
    for index, periods in texts.items():
        if not is_named_like_a_period(periods.name) or periods.n_distinct <= _MOST_NAMED_PARTS:
            continue
        for entity in entities:
            is_new = changes(columns.cells[entity].codes)
            if is_new.any() and lists_each_once(is_new, periods.codes):
                return Restart([index], [entity], int(np.argmax(is_new)) + 1)
    return None


def restart_of_cycle(clock: FileClock, columns: CandidateColumns) -> Restart | None:
    """Find an entity that changes only where a count starts again, and never comes back.

    Each entity may have several years. A few numbers that do so may as well describe the years.
    """
    for index, is_new in changing_with_cycle(clock, columns).items():
        cells = columns.cells[index]
        n_runs = np.count_nonzero(is_new) + 1
        is_a_name = index not in columns.numbers or is_named_like_an_id(cells.name)
        is_an_entity = (is_a_name or n_runs > _FEW_YEARS) and not is_named_like_a_count(cells.name)
        if is_an_entity and n_runs == cells.n_distinct:
            return Restart(list(clock.numbers), [index], int(np.argmax(is_new)) + 1)
    return None


def changing_with_cycle(clock: FileClock, columns: CandidateColumns) -> dict[int, Array]:
    """Return the changes of the columns that change mostly where the count starts again."""
    others = (index for index in columns.cells if index not in clock.numbers)
    keys = _changing_at(clock.restarts, others, columns)
    return {index: changes(values) for index, values in keys.items()}


def find_restart(times: Array, clock: Collection[int], columns: CandidateColumns) -> Restart | None:
    """Find the entity with which the `times` of the columns `clock` start again, if there is one.

    The times may rise or fall.
    """
    steps = np.diff(times)
    # Forward is the way that most steps go.
    is_forward, is_back = sorted([steps > 0, steps < 0], key=np.count_nonzero, reverse=True)
    n_forward, n_back = np.count_nonzero(is_forward), np.count_nonzero(is_back)
    if n_back == 0 or n_forward < max(1.9 * n_back, FEWEST_STEPS, len(times) / _MOST_PER_TIME):
        return None

    keys = _changing_at(is_back, (i for i in columns.cells if i not in clock), columns)
    for entity in (*combinations(keys, 1), *combinations(keys, 2)):
        is_new = np.logical_or.reduce([changes(keys[index]) for index in entity])
        firsts = np.concatenate([[0], np.flatnonzero(is_new) + 1])
        n_distinct = len(np.unique([keys[index][firsts] for index in entity], axis=1).T)
        explains_restarts = np.count_nonzero(is_back & is_new) >= 0.9 * n_back
        if explains_restarts and n_distinct >= 0.9 * len(firsts):
            return Restart(list(clock), list(entity), int(np.argmax(is_back & is_new)) + 1)
    return None


def _restart_by_file(index: int, columns: CandidateColumns) -> Restart | None:
    """Find a count that starts again with each file, as where each shop has its own.

    A file for each shop looks like a file for each day, so the count's name must be that of a
    period.
    """
    values = columns.numbers[index]
    restarts = np.flatnonzero(np.diff(values) < 0) + 1
    is_a_calendar = len(np.unique(values)) in _WITHIN_A_YEAR | _WITHIN_A_MONTH
    if is_a_calendar or not is_named_like_a_period(columns.name(index)):
        return None
    are_the_files = len(restarts) > 0 and np.isin(restarts, columns.table.ends).all()
    return Restart([index], [], int(restarts[0])) if are_the_files else None


def _is_in_time_order(restart: Restart, columns: CandidateColumns) -> bool:
    """Tell whether the file is in time order although this column starts again.

    Numbered shops within numbered days look like the reverse, but for their names and labels.
    """
    if not restart.entity:  # `_restart_by_file` has judged it
        return False
    if _is_part_of_a_calendar(restart, columns):
        return True
    is_new = np.diff(columns.numbers[restart.clock[0]]) < 0
    lengths = np.diff(np.flatnonzero(is_new))
    are_brief = len(lengths) >= FEWEST_STEPS and np.median(lengths) < _BRIEF
    if are_brief and lengths.std() > lengths.mean() / 4:
        return True  # the lines of one order after another share no time
    if is_named_like_a_period(columns.name(restart.clock[0])):
        return False
    if all(is_named_like_a_period(columns.name(index)) for index in restart.entity):
        return True
    are_many = int(np.count_nonzero(is_new)) ** 2 > len(is_new)  # more days than shops
    return are_many and groups_share_labels(is_new, columns.labels)


def _runs_one_way(values: Array) -> bool:
    steps = np.diff(values)
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    return bool(more > 0 and more >= 1.9 * fewer)


def _changing_at(
    is_back: Array, indices: Iterable[int], columns: CandidateColumns
) -> dict[int, Array]:
    """Return the columns of names or whole numbers that change mostly where the time goes back."""
    found: dict[int, Array] = {}
    for index in indices:
        if index in columns.numbers and index not in columns.whole_numbers:
            continue
        values = columns.numbers[index] if index in columns.numbers else columns.cells[index].codes
        is_new = changes(values)
        n_changes = np.count_nonzero(is_new)
        # Some entities begin after the one above them has ended.
        if 0 < n_changes <= len(values) / 2.5 and (is_new & is_back).sum() >= 0.4 * n_changes:
            found[index] = values
        if len(found) == _MOST_TRIED:
            break
    return found


def _is_part_of_a_calendar(restart: Restart, columns: CandidateColumns) -> bool:
    """Tell whether the clock could be the hour of a numbered day, or the month of a year."""
    values = columns.numbers[restart.clock[0]]
    values = np.unique(values[~np.isnan(values)])
    outer = [  # the entity's columns, as the longer periods that they would be
        columns.numbers[index] if index in columns.numbers else month_numbers(columns.cells[index])
        for index in restart.entity
    ]
    if any(numbers is None for numbers in outer):
        return False
    are_daytime_hours = values[0] >= 5 and values[-1] <= 24
    if len(values) in _WITHIN_A_MONTH or are_daytime_hours:
        return True
    years = outer[0]
    assert years is not None
    are_few = bool(np.count_nonzero(changes(years)) < _FEW_YEARS)
    are_years = len(outer) == 1 and not np.any(np.diff(years) < 0) and (is_year(years) or are_few)
    return len(values) in _WITHIN_A_YEAR and are_years

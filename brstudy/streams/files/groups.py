"""What the order of the labels shows about a file that has no clock."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from brstudy.errors import UserError
from brstudy.schema import NO_LABEL, Array
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.clocks import FileClock
from brstudy.streams.files.labels import Labels
from brstudy.streams.files.panels import DAYS_OR_MONTHS, divides_a_period, is_panel
from brstudy.streams.files.period_rows import come_in_turn, is_a_periods_name, share_their_period
from brstudy.streams.files.sequences import (
    STEADY,
    always_change_with,
    chance_of_differing,
    changes,
    groups_share_labels,
    labels_change_with,
    steadiness,
)
from brstudy.streams.files.sorted_quantities import was_sorted
from brstudy.tabular.cells import Cells
from brstudy.tabular.ids import FEWEST_STEPS, is_named_like_a_clock, is_named_like_a_period

_N_LOOKED_AT = 500  # so many first rows are enough to rule most columns out
_MOST_CHANGES = 0.75  # the largest share of the rows that may begin a new group
_MOST_NEW_PERIODS = 0.4  # the same for periods; two shuffled ones change with half of the rows
_STRAYS = 0.02  # the share of the rows that may stand outside their label's block
_MOST_BLOCKS = 2  # per class, as where two sorted files were joined


class Groups(NamedTuple):
    names: list[str]  # the columns whose values a group's rows share; none if it is a file
    numbers: Array  # the number of each row's group

    @classmethod
    def of(cls, names: list[str], is_new: Array) -> "Groups":
        return cls(names, np.concatenate([[0.0], np.cumsum(is_new)]))


def refuse_sorted_labels(columns: CandidateColumns) -> None:
    """Refuse a file that is sorted by its label.

    A learner that repeats the last label would be right almost always there, but on no real stream.
    """
    labels = columns.labels
    known = labels.bands[labels.bands != NO_LABEL]
    blocks, sizes = _runs(known)
    is_stray = sizes <= 2
    if sizes[is_stray].sum() <= _STRAYS * len(known):
        known = np.repeat(blocks[~is_stray], sizes[~is_stray])
        blocks, _ = _runs(known)
    n_classes = len(np.unique(blocks))
    if n_classes < 2 or chance_of_differing(known) * len(known) < 10 * len(blocks):
        return
    if labels.is_quantity and not was_sorted(labels.values, columns.numbers.values()):
        return
    is_few = len(blocks) <= _MOST_BLOCKS * n_classes
    if is_few or any(_is_first_key(values, labels.bands) for values in _sort_keys(columns)):
        how = "runs one way" if labels.is_quantity else f"stands in {len(blocks):,} blocks"
        raise UserError(
            f"The file is sorted by its label: '{labels.column.name}' {how}, so "
            "repeating the last label would beat every learner. Put the rows in time order, or "
            "name their time with dataset.time=COLUMN. If they really came in this order, set "
            "dataset.order=file."
        )


def find_groups(columns: CandidateColumns) -> Groups | None:
    """Find groups of rows that belong together, as those of one day do."""
    found, unnamed = [], []
    for names, values, is_new in _groupings(columns):
        moves = _how_groups_move(values, is_new)
        share_labels = moves and _share_labels(is_new, moves == "count", columns.labels)
        is_a_period = moves == "count" or any(map(is_named_like_a_period, names))
        belong_together = share_labels or (is_a_period and is_panel(is_new, columns))
        if belong_together or _are_periods_of_a_quantity(names, values, is_new, columns):
            found.append((names, is_new))
        elif moves == "time" and is_panel(is_new, columns):
            unnamed.append((names, is_new))  # it may as well be a shop that lists its departments
    found = found or unnamed
    if not found:
        return None
    # A month's number would qualify too, but the day is what its rows share.
    return Groups.of(*max(found, key=lambda each: np.count_nonzero(each[1])))


def periods_in_words(clock: FileClock, columns: CandidateColumns) -> Groups | None:
    """Return the groups of a count's parts, as the seasons are a year's, if it has any."""
    if not clock.clock.is_count:
        return None
    is_new = changes(clock.times)
    found = []
    for index, cells in columns.cells.items():
        is_named = is_a_periods_name(cells.name) or divides_a_period(cells)
        if index in columns.numbers or not (is_named and come_in_turn(cells.codes)):
            continue
        groups = Groups.of([*clock.clock.names, cells.name], is_new | changes(cells.codes))
        n_pairs = len(pd.MultiIndex.from_arrays([clock.times, cells.codes]).unique())
        each_comes_once = groups.numbers[-1] + 1 == n_pairs
        if each_comes_once and n_pairs > clock.n_steps + 1:
            found.append(groups)
    return max(found, key=lambda groups: groups.numbers[-1], default=None)


def _are_periods_of_a_quantity(
    names: list[str], values: Array, is_new: Array, columns: CandidateColumns
) -> bool:
    """Tell whether the groups are periods that are no clock, and whose rows share their time."""
    is_named = any(is_a_periods_name(name) or is_named_like_a_clock(name) for name in names)
    if not (columns.labels.is_quantity and is_named):
        return False
    is_regular = come_in_turn(values[1:][is_new]) and is_new.mean() < _MOST_NEW_PERIODS
    return is_regular and share_their_period(is_new, columns)


def _share_labels(is_new: Array, is_count: bool, labels: Labels) -> bool:
    """Tell whether a group's rows share their label.

    A count is likely to be a time, so less evidence will do for it.
    """
    test = labels_change_with if is_count else groups_share_labels
    return test(is_new, labels) and not always_change_with(is_new, labels.bands)


def _slowly_changing(columns: CandidateColumns) -> Iterator[tuple[str, Array, Cells | None]]:
    """Yield the name, values and cells of each column that often repeats the row above.

    If there are several files, the number of each row's file counts as such a column.
    """
    for index, cells in columns.cells.items():
        numbers = columns.numbers.get(index)
        first_rows = cells.head(_N_LOOKED_AT).codes if numbers is None else numbers[:_N_LOOKED_AT]
        if changes(first_rows).mean() <= _MOST_CHANGES:
            values = cells.codes if numbers is None else numbers
            yield cells.name, values, cells
    ends = columns.table.ends
    if len(ends) > 1:
        yield "file", np.searchsorted(ends, np.arange(ends[-1]), side="right"), None


def _groupings(columns: CandidateColumns) -> Iterator[tuple[list[str], Array, Array]]:
    """Yield each way to group the rows: names, values, and a mask of the rows that begin one."""
    for name, values, cells in _slowly_changing(columns):
        is_new = changes(values)
        if cells and cells.n_filled < len(cells) / 2:  # merged cells are filled in their first row
            is_new &= cells.with_nulls.is_valid().to_numpy()[1:]
        if is_new.mean() <= _MOST_CHANGES:
            yield [name] if cells else [], values, is_new


def _how_groups_move(values: Array, is_new: Array) -> Literal["count", "time"] | None:
    """Tell whether the groups' values go one way throughout, or otherwise move as a time does."""
    group_values = values[1:][is_new]
    if len(group_values) < FEWEST_STEPS:  # so few steps may go one way by chance
        return None
    n_distinct = len(np.unique(group_values))
    steady = steadiness(np.diff(group_values))
    if steady == 1:
        return "count"
    if n_distinct >= FEWEST_STEPS:
        # A time moves on, whereas a state returns to its earlier values.
        is_like_a_time = steady >= STEADY or n_distinct >= 0.9 * len(group_values)
    else:
        is_like_a_time = _is_cycle(group_values, is_new)
    return "time" if is_like_a_time else None


def _is_cycle(values: Array, is_new: Array) -> bool:
    """Tell whether each value has one successor and lasts about as long, as a weekday does."""
    transitions, counts = np.unique([values[:-1], values[1:]], axis=1, return_counts=True)
    n_distinct = len(np.unique(transitions[0]))
    sizes = np.diff(np.flatnonzero(is_new))
    n_in_turn = np.sort(counts)[-n_distinct:].sum()
    is_regular = n_in_turn >= 0.9 * len(values) and sizes.std() < sizes.mean() / 2
    return n_distinct in DAYS_OR_MONTHS and bool(is_regular)


def _sort_keys(columns: CandidateColumns) -> Iterator[Array]:
    """Yield the columns by which the rows may have been sorted before their label.

    A column of numbers must be named like a period, since another may count the episodes of a
    label, and so only look as if the file were sorted by it.
    """
    for name, values, _ in _slowly_changing(columns):
        if values.dtype.kind != "f" or is_named_like_a_period(name):
            yield values


def _is_first_key(values: Array, labels: Array) -> bool:
    """Tell whether the rows are sorted by these values, and within each of them by the label."""
    is_labelled = labels != NO_LABEL
    values, labels = values[is_labelled], labels[is_labelled]
    is_new = changes(values)
    n_groups = np.count_nonzero(is_new) + 1
    steps = np.diff(labels)
    within = steps[~is_new & (steps != 0)]
    if n_groups > len(np.unique(values)) or len(within) < 0.8 * n_groups:
        return False
    return bool((within > 0).all() or (within < 0).all())


def _runs(labels: Array) -> tuple[Array, Array]:
    """Return the label and the length of each run of equal labels."""
    firsts = np.flatnonzero(np.diff(labels, prepend=NO_LABEL))
    return labels[firsts], np.diff(firsts, append=len(labels))

"""Tells whether the rows of a quantity's period share their time.

The sizes of a panel's shops hide whether a period's labels have something in common. So its rows
share their time unless they are seen to follow each other.
"""

import numpy as np
import pandas as pd

from brstudy.schema import Array
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.clock_parts import hours_within, is_steady_within
from brstudy.streams.files.panels import divides_a_period, is_panel
from brstudy.streams.files.sequences import STEADY, changes, moves_on_within, steadiness
from brstudy.tabular.ids import FEWEST_STEPS, is_named_like_a_period
from brstudy.tabular.part_fitting import is_named_like_a_part


def is_a_periods_name(name: str) -> bool:
    return is_named_like_a_period(name) or is_named_like_a_part(name)


def share_their_period(is_new: Array, columns: CandidateColumns) -> bool:
    """Tell whether the rows share the periods that begin at `is_new`."""
    if is_panel(is_new, columns):
        return True
    if np.count_nonzero(is_new) < FEWEST_STEPS or hours_within(is_new, columns):
        return False
    is_a_series = moves_on_within(is_new, columns.labels.codes)
    is_a_series = is_a_series and not _is_sorted_within(is_new, columns.labels.values)
    return not (is_a_series or _has_shorter_periods(is_new, columns))


def come_in_turn(values: Array) -> bool:
    """Tell whether the values follow each other in a fixed order, as the seasons do."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    steps = np.diff(codes)[changes(codes)]
    return len(steps) > 0 and bool(np.mean(steps % len(distinct) == 1) >= 0.9)


def _is_sorted_within(is_new: Array, labels: Array) -> bool:
    """Tell whether the labels go one way in each period, and back with the next.

    That is so where a week's lines are sorted by their amount, or by shops of rising size.
    """
    steps = np.nan_to_num(np.diff(labels))
    within, between = steps[~is_new], steps[is_new]
    return steadiness(within) >= STEADY and bool(within.sum() * np.median(between) < 0)


def _has_shorter_periods(is_new: Array, columns: CandidateColumns) -> bool:
    """Tell whether another column counts the parts of each period, as the days of a week."""
    for index, cells in columns.cells.items():
        if index in columns.numbers:
            is_a_period, values = is_named_like_a_period(cells.name), columns.numbers[index]
        else:
            is_a_period, values = divides_a_period(cells), cells.codes
        if is_a_period and is_steady_within(values, ~is_new):
            return True
    return False

"""Tells whether the rows of a period stand side by side, as shops do, or follow each other."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from brstudy.schema import NO_LABEL, Array
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.labels import Labels
from brstudy.streams.files.sequences import moves_on_within
from brstudy.tabular.cells import Cells
from brstudy.tabular.ids import is_named_like_a_count, is_named_like_a_period, is_named_like_an_id
from brstudy.tabular.months import is_calendar_name
from brstudy.tabular.values import text_of

DAYS_OR_MONTHS = (5, 6, 7, 12)  # how many make up a week or a year
_N_QUARTERS = 4
_FEWEST_PERIODS = _FEWEST_NAMES = 3
_MOST_PAIRED = 8  # columns


def is_panel(is_new: Array, columns: CandidateColumns) -> bool:
    """Tell whether each group lists the same names once, as a day does its shops."""
    usual_size = _usual_size(is_new)
    if np.count_nonzero(is_new) + 1 < _FEWEST_PERIODS or usual_size < _FEWEST_NAMES:
        return False
    parts = []  # the columns that may name a row together with another, as a shop's departments do
    for index, cells in _possible_names(columns, 2 * usual_size):
        if not lists_each_once(is_new, cells.codes):
            if not is_named_like_a_count(cells.name):
                parts.append(cells.codes.astype(np.int64))
        elif index not in columns.numbers or not _counts_steps(cells, is_new, columns.labels):
            return True
    return any(
        lists_each_once(is_new, first * (second.max() + 1) + second)
        for first, second in combinations(parts[:_MOST_PAIRED], 2)
    )


def lists_each_once(is_new: Array, codes: Array) -> bool:
    """Tell whether a group usually has at least half of all the codes, and hardly any twice."""
    codes, distinct = pd.factorize(codes)
    if not len(distinct) / 2 <= _usual_size(is_new) <= len(distinct):
        return False
    groups = np.concatenate([[0], np.cumsum(is_new)])
    return len(pd.unique(groups * len(distinct) + codes)) >= 0.98 * len(groups)


def divides_a_period(cells: Cells) -> bool:
    """Tell whether the names are the days of a week or the parts of a year, and so in turn."""
    if cells.n_distinct not in (*DAYS_OR_MONTHS, _N_QUARTERS):
        return False
    names = [text_of(value) for value in cells.distinct]
    return is_named_like_a_period(cells.name) or sum(map(is_calendar_name, names)) > len(names) / 2


def _possible_names(columns: CandidateColumns, most: float) -> Iterator[tuple[int, Cells]]:
    for index, cells in columns.cells.items():
        is_number = index in columns.numbers
        if is_number and index not in columns.whole_numbers:
            continue
        if 1 < cells.n_distinct <= most and (is_number or not divides_a_period(cells)):
            yield index, cells


def _usual_size(is_new: Array) -> float:
    return float(np.median(np.diff(np.flatnonzero(is_new), prepend=-1, append=len(is_new))))


def _counts_steps(cells: Cells, is_new: Array, labels: Labels) -> bool:
    """Tell whether numbers count the steps of each group, as hours do, or else stand for shops.

    Classes show by themselves whether a group shares them. A quantity may hide that behind the
    sizes of the shops, so its numbers are steps only if it is a series apart from those sizes.
    """
    if is_named_like_an_id(cells.name):
        return False
    if is_named_like_a_count(cells.name) or not labels.is_quantity:
        return True
    own_ranks = pd.Series(labels.values).groupby(cells.codes).rank(pct=True)
    return moves_on_within(is_new, own_ranks.fillna(NO_LABEL).to_numpy())

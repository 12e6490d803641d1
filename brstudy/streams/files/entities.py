"""Finds whose row it is: the column, or the pair of columns, that names a shop or a machine.

Such columns tell apart the rows that share a time, and their values come again at the next time.
Where no time is shared, they sort the rows into series that are far smoother than the file is.
Neither test reads a label.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from brstudy.schema import GAP_CODE, NO_ENTITY, Array
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.sequences import changes
from brstudy.tabular.clock_fitting import is_dated
from brstudy.tabular.fitting import MAX_INDICATORS
from brstudy.tabular.ids import (
    is_named_like_a_clock,
    is_named_like_a_part_of_a_day,
    is_named_like_a_period,
    is_named_like_an_id,
)

_N_ROWS, _N_TIMES = 10_000, 12  # the first rows are examined: so many, and those of so many times
_MOST_CANDIDATES = 60
_MOST_PAIRED = 8  # candidates
_MOST_SERIES = 12  # columns of numbers that are tried for smoothness
_SHARED_TIMES = 0.05  # so many rows must share their time with the row before
_FEWEST_AVOIDED = 10  # times that chance would have put one value twice into a time
_SMOOTHER = 2.0  # by this factor, an entity's steps are shorter than those from row to row
_PERSISTENT = 2.0  # and by this factor, shorter than the distances between any two of its rows
_FEWEST_STEPS = 100


class FoundEntity(NamedTuple):
    columns: list[int]  # by their position
    reason: str


class _Candidate(NamedTuple):
    columns: list[int]
    codes: Array  # of the examined rows, from 0
    is_name: bool  # it is text, or is named like an id; other numbers may be measurements

    @property
    def rows_per_value(self) -> float:
        return len(self.codes) / (int(self.codes.max()) + 1)


def find_entity(columns: CandidateColumns, rows: Array, times: Array) -> FoundEntity | None:
    """Find the entity, if there is one. `rows` is the order of the stream, and `times` is in it."""
    moments = np.concatenate([[0], np.cumsum(changes(times))])
    n_rows = max(_N_ROWS, int(np.searchsorted(moments, _N_TIMES)))
    rows, moments = rows[:n_rows], moments[:n_rows]
    singles = list(_candidates(columns, rows))
    if moments[-1] + 1 <= (1 - _SHARED_TIMES) * len(rows):
        pairs = (_paired(*pair) for pair in combinations(singles[:_MOST_PAIRED], 2))
        found = _best_within_times(singles, moments) or _best_within_times(list(pairs), moments)
        if found:
            return FoundEntity(found.columns, "tells apart the rows that share a time")
    for candidate in singles[:_MOST_PAIRED]:
        if (name := _smoothed_column(candidate, columns, rows)) is not None:
            return FoundEntity(candidate.columns, f"sorts {name} into series of their own")
    return None


def other_ids(columns: CandidateColumns, entity: Sequence[int]) -> list[int]:
    """Return the numbers that are named like ids, and never change within an entity."""
    named = [i for i in columns.whole_numbers if is_named_like_an_id(columns.name(i))]
    if not (named and entity):
        return []
    entities = _joint_codes([columns.cells[index].codes for index in entity])
    n_entities = entities.max()
    return [
        i for i in named if _joint_codes([entities, columns.cells[i].codes]).max() == n_entities
    ]


def entity_numbers(codes: Sequence[Array]) -> Array:
    """Number each row's entity in the order of their first rows, from its columns' codes."""
    has_entity = np.all([own != GAP_CODE for own in codes], axis=0)
    numbers = np.full(len(has_entity), NO_ENTITY, np.int32)
    numbers[has_entity] = _joint_codes([own[has_entity] for own in codes])
    return numbers


def previous_rows(entities: Array) -> Array:
    """Return each row's previous row of the same entity, or its own number if there is none."""
    order = np.argsort(entities, kind="stable")
    follows = ~changes(entities[order]) & (entities[order[1:]] != NO_ENTITY)
    previous = np.arange(len(entities))
    previous[order[1:][follows]] = order[:-1][follows]
    return previous


def _joint_codes(columns: Sequence[Array]) -> Array:
    codes = np.zeros(len(columns[0]), np.int64)
    for values in columns:
        own, distinct = pd.factorize(values, use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + own)[0]
    return codes


def _candidates(columns: CandidateColumns, rows: Array) -> Iterator[_Candidate]:
    """Yield the columns of names or whole numbers whose values come again, the names first."""
    kinds = {}
    for index, cells in columns.cells.items():
        name = cells.name
        is_id = is_named_like_an_id(name) or index in columns.nominal
        is_time = is_named_like_a_period(name) or is_named_like_a_part_of_a_day(name)
        if index in columns.whole_numbers and not (is_time or is_named_like_a_clock(name)):
            kinds[index] = is_id
        elif index not in columns.quantities and not is_time:
            kinds[index] = True
    for index in sorted(kinds, key=lambda index: not kinds[index])[:_MOST_CANDIDATES]:
        cells = columns.cells[index].take(rows)
        candidate = _Candidate([index], _joint_codes([cells.codes]), kinds[index])
        is_filled = cells.n_filled >= 0.9 * len(cells)
        is_varied = cells.n_distinct > 1 and _recurs(candidate)
        if is_filled and is_varied and not is_dated(cells, columns.reading):
            yield candidate


def _recurs(candidate: _Candidate) -> bool:
    return candidate.rows_per_value >= (2 if candidate.is_name else 5)


def _paired(first: _Candidate, second: _Candidate) -> _Candidate:
    codes = _joint_codes([first.codes, second.codes])
    columns = sorted([*first.columns, *second.columns])
    return _Candidate(columns, codes, first.is_name and second.is_name)


def _best_within_times(candidates: list[_Candidate], moments: Array) -> _Candidate | None:
    """Return the candidate that avoids repeats within a time and comes again most, if any does.

    What chance would give is known from how often a value comes again at the next time.
    """
    sizes = np.bincount(moments).astype(float)
    pairs_within = (sizes * (sizes - 1) / 2).sum()
    pairs_between = max(sizes[:-1] @ sizes[1:], 1)
    scores = {}
    for place, candidate in enumerate(candidates):
        keys = candidate.codes * (len(sizes) + 1) + moments
        distinct, counts = np.unique(keys, return_counts=True)
        n_repeats = (counts * (counts - 1) / 2).sum()
        n_returns = (counts[:-1] * counts[1:])[np.diff(distinct) == 1].sum()
        by_chance = pairs_within * n_returns / pairs_between
        most_repeats = by_chance / (10 if candidate.is_name else 50)
        is_distinct = n_repeats <= min(most_repeats, 0.05 * len(moments))
        if by_chance >= _FEWEST_AVOIDED and is_distinct and _recurs(candidate):
            scores[place] = (candidate.is_name, n_returns - n_repeats)
    return candidates[max(scores, key=scores.__getitem__)] if scores else None


def _smoothed_column(candidate: _Candidate, columns: CandidateColumns, rows: Array) -> str | None:
    """Name a column of numbers that moves in small steps within each value, but not otherwise."""
    codes = candidate.codes
    if not candidate.is_name and codes.max() >= MAX_INDICATORS:
        return None
    previous = previous_rows(codes)
    follows = np.flatnonzero(previous != np.arange(len(rows)))
    shuffled = np.random.default_rng(0).permutation(len(rows))
    any_other = np.empty_like(previous)
    any_other[shuffled] = shuffled[previous_rows(codes[shuffled])]
    if len(follows) < _FEWEST_STEPS:
        return None
    for index in [i for i in columns.numbers if i not in candidate.columns][:_MOST_SERIES]:
        values = columns.numbers[index][rows]
        own, from_row_to_row, within = (
            _typical_distance(values[follows], values[others])
            for others in (previous[follows], follows - 1, any_other[follows])
        )
        if own * _SMOOTHER < from_row_to_row and 0 < own * _PERSISTENT < within:
            return columns.name(index)
    return None


def _typical_distance(values: Array, others: Array) -> float:
    distances = np.abs(values / 2 - others / 2)
    distances = distances[~np.isnan(distances)]
    return float(np.median(distances)) if len(distances) >= _FEWEST_STEPS else np.nan

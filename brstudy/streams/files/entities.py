"""Finds whose row it is: the column, or the pair of columns, that names a shop or a machine.

Such columns tell apart the rows that share a time, and their values come again at the next time.
Failing that, they sort the rows into series that are far smoother than the file is, or are named
like ids and keep coming. No test reads a class, but a quantity is one of those series.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from brstudy.schema import GAP_CODE, NO_ENTITY, Array
from brstudy.streams.files.candidates import CandidateColumns
from brstudy.streams.files.sequences import changes, previous_rows
from brstudy.tabular import ids
from brstudy.tabular.clock_fitting import is_dated
from brstudy.tabular.fitting import MAX_INDICATORS
from brstudy.tabular.times import DAY, HOUR

_N_ROWS, _N_TIMES = 10_000, 12  # the first rows are examined: so many, and those of so many times
_MOST_CANDIDATES = 60
_MOST_TRIED = 8  # candidates, in the tests that cost more
_MOST_SERIES = 12  # columns of numbers that are tried for smoothness
_SHARED_TIMES = 0.05  # so many rows must share their time with the row before
_FEWEST_AVOIDED = 10  # times that chance would have put one value twice into a time
_SMOOTHER = 2.0  # so much shorter are an entity's steps than those between other rows
_FEWEST_STEPS = 100
_FEWEST_IDS = 10  # values; an id with fewer is rather a kind of row than its owner


class FoundEntity(NamedTuple):
    columns: list[int]  # by their position
    reason: str


class _Candidate(NamedTuple):
    columns: list[int]
    codes: Array  # of the examined rows, from 0, or NO_ENTITY for a gap
    is_id: bool  # by its name, or by the user's word
    is_name: bool  # it is an id or text; other numbers may be measurements

    @property
    def n_values(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def recurs(self) -> bool:
        n_filled = int(np.count_nonzero(self.codes != NO_ENTITY))
        return 1 < self.n_values <= n_filled / (2 if self.is_name else 5)


def find_entity(columns: CandidateColumns, rows: Array, times: Array) -> FoundEntity | None:
    """Find the entity, if there is one. `rows` is the order of the stream, and `times` is in it."""
    n_rows = max(_N_ROWS, int(np.searchsorted(np.cumsum(changes(times)), _N_TIMES)))
    rows, times = rows[:n_rows], times[:n_rows]
    singles = [each for each in _candidates(columns, rows) if not _follows_the_clock(each, times)]
    if not singles:
        return None
    pairs = [_paired(*pair) for pair in combinations(singles[:_MOST_TRIED], 2)]
    for is_new, which in ((changes(times), "share a"), (_pauses(times), "come at about one")):
        for candidates in (singles, pairs):
            if found := _telling_apart(candidates, is_new):
                best = _likeliest(found, columns, rows)
                return FoundEntity(best.columns, f"tells apart the rows that {which} time")
    for candidate in singles[:_MOST_TRIED]:
        if (name := _smoothed_column(candidate, columns, rows)) is not None:
            return FoundEntity(candidate.columns, f"sorts {name} into series of their own")
    if named := [each for each in singles if each.is_id and each.n_values >= _FEWEST_IDS]:
        finest = max(named, key=lambda each: each.n_values)
        return FoundEntity(finest.columns, "is an id that keeps coming")
    return None


def other_ids(columns: CandidateColumns, entity: Sequence[int]) -> list[int]:
    """Return the numbers that are named like ids, and have no more values than the entity."""
    named = [i for i in columns.whole_numbers if ids.is_named_like_an_id(columns.name(i))]
    if not (named and entity):
        return []
    n_entities = _joint_codes([columns.cells[index].codes for index in entity]).max() + 1
    return [index for index in named if columns.cells[index].n_distinct <= n_entities]


def entity_numbers(codes: Sequence[Array]) -> Array:
    """Number each row's entity in the order of their first rows, from its columns' codes."""
    return _numbered(codes, np.all([own != GAP_CODE for own in codes], axis=0))


def _numbered(columns: Sequence[Array], is_filled: Array) -> Array:
    numbers = np.full(len(is_filled), NO_ENTITY, np.int32)
    numbers[is_filled] = _joint_codes([values[is_filled] for values in columns])
    return numbers


def _joint_codes(columns: Sequence[Array]) -> Array:
    codes = np.zeros(len(columns[0]), np.int64)
    for values in columns:
        own, distinct = pd.factorize(values, use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + own)[0]
    return codes


def _candidates(columns: CandidateColumns, rows: Array) -> Iterator[_Candidate]:
    """Yield the columns of names or whole numbers whose values come again, the ids first."""
    kinds = {}
    for index, cells in columns.cells.items():
        is_id = ids.is_named_like_an_id(cells.name) or index in columns.nominal
        if index not in columns.quantities:
            kinds[index] = (is_id, True)
        elif index in columns.whole_numbers and (
            is_id or not ids.is_named_like_a_count(cells.name)
        ):
            kinds[index] = (is_id, is_id)
    for index in sorted(kinds, key=kinds.__getitem__, reverse=True)[:_MOST_CANDIDATES]:
        cells = columns.cells[index].take(rows)
        if index in columns.numbers:
            is_filled = ~np.isnan(columns.numbers[index][rows])
        else:
            is_filled = ~cells.with_nulls.is_null(nan_is_null=True).to_numpy()
        candidate = _Candidate([index], _numbered([cells.codes], is_filled), *kinds[index])
        if is_filled.mean() >= 0.5 and candidate.recurs and not is_dated(cells, columns.reading):
            yield candidate


def _follows_the_clock(candidate: _Candidate, times: Array) -> bool:
    """Tell whether the hour or the weekday decides the candidate's value, as it does a shift's."""
    if candidate.is_id or candidate.n_values > 24:
        return False
    parts = (times // HOUR % 24, times // DAY % 7)
    return any(_joint_codes([p, candidate.codes]).max() == _joint_codes([p]).max() for p in parts)


def _paired(first: _Candidate, second: _Candidate) -> _Candidate:
    is_filled = (first.codes != NO_ENTITY) & (second.codes != NO_ENTITY)
    return _Candidate(
        columns=sorted([*first.columns, *second.columns]),
        codes=_numbered([first.codes, second.codes], is_filled),
        is_id=first.is_id and second.is_id,
        is_name=first.is_name and second.is_name,
    )


def _pauses(times: Array) -> Array:
    """Mark the long steps between rows, such as those between two rounds of readings."""
    steps = np.abs(np.nan_to_num(np.diff(times)))
    rising = np.sort(steps)
    typical = rising[np.searchsorted(np.cumsum(rising), rising.sum() / 2)]  # by the time it takes
    return steps > typical / 2


def _telling_apart(candidates: list[_Candidate], is_new_time: Array) -> list[_Candidate]:
    """Return the candidates that avoid repeats within a time, those that come again most first.

    What chance would give is known from how often a value comes again at the next time.
    """
    if is_new_time.mean() > 1 - _SHARED_TIMES:
        return []
    all_moments = np.concatenate([[0], np.cumsum(is_new_time)])
    merits = {}
    for place, candidate in enumerate(candidates):
        is_filled = candidate.codes != NO_ENTITY
        moments = all_moments[is_filled]
        sizes = np.bincount(moments).astype(float)
        keys = candidate.codes[is_filled].astype(np.int64) * (len(sizes) + 1) + moments
        distinct, counts = np.unique(keys, return_counts=True)
        n_returns = (counts[:-1] * counts[1:])[np.diff(distinct) == 1].sum()
        by_chance = _n_pairs(sizes) * n_returns / max(sizes[:-1] @ sizes[1:], 1)
        most_repeats = min(by_chance / (3 if candidate.is_name else 50), len(moments) / 4)
        if by_chance >= _FEWEST_AVOIDED and _n_pairs(counts) <= most_repeats and candidate.recurs:
            merits[place] = n_returns - 2 * _n_pairs(counts)
    return [candidates[place] for place in sorted(merits, key=merits.__getitem__, reverse=True)]


def _n_pairs(sizes: Array) -> float:
    return float((sizes * (sizes - 1) / 2).sum())


def _likeliest(found: list[_Candidate], columns: CandidateColumns, rows: Array) -> _Candidate:
    """Prefer the candidate that gives smooth series, then an id, and then a name."""
    if len(found) == 1:
        return found[0]

    def merit(candidate: _Candidate) -> tuple[bool, ...]:
        is_smooth = _smoothed_column(candidate, columns, rows) is not None
        return is_smooth, candidate.is_id, candidate.is_name

    return max(found[:_MOST_TRIED], key=merit)


def _smoothed_column(candidate: _Candidate, columns: CandidateColumns, rows: Array) -> str | None:
    """Name a column of numbers that moves in small steps within each value, but not otherwise."""
    codes = candidate.codes
    if not candidate.is_name and candidate.n_values > MAX_INDICATORS:
        return None
    previous = previous_rows(codes)
    follows = np.flatnonzero(previous != np.arange(len(rows)))
    shuffled = np.random.default_rng(0).permutation(len(rows))
    any_other = np.empty_like(previous)
    any_other[shuffled] = shuffled[previous_rows(codes[shuffled])]
    indices = [i for i in columns.numbers if i not in candidate.columns][:_MOST_SERIES]
    series = {columns.name(index): columns.numbers[index] for index in indices}
    if columns.labels.is_quantity and candidate.is_name:
        series[columns.labels.column.name] = columns.labels.values
    for name, all_values in series.items():
        values = all_values[rows]
        own, from_row_to_row, within = (
            _typical_distance(values[follows], values[others])
            for others in (previous[follows], follows - 1, any_other[follows])
        )
        if 0 < own * _SMOOTHER < min(from_row_to_row, within):
            return name
    return None


def _typical_distance(values: Array, others: Array) -> float:
    distances = np.abs(values / 2 - others / 2)
    distances = distances[~np.isnan(distances)]
    return float(np.median(distances)) if len(distances) >= _FEWEST_STEPS else 0.0

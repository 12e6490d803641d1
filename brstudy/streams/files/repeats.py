"""Finds rows that are copies of earlier ones, as after a join or where two exports overlap.

A learner that has seen a row's twin knows its label. Rows also repeat honestly where few different
ones are possible, so a repeat is a copy only if chance does not explain it. Then either the rows
are too varied to meet by chance, or a long stretch of them comes again in the same order.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brstudy.schema import Array
from brstudy.streams.files.sequences import NOISE, chance_of_differing, changes

NO_TWIN = -1
_MIX = np.uint64(0x9E3779B97F4A7C15)
_N_SAMPLED = 2000  # rows, for the chance that two are equal
_FIRST_COLUMNS = 6  # of most files tell all rows apart
_SHORTEST_STRETCH = 32
_SMALL_POOL = 0.25  # of the rows are different ones, if they are drawn from a few again and again
_LIKELIER = 1000  # times, by their values, at which the rows that repeat are of a kind that does
_FEWEST_IN_PART = 3  # columns
_FEW = 0.01  # of the rows
_MOST_STATES = 10
_COMMON = 20  # times the usual number of copies, at which a row is a state such as "switched off"


@dataclass(frozen=True)
class Repeats:
    twins: Array  # per row: the earlier row that it is a copy of, or NO_TWIN
    n_honest: int = 0  # other rows that equal an earlier one

    @property
    def is_copy(self) -> Array:
        return self.twins != NO_TWIN

    def one_of_each(self, labels: Array) -> Array:
        """The rows to keep: the first of each kind, unless that would sort the rows by their label.

        It would where a class was oversampled and the file then shuffled. Any copy is kept then.
        """
        firsts = np.flatnonzero(~self.is_copy)
        kinds = np.where(self.is_copy, self.twins, np.arange(len(labels)))
        shuffled = np.random.default_rng(0).permutation(len(labels))
        drawn = np.sort(shuffled[np.unique(kinds[shuffled], return_index=True)[1]])
        is_sorted = _sortedness(labels[firsts]) > NOISE >= _sortedness(labels[drawn])
        return drawn if is_sorted and len(drawn) == len(firsts) else firsts


def find_repeats(columns: Sequence[Array], times: Array | None, labels: Array) -> Repeats:
    """`columns` are the features. An id that differs does not make a row a new one."""
    twins = np.full(len(labels), NO_TWIN)
    if not columns or _are_distinct(_keys(columns[:_FIRST_COLUMNS])):
        return Repeats(twins)
    rows = _Rows(columns, _keys(columns), labels)
    if times is None:
        twins = rows.copies()
        return Repeats(twins, _n_repeats(rows.twins) - _n_repeats(twins))

    timed = _Rows([*columns, times], _mixed(rows.keys, times), labels)
    twins = timed.copies()
    n_honest = _n_repeats(timed.twins) - _n_repeats(twins)
    return Repeats(np.where(twins == NO_TWIN, rows.copies_at_other_times(), twins), n_honest)


def with_partial_copies(
    found: Repeats, numbers: Sequence[Array], n_others: int, labels: Array
) -> Repeats:
    """Also rows that differ only in what a join or an export added: names, or an outer number."""
    if len(numbers) < _FEWEST_IN_PART or _are_distinct(_keys(numbers[1:-1][:_FIRST_COLUMNS])):
        return found
    for part in (numbers, numbers[:-1], numbers[1:]):
        if len(part) < max(_FEWEST_IN_PART, (len(numbers) + n_others) / 2):
            continue
        if changes(np.sort(keys := _keys(part))).mean() < 1 - _FEW:
            twins = _Rows(part, keys, labels).copies_at_other_times()
            if _n_repeats(twins) > 2 * _n_repeats(found.twins):
                return Repeats(twins)
    return found


def whole_row_copies(columns: Sequence[Array]) -> Array:
    """Per row, whether it equals an earlier one, by chance or not."""
    return _first_equal(_keys(columns)) != NO_TWIN


class _Rows:
    def __init__(self, columns: Sequence[Array], keys: Array, labels: Array) -> None:
        self.columns, self.keys, self.labels = columns, keys, labels
        self.alike = _first_equal(keys)  # in their features
        self.twins = self.alike  # and in their labels too
        if (self.alike != NO_TWIN).any():
            self.twins = _first_equal(_mixed(keys, labels))

    def copies(self) -> Array:
        if (self.twins == NO_TWIN).all():
            return self.twins
        twins = self._without_common_rows()
        if self._are_beyond_chance(twins):
            if self._share_in_place(twins) >= 0.5:
                return twins
            is_drawn = np.mean(self.twins == NO_TWIN) < _SMALL_POOL
            if not (is_drawn or self._are_the_likely_rows(twins) or self._have_near_twins(twins)):
                return twins
        return self._repeated_stretches()

    def copies_at_other_times(self) -> Array:
        """A customer may come back unchanged, and a sensor may stand still along with its label."""
        twins = self._without_common_rows()
        if self._are_beyond_chance(twins) and self._share_in_place(twins) >= 0.5:
            originals = self.labels[twins == NO_TWIN]
            is_sticky = changes(originals).mean() < chance_of_differing(self.labels) / 3
            if not is_sticky:
                return twins
            return np.where(np.r_[True, changes(self.keys)], twins, NO_TWIN)
        return np.full(len(twins), NO_TWIN)

    def _without_common_rows(self) -> Array:
        firsts = np.where(self.twins == NO_TWIN, np.arange(len(self.twins)), self.twins)
        counts = np.bincount(firsts)
        repeated = counts[counts > 1]
        usual = np.median(repeated) if len(repeated) > _MOST_STATES else 1
        is_common = counts > _COMMON * usual
        return np.where(is_common[firsts], NO_TWIN, self.twins)

    def _are_beyond_chance(self, twins: Array) -> bool:
        n_repeats = _n_repeats(twins)
        if n_repeats == 0 or not self._agree(self.alike):
            return False
        n_pairs = len(twins) ** 2 / 2
        return n_repeats > 5 * n_pairs * self._chance_of_meeting()

    def _agree(self, alike: Array) -> bool:
        """Copies have their twin's label, whereas rows that meet by chance often have another."""
        rows = np.flatnonzero(alike != NO_TWIN)
        differing = np.mean(self.labels[rows] != self.labels[alike[rows]])
        return bool(differing <= chance_of_differing(self.labels) / 10)

    def _chance_of_meeting(self) -> float:
        """That two rows are equal, were the columns independent, or else their two halves."""
        sample = np.random.default_rng(0).choice(
            len(self.keys), min(len(self.keys), _N_SAMPLED), False
        )
        by_column = math.prod(_share_of_equal_pairs(column[sample]) for column in self.columns)
        originals = sample[self.alike[sample] == NO_TWIN]
        sampled = [column[originals] for column in self.columns]
        middle = len(sampled) // 2
        if middle == 0:
            return by_column
        halves = (_keys(sampled[:middle]), _keys(sampled[middle:]))
        return max(by_column, math.prod(map(_share_of_equal_pairs, halves)))

    def _are_the_likely_rows(self, twins: Array) -> bool:
        """Rows made of usual values meet more often than the rest. An export copies any row."""
        originals = np.flatnonzero(self.twins == NO_TWIN)
        log_chances = np.zeros(len(originals))
        for column in self.columns:
            codes, _ = pd.factorize(column[originals], use_na_sentinel=False)
            log_chances += np.log(np.bincount(codes))[codes]
        repeated = log_chances[np.isin(originals, twins)]
        noise = 3 * log_chances.std() / math.sqrt(len(repeated))
        return bool(repeated.mean() - log_chances.mean() > max(math.log(_LIKELIER), noise))

    def _have_near_twins(self, twins: Array) -> bool:
        """Where rows meet by chance, many others differ in one column only, whichever it is."""
        originals = [column[self.alike == NO_TWIN] for column in self.columns]
        if len(originals) < _FEWEST_IN_PART:
            return False
        n_repeated = len(np.unique(twins[twins != NO_TWIN]))
        return all(
            _n_repeats(_first_equal(_keys(originals[:i] + originals[i + 1 :]))) > n_repeated / 3
            for i in range(min(len(originals), _FIRST_COLUMNS))
        )

    def _share_in_place(self, twins: Array) -> float:
        """Of the repeats, those that follow their twin or carry on a repeated stretch."""
        rows = np.flatnonzero(twins != NO_TWIN)
        follow_it = self.keys[rows - 1] == self.keys[rows]
        carry_on = self.keys[rows - 1] == self.keys[twins[rows] - 1]
        return float(np.mean(follow_it | carry_on))

    def _repeated_stretches(self) -> Array:
        """A row that stands still counts once, or any two long pauses would be alike."""
        twins = np.full(len(self.keys), NO_TWIN)
        is_first = np.r_[True, changes(self.keys)]
        firsts = np.flatnonzero(is_first)
        if len(firsts) < 2 * _SHORTEST_STRETCH:
            return twins
        stretches, length = self.keys[firsts], 1
        while length < _SHORTEST_STRETCH:
            stretches = _mixed(stretches[:-length], stretches[length:])
            length *= 2
        earlier = _first_equal(stretches)
        starts = np.flatnonzero(earlier != NO_TWIN)
        is_periodic = len(starts) > (1 - _SMALL_POOL) * len(stretches)
        if len(starts) == 0 or is_periodic:
            return twins

        shifts = np.zeros(len(firsts), np.int64)  # per run of equal rows: how far back its twin is
        for offset in range(length):
            shifts[starts + offset] = firsts[starts] - firsts[earlier[starts]]
        shifts = shifts[np.cumsum(is_first) - 1]
        rows = np.flatnonzero(shifts)
        rows = rows[self.keys[rows] == self.keys[rows - shifts[rows]]]
        twins[rows] = rows - shifts[rows]
        if not self._agree(twins):
            return np.full(len(twins), NO_TWIN)
        return np.where(self.labels[twins] == self.labels, twins, NO_TWIN)


def _sortedness(labels: Array) -> float:
    """How far from the middle the rows of some class lie, in standard errors."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    offsets = np.bincount(classes, np.linspace(-0.5, 0.5, len(labels))) / counts
    return float(np.max(np.abs(offsets) * np.sqrt(12 * counts)))


def _n_repeats(twins: Array) -> int:
    return int(np.count_nonzero(twins != NO_TWIN))


def _keys(columns: Sequence[Array]) -> Array:
    """One number per row, which is the same for equal rows and all but never for others."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = _mixed(keys, column)
    return keys


def _mixed(keys: Array, values: Array) -> Array:
    """Numbers count by their bits, which a copy shares with its twin, gaps included."""
    mixed = keys * _MIX
    mixed += values.view(np.uint64) if values.itemsize == 8 else values.astype(np.uint64)
    mixed ^= mixed >> np.uint64(32)
    return mixed


def _are_distinct(keys: Array) -> bool:
    """Where rows repeat at all, they mostly do within the first few."""
    return all(changes(np.sort(part)).all() for part in (keys[: 5 * _N_SAMPLED], keys))


def _first_equal(keys: Array) -> Array:
    """Per row, the first row that has its key, or NO_TWIN if that is the row itself."""
    codes, _ = pd.factorize(keys)  # numbered in the order in which they first appear
    is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return np.where(is_first, NO_TWIN, np.flatnonzero(is_first)[codes])


def _share_of_equal_pairs(values: Array) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return float((counts * (counts - 1)).sum() / max(len(values) * (len(values) - 1), 1))

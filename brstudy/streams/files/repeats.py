"""Finds rows that are copies of earlier ones, as after a join or where two exports overlap.

The earlier row that a copy repeats is its twin. A learner that has seen the twin knows the label.
Rows also repeat by chance where few different ones are possible, so a repeat is a copy only if
chance does not explain it. Then either the rows are too varied to be equal by chance, or a long
stretch of them comes again in the same order.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from brstudy.schema import NO_LABEL, Array
from brstudy.streams.files.sequences import NOISE, chance_of_differing, changes

NO_TWIN = -1
_MIX = np.uint64(0x9E3779B97F4A7C15)
_N_SAMPLED = 2000  # the rows that estimate the chance that two are equal
_FIRST_COLUMNS = 6  # in most files, so many columns tell all rows apart
_SHORTEST_STRETCH = 32
_SMALL_POOL = 0.25  # with a smaller share of distinct rows, a few are drawn again and again
_LIKELIER = 1000  # rows whose values are so many times likelier than usual repeat by chance
_FEWEST_IN_PART = 3  # the fewest columns in which partial copies must agree
_FEW = 0.01  # a smaller share of partial copies among the rows is ignored
_MOST_STATES = 10  # if no more distinct rows than this repeat, all of them may be states
_COMMON = 20  # a row that comes so many times as often as usual is a state, such as "switched off"


@dataclass(frozen=True)
class Repeats:
    twins: Array  # per row: the earlier row that it is a copy of, or NO_TWIN
    n_by_chance: int = 0  # other rows that equal an earlier one

    @property
    def is_copy(self) -> Array:
        return self.twins != NO_TWIN

    def one_of_each(self, labels: Array) -> Array:
        """Return the rows to keep, one of each set of copies.

        That is the first, unless the rows would then be sorted by their label, as where a class was
        oversampled and the file then shuffled. In that case it is drawn at random.
        """
        firsts = np.flatnonzero(~self.is_copy)
        originals = np.where(self.is_copy, self.twins, np.arange(len(labels)))
        shuffled = np.random.default_rng(0).permutation(len(labels))
        _, first_places = np.unique(originals[shuffled], return_index=True)
        drawn = np.sort(shuffled[first_places])
        is_sorted = _sortedness(labels[firsts]) > NOISE >= _sortedness(labels[drawn])
        return drawn if is_sorted and len(drawn) == len(firsts) else firsts


def find_repeats(columns: Sequence[Array], times: Array | None, labels: Array) -> Repeats:
    """Find the copies among the rows.

    `columns` are the features alone, since an id that differs does not make a row a new one.
    """
    twins = np.full(len(labels), NO_TWIN)
    if not columns or _are_distinct(_row_hashes(columns[:_FIRST_COLUMNS])):
        return Repeats(twins)
    rows = _HashedRows(columns, _row_hashes(columns), labels)
    if times is None:
        twins = rows.copies()
        return Repeats(twins, _n_repeats(rows.twins) - _n_repeats(twins))

    timed = _HashedRows([*columns, times], _hashed_with(rows.hashes, times), labels)
    twins = timed.copies()
    n_by_chance = _n_repeats(timed.twins) - _n_repeats(twins)
    # Among the copies that are found already, rows that are equal by chance would pass as more.
    others = np.flatnonzero(twins == NO_TWIN)
    if len(others) < len(twins):
        rows = _HashedRows([each[others] for each in columns], rows.hashes[others], labels[others])
    found = rows.copies_at_other_times()
    twins[others] = np.where(found == NO_TWIN, NO_TWIN, others[found])
    return Repeats(twins, n_by_chance)


def with_partial_copies(
    found: Repeats, numbers: Sequence[Array], n_others: int, labels: Array
) -> Repeats:
    """Also look for rows that differ only in what a join or an export added.

    That may be categories, or the first or the last column of numbers. Such copies replace those in
    `found` if they are more than twice as many.
    """
    if len(numbers) < _FEWEST_IN_PART or _are_distinct(_row_hashes(numbers[1:-1][:_FIRST_COLUMNS])):
        return found
    for part in (numbers, numbers[:-1], numbers[1:]):
        if len(part) < max(_FEWEST_IN_PART, (len(numbers) + n_others) / 2):
            continue
        hashes = _row_hashes(part)
        if changes(np.sort(hashes)).mean() < 1 - _FEW:
            twins = _HashedRows(part, hashes, labels).copies_at_other_times()
            if _n_repeats(twins) > 2 * _n_repeats(found.twins):
                return Repeats(twins)
    return found


def whole_row_copies(columns: Sequence[Array]) -> Array:
    """Tell for each row whether it equals an earlier one, by chance or not."""
    return _first_equal(_row_hashes(columns)) != NO_TWIN


class _HashedRows:
    """Rows with a hash of each, and the tests that tell copies from chance."""

    def __init__(self, columns: Sequence[Array], hashes: Array, labels: Array) -> None:
        self.columns = columns
        self.hashes = hashes
        self.labels = labels
        self.alike = _first_equal(hashes)  # the first earlier row with the same features
        self.twins = self.alike  # the first with the same label too
        if (self.alike != NO_TWIN).any():
            self.twins = _first_equal(_hashed_with(hashes, labels))

    def copies(self) -> Array:
        """Return each row's twin, or NO_TWIN if it is not a copy."""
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
        """Return each row's twin, by a stricter test for rows that differ in time or in a column.

        A customer may come back unchanged, and a sensor may keep its reading along with its label.
        """
        twins = self._without_common_rows()
        if self._are_beyond_chance(twins) and self._share_in_place(twins) >= 0.5:
            originals = self.labels[twins == NO_TWIN]
            is_sticky = changes(originals).mean() < chance_of_differing(self.labels) / 3
            if not is_sticky:
                return twins
            return np.where(np.r_[True, changes(self.hashes)], twins, NO_TWIN)
        return np.full(len(twins), NO_TWIN)

    def _without_common_rows(self) -> Array:
        """Return the twins, except for rows so common that they are a state and no copy."""
        firsts = np.where(self.twins == NO_TWIN, np.arange(len(self.twins)), self.twins)
        counts = np.bincount(firsts)
        repeated = counts[counts > 1]
        usual = np.median(repeated) if len(repeated) > _MOST_STATES else 1
        is_common = counts > _COMMON * usual
        return np.where(is_common[firsts], NO_TWIN, self.twins)

    def _are_beyond_chance(self, twins: Array) -> bool:
        n_repeats = _n_repeats(twins)
        if n_repeats == 0 or not self._labels_agree(self.alike):
            return False
        n_pairs = len(twins) ** 2 / 2
        return n_repeats > 5 * n_pairs * self._chance_of_equal_rows()

    def _labels_agree(self, alike: Array) -> bool:
        """Tell whether the rows nearly always have the label of the row that `alike` gives.

        Copies have their twin's label, whereas rows that are equal by chance often have another.
        """
        is_labelled = self.labels != NO_LABEL
        rows = np.flatnonzero((alike != NO_TWIN) & is_labelled & is_labelled[alike])
        if len(rows) == 0:
            return False
        differing = np.mean(self.labels[rows] != self.labels[alike[rows]])
        return bool(differing <= chance_of_differing(self.labels) / 10)

    def _chance_of_equal_rows(self) -> float:
        """Estimate the chance that two rows are equal.

        It is the greater of two estimates: with independent columns, and with independent left and
        right halves of a row.
        """
        n_rows = len(self.hashes)
        sample = np.random.default_rng(0).choice(n_rows, min(n_rows, _N_SAMPLED), replace=False)
        by_column = math.prod(_share_of_equal_pairs(column[sample]) for column in self.columns)
        originals = sample[self.alike[sample] == NO_TWIN]
        sampled = [column[originals] for column in self.columns]
        middle = len(sampled) // 2
        if middle == 0:
            return by_column
        halves = (_row_hashes(sampled[:middle]), _row_hashes(sampled[middle:]))
        return max(by_column, math.prod(map(_share_of_equal_pairs, halves)))

    def _are_the_likely_rows(self, twins: Array) -> bool:
        """Tell whether the rows that repeat are those made of the most frequent values.

        Such rows are equal by chance more often than the rest, whereas an export copies any row.
        """
        originals = np.flatnonzero(self.twins == NO_TWIN)
        log_chances = np.zeros(len(originals))
        for column in self.columns:
            codes, _ = pd.factorize(column[originals], use_na_sentinel=False)
            log_chances += np.log(np.bincount(codes))[codes]
        repeated = log_chances[np.isin(originals, twins)]
        noise = 3 * log_chances.std() / math.sqrt(len(repeated))
        return bool(repeated.mean() - log_chances.mean() > max(math.log(_LIKELIER), noise))

    def _have_near_twins(self, twins: Array) -> bool:
        """Tell whether many rows differ in one column only, whichever it is.

        So it is where rows are equal by chance.
        """
        originals = [column[self.alike == NO_TWIN] for column in self.columns]
        if len(originals) < _FEWEST_IN_PART:
            return False
        n_repeated = len(np.unique(twins[twins != NO_TWIN]))
        for i in range(min(len(originals), _FIRST_COLUMNS)):
            other_columns = originals[:i] + originals[i + 1 :]
            n_near = _n_repeats(_first_equal(_row_hashes(other_columns)))
            if n_near <= n_repeated / 3:
                return False
        return True

    def _share_in_place(self, twins: Array) -> float:
        """Return the share of the repeats that follow their twin or continue a repeated stretch."""
        rows = np.flatnonzero(twins != NO_TWIN)
        follow_it = self.hashes[rows - 1] == self.hashes[rows]
        carry_on = self.hashes[rows - 1] == self.hashes[twins[rows] - 1]
        return float(np.mean(follow_it | carry_on))

    def _repeated_stretches(self) -> Array:
        """Return the twins of the rows in long stretches that come again in the same order.

        A run of equal rows counts as one, or any two long pauses would be alike.
        """
        twins = np.full(len(self.hashes), NO_TWIN)
        is_first = np.r_[True, changes(self.hashes)]
        firsts = np.flatnonzero(is_first)
        if len(firsts) < 2 * _SHORTEST_STRETCH:
            return twins
        stretches = self.hashes[firsts]  # the hash of the `length` runs that start at each
        length = 1
        while length < _SHORTEST_STRETCH:
            stretches = _hashed_with(stretches[:-length], stretches[length:])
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
        rows = rows[self.hashes[rows] == self.hashes[rows - shifts[rows]]]
        twins[rows] = rows - shifts[rows]
        if not self._labels_agree(twins):
            return np.full(len(twins), NO_TWIN)
        return np.where(self.labels[twins] == self.labels, twins, NO_TWIN)


def _sortedness(labels: Array) -> float:
    """Return how far from the middle the rows of any class lie at most, in standard errors."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    offsets = np.bincount(classes, np.linspace(-0.5, 0.5, len(labels))) / counts
    return float(np.max(np.abs(offsets) * np.sqrt(12 * counts)))


def _n_repeats(twins: Array) -> int:
    return int(np.count_nonzero(twins != NO_TWIN))


def _row_hashes(columns: Sequence[Array]) -> Array:
    """Return a hash of each row, which is the same for equal rows and almost never for others."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = _hashed_with(hashes, column)
    return hashes


def _hashed_with(hashes: Array, values: Array) -> Array:
    """Mix one more column into the hashes.

    Numbers count by their bits, which a copy shares with its twin, gaps included.
    """
    mixed = hashes * _MIX
    mixed += values.view(np.uint64) if values.itemsize == 8 else values.astype(np.uint64)
    mixed ^= mixed >> np.uint64(32)
    return mixed


def _are_distinct(hashes: Array) -> bool:
    """Tell whether all hashes differ.

    The first rows are tried alone, since rows that repeat at all mostly do so there too.
    """
    return all(changes(np.sort(part)).all() for part in (hashes[: 5 * _N_SAMPLED], hashes))


def _first_equal(hashes: Array) -> Array:
    """Return the first row that has each row's hash, or NO_TWIN if that is the row itself."""
    codes, _ = pd.factorize(hashes)  # numbered in the order in which they first appear
    is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return np.where(is_first, NO_TWIN, np.flatnonzero(is_first)[codes])


def _share_of_equal_pairs(values: Array) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return float((counts * (counts - 1)).sum() / max(len(values) * (len(values) - 1), 1))

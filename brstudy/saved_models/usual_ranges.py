"""What is usual for each column of a table, so that a service can tell when that changes.

Rows depend on their neighbours, so no test for independent samples would do. Instead, a few
statistics are taken of windows of successive rows. A window departs if one of them lies well
outside the range in which it has moved before.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from brstudy.schema import Array

WINDOW, STRIDE = 150, 50  # rows; so a change fills a window within 200
MOST_WINDOWS = 400  # from which the ranges are taken
ODD_SHARE = 0.005  # of these windows at each end, which may have been faults themselves
FEWEST_FILLED = 30  # cells of a window, for any statistic but the gaps
FEWEST_NONZERO = 10  # for the size
ROUNDING = 1e-12  # of a column's deviation; a smaller value is a zero with a rounding error
MOST_CODES = 200_000  # categories of one column that are remembered
MOST_SHARED = 200  # categories of a column whose shares are compared
LEAST_RISE = 0.15  # of a share, to count as a departure
CLIP_DEVIATIONS = 4.0  # beyond a column's usual ends, at which a value counts in a mean
# The size may pass its range by so many of its lengths, but by at least and at most these factors.
SIZE_LENGTHS, SIZE_FACTORS = 0.3, (1.2, 2.0)
# The mean may pass its range by so many of its lengths, plus so many deviations of the column.
MEAN_LENGTHS, MEAN_DEVIATIONS = 0.5, 0.25


class Kind(IntEnum):
    NUMBER = 0
    CATEGORY = 1
    OTHER = 2  # a text's hash or a time, which can only go blank or stick


class Statistic(IntEnum):
    """In the order in which they explain a change. All but two are shares of the window."""

    GAPS = 0
    STUCK = 1  # the share of the filled cells that hold one value
    UNKNOWN = 2  # the share of those that hold a category which was not seen before
    SIZE = 3  # the mean logarithm of the magnitudes that are not zero
    MEAN = 4
    SHARES = 5  # the total variation distance from the categories' usual shares


# A share departs once it has gone so much of the way from its usual high to 1.
_WAYS = {Statistic.GAPS: 0.25, Statistic.STUCK: 0.6, Statistic.UNKNOWN: 0.3, Statistic.SHARES: 0.4}


@dataclass
class UsualRanges:
    """Each array has a column for each of the table's. A table holds floats, and NaN for a gap."""

    kinds: Array
    clips: Array  # the lowest and the highest value that counts in a mean
    deviations: Array
    low: Array  # per statistic; NaN where it was never taken
    high: Array
    shares: dict[int, dict[float, float]]  # by column: each known category, with its share

    @classmethod
    def of(cls, table: Array, kinds: Array) -> "UsualRanges":
        """Find the ranges of a table that has at least `WINDOW` rows."""
        tails = _quantiles(table, 0.01)
        clipped = np.clip(table, *tails)
        deviations = np.sqrt(_means((clipped - _means(clipped)) ** 2))
        clips = tails + np.outer([-CLIP_DEVIATIONS, CLIP_DEVIATIONS], deviations)
        usual = cls(kinds, clips, deviations, np.zeros(0), np.zeros(0), {})
        first_rows = {}
        for column in np.flatnonzero(kinds == Kind.CATEGORY).tolist():
            values = table[:, column]
            codes, firsts, places, counts = np.unique(values, True, True, True)
            first_rows[column] = np.where(np.isnan(values), -1, firsts[places])
            is_code = ~np.isnan(codes)
            shares = counts[is_code] / max(counts[is_code].sum(), 1)
            usual.shares[column] = dict(zip(codes[is_code].tolist(), shares.tolist(), strict=True))

        last = len(table) - WINDOW
        starts = np.linspace(last, 0, min(last // STRIDE + 1, MOST_WINDOWS)).astype(int)
        found = np.array([usual.measure(table[start : start + WINDOW]) for start in starts])
        for statistics, start in zip(found, starts, strict=True):
            for column, firsts in first_rows.items():
                own = firsts[start : start + WINDOW]
                # In the first half, most categories are new only because the table has just begun.
                n_new = np.count_nonzero(own >= max(start, len(table) // 2))
                statistics[Statistic.UNKNOWN, column] = n_new / max(int(np.sum(own >= 0)), 1)
        ends = _quantiles(found.reshape(len(found), -1), ODD_SHARE)
        usual.low, usual.high = ends.reshape(2, *found.shape[1:])
        return usual

    def measure(self, window: Array) -> Array:
        """Return each statistic of each column, or NaN where it does not apply."""
        found = np.full((len(Statistic), len(self.kinds)), np.nan)
        n_filled = np.count_nonzero(~np.isnan(window), axis=0)
        # A value that fills most cells is also the median.
        medians = np.sort(window, axis=0)[n_filled // 2, np.arange(len(n_filled))]
        found[Statistic.STUCK] = (window == medians).sum(axis=0) / np.maximum(n_filled, 1)
        is_number = self.kinds == Kind.NUMBER
        numbers = window[:, is_number]
        is_zero = np.abs(numbers) <= ROUNDING * self.deviations[is_number]
        magnitudes = np.where(is_zero, np.nan, np.abs(numbers))
        found[Statistic.SIZE, is_number] = _means(np.log(magnitudes), FEWEST_NONZERO)
        found[Statistic.MEAN, is_number] = _means(np.clip(numbers, *self.clips[:, is_number]))
        for column, shares in self.shares.items():
            values = window[:, column]
            codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            known = np.array([shares.get(code, -1.0) for code in codes.tolist()])
            own = counts / max(n_filled[column], 1)
            found[Statistic.UNKNOWN, column] = own[known < 0].sum()
            if len(shares) <= MOST_SHARED:
                found[Statistic.SHARES, column] = np.maximum(own - np.maximum(known, 0), 0).sum()
        found[:, n_filled < FEWEST_FILLED] = np.nan
        found[Statistic.GAPS] = 1 - n_filled / len(window)
        return found

    def departs(self, found: Array) -> Array:
        """Tell for each of a window's statistics whether it lies too far outside its range."""
        margins = np.empty_like(found)
        for share, way in _WAYS.items():
            margins[share] = np.maximum(way * (1 - self.high[share]), LEAST_RISE)
        lengths = self.high - self.low
        size_margins = SIZE_LENGTHS * lengths[Statistic.SIZE]
        margins[Statistic.SIZE] = np.clip(size_margins, *np.log(SIZE_FACTORS))
        length = lengths[Statistic.MEAN]
        margins[Statistic.MEAN] = np.where(
            self.deviations > 0, MEAN_LENGTHS * length + MEAN_DEVIATIONS * self.deviations, np.inf
        )
        departs = found > self.high + margins
        both_ways = [Statistic.SIZE, Statistic.MEAN]
        departs[both_ways] |= (found < self.low - margins)[both_ways]
        for share in (Statistic.GAPS, Statistic.STUCK):  # no margin is too small for all the rows
            departs[share] |= (found[share] == 1) & (self.high[share] < 0.95)
        return np.asarray(departs)

    def widen(self, found: Array, rows: Array, columns: Array) -> None:
        """Take a window's statistics and its rows' categories as usual, in the marked columns."""
        self.low[:, columns] = np.fmin(self.low, found)[:, columns]
        self.high[:, columns] = np.fmax(self.high, found)[:, columns]
        for column, shares in self.shares.items():
            if columns[column] and len(shares) < MOST_CODES:
                for code in rows[~np.isnan(rows[:, column]), column].tolist():
                    shares.setdefault(code, 0.0)

    def renew(self, column: int, table: Array) -> None:
        """Take what is usual for one column from these rows. Known categories stay known."""
        new = UsualRanges.of(table[:, [column]], self.kinds[[column]])
        for name in ("clips", "deviations", "low", "high"):
            getattr(self, name)[..., column] = getattr(new, name)[..., 0]
        if column in self.shares:
            self.shares[column] = dict.fromkeys(self.shares[column], 0.0) | new.shares[0]

    def arrays(self) -> dict[str, Array]:
        """Return copies of all that it holds."""
        own = {name: each.copy() for name, each in vars(self).items() if name != "shares"}
        for column, shares in self.shares.items():
            own[f"shares.{column}"] = np.array([list(shares), list(shares.values())], float)
        return own

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "UsualRanges":
        names = ("kinds", "clips", "deviations", "low", "high")
        kinds, clips, deviations, low, high = (arrays[name].copy() for name in names)
        shares = {
            column: dict(zip(*arrays[f"shares.{column}"].tolist(), strict=True))
            for column in np.flatnonzero(kinds == Kind.CATEGORY).tolist()
        }
        return cls(kinds, clips, deviations, low, high, shares)


def _means(table: Array, fewest: int = 1) -> Array:
    """Return each column's mean without its gaps, or NaN if it has too few values."""
    counts = np.count_nonzero(~np.isnan(table), axis=0)
    return np.nansum(table, axis=0) / np.where(counts >= fewest, counts, np.nan)


def _quantiles(table: Array, tail: float) -> Array:
    """Return each column's extremes, without its gaps and this share at each end."""
    last = np.maximum(np.count_nonzero(~np.isnan(table), axis=0) - 1, 0)
    n_left_out = (tail * last).astype(int)
    return np.take_along_axis(np.sort(table, axis=0), np.array([n_left_out, last - n_left_out]), 0)

"""Finds a column that nearly gives a quantity, alone or in a sum with a few others.

Half of the rows fit a line and a curve through a column's values, and the other half score them.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from brstudy.schema import MAX_FOLLOWED, Array
from brstudy.streams.base import Leak
from brstudy.streams.files.leaks import (
    ERRORS_LEFT,
    FINE_BIN,
    MIN_ROWS,
    earlier_rows,
    most_rows,
    scored_half,
    through_the_previous_row,
)
from brstudy.support.words import listed

LEAST_R2 = 0.99
_LEAST_R2_OF_A_SUM = 0.9999  # several columns have more freedom, so their sum must be exact
_MOST_PARTS = 4
_SMALL_PART = 0.003  # of the labels' standard deviation
_WILD = 0.005  # the share of the different labels that is left out at each end


def find_quantity_leaks(
    numbers: Mapping[str, Array], codes: Mapping[str, Array], entities: Array | None, labels: Array
) -> list[Leak]:
    """Return the columns that leak the quantity, with the likeliest first."""
    previous_rows = earlier_rows(len(labels), entities)
    rows = _chosen_rows(labels, most_rows(len(numbers) + len(codes)))
    if len(rows) < MIN_ROWS or np.ptp(labels[rows]) == 0:
        return []
    split = _HoldoutSplit(rows, labels, list(previous_rows.values()))
    errors = {name: split.error_of_numbers(values[rows]) for name, values in numbers.items()}
    errors |= {name: split.error_of_codes(values[rows]) for name, values in codes.items()}
    leaks = {
        name: Leak(name, r2=1 - errors[name])
        for name in sorted(errors, key=errors.__getitem__)
        if errors[name] < split.most_error
    }
    for which, previous_row in previous_rows.items():
        for through, columns in through_the_previous_row(numbers, rows, previous_row, which):
            for name, values in columns.items():
                error = split.error_of_numbers(values, previous_row[rows] != rows)
                if error < split.most_error:
                    leaks.setdefault(name, Leak(name, through=through, r2=1 - error))
    others = {name: values[rows] for name, values in numbers.items() if name not in leaks}
    return [*leaks.values(), *split.parts_of_a_sum(others)]


def _chosen_rows(labels: Array, most: int) -> Array:
    """Return at most so many labelled rows, without the few whose squares would decide alone."""
    rows = np.flatnonzero(~np.isnan(labels))
    if len(rows) > most:
        rows = np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
    low, high = np.quantile(np.unique(labels[rows]), [_WILD, 1 - _WILD])
    return rows[(low <= labels[rows]) & (labels[rows] <= high)]


class _HoldoutSplit:
    """The chosen rows in two halves. An error is a mean square, over the labels' variance."""

    def __init__(self, rows: Array, labels: Array, previous_rows: list[Array]) -> None:
        low, high = labels[rows].min(), labels[rows].max()
        labels = (np.clip(labels, low, high) - low) / (high - low)  # tiny labels have no squares
        labels = (labels - labels[rows].mean()) / labels[rows].std()
        self.labels = labels[rows]
        self.is_scored = scored_half(len(rows)).astype(bool)
        # A level that moves slowly is nearly given by its own past, and by all that follows it.
        self.most_error = 1 - LEAST_R2
        for previous in (each[rows] for each in previous_rows):
            steps = (self.labels - labels[previous])[previous != rows]
            if len(steps := steps[~np.isnan(steps)]):
                self.most_error = min(self.most_error, ERRORS_LEFT * float(np.mean(steps**2)))

    def error_of_codes(self, codes: Array) -> float:
        _, bins = np.unique(codes, return_inverse=True)
        fitted = ~self.is_scored
        means = np.bincount(bins, self.labels * fitted) / np.maximum(np.bincount(bins, fitted), 1)
        return float(np.mean((means[bins] - self.labels)[self.is_scored] ** 2))

    def error_of_numbers(self, values: Array, is_counted: Array | bool = True) -> float:
        """Return the error of the better of a line and a curve. A gap is a value of its own."""
        is_gap = ~np.isfinite(values)
        fitted, scored = ~self.is_scored & is_counted, self.is_scored & is_counted
        x, y = values[fitted & ~is_gap], self.labels[fitted & ~is_gap]
        if len(x) < FINE_BIN or x.min() == x.max() or not scored.any():
            return np.inf
        of_gaps = self.labels[fitted & is_gap]
        at_a_gap = of_gaps.mean() if len(of_gaps) else 0.0
        errors = []
        with np.errstate(over="ignore", invalid="ignore"):  # a wild value gives an infinite error
            for predict in (_line, _curve):
                predictions = np.where(is_gap, at_a_gap, predict(x, y, values))
                errors.append(np.mean((predictions - self.labels)[scored] ** 2))
        return float(np.nan_to_num(errors, nan=np.inf).min())

    def parts_of_a_sum(self, numbers: Mapping[str, Array]) -> Iterator[Leak]:
        """Yield the few columns whose weighted sum is the label, as parts give their total."""
        if not 2 <= len(numbers) <= min(MAX_FOLLOWED, len(self.labels) / FINE_BIN):
            return
        X = np.nan_to_num(np.array(list(numbers.values())).T)  # an empty part adds nothing
        X /= np.maximum(np.abs(X).max(axis=0), np.finfo(float).tiny)
        X -= X.mean(axis=0)
        sizes = np.abs(np.linalg.lstsq(X, self.labels)[0]) * X.std(axis=0)
        parts = [i for i in np.argsort(-sizes)[:_MOST_PARTS] if sizes[i] > _SMALL_PART]
        if len(parts) < 2:
            return
        X = X[:, parts]
        error = float(np.mean((X @ np.linalg.lstsq(X, self.labels)[0] - self.labels) ** 2))
        if error < min(1 - _LEAST_R2_OF_A_SUM, self.most_error):
            names = [list(numbers)[i] for i in parts]
            for name in names:
                others = listed(f"'{other}'" for other in names if other != name)
                yield Leak(name, through=f"a weighted sum with {others}", r2=1 - error)


def _line(x: Array, y: Array, at: Array) -> Array:
    centred = x - x.mean()
    scale = np.abs(centred).max()  # so that no square leaves the range of a float
    centred /= scale
    return np.asarray(y.mean() + (at - x.mean()) / scale * (centred @ y) / (centred @ centred))


def _curve(x: Array, y: Array, at: Array) -> Array:
    """Interpolate between the means of small bins, in which equal values stay together."""
    _, bins = np.unique(np.searchsorted(np.sort(x), x) // FINE_BIN, return_inverse=True)
    sizes = np.bincount(bins)
    return np.asarray(np.interp(at, np.bincount(bins, x) / sizes, np.bincount(bins, y) / sizes))

"""Tells a table that was sorted by a quantity from a series that only rises, as a meter's does.

Sorting leaves two marks. The values thin out towards an end, since few are extreme. And a column
that goes with the quantity seems to trend, while nothing else ties its row to the row before.
"""

from collections.abc import Iterable

import numpy as np

from brstudy.schema import Array
from brstudy.streams.files.sequences import NOISE, steadiness

_ONE_WAY = 0.95  # the share of the steps that go the usual way; the rest are strays or new starts
_N_STRETCHES = 25
_THINNER = 2  # the steps at an end are so many times as long as those of any other stretch
_MOST_TRIED = 50  # columns
_LEAST_TREND = 0.1  # the share of a column's variance that its place in the order explains
_MOST_MEMORY = 0.15  # the correlation of what is left with that of the row before


def was_sorted(labels: Array, columns: Iterable[Array]) -> bool:
    """Tell whether the rows were sorted by their labels, as a whole or in parts."""
    rows = np.flatnonzero(~np.isnan(labels))
    steps = np.diff(labels[rows])
    if steadiness(steps) < _ONE_WAY:
        return False
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
        steps = -steps
    places = _places_in_parts(steps)
    tried = [values[rows] for values in list(columns)[:_MOST_TRIED]]
    return _thins_out(steps, places) or any(_only_trends(values, places) for values in tried)


def _places_in_parts(steps: Array) -> Array:
    """Return how far each row lies within its run of labels that never fall, from 0 to below 1."""
    parts = np.concatenate([[0], np.cumsum(steps < 0)])
    sizes = np.bincount(parts)
    firsts = np.cumsum(sizes) - sizes
    return np.asarray((np.arange(len(parts)) - firsts[parts]) / sizes[parts])


def _thins_out(steps: Array, places: Array) -> bool:
    # The steps beside a fall are left out, since one false reading of a meter makes those long.
    falls = steps < 0
    is_counted = ~(falls | np.roll(falls, 1) | np.roll(falls, -1))
    stretches = (places[:-1][is_counted] * _N_STRETCHES).astype(np.int64)
    sizes = np.bincount(stretches, minlength=_N_STRETCHES)
    means = np.bincount(stretches, steps[is_counted], _N_STRETCHES) / np.maximum(sizes, 1)
    return bool(max(means[0], means[-1]) > _THINNER * means[1:-1].max())


def _only_trends(values: Array, places: Array) -> bool:
    is_filled = ~np.isnan(values)
    values, places = values[is_filled], places[is_filled]
    if len(values) < 2 * _N_STRETCHES or np.ptp(places) == 0:
        return False
    ranks = np.searchsorted(np.sort(values), values).astype(float)  # so no wild value decides
    powers = np.vander(places, 4)
    left = ranks - powers @ np.linalg.lstsq(powers, ranks)[0]
    least_trend = max(_LEAST_TREND, NOISE**2 / len(values))
    has_trend = 1 < left.var() < (1 - least_trend) * ranks.var()
    return bool(has_trend and abs(left[1:] @ left[:-1]) < _MOST_MEMORY * (left @ left))

"""The areas under one class's ROC curve and precision curve, and their jackknife, in one pass.

Each sample becomes a key: the bits of its probability, which sort as the probabilities do, and a
last bit that says whether it has the class. The stretches are sorted apart and then merged.
"""

from typing import NamedTuple

import numpy as np

from brstudy.evaluation.trace import Probabilities
from brstudy.kernels.jit import helper, kernel
from brstudy.schema import Array


class _Counts(NamedTuple):
    """Each array has an entry for all the samples, and then one without each stretch."""

    roc: Array
    precision: Array
    n_true: Array  # above the threshold
    n_false: Array
    tied_true: Array  # at the threshold: in all, and then within each stretch
    tied_false: Array


def areas_of_class(
    probabilities: Probabilities, labels: Array, positive: int, stretches: list[range]
) -> Array:
    """Return a row for each of the two areas. With several stretches, their jackknife follows."""
    first = stretches[0].start
    keys = np.empty(stretches[-1].stop - first, np.uint32)
    probabilities.read_into(keys, positive, first)
    keys <<= 1  # this also drops the sign of a -0.0
    for stretch in stretches:
        own = keys[stretch.start - first : stretch.stop - first]
        own |= labels[stretch.start : stretch.stop] == positive
        own.sort()
    starts = np.array([stretch.start - first for stretch in stretches])
    stops = np.array([stretch.stop - first for stretch in stretches])
    counts = _Counts(*np.zeros((len(_Counts._fields), 1 + len(stretches))))
    n_areas = 1 + len(stretches) if len(stretches) > 1 else 1
    _lower_threshold(keys, starts, stops, counts, n_areas)
    return np.array([counts.roc[:n_areas], counts.precision[:n_areas]])


@kernel
def _lower_threshold(
    keys: Array, starts: Array, stops: Array, counts: _Counts, n_areas: int
) -> None:
    while _take_highest(keys, starts, stops, counts):
        for k in range(n_areas):
            new_true, new_false = counts.tied_true[0], counts.tied_false[0]
            if k > 0:
                new_true -= counts.tied_true[k]
                new_false -= counts.tied_false[k]
            counts.roc[k] += new_false * (counts.n_true[k] + new_true / 2)
            counts.n_true[k] += new_true
            counts.n_false[k] += new_false
            n_flagged = max(counts.n_true[k] + counts.n_false[k], 1)
            counts.precision[k] += new_true * counts.n_true[k] / n_flagged
    for k in range(n_areas):
        counts.roc[k] /= counts.n_true[k] * counts.n_false[k]
        counts.precision[k] /= counts.n_true[k]


@helper
def _take_highest(keys: Array, starts: Array, stops: Array, counts: _Counts) -> bool:
    """Count the samples that tie for the highest probability, and move `stops` below them."""
    highest = -1
    for s in range(len(starts)):
        if stops[s] > starts[s]:
            highest = max(highest, int(keys[stops[s] - 1] >> 1))
    all_true = all_false = 0
    for s in range(len(starts)):
        n_true = n_false = 0
        while stops[s] > starts[s] and int(keys[stops[s] - 1] >> 1) == highest:
            stops[s] -= 1
            if keys[stops[s]] & 1:
                n_true += 1
            else:
                n_false += 1
        counts.tied_true[s + 1], counts.tied_false[s + 1] = n_true, n_false
        all_true += n_true
        all_false += n_false
    counts.tied_true[0], counts.tied_false[0] = all_true, all_false
    return highest >= 0

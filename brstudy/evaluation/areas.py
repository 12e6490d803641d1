"""The areas under one class's ROC curve and precision curve, and their jackknife, in one pass.

Each sample becomes a key: the bits of its probability, which sort as the probabilities do, and a
last bit that says whether it has the class. The stretches are sorted apart and then merged.
"""

from typing import NamedTuple

import numpy as np

from brstudy.evaluation.trace import Outputs
from brstudy.kernels.jit import kernel
from brstudy.schema import Array


class _Counts(NamedTuple):
    """Each array has an entry for all the samples, and then one without each stretch."""

    roc: Array
    precision: Array
    n_true: Array  # above the threshold
    n_false: Array
    tied_true: Array  # at the threshold, within the stretch that is left out
    tied_false: Array


def areas_of_class(
    probabilities: Outputs, labels: Array, positive: int, stretches: list[range]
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
    """Take the samples from the highest probability down, moving each stretch's stop."""
    roc, precision, n_true, n_false, tied_true, tied_false = counts
    n_left = len(keys)
    while n_left > 0:
        highest = 0
        for s in range(len(starts)):
            if stops[s] > starts[s]:
                highest = max(highest, int(keys[stops[s] - 1] >> 1))
        all_true = all_tied = 0
        for s in range(len(starts)):
            stop, own_true = stops[s], 0
            while stop > starts[s] and int(keys[stop - 1] >> 1) == highest:
                stop -= 1
                own_true += int(keys[stop] & 1)
            tied_true[s + 1] = own_true
            tied_false[s + 1] = stops[s] - stop - own_true
            all_true += own_true
            all_tied += stops[s] - stop
            stops[s] = stop
        n_left -= all_tied
        for k in range(n_areas):
            new_true = all_true - tied_true[k]
            new_false = all_tied - all_true - tied_false[k]
            roc[k] += new_false * (n_true[k] + new_true / 2)
            n_true[k] += new_true
            n_false[k] += new_false
            if new_true > 0:
                precision[k] += new_true * n_true[k] / (n_true[k] + n_false[k])
    for k in range(n_areas):
        roc[k] /= n_true[k] * n_false[k]
        precision[k] /= n_true[k]

"""A label's vector form, which is all that the features know of a label.

The entries of a vector add up to 1, so a running sum of vectors holds its own weight. The last
entry is no feature. The `n_features` entries before it are, and their running means are history.
"""

import math
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import faded, softmax
from brstudy.schema import LEAST_PROBABILITY, Array, Classes, Quantity, Target


@compiled
class OneHot(NamedTuple):
    """A class as a one-hot vector. The classes that were added in service share the last entry."""

    vector: Array
    n_features: int
    prior_weight: float = 1.0  # of equal shares, in the overall mean
    own_shrinkage: float = 0.5  # of an entity's or a phase's mean, which say more than a category's

    def write_vector(self, label: int) -> None:
        for c in range(len(self.vector)):
            self.vector[c] = 0.0
        self.vector[min(label, len(self.vector) - 1)] = 1.0

    def link(self, mean: float) -> float:
        """Return an entry's mean on the scale of a linear model's scores: its log odds."""
        share = min(max(mean, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
        return math.log(share / (1 - share))

    def invert_link(self, scores: Array) -> None:
        """Turn a linear model's scores into the mean vector that it expects, in place."""
        softmax(scores)


@compiled
class Amount(NamedTuple):
    """A quantity y as (-y, y, 1). The first two cancel exactly, however large their sums are."""

    vector: Array
    n_features: int
    # Any pull towards the overall mean would swamp an entity that is a hundredth of the usual size.
    prior_weight: float = 1e-30
    own_shrinkage: float = 0.0

    def write_vector(self, label: float) -> None:
        self.vector[0] = -label
        self.vector[1] = label
        self.vector[2] = 1.0

    def link(self, mean: float) -> float:
        return mean

    def invert_link(self, scores: Array) -> None:
        """Leave the scores as they are, which are the means themselves."""


@singledispatch
def vector_form(target: Target) -> Any:
    """Return a compiled tuple that has the fields and the methods of `OneHot`."""
    raise NotImplementedError(f"{target} has no vector form.")


@vector_form.register
def _one_hot(target: Classes) -> OneHot:
    n_features = 1 if target.n_first == 2 else target.n_first  # of two shares, one says it all
    return OneHot(np.zeros(target.n_first + 1), n_features)


@vector_form.register
def _amount(target: Quantity) -> Amount:
    return Amount(np.zeros(3), 1)


def sum_type(form: Any) -> type:
    """Return the type of the sums that are kept by key. Shares need fewer digits than amounts."""
    return np.float64 if isinstance(form, Amount) else np.float32


@helper
def fade_and_add(sums: Array, vector: Array, memory: float) -> None:
    """Add the vector to sums in which older ones weigh less, and all together `memory` at most."""
    for c in range(len(sums)):
        sums[c] = faded(sums[c], memory) + vector[c]


@helper
def weight_of(sums: Array) -> float:
    total = 0.0
    for c in range(len(sums)):
        total += sums[c]
    return total

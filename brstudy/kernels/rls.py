"""Recursive least squares on one-hot targets or a quantity, in an exact block form.

From P = I/ridge and W = 0, the weights equal the ridge fit to all rows seen. Per row z:

    g = Pz / sqrt(1 + zPz);  W += (y - Wz) g / sqrt(1 + zPz);  P -= g gᵀ

P is the costly part, so it is touched once per block: `stage` multiplies the coming rows by the
stored P, each step corrects its product for the gains g since then, and the gains are subtracted
from P together. Blocks are counted from the last reset, however the caller divides its rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from brstudy.errors import UserError
from brstudy.kernels.jit import compiled
from brstudy.kernels.labels import entry_of
from brstudy.kernels.linalg import add_product, add_rows, add_scaled, dot, fill, list_nonzero
from brstudy.kernels.simd import padded_zeros
from brstudy.schema import Array, State

BLOCK = 32
MAX_INPUTS = 10_000  # P then takes 800 MB


@compiled
class RLS(NamedTuple):
    ridge: float
    inverse: Array  # P, before this block's gains
    weights: Array  # (scores, inputs)
    rows: Array  # this block's z
    gains: Array  # g for the rows learnt, zP for those only staged
    negated_gains: Array
    n_learnt: Array  # rows of this block that have been learnt
    n_staged: Array  # rows after those that are staged, but not yet learnt
    slots: Array  # 0, 1, 2, ...
    overlaps: Array  # scratch: a row's product with each earlier gain of the block
    nonzero: Array  # scratch: the positions of a single row's non-zero values
    nonzero_values: Array  # scratch: those values
    query: Array  # scratch: a row that is scored without being staged
    scores: Array  # the outputs for the latest row scored

    def reset(self) -> None:
        for i in range(len(self.inverse)):
            fill(self.inverse[i], 0.0)
            self.inverse[i, i] = 1 / self.ridge
        for c in range(len(self.weights)):
            fill(self.weights[c], 0.0)
        self.n_learnt[0] = 0
        self.n_staged[0] = 0

    def capacity_left(self) -> int:
        """Return how many rows may be staged before the block ends."""
        return BLOCK - self.n_learnt[0]

    def stage(self, n: int) -> None:
        """Prepare the `n` rows that the caller has written to `rows[n_learnt:]`."""
        first = self.n_learnt[0]
        for slot in range(first, first + n):
            fill(self.gains[slot], 0.0)
        products = self.gains[first : first + n]
        rows = self.rows[first : first + n]
        width = len(self.inverse)
        if n == 1:  # half of a hidden layer is zero, so half of P need not be read
            n_terms = list_nonzero(rows[0], width, self.nonzero, self.nonzero_values)
            add_rows(products[0], width, self.inverse, self.nonzero, self.nonzero_values, n_terms)
        else:
            add_product(products, width, rows, self.inverse)
        self.n_staged[0] = n

    def score(self, row: Array) -> None:
        for c in range(len(self.weights)):
            self.scores[c] = dot(self.weights[c], row)

    def learn_staged(self, label: Any) -> None:
        self.learn_weighted(label, 1.0)

    def learn_weighted(self, label: Any, variance: float) -> None:
        """Score the next staged row, then learn it with the weight 1 / `variance`."""
        slot = self.n_learnt[0]
        width = len(self.inverse)
        row = self.rows[slot]
        gain, negated = self.gains[slot], self.negated_gains[slot]
        self.score(row)
        for earlier in range(slot):
            self.overlaps[earlier] = dot(self.gains[earlier], row)
        add_rows(gain, width, self.negated_gains, self.slots, self.overlaps, slot)
        scale = 1 / math.sqrt(variance + dot(gain, row))
        for j in range(width):
            gain[j] *= scale
            negated[j] = -gain[j]
        for c in range(len(self.weights)):
            residual = entry_of(label, c) - self.scores[c]
            add_scaled(self.weights[c], residual * scale, gain)

        self.n_staged[0] -= 1
        self.n_learnt[0] = (slot + 1) % BLOCK
        if slot + 1 == BLOCK:
            add_product(self.inverse, width, self.gains.T, self.negated_gains)

    def state(self) -> State:
        """Return the arrays to save. No row is staged between two calls of a learner."""
        return {
            "inverse": self.inverse,
            "weights": self.weights,
            "gains": self.gains,
            "negated_gains": self.negated_gains,
            "n_learnt": self.n_learnt,
        }


def new_rls(n_inputs: int, n_scores: int, ridge: float) -> RLS:
    if n_inputs > MAX_INPUTS:
        raise UserError(f"A least-squares head takes at most {MAX_INPUTS:,} inputs.")
    inverse = padded_zeros(n_inputs, n_inputs)
    np.fill_diagonal(inverse, 1 / ridge)
    rows, gains, negated_gains = padded_zeros(3, BLOCK, n_inputs)
    return RLS(
        ridge=float(ridge),
        inverse=inverse,
        weights=padded_zeros(n_scores, n_inputs),
        rows=rows,
        gains=gains,
        negated_gains=negated_gains,
        n_learnt=np.zeros(1, np.int64),
        n_staged=np.zeros(1, np.int64),
        slots=np.arange(BLOCK, dtype=np.uint32),
        overlaps=np.zeros(BLOCK),
        nonzero=np.zeros(n_inputs, np.uint32),
        nonzero_values=np.zeros(n_inputs),
        query=padded_zeros(n_inputs),
        scores=np.zeros(n_scores),
    )

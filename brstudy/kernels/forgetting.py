"""Exponential forgetting for recursive least squares, with a penalty that does not fade away.

A row of age a weighs λᵃ. The textbook recursion fades the ridge penalty too, so P grows without
bound along every direction that the rows leave idle. Here the penalty is made whole again before
it has lost half: after n rows it is ridge · λ^(n mod period).

Within a period, new rows gain weight instead of old ones losing it, which leaves P's block form
as it is. At the period's end the lost penalty is learnt as one row per input, and P is rescaled.
"""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import fill
from brstudy.kernels.rls import RLS
from brstudy.schema import Array, State

_NO_CLASS = -1  # all targets are zero


@compiled
class Forgetting(NamedTuple):
    factor: float  # λ
    period: int
    n_faded: Array  # rows since the penalty was whole
    penalty_share: Array  # λ to that power

    def reset(self) -> None:
        self.n_faded[0] = 0
        self.penalty_share[0] = 1.0

    def capacity_left(self) -> int:
        """Return how many rows may be staged before the period ends."""
        return self.period - self.n_faded[0]

    def next_variance(self) -> float:
        """Count one row, and return the variance with which it is to be learnt."""
        self.n_faded[0] += 1
        self.penalty_share[0] *= self.factor
        return self.penalty_share[0]

    def renew_penalty(self, head: RLS) -> None:
        """Restore the penalty that has faded. Call this when `capacity_left` is 0."""
        share = self.penalty_share[0]
        n_inputs = len(head.inverse)
        variance = share / (head.ridge * (1 - share))
        for j in range(n_inputs):
            if head.n_staged[0] == 0:
                n = min(n_inputs - j, head.capacity_left())
                for i in range(n):
                    row = head.rows[head.n_learnt[0] + i]
                    fill(row, 0.0)
                    row[j + i] = 1
                head.stage(n)
            head.learn_weighted(_NO_CLASS, variance)

        growth = 1 / share
        for i in range(n_inputs):
            for j in range(n_inputs):
                head.inverse[i, j] *= growth
        for slot in range(head.n_learnt[0]):
            for j in range(n_inputs):
                head.gains[slot, j] *= math.sqrt(growth)
                head.negated_gains[slot, j] = -head.gains[slot, j]
        self.reset()

    def state(self) -> State:
        if self.factor == 1:
            return {}
        return {"n_faded": self.n_faded, "penalty_share": self.penalty_share}


def new_forgetting(factor: float) -> Forgetting:
    return Forgetting(float(factor), period_of(factor), np.zeros(1, np.int64), np.ones(1))


def period_of(factor: float) -> int:
    """Return the most rows after which a weight is still at least half of what it was."""
    if factor == 1:
        return 2**62
    return max(int(math.log(0.5) / math.log(factor)), 1)

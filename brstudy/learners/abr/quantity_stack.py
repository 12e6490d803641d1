"""ABR's stack for a quantity.

A consensus first weighs the votes by their recent squared errors. Two linear regressions then
correct it, from each vote's distance to it and from its own latest errors. Their weights follow a
slow and a fast Kalman filter, and the answer mixes them with the experts, all as for classes.

Errors are measured against the usual error of a series of this row's size, so that the largest
entities do not decide alone. Labels that are on their way together mostly err together, so the
mixes move more slowly the more of them there are. Two large errors in a row to one side mean that
the level has changed, and the mixes then move faster.
"""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import dot
from brstudy.kernels.simd import padded_zeros
from brstudy.learners.abr.stack import (
    INITIAL_EXPERT_WEIGHT,
    N_REGRESSIONS,
    PROCESS_NOISES,
    kalman_step,
    new_covariances,
    share_out,
)
from brstudy.schema import Array, State

PRIORS = (0.01, 0.1)  # the variance of a weight at the start, and at most
FIRST_MIXING_RATE, MIXING_RATE = 0.1, 0.005
LARGEST_EXPONENT = 30.0  # so that some weight is always left
FEW_WAITING = 20.0  # labels on their way, at which the mixes move half as fast
SIZE_POWER = 0.8  # errors grow a little more slowly than a series' spread
MEMORY = 2000.0  # labels, of the mean squared error and the mean number on their way
RECENT_MEMORY = 16.0  # of the consensus's mean error
FEWEST_LABELS = 3  # votes that were given before so many had come teach nothing
LARGEST_DISTANCE = 20.0  # of a vote from the consensus, in usual errors; so are the next two
LARGEST_RECENT = 4.0
LARGEST_ERROR = 30.0  # as it counts towards the usual error, and in the regressions
FEWEST_ERRORS = 10  # from which the usual one can tell a large one
LARGE_PRODUCT = 4.0  # of two errors in a row, in usual errors; beyond it the mixes move faster
INTERCEPT_INPUT = 0.3

# A memo holds the votes, then the regressions' answers, and then these.
CONSENSUS, ANSWER, SIZE, LATEST, RECENT, USUAL, N_LABELS, N_NOTES = range(8)
N_OWN_INPUTS = 3  # the latest error, the recent errors and a constant
# The running values.
VARIANCE, N_ERRORS, N_WAITING, LATEST_ERROR, RECENT_ERROR, N_LEARNT, N_RUNNING = range(7)


@compiled
class QuantityStack(NamedTuple):
    wandering: float  # a factor on PROCESS_NOISES
    enabled: Array  # per vote, and then per regression
    weights: Array  # (regressions, inputs)
    covariances: Array
    consensus: Array  # the weight of each vote
    mix: Array  # as `enabled`
    running: Array
    label_range: Array  # the lowest and the highest so far
    inputs: Array  # scratch
    steps: Array  # scratch

    def combine_amounts(self, memo: Array, series_size: float) -> float:
        """Return the answer to the votes in `memo`, and note there how it came about."""
        running, notes = self.running, memo[len(self.mix) :]
        size = notes[SIZE] = series_size**SIZE_POWER
        notes[USUAL] = size * math.sqrt(running[VARIANCE])
        notes[LATEST] = size * running[LATEST_ERROR]
        notes[RECENT] = size * running[RECENT_ERROR]
        notes[N_LABELS] = running[N_LEARNT]
        notes[CONSENSUS] = self.weighted_mean(self.consensus, memo)
        self.read_amounts(memo, 1.0)
        lowest, highest = math.inf, -math.inf
        for member in range(len(self.consensus)):
            if self.enabled[member]:
                lowest, highest = min(lowest, memo[member]), max(highest, memo[member])
        for k in range(N_REGRESSIONS):  # after a step, their weights can be far too large
            corrected = notes[CONSENSUS] + dot(self.weights[k], self.inputs)
            corrected = min(max(corrected, lowest - notes[USUAL]), highest + notes[USUAL])
            memo[len(self.consensus) + k] = corrected
        notes[ANSWER] = self.weighted_mean(self.mix, memo)
        return notes[ANSWER]

    def keep_in_range(self, votes: Array, reach: float) -> None:
        """Move these votes to within so many lengths of the range of the labels so far."""
        lowest, highest = self.label_range[0], self.label_range[1]
        if 0 < highest - lowest < math.inf:
            margin = reach * (highest - lowest)
            for member in range(len(votes)):
                votes[member] = min(max(votes[member], lowest - margin), highest + margin)

    def weighted_mean(self, weights: Array, memo: Array) -> float:
        total = 0.0
        for member in range(len(weights)):
            if self.enabled[member]:
                total += weights[member] * memo[member]
        return total

    def read_amounts(self, memo: Array, unit: float) -> None:
        """Write the regressions' `inputs`, in this unit."""
        notes, n_votes = memo[len(self.mix) :], len(self.consensus)
        reach = LARGEST_DISTANCE * notes[USUAL]
        for member in range(n_votes):
            if self.enabled[member]:
                distance = min(max(memo[member] - notes[CONSENSUS], -reach), reach)
                self.inputs[member] = distance / unit
        self.inputs[n_votes] = notes[LATEST] / unit
        self.inputs[n_votes + 1] = notes[RECENT] / unit
        self.inputs[n_votes + 2] = INTERCEPT_INPUT * notes[USUAL] / unit

    def learn_amount(self, memo: Array, label: float) -> None:
        notes = memo[len(self.mix) :]
        self.running[N_LEARNT] += 1
        self.label_range[0] = min(self.label_range[0], label)
        self.label_range[1] = max(self.label_range[1], label)
        if notes[N_LABELS] < FEWEST_LABELS:
            return
        self.follow_errors(notes, label)
        usual = notes[SIZE] * math.sqrt(self.running[VARIANCE])
        if usual == 0:
            return

        self.read_amounts(memo, usual)
        for k in range(N_REGRESSIONS):
            error = (label - notes[CONSENSUS]) / usual - dot(self.weights[k], self.inputs)
            weight = min(LARGEST_ERROR / abs(error), 1.0)  # as in Huber's loss
            noise = self.wandering * PROCESS_NOISES[k]
            regression = self.weights[k], self.covariances[k], self.steps
            kalman_step(regression, self.inputs, weight * error, weight, PRIORS[k], noise)
        self.reweigh(memo, label, usual)

    def reweigh(self, memo: Array, label: float, usual: float) -> None:
        """Move both mixes. A spike counts in full, since it does so in the RMSE."""
        rate = self.mixing_rate(memo[len(self.mix) :], usual)
        least = math.inf
        for member in range(len(self.mix)):
            if self.enabled[member]:
                least = min(least, ((memo[member] - label) / usual) ** 2)
        for member in range(len(self.mix)):
            if self.enabled[member]:
                regret = ((memo[member] - label) / usual) ** 2 - least
                kept = math.exp(-min(rate * regret, LARGEST_EXPONENT))
                self.mix[member] *= kept
                if member < len(self.consensus):
                    self.consensus[member] *= kept
        share_out(self.mix, self.enabled)
        share_out(self.consensus, self.enabled)

    def mixing_rate(self, notes: Array, usual: float) -> float:
        running = self.running
        rate = max(FIRST_MIXING_RATE / math.sqrt(running[N_LEARNT]), MIXING_RATE)
        rate /= 1 + running[N_WAITING] / FEW_WAITING
        product = notes[SIZE] * running[LATEST_ERROR] * notes[LATEST] / usual**2
        return rate * (1 + max(product - LARGE_PRODUCT, 0.0) / (1 + running[N_WAITING]))

    def follow_errors(self, notes: Array, label: float) -> None:
        running = self.running
        memory = running[N_ERRORS] = min(running[N_ERRORS] + 1, MEMORY)
        n_waiting = running[N_LEARNT] - 1 - notes[N_LABELS]
        running[N_WAITING] += (n_waiting - running[N_WAITING]) / memory
        square = ((label - notes[ANSWER]) / notes[SIZE]) ** 2
        if memory > FEWEST_ERRORS and running[VARIANCE] > 0:
            square = min(square, LARGEST_ERROR**2 * running[VARIANCE])
        running[VARIANCE] += (square - running[VARIANCE]) / memory
        reach = LARGEST_RECENT * math.sqrt(running[VARIANCE])
        running[LATEST_ERROR] = min(max((label - notes[CONSENSUS]) / notes[SIZE], -reach), reach)
        running[RECENT_ERROR] += (running[LATEST_ERROR] - running[RECENT_ERROR]) / RECENT_MEMORY

    def state(self) -> State:
        regressions = {"weights": self.weights, "covariances": self.covariances}
        mixes = {"consensus": self.consensus, "mix": self.mix}
        return regressions | mixes | {"running": self.running, "label_range": self.label_range}


def new_quantity_stack(weights: Array, noise_factor: float) -> QuantityStack:
    """Return a stack that starts as this weighted mean of the votes. A weight of 0 disables one."""
    n_inputs = len(weights) + N_OWN_INPUTS
    mix = np.concatenate([INITIAL_EXPERT_WEIGHT * weights, np.ones(N_REGRESSIONS)])
    return QuantityStack(
        wandering=float(noise_factor),
        enabled=mix > 0,
        weights=padded_zeros(N_REGRESSIONS, n_inputs),
        covariances=new_covariances(n_inputs, PRIORS),
        consensus=weights / weights.sum(),
        mix=mix / mix.sum(),
        running=np.zeros(N_RUNNING),
        label_range=np.array([np.inf, -np.inf]),
        inputs=padded_zeros(n_inputs),
        steps=padded_zeros(n_inputs),
    )

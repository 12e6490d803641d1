"""Whom ABR believes.

Two logistic regressions read every expert's vote v and its logarithm:

    p = softmax(Σ a_e v_e + b_e log(v_e + ε))

Their weights follow an extended Kalman filter, a slow one and a fast one. ABR's answer mixes those
two and the experts themselves, by their recent Brier scores, so it stays close to its best member.
All of it learns from votes as they were cast: with late labels, fresh votes would flatter the
experts that lean on the latest labels.
"""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import add_scaled, dot, fill, softmax
from brstudy.kernels.simd import padded_zeros
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, State

EPSILON = 0.01
PRIORS = (0.003, 0.03)  # the variance of a weight at the start, and at most
WANDERINGS = (1e-8, 1e-5)  # what each label adds to it
N_REGRESSIONS = len(PRIORS)
MIXING_RATE = 0.05
SHARE = 1e-4  # of the mix, spread evenly after each label, so that the lead can change
EXPERTS_HANDICAP = 0.1  # an expert's first weight in the mix, against a regression's


@compiled
class Stack(NamedTuple):
    """`votes` has a row per expert, and then one per regression."""

    wandering: float  # a factor on WANDERINGS
    enabled: Array  # per row of `votes`
    weights: Array  # (regressions, 2 × experts)
    covariances: Array
    mix: Array  # per row of `votes`
    inputs: Array  # scratch from here on: (classes, 2 × experts)
    shares: Array
    slopes: Array
    steps: Array

    def weigh_steps(self, steps: Steps, memos: Array, scores: Array) -> None:
        """The votes are the memos' first rows."""
        for step in range(len(steps.asks)):
            row, label = steps.asks[step], steps.tells[step]
            if row != NONE:
                self.combine(memos[steps.ask_slots[row], : len(self.mix)], scores[row])
            if label != NONE:
                self.reweigh(memos[steps.tell_slots[label], : len(self.mix)], steps.labels[label])

    def combine(self, votes: Array, out: Array) -> None:
        """Fills in the regressions' rows of `votes`, and leaves the answer in `out`."""
        self.read_votes(votes)
        for k in range(N_REGRESSIONS):
            self.regress(k)
            for c in range(len(out)):
                votes[len(votes) - N_REGRESSIONS + k, c] = self.shares[c]
        fill(out, 0.0)
        mass = 0.0
        for member in range(len(votes)):
            for c in range(len(out)):
                out[c] += self.mix[member] * votes[member, c]
                mass += self.mix[member] * votes[member, c]
        for c in range(len(out)):
            out[c] /= mass

    def reweigh(self, votes: Array, label: int) -> None:
        self.read_votes(votes)
        for k in range(N_REGRESSIONS):
            self.filter_label(k, label)

        mass, n_enabled = 0.0, 0
        for member in range(len(votes)):
            squares = 0.0
            for c in range(votes.shape[1]):
                squares += (votes[member, c] - (c == label)) ** 2
            self.mix[member] *= math.exp(-MIXING_RATE * squares)
            mass, n_enabled = mass + self.mix[member], n_enabled + self.enabled[member]
        for member in range(len(votes)):
            if self.enabled[member]:
                self.mix[member] = (1 - SHARE) * self.mix[member] / mass + SHARE / n_enabled

    def read_votes(self, votes: Array) -> None:
        n_experts = len(votes) - N_REGRESSIONS
        for expert in range(n_experts):
            if self.enabled[expert]:
                for c in range(votes.shape[1]):
                    self.inputs[c, expert] = votes[expert, c]
                    self.inputs[c, n_experts + expert] = math.log(votes[expert, c] + EPSILON)

    def regress(self, k: int) -> None:
        for c in range(len(self.shares)):
            self.shares[c] = dot(self.weights[k], self.inputs[c])
        softmax(self.shares)

    def filter_label(self, k: int, label: int) -> None:
        """A Newton step on the log loss, with its curvature along the gradient alone."""
        covariance, slopes, steps = self.covariances[k], self.slopes, self.steps
        self.regress(k)
        fill(slopes, 0.0)
        for c in range(len(self.shares)):
            add_scaled(slopes, self.shares[c] - (c == label), self.inputs[c])
        for i in range(len(covariance)):
            steps[i] = dot(covariance[i], slopes)
        odds = max(self.shares[label] / max(1 - self.shares[label], 1e-4), 0.1)
        damping = 1 + odds * dot(steps, slopes)
        add_scaled(self.weights[k], -1 / damping, steps)

        scale = math.sqrt(odds / damping)
        for i in range(len(covariance)):
            steps[i] *= scale  # the same factor on both sides keeps the covariance symmetric
        for i in range(len(covariance)):
            add_scaled(covariance[i], -steps[i], steps)
            if covariance[i, i] < PRIORS[k]:
                covariance[i, i] += self.wandering * WANDERINGS[k]

    def state(self) -> State:
        return {"weights": self.weights, "covariances": self.covariances, "mix": self.mix}


def new_stack(enabled: Array, n_classes: int, wandering: float) -> Stack:
    """It starts by trusting all experts alike."""
    n_inputs = 2 * len(enabled)
    weights = padded_zeros(N_REGRESSIONS, n_inputs)
    weights[:, :n_inputs] = np.concatenate([2.5 * enabled, 0.5 * enabled]) / enabled.sum()
    covariances = padded_zeros(N_REGRESSIONS, n_inputs, n_inputs)
    for covariance, prior in zip(covariances, PRIORS, strict=True):
        np.fill_diagonal(covariance, prior)
    mix = np.concatenate([EXPERTS_HANDICAP * enabled, np.ones(N_REGRESSIONS)])
    return Stack(
        wandering=float(wandering),
        enabled=mix > 0,
        weights=weights,
        covariances=covariances,
        mix=mix / mix.sum(),
        inputs=padded_zeros(n_classes, n_inputs),
        shares=np.zeros(n_classes),
        slopes=padded_zeros(n_inputs),
        steps=padded_zeros(n_inputs),
    )

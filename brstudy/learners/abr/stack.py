"""ABR's stack, which combines the experts' votes.

Two logistic regressions read every expert's vote v and its logarithm:

    p = softmax(Σ a_e v_e + b_e log(v_e + ε))

Their weights follow an extended Kalman filter, a slow one and a fast one. ABR's answer mixes those
two and the experts themselves, by their recent Brier scores, so it stays close to its best member.
All of it learns from the votes given at the time of the prediction: with late labels, fresh votes
would flatter the experts that rely on the latest labels. Votes that were given before any label had
come teach nothing: after a long wait, an expert's lucky first guess would otherwise rule as long.
"""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import add_scaled, argmax, dot, fill, softmax
from brstudy.kernels.rounding import round_votes
from brstudy.kernels.simd import padded_zeros
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, State

EPSILON = 0.01
PRIORS = (0.003, 0.03)  # the variance of a weight at the start, and at most
PROCESS_NOISES = (1e-8, 1e-5)  # what each label adds to that variance
N_REGRESSIONS = len(PRIORS)
MIXING_RATE = 0.05
# This share of the mix is spread evenly after each label, so that the lead can change.
FIXED_SHARE = 1e-4
INITIAL_EXPERT_WEIGHT = 0.1  # an expert's first weight in the mix, against a regression's


@compiled
class Stack(NamedTuple):
    """The two regressions and the final mix.

    The `votes` that its methods take have a row per expert, and then one per regression.
    """

    wandering: float  # a factor on PROCESS_NOISES
    enabled: Array  # per row of `votes`
    weights: Array  # (regressions, 2 × experts)
    covariances: Array
    mix: Array  # per row of `votes`
    has_labels: Array  # whether any has come
    inputs: Array  # scratch from here on: (classes, 2 × experts)
    shares: Array
    slopes: Array
    steps: Array

    def weigh_steps(self, steps: Steps, memos: Array, scores: Array) -> None:
        """Take the steps, reading the votes from the first rows of the memos."""
        for step in range(len(steps.asks)):
            row, label = steps.asks[step], steps.tells[step]
            if row != NONE:
                votes = memos[steps.ask_slots[row], : len(self.mix)]
                self.combine(votes, scores[row])
                round_votes(votes)
                if not self.has_labels[0]:
                    fill(votes[-1], 0.0)  # this marks the votes as blind guesses
            if label != NONE:
                votes = memos[steps.tell_slots[label], : len(self.mix)]
                self.has_labels[0] = True
                if votes[-1, argmax(votes[-1])] > 0:
                    self.update_stack(votes, steps.labels[label])

    def combine(self, votes: Array, out: Array) -> None:
        """Fill in the regressions' rows of `votes`, and write the mix of all rows into `out`."""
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

    def update_stack(self, votes: Array, label: int) -> None:
        """Learn a label: update both regressions, and then the weights of the mix."""
        self.read_votes(votes)
        for k in range(N_REGRESSIONS):
            self.kalman_update(k, label)

        for member in range(len(votes)):
            squares = 0.0
            for c in range(votes.shape[1]):
                squares += (votes[member, c] - (c == label)) ** 2
            self.mix[member] *= math.exp(-MIXING_RATE * squares)
        share_out(self.mix, self.enabled)

    def read_votes(self, votes: Array) -> None:
        n_experts = len(votes) - N_REGRESSIONS
        for expert in range(n_experts):
            if self.enabled[expert]:
                for c in range(votes.shape[1]):
                    self.inputs[c, expert] = votes[expert, c]
                    self.inputs[c, n_experts + expert] = math.log(votes[expert, c] + EPSILON)

    def regress(self, k: int) -> None:
        """Write the class probabilities of regression `k` into `shares`."""
        for c in range(len(self.shares)):
            self.shares[c] = dot(self.weights[k], self.inputs[c])
        softmax(self.shares)

    def kalman_update(self, k: int, label: int) -> None:
        """Take a Newton step on the log loss, with its curvature along the gradient alone."""
        slopes = self.slopes
        self.regress(k)
        fill(slopes, 0.0)
        for c in range(len(self.shares)):
            add_scaled(slopes, self.shares[c] - (c == label), self.inputs[c])
        odds = max(self.shares[label] / max(1 - self.shares[label], 1e-4), 0.1)
        regression = self.weights[k], self.covariances[k], self.steps
        kalman_step(regression, slopes, -1.0, odds, PRIORS[k], self.wandering * PROCESS_NOISES[k])

    def state(self) -> State:
        regressions = {"weights": self.weights, "covariances": self.covariances}
        return regressions | {"mix": self.mix, "has_labels": self.has_labels}


@helper
def kalman_step(
    regression: tuple[Array, Array, Array],
    direction: Array,
    pull: float,
    curvature: float,
    prior: float,
    noise: float,
) -> None:
    """Update a regression's weights and covariance; its third array is scratch.

    Along `direction`, the loss falls with the slope `pull` and has the second derivative
    `curvature`. Each variance then grows by `noise`, up to `prior`.
    """
    weights, covariance, steps = regression
    for i in range(len(covariance)):
        steps[i] = dot(covariance[i], direction)
    damping = 1 + curvature * dot(steps, direction)
    add_scaled(weights, pull / damping, steps)

    scale = math.sqrt(curvature / damping)
    for i in range(len(covariance)):
        steps[i] *= scale  # the same factor on both sides keeps the covariance symmetric
    for i in range(len(covariance)):
        add_scaled(covariance[i], -steps[i], steps)
        if covariance[i, i] < prior:
            covariance[i, i] += noise


@helper
def share_out(mix: Array, enabled: Array) -> None:
    """Make a mix's weights add up to 1, with the fixed share spread over the enabled members."""
    mass = 0.0
    n_enabled = 0
    for member in range(len(mix)):
        mass += mix[member]
        if enabled[member]:
            n_enabled += 1
    for member in range(len(mix)):
        if enabled[member]:
            kept = (1 - FIXED_SHARE) * mix[member] / mass
            mix[member] = kept + FIXED_SHARE / n_enabled


def new_covariances(n_inputs: int, priors: tuple[float, ...]) -> Array:
    covariances = padded_zeros(N_REGRESSIONS, n_inputs, n_inputs)
    for covariance, prior in zip(covariances, priors, strict=True):
        np.fill_diagonal(covariance, prior)
    return covariances


def new_stack(enabled: Array, n_classes: int, noise_factor: float) -> Stack:
    """Return a stack that gives all enabled experts the same weight."""
    n_inputs = 2 * len(enabled)
    weights = padded_zeros(N_REGRESSIONS, n_inputs)
    weights[:, :n_inputs] = np.concatenate([2.5 * enabled, 0.5 * enabled]) / enabled.sum()
    mix = np.concatenate([INITIAL_EXPERT_WEIGHT * enabled, np.ones(N_REGRESSIONS)])
    return Stack(
        wandering=float(noise_factor),
        enabled=mix > 0,
        weights=weights,
        covariances=new_covariances(n_inputs, PRIORS),
        mix=mix / mix.sum(),
        has_labels=np.zeros(1, bool),
        inputs=padded_zeros(n_classes, n_inputs),
        shares=np.zeros(n_classes),
        slopes=padded_zeros(n_inputs),
        steps=padded_zeros(n_inputs),
    )

"""Draws the rows and features that the next tree is fitted to, and writes them into its grower."""

from typing import Any, NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import copy, fill
from brstudy.learners.abr.trees.grower import COUNT, CURVATURE, N_GRADIENTS, Grower
from brstudy.learners.abr.trees.window import SlidingWindow
from brstudy.schema import Array, Schema, State

MIN_STEP = 1.25  # at least one row in five is left out, so that trees differ
FEWEST_ROWS = 1000
EASY_SHARE = 0.05  # so many of the rows that the forest gets right are kept, with a higher weight
CREDIT_KEPT = 0.98  # the share of a feature's credit that passes from one tree to the next


@compiled
class Subsampler(NamedTuple):
    half_age: float  # the age at which a row is drawn half as often as the newest
    row_share: float  # of the rows beyond the first few, at most
    is_quantity: bool
    random: Array  # the state of its random number generator
    credit: Array  # per feature: its recent gains
    gradients: Array  # scratch from here on; per drawn row
    weights: Array
    is_taken: Array  # per feature
    energies: Array  # per class: its squared gradients, summed and times a random factor
    lanes: Array  # the classes whose gradients shape the tree

    def draw_features(self, chosen: Array) -> None:
        """Fill `chosen` with the features that the next tree may split on.

        If not all fit, half are the best of a few by their credit, and half are random.
        """
        n = len(self.credit)
        for j in range(n):
            self.credit[j] *= CREDIT_KEPT
            self.is_taken[j] = False
        for k in range(len(chosen)):
            j = k if n == len(chosen) else int(_uniform(self.random) * n)
            is_first_half = 2 * k < len(chosen)
            if n > len(chosen) and is_first_half:
                for _ in range(3 * n // len(chosen)):
                    other = int(_uniform(self.random) * n)
                    is_better = self.is_taken[j] or self.credit[other] > self.credit[j]
                    if is_better and not self.is_taken[other]:
                        j = other
            while self.is_taken[j]:
                j = (j + 1) % n
            chosen[k] = j
            self.is_taken[j] = True

    def draw_rows(self, window: SlidingWindow, margins: Array, n: int, grower: Grower) -> int:
        """Draw from the window's `n` rows, favouring new and hard ones, and return how many."""
        newest = (window.n_stored[0] - 1) % len(window.labels)
        step = max(n / (len(self.weights) - 1), MIN_STEP)
        if self.row_share < 1:
            step = max(step, n / (FEWEST_ROWS + self.row_share * n))
        count = 0
        reach = 0.0  # the age at which the next stride starts
        while count < len(self.weights):
            stride = step * (1 + reach / self.half_age)
            age = int(reach + _uniform(self.random) * stride)
            reach += stride
            if age >= n:
                break
            place = newest - age  # below 0 it counts from the end
            label = window.labels[place]
            chance = _write_gradient(
                margins[place], window.mean_label, label, self.gradients[count]
            )
            if _uniform(self.random) < chance:
                self.weights[count] = 1 / chance
                _copy_chosen(grower.bins[count], window.bins[place], grower.features)
                count += 1
        return count

    def fill_statistics(self, n_rows: int, statistics: Array) -> int:
        """Write each drawn row's octet into `statistics`, and return the number of its gradients.

        Of many classes, it takes a few with large errors.
        """
        n_classes = len(self.energies)
        n_lanes = 1 if n_classes == 2 else min(n_classes, N_GRADIENTS)
        fill(self.energies, 0.0)
        if n_classes > N_GRADIENTS:
            for row in range(n_rows):
                for c in range(n_classes):
                    self.energies[c] += self.gradients[row, c] ** 2
            for c in range(n_classes):
                self.energies[c] *= _uniform(self.random)
        for lane in range(n_lanes):
            best = 0
            for c in range(n_classes):
                if self.energies[c] > self.energies[best]:
                    best = c
            self.lanes[lane] = best
            self.energies[best] = -1  # so that it is not taken again

        for row in range(n_rows):
            octet = statistics[row]
            weight = self.weights[row]
            curvature = 0.0
            for lane in range(n_lanes):
                gradient = self.gradients[row, self.lanes[lane]]
                octet[lane] = weight * gradient
                curvature += self.curvature_at(gradient)
            octet[COUNT] = 1
            octet[CURVATURE] = weight * curvature / n_lanes
        return n_lanes

    def curvature_at(self, gradient: float) -> float:
        """Return the loss's second derivative where its first is this."""
        return 1.0 if self.is_quantity else abs(gradient) * (1 - abs(gradient))

    def state(self) -> State:
        return {"random": self.random, "credit": self.credit}


def new_sampler(
    n_rows: int, n_features: int, schema: Schema, half_age: float, row_share: float, seed: int
) -> Subsampler:
    n_classes = schema.n_scores
    return Subsampler(
        half_age=float(half_age),
        row_share=float(row_share),
        is_quantity=schema.is_quantity,
        random=np.array([seed], np.uint64),
        credit=np.zeros(n_features),
        gradients=np.zeros((n_rows, n_classes), np.float32),
        weights=np.zeros(n_rows, np.float32),
        is_taken=np.zeros(n_features, bool),
        energies=np.zeros(n_classes),
        lanes=np.zeros(N_GRADIENTS, np.int64),
    )


@helper
def _copy_chosen(out: Array, bins: Array, features: Array) -> None:
    if len(features) == len(bins):  # all of them, in order
        copy(out, bins, len(bins))
        return
    for f in range(len(features)):
        out[f] = bins[np.uint64(features[f])]


@helper
def _write_gradient(margins: Array, mean_label: Array, label: Any, out: Array) -> float:
    """Write the gradient of a row's loss, and return the chance with which to keep the row."""
    if isinstance(label, float):
        out[0] = mean_label[0] + margins[0] - label
        return 1.0
    else:
        _rough_softmax(margins, out)
        chance = min(EASY_SHARE + 3 * (1 - out[label]), 1.0)
        out[label] -= 1
        return chance


@helper
def _rough_softmax(margins: Array, out: Array) -> None:
    """Compute a softmax with exp(x) ≈ (1 + x/256)²⁵⁶: much faster, and enough for a gradient."""
    top = margins[0]
    for c in range(len(out)):
        top = max(top, margins[c])
    mass = np.float32(0)
    for c in range(len(out)):
        power = np.float32(1) + max(margins[c] - top, np.float32(-30)) * np.float32(1 / 256)
        for _ in range(8):
            power *= power
        out[c] = power
        mass += power
    for c in range(len(out)):
        out[c] /= mass


@helper
def _uniform(state: Array) -> float:
    """Draw from [0, 1) by Knuth's linear congruential generator: kernels cannot hold NumPy's."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(state[0] >> np.uint64(11)) / 2.0**53

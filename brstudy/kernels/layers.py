"""A stack of ReLU layers under per-sample gradient descent.

Weights are stored as (inputs, outputs). About half of a layer's inputs are zero, so the forward
pass lists the others, and both passes touch only their rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import add_product, add_rows, add_scaled, copy, fill, list_nonzero
from brstudy.kernels.simd import fma, lanes, load, padded_zeros, store, total, zero
from brstudy.schema import Array, State
from brstudy.support.memory import require_memory


@compiled
class Layers(NamedTuple):
    """Weights and activations. Level 0 is the input, and level l + 1 the output of layer l."""

    sizes: Array  # units per level
    first_row: Array  # where each layer's rows start in `weights`
    weights: Array
    biases: Array
    values: Array  # per level: its activations for the latest sample
    active: Array  # per level: the positions of its non-zero values
    active_values: Array  # per level: the values at those positions
    n_active: Array  # per level: the number of those positions
    gradients: Array  # per level: the gradient of the loss with respect to its values

    def forward(self, x: Array) -> None:
        copy(self.values[0], x, len(x))
        for layer in range(len(self.biases)):
            n = list_nonzero(
                self.values[layer], self.sizes[layer], self.active[layer], self.active_values[layer]
            )
            self.n_active[layer] = n
            out = self.values[layer + 1]
            width = self.sizes[layer + 1]
            copy(out, self.biases[layer], width)
            weights = self.weights[self.first_row[layer] :]
            add_rows(out, width, weights, self.active[layer], self.active_values[layer], n)
            _relu(out, width)

    def backward(self, rate: float) -> None:
        """Take a step against the `gradients` that heads have left since `forward`; clear them."""
        for layer in range(len(self.biases) - 1, -1, -1):
            width = self.sizes[layer + 1]
            delta = self.gradients[layer + 1]
            out = self.values[layer + 1]
            for j in range(width):
                delta[j] = delta[j] if out[j] > 0 else 0
            weights = self.weights[self.first_row[layer] :]
            below = self.gradients[layer]
            for k in range(self.n_active[layer]):
                row = self.active[layer, k]
                step = -rate * self.active_values[layer, k]
                if layer == 0:
                    add_scaled(weights[row, :width], step, delta)
                else:
                    below[row] += _dot_then_add(weights[row], width, step, delta)
            add_scaled(self.biases[layer, :width], -rate, delta)
            fill(delta, 0.0)

    def forward_block(self, X: Array, scratch: Array) -> None:
        """Leave the top level of each row in `scratch[0]`. `scratch` is (2, rows, units)."""
        start = len(self.biases) % 2  # the two halves swap roles after each layer
        below = scratch[start, : len(X)]
        out = scratch[1 - start, : len(X)]
        for i in range(len(X)):
            copy(below[i], X[i], X.shape[1])
        for layer in range(len(self.biases)):
            width = self.sizes[layer + 1]
            for i in range(len(X)):
                copy(out[i], self.biases[layer], self.biases.shape[1])
            weights = self.weights[self.first_row[layer] : self.first_row[layer + 1]]
            add_product(out, width, below, weights)
            for i in range(len(X)):
                _relu(out[i], width)
            below, out = out, below

    def state(self) -> State:
        return {"weights": self.weights, "biases": self.biases}


def random_layers(
    n_features: int, widths: Sequence[int], rng: Generator, n_copies: int = 1
) -> Layers:
    """Return layers with weights from N(0, 2 / fan-in), and the first one's biases from N(0, 1).

    The other biases are zero. `n_copies` says how many arrays of the weights' size the learner
    will hold.
    """
    n_weights = (n_features + sum(widths[:-1])) * max(widths)
    require_memory(4 * n_copies * n_weights, "model.width or model.depth")
    sizes = np.array([n_features, *widths])
    first_row = np.concatenate([[0], np.cumsum(sizes[:-1])])
    weights = padded_zeros(first_row[-1], max(widths), dtype=np.float32)
    biases = padded_zeros(len(widths), max(widths), dtype=np.float32)
    for start, fan_in, width in zip(first_row, sizes[:-1], widths, strict=False):
        deviation = (2 / max(fan_in, 1)) ** 0.5
        weights[start : start + fan_in, :width] = rng.normal(0, deviation, (fan_in, width))
    biases[0, : widths[0]] = rng.standard_normal(widths[0])
    values, active_values, gradients = padded_zeros(3, len(sizes), max(sizes), dtype=np.float32)
    return Layers(
        sizes=sizes,
        first_row=first_row,
        weights=weights,
        biases=biases,
        values=values,
        active=np.zeros(values.shape, np.uint32),
        active_values=active_values,
        n_active=np.zeros(len(sizes), np.int64),
        gradients=gradients,
    )


@helper
def _relu(values: Array, n: int) -> None:
    for j in range(n):
        values[j] = 0 if values[j] <= 0 else values[j]  # NaN passes, so divergence shows


@helper
def _dot_then_add(row: Array, width: int, factor: float, delta: Array) -> float:
    """Return `row @ delta`, and do `row += factor * delta` in the same pass."""
    sums = zero(row)
    for j in range(0, width, lanes(row)):
        weights, change = load(row, j), load(delta, j)
        sums = fma(weights, change, sums)
        store(row, j, fma(factor, change, weights))
    return total(sums)

"""Linear output layers under gradient descent, for networks that have several."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import add_scaled, dot
from brstudy.kernels.simd import padded_zeros
from brstudy.schema import Array, State


@compiled
class Heads(NamedTuple):
    sizes: Array  # inputs per head
    weights: Array  # (heads, classes, inputs)
    biases: Array

    def project(self, head: int, inputs: Array, out: Array) -> None:
        """Write the logits of one head into `out`."""
        for c in range(self.weights.shape[1]):
            out[c] = dot(self.weights[head, c, : self.sizes[head]], inputs) + self.biases[head, c]

    def descend(self, head: int, inputs: Array, error: Array, rate: float, below: Array) -> None:
        """Take a step on one head, given `error`, the gradient at its logits.

        The gradient at its inputs is added to `below`.
        """
        size = self.sizes[head]
        for c in range(self.weights.shape[1]):
            add_scaled(below[:size], error[c], self.weights[head, c])
            add_scaled(self.weights[head, c, :size], -rate * error[c], inputs)
            self.biases[head, c] -= rate * error[c]

    def state(self) -> State:
        return {"weights": self.weights, "biases": self.biases}


def random_heads(sizes: Sequence[int], n_classes: int, rng: Generator) -> Heads:
    """Return heads with weights drawn from N(0, 1 / fan-in), and zero biases."""
    weights = padded_zeros(len(sizes), n_classes, max(sizes), dtype=np.float32)
    for head, size in zip(weights, sizes, strict=True):
        head[:, :size] = rng.normal(0, size**-0.5, (n_classes, size))
    return Heads(np.array(sizes), weights, padded_zeros(len(sizes), n_classes, dtype=np.float32))

"""IADM's attention: one small ReLU network that scores each layer's logits."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import add_product, add_scaled, copy, dot, fill, softmax
from brstudy.kernels.simd import padded_zeros
from brstudy.schema import Array, State

UNITS = 50


@compiled
class Attention(NamedTuple):
    """A network of the shape classes → 50 → 50 → 1.

    The last bias is left out, as it cancels in the softmax.
    """

    trained: bool  # if not, scores are min-max scaled and get no gradient, as in the authors' demo
    first: Array
    second: Array
    last: Array
    biases: Array  # (2, units)
    hidden: Array  # (2, layers, units)
    deltas: Array  # the gradients at `hidden`, in the same shape
    shares: Array  # per layer

    def attend(self, logits: Array) -> None:
        """Score each layer's logits, and write the softmax of the scores into `shares`."""
        for stage in range(2):
            hidden = self.hidden[stage]
            for layer in range(len(hidden)):
                copy(hidden[layer], self.biases[stage], UNITS)
            if stage == 0:
                add_product(hidden, UNITS, logits, self.first)
            else:
                add_product(hidden, UNITS, self.hidden[0], self.second)
            for layer in range(len(hidden)):
                for j in range(UNITS):
                    hidden[layer, j] = max(hidden[layer, j], 0)
        shares = self.shares
        for layer in range(len(shares)):
            shares[layer] = dot(self.last, self.hidden[1, layer])
        if not self.trained:
            lowest = min(shares)
            span = max(shares) - lowest
            for layer in range(len(shares)):
                shares[layer] = (shares[layer] - lowest) / span if span > 0 else 0.0
        softmax(shares)

    def backpropagate(self, logits: Array, error: Array, rate: float, gradients: Array) -> None:
        """Fill each layer's `gradients` from `error` at the mixed logits, and take a step."""
        shares, deltas, hidden = self.shares, self.deltas, self.hidden
        expected = 0.0
        for layer in range(len(shares)):
            expected += shares[layer] * dot(logits[layer], error)
            fill(gradients[layer], 0.0)
            add_scaled(gradients[layer], shares[layer], error)
        if not self.trained:
            return
        for layer in range(len(shares)):
            slope = shares[layer] * (dot(logits[layer], error) - expected)
            for j in range(UNITS):
                deltas[1, layer, j] = slope * self.last[j] * (hidden[1, layer, j] > 0)
            for j in range(UNITS):
                active = hidden[0, layer, j] > 0
                deltas[0, layer, j] = dot(self.second[j], deltas[1, layer]) if active else 0
            for c in range(len(self.first)):
                gradients[layer, c] += dot(self.first[c], deltas[0, layer])
        for layer in range(len(shares)):
            slope = shares[layer] * (dot(logits[layer], error) - expected)
            add_scaled(self.last, -rate * slope, hidden[1, layer])
            for j in range(UNITS):
                add_scaled(self.second[j], -rate * hidden[0, layer, j], deltas[1, layer])
            for c in range(len(self.first)):
                add_scaled(self.first[c], -rate * logits[layer, c], deltas[0, layer])
            for stage in range(2):
                add_scaled(self.biases[stage], -rate, deltas[stage, layer])

    def state(self) -> State:
        return {
            "first": self.first,
            "second": self.second,
            "last": self.last,
            "biases": self.biases,
        }


def random_attention(n_layers: int, n_classes: int, trained: bool, rng: Generator) -> Attention:
    def weights(n_rows: int, fan_in: int) -> Array:
        matrix = padded_zeros(n_rows, UNITS, dtype=np.float32)
        matrix[:, :UNITS] = rng.normal(0, fan_in**-0.5, (n_rows, UNITS))
        return matrix

    hidden, deltas = padded_zeros(2, 2, n_layers, UNITS, dtype=np.float32)
    return Attention(
        trained=trained,
        first=weights(n_classes, n_classes),
        second=weights(UNITS, UNITS),
        last=weights(1, UNITS)[0],
        biases=padded_zeros(2, UNITS, dtype=np.float32),
        hidden=hidden,
        deltas=deltas,
        shares=np.zeros(n_layers),
    )

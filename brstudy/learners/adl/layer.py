"""One ADL layer with its head: its training, and the tests for gaining or losing a unit."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import softmax
from brstudy.schema import Array, State

KEEP, GROW, PRUNE = range(3)
MAX_UNITS = 256
GRACE_PERIOD = 20  # samples before a layer may be pruned
_BIAS, _VARIANCE = range(2)  # the rows of `monitors`
_N, _MEAN, _SQUARES, _LEAST_MEAN, _LEAST_DEVIATION = range(5)  # its columns


@compiled
class GrowingLayer(NamedTuple):
    """A sigmoid layer whose number of units changes, with its head.

    Unit j is row j of `units`: its input weights, its bias, then its weights in the head.
    """

    units: Array
    head_bias: Array
    monitors: Array  # running statistics of the bias and of the variance
    hidden: Array  # scratch, one per unit
    outputs: Array  # scratch: q, q₂ and the sample's probabilities

    def activate(self, inputs: Array) -> None:
        for j in range(len(self.units)):
            total = self.units[j, len(inputs)]
            for i in range(len(inputs)):
                total += self.units[j, i] * inputs[i]
            self.hidden[j] = 1 / (1 + math.exp(-total))

    def head_probabilities(self, out: Array) -> None:
        """Write the head's class probabilities for the activations in `hidden` into `out`."""
        first = self.units.shape[1] - len(out)
        for c in range(len(out)):
            out[c] = self.head_bias[c]
            for j in range(len(self.units)):
                out[c] += self.hidden[j] * self.units[j, first + c]
        softmax(out)

    def size_change(self, expected: Array, second: Array, label: int) -> int:
        """Track the layer's bias and variance on one sample, and return KEEP, GROW or PRUNE.

        `expected` and `second` estimate the first two moments of its inputs. `second` is empty in
        the first layer, which squares its own activations instead.
        """
        q, q2 = self.outputs[0], self.outputs[1]
        self.activate(expected)
        self.head_probabilities(q)
        if len(second):
            self.activate(second)
        else:
            for j in range(len(self.units)):
                self.hidden[j] *= self.hidden[j]
        self.head_probabilities(q2)
        bias = variance = 0.0
        for c in range(len(q)):
            bias += (q[c] - (c == label)) ** 4
            variance += (q2[c] - q[c] ** 2) ** 2

        too_biased = _has_risen(self.monitors[_BIAS], math.sqrt(bias), 1.0)
        too_varied = _has_risen(self.monitors[_VARIANCE], math.sqrt(variance), 2.0)
        is_new = self.monitors[_VARIANCE, _N] <= GRACE_PERIOD
        change = KEEP
        if too_biased and len(self.units) < MAX_UNITS:
            change = GROW
            self.monitors[_BIAS, _LEAST_MEAN] = math.inf
            self.monitors[_BIAS, _LEAST_DEVIATION] = math.inf
        elif too_varied and not is_new and len(self.units) > len(q):
            change = PRUNE
        if is_new or change == PRUNE:
            self.monitors[_VARIANCE, _LEAST_MEAN] = math.inf
            self.monitors[_VARIANCE, _LEAST_DEVIATION] = math.inf
        return change

    def sgd_step(self, x: Array, label: int, rate: float) -> None:
        error = self.outputs[2]
        n_inputs = len(x)
        self.activate(x)
        self.head_probabilities(error)
        error[label] -= 1
        for j in range(len(self.units)):
            unit = self.units[j]
            value = self.hidden[j]
            slope = 0.0
            for c in range(len(error)):
                slope += error[c] * unit[n_inputs + 1 + c]
                unit[n_inputs + 1 + c] -= rate * error[c] * value
            change = rate * slope * value * (1 - value)
            for i in range(n_inputs):
                unit[i] -= change * x[i]
            unit[n_inputs] -= change
        for c in range(len(error)):
            self.head_bias[c] -= rate * error[c]

    def train_until_resize(
        self, X: Array, y: Array, expected: Array, second: Array, rate: float
    ) -> tuple[int, int]:
        """Train on the rows until one calls for a change of size, and return it with the change.

        That row is not learnt. If no row calls for a change, return the number of rows and KEEP.
        """
        for i in range(len(y)):
            change = self.size_change(expected[i], second[i], y[i])
            if change != KEEP:
                return i, change
            self.sgd_step(X[i], y[i], rate)
        return len(y), KEEP

    def state(self) -> State:
        return {"units": self.units, "head_bias": self.head_bias, "monitors": self.monitors}


@helper
def _has_risen(monitor: Array, value: float, tolerance: float) -> bool:
    """Add `value` to a monitor, and tell whether the monitor is now well above its least level."""
    monitor[_N] += 1
    change = value - monitor[_MEAN]
    monitor[_MEAN] += change / monitor[_N]
    monitor[_SQUARES] += change * (value - monitor[_MEAN])
    deviation = math.sqrt(monitor[_SQUARES] / monitor[_N])
    monitor[_LEAST_MEAN] = min(monitor[_LEAST_MEAN], monitor[_MEAN])
    monitor[_LEAST_DEVIATION] = min(monitor[_LEAST_DEVIATION], deviation)
    kappa = tolerance * (1.3 * math.exp(-value) + 0.7)
    return monitor[_MEAN] + deviation > monitor[_LEAST_MEAN] + kappa * monitor[_LEAST_DEVIATION]


def random_units(n: int, n_inputs: int, n_units: int, n_classes: int, rng: Generator) -> Array:
    """Return `n` Xavier-uniform units with zero bias, for a layer of `n_units`."""
    input_bound = (6 / (n_inputs + n_units)) ** 0.5
    head_bound = (6 / (n_units + n_classes)) ** 0.5
    input_weights = rng.uniform(-input_bound, input_bound, (n, n_inputs))
    head_weights = rng.uniform(-head_bound, head_bound, (n, n_classes))
    return np.hstack([input_weights, np.zeros((n, 1)), head_weights])


def random_layer(n_inputs: int, n_classes: int, rng: Generator) -> GrowingLayer:
    return new_layer(random_units(n_classes, n_inputs, n_classes, n_classes, rng), n_classes)


def new_layer(units: Array, n_classes: int) -> GrowingLayer:
    return GrowingLayer(
        units=units,
        head_bias=np.zeros(n_classes),
        monitors=np.tile([0, 0, 0, np.inf, np.inf], (2, 1)),
        hidden=np.zeros(max(MAX_UNITS, n_classes)),
        outputs=np.zeros((3, n_classes)),
    )

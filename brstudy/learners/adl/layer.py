"""One ADL layer with its head: training, and the signs that it should gain or lose a unit."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import softmax
from brstudy.schema import Array, State

KEEP, GROW, PRUNE = range(3)
MAX_UNITS = 256
SETTLING = 20  # samples before a layer may be pruned


@compiled
class Layer(NamedTuple):
    """Unit j is row j of `units`: its input weights, its bias, then its weights in the head."""

    units: Array
    head_bias: Array
    monitors: Array  # for the bias and the variance: n, mean, squares, least mean, least deviation
    hidden: Array  # scratch, one per unit
    outputs: Array  # scratch: q, q₂ and the sample's probabilities

    def activate(self, inputs: Array) -> None:
        for j in range(len(self.units)):
            total = self.units[j, len(inputs)]
            for i in range(len(inputs)):
                total += self.units[j, i] * inputs[i]
            self.hidden[j] = 1 / (1 + math.exp(-total))

    def distribute(self, out: Array) -> None:
        first = self.units.shape[1] - len(out)
        for c in range(len(out)):
            out[c] = self.head_bias[c]
            for j in range(len(self.units)):
                out[c] += self.hidden[j] * self.units[j, first + c]
        softmax(out)

    def advise(self, expected: Array, second: Array, label: int) -> int:
        """KEEP, GROW or PRUNE. `second` is empty in the first layer, which squares its own."""
        q, q2 = self.outputs[0], self.outputs[1]
        self.activate(expected)
        self.distribute(q)
        if len(second):
            self.activate(second)
        else:
            for j in range(len(self.units)):
                self.hidden[j] *= self.hidden[j]
        self.distribute(q2)
        bias = variance = 0.0
        for c in range(len(q)):
            bias += (q[c] - (c == label)) ** 4
            variance += (q2[c] - q[c] ** 2) ** 2

        too_biased = _has_risen(self.monitors[0], math.sqrt(bias), 1.0)
        too_varied = _has_risen(self.monitors[1], math.sqrt(variance), 2.0)
        settling = self.monitors[1, 0] <= SETTLING
        advice = KEEP
        if too_biased and len(self.units) < MAX_UNITS:
            advice = GROW
            self.monitors[0, 3] = self.monitors[0, 4] = math.inf
        elif too_varied and not settling and len(self.units) > len(q):
            advice = PRUNE
        if settling or advice == PRUNE:
            self.monitors[1, 3] = self.monitors[1, 4] = math.inf
        return advice

    def sgd_step(self, x: Array, label: int, rate: float) -> None:
        error, n_inputs = self.outputs[2], len(x)
        self.activate(x)
        self.distribute(error)
        error[label] -= 1
        for j in range(len(self.units)):
            unit, value, slope = self.units[j], self.hidden[j], 0.0
            for c in range(len(error)):
                slope += error[c] * unit[n_inputs + 1 + c]
                unit[n_inputs + 1 + c] -= rate * error[c] * value
            change = rate * slope * value * (1 - value)
            for i in range(n_inputs):
                unit[i] -= change * x[i]
            unit[n_inputs] -= change
        for c in range(len(error)):
            self.head_bias[c] -= rate * error[c]

    def train_until_advised(
        self, X: Array, y: Array, expected: Array, second: Array, rate: float
    ) -> tuple[int, int]:
        """Stops before the step of the first row that calls for a change: (row, advice)."""
        for i in range(len(y)):
            advice = self.advise(expected[i], second[i], y[i])
            if advice != KEEP:
                return i, advice
            self.sgd_step(X[i], y[i], rate)
        return len(y), KEEP

    def state(self) -> State:
        return {"units": self.units, "head_bias": self.head_bias, "monitors": self.monitors}


@helper
def _has_risen(monitor: Array, value: float, patience: float) -> bool:
    monitor[0] += 1
    change = value - monitor[1]
    monitor[1] += change / monitor[0]
    monitor[2] += change * (value - monitor[1])
    deviation = math.sqrt(monitor[2] / monitor[0])
    monitor[3], monitor[4] = min(monitor[3], monitor[1]), min(monitor[4], deviation)
    kappa = patience * (1.3 * math.exp(-value) + 0.7)
    return monitor[1] + deviation > monitor[3] + kappa * monitor[4]


def random_units(n: int, n_inputs: int, n_units: int, n_classes: int, rng: Generator) -> Array:
    """`n` Xavier-uniform units with zero bias, for a layer of `n_units`."""
    inner, outer = (6 / (n_inputs + n_units)) ** 0.5, (6 / (n_units + n_classes)) ** 0.5
    parts = [rng.uniform(-inner, inner, (n, n_inputs)), np.zeros((n, 1))]
    return np.hstack([*parts, rng.uniform(-outer, outer, (n, n_classes))])


def random_layer(n_inputs: int, n_classes: int, rng: Generator) -> Layer:
    return new_layer(random_units(n_classes, n_inputs, n_classes, n_classes, rng), n_classes)


def new_layer(units: Array, n_classes: int) -> Layer:
    return Layer(
        units=units,
        head_bias=np.zeros(n_classes),
        monitors=np.tile([0, 0, 0, np.inf, np.inf], (2, 1)),
        hidden=np.zeros(max(MAX_UNITS, n_classes)),
        outputs=np.zeros((3, n_classes)),
    )

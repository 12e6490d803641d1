"""Least-squares heads on frozen sigmoid layers: OS-ELM, OLRVFL and OLedRVFL.

OS-ELM follows Liang et al. 2006. The other two are reconstructed from the abstract of Shiva,
Hu and Suganthan. None of them forgets or reacts to drift.
"""

from functools import reduce

import numpy as np

from brstudy.kernels.distributions import LEAST_SQUARES, PROBABILITIES
from brstudy.kernels.jit import kernel
from brstudy.kernels.linalg import add_product, copy, softmax
from brstudy.kernels.rls import RLS, new_rls
from brstudy.kernels.simd import padded_zeros
from brstudy.learners.steps import NONE, Steps
from brstudy.learners.templates.block import BlockLearner
from brstudy.schema import Array, Schema, State
from brstudy.support.memory import require_memory
from brstudy.support.settings import Depth, Positive, Width

_STEPS = 256  # per pass, so that the features stay in the cache


class _FrozenNetwork(BlockLearner):
    """Random sigmoid layers under least-squares heads.

    Layer l > 0 reads the layer below, followed by the inputs if there is a head per layer.
    """

    direct_links = True  # heads read [h, x, 1], not h alone
    head_per_layer = False

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        depth: Depth = 1,
        width: Width = 256,
        ridge: Positive = 0.01,
    ) -> None:
        super().__init__(schema, seed)
        self.width = width
        rng = np.random.default_rng(seed)
        later_inputs = width + schema.n_features if self.head_per_layer else width
        head_inputs = width + schema.n_features + 1 if self.direct_links else width
        n_heads = depth if self.head_per_layer else 1
        n_bytes = 4 * depth * later_inputs * width + 8 * n_heads * head_inputs**2
        require_memory(n_bytes, "model.width or model.depth")
        self.layers = []  # the last row of each is its bias
        for fan_in in [schema.n_features] + [later_inputs] * (depth - 1):
            self.layers.append(padded_zeros(fan_in + 1, width, dtype=np.float32))
            self.layers[-1][:, :width] = rng.uniform(-1, 1, (fan_in + 1, width))
        self.score_kind = LEAST_SQUARES if n_heads == 1 else PROBABILITIES
        self.heads = [new_rls(head_inputs, schema.n_classes, ridge) for _ in range(n_heads)]

    def features(self, X: Array) -> list[Array]:
        """Return the rows that each head reads."""
        inputs = X
        ones = np.ones((len(X), 1), np.float32)
        features = []
        for layer in self.layers:
            sums = np.tile(layer[-1], (len(X), 1))
            _sigmoid_layer(sums, inputs, layer[:-1])
            hidden = np.ascontiguousarray(sums[:, : self.width])
            inputs = np.hstack([hidden, X]) if self.head_per_layer else hidden
            if self.head_per_layer or layer is self.layers[-1]:
                features.append(np.hstack([hidden, X, ones]) if self.direct_links else hidden)
        return features

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        outputs = np.empty((len(self.heads), len(X), self.schema.n_classes))
        for part, rows, labels in steps.cut_at(range(_STEPS, len(steps.asks), _STEPS)):
            asked = self.features(X[rows])
            learnt = asked if steps.is_prompt else self.features(told[labels])
            for head, Z, Z_told, out in zip(self.heads, asked, learnt, outputs, strict=True):
                _take_steps(head, part, Z, Z_told, out[rows])
        if len(outputs) == 1:
            return outputs[0]
        _softmax_rows(outputs.reshape(-1, self.schema.n_classes))
        return reduce(np.add, outputs) / len(outputs)

    def state(self) -> State:
        return super().state() | {
            "layers": {str(i): layer for i, layer in enumerate(self.layers)},
            "heads": {str(i): head.state() for i, head in enumerate(self.heads)},
        }


class OSELM(_FrozenNetwork):
    direct_links = False


class OLRVFL(_FrozenNetwork):
    pass


class OLedRVFL(_FrozenNetwork):
    head_per_layer = True


@kernel
def _sigmoid_layer(sums: Array, inputs: Array, weights: Array) -> None:
    """Turn `sums`, which holds the biases at first, into the units' activations."""
    add_product(sums, sums.shape[1], inputs, weights)
    for row in sums:
        for j in range(len(row)):
            # exp(-x) as a series raised to the 64th power: that vectorises, with the same bits
            # on every processor.
            t = -min(max(np.float64(row[j]), -20.0), 20.0) / 64
            power = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120)))))
            for _ in range(6):
                power *= power
            row[j] = 1 / (1 + power)


@kernel
def _softmax_rows(scores: Array) -> None:
    for row in scores:
        softmax(row)


@kernel
def _take_steps(head: RLS, steps: Steps, Z: Array, told: Array, outputs: Array) -> None:
    for step in range(len(steps.asks)):
        row, label = steps.asks[step], steps.tells[step]
        if label == NONE:
            copy(head.query, Z[row], Z.shape[1])
            head.score(head.query)
        else:
            if head.n_staged[0] == 0:
                n = min(len(told) - label, head.capacity_left())
                for k in range(n):
                    copy(head.rows[head.n_learnt[0] + k], told[label + k], told.shape[1])
                head.stage(n)
            head.learn_staged(steps.labels[label])
        if row != NONE:
            copy(outputs[row], head.scores, len(head.scores))

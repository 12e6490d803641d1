"""Least-squares heads on frozen sigmoid layers: OS-ELM, OLRVFL and OLedRVFL.

OS-ELM follows Liang et al. 2006. The other two are reconstructed from the abstract of Shiva,
Hu and Suganthan. None of them forgets or reacts to drift.
"""

import numpy as np

from brstudy.kernels.jit import kernel
from brstudy.kernels.linalg import add_product, copy
from brstudy.kernels.rls import RLS, new_rls
from brstudy.kernels.simd import padded_zeros
from brstudy.learners.templates.block import BlockLearner, feature_rows, softmax
from brstudy.schema import Array, Schema, State
from brstudy.support.settings import Depth, Positive, Width

_ROWS = 256  # per pass, so that the features stay in the cache


class _FrozenNetwork(BlockLearner):
    """Layer l > 0 reads the layer below, followed by the inputs if there is a head per layer."""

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
        rng, self.width = np.random.default_rng(seed), width
        later_inputs = width + schema.n_features if self.head_per_layer else width
        self.layers = []  # the last row of each is its bias
        for fan_in in [schema.n_features] + [later_inputs] * (depth - 1):
            self.layers.append(padded_zeros(fan_in + 1, width, dtype=np.float32))
            self.layers[-1][:, :width] = rng.uniform(-1, 1, (fan_in + 1, width))
        head_inputs = width + schema.n_features + 1 if self.direct_links else width
        n_heads = depth if self.head_per_layer else 1
        self.heads = [new_rls(head_inputs, schema.n_classes, ridge) for _ in range(n_heads)]

    def features(self, X: Array) -> list[Array]:
        """What each head reads."""
        inputs = X = feature_rows(X, self.schema)
        ones, features = np.ones((len(X), 1), np.float32), []
        for layer in self.layers:
            sums = np.tile(layer[-1], (len(X), 1))
            _add_product(sums, inputs, layer[:-1])
            hidden = 0.5 + 0.5 * np.tanh(0.5 * sums[:, : self.width])  # a sigmoid with no overflow
            inputs = np.hstack([hidden, X]) if self.head_per_layer else hidden
            if self.head_per_layer or layer is self.layers[-1]:
                features.append(np.hstack([hidden, X, ones]) if self.direct_links else hidden)
        return features

    def scores(self, X: Array) -> Array:
        pairs = zip(self.features(X), self.heads, strict=True)
        return self._combined(np.array([Z @ head.weights[:, : Z.shape[1]].T for Z, head in pairs]))

    def _learn(self, X: Array, y: Array, ahead: Array) -> Array:
        outputs = np.empty((len(self.heads), len(y), self.schema.n_classes))
        for start in range(0, len(y), _ROWS):
            rows = slice(start, start + _ROWS)
            inputs = zip(self.features(X[rows]), self.features(ahead[rows]), strict=True)
            for head, (Z, Z_ahead), out in zip(self.heads, inputs, outputs, strict=True):
                _learn_head(head, Z, y[rows], Z_ahead, out[rows])
        scores = self._combined(outputs)
        return np.where(np.isfinite(scores).all(axis=1), scores.argmax(axis=1), -1)

    def state(self) -> State:
        return super().state() | {
            "layers": {str(i): layer for i, layer in enumerate(self.layers)},
            "heads": {str(i): head.state() for i, head in enumerate(self.heads)},
        }

    def _combined(self, outputs: Array) -> Array:
        return softmax(outputs).mean(axis=0) if len(outputs) > 1 else outputs[0]


class OSELM(_FrozenNetwork):
    direct_links = False


class OLRVFL(_FrozenNetwork):
    pass


class OLedRVFL(_FrozenNetwork):
    head_per_layer = True


@kernel
def _add_product(out: Array, A: Array, B: Array) -> None:
    add_product(out, out.shape[1], A, B)


@kernel
def _learn_head(head: RLS, Z: Array, y: Array, ahead: Array, outputs: Array) -> None:
    for i in range(len(y)):
        if head.n_staged[0] == 0:
            n = min(len(y) - i, head.room())
            for k in range(n):
                copy(head.rows[head.n_learnt[0] + k], Z[i + k], Z.shape[1])
            head.stage(n)
        if len(ahead):
            copy(head.query, ahead[i], ahead.shape[1])
            head.score(head.query)
            copy(outputs[i], head.scores, len(head.scores))
        head.learn_staged(y[i])
        if not len(ahead):
            copy(outputs[i], head.scores, len(head.scores))

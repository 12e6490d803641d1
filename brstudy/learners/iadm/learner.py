"""IADM (Yang et al. 2019): attention over per-layer heads, and a Fisher penalty between stages.

    loss = CE(softmax(Σ a_l o_l), y) + λ Σ F̄ (θ − θ*)²

Each array of layer or head parameters has a memory of shape (3, ...): θ*, 2λF̄ and F.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from annotated_types import Len

from brstudy.kernels.heads import Heads, random_heads
from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.layers import Layers, random_layers
from brstudy.kernels.linalg import add_scaled, copy, fill, softmax
from brstudy.kernels.simd import fma, lanes, load, padded_zeros, store, total, zero
from brstudy.learners.iadm.attention import Attention, random_attention
from brstudy.learners.steps import Steps
from brstudy.learners.templates.compiled import CompiledLearner
from brstudy.schema import Array, Schema, State
from brstudy.support.settings import Count, Depth, NonNegative, Positive, Width

AUTHORS_WIDTHS = [1000, 500, 250, 100, 50]
ANCHOR, STIFFNESS, FISHER = range(3)  # where a memory holds θ*, 2λF̄ and F
# F decays by 0.99 a sample and is read only at a stage's end, so older samples are below rounding.
FISHER_SPAN = 1600


@compiled
class Network(NamedTuple):
    rate: Array
    track_fisher: Array
    layers: Layers
    heads: Heads
    attention: Attention
    weight_memory: Array
    bias_memory: Array
    head_memory: Array  # its rows are the heads' classes, head after head
    head_bias_memory: Array
    logits: Array  # per layer
    logit_gradients: Array
    error: Array
    scores: Array

    def evaluate(self, x: Array) -> None:
        self.layers.forward(x)
        for layer in range(len(self.logits)):
            self.heads.project(layer, self.layers.values[layer + 1], self.logits[layer])
        self.attention.attend(self.logits)
        fill(self.scores, 0.0)
        for layer in range(len(self.logits)):
            for c in range(len(self.scores)):
                self.scores[c] += self.attention.shares[layer] * self.logits[layer, c]
        softmax(self.scores)

    def learn(self, rows: Array, label: int) -> None:
        self.evaluate(rows[0])
        layers, heads = self.layers, self.heads
        n_classes = len(self.scores)
        step = (self.rate[0], self.track_fisher[0])
        copy(self.error, self.scores, n_classes)
        self.error[label] -= 1
        self.attention.backpropagate(self.logits, self.error, self.rate[0], self.logit_gradients)

        for layer in range(len(self.logits) - 1, -1, -1):
            width = layers.sizes[layer + 1]
            out = layers.values[layer + 1]
            delta = layers.gradients[layer + 1]
            error = self.logit_gradients[layer]
            for c in range(n_classes):
                row = heads.weights[layer, c, :width]
                add_scaled(delta[:width], error[c], row)
                _descend(row, self.head_memory, layer * n_classes + c, error[c], out, step)
            _descend(heads.biases[layer], self.head_bias_memory, layer, np.float32(1), error, step)

            for j in range(width):
                delta[j] = delta[j] if out[j] > 0 else 0
            for j in range(layers.sizes[layer]):
                at = layers.first_row[layer] + j
                value = layers.values[layer, j]
                layers.gradients[layer, j] = _descend(
                    layers.weights[at, :width], self.weight_memory, at, value, delta, step
                )
            biases = layers.biases[layer, :width]
            _descend(biases, self.bias_memory, layer, np.float32(1), delta, step)
        fill(layers.gradients[-1], 0.0)

    def state(self) -> State:
        return {
            "rate": self.rate,
            "layers": self.layers.state(),
            "heads": self.heads.state(),
            "attention": self.attention.state(),
            "weight_memory": self.weight_memory,
            "bias_memory": self.bias_memory,
            "head_memory": self.head_memory,
            "head_bias_memory": self.head_bias_memory,
        }


@helper
def _descend(
    row: Array, memory: Array, at: int, factor: Any, delta: Array, step: tuple[float, bool]
) -> float:
    """Step against `factor * delta` plus the penalty's gradient. Return the old `row @ delta`."""
    rate, track_fisher = step
    zeros = zero(row)
    sums = zeros
    for j in range(0, len(row), lanes(row)):
        weights, change = load(row, j), load(delta, j)
        sums = fma(weights, change, sums)
        moved = fma(-1.0, load(memory, (ANCHOR, at, j)), weights)
        loss_gradient = fma(factor, change, zeros)
        gradient = fma(load(memory, (STIFFNESS, at, j)), moved, loss_gradient)
        store(row, j, fma(-rate, gradient, weights))
        if track_fisher:
            kept = fma(0.99, load(memory, (FISHER, at, j)), zeros)
            scaled = fma(0.01, gradient, zeros)
            store(memory, (FISHER, at, j), fma(scaled, gradient, kept))
    return total(sums)


class IADM(CompiledLearner):
    """A network whose layers each have a head, and whose attention mixes the heads' logits.

    `depth` cuts `widths` short or repeats its last entry; `width` replaces every entry.
    """

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        lr: Positive = 0.01,
        widths: Annotated[list[Width], Len(1, 64)] | None = None,
        depth: Depth | None = None,
        width: Width | None = None,
        penalty: NonNegative = 1.0,
        stage_length: Count = 5000,
        train_attention: bool = True,
    ) -> None:
        super().__init__(schema, seed)
        self.penalty = penalty
        self.stage_length = stage_length
        rng = np.random.default_rng(seed)
        widths = widths or AUTHORS_WIDTHS
        depth = depth or len(widths)
        if width:
            widths = [width] * depth
        else:
            widths = [widths[min(i, len(widths) - 1)] for i in range(depth)]
        layers = random_layers(schema.n_features, widths, rng, n_copies=4)
        heads = random_heads(widths, schema.n_classes, rng)

        def memory(parameters: Array) -> Array:
            n_columns = parameters.shape[-1]
            return padded_zeros(3, parameters.size // n_columns, n_columns, dtype=np.float32)

        logits, gradients = padded_zeros(2, len(widths), schema.n_classes, dtype=np.float32)
        self.core = Network(
            rate=np.array([lr], np.float64),
            track_fisher=np.zeros(1, bool),
            layers=layers,
            heads=heads,
            attention=random_attention(len(widths), schema.n_classes, train_attention, rng),
            weight_memory=memory(layers.weights),
            bias_memory=memory(layers.biases),
            head_memory=memory(heads.weights),
            head_bias_memory=memory(heads.biases),
            logits=logits,
            logit_gradients=gradients,
            error=padded_zeros(schema.n_classes, dtype=np.float32),
            scores=np.zeros(schema.n_classes),
        )

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        length = self.stage_length
        scores = np.empty((len(X), self.schema.n_classes))
        ages = (self.n_learnt + np.arange(1, len(told) + 1)) % length
        # Cut where a stage ends, where the rate decays, and where F begins to be tracked.
        cuts = np.flatnonzero(np.isin(ages, [0, length // 2, length - FISHER_SPAN])) + 1
        for part, rows, labels in steps.cut_after(cuts):
            stage, age = divmod(self.n_learnt + labels.start, length)
            if stage > 0 and age == length // 2 and len(part.labels):
                self.core.rate[0] *= 0.9
            self.core.track_fisher[0] = age >= length - FISHER_SPAN
            scores[rows] = super()._score(part, X[rows], told[labels], memos)
            if age + len(part.labels) == length:
                self._consolidate(stage + 1)
        return scores

    def _consolidate(self, n_stages: int) -> None:
        """End a stage: add its Fisher information to the penalty, and anchor the parameters."""
        core = self.core
        for parameters, memory, rows_per_layer in [
            (core.layers.weights, core.weight_memory, core.layers.sizes[:-1]),
            (core.layers.biases, core.bias_memory, 1),
            (core.heads.weights, core.head_memory, self.schema.n_classes),
            (core.heads.biases, core.head_bias_memory, 1),
        ]:
            emphasis = 10 * np.repeat(core.attention.shares, rows_per_layer)[:, None]
            stiffness = 2 * self.penalty * emphasis * memory[FISHER]
            memory[STIFFNESS] += (stiffness - memory[STIFFNESS]) / n_stages
            memory[ANCHOR] = parameters.reshape(memory[ANCHOR].shape)
            memory[FISHER] = 0

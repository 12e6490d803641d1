"""Hedge backpropagation (Sahoo et al. 2018): a head on every level, weighted by its losses."""

import math
from typing import NamedTuple

import numpy as np

from brstudy.kernels.heads import Heads, random_heads
from brstudy.kernels.jit import compiled
from brstudy.kernels.layers import Layers, random_layers
from brstudy.kernels.linalg import fill, softmax
from brstudy.learners.templates.compiled import CompiledLearner
from brstudy.schema import Array, Schema, State
from brstudy.support.settings import Depth, Fraction, Positive, Probability, Width


@compiled
class Hedge(NamedTuple):
    rate: float
    discount: float  # the paper's β
    floor: float  # the paper's s / L, the least share of a head
    layers: Layers
    heads: Heads
    shares: Array  # the paper's α
    probabilities: Array  # per head
    losses: Array
    scores: Array

    def evaluate(self, x: Array) -> None:
        self.layers.forward(x)
        fill(self.scores, 0.0)
        for level in range(len(self.shares)):
            self.heads.project(level, self.layers.values[level], self.probabilities[level])
            softmax(self.probabilities[level])
            for c in range(len(self.scores)):
                self.scores[c] += self.shares[level] * self.probabilities[level, c]

    def learn(self, rows: Array, label: int) -> None:
        self.evaluate(rows[0])
        values, gradients = self.layers.values, self.layers.gradients
        for level in range(len(self.shares)):
            error = self.probabilities[level]
            self.losses[level] = -math.log(max(error[label], 1e-300))
            for c in range(len(error)):
                error[c] = self.shares[level] * (error[c] - (c == label))
            self.heads.descend(level, values[level], error, self.rate, gradients[level])
        fill(gradients[0], 0.0)
        self.layers.backward(self.rate)

        # Hedge assumes losses within (0, 1); the authors' code min-max scales them across heads.
        lowest = min(self.losses)
        span = max(self.losses) - lowest
        mass = 0.0
        for level in range(len(self.shares)):
            loss = (self.losses[level] - lowest) / span if span > 0 else 0.0
            self.shares[level] = max(self.shares[level] * self.discount**loss, self.floor)
            mass += self.shares[level]
        for level in range(len(self.shares)):
            self.shares[level] /= mass

    def state(self) -> State:
        return {"layers": self.layers.state(), "heads": self.heads.state(), "shares": self.shares}


class HBP(CompiledLearner):
    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        lr: Positive = 0.01,
        depth: Depth = 20,
        width: Width = 100,
        discount: Fraction = 0.99,
        smoothing: Probability = 0.2,
    ) -> None:
        super().__init__(schema, seed)
        rng = np.random.default_rng(seed)
        layers = random_layers(schema.n_features, [width] * depth, rng)
        self.core = Hedge(
            rate=float(lr),
            discount=float(discount),
            floor=smoothing / depth,
            layers=layers,
            heads=random_heads(layers.sizes.tolist(), schema.n_classes, rng),
            shares=np.full(depth + 1, 1 / (depth + 1)),
            probabilities=np.zeros((depth + 1, schema.n_classes)),
            losses=np.zeros(depth + 1),
            scores=np.zeros(schema.n_classes),
        )

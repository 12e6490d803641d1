"""ABR's stack: a logistic regression with one weight per expert.

    scores = softmax(Σ w_e votes_e)

The weights learn from the votes as they were cast. With late labels, fresh votes would flatter
the experts that lean on the latest labels.
"""

from typing import Literal, NamedTuple

import numpy as np

from brstudy.errors import UserError
from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import argmax, copy, fill, softmax
from brstudy.learners.abr import defaults
from brstudy.learners.abr.panel import EXPERTS, Panel, new_panel
from brstudy.learners.base import Event, EventKind
from brstudy.learners.templates.compiled import CompiledLearner
from brstudy.schema import Array, Schema, State
from brstudy.support.settings import Depth, Positive, Width

Expert = Literal[EXPERTS]  # type: ignore[valid-type]
INITIAL_WEIGHT = 5.0  # in all


@compiled
class Stack(NamedTuple):
    rate: float
    panel: Panel
    weights: Array
    enabled: Array
    n_learnt: Array
    # Rings of label_delay + 1 samples.
    labels: Array
    cast_votes: Array
    cast_for: Array
    scores: Array

    def combine(self, votes: Array) -> None:
        fill(self.scores, 0.0)
        for expert in range(len(votes)):
            for c in range(len(self.scores)):
                self.scores[c] += self.weights[expert] * votes[expert, c]
        softmax(self.scores)

    def evaluate(self, x: Array) -> None:
        self.panel.consult(x, self.labels[(self.n_learnt[0] - 1) % len(self.labels)])
        self.combine(self.panel.votes)

    def learn_block(self, X: Array, y: Array, ahead: Array, out: Array, restarts: Array) -> None:
        ring = len(self.labels)
        for i in range(len(y)):
            now = self.n_learnt[0]
            if len(ahead):
                self.evaluate(ahead[i])
                out[i] = argmax(self.scores)
                if ring > 1:
                    slot = (now - 1) % ring
                    self.cast_for[slot] = now + ring - 1
                    for expert in range(len(self.weights)):
                        votes = self.panel.votes[expert]
                        copy(self.cast_votes[slot, expert], votes, len(votes))

            slot = now % ring
            self.panel.consult(X[i], self.labels[slot])  # the last label known when it was due
            self.combine(self.panel.votes)
            if not len(ahead):
                out[i] = argmax(self.scores)
            if out[i] < 0:
                return
            if ring == 1:
                self.reweigh(self.panel.votes, y[i])
            elif self.cast_for[slot] == now:
                self.combine(self.cast_votes[slot])
                self.reweigh(self.cast_votes[slot], y[i])
            restarts[i] = self.panel.teach(X[i], y[i])
            self.labels[slot] = y[i]
            self.n_learnt[0] += 1

    def reweigh(self, votes: Array, label: int) -> None:
        for expert in range(len(votes)):
            slope = -votes[expert, label]
            for c in range(len(self.scores)):
                slope += self.scores[c] * votes[expert, c]
            self.weights[expert] -= self.rate * slope * self.enabled[expert]

    def state(self) -> State:
        return {
            "panel": self.panel.state(),
            "weights": self.weights,
            "stack": {
                "n_learnt": self.n_learnt,
                "labels": self.labels,
                "cast_votes": self.cast_votes,
                "cast_for": self.cast_for,
            },
        }


class ABR(CompiledLearner):
    """`without` silences experts, for ablations."""

    standardise = False
    dtype = np.float64

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        lr: Positive = defaults.LR,
        stack_lr: Positive = defaults.STACK_LR,
        depth: Depth = defaults.DEPTH,
        width: Width = defaults.WIDTH,
        without: list[Expert] | None = None,
    ) -> None:
        super().__init__(schema, seed)
        enabled, ring = ~np.isin(EXPERTS, without or []), schema.label_delay + 1
        if not enabled.any():
            raise UserError("model.without leaves no expert.")
        self.core = Stack(
            rate=float(stack_lr),
            panel=new_panel(schema, lr, depth, width, np.random.default_rng(seed)),
            weights=INITIAL_WEIGHT * enabled / enabled.sum(),
            enabled=enabled,
            n_learnt=np.zeros(1, np.int64),
            labels=np.full(ring, -1),
            cast_votes=np.zeros((ring, len(EXPERTS), schema.n_classes)),
            cast_for=np.full(ring, -1),
            scores=np.zeros(schema.n_classes),
        )

    def _learn(self, X: Array, y: Array, ahead: Array) -> Array:
        predictions, restarts = np.full(len(y), -1), np.zeros(len(y), np.int64)
        self.core.learn_block(self._rows(X), y, self._rows(ahead), predictions, restarts)
        self.events += [
            Event(self.n_learnt + int(row), EventKind.DRIFT, float(restarts[row]))
            for row in np.flatnonzero(restarts)
        ]
        return predictions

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
from brstudy.learners.steps import NONE, Steps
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
    last_label: Array
    scores: Array

    def combine(self, votes: Array) -> None:
        fill(self.scores, 0.0)
        for expert in range(len(votes)):
            for c in range(len(self.scores)):
                self.scores[c] += self.weights[expert] * votes[expert, c]
        softmax(self.scores)

    def run(
        self, steps: Steps, X: Array, told: Array, memos: Array, out: Array, restarts: Array
    ) -> None:
        for step in range(len(steps.asks)):
            row, i = steps.asks[step], steps.tells[step]
            if row != NONE:
                self.panel.consult(X[row], self.last_label[0])
                memo = memos[steps.ask_slots[row]]
                for e in range(len(memo)):
                    copy(memo[e], self.panel.votes[e], len(self.scores))
                self.combine(memo)
                copy(out[row], self.scores, len(self.scores))
            if i != NONE:
                memo = memos[steps.tell_slots[i]]
                if row == NONE:
                    self.panel.consult(told[i], argmax(memo[5]))
                    self.combine(memo)
                self.reweigh(memo, steps.labels[i])
                restarts[i] = self.panel.teach(told[i], steps.labels[i])
                self.last_label[0] = steps.labels[i]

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
            "last_label": self.last_label,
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
        history: bool = True,
        without: list[Expert] | None = None,
    ) -> None:
        super().__init__(schema, seed)
        enabled = ~np.isin(EXPERTS, without or [])
        if not enabled.any():
            raise UserError("model.without leaves no expert.")
        self.core = Stack(
            rate=float(stack_lr),
            panel=new_panel(schema, lr, depth, width, np.random.default_rng(seed)),
            weights=INITIAL_WEIGHT * enabled / enabled.sum(),
            enabled=enabled,
            last_label=np.full(1, -1),
            scores=np.zeros(schema.n_classes),
        )

    memo_size = len(EXPERTS)

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        predictions, restarts = (
            np.empty((len(X), self.schema.n_classes)),
            np.zeros(len(told), np.int64),
        )
        self.core.run(steps, X, told, memos, predictions, restarts)
        self.events += [
            Event(self.n_learnt + int(row), EventKind.DRIFT, float(restarts[row]))
            for row in np.flatnonzero(restarts)
        ]
        return predictions

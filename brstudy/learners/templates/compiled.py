"""The base of learners whose whole step is a kernel."""

from functools import cached_property
from typing import Any

import numpy as np

from brstudy.kernels.calls import Specialised
from brstudy.kernels.linalg import copy
from brstudy.learners.steps import NONE, Steps
from brstudy.learners.templates.block import BlockLearner
from brstudy.schema import Array, State


class CompiledLearner(BlockLearner):
    """A learner whose `core` is a `@compiled` tuple with `scores` and two methods that fill them.

    `evaluate(x)` only scores. `learn(rows, label)` scores `rows[0]` and then learns it; the
    later rows are the samples to come, whose features it may prepare in one product.
    """

    core: Any

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        scores = np.empty((len(X), self.schema.n_scores))
        self._kernel.call((self.core,), steps, X, told, scores)
        return scores

    @cached_property
    def _kernel(self) -> Specialised:
        return Specialised(_take_steps, type(self.core))

    def state(self) -> State:
        return super().state() | self.core.state()


def _take_steps(core: Any, steps: Steps, X: Array, told: Array, scores: Array) -> None:
    for step in range(len(steps.asks)):
        row, label = steps.asks[step], steps.tells[step]
        if label == NONE:
            core.evaluate(X[row])
        else:
            core.learn(told[label:], steps.labels[label])
        if row != NONE:
            copy(scores[row], core.scores, len(core.scores))

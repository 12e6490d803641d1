"""ABR: many experts, and a stack that combines their votes."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from brstudy.kernels.calls import Packed, Specialised, are_same
from brstudy.learners.abr import class_experts, defaults, quantity_experts
from brstudy.learners.abr.settings import Tuning
from brstudy.learners.abr.trees.forest import Forest
from brstudy.learners.abr.trees.window import labels_until_rebin, rebin
from brstudy.learners.base import Event, EventKind, Inputs
from brstudy.learners.steps import Steps
from brstudy.learners.templates.block import BlockLearner
from brstudy.schema import Array, Classes, Quantity, Schema, State
from brstudy.support.settings import Depth, Positive, Width

EXPERTS = tuple(dict.fromkeys([*class_experts.EXPERTS, *quantity_experts.EXPERTS]))
Expert = Literal[EXPERTS]  # type: ignore[valid-type]


class ABR(BlockLearner):
    """A stacked ensemble of least squares, gradient descent, nearest neighbours and trees.

    `without` silences experts, for ablations. `history=False` hides the past from all of them.
    `last_label=True` gives the last class a vote of its own.
    """

    targets = (Classes, Quantity)
    standardise = False  # the trees want raw values, and the panel scales its own
    label_scale = "fixed"
    adds_classes = True
    dtype = np.float64
    forests: tuple[Forest, ...]  # each field of its `Experts` is an attribute

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        lr: Positive = defaults.LR,
        stack_lr: Positive = defaults.STACK_LR,
        depth: Depth = defaults.DEPTH,
        width: Width = defaults.WIDTH,
        history: bool = defaults.HISTORY,
        without: list[Expert] | None = None,
        last_label: bool = False,
    ) -> None:
        super().__init__(schema, seed)
        kind = self._kind
        self.memo_size = kind.MEMO_SIZE
        self.silent = [*(without or []), *kind.silent_experts(schema, history, last_label)]
        tuning = Tuning(lr, depth, width, (stack_lr / defaults.STACK_LR) ** 2, bool(history))
        experts = kind.new_experts(schema, self.silent, tuning, np.random.default_rng(seed))
        vars(self).update(experts._asdict())
        self._experts_of = attrgetter(*experts._fields)
        self._pack()

    @classmethod
    def inputs(cls, settings: Mapping[str, Any]) -> Inputs:
        return Inputs.HISTORY if settings.get("history", defaults.HISTORY) else Inputs.ROW

    @classmethod
    def looks_for_drift(cls, settings: Mapping[str, Any]) -> bool:
        return True

    def state(self) -> State:
        forests = {name: forest.state() for name, forest in self._voting_forests().items()}
        experts = self._kind.Experts(*self._experts_of(self))
        return super().state() | self._kind.state_of(experts, self.silent) | {"forests": forests}

    @property
    def _kind(self) -> Any:
        """The module of the experts for its kind of target."""
        return quantity_experts if self.schema.is_quantity else class_experts

    def _pack(self) -> None:
        self._packed = Packed(self._experts_of(self), ABR)
        self._kernel = Specialised(self._kind.run_experts, ABR)

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        """Take the steps, with pauses in which NumPy computes the forests' bins anew."""
        most = self._kind.BINS_EVERY
        if len(told) < labels_until_rebin(self.n_learnt, most):
            return self._take_steps(steps, X, told, memos, self.n_learnt)
        scores = np.empty((len(X), self.schema.n_scores))
        pauses = [0]
        while pauses[-1] < len(told):
            pauses.append(pauses[-1] + labels_until_rebin(self.n_learnt + pauses[-1], most))
        for part, rows, labels in steps.cut_after(pauses):
            n_learnt = self.n_learnt + labels.start
            scores[rows] = self._take_steps(part, X[rows], told[labels], memos, n_learnt)
            if len(part.labels) and labels.stop in pauses:
                for forest in self._voting_forests().values():
                    rebin(forest.window)
        return scores

    def _take_steps(
        self, steps: Steps, X: Array, told: Array, memos: Array, n_learnt: int
    ) -> Array:
        scores = np.empty((len(X), self.schema.n_scores))
        restarts = np.empty(len(told), np.int64)
        if not are_same(self._experts_of(self), self._packed.value):  # a subclass has replaced one
            self._pack()
        inputs = self._packed, steps, X, told, self._kind.new_scratch(X, told)
        has_restarted = self._kernel.call((), *inputs, memos, scores, restarts)
        if has_restarted:
            self.events += [
                Event(n_learnt + row, EventKind.DRIFT, float(restarts[row]))
                for row in np.flatnonzero(restarts).tolist()
            ]
        return scores

    def _voting_forests(self) -> dict[str, Forest]:
        named = zip(self._kind.FORESTS, self.forests, strict=True)
        return {name: forest for name, forest in named if name not in self.silent}

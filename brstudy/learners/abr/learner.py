"""ABR's experts under their stack, and who reads what."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from brstudy.errors import UserError
from brstudy.learners import label_history
from brstudy.learners.abr import defaults, panel
from brstudy.learners.abr.panel import new_panel
from brstudy.learners.abr.stack import N_REGRESSIONS, new_stack
from brstudy.learners.abr.trees.forest import Plan, new_forest, take_steps
from brstudy.learners.base import Event, EventKind, Inputs
from brstudy.learners.label_history import new_label_forecast
from brstudy.learners.steps import Steps
from brstudy.learners.templates.block import BlockLearner
from brstudy.schema import Array, Schema, State
from brstudy.support.settings import Depth, Positive, Width

FORESTS = {
    "past_trees": Plan(
        span=20_000,
        half_age=40_000.0,
        pace=0.004,
        n_trees=96,
        n_leaves=32,
        min_leaf=8,
        rate=0.08,
        nimble_rate=0.01,
    ),
    "long_trees": Plan(
        span=20_000,
        half_age=80_000.0,
        pace=0.01,
        n_trees=64,
        n_leaves=31,
        min_leaf=5,
        rate=0.1,
        nimble_rate=0.01,
    ),
    "short_trees": Plan(
        span=1_500,
        half_age=1_500.0,
        pace=0.012,
        n_trees=32,
        n_leaves=15,
        min_leaf=10,
        rate=0.15,
        nimble_rate=0.02,
    ),
}
EXPERTS = (*panel.EXPERTS, "label_history", *FORESTS)
Expert = Literal[EXPERTS]  # type: ignore[valid-type]
_READ_THE_PAST = ("last_label", "label_history", "past_trees")

# The rows of a memo: each expert's vote, a forest's two, the stack's, and the label forecast's own.
LABELS = len(panel.EXPERTS)
TREES = LABELS + 1
N_VOTES = TREES + 2 * len(FORESTS) + N_REGRESSIONS
MEMO_SIZE = N_VOTES + label_history.MEMO_SIZE


class ABR(BlockLearner):
    """`without` silences experts, for ablations. `history=False` hides the past from all."""

    standardise = False  # the trees want raw values, and the panel scales its own
    adds_classes = True
    dtype = np.float64
    memo_size = MEMO_SIZE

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
    ) -> None:
        super().__init__(schema, seed)
        silent = [*(without or []), *(() if history else _READ_THE_PAST)]
        n_votes = [2 if name in FORESTS else 1 for name in EXPERTS]
        enabled = np.repeat(~np.isin(EXPERTS, silent), n_votes)
        if not enabled.any():
            raise UserError("model.without leaves no expert.")

        rng, self.n_present = np.random.default_rng(seed), schema.n_features - schema.n_past
        self.history = bool(history)
        self.panel = new_panel(self.n_present, schema, lr, depth, width, rng)
        self.label_forecast = None if "label_history" in silent else new_label_forecast(schema)
        self.forests = {}
        for name, plan in FORESTS.items():
            n_read = schema.n_features if name in _READ_THE_PAST else self.n_present
            own_seed = int(rng.integers(2**63))
            if name not in silent:
                self.forests[name] = new_forest(plan, n_read, schema, own_seed)
        self.stack = new_stack(enabled, schema.n_classes, (stack_lr / defaults.STACK_LR) ** 2)

    @classmethod
    def inputs(cls, settings: Mapping[str, Any]) -> Inputs:
        return Inputs.HISTORY if settings.get("history", defaults.HISTORY) else Inputs.ROW

    def state(self) -> State:
        return super().state() | {
            "panel": self.panel.state(),
            "label_forecast": self.label_forecast and self.label_forecast.state(),
            "forests": {name: forest.state() for name, forest in self.forests.items()},
            "stack": self.stack.state(),
        }

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        """No expert depends on another, so each takes all the steps while it is in the cache."""
        scores, restarts = np.empty((len(X), self.schema.n_classes)), np.zeros(len(told), np.int64)
        self.panel.vote_and_learn(steps, X, told, self.history, memos, restarts)
        if self.label_forecast:
            self.label_forecast.forecast_steps(steps, memos, N_VOTES, scores)
            memos[steps.ask_slots, LABELS] = scores
        for place, name in enumerate(FORESTS):
            if name in self.forests:
                take_steps(self.forests[name], steps, X, told, memos, TREES + 2 * place)
        self.stack.weigh_steps(steps, memos, scores)
        self.events += [
            Event(self.n_learnt + row, EventKind.DRIFT, float(restarts[row]))
            for row in np.flatnonzero(restarts).tolist()
        ]
        return scores

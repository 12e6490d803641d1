"""ABR: its experts, the inputs that each one reads, and the stack that combines their votes."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from brstudy.errors import UserError
from brstudy.kernels.calls import Packed, Specialised, are_same, contents
from brstudy.kernels.linalg import copy
from brstudy.learners import label_history
from brstudy.learners.abr import defaults, panel
from brstudy.learners.abr.adagrad import new_adagrad_logistic
from brstudy.learners.abr.panel import new_panel
from brstudy.learners.abr.pool import new_pool
from brstudy.learners.abr.stack import N_REGRESSIONS, new_stack
from brstudy.learners.abr.trees.forest import Forest, ForestSettings, new_forest
from brstudy.learners.abr.trees.window import labels_until_rebin, rebin
from brstudy.learners.base import Event, EventKind, Inputs
from brstudy.learners.label_history import new_label_forecast
from brstudy.learners.steps import Steps
from brstudy.learners.templates.block import BlockLearner
from brstudy.schema import Array, Schema, State
from brstudy.support.settings import Depth, Positive, Width

FORESTS = {
    "past_trees": ForestSettings(
        span=20_000,
        half_age=40_000.0,
        pace=0.004,
        n_trees=96,
        n_leaves=32,
        min_leaf=8,
        rate=0.08,
        nimble_rate=0.01,
    ),
    "long_trees": ForestSettings(
        span=20_000,
        half_age=80_000.0,
        pace=0.01,
        n_trees=64,
        n_leaves=31,
        min_leaf=5,
        rate=0.1,
        nimble_rate=0.01,
    ),
    "short_trees": ForestSettings(
        span=1_500,
        half_age=1_500.0,
        pace=0.012,
        n_trees=32,
        n_leaves=15,
        min_leaf=10,
        rate=0.15,
        nimble_rate=0.02,
    ),
    "calm_trees": ForestSettings(
        span=40_000,
        half_age=1e6,
        pace=0.007,
        n_trees=96,
        n_leaves=8,
        min_leaf=20,
        rate=0.08,
        nimble_rate=0.01,
        n_features=24,
        n_rows=4000,
    ),
}
EXPERTS = (*panel.EXPERTS, "label_history", *FORESTS, "past_logistic", "pool")
Expert = Literal[EXPERTS]  # type: ignore[valid-type]
_READ_THE_PAST = ("past_trees", "calm_trees")  # among the forests

# The rows of a memo: each expert's vote, a forest's two, the stack's, and the label forecast's own.
LABELS = len(panel.EXPERTS)
TREES = LABELS + 1
PAST_LOGISTIC = TREES + 2 * len(FORESTS)
POOL = PAST_LOGISTIC + 1
N_VOTES = POOL + 1 + N_REGRESSIONS
MEMO_SIZE = N_VOTES + label_history.MEMO_SIZE


class ABR(BlockLearner):
    """A stacked ensemble of least squares, gradient descent, nearest neighbours and trees.

    `without` silences experts, for ablations. `history=False` hides the past from all of them.
    `last_label=True` gives the last label a vote of its own.
    """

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
        last_label: bool = False,
    ) -> None:
        super().__init__(schema, seed)
        self.silent: list[str] = list(without or [])
        if not history:
            self.silent.append("label_history")
        if not (history and last_label):
            self.silent.append("last_label")
        if not (schema.share_starts or schema.log_odds_starts):
            self.silent.append("pool")
        n_votes = [2 if name in FORESTS else 1 for name in EXPERTS]
        enabled = np.repeat(~np.isin(EXPERTS, self.silent), n_votes)
        if not enabled.any():
            raise UserError("model.without leaves no expert.")

        rng = np.random.default_rng(seed)
        self.n_present = schema.n_features - schema.n_past
        self.history = bool(history)
        self.panel = new_panel(self.n_present, schema, lr, depth, width, rng)
        self.label_forecast = new_label_forecast(schema)
        forests = []
        for name, settings in FORESTS.items():
            n_read = schema.n_features if name in _READ_THE_PAST else self.n_present
            if name in self.silent:  # it never runs, so it need not take up memory
                settings = settings._replace(span=1, n_trees=1)
            forests.append(new_forest(settings, n_read, schema, int(rng.integers(2**63))))
        self.forests = tuple(forests)
        self.past_logistic = new_adagrad_logistic(schema.n_features, schema.target)
        self.pool = new_pool(schema)
        self.stack = new_stack(enabled, schema.n_classes, (stack_lr / defaults.STACK_LR) ** 2)
        self._packed = (Packed(self._parts(), ABR),)  # a kept tuple spares each call a check
        self._kernel = Specialised(_run_experts, ABR)

    @classmethod
    def inputs(cls, settings: Mapping[str, Any]) -> Inputs:
        return Inputs.HISTORY if settings.get("history", defaults.HISTORY) else Inputs.ROW

    @classmethod
    def looks_for_drift(cls, settings: Mapping[str, Any]) -> bool:
        return True

    def state(self) -> State:
        forecast = None if "label_history" in self.silent else self.label_forecast.state()
        logistic = None if "past_logistic" in self.silent else self.past_logistic.state()
        return super().state() | {
            "panel": self.panel.state(),
            "label_forecast": forecast,
            "forests": {name: forest.state() for name, forest in self._voting_forests().items()},
            "past_logistic": logistic,
            "pool": None if "pool" in self.silent else self.pool.state(),
            "stack": self.stack.state(),
        }

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        """Take the steps, with pauses in which NumPy computes the forests' bins anew."""
        if len(told) < labels_until_rebin(self.n_learnt):
            return self._take_steps(steps, X, told, memos, self.n_learnt)
        scores = np.empty((len(X), self.schema.n_classes))
        pauses = [0]
        while pauses[-1] < len(told):
            pauses.append(pauses[-1] + labels_until_rebin(self.n_learnt + pauses[-1]))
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
        scores = np.empty((len(X), self.schema.n_classes))
        restarts = np.empty(len(told), np.int64)
        if not are_same(self._parts(), self._packed[0].value):  # a subclass has replaced a part
            self._packed = (Packed(self._parts(), ABR),)
        arguments = self.history, steps, X, told, memos, scores, restarts
        has_restarted = self._kernel.call(self._packed, *arguments)
        if has_restarted:
            self.events += [
                Event(n_learnt + row, EventKind.DRIFT, float(restarts[row]))
                for row in np.flatnonzero(restarts).tolist()
            ]
        return scores

    def _parts(self) -> tuple[Any, ...]:
        experts = self.panel, self.label_forecast, self.forests, self.past_logistic, self.pool
        return *experts, self.stack

    def _voting_forests(self) -> dict[str, Forest]:
        named = zip(FORESTS, self.forests, strict=True)
        return {name: forest for name, forest in named if name not in self.silent}


def _run_experts(
    experts: Packed,
    history: bool,
    steps: Steps,
    X: Array,
    told: Array,
    memos: Array,
    scores: Array,
    restarts: Array,
) -> bool:
    """Run every expert and then the stack on the steps, and tell whether there was any restart.

    No expert depends on another, so each takes all the steps while it is in the cache.
    """
    row_experts, label_forecast, forests, past_logistic, pool, stack = contents(experts)
    row_experts.vote_and_learn(steps, X, told, history, memos, restarts)
    if stack.enabled[LABELS]:
        label_forecast.forecast_steps(steps, memos, N_VOTES, scores)
        for row in range(len(scores)):
            copy(memos[steps.ask_slots[row], LABELS], scores[row], scores.shape[1])
    for place in range(len(forests)):
        if stack.enabled[TREES + 2 * place]:
            forests[place].grow_and_vote(steps, X, told, memos, TREES + 2 * place)
    if stack.enabled[PAST_LOGISTIC]:
        past_logistic.descend_and_vote(steps, X, told, memos, PAST_LOGISTIC)
    if stack.enabled[POOL]:
        pool.descend_and_vote(steps, X, told, memos, POOL)
    stack.weigh_steps(steps, memos, scores)
    n_replayed = 0
    for size in restarts:
        n_replayed += size
    return n_replayed > 0

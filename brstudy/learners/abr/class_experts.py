"""ABR's experts for classes, and the inputs that each one reads."""

from collections.abc import Collection
from typing import NamedTuple

from numpy.random import Generator

from brstudy.kernels.calls import Packed, contents
from brstudy.kernels.linalg import any_of, copy
from brstudy.learners import label_history
from brstudy.learners.abr import panel
from brstudy.learners.abr.adagrad import AdaGradLogistic, new_adagrad_logistic
from brstudy.learners.abr.panel import Panel, new_panel
from brstudy.learners.abr.pool import Pool, new_pool
from brstudy.learners.abr.settings import Tuning, enabled_votes
from brstudy.learners.abr.stack import N_REGRESSIONS, Stack, new_stack
from brstudy.learners.abr.trees.forest import Forest, ForestSettings, new_forest, unused
from brstudy.learners.label_history import LabelForecast, new_label_forecast
from brstudy.learners.steps import Steps
from brstudy.schema import Array, Schema, State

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
BINS_EVERY = 2048  # labels, at most
EXPERTS = (*panel.EXPERTS, "label_history", *FORESTS, "past_logistic", "pool")
_READ_THE_PAST = ("past_trees", "calm_trees")  # among the forests

# The rows of a memo: each expert's vote, a forest's two, the stack's, and the label forecast's own.
LABELS = len(panel.EXPERTS)
TREES = LABELS + 1
PAST_LOGISTIC = TREES + 2 * len(FORESTS)
POOL = PAST_LOGISTIC + 1
N_VOTES = POOL + 1 + N_REGRESSIONS
MEMO_SIZE = N_VOTES + label_history.MEMO_SIZE


class Experts(NamedTuple):
    panel: Panel
    label_forecast: LabelForecast
    forests: tuple[Forest, ...]
    past_logistic: AdaGradLogistic
    pool: Pool
    stack: Stack


def silent_experts(schema: Schema, history: bool, last_label: bool) -> list[str]:
    """Name the experts that have nothing to read, or that are not asked for."""
    silent = []
    if not history:
        silent.append("label_history")
    if not (history and last_label):
        silent.append("last_label")
    if not (schema.share_starts or schema.log_odds_starts):
        silent.append("pool")
    return silent


def new_experts(schema: Schema, silent: Collection[str], tuning: Tuning, rng: Generator) -> Experts:
    enabled = enabled_votes(EXPERTS, dict.fromkeys(FORESTS, 2), silent)
    n_present = schema.n_features - schema.n_past
    row_experts = new_panel(n_present, schema, tuning, rng)
    forests = []
    for name, settings in FORESTS.items():
        n_read = schema.n_features if name in _READ_THE_PAST else n_present
        own = unused(settings) if name in silent else settings
        forests.append(new_forest(own, n_read, schema, int(rng.integers(2**63))))
    return Experts(
        panel=row_experts,
        label_forecast=new_label_forecast(schema),
        forests=tuple(forests),
        past_logistic=new_adagrad_logistic(schema.n_features, schema.target),
        pool=new_pool(schema),
        stack=new_stack(enabled, schema.n_classes, tuning.noise_factor),
    )


def state_of(experts: Experts, silent: Collection[str]) -> State:
    """Return the state of all but the forests."""
    return {
        "panel": experts.panel.state(),
        "label_forecast": None if "label_history" in silent else experts.label_forecast.state(),
        "past_logistic": None if "past_logistic" in silent else experts.past_logistic.state(),
        "pool": None if "pool" in silent else experts.pool.state(),
        "stack": experts.stack.state(),
    }


def new_scratch(X: Array, told: Array) -> None:
    """Return nothing, since these experts read the rows as they are."""


def run_experts(
    experts: Packed,
    steps: Steps,
    X: Array,
    told: Array,
    scratch: None,
    memos: Array,
    scores: Array,
    restarts: Array,
) -> bool:
    """Run every expert and then the stack on the steps, and tell whether there was any restart.

    No expert depends on another, so each takes all the steps while it is in the cache.
    """
    row_experts, label_forecast, forests, past_logistic, pool, stack = contents(experts)
    row_experts.vote_and_learn(steps, X, told, memos, 0, restarts)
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
    return any_of(restarts)

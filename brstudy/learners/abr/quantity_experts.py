"""ABR's experts for a quantity. They are those of classes, each in one of the `views`."""

import math
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from brstudy.kernels.calls import Packed, contents
from brstudy.kernels.jit import helper
from brstudy.kernels.linalg import any_of
from brstudy.learners.abr import panel, quantity_stack, views
from brstudy.learners.abr.local_rls import LocalRLS, new_local_rls
from brstudy.learners.abr.panel import Panel, new_panel
from brstudy.learners.abr.quantity_stack import QuantityStack, new_quantity_stack
from brstudy.learners.abr.settings import Tuning, enabled_votes
from brstudy.learners.abr.stack import N_REGRESSIONS
from brstudy.learners.abr.trees.forest import Forest, ForestSettings, new_forest, unused
from brstudy.learners.abr.views import FIXED, LOCAL, N_ADDED, SEASONAL, STANDARD, Views, new_views
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, Role, Schema, State

_forest = partial(ForestSettings, warm_up=64)
FORESTS = {
    "long_trees": _forest(
        span=20_000,
        half_age=80_000.0,
        pace=0.04,
        n_trees=48,
        n_leaves=28,
        min_leaf=5,
        rate=0.22,
        nimble_rate=0.003,
        row_share=0.3,
    ),
    "short_trees": _forest(
        span=1_500,
        half_age=1_500.0,
        pace=0.08,
        n_trees=16,
        n_leaves=8,
        min_leaf=10,
        rate=0.4,
        nimble_rate=0.005,
    ),
    "past_trees": _forest(
        span=50_000,
        half_age=100_000.0,
        pace=0.04,
        n_trees=48,
        n_leaves=18,
        min_leaf=8,
        rate=0.2,
        nimble_rate=0.004,
        n_features=28,
        n_rows=15_000,
        row_share=0.25,
    ),
    "local_trees": _forest(
        span=20_000,
        half_age=40_000.0,
        pace=0.03,
        n_trees=56,
        n_leaves=22,
        min_leaf=6,
        rate=0.15,
        nimble_rate=0.004,
        row_share=0.2,
    ),
    "calm_trees": _forest(
        span=80_000,
        half_age=1e6,
        pace=0.025,
        n_trees=40,
        n_leaves=12,
        min_leaf=20,
        rate=0.17,
        nimble_rate=0.003,
        n_features=28,
        n_rows=20_000,
        row_share=0.2,
    ),
}
_AS_THEY_ARE = -1  # all the features, and the labels on the fixed scale
_VIEW_OF_FOREST = (FIXED, FIXED, _AS_THEY_ARE, LOCAL, SEASONAL)
NARROWING = 6  # the panel is so many times narrower than for classes: trees serve better here
SLOWING = 4  # of its network, since the squared error curves four times as much as the log loss
FIRST_WEIGHT_IN_PANEL = 0.05  # of a vote that does not start from the entity's level
LOCAL_REACH = 0.25  # lengths of the labels' range, by which `local_rls` may leave it
BINS_EVERY = 8192  # labels, at most; in the local views, features keep their range for long
NAIVE_ROLES = (Role.LAST_LABEL, Role.RUNNING_MEAN, Role.SEASONAL, Role.MOVED_SEASONAL)
_LAST, _MEAN, _SEASONAL, _MOVED = range(len(NAIVE_ROLES))
EXPERTS = (*panel.EXPERTS, "local_rls", *FORESTS, "label_history")
_READ_THE_PAST = ("local_rls", "past_trees", "local_trees", "calm_trees", "label_history")
# The last label is among the naive forecasts, and neighbours add nothing to these experts.
_UNUSED = ("last_label", "short_memory", "long_memory")

# The rows of a memo: the votes of the panel and of `local_rls`, two of each forest, the naive
# forecasts, and then what the stack and the views note.
LOCAL_RLS = len(panel.EXPERTS)
TREES = LOCAL_RLS + 1
NAIVE = TREES + 2 * len(FORESTS)
VIEWS = NAIVE + len(NAIVE_ROLES) + N_REGRESSIONS + quantity_stack.N_NOTES
MEMO_SIZE = VIEWS + views.MEMO_SIZE


class Experts(NamedTuple):
    views: Views
    panel: Panel
    local_rls: LocalRLS
    forests: tuple[Forest, ...]
    naive: Array  # the position of each naive forecast among the features
    stack: QuantityStack


def silent_experts(schema: Schema, history: bool, last_label: bool) -> list[str]:
    """Name the experts that have nothing to read."""
    has_past = history and Role.SPREAD in schema.roles
    return [*_UNUSED, *(() if has_past else _READ_THE_PAST)]


def new_experts(schema: Schema, silent: Collection[str], tuning: Tuning, rng: Generator) -> Experts:
    own_views = new_views(schema)
    n_row = max(len(own_views.row_features), 1)
    n_local = schema.n_features + N_ADDED
    n_read = [n_row, n_row, schema.n_features, n_local, n_local]
    forests = [
        new_forest(unused(each) if name in silent else each, n, schema, int(rng.integers(2**63)))
        for (name, each), n in zip(FORESTS.items(), n_read, strict=True)
    ]
    n_votes = dict.fromkeys(FORESTS, 2) | {"label_history": len(NAIVE_ROLES)}
    enabled = enabled_votes(EXPERTS, n_votes, silent)
    enabled[NAIVE:] &= [role in schema.roles for role in NAIVE_ROLES]
    naive = [schema.roles.index(role) if role in schema.roles else 0 for role in NAIVE_ROLES]
    narrow = tuning._replace(width=math.ceil(tuning.width / NARROWING), lr=tuning.lr / SLOWING)
    return Experts(
        views=own_views,
        panel=new_panel(n_row, schema, narrow, rng),
        local_rls=new_local_rls(schema),
        forests=tuple(forests),
        naive=np.array(naive, np.int64),
        stack=new_quantity_stack(_first_weights(enabled, schema), tuning.noise_factor),
    )


def _first_weights(enabled: Array, schema: Schema) -> Array:
    """Weigh the votes for the start. In a panel, only those from an entity's own level are near."""
    weights = enabled.astype(float)
    if schema.n_entities and enabled[LOCAL_RLS]:
        is_local = np.repeat([view in (LOCAL, SEASONAL) for view in _VIEW_OF_FOREST], 2)
        weights[:LOCAL_RLS] *= FIRST_WEIGHT_IN_PANEL
        weights[TREES:NAIVE] *= np.where(is_local, 1.0, FIRST_WEIGHT_IN_PANEL)
    return weights


def state_of(experts: Experts, silent: Collection[str]) -> State:
    """Return the state of all but the forests."""
    return {
        "views": experts.views.state(),
        "panel": experts.panel.state(),
        "local_rls": None if "local_rls" in silent else experts.local_rls.state(),
        "stack": experts.stack.state(),
    }


class Scratch(NamedTuple):
    """The rows and labels of some steps as they are in one view."""

    X: Array
    told: Array
    labels: Array


def new_scratch(X: Array, told: Array) -> Scratch:
    width = X.shape[1] + N_ADDED
    return Scratch(np.empty((len(X), width)), np.empty((len(told), width)), np.empty(len(told)))


def run_experts(
    experts: Packed,
    steps: Steps,
    X: Array,
    told: Array,
    scratch: Scratch,
    memos: Array,
    scores: Array,
    restarts: Array,
) -> bool:
    """Run every expert and then the stack on the steps, and tell whether there was any restart."""
    own_views, row_panel, local_rls, forests, naive, stack = contents(experts)
    frames = memos[:, VIEWS:]
    own_views.place_rows(steps, X, told, frames, scratch.labels)
    viewed = Steps(
        steps.asks, steps.tells, scratch.labels, steps.ask_slots, steps.tell_slots, steps.is_prompt
    )

    _write_view(own_views, STANDARD, steps, X, told, frames, scratch)
    row_panel.vote_and_learn(viewed, scratch.X, scratch.told, memos, 0, restarts)
    own_views.restore_votes(STANDARD, steps.ask_slots, frames, memos[:, :LOCAL_RLS])
    if stack.enabled[LOCAL_RLS]:
        _write_view(own_views, LOCAL, steps, X, told, frames, scratch)
        local_rls.fit_and_vote(viewed, scratch.X, scratch.told, memos, LOCAL_RLS)
        own_views.restore_votes(LOCAL, steps.ask_slots, frames, memos[:, LOCAL_RLS:TREES])

    for place in range(len(forests)):
        first = TREES + 2 * place
        if not stack.enabled[first]:
            continue
        view = _VIEW_OF_FOREST[place]
        if view == _AS_THEY_ARE:
            forests[place].grow_and_vote(steps, X, told, memos, first)
            continue
        _write_view(own_views, view, steps, X, told, frames, scratch)
        forests[place].grow_and_vote(viewed, scratch.X, scratch.told, memos, first)
        own_views.restore_votes(view, steps.ask_slots, frames, memos[:, first : first + 2])

    for step in range(len(steps.asks)):
        row, label = steps.asks[step], steps.tells[step]
        if row != NONE:
            memo = memos[steps.ask_slots[row], :, 0]
            _write_naive_votes(X[row], naive, stack.enabled[NAIVE:], memo[NAIVE:])
            if stack.enabled[LOCAL_RLS]:  # after a step, linear fits can extrapolate wildly
                stack.keep_in_range(memo[:LOCAL_RLS], 0.0)
                stack.keep_in_range(memo[LOCAL_RLS:TREES], LOCAL_REACH)
            scores[row, 0] = stack.combine_amounts(memo, memo[VIEWS + views.SIZE])
        if label != NONE:
            stack.learn_amount(memos[steps.tell_slots[label], :, 0], steps.labels[label])
    return any_of(restarts)


@helper
def _write_naive_votes(x: Array, positions: Array, enabled: Array, votes: Array) -> None:
    for k in range(len(positions)):
        if enabled[k]:
            votes[k] = x[positions[k]]
    # A season after a step, the moved forecast would take that step once more.
    if enabled[_SEASONAL] and enabled[_MOVED]:
        low, high = min(votes[_LAST], votes[_SEASONAL]), max(votes[_LAST], votes[_SEASONAL])
        votes[_MOVED] = min(max(votes[_MOVED], low), high)


@helper
def _write_view(
    own_views: Views, view: int, steps: Steps, X: Array, told: Array, frames: Array, out: Scratch
) -> None:
    if view != STANDARD:  # `place_rows` has written those
        own_views.write_labels(view, steps, frames, out.labels)
    if view in (FIXED, STANDARD):
        own_views.write_row_features(X, out.X)
        own_views.write_row_features(told, out.told)
    else:
        own_views.write_local_features(view, X, steps.ask_slots, frames, out.X)
        own_views.write_local_features(view, told, steps.tell_slots, frames, out.told)

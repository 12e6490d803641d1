"""ABR's experts for a quantity. They are those of classes, each in one of the `views`."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from brstudy.kernels.calls import Packed, contents
from brstudy.kernels.jit import helper
from brstudy.kernels.linalg import any_of
from brstudy.learners.abr import panel, quantity_stack, views
from brstudy.learners.abr.panel import Panel, new_panel
from brstudy.learners.abr.quantity_stack import QuantityStack, new_quantity_stack
from brstudy.learners.abr.settings import Tuning, enabled_votes
from brstudy.learners.abr.stack import N_REGRESSIONS
from brstudy.learners.abr.trees.forest import Forest, ForestSettings, new_forest, unused
from brstudy.learners.abr.views import FIXED, LOCAL, N_ADDED, SEASONAL, STANDARD, Views, new_views
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, Role, Schema, State

FORESTS = {
    "long_trees": ForestSettings(
        span=20_000,
        half_age=80_000.0,
        pace=0.01,
        n_trees=64,
        n_leaves=31,
        min_leaf=5,
        rate=0.2,
        nimble_rate=0.001,
    ),
    "short_trees": ForestSettings(
        span=1_500,
        half_age=1_500.0,
        pace=0.012,
        n_trees=32,
        n_leaves=15,
        min_leaf=10,
        rate=0.2,
        nimble_rate=0.003,
    ),
    "past_trees": ForestSettings(
        span=40_000,
        half_age=80_000.0,
        pace=0.004,
        n_trees=96,
        n_leaves=32,
        min_leaf=8,
        rate=0.1,
        nimble_rate=0.0005,
    ),
    "local_trees": ForestSettings(
        span=20_000,
        half_age=40_000.0,
        pace=0.004,
        n_trees=96,
        n_leaves=32,
        min_leaf=8,
        rate=0.1,
        nimble_rate=0.001,
    ),
    "calm_trees": ForestSettings(
        span=40_000,
        half_age=1e6,
        pace=0.007,
        n_trees=96,
        n_leaves=16,
        min_leaf=20,
        rate=0.1,
        nimble_rate=0.001,
        n_rows=6000,
    ),
}
_AS_THEY_ARE = -1  # all the features, and the labels on the fixed scale
_VIEW_OF_FOREST = (FIXED, FIXED, _AS_THEY_ARE, LOCAL, SEASONAL)
ROW_NARROWING = [2, 3]
NAIVE_ROLES = (Role.LAST_LABEL, Role.RUNNING_MEAN, Role.LAST_DAY, Role.LAST_WEEK, Role.SEASONAL)
LOCAL_EXPERTS = tuple(f"local_{name}" for name in panel.EXPERTS)
EXPERTS = (*panel.EXPERTS, *LOCAL_EXPERTS, *FORESTS, "label_history")
_READ_THE_PAST = (*LOCAL_EXPERTS, "past_trees", "local_trees", "calm_trees", "label_history")

# The rows of a memo: the votes of both panels, two of each forest, the naive forecasts, and then
# what the stack and the views note.
LOCAL_PANEL = len(panel.EXPERTS)
TREES = 2 * LOCAL_PANEL
NAIVE = TREES + 2 * len(FORESTS)
VIEWS = NAIVE + len(NAIVE_ROLES) + N_REGRESSIONS + quantity_stack.N_NOTES
MEMO_SIZE = VIEWS + views.MEMO_SIZE


class Experts(NamedTuple):
    views: Views
    panel: Panel
    local_panel: Panel
    forests: tuple[Forest, ...]
    naive: Array  # the position of each naive forecast among the features
    stack: QuantityStack


def silent_experts(schema: Schema, history: bool, last_label: bool) -> list[str]:
    """Name the experts that have nothing to read. The last label is a naive forecast here."""
    has_past = history and Role.SPREAD in schema.roles
    return [
        "last_label",
        "local_last_label",
        "local_short_memory",
        "local_long_memory",
        *(() if has_past else _READ_THE_PAST),
    ]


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
    has_local_panel = enabled[LOCAL_PANEL:TREES].any()
    return Experts(
        views=own_views,
        panel=new_panel(n_row, schema, _narrowed(tuning, ROW_NARROWING[0]), rng),
        local_panel=new_panel(
            n_local if has_local_panel else 1,
            schema,
            _narrowed(tuning, ROW_NARROWING[1]),
            rng,
            has_memories=False,
        ),
        forests=tuple(forests),
        naive=np.array(naive, np.int64),
        stack=new_quantity_stack(enabled, tuning.noise_factor),
    )


def _narrowed(tuning: Tuning, divisor: int) -> Tuning:
    return tuning._replace(width=max(tuning.width // divisor, 1))


def state_of(experts: Experts, silent: Collection[str]) -> State:
    """Return the state of all but the forests."""
    has_local_panel = experts.stack.enabled[LOCAL_PANEL:TREES].any()
    return {
        "views": experts.views.state(),
        "panel": experts.panel.state(),
        "local_panel": experts.local_panel.state() if has_local_panel else None,
        "stack": experts.stack.state(),
    }


class Scratch(NamedTuple):
    """The rows and labels of some steps as they are in one view."""

    X: Array
    told: Array
    labels: Array
    restarts: Array  # of the local panel, which nobody is told


def new_scratch(X: Array, told: Array) -> Scratch:
    width = X.shape[1] + N_ADDED
    n_rows, n_labels = len(X), len(told)
    restarts = np.empty(n_labels, np.int64)
    return Scratch(
        np.empty((n_rows, width)), np.empty((n_labels, width)), np.empty(n_labels), restarts
    )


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
    own_views, row_panel, local_panel, forests, naive, stack = contents(experts)
    frames = memos[:, VIEWS:]
    own_views.place_rows(steps, X, told, frames)
    viewed = Steps(
        steps.asks, steps.tells, scratch.labels, steps.ask_slots, steps.tell_slots, steps.is_prompt
    )

    _write_view(own_views, STANDARD, steps, X, told, frames, scratch)
    row_panel.vote_and_learn(viewed, scratch.X, scratch.told, memos, 0, restarts)
    own_views.restore_votes(STANDARD, steps.ask_slots, frames, memos[:, :LOCAL_PANEL])
    if any_of(stack.enabled[LOCAL_PANEL:TREES]):
        _write_view(own_views, LOCAL, steps, X, told, frames, scratch)
        untold = scratch.restarts
        local_panel.vote_and_learn(viewed, scratch.X, scratch.told, memos, LOCAL_PANEL, untold)
        own_views.restore_votes(LOCAL, steps.ask_slots, frames, memos[:, LOCAL_PANEL:TREES])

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
            for k in range(len(naive)):
                if stack.enabled[NAIVE + k]:
                    memo[NAIVE + k] = X[row, naive[k]]
            scores[row, 0] = stack.combine_amounts(memo, memo[VIEWS + views.SIZE])
        if label != NONE:
            stack.learn_amount(memos[steps.tell_slots[label], :, 0], steps.labels[label])
    return any_of(restarts)


@helper
def _write_view(
    own_views: Views, view: int, steps: Steps, X: Array, told: Array, frames: Array, out: Scratch
) -> None:
    own_views.write_labels(view, steps, frames, out.labels)
    if view in (FIXED, STANDARD):
        own_views.write_row_features(X, out.X)
        own_views.write_row_features(told, out.told)
    else:
        own_views.write_local_features(view, X, steps.ask_slots, frames, out.X)
        own_views.write_local_features(view, told, steps.tell_slots, frames, out.told)

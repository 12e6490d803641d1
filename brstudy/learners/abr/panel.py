"""ABR's experts that read the scaled row: least squares, gradient descent and memories."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from brstudy.kernels.heads import Heads, random_heads
from brstudy.kernels.jit import compiled
from brstudy.kernels.labels import to_gradient
from brstudy.kernels.layers import Layers, random_layers
from brstudy.kernels.linalg import add_rows, argmax, copy, dot, fill, softmax
from brstudy.kernels.scaler import Scaler, new_scaler
from brstudy.kernels.simd import padded_zeros
from brstudy.learners.abr.experts import Neighbours, RestartedRLS, empty_neighbours, restarted_rls
from brstudy.learners.abr.settings import Tuning
from brstudy.learners.detectors import hddm_a
from brstudy.learners.linear import Logistic, new_logistic
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, Schema, State

EXPERTS = (
    "sharp_rls",
    "smooth_rls",
    "linear_rls",
    "network",
    "logistic",
    "last_label",
    "short_memory",
    "long_memory",
)
SHARP, SMOOTH, LINEAR, NETWORK, LOGISTIC, LAST_LABEL, MEMORIES = range(7)
MAX_DIRECT = 128  # wider inputs are projected down to this for the experts of quadratic cost


@compiled
class Panel(NamedTuple):
    rate: float
    reads_last_label: bool
    has_memories: bool
    scaler: Scaler
    projection: Array  # empty for narrow inputs
    axes: Array  # 0, 1, 2, ...
    random_units: Layers  # frozen; the first half feeds the sharp fit, the second the smooth one
    fits: tuple[RestartedRLS, RestartedRLS, RestartedRLS]
    network: Layers
    head: Heads
    logistic: Logistic
    neighbours: Neighbours
    last_label: Array  # -1 before the first label
    inputs: Array  # the scaled features, then the last known label, one-hot
    compact: Array  # the scaled features, projected down if they are too many
    error: Array  # the network's scores, and then the gradient of its loss
    votes: Array  # (experts, classes)
    voted_on: Array  # their features and last label; NaN for that once anything has been learnt

    def vote_and_learn(
        self, steps: Steps, X: Array, told: Array, memos: Array, first: int, restarts: Array
    ) -> None:
        """Take the steps, and write the experts' votes into the memos' rows from `first` on.

        It reads the first features of each row, which leaves out the history.
        """
        n_features = len(self.axes)
        for step in range(len(steps.asks)):
            row, label = steps.asks[step], steps.tells[step]
            if row != NONE:
                x = X[row, :n_features]
                last_label = self.last_label[0]
            else:  # a late row is learnt with the last label that was known when it was predicted
                x = told[label, :n_features]
                one_hot = memos[steps.tell_slots[label], first + LAST_LABEL]
                last_label = argmax(one_hot) if one_hot[argmax(one_hot)] > 0 else -1
            if not self.has_voted_on(x, last_label):
                self.collect_votes(x, last_label)
            if row != NONE:
                if self.has_memories:
                    compact = self.compact[: len(self.neighbours.axes)]
                    self.neighbours.vote_by_span(compact, self.votes[MEMORIES:])
                memo = memos[steps.ask_slots[row]]
                for expert in range(len(self.votes)):
                    copy(memo[first + expert], self.votes[expert], memos.shape[2])
            if label != NONE:
                restarts[label] = self.train_experts(x, steps.labels[label])
                if self.reads_last_label:
                    self.last_label[0] = steps.labels[label]

    def has_voted_on(self, x: Array, last_label: int) -> bool:
        """Tell whether `votes` are on these inputs already, as when a label follows its row."""
        is_same = self.voted_on[-1] == last_label
        for j in range(len(x)):
            is_same &= self.voted_on[j] == x[j]
            self.voted_on[j] = x[j]
        self.voted_on[-1] = last_label
        return is_same

    def collect_votes(self, x: Array, last_label: int) -> None:
        """Write the votes on `x` into `votes`, but for the memories', which learn without one."""
        votes = self.votes
        n_classes = votes.shape[1]
        n_compact = len(self.neighbours.axes)
        scaled = self.inputs[: len(x)]
        self.scaler.scale_row(x, scaled)
        for c in range(n_classes):
            votes[LAST_LABEL, c] = c == last_label
        last = self.inputs[len(x) :]
        copy(last, votes[LAST_LABEL], len(last))
        if len(self.projection):
            fill(self.compact, 0.0)
            add_rows(self.compact, n_compact, self.projection, self.axes, scaled, len(x))
        else:
            copy(self.compact, scaled, len(x))

        self.random_units.forward(scaled)
        units = self.random_units.values[1]
        width = self.random_units.sizes[1] // 2
        for expert in range(len(self.fits)):
            fit = self.fits[expert]
            row = fit.rls.query
            row[0] = 1
            copy(row[1:], self.compact, n_compact)
            if expert != LINEAR:
                copy(row[1 + n_compact :], units[expert * width :], width)
            if expert != SHARP:
                copy(row[len(fit.rls.inverse) - len(last) :], last, len(last))
            fit.vote(votes[expert])

        self.network.forward(self.inputs)
        self.head.project(0, self.network.values[-1], votes[NETWORK])
        copy(self.error, votes[NETWORK], n_classes)
        if not self.logistic.is_quantity:
            softmax(votes[NETWORK])
        self.logistic.evaluate(scaled)
        copy(votes[LOGISTIC], self.logistic.scores, n_classes)

    def train_experts(self, x: Array, label: Any) -> int:
        """Learn the sample last voted on. Return how many rows the sharp fit replayed."""
        self.voted_on[-1] = np.nan
        restart = self.fits[SHARP].learn_query(label)
        self.fits[SMOOTH].learn_query(label)
        self.fits[LINEAR].learn_query(label)

        values = self.network.values
        to_gradient(self.error, label)
        # Large activations shorten the step, which keeps the network finite on any input.
        squared_norm = dot(values[0], values[0]) + dot(values[-1], values[-1])
        rate = self.rate / max(1, squared_norm / self.network.sizes[-1])
        self.head.descend(0, values[-1], self.error, rate, self.network.gradients[-1])
        self.network.backward(rate)

        self.logistic.learn_evaluated(label)
        if self.has_memories:
            self.neighbours.remember(self.compact[: len(self.neighbours.axes)], label)
        self.scaler.observe(x)
        return restart

    def state(self) -> State:
        return {
            "scaler": self.scaler.state(),
            "projection": self.projection,
            "random_units": self.random_units.state(),
            "fits": {str(i): fit.state() for i, fit in enumerate(self.fits)},
            "network": self.network.state(),
            "head": self.head.state(),
            "logistic": self.logistic.state(),
            "neighbours": self.neighbours.state() if self.has_memories else None,
            "last_label": self.last_label,
        }


def new_panel(n_features: int, schema: Schema, tuning: Tuning, rng: Generator) -> Panel:
    depth, width = tuning.depth, tuning.width
    target, n_classes = schema.target, schema.n_scores
    n_last = 0 if schema.is_quantity else schema.classes.n_first  # of the one-hot last label
    n_compact = min(n_features, MAX_DIRECT)
    n_projected = n_features if n_features > n_compact else 0
    projection = padded_zeros(n_projected, n_compact, dtype=np.float32)
    projection[:, :n_compact] = rng.normal(0, n_features**-0.5, (len(projection), n_compact))

    # The smooth fit's units mostly read one to three features, which suits tabular rules.
    random_units = random_layers(n_features, [2 * width], rng)
    ranks = rng.random((n_features, width)).argsort(axis=0)
    read = ranks < rng.choice([1, 2, 3, n_features], width)
    random_units.weights[:, width : 2 * width] *= read * np.sqrt(n_features / read.sum(axis=0))

    eager = {"drift_confidence": 0.02, "warning_confidence": 0.1}
    return Panel(
        rate=float(tuning.lr),
        reads_last_label=tuning.history and not schema.is_quantity,
        has_memories=not schema.is_quantity,
        scaler=new_scaler(n_features),
        projection=projection,
        axes=np.arange(n_features, dtype=np.uint32),
        random_units=random_units,
        fits=(
            restarted_rls(1 + n_compact + width, target, 1.0, hddm_a()),
            restarted_rls(1 + n_compact + width + n_last, target, 10.0, hddm_a(**eager)),
            restarted_rls(1 + n_compact + n_last, target, 1.0, hddm_a(**eager)),
        ),
        network=random_layers(n_features + n_last, [width] * depth, rng),
        head=random_heads([width], n_classes, rng),
        logistic=new_logistic(n_features, target, 0.02 if schema.is_quantity else 0.2),
        neighbours=empty_neighbours(n_compact, target),
        last_label=np.full(1, -1),
        inputs=np.zeros(n_features + n_last, np.float32),
        compact=padded_zeros(n_compact, dtype=np.float32),
        error=np.zeros(n_classes),
        votes=np.zeros((len(EXPERTS), n_classes)),
        voted_on=np.full(n_features + 1, np.nan),
    )

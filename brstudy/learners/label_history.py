"""A baseline that sees the earlier labels and no feature.

It mixes simple forecasters by their record: the class shares over several spans, and what has
followed the latest one, two, four and eight labels. So it finds runs and cycles.
"""

from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import copy, fade_and_count, fill
from brstudy.kernels.rounding import round_votes
from brstudy.learners.steps import NONE, Steps
from brstudy.learners.trivial import LabelsOnlyLearner
from brstudy.schema import Array, Schema, State

MEMORIES = (8.0, 64.0, 512.0, 1e12)  # in labels
ORDERS = (1, 2, 4, 8)  # lengths of a context
CONTEXT_MEMORY = 256.0  # in a context's own labels
REPEAT = len(MEMORIES)  # the forecaster after the spans', and before the contexts'
N_FORECASTERS = len(MEMORIES) + 1 + len(ORDERS)
# A memo holds each forecast, the last label, and where each context is counted.
LAST, PLACES = N_FORECASTERS, N_FORECASTERS + 1
MEMO_SIZE = PLACES + len(ORDERS)
# This share of the weight is spread evenly after each label, so that the lead can change.
FIXED_SHARE = 1e-4


@compiled
class LabelForecast(NamedTuple):
    """The forecasters and their weights.

    It learns from the forecasts as they were made, so the weights reflect how late labels come.
    """

    recent: Array  # the latest labels, newest first, counted from 1
    shares: Array  # fading counts: (spans, classes)
    repeats: Array  # fading counts of forecasts whose last label came again, and of all
    followers: Array  # fading counts: (orders, contexts, classes)
    weights: Array
    scores: Array

    def forecast(self, memo: Array) -> None:
        """Write each forecaster's probabilities into `memo`, and their mix into `scores`."""
        n_classes = len(self.scores)
        last = self.recent[0] - 1
        for span in range(len(MEMORIES)):
            total = 0.0
            for c in range(n_classes):
                total += self.shares[span, c]
            for c in range(n_classes):
                memo[span, c] = (self.shares[span, c] + 1 / n_classes) / (total + 1)

        rate = (self.repeats[0] + 0.5) / (self.repeats[1] + 1)
        overall = memo[REPEAT - 1]  # the class shares over the longest span
        for c in range(n_classes):
            memo[REPEAT, c] = overall[c]
            if last >= 0:
                others = (1 - rate) * overall[c] / max(1 - overall[last], 1e-9)
                memo[REPEAT, c] = rate if c == last else min(others, 1 - rate)
        memo[LAST, 0] = last

        place = n_hashed = 0
        for order in range(len(ORDERS)):
            while n_hashed < ORDERS[order]:
                place = (place * 1021 + self.recent[n_hashed]) % self.followers.shape[1]
                n_hashed += 1
            memo[PLACES + order, 0] = place
            counts = self.followers[order, place]
            shorter = memo[REPEAT + order]
            total = 0.0
            for c in range(n_classes):
                total += counts[c]
            for c in range(n_classes):  # a rare context backs off to the shorter one
                memo[REPEAT + order + 1, c] = (counts[c] + 4 * shorter[c]) / (total + 4)

        fill(self.scores, 0.0)
        mass = 0.0
        for forecaster in range(N_FORECASTERS):
            for c in range(n_classes):
                part = self.weights[forecaster] * memo[forecaster, c]
                self.scores[c] += part
                mass += part
        for c in range(n_classes):
            self.scores[c] /= mass

    def record_label(self, label: int, memo: Array) -> None:
        mass = 0.0
        for forecaster in range(N_FORECASTERS):
            self.weights[forecaster] *= memo[forecaster, label] + 1e-6
            mass += self.weights[forecaster]
        for forecaster in range(N_FORECASTERS):
            share = self.weights[forecaster] / mass
            self.weights[forecaster] = (1 - FIXED_SHARE) * share + FIXED_SHARE / N_FORECASTERS

        for span in range(len(MEMORIES)):
            fade_and_count(self.shares[span], label, MEMORIES[span])
        kept = 1 - 1 / CONTEXT_MEMORY
        is_repeat = memo[LAST, 0] == label
        self.repeats[0] = kept * self.repeats[0] + is_repeat
        self.repeats[1] = kept * self.repeats[1] + 1
        for order in range(len(ORDERS)):
            place = int(memo[PLACES + order, 0])
            fade_and_count(self.followers[order, place], label, CONTEXT_MEMORY)
        for age in range(len(self.recent) - 1, 0, -1):
            self.recent[age] = self.recent[age - 1]
        self.recent[0] = label + 1

    def forecast_steps(self, steps: Steps, memos: Array, first: int, scores: Array) -> None:
        """Take the steps, using the rows of each memo from `first` on."""
        for step in range(len(steps.asks)):
            row, label = steps.asks[step], steps.tells[step]
            if row != NONE:
                memo = memos[steps.ask_slots[row], first:]
                self.forecast(memo)
                round_votes(memo[:N_FORECASTERS])
                copy(scores[row], self.scores, len(self.scores))
            if label != NONE:
                self.record_label(steps.labels[label], memos[steps.tell_slots[label], first:])

    def state(self) -> State:
        return {
            "recent": self.recent,
            "shares": self.shares,
            "repeats": self.repeats,
            "followers": self.followers,
            "weights": self.weights,
        }


def new_label_forecast(schema: Schema) -> LabelForecast:
    n_contexts = 4093 if schema.classes.n_first <= 100 else 1031  # primes
    return LabelForecast(
        recent=np.zeros(max(ORDERS), np.int64),
        shares=np.zeros((len(MEMORIES), schema.n_classes)),
        repeats=np.zeros(2),
        followers=np.zeros((len(ORDERS), n_contexts, schema.n_classes), np.float32),
        weights=np.full(N_FORECASTERS, 1 / N_FORECASTERS),
        scores=np.zeros(schema.n_classes),
    )


class LabelHistory(LabelsOnlyLearner):
    memo_size = MEMO_SIZE

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        super().__init__(schema, seed)
        self.core = new_label_forecast(schema)

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        scores = np.empty((len(X), self.schema.n_classes))
        self.core.forecast_steps(steps, memos, 0, scores)
        return scores

    def state(self) -> State:
        return super().state() | self.core.state()

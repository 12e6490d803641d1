"""Baselines that ignore the features. A learner that loses to one has learnt nothing useful."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from brstudy.kernels.jit import kernel
from brstudy.learners.base import Inputs
from brstudy.learners.steps import NONE, Steps
from brstudy.learners.templates.block import BlockLearner
from brstudy.schema import (
    NO_ENTITY,
    NO_LABEL,
    Array,
    Classes,
    Quantity,
    Role,
    Schema,
    State,
    Target,
)


class LabelsOnlyLearner(BlockLearner):
    standardise = False
    label_scale = "raw"

    @classmethod
    def inputs(cls, settings: Mapping[str, Any]) -> Inputs:
        return Inputs.LABELS


class NaiveForecast(LabelsOnlyLearner):
    """A baseline for a quantity, which answers with the feature that has its `role`."""

    targets: ClassVar[tuple[type[Target], ...]] = (Quantity,)
    dtype = np.float64
    role: ClassVar[Role]

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        return X[:, [self.schema.roles.index(self.role)]]


class RunningMean(NaiveForecast):
    """A baseline that predicts the mean of the labels so far: the entity's, if there is one."""

    role = Role.RUNNING_MEAN


class SeasonalNaive(NaiveForecast):
    """A baseline that repeats the latest label from the same time of a season.

    Where there is none, it repeats the last label. Both are the entity's own, if there is one.
    """

    @classmethod
    def refusal(cls, schema: Schema) -> str | None:
        season = cls.role.name.removeprefix("LAST_").lower()
        has_it = cls.role in schema.roles if schema.roles else season in schema.naive_seasons
        if has_it or not schema.is_quantity:
            return super().refusal(schema)
        return f"needs the season of the {season}, which these rows' times do not support."


class LastDay(SeasonalNaive):
    role = Role.LAST_DAY


class LastWeek(SeasonalNaive):
    role = Role.LAST_WEEK


class LastYear(SeasonalNaive):
    role = Role.LAST_YEAR


class NoChange(NaiveForecast):
    """A baseline that repeats the last label. Of a quantity, that is the entity's own.

    A class gets the baseline's accuracy so far as its probability.
    """

    targets: ClassVar[tuple[type[Target], ...]] = (Classes, Quantity)
    role = Role.LAST_LABEL
    memo_size = 1

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        super().__init__(schema, seed)
        self.last = self.n_right = self.n_judged = 0

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        if self.schema.is_quantity:
            return super()._score(steps, X, told, memos)
        n_classes = self.schema.n_classes
        n_known = steps.labels_before()
        labels = np.concatenate([[self.last], steps.labels])
        predicted = self._repeated(labels[n_known], steps, X, told)
        memos[steps.ask_slots, 0, 0] = predicted
        was_right = memos[steps.tell_slots, 0, 0] == steps.labels
        n_right = np.cumsum(np.concatenate([[self.n_right], was_right]))

        rate = (n_right[n_known] + 1) / (self.n_judged + n_known + n_classes)
        rate = np.maximum(rate, 1.001 / n_classes)  # the last label stays the most probable class
        scores = np.repeat((1 - rate[:, None]) / max(n_classes - 1, 1), n_classes, axis=1)
        scores[np.arange(len(X)), predicted] = rate
        self.last = int(labels[-1])
        self.n_right = int(n_right[-1])
        self.n_judged += len(told)
        return scores

    def _repeated(self, last_labels: Array, steps: Steps, X: Array, told: Array) -> Array:
        """Return the label to repeat for each row, given the last one that was known by then."""
        return last_labels

    def state(self) -> State:
        return super().state() | {
            "last": self.last,
            "n_right": self.n_right,
            "n_judged": self.n_judged,
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self.last = int(state["last"])
        self.n_right = int(state["n_right"])
        self.n_judged = int(state["n_judged"])


class EntityNoChange(NoChange):
    """A baseline that repeats the entity's own last label, or anyone's if it has had none.

    Its one feature is the number of the row's entity.
    """

    targets = (Classes,)
    savable = False

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        super().__init__(schema, seed)
        self.last_of = np.full(schema.n_entities, NO_LABEL)

    def _repeated(self, last_labels: Array, steps: Steps, X: Array, told: Array) -> Array:
        _repeat_by_entity(steps, X, told, self.last_of, last_labels)
        return last_labels


@kernel
def _repeat_by_entity(steps: Steps, X: Array, told: Array, last_of: Array, out: Array) -> None:
    for step in range(len(steps.asks)):
        row, label = steps.asks[step], steps.tells[step]
        if row != NONE and X[row, 0] != NO_ENTITY and last_of[int(X[row, 0])] != NO_LABEL:
            out[row] = last_of[int(X[row, 0])]
        if label != NONE and told[label, 0] != NO_ENTITY:
            last_of[int(told[label, 0])] = steps.labels[label]


class Majority(LabelsOnlyLearner):
    """A baseline that predicts the most frequent label so far."""

    def __init__(self, schema: Schema, seed: int = 0) -> None:
        super().__init__(schema, seed)
        self.counts = np.zeros(schema.n_classes, np.int64)

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        scores = shares_so_far(self.counts, steps)
        self.counts += np.bincount(steps.labels, minlength=self.schema.n_classes)
        return scores

    def state(self) -> State:
        return super().state() | {"counts": self.counts}


def shares_so_far(counts: Array, steps: Steps) -> Array:
    """Return for each row the class shares among `counts`, earlier labels, and one of each."""
    arrivals = steps.labels[:, None] == np.arange(len(counts))
    smoothed = np.vstack([counts + 1, arrivals]).cumsum(axis=0)[steps.labels_before()]
    return smoothed / smoothed.sum(axis=1, keepdims=True)

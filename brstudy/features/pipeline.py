"""A learner behind its features: this is what a study runs and a saved model holds."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from brstudy.decisions.choice import rule_for
from brstudy.decisions.rules import Rule
from brstudy.errors import UserError
from brstudy.features.compact_rows import MOST_STEPS, CompactRows
from brstudy.features.maker import FeatureMaker
from brstudy.features.quantities import QuantityHandler
from brstudy.features.settings import FeatureSettings
from brstudy.features.waiting import Slots, WaitingRows
from brstudy.features.widening import Widening
from brstudy.learners.base import Event, Inputs, Learner, learner_class
from brstudy.learners.steps import Predictions, Steps
from brstudy.learners.templates.block import feature_rows
from brstudy.schema import BLOCK, MAX_TERMS, Array, Rows, Schema, State
from brstudy.support.building import build, resolve, settings_of


class Pipeline:
    """A feature maker and a learner. `schema` is the stream's; the learner gets the maker's.

    Kernels check no bounds, so rows that do not come from an `Encoder` must be `checked` first.
    """

    def __init__(
        self,
        new_learner: Callable[[Schema], Learner],
        schema: Schema,
        settings: FeatureSettings | None = None,
        positions: Mapping[str, int] | None = None,
        reads_labels_only: bool = False,
    ) -> None:
        self.schema = schema
        is_naive = reads_labels_only and schema.is_quantity
        self.maker = FeatureMaker(schema, settings or FeatureSettings(), positions, is_naive)
        made = self.maker.schema
        self.learner = new_learner(made)
        if not hasattr(self.learner, "events"):
            name = type(self.learner).__name__
            raise UserError(f"The constructor of {name} must call super().__init__(schema, seed).")
        self.standardise = bool(self.learner.standardise) and not schema.prescaled
        self.waiting_rows = self.maker.new_waiting_rows(schema, self.learner.new_memos(0))
        self.rule = rule_for(schema)
        self.quantity: QuantityHandler | None = None
        if schema.is_quantity:
            n_for_rule = self.rule.memo_size if self.rule else 0
            self.quantity = QuantityHandler(schema, self.maker, self.learner, is_naive, n_for_rule)
            self.waiting_rows.intervals = self.quantity.new_memos(0)
        self._no_rows = Rows.empty(schema.n_features, schema)

    @classmethod
    def from_config(
        cls,
        model: Mapping[str, Any],
        features: Mapping[str, Any],
        schema: Schema,
        seed: int,
        positions: Mapping[str, int] | None = None,
    ) -> "Pipeline":
        settings = FeatureSettings(**features)
        inputs = inputs_of(resolve(model["_target_"]), settings_of(model), settings.kind)
        settings = replace(settings, kind="history" if inputs == Inputs.HISTORY else "none")
        return cls(
            lambda made: build(model, schema=made, seed=seed),
            schema,
            settings,
            positions,
            reads_labels_only=inputs == Inputs.LABELS,
        )

    @classmethod
    def of(cls, learner: Any, schema: Schema, seed: int = 0, **settings: Any) -> "Pipeline":
        """Build a pipeline from a learner's class and its settings."""
        inputs = inputs_of(learner, settings, "none")
        features = FeatureSettings("history" if inputs == Inputs.HISTORY else "none")
        new_learner = partial(learner, seed=seed, **settings)
        return cls(new_learner, schema, features, reads_labels_only=inputs == Inputs.LABELS)

    @property
    def reads_clock(self) -> bool:
        return self.maker.reads_clock

    def start_widening(self) -> Widening:
        """Let a quantity's intervals widen with the horizon. No row may be waiting yet."""
        assert self.quantity
        widening = self.quantity.start_widening()
        self.waiting_rows.intervals = self.quantity.new_memos(0)
        return widening

    def run(self, steps: Steps, rows: Rows) -> Predictions:
        """Take the steps, and return the predictions, whose labels follow any stated decision.

        The rows enter the history, and wait in their slots unless their labels come at once.
        """
        predicted = self._run(steps, rows)
        if not self.rule:
            return predicted
        memos = np.empty((steps.n_rows, self.rule.memo_size))
        if self.quantity and not steps.is_prompt:
            memos = self.waiting_rows.intervals[:, self.quantity.rule_memo]
        return predicted._replace(labels=self.rule.run(steps, predicted, memos))

    def tell(self, slots: Array, labels: Array) -> None:
        """Learn the rows that wait in these slots."""
        self.run(Steps.telling(slots, labels), self._no_rows)

    def predict_rows(self, rows: Rows) -> Predictions:
        """Predict each row as if it were the next, and change nothing. No rule is applied."""
        if len(rows.features) > BLOCK:
            return _joined(
                self.predict_rows(rows.take(block)) for block in _blocks(len(rows.features))
            )
        X = self.maker.preview(rows, self.standardise)
        return self.quantity.preview(rows, X) if self.quantity else self._predict_classes(X)

    def answer_rows(self, rows: Rows, rule: Rule | None = None) -> Predictions:
        """Predict the rows, and decide them by a copy of any rule, or by this stand-in for it."""
        predicted = self.predict_rows(rows)
        if rule := rule or self.spare_rule():
            return predicted._replace(labels=rule.decide(predicted))
        return predicted

    def spare_rule(self) -> Rule | None:
        """Return a copy of any rule, whose threshold can move through rows that leave no mark."""
        return copy.copy(self.rule) if self.rule else None

    def score_features(self, X: Array) -> Array:
        """Return the probabilities for the maker's features, or a quantity as the one column."""
        X = feature_rows(X, self.maker.schema.n_features, np.float64)
        if self.quantity:
            return self.quantity.predict_features(X)[:, None]
        return self._predict_classes(X).outputs

    def learn(self, rows: Rows, labels: Array) -> Predictions:
        """Predict each row, and then learn it."""
        if len(labels) > BLOCK:
            blocks = _blocks(len(labels))
            return _joined(self.learn(rows.take(block), labels[block]) for block in blocks)
        return self.run(Steps.prompt(labels), rows)

    def learn_by_time(self, rows: Rows, labels: Array, is_new: Array, slots: Slots) -> Predictions:
        """Do as `learn` does, but learn the labels of rows that share a time after the last one.

        `is_new` tells for each row after the first whether it begins another time.
        """
        ends = np.append(np.flatnonzero(is_new) + 1, len(labels))
        after = np.repeat(ends, np.diff(ends, prepend=0))
        parts = []
        start = 0
        while start < len(labels):
            block = slice(start, after[min(start + BLOCK, len(labels)) - 1])
            own = slots.take(block.stop - start)
            try:
                steps = Steps.mixed(own, own, labels[block], after[block] - start)
                parts.append(self.run(steps, rows.take(block)))
            finally:
                slots.free(own.tolist())
            start = block.stop
        return _joined(parts)

    def predict(self, X: Array) -> Array:
        return self.predict_rows(self.checked(Rows.plain(X))).labels

    def predict_proba(self, X: Array) -> Array:
        return self.predict_rows(self.checked(Rows.plain(X))).outputs

    def predict_interval(self, X: Array) -> Array:
        """Return a quantity's low and high end for each row."""
        return self.predict_rows(self.checked(Rows.plain(X))).outputs

    def test_then_train(self, X: Array, y: Array) -> Array:
        labels = Steps.checked_prompt(len(X), y, self.schema.target).labels
        return self.learn(self.checked(Rows.plain(X)), labels).labels

    def take_events(self) -> list[Event]:
        """Take the learner's events since the last call, so that they do not pile up."""
        events = list(self.learner.events)
        self.learner.events.clear()
        return events

    def state(self) -> State:
        return {
            "features": self.maker.state(),
            "learner": self.learner.state(),
            "quantity": self.quantity and self.quantity.state(),
            "rule": self.rule and self.rule.state(),
        }

    def restore(self, state: State) -> None:
        self.learner.restore(state["learner"])
        if self.rule:
            self.rule.restore(state.get("rule", {}))

    def checked(self, rows: Rows) -> Rows:
        features = feature_rows(rows.features, self.schema.n_features, np.float64)
        codes = feature_rows(rows.codes, len(self.schema.indicators), np.int64)
        terms = feature_rows(rows.terms, self.schema.n_texts * MAX_TERMS, np.uint32)
        return Rows(features, codes, np.array(rows.times, np.float64), terms)

    def _run(self, steps: Steps, rows: Rows) -> Predictions:
        if steps.is_prompt:
            return self._take_steps(steps, rows, None)
        waiting = self.waiting_rows
        if steps.n_rows:
            waiting.reserve(max(steps.ask_slots.tolist()) + 1)
        if not isinstance(waiting, CompactRows):
            return self._take_steps(steps, rows, waiting)
        parts = []
        cuts = range(MOST_STEPS, len(steps.asks), MOST_STEPS)
        for part, own_rows, _ in steps.cut_at(cuts) if cuts else [(steps, slice(None), None)]:
            with waiting.opened(part) as (own_steps, full):
                parts.append(self._take_steps(own_steps, rows.take(own_rows), full))
        return _joined(parts)

    def _predict_classes(self, X: Array) -> Predictions:
        if isinstance(self.waiting_rows, CompactRows):
            self.waiting_rows.round_features(X)
        steps = Steps.predicting(len(X), self.schema.target)
        return self.learner.run_steps(steps, X, X[:0], self.learner.new_memos(len(X)))

    def _take_steps(self, steps: Steps, rows: Rows, waiting: WaitingRows | None) -> Predictions:
        memos = waiting.memos if waiting else self.learner.new_memos(steps.n_rows)
        if self.quantity:
            return self.quantity.run(steps, rows, self.standardise, waiting, memos)
        X, told = self.maker.make(steps, rows, self.standardise, waiting)
        if isinstance(self.waiting_rows, CompactRows):
            self.waiting_rows.round_features(X)
            if told is not X:
                self.waiting_rows.round_features(told)
        return self.learner.run_steps(steps, X, told, memos)


def _blocks(n_rows: int) -> list[slice]:
    """Cut the rows into blocks, so that a long table needs no more memory than a short one."""
    return [slice(start, start + BLOCK) for start in range(0, n_rows, BLOCK)]


def _joined(parts: Iterable[Predictions]) -> Predictions:
    return Predictions(*map(np.concatenate, zip(*parts, strict=True)))


def inputs_of(learner: Any, settings: Mapping[str, Any], kind: str) -> Inputs:
    """Return what a learner reads: what it insists on, or else the study's kind of `features`."""
    own = learner_class(learner).inputs(settings)
    return own or (Inputs.HISTORY if kind == "history" else Inputs.ROW)

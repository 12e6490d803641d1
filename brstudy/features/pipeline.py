"""A learner behind its features: this is what a study runs and a saved model holds."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from brstudy.errors import UserError
from brstudy.features.maker import FeatureMaker, new_maker
from brstudy.features.settings import FeatureSettings
from brstudy.features.waiting import Slots, WaitingRoom
from brstudy.kernels.calls import Unchecked
from brstudy.learners.base import Event, Inputs, Learner, learner_class
from brstudy.learners.steps import Cast, Steps
from brstudy.learners.templates.block import feature_rows
from brstudy.schema import BLOCK, Array, Rows, Schema, State
from brstudy.support.building import build, resolve, settings_of

_MAKE = Unchecked(FeatureMaker.make)


class Pipeline:
    """`schema` is the stream's; the learner is built for the features that are made of it.

    Kernels check no bounds, so rows that do not come from an `Encoder` must be `checked` first.
    """

    def __init__(
        self,
        new_learner: Callable[[Schema], Learner],
        schema: Schema,
        settings: FeatureSettings | None = None,
        positions: Mapping[str, int] | None = None,
    ) -> None:
        self.schema = schema
        self.maker, made = new_maker(schema, settings or FeatureSettings())
        if positions is not None:
            made = _named(made, positions, self.maker)
        self.learner = new_learner(made)
        if not hasattr(self.learner, "events"):
            name = type(self.learner).__name__
            raise UserError(f"The constructor of {name} must call super().__init__(schema, seed).")
        self.standardise = bool(self.learner.standardise) and not schema.prescaled
        self.room = WaitingRoom(made.n_features, len(schema.indicators), self.learner.new_memos(0))
        no_codes = np.zeros((0, len(schema.indicators)), np.int64)
        self._no_rows = Rows(np.zeros((0, schema.n_features)), no_codes, np.zeros(0))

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
        return cls(lambda made: build(model, schema=made, seed=seed), schema, settings, positions)

    @classmethod
    def of(cls, learner: Any, schema: Schema, seed: int = 0, **settings: Any) -> "Pipeline":
        """From a learner's class."""
        has_history = inputs_of(learner, settings, "none") == Inputs.HISTORY
        features = FeatureSettings("history" if has_history else "none")
        return cls(partial(learner, seed=seed, **settings), schema, features)

    @property
    def reads_clock(self) -> bool:
        return self.maker.has_clock and self.maker.n_past > 0

    def run(self, steps: Steps, rows: Rows) -> Cast:
        """The rows enter the history, and wait in their slots unless their labels come at once."""
        room = self.room
        if steps.is_prompt:
            X = self._features(steps, rows, rows.codes, enter=True)
            return self.learner.run_steps(steps, X, X, self.learner.new_memos(len(X)))
        if steps.n_rows:
            room.make_room(max(steps.ask_slots.tolist()) + 1)
        told_codes = rows.codes
        if self.schema.indicators:
            room.codes[steps.ask_slots] = rows.codes
            told_codes = room.codes.take(steps.tell_slots, axis=0)
        X = self._features(steps, rows, told_codes, enter=True)
        if steps.n_rows:
            room.features[steps.ask_slots] = X
        told = room.features.take(steps.tell_slots, axis=0)
        return self.learner.run_steps(steps, X, told, room.memos)

    def tell(self, slots: Array, labels: Array) -> None:
        """Learn the rows that wait in these slots."""
        self.run(Steps.telling(slots, labels), self._no_rows)

    def peek(self, rows: Rows) -> Cast:
        """Answers each row as if it were the next, and changes nothing."""
        if len(rows.features) > BLOCK:
            return _joined(self.peek(rows.take(block)) for block in _blocks(len(rows.features)))
        steps = Steps.peeking(len(rows.features))
        X = self._features(steps, rows, rows.codes, enter=False)
        return self.learner.run_steps(steps, X, X[:0], self.learner.new_memos(len(X)))

    def learn(self, rows: Rows, labels: Array) -> Cast:
        """Predicts each row, and then learns it."""
        if len(labels) > BLOCK:
            blocks = _blocks(len(labels))
            return _joined(self.learn(rows.take(block), labels[block]) for block in blocks)
        return self.run(Steps.prompt(labels), rows)

    def learn_by_time(self, rows: Rows, labels: Array, slots: Slots) -> Cast:
        """Like `learn`, but the labels of rows that share a time come after the last of them."""
        ends = np.append(np.flatnonzero(rows.times[1:] != rows.times[:-1]) + 1, len(labels))
        after = np.repeat(ends, np.diff(ends, prepend=0))
        casts, start = [], 0
        while start < len(labels):
            block = slice(start, after[min(start + BLOCK, len(labels)) - 1])
            own = slots.take(block.stop - start)
            try:
                steps = Steps.mixed(own, own, labels[block], after[block] - start)
                casts.append(self.run(steps, rows.take(block)))
            finally:
                slots.free(own.tolist())
            start = block.stop
        return _joined(casts)

    def predict(self, X: Array) -> Array:
        return self.peek(self.checked(Rows.plain(X))).predictions

    def predict_proba(self, X: Array) -> Array:
        return self.peek(self.checked(Rows.plain(X))).probabilities

    def test_then_train(self, X: Array, y: Array) -> Array:
        Steps.prompt(y).require_match(len(X), self.schema.n_classes)
        return self.learn(self.checked(Rows.plain(X)), y).predictions

    def take_events(self) -> list[Event]:
        """Those since the last call, so that they do not pile up on an endless stream."""
        events = list(self.learner.events)
        self.learner.events.clear()
        return events

    def state(self) -> State:
        return {"features": self.maker.state(), "learner": self.learner.state()}

    def restore(self, state: State) -> None:
        self.learner.restore(state["learner"])

    def checked(self, rows: Rows) -> Rows:
        features = feature_rows(rows.features, self.schema.n_features, np.float64)
        codes = feature_rows(rows.codes, len(self.schema.indicators), np.int64)
        return Rows(features, codes, np.array(rows.times, np.float64))

    def _features(self, steps: Steps, rows: Rows, told_codes: Array, enter: bool) -> Array:
        X = np.empty((steps.n_rows, len(self.maker.raw)))
        _MAKE.call(self.maker, steps, rows, told_codes, self.standardise, enter, X)
        return X


def _named(made: Schema, positions: Mapping[str, int], maker: FeatureMaker) -> Schema:
    """`positions` are the stream's features by name, of which the maker passes some on."""
    picks = maker.picks.tolist()
    places = {position: place for place, position in enumerate(picks)}
    found = {places[position]: name for name, position in positions.items() if position in places}
    found |= {place: f"(derived {place})" for place in range(len(picks), made.n_features)}
    names = tuple(found[place] for place in range(made.n_features))
    # A column with indicators leans only for a new category, and a study knows all of its own.
    starts = maker.lean_starts[maker.n_indicators > 0].tolist()
    idle = {start + share for start in starts for share in range(maker.n_shares)}
    order = tuple(place for place in found if place not in idle)
    return replace(made, feature_names=names, source_order=order)


def _blocks(n_rows: int) -> list[slice]:
    """So that a long table needs no more scratch memory than a short one."""
    return [slice(start, start + BLOCK) for start in range(0, n_rows, BLOCK)]


def _joined(casts: Iterable[Cast]) -> Cast:
    return Cast(*map(np.concatenate, zip(*casts, strict=True)))


def inputs_of(learner: Any, settings: Mapping[str, Any], kind: str) -> Inputs:
    """A learner may insist on its inputs; any other takes the study's kind of `features`."""
    own = learner_class(learner).inputs(settings)
    return own or (Inputs.HISTORY if kind == "history" else Inputs.ROW)

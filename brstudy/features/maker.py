"""Computes a row's features once, when it is predicted. They are learnt in that form."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.blocks import (
    Blocks,
    follows_from_labels,
    new_blocks,
    new_naive_blocks,
    schema_of_features,
)
from brstudy.features.categories import n_for_new_categories
from brstudy.features.compact_rows import CompactRows
from brstudy.features.held_rows import HeldRows, new_held_rows
from brstudy.features.label_scale import ScaledSteps
from brstudy.features.label_vectors import vector_form
from brstudy.features.settings import FeatureSettings
from brstudy.features.waiting import WaitingRows
from brstudy.kernels.calls import Packed, contents, shared_call
from brstudy.kernels.jit import compiled, helper, inlined
from brstudy.kernels.linalg import copy
from brstudy.kernels.rounding import MOST_EXACT_CLASSES
from brstudy.kernels.scaler import Scaler, new_scaler
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, Rows, Schema, State

_PREVIEW, _PROMPT, _LATE = range(3)  # rows leave no mark, have their labels at once, or wait
_NO_MARKS = np.zeros(0, bool)  # a class is never wild, so none is confirmed


@compiled
class MakerParts(NamedTuple):
    blocks: Blocks
    form: Any  # the labels' vector form
    scaler: Scaler
    held: HeldRows  # the scaler and `changes` see the rows through it
    raw: Array  # the latest row's features, before scaling


class FeatureMaker:
    """Makes the features of a stream with the given schema. Its own `schema` describes them."""

    def __init__(
        self,
        schema: Schema,
        settings: FeatureSettings,
        positions: Mapping[str, int] | None = None,
        is_naive: bool = False,
    ) -> None:
        """Build the blocks, or with `is_naive` those that give a quantity's naive forecasts.

        `positions` are those of the stream's features by name, if known.
        """
        form = vector_form(schema.target)
        blocks = new_naive_blocks(schema, form) if is_naive else new_blocks(schema, settings, form)
        self.blocks = blocks
        self.schema = schema_of_features(schema, blocks, form)
        self._has_seasons = blocks.seasons.width > 0 and bool(schema.seasons)
        n_features = self.schema.n_features
        if positions is not None:
            self.schema = self._named(positions)

        self.scaler = new_scaler(n_features)
        self.held = new_held_rows(schema.simultaneous, n_features, blocks.changes)
        parts = MakerParts(blocks, form, self.scaler, self.held, np.zeros(n_features))
        kind: Any = type(form)  # the blocks' types are otherwise the same for every stream
        self._packed = Packed(parts, MakerParts, kind)
        self._kernel = shared_call(_make, MakerParts, kind)
        # It is shown the rows' features before the learner has any of their labels.
        self.on_made: Callable[[Array], None] | None = None

    @property
    def reads_clock(self) -> bool:
        return self.blocks.clock.width > 0 or self._has_seasons

    def new_waiting_rows(self, stream_schema: Schema, memos: Array) -> WaitingRows:
        """Return an empty store for what the blocks and the learner need when a label comes."""
        blocks = self.blocks
        n_numbers = max(
            blocks.entity_models.moments.shape[2], getattr(blocks.seasons, "n_numbers", 0)
        )
        rows = Rows.empty(n_numbers, stream_schema)
        if self.schema.n_scores > MOST_EXACT_CLASSES:
            return CompactRows(rows, follows_from_labels(blocks), memos)
        return WaitingRows(rows, np.zeros((0, self.schema.n_features)), memos)

    def make(
        self,
        steps: Steps,
        rows: Rows,
        standardise: bool,
        waiting: WaitingRows | None = None,
        scaled: ScaledSteps | None = None,
    ) -> tuple[Array, Array]:
        """Take the steps, and return the features of their rows and of their labels' rows.

        Unless the steps are prompt, rows wait in their slots of `waiting`. A quantity's labels come
        on the fixed scale, and `scaled` has them on the standard one for the blocks that fit a
        model. One that is wild for its series is replaced in `steps` by what it counts as.
        """
        X = np.empty((steps.n_rows, self.schema.n_features))
        labels = (scaled.standard, scaled.is_confirmed) if scaled else (steps.labels, _NO_MARKS)
        inputs = self._packed, steps, *labels, rows
        if waiting is None:
            self._kernel.call((), *inputs, rows, X, standardise, _PROMPT, X, X)
            told = X
        else:
            told = np.empty((len(steps.labels), self.schema.n_features))
            stored = waiting.rows, waiting.features
            self._kernel.call((), *inputs, *stored, standardise, _LATE, X, told)
        if self.on_made:
            self.on_made(X)
        return X, told

    def preview(self, rows: Rows, standardise: bool) -> Array:
        """Return the features that each row would get if it were the next, and change nothing."""
        if self.held.counts[0] == 0:
            return self._preview(rows, standardise)
        is_held_time = rows.times == self.held.latest[0]
        X = np.empty((len(is_held_time), self.schema.n_features))
        if is_held_time.any():
            X[is_held_time] = self._preview(rows.take(is_held_time), standardise)
        if not is_held_time.all():
            with self._held_rows_released():
                X[~is_held_time] = self._preview(rows.take(~is_held_time), standardise)
        return X

    def state(self) -> State:
        states = {name: block.state() for name, block in self.blocks._asdict().items()}
        return {"scaler": self.scaler.state(), "held": self.held.state()} | states

    def _preview(self, rows: Rows, standardise: bool) -> Array:
        steps = Steps.predicting(len(rows.times), self.schema.target)
        X = np.empty((steps.n_rows, self.schema.n_features))
        inputs = self._packed, steps, steps.labels, _NO_MARKS, rows
        self._kernel.call((), *inputs, rows, X, standardise, _PREVIEW, X, X)
        return X

    @contextmanager
    def _held_rows_released(self) -> Iterator[None]:
        changes = self.blocks.changes
        arrays = [*self.scaler.state().values(), *changes.state().values(), self.held.counts]
        copies = [array.copy() for array in arrays]
        try:
            self.held.release(self.scaler, changes)
            yield
        finally:
            for array, original in zip(arrays, copies, strict=True):
                array[...] = original

    def _named(self, positions: Mapping[str, int]) -> Schema:
        passed_on = self.blocks.row.positions.tolist()
        places = {position: place for place, position in enumerate(passed_on)}
        names = {places[at]: name for name, at in positions.items() if at in places}
        for place in range(len(passed_on), self.schema.n_features):
            names[place] = f"(derived {place})"
        # A study knows all of its categories, so the features for new ones never vary there.
        encoding = self.blocks.categories
        stop = self.blocks.row.width + encoding.width
        constant = range(stop - n_for_new_categories(encoding), stop)
        return replace(
            self.schema,
            feature_names=tuple(names[place] for place in sorted(names)),
            source_order=tuple(place for place in names if place not in constant),
        )


def _make(
    packed: Packed,
    steps: Steps,
    standard_labels: Array,
    is_confirmed: Array,
    rows: Rows,
    waiting: Rows,
    waiting_features: Array,
    standardise: bool,
    mode: int,
    X: Array,
    told: Array,
) -> None:
    blocks, _, scaler, held, raw = contents(packed)
    changes = blocks.changes
    holds_rows = len(held.features) > 0
    follows_labels = len(raw) > blocks.row.width
    for step in range(len(steps.asks)):
        row, label = steps.asks[step], steps.tells[step]
        if row != NONE:
            if mode != _PREVIEW and holds_rows and not held.has_time(rows.times[row]):
                held.release(scaler, changes)
                held.start_time(rows.times[row])
            _write_row(packed, rows, row)
            if standardise:
                scaler.scale_row(raw, X[row])
            else:
                scaler.fill_row(raw, X[row])
            if mode != _PREVIEW:
                if holds_rows and held.is_holding():
                    held.hold(raw)
                else:
                    scaler.observe(raw)
                    if changes.width:
                        changes.observe_numbers(raw, scaler)
                _show_row(packed, rows, row)
            if mode == _LATE:
                _keep_row(rows, row, waiting, steps.ask_slots[row])
                copy(waiting_features[steps.ask_slots[row]], X[row], X.shape[1])
        if label != NONE:
            slot = steps.tell_slots[label]
            if held.counts[0]:
                held.release(scaler, changes)
            if mode == _LATE:
                copy(told[label], waiting_features[slot], told.shape[1])
            if follows_labels and not math.isnan(steps.labels[label]):
                counted = steps.labels[label]
                if len(is_confirmed) and not is_confirmed[label]:
                    counted = _counted_label(packed, waiting, slot, counted)
                if counted != steps.labels[label]:
                    steps.labels[label] = counted
                _show_label(packed, waiting, slot, counted, standard_labels[label])


@helper
def _keep_row(rows: Rows, row: int, waiting: Rows, slot: int) -> None:
    copy(waiting.features[slot], rows.features[row], waiting.features.shape[1])
    copy(waiting.codes[slot], rows.codes[row], rows.codes.shape[1])
    copy(waiting.terms[slot], rows.terms[row], rows.terms.shape[1])
    waiting.times[slot] = rows.times[row]


# The next three name each block, since numba's loop over a mixed tuple takes thrice as long. They
# take the parts packed, since a tuple would be passed array by array for every row.
@helper
def _write_row(packed: Packed, rows: Rows, row: int) -> None:
    raw = contents(packed).raw
    at = _write(contents(packed).blocks.row, rows, row, raw, 0)
    if at == len(raw):
        return
    at = _write(contents(packed).blocks.categories, rows, row, raw, at)
    at = _write(contents(packed).blocks.text, rows, row, raw, at)
    at = _write(contents(packed).blocks.changes, rows, row, raw, at)
    at = _write(contents(packed).blocks.labels, rows, row, raw, at)
    at = _write(contents(packed).blocks.category_history, rows, row, raw, at)
    at = _write(contents(packed).blocks.clock, rows, row, raw, at)
    at = _write(contents(packed).blocks.entity_changes, rows, row, raw, at)
    at = _write(contents(packed).blocks.entity_labels, rows, row, raw, at)
    at = _write(contents(packed).blocks.entity_models, rows, row, raw, at)
    _write(contents(packed).blocks.seasons, rows, row, raw, at)


@helper
def _show_row(packed: Packed, rows: Rows, row: int) -> None:
    blocks, scaler = contents(packed).blocks, contents(packed).scaler
    if blocks.clock.width:
        blocks.clock.observe_row(rows, row, scaler)
    if blocks.entity_changes.width:
        blocks.entity_changes.observe_row(rows, row, scaler)


@helper
def _counted_label(packed: Packed, rows: Rows, row: int, label: Any) -> Any:
    return contents(packed).blocks.seasons.counted_label(rows, row, label)


@helper
def _show_label(packed: Packed, rows: Rows, row: int, label: Any, standard_label: Any) -> None:
    form = contents(packed).form
    vector = form.vector
    form.write_vector(label)
    _observe_label(contents(packed).blocks.categories, rows, row, vector)
    _observe_label(contents(packed).blocks.labels, rows, row, vector)
    _observe_label(contents(packed).blocks.entity_labels, rows, row, vector)
    _observe_label(contents(packed).blocks.seasons, rows, row, vector)
    if standard_label != label:
        form.write_vector(standard_label)
    _observe_label(contents(packed).blocks.text, rows, row, vector)
    _observe_label(contents(packed).blocks.entity_models, rows, row, vector)


@inlined
def _write(block: Any, rows: Rows, row: int, raw: Array, start: int) -> int:
    """Write a block's features from `start` on, and return where the next block starts."""
    stop = start + block.width
    if block.width:
        block.write_features(rows, row, raw[start:stop])
    return stop


@inlined
def _observe_label(block: Any, rows: Rows, row: int, vector: Array) -> None:
    if block.width:
        block.observe_label(rows, row, vector)

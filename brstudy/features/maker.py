"""Computes a row's features once, when it is predicted. They are learnt in that form.

The features are blocks that stand side by side. A block is a `@compiled` tuple with

    width                              how many features it gives; 0 turns it off
    write_features(rows, row, out)     which fills `out`, and changes nothing
    observe_row(rows, row, scaler)     if it follows the rows; those of one time in any order
    observe_label(rows, row, vector)   if it follows the labels
    state()                            what a saved model keeps of it
    n_forecasts                        if its first features are forecasts of the label's vector

Every stream has all the blocks, so that one compiled kernel serves all streams.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.categories import (
    CategoryHistory,
    TargetEncoding,
    n_for_new_categories,
    new_category_history,
    new_category_means,
    new_target_encoding,
)
from brstudy.features.entities import (
    EntityChanges,
    EntityLabels,
    new_entity_changes,
    new_entity_labels,
)
from brstudy.features.entity_models import EntityModels, new_entity_models
from brstudy.features.held_rows import HeldRows, new_held_rows
from brstudy.features.history import (
    NumberChanges,
    RecentLabels,
    TimeOfWeek,
    new_number_changes,
    new_recent_labels,
    new_time_of_week,
)
from brstudy.features.label_vectors import vector_form
from brstudy.features.seasons import SeasonalLabels, new_seasonal_labels
from brstudy.features.settings import FeatureSettings
from brstudy.features.text import TextScores, new_text_scores
from brstudy.features.waiting import WaitingRows
from brstudy.kernels.calls import Packed, contents, shared_call
from brstudy.kernels.jit import compiled, helper, inlined
from brstudy.kernels.linalg import copy
from brstudy.kernels.scaler import Scaler, new_scaler
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import MAX_FOLLOWED, Array, Rows, Schema, State

ENCODING_SPAN = 128.0  # of the categories' means, without history
SMALL_COLUMN = 20  # categories; a larger column's indicators give way to its history
_PREVIEW, _PROMPT, _LATE = range(3)  # rows leave no mark, have their labels at once, or wait


@compiled
class RowFeatures(NamedTuple):
    """The row's own numbers and indicators."""

    width: int
    positions: Array  # in the row

    def write_features(self, rows: Rows, row: int, out: Array) -> None:
        for j in range(self.width):
            out[j] = rows.features[row, self.positions[j]]

    def state(self) -> State:
        return {}


class Blocks(NamedTuple):
    """The blocks by their saved names, in the order of their features."""

    row: RowFeatures
    categories: TargetEncoding
    text: TextScores
    changes: NumberChanges  # from here on, they tell of the past
    labels: RecentLabels
    category_history: CategoryHistory
    clock: TimeOfWeek
    entity_changes: EntityChanges
    entity_labels: EntityLabels
    entity_models: EntityModels
    seasons: SeasonalLabels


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
        self, schema: Schema, settings: FeatureSettings, positions: Mapping[str, int] | None = None
    ) -> None:
        """Build the blocks. `positions` are those of the stream's features by name, if known."""
        form = vector_form(schema.target)
        self.blocks = blocks = _new_blocks(schema, settings, form)
        n_features = sum(block.width for block in blocks)
        n_past = sum(block.width for block in blocks[Blocks._fields.index("changes") :])
        self.schema = replace(
            schema, n_features=n_features, indicators=(), n_past=n_past, entity=(), n_texts=0
        )
        self.schema = _with_forecasts(self.schema, blocks, form.n_features)
        if positions is not None:
            self.schema = self._named(positions)

        self.scaler = new_scaler(n_features)
        self.held = new_held_rows(schema.simultaneous, n_features, blocks.changes)
        parts = MakerParts(blocks, form, self.scaler, self.held, np.zeros(n_features))
        kind: Any = type(form)  # the blocks' types are otherwise the same for every stream
        self._packed = Packed(parts, MakerParts, kind)
        self._kernel = shared_call(_make, MakerParts, kind)

    @property
    def reads_clock(self) -> bool:
        return self.blocks.clock.width > 0

    def new_waiting_rows(self, stream_schema: Schema, memos: Array) -> WaitingRows:
        """Return an empty store for what the blocks and the learner need when a label comes."""
        n_numbers = self.blocks.entity_models.moments.shape[2]
        features = np.zeros((0, self.schema.n_features))
        return WaitingRows(Rows.empty(n_numbers, stream_schema), features, memos)

    def make(
        self, steps: Steps, rows: Rows, standardise: bool, waiting: WaitingRows | None = None
    ) -> tuple[Array, Array]:
        """Take the steps, and return the features of their rows and of their labels' rows.

        Unless the steps are prompt, rows wait in their slots of `waiting`.
        """
        X = np.empty((steps.n_rows, self.schema.n_features))
        if waiting is None:
            self._kernel.call((), self._packed, steps, rows, rows, X, standardise, _PROMPT, X, X)
            return X, X
        told = np.empty((len(steps.labels), self.schema.n_features))
        kept = waiting.rows, waiting.features
        self._kernel.call((), self._packed, steps, rows, *kept, standardise, _LATE, X, told)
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
        self._kernel.call((), self._packed, steps, rows, rows, X, standardise, _PREVIEW, X, X)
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


def _new_blocks(schema: Schema, settings: FeatureSettings, form: Any) -> Blocks:
    has_history = settings.kind == "history"
    n_indicators = np.array(schema.indicators, np.int64)
    n_numbers = schema.n_features - int(n_indicators.sum())
    is_kept = (n_indicators <= SMALL_COLUMN) | (not has_history)
    positions = np.flatnonzero(np.repeat([True, *is_kept], [n_numbers, *n_indicators]))
    spans = settings.category_spans if has_history else [ENCODING_SPAN]
    means = new_category_means(schema.indicators, form, spans, settings.shrinkage)
    n_followed = n_numbers if has_history and n_numbers <= MAX_FOLLOWED else 0
    n_columns = len(n_indicators) if has_history else 0
    if not has_history:
        schema = replace(schema, entity=(), seasons=())
    return Blocks(
        row=RowFeatures(len(positions), positions),
        categories=new_target_encoding(n_indicators * is_kept, form, means),
        text=new_text_scores(schema.n_texts, form),
        changes=new_number_changes(n_followed, settings.row_span),
        labels=new_recent_labels(form, settings.label_spans if has_history else []),
        category_history=new_category_history(n_columns, form, means),
        clock=new_time_of_week(has_history and schema.has_clock),
        entity_changes=new_entity_changes(schema, n_followed, settings),
        entity_labels=new_entity_labels(schema, form, settings),
        entity_models=new_entity_models(schema, n_followed, form),
        seasons=new_seasonal_labels(schema, form, settings),
    )


def _with_forecasts(schema: Schema, blocks: Blocks, group_width: int) -> Schema:
    """Return the schema with the starts of the blocks' forecasts."""
    shares: list[int] = []
    log_odds: list[int] = []
    start = 0
    for block in blocks:
        own = log_odds if isinstance(block, TextScores | EntityModels) else shares
        own += range(start, start + getattr(block, "n_forecasts", 0) * group_width, group_width)
        start += block.width
    return replace(schema, share_starts=tuple(shares), log_odds_starts=tuple(log_odds))


def _make(
    packed: Packed,
    steps: Steps,
    rows: Rows,
    waiting: Rows,
    waiting_features: Array,
    standardise: bool,
    mode: int,
    X: Array,
    told: Array,
) -> None:
    blocks, form, scaler, held, raw = contents(packed)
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
            if follows_labels:
                form.write_vector(steps.labels[label])
                _show_label(packed, waiting, slot)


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
def _show_label(packed: Packed, rows: Rows, row: int) -> None:
    vector = contents(packed).form.vector
    _observe_label(contents(packed).blocks.categories, rows, row, vector)
    _observe_label(contents(packed).blocks.text, rows, row, vector)
    _observe_label(contents(packed).blocks.labels, rows, row, vector)
    _observe_label(contents(packed).blocks.entity_labels, rows, row, vector)
    _observe_label(contents(packed).blocks.entity_models, rows, row, vector)
    _observe_label(contents(packed).blocks.seasons, rows, row, vector)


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

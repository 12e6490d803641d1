"""Computes a row's features once, when it is predicted. They are learnt in that form.

The features are blocks that stand side by side. A block is a `@compiled` tuple with

    width                                 how many features it gives; 0 turns it off
    write_features(x, codes, time, out)   which fills `out`, and changes nothing
    observe_row(x, time, scaler)          if it follows the rows
    observe_label(codes, vector)          if it follows the labels
    state()                               what a saved model keeps of it

Every stream has all the blocks, so that one compiled kernel serves all streams.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numba import literal_unroll

from brstudy.features.categories import (
    n_for_new_categories,
    new_category_history,
    new_category_means,
    new_target_encoding,
)
from brstudy.features.history import new_number_changes, new_recent_labels, new_time_of_week
from brstudy.features.label_vectors import vector_form
from brstudy.features.settings import FeatureSettings
from brstudy.kernels.calls import Packed, contents, shared_call
from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.scaler import Scaler, new_scaler
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import MAX_FOLLOWED, Array, Rows, Schema, State

ENCODING_SPAN = 128.0  # of the categories' means, without history
SMALL_COLUMN = 20  # categories; a larger column's indicators give way to its history


@compiled
class RowFeatures(NamedTuple):
    """The row's own numbers and indicators."""

    width: int
    positions: Array  # in the row

    def write_features(self, x: Array, codes: Array, time: float, out: Array) -> None:
        for j in range(self.width):
            out[j] = x[self.positions[j]]

    def state(self) -> State:
        return {}


@compiled
class Blocks(NamedTuple):
    writers: tuple[Any, ...]
    row_observers: tuple[Any, ...]
    label_observers: tuple[Any, ...]
    starts: Array  # of each writer's features, and last their number
    form: Any  # the labels' vector form
    scaler: Scaler
    raw: Array  # the latest row's features, before scaling


class FeatureMaker:
    """Makes the features of a stream with the given schema. Its own `schema` describes them."""

    def __init__(
        self, schema: Schema, settings: FeatureSettings, positions: Mapping[str, int] | None = None
    ) -> None:
        """Build the blocks. `positions` are those of the stream's features by name, if known."""
        form = vector_form(schema.target)
        present, past = _new_blocks(schema, settings, form)
        self.blocks = present | past
        writers = tuple(self.blocks.values())
        starts = np.cumsum([0, *(block.width for block in writers)])
        self.starts = dict(zip(self.blocks, starts.tolist(), strict=False))
        n_features = int(starts[-1])
        n_past = sum(block.width for block in past.values())
        self.schema = replace(schema, n_features=n_features, indicators=(), n_past=n_past)
        if positions is not None:
            self.schema = self._named(positions)

        self.scaler = new_scaler(n_features)
        compiled_blocks = Blocks(
            writers=writers,
            row_observers=tuple(each for each in writers if hasattr(each, "observe_row")),
            label_observers=tuple(each for each in writers if hasattr(each, "observe_label")),
            starts=starts,
            form=form,
            scaler=self.scaler,
            raw=np.zeros(n_features),
        )
        kind: Any = type(form)  # the blocks' types are otherwise the same for every stream
        self._packed = Packed(compiled_blocks, Blocks, kind)
        self._kernel = shared_call(_make, Blocks, kind)

    @property
    def reads_clock(self) -> bool:
        return self.blocks["clock"].width > 0

    def make(
        self, steps: Steps, rows: Rows, told_codes: Array, standardise: bool, observe: bool
    ) -> Array:
        """Return the rows' features. Without `observe`, each is taken for the next row."""
        X = np.empty((steps.n_rows, self.schema.n_features))
        self._kernel.call((), self._packed, steps, rows, told_codes, standardise, observe, X)
        return X

    def state(self) -> State:
        states = {name: block.state() for name, block in self.blocks.items()}
        return {"scaler": self.scaler.state()} | states

    def _named(self, positions: Mapping[str, int]) -> Schema:
        passed_on = self.blocks["row"].positions.tolist()
        places = {position: place for place, position in enumerate(passed_on)}
        names = {places[at]: name for name, at in positions.items() if at in places}
        for place in range(len(passed_on), self.schema.n_features):
            names[place] = f"(derived {place})"
        # A study knows all of its categories, so the features for new ones never vary there.
        encoding = self.blocks["categories"]
        stop = self.starts["categories"] + encoding.width
        constant = range(stop - n_for_new_categories(encoding), stop)
        return replace(
            self.schema,
            feature_names=tuple(names[place] for place in sorted(names)),
            source_order=tuple(place for place in names if place not in constant),
        )


def _new_blocks(
    schema: Schema, settings: FeatureSettings, form: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the blocks that describe the row, and then those of the past, by their saved names."""
    has_history = settings.kind == "history"
    n_indicators = np.array(schema.indicators, np.int64)
    n_numbers = schema.n_features - int(n_indicators.sum())
    is_kept = (n_indicators <= SMALL_COLUMN) | (not has_history)
    positions = np.flatnonzero(np.repeat([True, *is_kept], [n_numbers, *n_indicators]))
    spans = settings.category_spans if has_history else [ENCODING_SPAN]
    means = new_category_means(schema.indicators, form, spans, settings.shrinkage)
    present = {
        "row": RowFeatures(len(positions), positions),
        "categories": new_target_encoding(n_indicators * is_kept, form, means),
    }

    n_followed = n_numbers if has_history and n_numbers <= MAX_FOLLOWED else 0
    n_columns = len(n_indicators) if has_history else 0
    past = {
        "changes": new_number_changes(n_followed, settings.row_span),
        "labels": new_recent_labels(form, settings.label_spans if has_history else []),
        "category_history": new_category_history(n_columns, form, means),
        "clock": new_time_of_week(has_history and schema.has_clock),
    }
    return present, past


def _make(
    packed: Packed,
    steps: Steps,
    rows: Rows,
    told_codes: Array,
    standardise: bool,
    observe: bool,
    out: Array,
) -> None:
    writers, row_observers, label_observers, starts, form, scaler, raw = contents(packed)
    follows_rows = _is_any_on(row_observers)
    follows_labels = _is_any_on(label_observers)
    for step in range(len(steps.asks)):
        row, label = steps.asks[step], steps.tells[step]
        if row != NONE:
            x, time = rows.features[row], rows.times[row]
            _write_row(writers, starts, x, rows.codes[row], time, raw)
            if standardise:
                scaler.scale_row(raw, out[row])
            else:
                scaler.fill_row(raw, out[row])
            if observe:
                scaler.observe(raw)
            if observe and follows_rows:
                _show_row(row_observers, x, time, scaler)
        if label != NONE and follows_labels:
            form.write_vector(steps.labels[label])
            _show_label(label_observers, told_codes[label], form.vector)


# Each loop over blocks has a function of its own. numba takes stack space each time that it enters
# such a loop, and gives that back only on return, so inside `_make` it would overflow the stack.
@helper
def _is_any_on(blocks: Any) -> bool:
    width = 0
    for block in literal_unroll(blocks):
        width += block.width
    return width > 0


@helper
def _write_row(blocks: Any, starts: Array, x: Array, codes: Array, time: float, raw: Array) -> None:
    number = 0
    for block in literal_unroll(blocks):
        if starts[number] == len(raw):
            break
        if block.width > 0:
            block.write_features(x, codes, time, raw[starts[number] : starts[number + 1]])
        number += 1  # noqa: SIM113 (numba cannot unroll `enumerate`)


@helper
def _show_row(blocks: Any, x: Array, time: float, scaler: Scaler) -> None:
    for block in literal_unroll(blocks):
        if block.width > 0:
            block.observe_row(x, time, scaler)


@helper
def _show_label(blocks: Any, codes: Array, vector: Array) -> None:
    for block in literal_unroll(blocks):
        if block.width > 0:
            block.observe_label(codes, vector)

"""Which blocks of features a learner gets, and what its schema says of them.

The features are blocks that stand side by side. A block is a `@compiled` tuple with

    width                              how many features it gives; 0 turns it off
    write_features(rows, row, out)     which fills `out`, and changes nothing
    observe_row(rows, row, scaler)     if it follows the rows; those of one time in any order
    observe_label(rows, row, vector)   if it follows the labels
    state()                            what a saved model keeps of it
    n_forecasts                        if its first features are forecasts of the label's vector

Every stream has all the blocks, so that one compiled kernel serves each kind of target.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.categories import (
    CategoryHistory,
    TargetEncoding,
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
from brstudy.features.history import (
    NumberChanges,
    RecentLabels,
    TimeOfWeek,
    new_number_changes,
    new_recent_labels,
    new_time_of_week,
)
from brstudy.features.seasons import SeasonalLabels, new_seasonal_labels
from brstudy.features.series import SeriesHistory, new_series_history, series_roles
from brstudy.features.settings import FeatureSettings
from brstudy.features.text import TextScores, new_text_scores
from brstudy.kernels.jit import compiled
from brstudy.schema import MAX_FOLLOWED, Array, Role, Rows, Schema, State

ENCODING_SPAN = 128.0  # of the categories' means, without history
SMALL_COLUMN = 20  # categories; a larger column's indicators give way to its history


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
    seasons: SeasonalLabels | SeriesHistory  # the second is a quantity's


def new_blocks(schema: Schema, settings: FeatureSettings, form: Any) -> Blocks:
    has_history = settings.kind == "history"
    n_indicators = np.array(schema.indicators, np.int64)
    n_numbers = schema.n_features - int(n_indicators.sum())
    is_kept = (n_indicators <= SMALL_COLUMN) | (not has_history)
    positions = np.flatnonzero(np.repeat([True, *is_kept], [n_numbers, *n_indicators]))
    spans = settings.category_spans if has_history else [ENCODING_SPAN]
    means = new_category_means(schema.indicators, form, spans, settings.shrinkage)
    n_followed = n_numbers if has_history and n_numbers <= MAX_FOLLOWED else 0
    n_columns = len(n_indicators) if has_history else 0
    has_only_a_clock = not (schema.n_features or schema.indicators or schema.n_texts)
    if not has_history:
        schema = replace(schema, entity=(), seasons=())
    seasons: SeasonalLabels | SeriesHistory
    if schema.is_quantity:
        seasons = new_series_history(schema, n_followed, form, settings, has_history)
    else:
        seasons = new_seasonal_labels(schema, form, settings.season_spans)
    return Blocks(
        row=RowFeatures(len(positions), positions),
        categories=new_target_encoding(n_indicators * is_kept, form, means),
        text=new_text_scores(schema.n_texts, form),
        changes=new_number_changes(n_followed, settings.row_span),
        labels=new_recent_labels(form, settings.label_spans if has_history else []),
        category_history=new_category_history(n_columns, form, means),
        clock=new_time_of_week(
            schema.has_clock and (has_history or (has_only_a_clock and schema.is_quantity))
        ),
        entity_changes=new_entity_changes(schema, n_followed, settings),
        entity_labels=new_entity_labels(schema, form, settings),
        entity_models=new_entity_models(schema, n_followed, form),
        seasons=seasons,
    )


def new_naive_blocks(schema: Schema, form: Any) -> Blocks:
    """Return the blocks for the baselines of a quantity, which read only the naive forecasts."""
    settings = FeatureSettings()
    series = new_series_history(schema, 0, form, settings, is_on=True, is_naive=True)
    return new_blocks(Schema(0, target=schema.target), settings, form)._replace(seasons=series)


def schema_of_features(schema: Schema, blocks: Blocks, form: Any) -> Schema:
    """Return what a learner is told of the blocks' features. `schema` is the stream's."""
    made = replace(
        schema,
        n_features=sum(block.width for block in blocks),
        n_past=sum(block.width for block in blocks[Blocks._fields.index("changes") :]),
        indicators=(),
        entity=(),
        n_texts=0,
    )
    if schema.is_quantity:
        return replace(made, roles=tuple(role for each in blocks for role in _roles(each, schema)))
    shares: list[int] = []
    log_odds: list[int] = []
    start = 0
    for block in blocks:
        own = log_odds if isinstance(block, TextScores | EntityModels) else shares
        stop = start + getattr(block, "n_forecasts", 0) * form.n_features
        own += range(start, stop, form.n_features)
        start += block.width
    return replace(made, share_starts=tuple(shares), log_odds_starts=tuple(log_odds))


def follows_from_labels(blocks: Blocks) -> Array:
    """Tell for each feature whether its block learns from the labels."""
    of_rows_alone = RowFeatures | NumberChanges | TimeOfWeek | EntityChanges
    flags = [not isinstance(block, of_rows_alone) for block in blocks]
    return np.repeat(flags, [block.width for block in blocks])


def _roles(block: Any, schema: Schema) -> list[Role]:
    if isinstance(block, SeriesHistory):
        return series_roles(schema, block.n_numbers) if block.width else []
    if isinstance(block, RowFeatures | TargetEncoding | TextScores | TimeOfWeek):
        return [Role.ROW] * block.width
    # An entity's model answers on the standard scale, and so gives no forecast like the others.
    n_forecasts = 0 if isinstance(block, EntityModels) else getattr(block, "n_forecasts", 0)
    return [Role.FORECAST] * n_forecasts + [Role.PAST] * (block.width - n_forecasts)

"""The blocks of features that tell what labels a row's categories have had."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.keyed_means import KeyedMeans, new_keyed_means
from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import fill
from brstudy.schema import Array, Rows, State

MOST_WIDE_SLOTS = 2**17  # if any column has too many categories for indicators
MAX_NUMBERS = 2**23


@helper
def category_key(column: int, code: int) -> int:
    return code * 8192 + column + 1


@compiled
class TargetEncoding(NamedTuple):
    """Stands for a category that has no indicator: its mean label, less the overall mean.

    A column without indicators has a group of features of its own. The categories that are new in
    the other columns share the last group.
    """

    width: int
    group_width: int
    groups: Array  # per column
    n_indicators: Array  # per column
    longest_span: int
    means: KeyedMeans

    def write_features(self, rows: Rows, row: int, out: Array) -> None:
        codes = rows.codes[row]
        fill(out, 0.0)
        for column in range(len(self.groups)):
            if codes[column] > self.n_indicators[column]:
                start = self.groups[column] * self.group_width
                group = out[start : start + self.group_width]
                slot, is_known = self.means.slots.find_slot(category_key(column, codes[column]))
                self.means.add_means(slot, is_known, self.longest_span, True, group)

    def observe_label(self, rows: Rows, row: int, vector: Array) -> None:
        self.means.count_label(vector)
        for column in range(len(self.groups)):
            self.means.add_under(category_key(column, rows.codes[row, column]), vector)

    def state(self) -> State:
        return self.means.state()


@compiled
class CategoryHistory(NamedTuple):
    """Each category's mean label over each span. `TargetEncoding` keeps these means up to date."""

    width: int
    n_forecasts: int
    means: KeyedMeans

    def write_features(self, rows: Rows, row: int, out: Array) -> None:
        per_column = len(self.means.memories) * self.means.group_width
        for column in range(rows.codes.shape[1]):
            key = category_key(column, rows.codes[row, column])
            self.means.write_means(key, out[column * per_column :])

    def state(self) -> State:
        return {}


def new_category_means(
    indicators: Sequence[int], form: Any, spans: Sequence[float], shrinkage: float
) -> KeyedMeans:
    """Build the means for a schema's `indicators`. `form` is the labels' vector form."""
    wanted = MOST_WIDE_SLOTS if 0 in indicators else 4 * sum(indicators) + 4096
    return new_keyed_means(wanted if indicators else 0, MAX_NUMBERS, form, spans, shrinkage)


def new_target_encoding(n_indicators: Array, form: Any, means: KeyedMeans) -> TargetEncoding:
    """Build the block. `n_indicators` counts each column's indicators that the learner reads."""
    is_wide = n_indicators == 0
    groups = np.where(is_wide, np.cumsum(is_wide) - 1, is_wide.sum())
    n_groups = int(groups.max(initial=-1)) + 1
    return TargetEncoding(
        width=n_groups * form.n_features,
        group_width=form.n_features,
        groups=groups,
        n_indicators=n_indicators,
        longest_span=int(np.argmax(means.memories)),
        means=means,
    )


def new_category_history(n_columns: int, form: Any, means: KeyedMeans) -> CategoryHistory:
    n_forecasts = n_columns * len(means.memories)
    return CategoryHistory(n_forecasts * form.n_features, n_forecasts, means)


def n_for_new_categories(encoding: TargetEncoding) -> int:
    """Count the block's last features that are 0 until a column with indicators meets a new one."""
    return encoding.group_width if encoding.n_indicators.any() else 0

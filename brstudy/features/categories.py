"""The blocks of features that tell what labels a row's categories have had."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.keyed_slots import KeyedSlots, new_keyed_slots
from brstudy.features.label_vectors import fade_and_add, weight_of
from brstudy.features.settings import memory_of
from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import fill
from brstudy.schema import Array, State

OVERALL_MEMORY = 2048.0
MOST_WIDE_SLOTS = 2**17  # if any column has too many categories for indicators
MAX_NUMBERS = 2**23


@compiled
class CategoryMeans(NamedTuple):
    """The running means of each category's label vectors, shrunk towards the overall mean."""

    shrinkage: float
    memories: Array  # per span
    slots: KeyedSlots
    sums: Array  # (slots, spans, entries of a label vector)
    overall: Array  # the sum over all categories
    n_labels: Array  # their plain count, and their faded one

    def overall_mean(self, c: int) -> float:
        return (self.overall[c] + 1 / len(self.overall)) / (self.n_labels[1] + 1)

    def add_means(self, slot: int, is_known: bool, span: int, centred: bool, out: Array) -> None:
        """Add the category's features to `out`, less the overall ones if `centred`."""
        sums = self.sums[slot, span]
        weight = weight_of(sums)
        for i in range(len(out)):
            c = len(sums) - 1 - len(out) + i
            usual = self.overall_mean(c)
            mean = usual
            if is_known:
                mean = (sums[c] + self.shrinkage * usual) / (weight + self.shrinkage)
            out[i] += mean - usual if centred else mean

    def add_label(self, codes: Array, vector: Array) -> None:
        fade_and_add(self.overall, vector, OVERALL_MEMORY)
        self.n_labels[0] += 1
        self.n_labels[1] = self.n_labels[1] * (1 - 1 / OVERALL_MEMORY) + 1
        for column in range(len(codes)):
            key = _key(column, codes[column])
            slot, is_known = self.slots.claim_slot(key, int(self.n_labels[0]))
            for span in range(len(self.memories)):
                if not is_known:
                    fill(self.sums[slot, span], 0.0)
                fade_and_add(self.sums[slot, span], vector, self.memories[span])

    def state(self) -> State:
        own = {"sums": self.sums, "overall": self.overall, "n_labels": self.n_labels}
        return self.slots.state() | own


@helper
def _key(column: int, code: int) -> int:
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
    means: CategoryMeans

    def write_features(self, x: Array, codes: Array, time: float, out: Array) -> None:
        fill(out, 0.0)
        for column in range(len(self.groups)):
            if codes[column] > self.n_indicators[column]:
                start = self.groups[column] * self.group_width
                group = out[start : start + self.group_width]
                slot, is_known = self.means.slots.find_slot(_key(column, codes[column]))
                self.means.add_means(slot, is_known, self.longest_span, True, group)

    def observe_label(self, codes: Array, vector: Array) -> None:
        self.means.add_label(codes, vector)

    def state(self) -> State:
        return self.means.state()


@compiled
class CategoryHistory(NamedTuple):
    """Each category's mean label over each span. `TargetEncoding` keeps these means up to date."""

    width: int
    group_width: int
    means: CategoryMeans

    def write_features(self, x: Array, codes: Array, time: float, out: Array) -> None:
        fill(out, 0.0)
        start = 0
        for column in range(len(codes)):
            slot, is_known = self.means.slots.find_slot(_key(column, codes[column]))
            for span in range(len(self.means.memories)):
                group = out[start : start + self.group_width]
                self.means.add_means(slot, is_known, span, False, group)
                start += self.group_width

    def state(self) -> State:
        return {}


def new_category_means(
    indicators: Sequence[int], form: Any, spans: Sequence[float], shrinkage: float
) -> CategoryMeans:
    """Build the means for a schema's `indicators`. `form` is the labels' vector form."""
    n_entries = len(form.vector)
    wanted = MOST_WIDE_SLOTS if 0 in indicators else 4 * sum(indicators) + 4096
    affordable = MAX_NUMBERS // (len(spans) * n_entries)
    slots = new_keyed_slots(min(wanted, affordable) if indicators else 0)
    return CategoryMeans(
        shrinkage=float(shrinkage),
        memories=np.array([memory_of(span) for span in spans], np.float64),
        slots=slots,
        sums=np.zeros((len(slots.keys), len(spans), n_entries), np.float32),
        overall=np.zeros(n_entries),
        n_labels=np.zeros(2),
    )


def new_target_encoding(n_indicators: Array, form: Any, means: CategoryMeans) -> TargetEncoding:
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


def new_category_history(n_columns: int, form: Any, means: CategoryMeans) -> CategoryHistory:
    width = n_columns * len(means.memories) * form.n_features
    return CategoryHistory(width, form.n_features, means)


def n_for_new_categories(encoding: TargetEncoding) -> int:
    """Count the block's last features that are 0 until a column with indicators meets a new one."""
    return encoding.group_width if encoding.n_indicators.any() else 0

"""Computes a row's features, once, when it is predicted. They are learnt in that form.

    features=none      numbers, indicators, leans
    features=history   the same, then the past: changes, distances from running means, class
                       shares, each category's class shares, the clock

A category's lean is its class shares less the overall ones. A column without indicators has its
own, and the categories that are new in the other columns share one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from brstudy.features.categories import CategoryShares, new_category_shares
from brstudy.features.history import N_CLOCK_FEATURES, History, new_history
from brstudy.features.settings import FeatureSettings
from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import fill
from brstudy.kernels.scaler import Scaler, new_scaler
from brstudy.learners.steps import NONE, Steps
from brstudy.schema import Array, Rows, Schema, State

LEAN_SPAN = 128.0
SMALL_COLUMN = 20  # categories; a larger column's indicators give way to its history


@compiled
class FeatureMaker(NamedTuple):
    n_past: int
    has_clock: bool
    n_shares: int  # per group of class shares: with two classes, one says it all
    lean_span: int  # the longest of the categories' spans
    picks: Array  # the row's features that are passed on
    n_indicators: Array  # per categorical column, among those
    lean_starts: Array  # likewise: where its lean goes
    categories: CategoryShares
    history: History
    scaler: Scaler
    raw: Array  # the latest row's features, before scaling

    def gather(self, x: Array, codes: Array, time: float) -> None:
        """Fill `raw`."""
        raw, at, n_shares = self.raw, len(self.picks), self.n_shares
        for j in range(at):
            raw[j] = x[self.picks[j]]
        fill(raw[at:], 0.0)
        for column in range(len(self.n_indicators)):
            if codes[column] > self.n_indicators[column]:
                lean = raw[self.lean_starts[column] :][:n_shares]
                self.categories.add_shares(column, codes[column], self.lean_span, True, lean)
        if self.n_past == 0:
            return

        at = len(raw) - self.n_past
        self.history.compare_numbers(x, raw[at:])
        at += 2 * len(self.history.previous)
        for span in range(len(self.history.label_memories)):
            self.history.recent_shares(span, raw[at : at + n_shares])
            at += n_shares
        for column in range(len(self.n_indicators)):
            for span in range(len(self.categories.memories)):
                self.categories.add_shares(
                    column, codes[column], span, False, raw[at : at + n_shares]
                )
                at += n_shares
        if self.has_clock:
            self.history.read_clock(time, raw[at:])

    def make(
        self,
        steps: Steps,
        rows: Rows,
        told_codes: Array,
        standardise: bool,
        enter: bool,
        out: Array,
    ) -> None:
        """Without `enter`, each row is described as if it were the next, and nothing changes."""
        for step in range(len(steps.asks)):
            row, label = steps.asks[step], steps.tells[step]
            if row != NONE:
                self.gather(rows.features[row], rows.codes[row], rows.times[row])
                if standardise:
                    self.scaler.scale_row(self.raw, out[row])
                else:
                    self.scaler.fill_row(self.raw, out[row])
                if enter:
                    self.scaler.observe(self.raw)
                    self.history.enter_row(rows.features[row], rows.times[row], self.scaler)
            if label != NONE:
                self.history.enter_label(steps.labels[label])
                if len(self.n_indicators):
                    self.categories.count_label(told_codes[label], steps.labels[label])

    def state(self) -> State:
        return {
            "scaler": self.scaler.state(),
            "categories": self.categories.state(),
            "history": self.history.state(),
        }


def new_maker(schema: Schema, settings: FeatureSettings) -> tuple[FeatureMaker, Schema]:
    """For a stream's schema. Also returns the schema of what it makes."""
    sizes, has_history = np.array(schema.indicators, np.int64), settings.kind == "history"
    n_numbers = schema.n_features - int(sizes.sum())
    n_shares = 1 if schema.n_first_classes == 2 else schema.n_first_classes
    history = new_history(n_numbers, schema.n_first_classes, settings)
    spans, picks, n_past = [LEAN_SPAN], np.arange(schema.n_features), 0
    if has_history:
        picks = picks[np.repeat([True, *(sizes <= SMALL_COLUMN)], [n_numbers, *sizes])]
        spans, sizes = settings.category_spans, np.where(sizes <= SMALL_COLUMN, sizes, 0)
        n_groups = len(settings.label_spans) + len(sizes) * len(spans)
        n_past = 2 * len(history.previous) + n_groups * n_shares
        n_past += N_CLOCK_FEATURES if schema.has_clock else 0

    is_wide = sizes == 0
    leans = np.where(is_wide, np.cumsum(is_wide) - 1, is_wide.sum())
    n_features = len(picks) + int(leans.max(initial=-1) + 1) * n_shares + n_past
    maker = FeatureMaker(
        n_past=n_past,
        has_clock=bool(schema.has_clock),
        n_shares=n_shares,
        lean_span=int(np.argmax(spans)),
        picks=picks,
        n_indicators=sizes,
        lean_starts=len(picks) + leans * n_shares,
        categories=new_category_shares(schema, spans, settings.shrinkage),
        history=history,
        scaler=new_scaler(n_features),
        raw=np.zeros(n_features),
    )
    return maker, replace(schema, n_features=n_features, indicators=(), n_past=n_past)

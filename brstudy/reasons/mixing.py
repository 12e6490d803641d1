"""Answers rows in which some columns, with all that follows from them, are another row's."""

import numpy as np

from brstudy.features.categories import n_for_new_categories
from brstudy.features.pipeline import Pipeline
from brstudy.kernels.scaler import CLIP
from brstudy.reasons.layout import NO_SOURCE, Layout
from brstudy.schema import Array, Rows
from brstudy.tabular.encoder import Encoder

_CELLS_AT_ONCE = 500_000


class Mixer:
    """Works on split rows: a row's features, followed by the terms of those with several sources.

    It changes nothing in the pipeline.
    """

    def __init__(self, pipeline: Pipeline, encoder: Encoder) -> None:
        self.pipeline = pipeline
        self.layout = layout = Layout(pipeline.maker.blocks, encoder)
        self.sources = layout.sources
        self.n_features = len(layout.owners)
        self._offsets = np.array(layout.offsets, np.int64).reshape(-1, 3).T
        self._modelled = np.array(layout.features_of("entity_models"), np.int64)
        self._n_modelled_numbers = pipeline.maker.blocks.entity_models.moments.shape[2]

        # The terms are in the order of `split`.
        owners = np.array(layout.owners, np.int64)
        offset, _, offset_sources = self._offsets
        numbers = np.array(layout.numbers[: self._n_modelled_numbers], np.int64)
        sums = [offset, offset, self._modelled, np.tile(self._modelled, len(numbers))]
        sources = [owners[offset], offset_sources, owners[self._modelled]]
        self._term_sources = np.concatenate([*sources, numbers.repeat(len(self._modelled))])
        self._term_order = np.argsort(np.concatenate(sums), kind="stable")
        in_order = np.concatenate(sums)[self._term_order]
        self._sums, self._first_terms = np.unique(in_order, return_index=True)
        owners[self._sums] = NO_SOURCE
        self.owners = owners
        self.width = self.n_features + len(self._term_sources)

    @property
    def work(self) -> float:
        """About how long an answer takes. For the slower learners, 7 units are a microsecond.

        It is an estimate and no timing, so that the same model always gives the same reasons.
        """
        return 100 + self.n_features + 25 * max(self.pipeline.schema.n_scores, 2)

    def number_terms(self, rows: Rows) -> Array:
        """Return what each number adds to the answer of its entity's model, before the rows run."""
        n_rows, n_numbers = len(rows.times), self._n_modelled_numbers
        if not len(self._modelled):
            return np.zeros((n_rows, 0))
        variants = rows.take(np.repeat(np.arange(n_rows), n_numbers + 1))
        for j in range(n_numbers):
            variants.features[j + 1 :: n_numbers + 1, j] = np.nan
        X = self.pipeline.maker.preview(variants, self.pipeline.standardise)
        answers = X[:, self._modelled].reshape(n_rows, n_numbers + 1, -1)
        return np.asarray(answers[:, :1] - answers[:, 1:]).reshape(n_rows, -1)

    def split(self, X: Array, number_terms: Array) -> Array:
        offset, base, _ = self._offsets
        bases = X[:, base]
        if self.pipeline.standardise:
            centre, spread = self.pipeline.maker.scaler.centre, self.pipeline.maker.scaler.spread
            distances = bases * spread[base] + centre[base] - centre[offset]
            bases = distances / np.where(spread[offset] > 0, spread[offset], np.inf)
        by_number = number_terms.reshape(len(X), self._n_modelled_numbers, len(self._modelled))
        of_entity = X[:, self._modelled] - by_number.sum(axis=1)
        return np.hstack([X, bases, X[:, offset] - bases, of_entity, number_terms])

    def split_next(self, rows: Rows) -> Array:
        """Split each row as if it were the next."""
        X = self.pipeline.maker.preview(rows, self.pipeline.standardise)
        return self.split(X, self.number_terms(rows))

    def split_centre(self) -> Array:
        """Return one split row, whose every feature is at its running mean."""
        centre = self.pipeline.maker.scaler.centre * (not self.pipeline.standardise)
        n_terms = self._n_modelled_numbers * len(self._modelled)
        return self.split(centre[None], np.zeros((1, n_terms)))

    def owners_in(self, row: Rows) -> Array:
        """Return `owners`, with the features for new categories given to the row's first one."""
        block = self.pipeline.maker.blocks.categories
        owners = self.owners.copy()
        if n_features := n_for_new_categories(block):
            is_new = (block.n_indicators > 0) & (row.codes[0] > block.n_indicators)
            if is_new.any():
                features = self.layout.features_of("categories")[-n_features:]
                owners[features] = self.layout.categories[int(is_new.argmax())]
        return owners

    def mixed(self, own: Array, other: Array, is_swapped: Array, owners: Array) -> Array:
        """Return features for one split row, with a mix for each row of `is_swapped`.

        That has a column per source, which is true where the mix takes it from the other row.
        """
        is_swapped = np.column_stack([is_swapped, np.zeros(len(is_swapped), bool)])  # `NO_SOURCE`
        n = self.n_features
        X = np.where(is_swapped[:, owners], other[:n], own[:n])
        if len(self._sums):
            changes = is_swapped[:, self._term_sources] * (other[n:] - own[n:])
            X[:, self._sums] += np.add.reduceat(changes[:, self._term_order], self._first_terms, 1)
            self._keep_in_range(X)
        return X

    def answers(self, X: Array) -> Array:
        """Return each row's probabilities, or its prediction of a quantity as the one column."""
        step = max(_CELLS_AT_ONCE // max(self.n_features, 1), 1)
        parts = (X[start : start + step] for start in range(0, len(X), step))
        return np.concatenate([self.pipeline.score_features(part) for part in parts])

    def _keep_in_range(self, X: Array) -> None:
        if self.pipeline.standardise:
            X[:, self._sums] = np.clip(X[:, self._sums], -CLIP, CLIP)
        elif not self.pipeline.schema.is_quantity:
            shares = self._offsets[0]
            X[:, shares] = np.clip(X[:, shares], 0, 1)

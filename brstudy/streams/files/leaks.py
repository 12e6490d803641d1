"""Finds a column that alone nearly decides the class, as one that is known only afterwards does.

A column's rows are put into bins by their values. Half of the rows give each bin's class shares,
and these are scored on the other half: by their accuracy, and by how well they rank the rows.
A number may also rank the rows as it is.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from brstudy.schema import MAX_FOLLOWED, NO_LABEL, Array
from brstudy.streams.base import Leak
from brstudy.streams.files.sequences import previous_rows
from brstudy.tabular.terms import Terms

ERRORS_LEFT = 0.1  # a leak makes less than this share of the majority class's errors
LEAST_AUC = 0.9
AUC_LEAD = 3  # the other columns are at least so many times as far from a perfect ranking
MIN_ROWS, MAX_ROWS = 60, 20_000
MAX_CELLS = 120_000
_ROWS_COMPARED = 1000  # about so many rows are compared with their previous rows
MAX_CLASSES = 10  # only the most frequent classes are examined
# Stretches of rows go to the two halves in turn, so that neighbours seldom end up in both.
_N_STRETCHES = 10
FINE_BIN = 8  # rows; ids that follow the label do so in short runs
_N_COARSE_BINS = 20
_N_LEVELS = 64  # a class's share is rounded to so many levels, by which the rows are ranked
_CELLS_AT_ONCE = 2**16


def find_leaks(
    numbers: Mapping[str, Array],
    codes: Mapping[str, Array],
    texts: Mapping[str, Terms],
    entities: Array | None,
    labels: Array,
) -> list[Leak]:
    """Return the columns that leak the label, with the likeliest first."""
    n_columns = len(numbers) + len(codes) + len(texts)
    rows = _chosen_rows(labels, most_rows(n_columns))
    if len(rows) < MIN_ROWS:
        return []
    split = _HoldoutSplit(rows, labels)
    if len(split.ranked_classes) == 0:
        return []
    bin_sizes = (FINE_BIN, max(len(rows) // _N_COARSE_BINS, FINE_BIN))
    found = [
        *split.scores(_at(rows, numbers), bin_sizes, are_numbers=True),
        *split.scores(_at(rows, codes), (1,), are_numbers=False),
    ]
    found.sort(key=lambda each: -(each.auc or 0))

    aucs = [each.auc or 0 for each in found]
    best_of_the_rest = max([0.5, *(auc for auc in aucs if auc < LEAST_AUC)])
    least_auc = max(LEAST_AUC, 1 - (1 - best_of_the_rest) / AUC_LEAD)
    leaks = {
        each.column: each
        for each, auc in zip(found, aucs, strict=True)
        if auc >= least_auc or split.is_accurate(each)
    }
    terms = {name: split.telling_terms(own.take(rows)) for name, own in texts.items()}
    for each in split.scores(terms, (1,), are_numbers=False):
        if split.is_accurate(each):
            leaks[each.column] = replace(each, through="single words in it")
    rows = _chosen_rows(labels, _ROWS_COMPARED)
    split = _HoldoutSplit(rows, labels)
    if len(split.ranked_classes):
        for which, previous_row in earlier_rows(len(labels), entities).items():
            for through, columns in through_the_previous_row(numbers, rows, previous_row, which):
                for each in split.scores(columns, (FINE_BIN,), are_numbers=False):
                    if split.is_accurate(each):
                        leaks.setdefault(each.column, replace(each, through=through))
    return list(leaks.values())


def most_rows(n_columns: int) -> int:
    return min(MAX_ROWS, max(MAX_CELLS // max(n_columns, 1), 400))


def scored_half(n_rows: int) -> Array:
    """Return 1 for each row that is scored, and 0 for each that is fitted."""
    return np.arange(n_rows) * _N_STRETCHES // n_rows % 2


def earlier_rows(n_rows: int, entities: Array | None) -> dict[str, Array]:
    """Return each row's previous row, in each sense that the history features know."""
    previous = {"the previous row": np.maximum(np.arange(n_rows) - 1, 0)}
    if entities is not None:
        previous["the entity's previous row"] = previous_rows(entities)
    return previous


def through_the_previous_row(
    numbers: Mapping[str, Array], rows: Array, previous_row: Array, which: str
) -> Iterator[tuple[str, dict[str, Array]]]:
    """Yield the columns' changes at the `rows`, and then their previous values, each with a name.

    The history features show the previous row to a learner, and a running total may include its own
    row's label.
    """
    if len(numbers) <= MAX_FOLLOWED:
        previous = _at(previous_row[rows], numbers)
        changes = {name: values[rows] - previous[name] for name, values in numbers.items()}
        yield f"its change from {which}", changes
        yield "its previous value", previous


def _at(rows: Array, columns: Mapping[str, Array]) -> dict[str, Array]:
    return {name: values[rows] for name, values in columns.items()}


def _chosen_rows(labels: Array, most: int) -> Array:
    """Return the labelled rows to examine, thinned out to about `most`.

    A rare class keeps more than its share.
    """
    counts = np.bincount(labels[labels != NO_LABEL])
    rng = np.random.default_rng(0)
    chosen = []
    for label in np.argsort(-counts, kind="stable")[:MAX_CLASSES]:
        rows = np.flatnonzero(labels == label)
        n_wanted = max(most * len(rows) // counts.sum(), most // 20)
        if len(rows) > n_wanted:
            rows = rng.choice(rows, n_wanted, replace=False)
        chosen.append(rows)
    return np.sort(np.concatenate(chosen))


class _HoldoutSplit:
    """The chosen rows, split into a half that is fitted and a half that is scored."""

    def __init__(self, rows: Array, labels: Array) -> None:
        classes, own_labels = np.unique(labels[rows], return_inverse=True)
        is_scored = scored_half(len(rows))
        self.rows = rows
        self.n_classes = len(classes)
        self.strata = is_scored * self.n_classes + own_labels  # each row's half and class in one
        totals = np.bincount(self.strata, minlength=2 * self.n_classes).reshape(2, -1)
        self.prior = totals[0] / totals[0].sum()
        self.n_scored = totals[1].sum()
        self.least_accuracy = 1 - ERRORS_LEFT * (1 - totals[1].max() / self.n_scored)
        is_ranked = (totals.min(axis=0) >= 5) & (totals[1] <= self.n_scored - 5)
        self.ranked_classes = np.flatnonzero(is_ranked)
        if self.n_classes == 2:  # the second class would give the same AUC
            self.ranked_classes = self.ranked_classes[:1]

    def is_accurate(self, found: Leak) -> bool:
        return bool((found.accuracy or 0) > self.least_accuracy)

    def scores(
        self, columns: Mapping[str, Array], bin_sizes: tuple[int, ...], are_numbers: bool
    ) -> Iterator[Leak]:
        """Yield each column with its best accuracy and AUC over the sizes of bins."""
        names = list(columns)
        n_at_once = _CELLS_AT_ONCE // len(self.rows) + 1
        for start in range(0, len(names), n_at_once):
            own = names[start : start + n_at_once]
            values = np.array([columns[name] for name in own], np.float64)
            ranks, strata = self._ranked(np.nan_to_num(values, nan=np.inf))
            best = np.max([self._score(ranks // size, strata) for size in bin_sizes], axis=0)
            if are_numbers:
                best[1] = np.maximum(best[1], self._aucs_of_values(ranks, strata))
            for name, accuracy, auc in zip(own, *best.tolist(), strict=True):
                yield Leak(name, accuracy, auc)

    def telling_terms(self, terms: Terms) -> Array:
        """Return each row's term that goes most surely with one class in the fitted half."""
        sizes = np.diff(terms.edges)
        _, numbers = np.unique(terms.hashes, return_inverse=True)
        strata = np.repeat(self.strata, sizes)
        is_fitted = strata < self.n_classes
        counts = np.zeros((numbers.max() + 1, self.n_classes))
        np.add.at(counts, (numbers[is_fitted], strata[is_fitted]), 1)
        purity = counts.max(axis=1) / (counts.sum(axis=1) + FINE_BIN)
        order = np.lexsort([purity[numbers], np.repeat(np.arange(len(sizes)), sizes)])
        return numbers[order[terms.edges[1:] - 1]]  # every text has a term

    def _ranked(self, values: Array) -> tuple[Array, Array]:
        """Sort each column's rows by value, and return their ranks and their strata.

        Equal values get equal ranks.
        """
        order = np.argsort(values, axis=1)
        ordered = np.take_along_axis(values, order, axis=1)
        ranks = np.zeros(values.shape, np.int64)
        is_new = ordered[:, 1:] != ordered[:, :-1]
        ranks[:, 1:] = is_new * np.arange(1, values.shape[1])
        return np.maximum.accumulate(ranks, axis=1), self.strata[order]

    def _aucs_of_values(self, ranks: Array, strata: Array) -> Array:
        """Return the AUC of each column's own values, in their better direction.

        It is computed from the Mann-Whitney statistic.
        """
        n_rows = ranks.shape[1]
        n_equal = np.array([np.bincount(own, minlength=n_rows)[own] for own in ranks])
        mid_ranks = ranks + (n_equal - 1) / 2
        aucs = []
        for c in self.ranked_classes:
            is_own = strata % self.n_classes == c
            n_own = np.count_nonzero(is_own[0])
            mean_rank = (mid_ranks * is_own).sum(axis=1) / n_own
            auc = (mean_rank - (n_own - 1) / 2) / (n_rows - n_own)
            aucs.append(np.maximum(auc, 1 - auc))
        return np.mean(aucs, axis=0)

    def _score(self, bins: Array, strata: Array) -> Array:
        """Return two rows: each column's accuracy, and each column's AUC."""
        is_new = np.ones(bins.shape, bool)
        is_new[:, 1:] = bins[:, 1:] != bins[:, :-1]
        column_of_bin = np.nonzero(is_new)[0]
        n_columns, n_bins = len(bins), len(column_of_bin)
        places = strata.ravel() * n_bins + np.cumsum(is_new) - 1
        counts = np.bincount(places, minlength=2 * self.n_classes * n_bins)
        fitted, scored = counts.reshape(2, self.n_classes, n_bins)
        shares = (fitted + self.prior[:, None]) / (fitted.sum(axis=0) + 1)

        hits = scored[shares.argmax(axis=0), np.arange(n_bins)]
        accuracies = np.bincount(column_of_bin, hits, n_columns) / self.n_scored
        n_in_bin = scored.sum(axis=0)
        aucs = []
        for c in self.ranked_classes:
            # The levels are spread around the class's usual share, however small that is.
            lift = shares[c] / self.prior[c]
            levels = column_of_bin * _N_LEVELS + (lift / (lift + 1) * _N_LEVELS).astype(np.int64)
            own, others = (
                np.bincount(levels, weights, n_columns * _N_LEVELS).reshape(n_columns, -1)
                for weights in (scored[c], n_in_bin - scored[c])
            )
            below = np.cumsum(others, axis=1) - others / 2
            aucs.append((own * below).sum(axis=1) / own.sum(axis=1) / others.sum(axis=1))
        return np.array([accuracies, np.mean(aucs, axis=0)])

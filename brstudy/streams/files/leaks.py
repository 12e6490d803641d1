"""Finds a column that alone nearly decides the label, as one that is known only afterwards does.

A column's rows are put into bins by their values. Half of the rows give each bin's class shares,
and these are scored on the other half: by their accuracy, and by how well they rank the rows.
A number may also rank the rows as it is.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from brstudy.schema import MAX_FOLLOWED, NO_LABEL, Array
from brstudy.streams.base import Leak

ERRORS_LEFT = 0.1  # of those that the most frequent class makes
LEAST_AUC = 0.9
AUC_LEAD = 3  # the other columns are at least so many times as far from a perfect ranking
MIN_ROWS, MAX_ROWS, MAX_CELLS = 60, 20_000, 120_000
_ROWS_COMPARED = 1000
MAX_CLASSES = 10  # the most frequent
_N_STRETCHES = 10  # they take turns, so that neighbouring rows do not vouch for each other
_FINE_BIN, _N_COARSE_BINS = 8, 20  # rows; ids that follow the label do so in short runs
_N_LEVELS = 64  # of a class's share, for ranking
_CELLS_AT_ONCE = 2**16


def find_leaks(
    numbers: Mapping[str, Array], codes: Mapping[str, Array], labels: Array
) -> list[Leak]:
    """The likeliest comes first."""
    n_columns = len(numbers) + len(codes)
    rows = _chosen_rows(labels, min(MAX_ROWS, max(MAX_CELLS // n_columns, 400)))
    if len(rows) < MIN_ROWS:
        return []
    halves = _Halves(rows, labels)
    if len(halves.ranked_classes) == 0:
        return []
    bin_sizes = (_FINE_BIN, max(len(rows) // _N_COARSE_BINS, _FINE_BIN))
    found = [
        *halves.scores(_at(rows, numbers), bin_sizes, True),
        *halves.scores(_at(rows, codes), (1,), False),
    ]
    found.sort(key=lambda each: -(each.auc or 0))

    aucs = [each.auc or 0 for each in found]
    best_of_the_rest = max([0.5, *(auc for auc in aucs if auc < LEAST_AUC)])
    least_auc = max(LEAST_AUC, 1 - (1 - best_of_the_rest) / AUC_LEAD)
    leaks = {
        each.column: each
        for each, auc in zip(found, aucs, strict=True)
        if auc >= least_auc or each.accuracy > halves.least_accuracy
    }
    for each in _through_the_previous_row(numbers, labels):
        leaks.setdefault(each.column, each)
    return list(leaks.values())


def _through_the_previous_row(numbers: Mapping[str, Array], labels: Array) -> Iterator[Leak]:
    """History shows that row to a learner. A running total may include its own row's label."""
    if len(numbers) > MAX_FOLLOWED:
        return
    rows = _chosen_rows(labels, _ROWS_COMPARED)
    halves = _Halves(rows, labels)
    if len(halves.ranked_classes) == 0:
        return
    previous = _at(np.maximum(rows - 1, 0), numbers)
    changes = {name: values[rows] - previous[name] for name, values in numbers.items()}
    ways = {"its change from the previous row": changes, "its previous value": previous}
    for through, columns in ways.items():
        for each in halves.scores(columns, (_FINE_BIN,), False):
            if each.accuracy > halves.least_accuracy:
                yield replace(each, through=through)


def _at(rows: Array, columns: Mapping[str, Array]) -> dict[str, Array]:
    return {name: values[rows] for name, values in columns.items()}


def _chosen_rows(labels: Array, most: int) -> Array:
    """The samples, thinned out if they are many. A rare class keeps more than its share."""
    counts = np.bincount(labels[labels != NO_LABEL])
    rng, chosen = np.random.default_rng(0), []
    for label in np.argsort(-counts, kind="stable")[:MAX_CLASSES]:
        rows = np.flatnonzero(labels == label)
        n_wanted = max(most * len(rows) // counts.sum(), most // 20)
        chosen.append(rows if len(rows) <= n_wanted else rng.choice(rows, n_wanted, False))
    return np.sort(np.concatenate(chosen))


class _Halves:
    def __init__(self, rows: Array, labels: Array) -> None:
        classes, own_labels = np.unique(labels[rows], return_inverse=True)
        is_scored = np.arange(len(rows)) * _N_STRETCHES // len(rows) % 2
        self.rows, self.n_classes = rows, len(classes)
        self.kinds = is_scored * self.n_classes + own_labels  # its half and its class, per row
        totals = np.bincount(self.kinds, minlength=2 * self.n_classes).reshape(2, -1)
        self.prior, self.n_scored = totals[0] / totals[0].sum(), totals[1].sum()
        self.least_accuracy = 1 - ERRORS_LEFT * (1 - totals[1].max() / self.n_scored)
        is_ranked = (totals.min(axis=0) >= 5) & (totals[1] <= self.n_scored - 5)
        self.ranked_classes = np.flatnonzero(is_ranked)[: 1 if self.n_classes == 2 else None]

    def scores(
        self, columns: Mapping[str, Array], bin_sizes: tuple[int, ...], are_numbers: bool
    ) -> Iterator[Leak]:
        names, n_at_once = list(columns), _CELLS_AT_ONCE // len(self.rows) + 1
        for start in range(0, len(names), n_at_once):
            own = names[start : start + n_at_once]
            values = np.array([columns[name] for name in own], np.float64)
            ranks, kinds = self._in_order(np.nan_to_num(values, nan=np.inf))
            best = np.max([self._score(ranks // size, kinds) for size in bin_sizes], axis=0)
            if are_numbers:
                best[1] = np.maximum(best[1], self._plain_areas(ranks, kinds))
            for name, accuracy, auc in zip(own, *best.tolist(), strict=True):
                yield Leak(name, accuracy, auc)

    def _in_order(self, values: Array) -> tuple[Array, Array]:
        """Per column, the rows by their values: their ranks, equal for equal values, and kinds."""
        order = np.argsort(values, axis=1)
        ordered = np.take_along_axis(values, order, axis=1)
        ranks = np.zeros(values.shape, np.int64)
        ranks[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) * np.arange(1, values.shape[1])
        return np.maximum.accumulate(ranks, axis=1), self.kinds[order]

    def _plain_areas(self, ranks: Array, kinds: Array) -> Array:
        """Each column's area under the ROC curve, in its better direction, by Mann and Whitney."""
        n_rows = ranks.shape[1]
        n_equal = np.array([np.bincount(own, minlength=n_rows)[own] for own in ranks])
        mid_ranks, areas = ranks + (n_equal - 1) / 2, []
        for c in self.ranked_classes:
            is_own = kinds % self.n_classes == c
            n_own = np.count_nonzero(is_own[0])
            area = ((mid_ranks * is_own).sum(axis=1) / n_own - (n_own - 1) / 2) / (n_rows - n_own)
            areas.append(np.maximum(area, 1 - area))
        return np.mean(areas, axis=0)

    def _score(self, bins: Array, kinds: Array) -> Array:
        """Each column's accuracy, and below it each column's area under the ROC curve."""
        is_new = np.ones(bins.shape, bool)
        is_new[:, 1:] = bins[:, 1:] != bins[:, :-1]
        column_of_bin = np.nonzero(is_new)[0]
        n_columns, n_bins = len(bins), len(column_of_bin)
        places = kinds.ravel() * n_bins + np.cumsum(is_new) - 1
        counts = np.bincount(places, minlength=2 * self.n_classes * n_bins)
        fitted, scored = counts.reshape(2, self.n_classes, n_bins)
        shares = (fitted + self.prior[:, None]) / (fitted.sum(axis=0) + 1)

        hits = scored[shares.argmax(axis=0), np.arange(n_bins)]
        accuracies = np.bincount(column_of_bin, hits, n_columns) / self.n_scored
        areas, n_in_bin = [], scored.sum(axis=0)
        for c in self.ranked_classes:
            # The levels are spread around the class's usual share, however small that is.
            lift = shares[c] / self.prior[c]
            levels = column_of_bin * _N_LEVELS + (lift / (lift + 1) * _N_LEVELS).astype(np.int64)
            own, others = (
                np.bincount(levels, weights, n_columns * _N_LEVELS).reshape(n_columns, -1)
                for weights in (scored[c], n_in_bin - scored[c])
            )
            below = np.cumsum(others, axis=1) - others / 2
            areas.append((own * below).sum(axis=1) / own.sum(axis=1) / others.sum(axis=1))
        return np.array([accuracies, np.mean(areas, axis=0)])

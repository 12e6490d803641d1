"""Finds a column that alone nearly decides the label, as one that is known only afterwards does."""

import numpy as np
import pandas as pd

from brstudy.schema import NO_LABEL, Array
from brstudy.streams.base import Giveaway
from brstudy.streams.files.samples import Samples

ERRORS_LEFT = 0.1  # of those that the most frequent class makes
MIN_ROWS, MAX_ROWS, MAX_CELLS = 60, 40_000, 4_000_000


def find_giveaways(samples: Samples) -> list[Giveaway]:
    """A rule on one column is fitted to half of the rows, and scored on the others."""
    encoder, rows = samples.encoder, np.flatnonzero(samples.labels != NO_LABEL)
    if len(rows) < MIN_ROWS:
        return []
    n_columns = len(samples.numbers) + len(samples.codes)
    most = min(MAX_ROWS, max(MAX_CELLS // n_columns, 1000))
    rows = np.random.default_rng(0).permutation(rows)[:most]
    fitted, scored = rows[::2], rows[1::2]
    labels = samples.labels
    usual_errors = 1 - np.bincount(labels[scored]).max() / len(scored)

    guesses = {}
    for number, values in zip(encoder.numbers, samples.numbers, strict=True):
        guesses[number.name] = _by_thresholds(values[fitted], labels[fitted], values[scored])
    for category, codes in zip(encoder.categories, samples.codes, strict=True):
        guesses[category.name] = _by_category(codes[fitted], labels[fitted], codes[scored])
    errors = {name: float(np.mean(guess != labels[scored])) for name, guess in guesses.items()}
    return [
        Giveaway(name, 1 - errors[name])
        for name in sorted(errors, key=errors.__getitem__)
        if errors[name] < ERRORS_LEFT * usual_errors
    ]


def _by_thresholds(values: Array, labels: Array, queries: Array) -> Array:
    from sklearn.tree import DecisionTreeClassifier

    ranks = (
        pd.Series(np.concatenate([values, queries])).rank().to_numpy()[:, None]
    )  # fit in float32
    tree = DecisionTreeClassifier(max_leaf_nodes=4 * len(np.unique(labels)), random_state=0)
    return tree.fit(ranks[: len(values)], labels).predict(ranks[len(values) :])


def _by_category(codes: Array, labels: Array, queries: Array) -> Array:
    pairs = (
        pd.DataFrame({"code": codes, "label": labels}).value_counts().index.to_frame(index=False)
    )
    usual = pairs.drop_duplicates("code").set_index("code")["label"]
    return usual.reindex(queries, fill_value=np.bincount(labels).argmax()).to_numpy()

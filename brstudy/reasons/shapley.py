"""Each source's part in one answer: its Shapley value against some usual rows.

A walk starts at a usual row, and gives it the explained row's sources one by one, in a random
order. A source's part is the mean change of the answer at its step (Štrumbelj and Kononenko 2014).
So the parts always add up to the answer, less the mean answer for the usual rows.
"""

from typing import NamedTuple

import numpy as np

from brstudy.reasons.mixing import Mixer
from brstudy.schema import Array, Rows

WORK_PER_ROW = 180_000  # in the units of `Mixer.work`
MOST_USUAL_ROWS = 64
FEWEST_WALKS = 2
_N_DRAWS = 200  # of usual rows, of which the most typical is kept


class Parts(NamedTuple):
    """Each has a last axis with the classes, or with the quantity alone."""

    by_source: Array
    usual: Array


def parts_of(mixer: Mixer, row: Rows, usual_rows: Array | None) -> Parts:
    """Explain one row, as if it were the next. The same row always gets the same walks."""
    (own,) = mixer.split_next(row)
    owners = mixer.owners_in(row)
    if usual_rows is None:
        usual_rows = mixer.split_centre().repeat(_n_usual_rows(mixer), axis=0)
    if 2 * len(usual_rows) <= _n_walks(mixer):
        usual_rows = np.vstack([usual_rows, usual_rows])
    n_walks, n_sources = len(usual_rows), len(mixer.sources)
    places = _places(n_walks, n_sources)

    steps = np.arange(n_sources + 1)[:, None]
    walks = [
        mixer.mixed(own, usual, place >= steps, owners)
        for usual, place in zip(usual_rows, places, strict=True)
    ]
    X = np.concatenate(walks)
    is_new = np.append(True, (X[1:] != X[:-1]).any(axis=1))
    answers = mixer.answers(X[is_new])[np.cumsum(is_new) - 1].reshape(n_walks, n_sources + 1, -1)
    changes = np.take_along_axis(np.diff(answers, axis=1), places[..., None], axis=1)
    return Parts(changes.mean(axis=0), answers[:, 0].mean(axis=0))


def usual_among(candidates: Array, mixer: Mixer) -> Array:
    """Draw as many split rows as an explanation can afford, whose means are like those of all."""
    n_rows = min(_n_usual_rows(mixer), len(candidates))
    answers = mixer.answers(candidates[:, : mixer.n_features])
    scores = [_standard(candidates), _standard(answers)]
    rng = np.random.default_rng(0)
    draws = [rng.choice(len(candidates), n_rows, replace=False) for _ in range(_N_DRAWS)]

    def imbalance(drawn: Array) -> float:
        return sum(np.square(each[drawn].mean(axis=0)).mean() for each in scores if each.size)

    return np.asarray(candidates[min(draws, key=imbalance)])


def _n_walks(mixer: Mixer) -> int:
    affordable = WORK_PER_ROW / (mixer.work * (len(mixer.sources) + 1))
    return max(int(affordable), FEWEST_WALKS)


def _n_usual_rows(mixer: Mixer) -> int:
    return min(_n_walks(mixer), MOST_USUAL_ROWS)


def _places(n_walks: int, n_sources: int) -> Array:
    """Return each source's place in each walk. The later walks are the earlier ones reversed."""
    places = np.random.default_rng(0).random(((n_walks + 1) // 2, n_sources)).argsort(axis=1)
    return np.vstack([places, n_sources - 1 - places])[:n_walks]


def _standard(table: Array) -> Array:
    table = np.clip(table, -1e100, 1e100)
    deviations = table.std(axis=0)
    return np.asarray((table - table.mean(axis=0)) / np.where(deviations > 0, deviations, 1))

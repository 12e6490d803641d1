"""Holds back the rows of one time, so that none of them changes the features of another.

The scaler and the overall means see them when a row of another time comes, or a label does. They
then see them in the order of their hashes, so the order in which the rows came leaves no mark. Of
very many rows, they see those with the lowest hashes, which is a sample that ignores it too.
"""

import math
from typing import NamedTuple

import numpy as np

from brstudy.features.history import NumberChanges
from brstudy.features.keyed_slots import NO_KEY, joint_key
from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import copy
from brstudy.kernels.scaler import Scaler
from brstudy.schema import Array, State

MOST_ROWS, FEWEST_ROWS = 512, 16
MAX_NUMBERS = 2**17


@compiled
class HeldRows(NamedTuple):
    latest: Array  # the latest row's time
    counts: Array  # of the rows that are held, and of the times so far
    hashes: Array  # rising
    places: Array  # for each hash, its row in `features`
    features: Array  # before scaling; it has no rows if those of one time came one after another
    centre: Array  # scratch: the mean of each number that has a history

    def has_time(self, time: float) -> bool:
        return time == self.latest[0]

    def start_time(self, time: float) -> None:
        """Go on to another time. The rows of the last one must have been released."""
        self.latest[0] = time
        self.counts[1] += 1

    def is_holding(self) -> bool:
        """Tell whether the latest time's rows are to be held.

        Those of a stream's first time are not, since nothing else could scale them.
        """
        return self.counts[1] > 1 and not math.isnan(self.latest[0])

    def hold(self, raw: Array) -> None:
        own_hash = _hash_of(raw, self.latest[0])
        position = self.counts[0]
        if position < len(self.hashes):
            place = position
            self.counts[0] += 1
        elif own_hash < self.hashes[-1]:
            position -= 1
            place = self.places[position]
        else:
            return
        while position > 0 and self.hashes[position - 1] > own_hash:
            self.hashes[position] = self.hashes[position - 1]
            self.places[position] = self.places[position - 1]
            position -= 1
        self.hashes[position] = own_hash
        self.places[position] = place
        copy(self.features[place], raw, len(raw))

    def release(self, scaler: Scaler, changes: NumberChanges) -> None:
        """Show each held row to the scaler, and their mean to the history as one row."""
        places = self.places[: self.counts[0]]
        if len(places) == 0:
            return
        for place in places:
            scaler.observe(self.features[place])
        for j in range(len(self.centre)):
            total = 0.0
            n_known = 0
            for place in places:
                if math.isfinite(self.features[place, j]):
                    total += self.features[place, j]
                    n_known += 1
            self.centre[j] = total / n_known if n_known else math.nan
        changes.observe_numbers(self.centre, scaler)
        self.counts[0] = 0

    def state(self) -> State:
        return {
            "latest": self.latest,
            "counts": self.counts,
            "hashes": self.hashes,
            "places": self.places,
            "features": self.features,
        }


@helper
def _hash_of(raw: Array, time: float) -> int:
    """Hash a row with its time, so that the same rows are not sampled every time."""
    key = joint_key(NO_KEY, _bits_of(time))
    for value in raw:
        key = joint_key(key, _bits_of(value))
    return key


@helper
def _bits_of(value: float) -> int:
    """Return a number's bits, which are the same for every kind of gap."""
    return int(np.float64(value).view(np.int64)) if math.isfinite(value) else 1


def new_held_rows(simultaneous: bool, n_features: int, changes: NumberChanges) -> HeldRows:
    affordable = max(MAX_NUMBERS // max(n_features, 1), FEWEST_ROWS)
    n_rows = min(MOST_ROWS, affordable) if simultaneous else 0
    return HeldRows(
        latest=np.full(1, np.nan),
        counts=np.zeros(2, np.int64),
        hashes=np.zeros(n_rows, np.int64),
        places=np.zeros(n_rows, np.int64),
        features=np.zeros((n_rows, n_features)),
        centre=np.zeros(len(changes.previous)),
    )

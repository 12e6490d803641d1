"""Waiting rows of many classes, which keep all that has a number per class in 16 bits."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from brstudy.features.waiting import WaitingRows, lengthened
from brstudy.learners.steps import Steps
from brstudy.schema import Array, Rows

MOST_STEPS = 512  # at a time, since their rows are opened to their full size
_LARGEST_SHARE = float(np.finfo(np.float16).max)


class CompactRows(WaitingRows):
    """`features` holds those that do not follow from the labels, and `shares` the others.

    `memos` holds the upper halves of their numbers, which is all that `round_votes` leaves.
    A memo's first column may hold other things than votes, and is kept whole in `notes`.
    """

    def __init__(self, rows: Rows, is_share: Array, memos: Array) -> None:
        super().__init__(rows, np.zeros((0, np.count_nonzero(~is_share))), memos.astype(np.uint16))
        self.is_share = is_share
        self.shares = np.zeros((0, np.count_nonzero(is_share)), np.float16)
        self.notes = np.zeros(memos.shape[:2], np.float32)

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"shares": self.shares, "notes": self.notes}

    def stored_form(self, features: Array, memos: Array) -> dict[str, Array]:
        return {
            "features": features[:, ~self.is_share],
            "shares": _in_half_precision(features[:, self.is_share]),
            "memos": (memos.view(np.uint32) >> 16).astype(np.uint16),
            "notes": memos[:, :, 0],
        }

    def round_features(self, X: Array) -> None:
        X[:, self.is_share] = _in_half_precision(X[:, self.is_share])

    @contextmanager
    def opened(self, steps: Steps) -> Iterator[tuple[Steps, WaitingRows]]:
        """Give the steps' rows in full and in slots of their own. Keep those that still wait."""
        slots, places = np.unique(np.append(steps.ask_slots, steps.tell_slots), return_inverse=True)
        ask_places, tell_places = np.split(places, [steps.n_rows])
        features = np.empty((len(slots), len(self.is_share)))
        features[:, ~self.is_share] = self.features[slots]
        features[:, self.is_share] = self.shares[slots]
        memos = (self.memos[slots].astype(np.uint32) << 16).view(np.float32)
        memos[:, :, 0] = self.notes[slots]
        full = WaitingRows(self.rows.take(slots), features, memos)

        yield steps._replace(ask_slots=ask_places, tell_slots=tell_places), full

        asked = {name: array[ask_places] for name, array in full.arrays().items()}
        asked |= self.stored_form(asked["features"], asked["memos"])
        for name, own in self.arrays().items():
            own[steps.ask_slots] = asked[name]

    def _lengthen(self, size: int) -> None:
        super()._lengthen(size)
        self.shares = lengthened(self.shares, size)
        self.notes = lengthened(self.notes, size)


def _in_half_precision(shares: Array) -> Array:
    return np.clip(shares, -_LARGEST_SHARE, _LARGEST_SHARE).astype(np.float16)

"""The places along a stream at which a trial is scored, and stopped if it is behind."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from brstudy.evaluation.metrics import merit
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.schema import Array
from brstudy.streams.base import Stream

STOPPED_AT = "stopped_at"  # a stopped run's metric: the samples that it ran
COSTS = ("n_samples", "n_learnt", "cpu_seconds", "samples_per_second")  # all else that it keeps
FEWEST_LABELS = 200  # by a rung; with fewer, luck decides
_UNSCORED = 1 / 3  # of a rung: a learner's first samples say little about its later ones


@dataclass
class Rung:
    """It scores the samples from `start` to `stop`. `bar` holds merits of earlier trials."""

    start: int
    stop: int
    objectives: list[str]
    bar: list[list[float]] = field(default_factory=list)

    @property
    def keys(self) -> list[str]:
        """Under which a run stores its scores here."""
        return [f"rung/{self.stop}/{objective}" for objective in self.objectives]

    def stops(self, values: Sequence[float]) -> bool:
        """An undefined score stops nothing."""
        own = np.array([merit(values, self.objectives)])
        return bool(self.bar) and bool(dominates(np.array(self.bar), own).any())


def dominates(first: Array, second: Array) -> Array:
    """Per pair of rows of merits: whether the first is nowhere worse, and somewhere better."""
    first, second = first[:, None], second[None]
    return np.asarray((first >= second).all(axis=2) & (first > second).any(axis=2))


def on_front(merits: Array) -> Array:
    """Per row, whether no other dominates it."""
    return np.array([not dominates(merits, own[None]).any() for own in merits], bool)


def rung_places(stream: Stream, trainer: TrainerSettings, shares: Sequence[float]) -> list[range]:
    """What each scores, at these rising shares of the samples that say something of a learner.

    Before the first labels are back, every learner is guessing. A rung by which too few labels
    have come is left out.
    """
    served = trainer.first_served(stream)
    known = np.flatnonzero(served < len(served))
    if len(known) == 0:
        return []
    first = max(trainer.score_from, int(np.median(served[known] - known)) - 1)
    end = len(served) if trainer.score_pending else int(known[-1]) + 1
    places = []
    for share in shares:
        length = int(share * (end - first))
        n_labels = trainer.label_share * np.count_nonzero(served <= first + length)
        if min(length, n_labels) >= FEWEST_LABELS:
            places.append(range(first + int(_UNSCORED * length), first + length))
    return places

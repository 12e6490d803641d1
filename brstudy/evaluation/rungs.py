"""The places along a stream at which a trial is scored, and stopped if it is behind."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from brstudy.evaluation.metrics import merit
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.schema import Array
from brstudy.streams.base import Stream

STOPPED_AT = "stopped_at"  # a stopped run's metric: the samples that it ran
COSTS = ("n_samples", "n_learnt", "cpu_seconds", "samples_per_second")  # its other metrics
FEWEST_LABELS = 200  # that must have come by a rung; with fewer, luck decides
_UNSCORED = 1 / 3  # of a rung's samples: a learner's first samples say little about its later ones


@dataclass
class Rung:
    """A place at which a run is scored on the samples from `start` to `stop`.

    `bar` holds merits of earlier trials, and a run that one of them dominates is stopped.
    """

    start: int
    stop: int
    objectives: list[str]
    bar: list[list[float]] = field(default_factory=list)

    @property
    def keys(self) -> list[str]:
        """The keys under which a run stores its scores at this rung."""
        return [f"rung/{self.stop}/{objective}" for objective in self.objectives]

    def stops(self, values: Sequence[float]) -> bool:
        """Tell whether a run with these scores is stopped. An undefined score stops nothing."""
        own = np.array([merit(values, self.objectives)])
        return bool(self.bar) and bool(dominates(np.array(self.bar), own).any())


def dominates(first: Array, second: Array) -> Array:
    """Tell for each pair of rows of merits if the first is nowhere worse and somewhere better."""
    first, second = first[:, None], second[None]
    return np.asarray((first >= second).all(axis=2) & (first > second).any(axis=2))


def on_front(merits: Array) -> Array:
    """Tell for each row of merits whether no other dominates it."""
    return np.array([not dominates(merits, own[None]).any() for own in merits], bool)


def rung_samples(stream: Stream, trainer: TrainerSettings, shares: Sequence[float]) -> list[range]:
    """Return the samples that each rung scores, for rungs at these rising shares of the stream.

    The shares count from where the first labels are back, since every learner is guessing before
    that. A rung by which too few labels have come is left out.
    """
    served = trainer.first_to_use_label(stream)
    known = np.flatnonzero(served < len(served))
    if len(known) == 0:
        return []
    first = max(trainer.score_from, int(np.median(served[known] - known)) - 1)
    if not stream.schema.target.scores_blind_guesses:
        first = max(first, int(served.min()))
    end = len(served) if trainer.score_pending else int(known[-1]) + 1
    places = []
    for share in shares:
        length = int(share * (end - first))
        n_labels = trainer.label_share * np.count_nonzero(served <= first + length)
        if min(length, n_labels) >= FEWEST_LABELS:
            places.append(range(first + int(_UNSCORED * length), first + length))
    return places

"""How the search for drifts reads the winner's trace, for each kind of target."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np
import pandas as pd

from brstudy.analysis.statistics import DECISIVE, decisive_sample
from brstudy.evaluation.classification import LEAST_PROBABILITY, Classification
from brstudy.evaluation.regression import Regression
from brstudy.evaluation.task import Task
from brstudy.reports.findings.errors import WORST, with_places
from brstudy.reports.findings.leaderboards import Leaderboard
from brstudy.reports.findings.wording import error_in_unit, level_in_unit
from brstudy.schema import Array

_MOST_CLASSES = 10
_USUAL = 0.75  # so many of a quantity's errors do not count as large
_FEWEST_OF_ENTITY = 3  # samples
_SPIKE_REACH = 10  # samples before an onset, in which a wild label may have upset the learner


@dataclass
class Drift:
    """A change in the stream, and what it cost the winner.

    The samples `before` set the usual error rate, which the winner exceeded during `degraded`.
    """

    onset: int
    before: slice
    after: slice
    degraded: slice
    extra_errors: float


class Reading(ABC):
    steady_labels: ClassVar[str]  # it says that the labels did not move
    all_steady: ClassVar[str]  # and that no column did either
    error_name: ClassVar[str]  # what of the winner's the search looks at
    label_name: ClassVar[str]  # and what of the labels
    no_cost: ClassVar[str]

    def __init__(self, board: Leaderboard) -> None:
        self.board = board
        self.labels = board.trace["label"].to_numpy()
        self.predictions = board.trace["prediction"].to_numpy()

    @cached_property
    def errors(self) -> Array:
        """Whether each sample counts as an error."""
        return self._errors()

    @abstractmethod
    def _errors(self) -> Array: ...

    @abstractmethod
    def label_series(self) -> Iterator[Array]:
        """Yield values of each sample whose means describe the labels."""

    @abstractmethod
    def label_moves(self, drift: Drift, least: float) -> list[str]:
        """Tell those of the means that moved by over `least` deviations, the largest first."""

    @abstractmethod
    def cost(self, drift: Drift, winner: str) -> str:
        """Say how the winner did while it was degraded."""

    def rests_on_spikes(self, drift: Drift) -> bool:
        """Tell whether the winner did no worse than before, but for a few samples."""
        return False

    def log_losses(self) -> Array | None:
        """Return each sample's log loss, if the trace has probabilities."""
        return None


class ClassReading(Reading):
    steady_labels = "no class share moved much"
    all_steady = "no class share or column's mean moved much"
    error_name = "error rate"
    label_name = "the classes' shares"
    no_cost = "no extra errors"

    def _errors(self) -> Array:
        return self.labels != self.predictions

    def log_losses(self) -> Array | None:
        trace = self.board.trace
        shares = trace.filter(regex=r"^p_\d+$").to_numpy(float)
        if shares.shape[1]:
            of_label = shares[np.arange(len(trace)), self.labels]
        elif "p_label" in trace:
            of_label = trace["p_label"].to_numpy(float)
        else:
            return None
        return -np.log(np.maximum(of_label, LEAST_PROBABILITY))

    def label_series(self) -> Iterator[Array]:
        """Leave out the most frequent class, since its share follows from the others'."""
        for label in np.argsort(-np.bincount(self.labels), kind="stable")[1:_MOST_CLASSES]:
            yield self.labels == label

    def label_moves(self, drift: Drift, least: float) -> list[str]:
        facts = self.board.facts
        old, new = (
            np.bincount(self.labels[part], minlength=facts.n_classes) / len(self.labels[part])
            for part in (drift.before, drift.after)
        )
        middle = (old + new) / 2
        moved = np.flatnonzero(np.abs(new - old) > least * np.sqrt(middle * (1 - middle)))
        if facts.n_classes == 2:
            moved = moved[new[moved] > old[moved]]  # the other class's fall would say the same
        return [
            f"the share of '{facts.class_name(c)}' went from {old[c]:.0%} to {new[c]:.0%}"
            for c in sorted(moved.tolist(), key=lambda c: -abs(new[c] - old[c]))
        ]

    def cost(self, drift: Drift, winner: str) -> str:
        right = ~self.errors
        degraded = right[drift.degraded]
        return (
            f"The accuracy of {winner} fell from {right[drift.before].mean():.0%} to "
            f"{degraded.mean():.0%} for {len(degraded):,} samples, which cost "
            f"{drift.extra_errors:,.0f} extra errors."
        )


class QuantityReading(Reading):
    steady_labels = "the label's mean did not move much"
    all_steady = "neither the label's mean nor a column's moved much"
    error_name = "share of large errors"
    label_name = "the label's mean"
    no_cost = "no extra large errors"

    def _errors(self) -> Array:
        """Mark the large errors, so that one wild label makes no drift, and the blind samples."""
        distances = np.abs(self.labels - self.predictions)
        usual = self._by_entity(distances)
        distances = distances / np.where(usual > 0, usual, 1.0)
        return ~(distances <= np.nanquantile(distances, _USUAL))

    def label_series(self) -> Iterator[Array]:
        yield self._even_labels

    def label_moves(self, drift: Drift, least: float) -> list[str]:
        old, new = self._even_labels[drift.before], self._even_labels[drift.after]
        if not abs(new.mean() - old.mean()) > least * np.sqrt((old.var() + new.var()) / 2):
            return []
        return [
            f"the label's mean went from {self._write(old.mean())} to {self._write(new.mean())}"
        ]

    def cost(self, drift: Drift, winner: str) -> str:
        squares = np.square(self.labels - self.predictions)
        old, new = (np.sqrt(np.nanmean(squares[part])) for part in (drift.before, drift.degraded))
        change = f"from {error_in_unit(old, self._size)} to {error_in_unit(new, self._size)}"
        length = f"{len(squares[drift.degraded]):,} samples"
        text = f"The RMSE of {winner} rose {change} for {length}."
        if new <= old:
            text = f"{winner} made more large errors for {length}, but its RMSE went {change}."
        first = max(drift.onset - _SPIKE_REACH, drift.before.start)
        near = squares[first : drift.degraded.stop]
        if (wild := decisive_sample(near)) is not None:
            text += (
                f" It may be no drift: sample {first + wild + 1:,} alone makes most of "
                "the squared error there."
            )
        return text

    def rests_on_spikes(self, drift: Drift) -> bool:
        squares = np.square(self.labels - self.predictions)
        during = np.sort(squares[drift.degraded])
        if len(during) and during.mean() <= np.nanmean(squares[drift.before]):
            return True
        rest = during[: len(during) - math.ceil(WORST * len(during))]
        if not rest.sum() < (1 - DECISIVE) * during.sum():
            return False
        # Before the first spike, labels that are all alike give no error to compare with.
        is_flat = np.ptp(self.labels[drift.before]) == 0
        return bool(is_flat or rest.sum() <= len(rest) * np.nanmean(squares[drift.before]))

    @cached_property
    def _even_labels(self) -> Array:
        """The labels as if all entities had one mean, so that their order makes no drift."""
        return self.labels - self._by_entity(self.labels) + self.labels.mean()

    def _by_entity(self, values: Array) -> Array:
        """Return the mean of each sample's entity. One that has few samples gets that of all."""
        entities = with_places(self.board).get("entity")
        if entities is None:
            return np.full(len(values), np.nanmean(values))
        groups = pd.Series(values).groupby(entities.to_numpy())
        means = groups.transform("mean").where(groups.transform("count") >= _FEWEST_OF_ENTITY)
        return means.fillna(np.nanmean(values)).to_numpy()

    def _write(self, value: float) -> str:
        return level_in_unit(value, self._size)

    @property
    def _size(self) -> float:
        return self.board.study.size_of("rmse", self.board.dataset)


_READINGS: dict[type[Task], type[Reading]] = {
    Classification: ClassReading,
    Regression: QuantityReading,
}


@lru_cache(maxsize=16)
def reading_of(board: Leaderboard) -> Reading:
    return _READINGS[type(board.study.task)](board)

"""Composes a generator's concepts into a stream with known drifts."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Le
from numpy.random import Generator, default_rng

from brstudy.errors import UserError
from brstudy.schema import BLOCK, Array
from brstudy.streams.base import DriftPoints, Stream
from brstudy.support.settings import Count, Offset, Probability, Size

STAGES = 100  # an incremental drift passes through this many intermediate concepts
# These go into the seeds, so that concepts, samples and a learner draw different random numbers.
_CONCEPTS, _SAMPLES = 1, 2


class _StatedOrRegular:
    """The field `drift_points`: the stated ones, or else one every `concept_length` samples."""

    def __get__(self, stream: "GeneratedStream | None", owner: type) -> Sequence[int] | None:
        if stream is None:
            return None  # the field's default
        if stream.stated_drifts is not None:
            return stream.stated_drifts
        return range(stream.concept_length, stream.n_samples, stream.concept_length)

    def __set__(self, stream: "GeneratedStream", drift_points: Sequence[int] | None) -> None:
        stream.state_drifts(drift_points)


@dataclass
class GeneratedStream(Stream):
    """A stream drawn from concepts. A subclass sets `schema`, and writes `concept` and `sample`.

    A concept is the rule that gives rows their labels for a while, and a drift is the change from
    one concept to the next. This class adds the drifts, the noise and the imbalance.

    Parameters
    ----------
    n_samples, concept_length
        The length of the stream, and the distance between the starts of two concepts.
    drift
        How a new concept takes over. With `"abrupt"`, it replaces the old one at once. With
        `"gradual"`, each sample comes from it with rising probability. With `"incremental"`, the
        old concept turns into it. `"recurring"` is abrupt, and cycles through a few concepts.
    drift_width
        How many samples a gradual or incremental drift takes.
    n_concepts
        How many concepts a recurring drift cycles through.
    label_noise
        The share of labels that are replaced by another class, or by another sample's quantity.
    imbalance
        How many times rarer the last class is made. The first class keeps all its samples, and
        those between are thinned by less.
    run_length
        How many samples of one class come together, on average. At 1, they keep their random order.
    drift_points
        The samples at which new concepts start, in place of one every `concept_length`.

    Examples
    --------
    >>> from brstudy.schema import Schema
    >>> class Threshold(GeneratedStream):
    ...     schema = Schema(n_features=1, n_classes=2)
    ...
    ...     def concept(self, number, rng):
    ...         return rng.uniform(0.2, 0.8)
    ...
    ...     def sample(self, concept, n, rng):
    ...         X = rng.random((n, 1))
    ...         return X, (X[:, 0] > concept).astype(int)
    >>> list(Threshold(n_samples=300, concept_length=100).drift_points)
    [100, 200]
    """

    n_samples: Count = 20_000
    concept_length: Annotated[int, Ge(10), Le(10**9)] = 5_000
    drift: Literal["abrupt", "gradual", "incremental", "recurring"] = "abrupt"
    drift_width: Offset = 2_000
    n_concepts: Size = 2
    label_noise: Probability = 0.0
    imbalance: Annotated[float, Ge(1), Le(1000)] = 1.0
    run_length: Annotated[float, Ge(1), Le(1000)] = 1.0
    _: KW_ONLY
    drift_points: DriftPoints = _StatedOrRegular()  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if max(self.imbalance, self.run_length) > 1 and self.schema.is_quantity:
            raise UserError("dataset.imbalance and dataset.run_length need classes.")
        if self.stated_drifts is not None:
            if any(b - a < self.drift_span for a, b in pairwise(self.stated_drifts)):
                raise UserError(
                    f"dataset.drift_width={self.drift_width} is longer than the distance between "
                    "two of dataset.drift_points."
                )
        elif self.drift_span > self.concept_length:
            raise UserError(
                f"dataset.drift_width={self.drift_width} is longer than "
                f"dataset.concept_length={self.concept_length}."
            )

    @abstractmethod
    def concept(self, number: int, rng: Generator) -> Any:
        """Return the parameters of the concept with this number, in any form that `sample` reads.

        The first concept has the number 0. Draw all random numbers from `rng`.
        """

    @abstractmethod
    def sample(self, concept: Any, n: int, rng: Generator) -> tuple[Array, Array]:
        """Draw `n` samples under one concept, and return their rows `X` and their labels `y`."""

    def between(self, old: Any, new: Any, progress: float) -> Any:
        """Return the concept at `progress`, from 0 to 1, of an incremental drift.

        By default it lies on the straight line from `old` to `new`, which suits numbers and arrays.
        """
        return old + progress * (new - old)

    @property
    def drift_kind(self) -> str:
        return self.drift

    def blocks(self, seed: int) -> Iterator[tuple[Array, Array]]:
        # Whole blocks are drawn, so that a shorter stream is the start of a longer one.
        for start in range(0, self.n_samples, BLOCK):
            X, y = self._block(start, seed)
            yield X[: self.n_samples - start], y[: self.n_samples - start]

    @property
    def drift_span(self) -> int:
        return self.drift_width if self.drift in ("gradual", "incremental") else 0

    def _block(self, start: int, seed: int) -> tuple[Array, Array]:
        rng = default_rng([_SAMPLES, seed, start])
        number, age = self._concepts_of(np.arange(start, start + BLOCK))
        progress = np.minimum((age + 1) / max(self.drift_span, 1), 1)
        progress = np.where(number > 0, progress, 1)  # no drift leads to the first concept
        if self.drift == "gradual":
            progress = rng.random(BLOCK) < progress
        stages = (number - 1) * STAGES + np.ceil(progress * STAGES).astype(np.int64)

        X = np.empty((BLOCK, self.schema.n_features))
        y: Array = np.empty(BLOCK, self.schema.target.label_type)
        for stage in np.unique(stages):
            rows = np.flatnonzero(stages == stage)
            X[rows], y[rows] = self._draw(self._concept_at(int(stage), seed), len(rows), rng)

        if self.schema.is_quantity:
            wrong = rng.permutation(y)
        else:
            wrong = (y + rng.integers(1, self.schema.n_classes, BLOCK)) % self.schema.n_classes
        return X, np.where(rng.random(BLOCK) < self.label_noise, wrong, y)

    def _concepts_of(self, samples: Array) -> tuple[Array, Array]:
        """Return the number of each sample's latest concept, and how many samples ago it began."""
        if self.stated_drifts is None:
            return np.divmod(samples, self.concept_length)
        starts = np.array([0, *self.stated_drifts])
        numbers = np.searchsorted(starts, samples, side="right") - 1
        return numbers, samples - starts[numbers]

    def _concept_at(self, stage: int, seed: int) -> Any:
        """Return the concept at a stage. There are `STAGES` stages from one concept to the next."""

        def whole(number: int) -> Any:
            if self.drift == "recurring":
                number %= self.n_concepts
            return self.concept(number, default_rng([_CONCEPTS, seed, number]))

        number, step = divmod(stage, STAGES)
        if step == 0:
            return whole(number)
        return self.between(whole(number), whole(number + 1), step / STAGES)

    def _draw(self, concept: Any, n: int, rng: Generator) -> tuple[Array, Array]:
        """Draw `n` samples of a concept, with the stream's imbalance and runs of one class."""
        if self.schema.is_quantity:
            X, y = self.sample(concept, n, rng)
            return X, self.checked_labels(y)
        keep = self.imbalance ** -np.linspace(0, 1, self.schema.n_classes)
        features, labels = [], []
        missing = n
        while missing > 0:
            X, y = self.sample(concept, n, rng)
            y = self.checked_labels(y)
            kept = rng.random(n) < keep[y]
            features.append(X[kept])
            labels.append(y[kept])
            missing -= int(kept.sum())
        X, y = np.concatenate(features)[:n], np.concatenate(labels)[:n]
        if self.run_length == 1:
            return X, y
        order = _order_in_runs(y, self.run_length, rng)
        return X[order], y[order]


def _order_in_runs(y: Array, mean_length: float, rng: Generator) -> Array:
    """Cut each class's samples into runs of geometric length, and shuffle the runs."""
    by_class = np.argsort(y, kind="stable")
    is_cut = rng.random(len(y)) < 1 / mean_length
    is_new_class = np.diff(y[by_class], prepend=-1) != 0
    run = np.cumsum(is_cut | is_new_class) - 1
    place_of_run = rng.permutation(run[-1] + 1)
    return by_class[np.argsort(place_of_run[run], kind="stable")]

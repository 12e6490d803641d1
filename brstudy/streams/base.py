"""The interface of a stream."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from annotated_types import MaxLen

from brstudy.errors import UserError
from brstudy.schema import Array, Rows, Schema
from brstudy.support.settings import Count

if TYPE_CHECKING:
    from brstudy.tabular.encoder import Encoder

FILE_STREAM = "brstudy.streams.files.stream.FileStream"  # the `_target_` of dataset=file
DriftPoints = Annotated[list[Count], MaxLen(100_000)] | None  # as a config gives them


def files_of(dataset: Mapping[str, Any]) -> list[str]:
    """Return the user's paths in a dataset's config: its own file, and then any exports."""
    if dataset["_target_"] != FILE_STREAM:
        return []
    served = dataset.get("served") or []
    return [dataset["path"], *([served] if isinstance(served, str) else served)]


class Batch(NamedTuple):
    """A block of rows, with their labels and the times at which these become known."""

    rows: Rows
    labels: Array  # a row without a label has the target's mark for an unknown one
    label_times: Array | None  # on the clock of `rows.times`; infinite for never

    def take(self, rows: slice) -> "Batch":
        label_times = None if self.label_times is None else self.label_times[rows]
        return Batch(self.rows.take(rows), self.labels[rows], label_times)


class Timeline(NamedTuple):
    """The time of each sample and of its label. `times` never decreases."""

    times: Array
    label_times: Array | None
    simultaneous: bool = False  # some samples share a time, and may not see each other's labels

    def first_after(self, times: Array) -> Array:
        """Return the first sample after each of the `times`, or else the number of samples."""
        return np.searchsorted(self.times, times, side="right")


class Copies(NamedTuple):
    """The samples that repeat earlier ones more often than chance explains."""

    samples: Array
    twins: Array  # the sample that each is a copy of
    labels: Array  # the class of each copy; a quantity counts as a single class
    class_sizes: Array  # the number of samples of each class in the whole stream


@dataclass
class Leak:
    """A column that alone nearly decides the label."""

    column: str
    accuracy: float | None = None  # of classes
    auc: float | None = None  # None if it was not measured
    through: str | None = None  # what leaks if its own value does not: "its previous value"
    r2: float | None = None  # of a quantity


class Stream(ABC):
    """A replayable sequence of samples. Building one is cheap; `load` does the slow part.

    A subclass sets `n_samples` and `schema`, and writes `blocks`. The annotations of its
    constructor state its settings.

    Attributes
    ----------
    n_samples
        The length of the stream.
    recorded
        Whether it is the same for every seed. A search then holds out its later part.

    Examples
    --------
    >>> class Coin(Stream):
    ...     n_samples, schema = 4, Schema(n_features=1, n_classes=2)
    ...
    ...     def blocks(self, seed):
    ...         yield np.arange(4.0)[:, None], np.array([0, 1, 0, 1])
    >>> Coin().arrays()[1]
    array([0, 1, 0, 1])
    """

    n_samples: int
    recorded = False
    is_users_table = False  # if so, a study checks it for copies and for leaks of the label
    stated_drifts: Sequence[int] | None = None  # as given in dataset.drift_points
    positive_class = 1  # of two classes, the one that average precision and thresholds are about

    @property
    @abstractmethod
    def schema(self) -> Schema:
        """The number of features, and what the labels are. It may be a class attribute."""

    @abstractmethod
    def blocks(self, seed: int) -> Iterator[tuple[Array, Array]]:
        """Yield the samples in order, as pairs `(X, y)` of any number of rows.

        `X` has a column per feature, and NaN marks a gap. `y` holds each row's class, numbered from
        0, or its quantity. The same seed must give the same samples.
        """

    def batches(self, seed: int) -> Iterator[Batch]:
        """Yield the blocks with what only some streams have: categories, times, unlabelled rows."""
        for X, y in self.blocks(seed):
            yield Batch(Rows.plain(np.asarray(X)), self.checked_labels(y), None)

    def checked_labels(self, labels: Array, allow_unknown: bool = False) -> Array:
        """Return labels of this stream as kernels take them, or refuse them.

        Only batches may hold the mark of a missing label: in a block, -1 could be meant as a class.
        """
        try:
            return self.schema.target.checked(labels, allow_unknown)
        except ValueError as error:
            raise UserError(f"The stream's labels cannot be used. {error}") from None

    def timeline(self) -> Timeline | None:
        """Return the times of the samples, or None if the rows have no times."""
        return None

    def entities(self) -> Array | None:
        """Return each sample's entity as a number from 0, or None if the rows have no entity."""
        return None

    def served_ids(self) -> Array | None:
        """Return each row's id in the service that saw it, or None for one that no service saw."""
        return None

    @property
    def has_varied_labels(self) -> bool:
        """Whether two of its labels differ, without which there is nothing to learn."""
        return True

    @property
    def drift_points(self) -> Sequence[int] | None:
        """The samples at which a new concept starts to take over, or None if they are unknown."""
        return self.stated_drifts

    def state_drifts(self, drift_points: Sequence[int] | None) -> None:
        """Check and keep the drift points that the user gave. `n_samples` must already be set."""
        if drift_points and any(first >= second for first, second in pairwise(drift_points)):
            raise UserError(f"dataset.drift_points={list(drift_points)} must rise.")
        if drift_points and not 0 < drift_points[0] <= drift_points[-1] < self.n_samples:
            raise UserError(
                f"dataset.drift_points={list(drift_points)} must lie between 1 and "
                f"{self.n_samples - 1}, since the stream has {self.n_samples:,} samples."
            )
        self.stated_drifts = drift_points

    @property
    def drift_kind(self) -> str:
        return "unknown" if self.stated_drifts is None else "stated"

    @property
    def drift_span(self) -> int:
        """The number of samples that a drift takes."""
        return 0

    @property
    def content(self) -> str | None:
        """A hash of the data, for a stream that its settings and code do not determine.

        When it changes, a study computes its runs anew. By default it is None.
        """
        return None

    def load(self) -> None:  # noqa: B027
        """Fetch whatever `blocks` needs, such as a download. A study calls it before any run."""

    def head(self, n_samples: int) -> "Stream":
        """Return a stream with the same first `n_samples`, whose schema reveals no later one."""
        return self

    def with_known_labels(self, known: Array) -> "Stream":
        """Return this stream with a schema that reveals only the labels of the `known` samples."""
        return self

    def notes(self) -> list[str]:
        """Return the lines that tell the user how the data was understood."""
        return []

    def leaks(self) -> list[Leak]:
        return []

    def copies(self) -> Copies | None:
        """Return the copies of earlier samples.

        Return None if there are none, or if the user has said what to do with them.
        """
        return None

    def feature_positions(self) -> dict[str, int] | None:
        """Return each feature's position by its name, or None if the features have no names.

        The names come in the source's own order.
        """
        return None

    def encoder(self) -> "Encoder":
        """Return the encoder with which a saved model reads raw rows and labels."""
        from brstudy.tabular.encoder import Encoder

        return Encoder.numbered(self.schema)

    def arrays(self, seed: int = 0) -> tuple[Array, Array]:
        """Return the features and the labels of the whole stream."""
        features, labels = zip(*self.blocks(seed), strict=True)
        return np.concatenate(features), np.concatenate(labels)

"""The interface of a stream."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from brstudy.schema import Array, Schema

BLOCK = 2048  # rows handed over at a time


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

    @property
    @abstractmethod
    def schema(self) -> Schema: ...

    @abstractmethod
    def blocks(self, seed: int) -> Iterator[tuple[Array, Array]]:
        """Feature rows (NaN marks a gap) and class numbers, in order."""

    @property
    def drift_points(self) -> Sequence[int] | None:
        """The samples at which a new concept starts to take over; None where nobody knows."""
        return None

    @property
    def drift_kind(self) -> str:
        return "unknown"

    @property
    def drift_span(self) -> int:
        """How many samples a drift takes."""
        return 0

    @property
    def content(self) -> str | None:
        """A hash of the data, for a stream that its settings and code do not determine."""
        return None

    def load(self) -> None:  # noqa: B027
        """Fetch whatever `blocks` needs."""

    def head(self, n_samples: int) -> "Stream":
        """A stream that starts with the same `n_samples` and whose schema reveals no later one."""
        return self

    def notes(self) -> list[str]:
        """What the user should be told about how the data was understood."""
        return []

    def vocabulary(self) -> dict[str, Any]:
        """The names of columns, categories and classes, which a saved model carries."""
        names = [f"x{i}" for i in range(self.schema.n_features)]
        return {
            "columns": [{"name": name} for name in names],
            "classes": list(range(self.schema.n_classes)),
        }

    def arrays(self, seed: int = 0) -> tuple[Array, Array]:
        """The whole stream in memory."""
        features, labels = zip(*self.blocks(seed), strict=True)
        return np.concatenate(features), np.concatenate(labels)

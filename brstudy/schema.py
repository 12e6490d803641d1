"""What a learner may know about a stream before its first sample, and the form of its rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# By name: a number, one of the owner's own arrays (not a copy), or another state.
State = dict[str, Any]
BLOCK = 2048  # rows handed over at a time
MAX_FOLLOWED = 128  # numbers; a wider row gets no features from the earlier rows
NO_LABEL = -1
GAP_CODE = 0  # of a category


@dataclass(frozen=True)
class Schema:
    """The shape of a stream.

    Parameters
    ----------
    n_features
        The length of a row.
    n_classes
        Classes are numbered from 0.
    prescaled
        Whether the features already share a unit scale, as pixels do.
    indicators
        For each categorical column, how many of the last features are its indicators. A column
        with too many categories has none.
    has_clock
        Whether the rows come with their dates and times.
    n_past
        How many of the last features tell of earlier rows and labels.
    n_added_classes
        How many of the classes first appeared in service.
    feature_names
        In a study of a table, the name of each feature. An indicator's is `column=value`.
    source_order
        With those, the features' positions in the order of the table's columns, and then those
        of the derived ones that can vary.

    Examples
    --------
    >>> Schema(n_features=2, n_classes=3).n_classes
    3
    """

    n_features: int
    n_classes: int
    prescaled: bool = False
    indicators: tuple[int, ...] = ()
    has_clock: bool = False
    n_past: int = 0
    n_added_classes: int = 0
    feature_names: tuple[str, ...] = ()
    source_order: tuple[int, ...] = ()

    @property
    def n_first_classes(self) -> int:
        """The classes that have a place among the features."""
        return self.n_classes - self.n_added_classes


class Rows(NamedTuple):
    """Rows as an encoder gives them."""

    features: Array  # numbers, then indicators; NaN marks a gap
    codes: Array  # one per categorical column
    times: Array  # NaN where there is none

    @classmethod
    def plain(cls, X: Array) -> "Rows":
        return cls(X, np.zeros((len(X), 0), np.int64), np.full(len(X), np.nan))

    def take(self, rows: Any) -> "Rows":
        return Rows(self.features[rows], self.codes[rows], self.times[rows])

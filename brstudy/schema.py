"""What a learner may know about a stream before its first sample."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
# By name: a number, one of the owner's own arrays (not a copy), or another state.
State = dict[str, Any]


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
    label_delay
        By how many rows the labels are late.

    Examples
    --------
    >>> Schema(n_features=2, n_classes=3).n_classes
    3
    """

    n_features: int
    n_classes: int
    prescaled: bool = False
    label_delay: int = 0

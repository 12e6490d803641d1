"""What a learner may know about a stream before its first sample."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Schema:
    n_features: int
    n_classes: int
    prescaled: bool = False  # the features already share a unit scale, as pixels do
    label_delay: int = 0

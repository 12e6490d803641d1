"""What a kernel makes of a label, which is a class if it is a whole number, and else a quantity.

numba compiles each kernel for one type of label, so these branches cost nothing when it runs.
"""

from typing import Any

from brstudy.kernels.jit import helper
from brstudy.kernels.linalg import softmax
from brstudy.schema import Array

LARGEST_ERROR = 4.0  # deviations of the label; a larger error moves a network no further
LAYERS_BELOW = 4.0  # about so many add to the effect of a step
CAUTION = 4.0  # a step then corrects at most about a quarter of its error


@helper
def damping(rate: float, squared_features: float, squared_weights: float) -> float:
    """Return what a network's step on a quantity is divided by, so that it cannot overshoot.

    No softmax bounds the effect of a step here. That effect grows with the squared lengths of the
    head's features and, through the layers below, of its weights.
    """
    return 1 + CAUTION * rate * squared_features * (1 + LAYERS_BELOW * squared_weights)


@helper
def is_amount(label: Any) -> bool:
    return isinstance(label, float)


@helper
def entry_of(label: Any, c: int) -> Any:
    """Return what score `c` should be: the quantity, or whether the label is that class."""
    if isinstance(label, float):
        return label
    return c == label


@helper
def error_of(scores: Array, predicted: int, label: Any) -> Any:
    """Return an error from 0 to 1, as detectors take it.

    That is whether the predicted class is wrong, or how far a quantity's score is from the label.
    The label is on the standard scale, so an error counts in full from one deviation on.
    """
    if isinstance(label, float):
        return min(abs(label - scores[0]), 1.0)
    return predicted != label


@helper
def to_gradient(scores: Array, label: Any) -> None:
    """Replace a network's scores by the gradient of its loss with respect to them."""
    if isinstance(label, float):
        scores[0] = min(max(scores[0] - label, -LARGEST_ERROR), LARGEST_ERROR)
    else:
        softmax(scores)
        scores[label] -= 1

"""Turns a learner's scores into probabilities, none of them zero."""

import math

from brstudy.kernels.jit import helper, kernel
from brstudy.kernels.linalg import argmax, softmax
from brstudy.schema import LEAST_PROBABILITY, Array

PROBABILITIES, LOGITS, LEAST_SQUARES = range(3)  # the kinds of scores
# Least squares puts many classes at exactly zero, with no such certainty, so this share of the
# probability is spread evenly.
SMOOTHING = 0.01


@kernel
def to_probabilities(scores: Array, kinds: Array, predictions: Array) -> int:
    """Turn each row of `scores` into probabilities in place, and put its class in `predictions`.

    Return the number of rows before the first that is not finite.
    """
    n_classes = scores.shape[1]
    for i in range(len(scores)):
        row = scores[i]
        floor = LEAST_PROBABILITY
        predictions[i] = argmax(row)
        if predictions[i] < 0:
            return i
        if kinds[i] == LOGITS:
            softmax(row)
        elif kinds[i] == LEAST_SQUARES:
            nearest_distribution(row, row)
            floor = SMOOTHING / n_classes
        for c in range(n_classes):
            row[c] = floor + (1 - n_classes * floor) * row[c]
    return len(scores)


@helper
def nearest_distribution(scores: Array, out: Array) -> None:
    """Project `scores` on the probability simplex, by Michelot's algorithm."""
    shift = -math.inf
    n_before = len(scores) + 1
    while True:
        total, n = 0.0, 0
        for score in scores:
            if score > shift:
                total += score
                n += 1
        if n >= n_before or n == 0:
            break
        shift = (total - 1) / n
        n_before = n
    for c in range(len(scores)):
        out[c] = max(scores[c] - shift, 0)

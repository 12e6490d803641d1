"""Counts over a set of rows, and the scores that follow from them."""

import math
from dataclasses import dataclass

import numpy as np

from brstudy.schema import Array

CHUNK = 2**14  # keeps temporaries small on long streams


@dataclass(frozen=True)
class Tally:
    """Each array has one entry per class."""

    actual: Array
    predicted: Array
    hits: Array

    @classmethod
    def of(cls, labels: Array, predictions: Array, n_classes: int) -> "Tally":
        actual, predicted, hits = np.zeros((3, n_classes))
        for start in range(0, len(labels), CHUNK):
            y, guess = labels[start : start + CHUNK], predictions[start : start + CHUNK]
            actual += np.bincount(y, minlength=n_classes)
            predicted += np.bincount(guess, minlength=n_classes)
            hits += np.bincount(y[y == guess], minlength=n_classes)
        return cls(actual, predicted, hits)

    @property
    def n_rows(self) -> int:
        return int(self.actual.sum())

    def accuracy(self) -> float:
        return self.hits.sum() / self.n_rows

    def kappa(self) -> float:
        return kappa(self.accuracy(), float(self.actual @ self.predicted) / self.n_rows**2)

    def balanced(self) -> float:
        present = self.actual > 0
        return (self.hits[present] / self.actual[present]).mean()

    def macro_f1(self) -> float:
        mentions = self.actual + self.predicted
        return (2 * self.hits[mentions > 0] / mentions[mentions > 0]).mean()


def kappa(accuracy: float, baseline: float) -> float:
    return (accuracy - baseline) / (1 - baseline) if baseline < 1 else math.nan

"""Sums over a set of samples, and the scores that follow from them."""

import math
from dataclasses import dataclass, fields

import numpy as np

from brstudy.evaluation.trace import Trace
from brstudy.schema import LEAST_PROBABILITY, Array

N_BINS = 10  # of confidence, for the calibration error
_CELLS = 2**17  # at a time, which keeps temporaries small on long streams


@dataclass(frozen=True)
class Tally:
    """Tallies of different samples can be added and subtracted."""

    actual: Array  # per class
    predicted: Array
    hits: Array
    no_change_hits: float
    log_losses: float  # NaN without probabilities, as are the next two
    squared_errors: float
    overconfidence: Array  # per bin: the predicted class's probabilities, less its hits

    @classmethod
    def of(cls, trace: Trace, samples: range, n_classes: int, no_change_hits: Array) -> "Tally":
        size = max(_CELLS // n_classes, 256)
        chunks = [slice(start, min(start + size, samples.stop)) for start in samples[::size]]
        first, *rest = (_count(trace, chunk, n_classes, no_change_hits) for chunk in chunks)
        return sum(rest, first)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, f.name) - getattr(other, f.name) for f in fields(self)))

    @property
    def n_samples(self) -> int:
        return int(self.actual.sum())

    def accuracy(self) -> float:
        return self.hits.sum() / self.n_samples

    def kappa(self) -> float:
        return _kappa(self.accuracy(), float(self.actual @ self.predicted) / self.n_samples**2)

    def kappa_temporal(self) -> float:
        return _kappa(self.accuracy(), self.no_change_hits / self.n_samples)

    def balanced_accuracy(self) -> float:
        present = self.actual > 0
        return (self.hits[present] / self.actual[present]).mean()

    def macro_f1(self) -> float:
        mentions = self.actual + self.predicted
        return (2 * self.hits[mentions > 0] / mentions[mentions > 0]).mean()

    def log_loss(self) -> float:
        return self.log_losses / self.n_samples

    def brier(self) -> float:
        """With two classes it is halved, as in scikit-learn."""
        return self.squared_errors / self.n_samples / (2 if len(self.actual) == 2 else 1)

    def calibration_error(self) -> float:
        return np.abs(self.overconfidence).sum() / self.n_samples


def confidence_bins(probabilities: Array) -> Array:
    return np.minimum((probabilities * N_BINS).astype(np.int64), N_BINS - 1)


def _count(trace: Trace, chunk: slice, n_classes: int, no_change_hits: Array) -> Tally:
    labels, predictions = trace.labels[chunk], trace.predictions[chunk]
    log_losses, squared_errors, overconfidence = math.nan, math.nan, np.full(N_BINS, math.nan)
    if trace.probabilities is not None:
        shares, samples = trace.probabilities[:, chunk].astype(float), np.arange(len(labels))
        of_label, of_prediction = shares[labels, samples], shares[predictions, samples]
        log_losses = -np.log(np.maximum(of_label, LEAST_PROBABILITY)).sum()
        squared_errors = np.square(shares).sum() + (1 - 2 * of_label).sum()
        excess = of_prediction - (labels == predictions)
        overconfidence = np.bincount(confidence_bins(of_prediction), excess, N_BINS)
    return Tally(
        actual=np.bincount(labels, minlength=n_classes).astype(float),
        predicted=np.bincount(predictions, minlength=n_classes).astype(float),
        hits=np.bincount(labels[labels == predictions], minlength=n_classes).astype(float),
        no_change_hits=int(np.count_nonzero(no_change_hits[chunk])),
        log_losses=log_losses,
        squared_errors=squared_errors,
        overconfidence=overconfidence,
    )


def _kappa(accuracy: float, baseline: float) -> float:
    return (accuracy - baseline) / (1 - baseline) if baseline < 1 else math.nan

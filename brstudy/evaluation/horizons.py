"""Measures how much wider a quantity's intervals must be for rows that lie further ahead.

The run pauses now and then, and predicts a sample of all later rows without learning anything. That
is what a saved model does when it is asked for a month at once.
"""

import numpy as np

from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.features.widening import LATEST, N_FACTORS, STEP
from brstudy.schema import Array, Quantity, Rows
from brstudy.streams.base import Stream

_N_PAUSES = 48
_WARM_UP = 0.25  # of the stream, before the first pause
_MOST_ROWS, _MOST_CELLS = 256, 200_000  # that are predicted in one pause
_FEWEST_PAUSES = 12  # whose rows reach a horizon; the rows of one pause mostly miss together
_USUAL_SHARE = 0.95  # of the study's rows lie within the usual horizon
_LARGEST_FACTOR = 1e3


class HorizonTrials:
    """The trials of one run. Its pipeline gets a `Widening`, whose factors `finish` sets."""

    def __init__(
        self, pipeline: Pipeline, stream: Stream, seed: int, trainer: TrainerSettings
    ) -> None:
        self.pipeline = pipeline
        self.widening = pipeline.start_widening()
        self.usual = _usual_horizon(trainer.label_ages(stream))
        n_rows = min(_MOST_ROWS, _MOST_CELLS // max(stream.schema.n_features, 1))
        self.later = _later_samples(trainer.length(stream), n_rows)
        self.samples = np.unique(np.concatenate(list(self.later.values())))
        self.rows, self.labels = _rows_of(stream, seed, self.samples)
        self.results: list[Array] = []  # per pause: each row's horizon, and the factor it needed

    @classmethod
    def of(
        cls, pipeline: Pipeline, stream: Stream, seed: int, trainer: TrainerSettings
    ) -> "HorizonTrials | None":
        """Return the trials, or None unless a saved model would have intervals and a clock."""
        if pipeline.quantity and stream.timeline() and stream.encoder().clock:
            return cls(pipeline, stream, seed, trainer)
        return None

    def pauses_before(self, stop: int) -> list[int]:
        return [pause for pause in self.later if pause < stop]

    def predict_ahead(self, pause: int) -> None:
        """Predict the later rows. The run must have predicted so many samples."""
        places = np.searchsorted(self.samples, self.later.pop(pause))
        rows = self.pipeline.checked(self.rows.take(places))
        predictions, ends = self.pipeline.predict_rows(rows)
        errors = self.labels[places] - predictions
        reaches = np.where(errors > 0, ends[:, 1], ends[:, 0]) - predictions
        with np.errstate(divide="ignore", invalid="ignore"):
            needed = np.minimum(np.nan_to_num(np.abs(errors / reaches)), _LARGEST_FACTOR)
        self.results.append(np.array([rows.times - self.widening.running[LATEST], needed]))

    def finish(self) -> None:
        """Set each factor to the least that would have covered the rows near its horizon."""
        target = self.pipeline.schema.target
        assert isinstance(target, Quantity)
        if not self.results:
            return
        horizons, needed = np.hstack(self.results)
        pauses = np.repeat(range(len(self.results)), [each.shape[1] for each in self.results])
        longest = self.usual
        for k in range(1, N_FACTORS):
            horizon = self.usual * STEP**k
            is_near = (horizons > horizon / STEP) & (horizons <= horizon * STEP * 1.001)
            if len(np.unique(pauses[is_near])) >= _FEWEST_PAUSES:
                self.widening.factors[k:] = max(np.quantile(needed[is_near], target.coverage), 1)
                longest = horizons[is_near].max()
        self.widening.horizons[:] = self.usual, longest


def _usual_horizon(label_ages: Array) -> float:
    """Return the horizon that nearly all samples lie within, or infinity if the clock stands."""
    horizons = label_ages[label_ages > 0]
    return float(np.quantile(horizons, _USUAL_SHARE, method="lower")) if len(horizons) else np.inf


def _later_samples(n_samples: int, n_rows: int) -> dict[int, Array]:
    """Return the samples to predict in each pause, as many for each doubling of their distance.

    The pauses are drawn at random, since regular ones might all fall on one time of the day.
    """
    rng = np.random.default_rng(0)
    shares = _WARM_UP + (1 - _WARM_UP) * (np.arange(_N_PAUSES) + rng.random(_N_PAUSES)) / _N_PAUSES
    return {
        pause: pause - 1 + np.unique(((n_samples - pause + 1) ** rng.random(n_rows)).astype(int))
        for pause in np.unique((shares * n_samples).astype(int)).tolist()
    }


def _rows_of(stream: Stream, seed: int, samples: Array) -> tuple[Rows, Array]:
    """Return the rows and the labels of these samples, which are in order."""
    parts = []
    start = 0
    for batch in stream.batches(seed):
        labelled = np.flatnonzero(stream.schema.target.is_known(batch.labels))
        first, stop = np.searchsorted(samples, [start, start + len(labelled)])
        own = labelled[samples[first:stop] - start]
        parts.append((*batch.rows.take(own), batch.labels[own]))
        start += len(labelled)
        if stop == len(samples):
            break
    *cells, labels = map(np.concatenate, zip(*parts, strict=True))
    return Rows(*cells), labels

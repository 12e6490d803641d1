"""Finds where changes began. An alarm comes only once enough evidence has gathered, or never.

Each sample gets a score, on the scale of a log-likelihood ratio, for a change that begins with it:
more errors from there on, or a step in a column's mean or in the labels'.
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy.signal import find_peaks
from scipy.special import rel_entr

from brstudy.schema import Array
from brstudy.study.profile import Profile

LEAST_SCORE = 7.0  # for an onset before an alarm; elsewhere it grows with the number of samples
SMALLEST_MOVE = 0.25  # in standard deviations of the column or the labels
NOISE = 4.0  # standard errors, below which a move does not count
_SHORTEST_RISE = 8  # samples
# A change is sought for so many spans before its alarm, and for at least so many samples.
_SPANS_BACK, _LEAST_BACK = 4, 500
_MEDIAN_TO_DEVIATION = 1.48  # a normal variable's deviation over its median absolute value


class ChangeScores:
    """The score of each sample as the start of a change, against the `span` samples before it.

    `labels` and `errors` are as a `Reading` gives them. The first `n_blind` have no prediction.
    """

    def __init__(
        self,
        errors: Array,
        labels: Iterable[Array],
        profile: Profile | None,
        span: int,
        n_blind: int,
    ) -> None:
        rises = _error_rise_scores(errors, span)
        steps = _step_scores(profile, labels, len(errors), span) if profile else 0.0
        has_level = np.arange(len(errors)) > n_blind + span // 2
        self.span = span
        self.scores = (rises + steps) * has_level
        self._strict_scores = (rises / _dispersion(errors, span // 2) + steps) * has_level

    def onsets_before(self, alarms: list[int]) -> list[int]:
        """Return the onsets of the changes that raised the alarms.

        An alarm without a clear change before it gives none.
        """
        reach = max(_SPANS_BACK * self.span, _LEAST_BACK)
        found = []
        for previous, alarm in zip([-1, *alarms], alarms, strict=False):
            first = min(max(previous + 1, alarm - reach), alarm)
            likeliest = first + int(np.argmax(self.scores[first : alarm + 1]))
            if self.scores[likeliest] >= LEAST_SCORE:
                found.append(likeliest)
        return found

    def evident_onsets(self) -> list[int]:
        """Return the onsets of the changes that are beyond chance even without an alarm."""
        least = LEAST_SCORE + math.log(len(self.scores))
        return find_peaks(self._strict_scores, height=least, distance=self.span)[0].tolist()


def _error_rise_scores(errors: Array, span: int) -> Array:
    """Score each sample as the start of a rise in the error rate, over its likeliest length."""
    totals = np.concatenate([[0], np.cumsum(errors)])
    starts = np.arange(len(errors))
    n_before = np.clip(starts, 1, span)
    level = (totals[starts] - totals[np.maximum(starts - span, 0)]) / n_before
    scores = np.zeros(len(errors))
    length = _SHORTEST_RISE
    while length <= span:
        n_after = np.minimum(length, len(errors) - starts)
        rate = np.maximum((totals[starts + n_after] - totals[starts]) / n_after, level)
        pooled = (n_before * level + n_after * rate) / (n_before + n_after)
        ratio = n_before * _divergence(level, pooled) + n_after * _divergence(rate, pooled)
        scores = np.maximum(scores, ratio)
        length = length * 3 // 2
    return scores


def _divergence(rate: Array, other: Array) -> Array:
    return rel_entr(rate, other) + rel_entr(1 - rate, 1 - other)


def _dispersion(errors: Array, size: int) -> float:
    """Return how much more the errors vary than independent ones, as when rows share a label."""
    n_blocks = len(errors) // size
    mean = errors.mean()
    if n_blocks < 2 or not 0 < mean < 1:
        return 1.0
    rates = errors[: n_blocks * size].reshape(n_blocks, size).mean(axis=1)
    deviation = _MEDIAN_TO_DEVIATION * np.median(np.abs(np.diff(rates))) / math.sqrt(2)
    return max(deviation**2 * size / (mean * (1 - mean)), 1.0)


def _step_scores(profile: Profile, labels: Iterable[Array], n_samples: int, span: int) -> Array:
    """Score each sample as the start of a step in a column's mean or in the labels'.

    A step is measured against the series' usual step, since many columns never stand still.
    """
    ends = np.array(profile.ends)
    starts = np.concatenate([[0], ends[:-1]])
    width = max(span // ends[0], 1)  # in windows
    if len(ends) <= 2 * width:
        return np.zeros(n_samples)
    series = list(profile.means.values())
    deviations = list(profile.deviations.values())
    for values in labels:
        series.append(np.add.reduceat(values, starts, dtype=float) / (ends - starts))
        deviations.append(values.std())
    deviation = np.array(deviations)[:, None]

    totals = np.cumsum(np.pad(np.reshape(series, (-1, len(ends))), [(0, 0), (1, 0)]), axis=1)
    means = (totals[:, width:] - totals[:, :-width]) / width
    steps = np.abs(means[:, width:] - means[:, :-width])
    least = deviation * max(math.sqrt(2 / span), SMALLEST_MOVE / NOISE)
    usual = np.maximum(_MEDIAN_TO_DEVIATION * np.median(steps, axis=1, keepdims=True), least)
    sizes = np.divide(steps, usual, out=np.zeros_like(steps), where=least > 0)
    scores = np.maximum(sizes**2 - NOISE**2, 0).sum(axis=0) / 2
    places = ends[width - 1 : len(ends) - width]
    return np.interp(np.arange(n_samples), places, scores, left=0, right=0)

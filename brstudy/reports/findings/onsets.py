"""Finds where a change began. An alarm comes only once enough evidence has gathered.

Each sample gets a score, on the scale of a log-likelihood ratio, for a change that begins with it:
more errors from there on, or a step in a column's mean or in a class's share.
"""

import numpy as np
from scipy.special import rel_entr

from brstudy.schema import Array
from brstudy.study.profile import Profile

LEAST_SCORE = 8.0  # below this, nothing speaks for another place than the alarm's
NOISE = 4.0  # a step counts from so many times the series' usual one
_SHORTEST_SLUMP = 8  # samples
_MOST_CLASSES = 10
_SPANS_BACK, _LEAST_BACK = 4, 500  # how long before its alarm a change is sought


def onsets(
    alarms: list[int], errors: Array, labels: Array, profile: Profile | None, span: int
) -> list[int]:
    """Per alarm, the first sample of its change. `span` samples before it set the level."""
    scores = _slump_scores(errors, span)
    if profile:
        scores += _step_scores(profile, labels, span)
    found = []
    for previous, alarm in zip([span // 2, *alarms], alarms, strict=False):
        first = min(max(previous + 1, alarm - max(_SPANS_BACK * span, _LEAST_BACK)), alarm)
        likeliest = first + int(np.argmax(scores[first : alarm + 1]))
        found.append(likeliest if scores[likeliest] >= LEAST_SCORE else alarm)
    return found


def _slump_scores(errors: Array, span: int) -> Array:
    totals, starts = np.concatenate([[0], np.cumsum(errors)]), np.arange(len(errors))
    earlier = np.maximum(starts - span, 0)
    level = (totals[starts] - totals[earlier] + 0.5) / (starts - earlier + 1)
    scores, length = np.zeros(len(errors)), _SHORTEST_SLUMP
    while length <= span:
        stops = np.minimum(starts + length, len(errors))
        rate = np.maximum((totals[stops] - totals[starts]) / (stops - starts), level)
        ratio = (stops - starts) * (rel_entr(rate, level) + rel_entr(1 - rate, 1 - level))
        scores, length = np.maximum(scores, ratio), length * 3 // 2
    return scores


def _step_scores(profile: Profile, labels: Array, span: int) -> Array:
    """A step is measured against the series' usual one, since many columns never stand still."""
    ends = np.array(profile.ends)
    starts = np.concatenate([[0], ends[:-1]])
    width = max(span // ends[0], 1)  # in windows
    if len(ends) <= 2 * width:
        return np.zeros(len(labels))
    classes = np.argsort(-np.bincount(labels), kind="stable")[:_MOST_CLASSES]
    shares = [np.add.reduceat(labels == c, starts, dtype=float) / (ends - starts) for c in classes]
    series = np.array([*profile.means.values(), *shares[1:]])  # the first class says no more

    totals = np.cumsum(np.pad(series, [(0, 0), (1, 0)]), axis=1)
    means = (totals[:, width:] - totals[:, :-width]) / width
    steps = np.abs(means[:, width:] - means[:, :-width])
    usual = np.maximum(1.48 * np.median(steps, axis=1), steps.max(axis=1) / 100)[:, None]
    sizes = np.divide(steps, usual, out=np.zeros_like(steps), where=usual > 0)
    scores = np.maximum(sizes**2 - NOISE**2, 0).sum(axis=0) / 2
    places = ends[width - 1 : len(ends) - width]
    return np.interp(np.arange(len(labels)), places, scores, left=0, right=0)

"""One order for trials that were stopped at different rungs."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from brstudy.schema import Array


def ranks(scores: Sequence[Mapping[int, float]], sign: int = 1) -> Array:
    """Rank trials by their scores by sample, times `sign`. The best has rank 1; ties share theirs.

    A trial is judged at the last rung that it deserved: one at which, or just before which, it was
    in the better half. That it ran further says nothing, since the first trials meet no bar.
    """
    trials = [{stop: sign * score for stop, score in steps.items()} for steps in scores]
    stops = sorted({stop for steps in trials for stop in steps})
    medians = {
        stop: np.median([steps[stop] for steps in trials if stop in steps]) for stop in stops
    }
    standings = np.full((len(trials), 2), -math.inf)  # a trial without a score comes last
    for standing, steps in zip(standings, trials, strict=True):
        was_good = True
        for stop in sorted(steps):
            is_good = steps[stop] >= medians[stop]
            if was_good or is_good:
                standing[:] = stop, steps[stop]
            was_good = is_good
    _, places, counts = np.unique(-standings, axis=0, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[places]

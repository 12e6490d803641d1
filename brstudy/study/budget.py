"""How many seeds and trials `auto` gives a stream, and how much time a study has.

`auto` follows from the stream's length, not from the clock, so that a resumed study is the same
study. A long stream averages out a learner's luck by itself, and its trials cost more.
"""

import math
import time

from brstudy.config.options import AUTO, MOST_AUTO_SEEDS, MOST_AUTO_TRIALS, StudyOptions

SAMPLES_OVER_SEEDS = 15_000  # `auto` divides this by the stream's length to get the seeds
SAMPLES_OVER_TRIALS = 1_000_000  # and this to get the trials
FEWEST_TRIALS = 3


def n_seeds(study: StudyOptions, n_samples: int) -> int:
    if study.seeds != AUTO:
        return study.seeds
    return min(max(SAMPLES_OVER_SEEDS // n_samples, 1), MOST_AUTO_SEEDS)


def n_trials(study: StudyOptions, n_samples: int) -> int:
    if study.n_trials != AUTO:
        return study.n_trials or 0
    return min(max(SAMPLES_OVER_TRIALS // n_samples, FEWEST_TRIALS), MOST_AUTO_TRIALS)


class TimeBudget:
    """The time that this command may take. A rerun has the whole budget again."""

    def __init__(self, seconds: float | None) -> None:
        self.deadline = time.monotonic() + (seconds or math.inf)
        self.is_limited = seconds is not None
        self.has_cut_short = False

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def cuts_short(self) -> bool:
        """Tell whether the time is up, and record that work was cut short if it is.

        Call it only when there is work that would otherwise be started.
        """
        self.has_cut_short = self.seconds_left == 0
        return self.has_cut_short

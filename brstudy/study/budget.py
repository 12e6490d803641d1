"""How many seeds and trials `auto` gives a stream.

It follows from the stream's length, not from the clock, so that a resumed study is the same study.
A long stream averages out a learner's luck by itself, and its trials cost more.
"""

from brstudy.config.options import AUTO, MOST_AUTO_SEEDS, MOST_AUTO_TRIALS, StudyOptions

SAMPLES_OVER_SEEDS = 90_000
SAMPLES_OVER_TRIALS = 1_000_000
FEWEST_TRIALS = 3


def n_seeds(study: StudyOptions, n_samples: int) -> int:
    if study.seeds != AUTO:
        return study.seeds
    return min(max(SAMPLES_OVER_SEEDS // n_samples, 1), MOST_AUTO_SEEDS)


def n_trials(study: StudyOptions, n_samples: int) -> int:
    if study.n_trials != AUTO:
        return study.n_trials or 0
    return min(max(SAMPLES_OVER_TRIALS // n_samples, FEWEST_TRIALS), MOST_AUTO_TRIALS)

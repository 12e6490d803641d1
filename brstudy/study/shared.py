"""One setting for all datasets, and what it is worth on a dataset that had no say in it.

Every dataset tries the same settings, and ranks them by its own scores alone. The best mean rank
wins, so a dataset on which settings differ widely counts no more than another.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from brstudy.analysis.ranking import ranks
from brstudy.evaluation.metrics import METRICS
from brstudy.schema import Array
from brstudy.study.coordinator import Plan, Together
from brstudy.study.manifest import Phase, TrialState
from brstudy.study.progress import Work
from brstudy.study.scoring import scored
from brstudy.study.search import Search
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Trial
from brstudy.tracking.optuna_store import OptunaStore


class SharedSearch:
    """Of one model, whose `searches` are one per dataset."""

    def __init__(self, searches: Sequence[Search]) -> None:
        self.searches, self._has_chosen = searches, False

    def plans(self, tracker: Tracker, optuna_store: OptunaStore) -> list[Plan]:
        return [self._plan(tracker, optuna_store)]

    def upcoming(self) -> Iterator[Work]:
        for search in self.searches:
            yield from search.upcoming()
            if search.n_trials and not self._has_chosen:
                yield Work(search.default, 2 * len(search.seeds))

    def _plan(self, tracker: Tracker, optuna_store: OptunaStore) -> Plan:
        yield Together(
            [plan for each in self.searches for plan in each.plans(tracker, optuna_store)]
        )
        self._has_chosen = True
        voters = [search for search in self.searches if _has_scores(search)]
        if not voters:
            return
        shared, finals = _choice(voters), []
        for search in self.searches:
            others = [voter for voter in voters if voter is not search]
            finals.append(search.held_out_trial(shared, Phase.SHARED))
            if others:
                finals.append(search.held_out_trial(_choice(others), Phase.LEFT_OUT))
        tracker.trials += finals
        yield Together([scored([trial], tracker) for trial in finals])


def _has_scores(search: Search) -> bool:
    return any(trial.state == TrialState.COMPLETE for trial in search.trials)


def _choice(voters: Sequence[Search]) -> Trial:
    """Of the settings that all have tried, those that failed on the fewest come first."""
    n_trials = min(len(search.trials) for search in voters)
    by_dataset = [search.trials[:n_trials] for search in voters]
    sign = METRICS[voters[0].study.objectives[0]].sign
    rank_sums = np.sum([_ranks(trials, sign) for trials in by_dataset], axis=0)
    n_failures = np.sum([[t.state == TrialState.FAILED for t in own] for own in by_dataset], axis=0)
    return by_dataset[0][np.lexsort((rank_sums, n_failures))[0]]


def _ranks(trials: Sequence[Trial], sign: int) -> Array:
    """Under halving, by the first seed, which is the one that all trials have."""
    scores = [trial.steps or ({0: trial.values[0]} if trial.values else {}) for trial in trials]
    return ranks(scores, sign)

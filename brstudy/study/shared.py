"""One setting for all datasets, and what it is worth on a dataset that had no say in it.

Every dataset tries the same settings, and ranks them by its own scores alone. The best mean rank
wins, so a dataset on which settings differ widely counts no more than another.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from brstudy.analysis.ranking import ranks
from brstudy.evaluation.metrics import METRICS
from brstudy.schema import Array
from brstudy.study.coordinator import Plan, SubPlans
from brstudy.study.manifest import Phase, TrialState
from brstudy.study.progress import UpcomingRuns
from brstudy.study.scoring import score_trials
from brstudy.study.search import Search
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Trial
from brstudy.tracking.optuna_store import OptunaStore


class SharedSearch:
    """The search for one model's shared setting. It consists of one search per dataset."""

    def __init__(self, searches: Sequence[Search]) -> None:
        self.searches = searches
        self._has_chosen = False

    def plans(self, tracker: Tracker, optuna_store: OptunaStore) -> list[Plan]:
        return [self._plan(tracker, optuna_store)]

    def upcoming(self) -> Iterator[UpcomingRuns]:
        for search in self.searches:
            yield from search.upcoming()
            if search.n_trials and not self._has_chosen:
                yield UpcomingRuns(search.default, 2 * len(search.seeds))

    def _plan(self, tracker: Tracker, optuna_store: OptunaStore) -> Plan:
        yield SubPlans(
            [plan for each in self.searches for plan in each.plans(tracker, optuna_store)]
        )
        self._has_chosen = True
        voters = [search for search in self.searches if _has_scores(search)]
        if not voters:
            return
        shared = _choice(voters)
        finals = []
        for search in self.searches:
            others = [voter for voter in voters if voter is not search]
            finals.append(search.held_out_trial(shared, Phase.SHARED))
            if others:
                finals.append(search.held_out_trial(_choice(others), Phase.LEFT_OUT))
        tracker.trials += finals
        yield SubPlans([score_trials([trial], tracker) for trial in finals])


def _has_scores(search: Search) -> bool:
    return any(trial.state == TrialState.COMPLETE for trial in search.trials)


def _choice(voters: Sequence[Search]) -> Trial:
    """Return the trial with the best mean rank, among those that failed on the fewest datasets.

    Only the settings that all datasets have tried take part.
    """
    n_trials = min(len(search.trials) for search in voters)
    by_dataset = [search.trials[:n_trials] for search in voters]
    sign = METRICS[voters[0].study.objectives[0]].sign
    rank_sums = np.sum([_ranks(trials, sign) for trials in by_dataset], axis=0)
    failed = [[trial.state == TrialState.FAILED for trial in trials] for trials in by_dataset]
    n_failures = np.sum(failed, axis=0)
    return by_dataset[0][np.lexsort((rank_sums, n_failures))[0]]


def _ranks(trials: Sequence[Trial], sign: int) -> Array:
    """Rank one dataset's trials. Under halving the first seed decides, since all trials have it."""
    scores = []
    for trial in trials:
        at_end = {0: trial.values[0]} if trial.values else {}
        scores.append(trial.steps or at_end)
    return ranks(scores, sign)

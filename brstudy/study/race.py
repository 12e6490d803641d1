"""A race between the learners of one dataset, so that time goes to those that can still win.

Their defaults run in heats over ever longer starts of the stream. Those that are left are scored
on held-out data, and few of them are tuned.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from brstudy.config.options import AUTO
from brstudy.config.points import Point
from brstudy.evaluation.metrics import Part
from brstudy.evaluation.rungs import rung_samples
from brstudy.learners.base import Inputs
from brstudy.study.coordinator import Plan, SubPlans
from brstudy.study.manifest import Phase, TrialState
from brstudy.study.margins import Margins
from brstudy.study.progress import UpcomingRuns
from brstudy.study.scoring import finish, score_trials
from brstudy.study.search import Search
from brstudy.study.selection import race_reference
from brstudy.study.tracker import Tracker
from brstudy.study.trials import Trial
from brstudy.study.winners import expect_to_win
from brstudy.tracking.optuna_store import OptunaStore

HEAT_SHARES = (1 / 9, 1 / 3, 1)  # of the part for tuning
FEWEST_TO_DROP = 2000  # scored samples, before the last heat: some learners are slow to start
ENOUGH_TO_TELL = 20_000  # scored samples, after which the last heat is not worth its time
MOST_TUNED = 2


class Race:
    def __init__(self, searches: Sequence[Search]) -> None:
        self.study = searches[0].study
        self.racers = [each for each in searches if each.default.inputs != Inputs.LABELS]
        self.baselines = [each for each in searches if each not in self.racers]
        named = (each for each in self.racers if each.base.model == self.study.incumbent)
        self.incumbent = next(named, None)
        self.places = self._heat_places(searches[0]) if len(self.racers) > 1 else []
        self.remaining = list(self.racers)  # those that have not been dropped
        self.gaps: dict[Search, float] = {}  # how far each was behind in its latest heat
        self.dropped_for: dict[Search, Search] = {}  # the learner that each was behind
        self.tuned: list[Search] | None = None  # None until the heats are over

    def plans(self, tracker: Tracker, optuna_store: OptunaStore) -> list[Plan]:
        """Return the race's plans. The incumbent and the baselines are scored in any case."""
        certain = [self.incumbent, *self.baselines] if self.incumbent else self.baselines
        if self.incumbent and self.study.save_model:
            expect_to_win(self.incumbent.default, self.incumbent.study_name)
        plans = [score_trials([search.default], tracker) for search in certain]
        return [*plans, self._plan(tracker, optuna_store)]

    def upcoming(self) -> Iterator[UpcomingRuns]:
        """Yield the work to come. During the heats, assume that no more are dropped or tuned."""
        if self.tuned is None:
            for search in self._rivals:
                yield UpcomingRuns(search.default, len(search.seeds))
        for search in self.tuned or []:
            yield from search.upcoming()

    @property
    def _rivals(self) -> list[Search]:
        return [search for search in self.remaining if search is not self.incumbent]

    def _plan(self, tracker: Tracker, optuna_store: OptunaStore) -> Plan:
        for number, place in enumerate(self.places, 1):
            if len(self.remaining) > 1:
                yield from self._heat(number, place, tracker)
        self.tuned = self._worth_tuning()
        finals = [score_trials([search.default], tracker) for search in self.remaining]
        tunings = [search.tuning_plan(tracker, optuna_store) for search in self.tuned]
        yield SubPlans(finals + tunings)
        reinstated = [each.default for each in self.dropped_for if self._lost_to_a_failure(each)]
        tracker.trials += reinstated
        yield from score_trials(reinstated, tracker)

    def _lost_to_a_failure(self, search: Search) -> bool:
        """Tell whether the learner for which it was dropped, even indirectly, has no score."""
        while search in self.dropped_for:
            search = self.dropped_for[search]
        return search.default.values is None

    def _heat_places(self, search: Search) -> list[range]:
        """Return the samples that each heat scores. A heat without two classes is left out.

        They lie within the share for tuning, on a generated stream too.
        """
        trainer = search.base.trainer
        first = trainer.score_from
        n_samples = search.default.n_samples
        stop = first + int((n_samples - first) * self.study.tuning_fraction)
        stream = search.default.stream
        places = rung_samples(stream, replace(trainer, max_samples=stop), HEAT_SHARES)
        if len(places) > 2 and len(places[-2]) >= ENOUGH_TO_TELL:
            places.pop()
        return [
            place
            for place in places
            if search.factory.visible_stream(_heat_point(search, place))[0].has_varied_labels
        ]

    def _heat(self, number: int, place: range, tracker: Tracker) -> Plan:
        trials = {}
        for search in self.remaining:
            point = _heat_point(search, place)
            trials[search] = search.factory.trial(point, Phase.HEAT, search.seeds[:1], number)
        tracker.trials += trials.values()
        yield [run for trial in trials.values() for run in trial.runs]
        for search in self._left_behind(trials, place, tracker):
            self.remaining.remove(search)
            tracker.withdraw(search.default)
            if not tracker.has_failed(trials[search]):
                trials[search].state = TrialState.PRUNED
                trials[search].stopped_at = place.stop
        for trial in trials.values():
            finish(trial, tracker)

    def _left_behind(
        self, trials: dict[Search, Trial], place: range, tracker: Tracker
    ) -> list[Search]:
        """Return the learners that failed, or that are clearly behind and not catching up."""
        margins = Margins(tracker, Part.CHECK)
        merits = {search: margins.merit(trial) for search, trial in trials.items()}
        with_scores = [search for search in trials if not math.isnan(merits[search])]
        if not with_scores:
            return []
        with_scores.sort(key=merits.__getitem__, reverse=True)
        ranked = {search.base.model: search for search in with_scores}
        reference = ranked[race_reference(list(ranked), self.study.incumbent)]
        behind = []
        for search, trial in trials.items():
            whole = margins.between(trials[reference], trial)  # the one that the report gives
            margin = margins.telling(trials[reference], trial)
            is_behind = whole.low > 0 and margin.low > 0
            if tracker.has_failed(trial):
                behind.append(search)
            elif is_behind and not self._may_catch_up(search, place, margin.mean):
                behind.append(search)
                self.dropped_for[search] = reference
            self.gaps[search] = margin.mean
        return [search for search in behind if search is not self.incumbent]

    def _may_catch_up(self, search: Search, place: range, gap: float) -> bool:
        default = search.default
        if default.learner_class.is_costly(default.stream.schema):
            return False
        is_early = len(place) < FEWEST_TO_DROP and place != self.places[-1]
        if is_early or math.isnan(self.gaps.get(search, math.nan)):
            return True
        # Each heat is three times as long as the last. At that pace, would the gap close in time?
        n_heats_left = math.log(default.n_samples / place.stop, 3)
        return gap <= n_heats_left * (self.gaps[search] - gap)

    def _worth_tuning(self) -> list[Search]:
        """Return the searches to tune. With `auto`, their defaults must lead any incumbent's."""
        tunable = [search for search in self.remaining if search.n_trials]
        if self.study.n_trials != AUTO:
            return tunable
        gaps = {search: self.gaps.get(search, math.nan) for search in self.remaining}
        if self.incumbent:
            learner = self.incumbent.default.learner
            own_gap = gaps[self.incumbent]
            rivals = [search for search in tunable if search.default.learner != learner]
            tunable = [search for search in rivals if gaps[search] < own_gap]
        tunable.sort(key=lambda search: np.nan_to_num(gaps[search], nan=math.inf))
        return tunable[:MOST_TUNED]


def _heat_point(search: Search, place: range) -> Point:
    """Return a heat's point. It scores `place` as its checking part, which gets an interval."""
    settings = {"trainer.max_samples": place.stop, "trainer.check_from": place.start}
    return search.base.with_settings(settings | {"trainer.score_pending": True})

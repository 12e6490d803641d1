"""Each dataset's trials in the order that chose its winner."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import pandas as pd

from brstudy.config.labels import settings_label
from brstudy.evaluation.metrics import LEARNER, Part
from brstudy.reports.results import StudyResults, finished
from brstudy.reports.scores import stored_scores
from brstudy.study.manifest import Phase, StreamFacts
from brstudy.study.selection import standings


@dataclass(eq=False)
class Leaderboard:
    study: StudyResults
    dataset: str
    ranked: list[int]  # positions of trials, the winner first
    # A verdict and its tables ask for the same ones hundreds of times.
    _runs: dict[int, pd.DataFrame] = field(default_factory=dict, init=False)
    _scores: dict[tuple[int, str, str], pd.DataFrame] = field(default_factory=dict, init=False)

    def runs(self, trial: int) -> pd.DataFrame:
        if trial not in self._runs:
            self._runs[trial] = finished(self.study.runs[self.study.runs["trial"] == trial])
        return self._runs[trial]

    def name(self, trial: int) -> str:
        entry = self.study.trials[trial]
        setting = settings_label(entry.params) if entry.phase == Phase.GRID else ""
        return f"{entry.model} {setting}".strip()

    def label(self, trial: int) -> str:
        """Return the name, and whether it is tuned if the same learner is ranked twice."""
        name = self.name(trial)
        if sum(self.name(other) == name for other in self.ranked) < 2:
            return name
        return f"{name} ({self.study.trials[trial].phase.value})"

    def scores(self, trial: int, metric: str, who: str = LEARNER) -> pd.DataFrame:
        """Return a trial's scores on the reported samples, or a baseline's on the same."""
        key = trial, metric, who
        if key not in self._scores:
            runs = self.runs(trial)
            self._scores[key] = stored_scores(self.study, runs, metric, self.reported_part, who)
        return self._scores[key]

    @property
    def facts(self) -> StreamFacts:
        return self.study.stream(self.ranked[0])

    @property
    def reported_part(self) -> Part:
        """The part of the samples whose scores are reported."""
        return Part.CHECK if self.study.trainer(self.ranked[0])["check_from"] else Part.ALL

    @property
    def first_reported(self) -> int:
        """The position of the first sample whose score is reported."""
        setting = "check_from" if self.reported_part == Part.CHECK else "score_from"
        return max(self.study.first_in_trace(self.ranked[0], setting), self.n_blind)

    @cached_property
    def n_blind(self) -> int:
        """The number of samples at the start of `trace` that have no prediction."""
        return self.study.n_blind(next(self.runs(self.ranked[0]).itertuples()))

    @cached_property
    def trace(self) -> pd.DataFrame:
        """The trace of the winner's first seed."""
        return self.study.trace(self.runs(self.ranked[0])["run_id"].iloc[0])

    @property
    def n_samples(self) -> int:
        return len(self.trace)


@lru_cache(maxsize=1)
def leaderboards(study: StudyResults) -> list[Leaderboard]:
    """Return a leaderboard for each dataset that has results.

    Where tuning ended on the default settings, the tuned and the default trial count as one.
    """
    stored = set(finished(study.runs)["trial"])
    found = []
    for dataset, ranked in standings(study.trials, study.objectives).items():
        distinct: dict[tuple[str, ...], int] = {}
        for trial in ranked:
            if trial in stored:
                entry = study.trials[trial]
                distinct.setdefault((entry.model, *entry.runs), trial)
        if distinct:
            found.append(Leaderboard(study, dataset, list(distinct.values())))
    return found

"""Each dataset's trials in the order that chose its winner."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import pandas as pd

from brstudy.config.labels import settings_label
from brstudy.evaluation.metrics import Part
from brstudy.reports.results import StudyResults, finished
from brstudy.study.manifest import Phase, StreamFacts
from brstudy.study.selection import standings


@dataclass(eq=False)
class Leaderboard:
    study: StudyResults
    dataset: str
    ranked: list[int]  # positions of trials, the winner first

    def runs(self, trial: int) -> pd.DataFrame:
        return finished(self.study.runs[self.study.runs["trial"] == trial])

    def name(self, trial: int) -> str:
        entry = self.study.trials[trial]
        setting = settings_label(entry.params) if entry.phase == Phase.GRID else ""
        return f"{entry.model} {setting}".strip()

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

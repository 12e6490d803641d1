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
    def quoted(self) -> Part:
        """The samples whose scores are shown."""
        return Part.CHECK if self.study.trainer(self.ranked[0])["check_from"] else Part.ALL

    @property
    def first_quoted(self) -> int:
        trainer = self.study.trainer(self.ranked[0])
        return trainer["check_from"] or trainer["score_from"]

    @cached_property
    def trace(self) -> pd.DataFrame:
        """The winner's, with its first seed."""
        return self.study.trace(self.runs(self.ranked[0])["run_id"].iloc[0])

    @property
    def n_samples(self) -> int:
        return len(self.trace)


@lru_cache(maxsize=1)
def leaderboards(study: StudyResults) -> list[Leaderboard]:
    """Where tuning ended on the default settings, the two trials are one."""
    found, stored = [], set(finished(study.runs)["trial"])
    for dataset, ranked in standings(study.trials, study.objectives).items():
        distinct: dict[tuple[str, ...], int] = {}
        for trial in ranked:
            if trial in stored:
                distinct.setdefault((study.trials[trial].model, *study.trials[trial].runs), trial)
        if distinct:
            found.append(Leaderboard(study, dataset, list(distinct.values())))
    return found

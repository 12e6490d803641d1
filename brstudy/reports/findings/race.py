"""Who left a race early, and how far behind."""

from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from brstudy.analysis.statistics import Interval, difference
from brstudy.evaluation.metrics import Part
from brstudy.reports.findings.answer import Caution
from brstudy.reports.findings.wording import DIFFERENCE, margin_cell
from brstudy.reports.results import RunStatus, StudyResults, finished
from brstudy.reports.scores import stored_scores
from brstudy.reports.tables import Table
from brstudy.study.manifest import Phase, TrialState
from brstudy.study.selection import race_reference
from brstudy.support.words import listed


@dataclass
class Heat:
    """One round of a race, in which the learners' defaults ran on the start of a stream."""

    study: StudyResults
    trials: dict[str, int]  # the position of each model's trial, if it has a score

    @property
    def samples(self) -> str:
        trainer = self.study.trainer(next(iter(self.trials.values())))
        return f"{trainer['check_from'] + 1:,} to {trainer['max_samples']:,}"

    @property
    def ranked(self) -> list[str]:
        """The models whose score is defined, the leader first."""
        merits = {
            name: self.study.objective.sign * self._scores(name)[0].mean() for name in self.trials
        }
        return list(pd.Series(merits).dropna().sort_values(ascending=False, kind="stable").index)

    def margin(self, own: str, rival: str, metric: str | None = None) -> Interval:
        return difference(self._scores(own, metric), self._scores(rival, metric)).interval()

    def _scores(self, model: str, metric: str | None = None) -> pd.DataFrame:
        """Return a model's scores in this heat.

        A dropped learner's run counts as pruned, but it ran this heat to its end.
        """
        runs = self.study.runs[self.study.runs["trial"] == self.trials[model]]
        return stored_scores(self.study, runs, metric or self.study.objective.name, Part.CHECK)


def heats(study: StudyResults, dataset: str) -> list[Heat]:
    """Return the heats of the race on a dataset, the longest first."""
    has_score = study.runs["status"].isin([RunStatus.FINISHED, RunStatus.PRUNED])
    stored = set(study.runs.loc[has_score, "trial"])
    found: dict[int, dict[str, int]] = {}
    for position, trial in enumerate(study.trials):
        if trial.phase == Phase.HEAT and trial.dataset == dataset and position in stored:
            found.setdefault(trial.number or 0, {})[trial.model] = position
    return [Heat(study, found[number]) for number in sorted(found, reverse=True)]


@lru_cache(maxsize=1)
def race_table(study: StudyResults) -> Table | None:
    metric = study.objective
    rows = []
    scored = {trial.pair for trial in study.trials if trial.phase == Phase.DEFAULT}
    for dataset in study.datasets:
        for heat in heats(study, dataset):
            ranked = heat.ranked
            for model in ranked:
                is_pruned = study.trials[heat.trials[model]].state == TrialState.PRUNED
                if is_pruned and (dataset, model) not in scored:
                    other = race_reference(ranked, study.manifest.study.incumbent)
                    rows.append([dataset, model, heat.samples, other, *heat.margin(model, other)])
    if not rows:
        return None
    data = pd.DataFrame(rows, columns=["dataset", "learner", "samples", "behind", *DIFFERENCE])
    keys = ["dataset", "learner"] if len(study.datasets) > 1 else ["learner"]
    shown = data[[*keys, "samples", "behind"]].copy()
    shown[f"its {metric.title} was"] = [
        margin_cell(Interval(*margin), metric, study.size_of(metric.name, dataset))
        for dataset, *margin in data[["dataset", *DIFFERENCE]].itertuples(index=False)
    ]
    caption = (
        "These were dropped with their default settings, since they were clearly behind on these "
        "samples. Each margin is paired, and has ± its 95% interval."
    )
    return Table("race", caption, data, shown, title="Dropped early")


def failed_learners(study: StudyResults, dataset: str) -> dict[str, str]:
    """Return the reason for each model that has no held-out score because it failed."""
    runs = study.runs[(study.runs["dataset"] == dataset) & (study.runs["phase"] != Phase.TUNING)]
    with_scores = finished(runs[runs["phase"] != Phase.HEAT])["model"]
    failed = runs[(runs["status"] == RunStatus.FAILED) & ~runs["model"].isin(with_scores)]
    return dict(zip(failed["model"], failed["reason"], strict=True))


def race_findings(study: StudyResults, dataset: str) -> list[str]:
    failed = failed_learners(study, dataset)
    table = race_table(study)
    lines: list[str] = [
        Caution(f"{model} could not win, since it failed: {why}") for model, why in failed.items()
    ]
    dropped = table.data.loc[table.data["dataset"] == dataset, "learner"] if table else []
    if len(dropped):
        lines.append(f"Dropped early, with defaults that were clearly behind: {listed(dropped)}.")
    return lines

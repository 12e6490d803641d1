"""The warning that a trivial baseline does as well as a stream's leading learner."""

from typing import Any

import pandas as pd

from brstudy.analysis.statistics import DIGITS
from brstudy.reports.findings.answer import Caution
from brstudy.reports.findings.wording import amount
from brstudy.reports.results import StudyResults
from brstudy.reports.scores import scores_of
from brstudy.study.manifest import Phase
from brstudy.support.words import some

MOST_DETAILED = 3  # streams; any others are only named


def baseline_warnings(study: StudyResults) -> list[str]:
    """Return one warning for all such streams, or none."""
    found = {}
    for stream, runs in study.compared.groupby("dataset", sort=False):
        leader = _leader_runs(study, runs)
        if leader is not None and (evidence := _evidence(study, stream, leader)):
            found[stream] = f"On {stream}, {evidence}."
    if not found:
        return []
    sentences = ["A trivial baseline scores at least as well as the leading learner."]
    sentences += list(found.values())[:MOST_DETAILED]
    if others := list(found)[MOST_DETAILED:]:
        sentences.append(f"The same holds on {some(others)}.")
    return [Caution(" ".join(sentences))]


def _leader_runs(study: StudyResults, runs: pd.DataFrame) -> pd.DataFrame | None:
    """Return the runs of the best trial that reads columns, and has a score in most of its runs."""
    reads_columns = [study.trials[trial].reads_features for trial in runs["trial"]]
    for metric in (study.objective, study.score):  # the objective may be undefined here
        trials = runs[reads_columns].groupby("trial")[metric.name]
        means = trials.mean()[trials.count() > trials.size() / 2]
        if len(means):
            return runs[runs["trial"] == (metric.sign * means).idxmax()]
    return None


def _evidence(study: StudyResults, stream: Any, leader: pd.DataFrame) -> str | None:
    """Give the two scores, unless the leader has the better one."""
    # A baseline has no speed or drift response to compare with.
    metric = study.objective if study.objective.pooled else study.score
    own = scores_of(study, leader, metric.name)[0].mean()
    baselines = pd.Series(
        {
            name: scores_of(study, leader, metric.name, who=name)[0].mean()
            for name in study.task.baselines
        }
    ).dropna()
    if baselines.empty or pd.isna(own):
        return None
    best = (metric.sign * baselines).idxmax()
    size = study.size_of(metric.name, stream)
    if round(metric.sign * (own - baselines[best]) / size, DIGITS) > 0:
        return None
    run = leader.iloc[0]
    name = run["learner"] + (" (tuned)" if run["phase"] == Phase.TUNED else "")
    return (
        f"{best} has {amount(baselines[best], metric, size)} {metric.title}, against "
        f"{amount(own, metric, size)} for {name}"
    )

"""Scores in the form that intervals need: a row per seed, and a column per stretch left out."""

import math
from collections.abc import Iterable
from functools import lru_cache

import pandas as pd

from brstudy.evaluation.metrics import LEARNER, METRICS, Part, PartScores
from brstudy.evaluation.trace import trace_of
from brstudy.reports.results import StudyResults, finished
from brstudy.tracking.base import SCORES
from brstudy.upgrades.store import scores_from_trace


def scores_of(
    study: StudyResults, runs: pd.DataFrame, metric: str, part: Part = Part.ALL, who: str = LEARNER
) -> pd.DataFrame:
    """Return the scores of one trial's finished runs, or those of a baseline on their samples.

    Column 0 is the score itself. Any further column is the score without one stretch of the stream.
    """
    return stored_scores(study, finished(runs), metric, part, who)


def best_baseline_score(
    study: StudyResults, runs: pd.DataFrame, metric: str, among: Iterable[str]
) -> float:
    """Return the best mean score that any of these baselines has on the samples of one trial."""
    sign = METRICS[metric].sign
    merits = [sign * scores_of(study, runs, metric, who=name)[0].mean() for name in among]
    return sign * float(pd.Series(merits).max())


def stored_scores(
    study: StudyResults, runs: pd.DataFrame, metric: str, part: Part, who: str = LEARNER
) -> pd.DataFrame:
    """Return the same as `scores_of`, for any runs that reached the end of their stream.

    It does not matter what became of their trial, which may have been pruned.
    """
    if runs.empty:
        return pd.DataFrame({0: []})
    facts = study.stream(runs["trial"].iloc[0])
    if who != LEARNER and who not in facts.task.baselines:  # it needs entities, or a season
        return pd.DataFrame({0: math.nan}, runs["seed"])
    by_stretch = part != Part.ALL or facts.recorded
    column = metric if who == LEARNER else f"{who}_{metric}"
    is_at_hand = column in runs and runs[column].notna().all()
    if not METRICS[metric].pooled or (is_at_hand and not by_stretch):
        return pd.DataFrame({0: runs.get(column)}, runs.index, dtype=float).set_axis(runs["seed"])
    parts = [stored_parts(study, run.run_id, run.trial, who) for run in runs.itertuples()]
    return pd.DataFrame([each[part][metric] for each in parts], runs["seed"])


def stored_parts(study: StudyResults, run_id: str, trial: int, who: str) -> PartScores:
    """Return a run's pooled scores by part, or those of a baseline on its samples."""
    return _document(study, run_id, trial)[who]


@lru_cache(maxsize=4096)
def _document(study: StudyResults, run_id: str, trial: int) -> dict[str, PartScores]:
    document = study.experiment.read_json(SCORES, run_id)
    if document:
        return document["scores"]
    trace = trace_of(study.trace(run_id))
    facts = study.stream(trial)
    return scores_from_trace(trace, facts.target, facts.recorded, study.trainer(trial))

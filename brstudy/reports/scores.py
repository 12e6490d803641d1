"""Scores as intervals need them: a row per seed, and a column per stretch left out."""

from functools import lru_cache

import pandas as pd

from brstudy.evaluation.metrics import LEARNER, METRICS, Part, PartScores
from brstudy.reports.results import StudyResults, finished
from brstudy.tracking.base import SCORES


def scores_of(
    study: StudyResults, runs: pd.DataFrame, metric: str, part: Part = Part.ALL, who: str = LEARNER
) -> pd.DataFrame:
    """Of one trial's finished runs, or of a baseline on their samples. Column 0 is the score."""
    return stored_scores(study, finished(runs), metric, part, who)


def stored_scores(
    study: StudyResults, runs: pd.DataFrame, metric: str, part: Part, who: str = LEARNER
) -> pd.DataFrame:
    """The same of runs that reached their stream's end, whatever became of their trial."""
    if runs.empty:
        return pd.DataFrame({0: []})
    by_stretch = part != Part.ALL or study.stream(runs["trial"].iloc[0]).recorded
    column = metric if who == LEARNER else f"{who}_{metric}"
    is_at_hand = column in runs and runs[column].notna().all()
    if not METRICS[metric].pooled or (is_at_hand and not by_stretch):
        return pd.DataFrame({0: runs.get(column)}, runs.index, dtype=float).set_axis(runs["seed"])
    documents = [_document(study, run.run_id, run.trial) for run in runs.itertuples()]
    return pd.DataFrame([each[who][part][metric] for each in documents], runs["seed"])


@lru_cache(maxsize=4096)
def _document(study: StudyResults, run_id: str, trial: int) -> dict[str, PartScores]:
    document = study.experiment.read_json(SCORES, run_id)
    return document["scores"] if document else _from_trace(study, run_id, trial)


def _from_trace(study: StudyResults, run_id: str, trial: int) -> dict[str, PartScores]:
    """A run of format 1 has no stored scores, but its labels and predictions give most of them."""
    from brstudy.evaluation.baselines import Labels, yardstick
    from brstudy.evaluation.trace import trace_of
    from brstudy.evaluation.trainer import TrainerSettings

    trace, facts = trace_of(study.trace(run_id)), study.stream(trial)
    labels = Labels(trace.labels, facts.n_classes, facts.recorded)
    found = yardstick(labels, TrainerSettings(**study.trainer(trial)))
    return {LEARNER: found.scores(trace), **found.baselines}

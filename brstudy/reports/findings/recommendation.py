"""The answer of `+study=choose`: the table of standings, and a verdict on each dataset."""

from functools import lru_cache
from typing import Any

import pandas as pd

from brstudy.analysis.statistics import interval
from brstudy.config.labels import settings_label
from brstudy.evaluation.classification import Classification
from brstudy.evaluation.metrics import LEARNER, METRICS, Part
from brstudy.evaluation.regression import Regression
from brstudy.evaluation.task import Task
from brstudy.reports.findings.class_verdict import ClassVerdict
from brstudy.reports.findings.leaderboards import Leaderboard, leaderboards
from brstudy.reports.findings.quantity_verdict import QuantityVerdict
from brstudy.reports.findings.verdict import Verdict
from brstudy.reports.findings.wording import interval_cell, number, numbers, with_unit
from brstudy.reports.results import StudyResults
from brstudy.reports.scores import scores_of
from brstudy.reports.tables import Table
from brstudy.support.words import capital

_VERDICTS: dict[type[Task], type[Verdict]] = {
    Classification: ClassVerdict,
    Regression: QuantityVerdict,
}


@lru_cache(maxsize=1)
def standings_table(study: StudyResults) -> Table:
    metric, score = study.objective.name, study.score.name
    rows = []
    for board in leaderboards(study):
        for position in board.ranked:
            trial = study.trials[position]
            own = {
                "learner": board.name(position),
                "choice": trial.choice_values and trial.choice_values[0],
                **_reported_scores(board, position, LEARNER),
                "samples_per_second": board.runs(position)["samples_per_second"].median(),
                "settings": settings_label(trial.params, 3),
            }
            rows.append({"dataset": board.dataset} | own)
        rows += _entity_baselines(board)
    data = pd.DataFrame(rows)
    is_checked = any(board.reported_part == Part.CHECK for board in leaderboards(study))
    shown = data[["dataset", "learner"] if len(study.datasets) > 1 else ["learner"]].copy()
    if is_checked:
        shown["choosing part"] = numbers(study, data, "choice", metric)
    title = "checking part" if is_checked else METRICS[metric].title
    shown[title] = [
        interval_cell(row.mean, row.ci_high, metric, study.size_of(metric, row.dataset))
        for row in data.itertuples()
    ]
    if metric != score:
        shown[with_unit(score)] = numbers(study, data, score, score)
    shown["samples/s"] = [
        number(speed, "samples_per_second") for speed in data["samples_per_second"]
    ]
    shown["settings"] = data["settings"].replace("", "default")
    caption = (
        f"{capital(METRICS[metric].title)} on samples that tuning never saw ± its 95% interval."
    )
    if is_checked:
        caption += (
            " Their earlier part chose the winner and the order. The later part played no role in "
            "that, so its scores are not flattered."
        )
    if study.objective.sign < 0:
        caption += f" A lower {study.objective.title} is better."
    if is_checked and metric != score:
        caption += f" The {study.score.title} is that of the later part."
    winners = data.drop_duplicates("dataset").index
    return Table("standings", caption, data, shown, [(row, "learner") for row in winners])


def _reported_scores(board: Leaderboard, position: int, who: str) -> dict[str, float]:
    study = board.study
    runs = board.runs(position)
    found = interval(scores_of(study, runs, study.objective.name, board.reported_part, who))
    score = scores_of(study, runs, study.score.name, board.reported_part, who)[0].mean()
    objective = dict(zip(["mean", "ci_low", "ci_high", "n_seeds"], found, strict=True))
    return objective | {study.score.name: score}


def _entity_baselines(board: Leaderboard) -> list[dict[str, Any]]:
    """Return a row for each baseline that needs entities. Those are scored, but cannot win."""
    if not (board.facts.has_entities and board.study.objective.pooled):
        return []
    return [
        {"dataset": board.dataset, "learner": name, "settings": "a baseline, unranked"}
        | _reported_scores(board, board.ranked[0], name)
        for name in board.facts.task.entity_baselines
    ]


@lru_cache(maxsize=1)
def recommendation(study: StudyResults) -> list[str]:
    verdict = _VERDICTS[type(study.task)]
    return [line for board in leaderboards(study) for line in verdict(study, board).lines()]

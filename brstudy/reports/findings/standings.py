"""The tables of `+study=choose` that set its entrants side by side, on the same samples."""

import math
from functools import lru_cache
from typing import Any

import pandas as pd

from brstudy.analysis.statistics import Interval, interval
from brstudy.config.labels import settings_label
from brstudy.evaluation.metrics import LEARNER
from brstudy.reports.findings.conditions import decision_legend, is_checked, reported_samples
from brstudy.reports.findings.leaderboards import Leaderboard, leaderboards
from brstudy.reports.findings.rivalry import Standing, against_winner
from brstudy.reports.findings.task_wording import task_wording
from brstudy.reports.findings.wording import (
    NONE,
    interval_cell,
    margin_cell,
    number,
    numbers,
    with_unit,
)
from brstudy.reports.results import StudyResults
from brstudy.reports.tables import Table, Tone
from brstudy.support.words import capital

_STANDING = "standing"
_MARGIN = ["margin", "margin_low", "margin_high"]
_TONES = {Standing.WINNER: Tone.GOOD, Standing.TIE: Tone.LEVEL, Standing.AHEAD: Tone.WARNING}


@lru_cache(maxsize=1)
def standings_table(study: StudyResults) -> Table:
    metric, score = study.objective.name, study.score.name
    data = pd.DataFrame([row for board in leaderboards(study) for row in _rows(board)])
    shown = _names(study, data)
    shown[_STANDING] = data["standing"]
    # A speed or a size belongs to the whole run, and not to a part.
    has_parts = is_checked(study) and study.objective.pooled
    shown[("checking part: " if has_parts else "") + with_unit(metric)] = [
        interval_cell(row.mean, row.ci_high, metric, study.size_of(metric, row.dataset))
        for row in data.itertuples()
    ]
    margins = f"against the winner: {study.objective.title}"
    shown[margins] = [_margin_cell(study, row) for row in data.itertuples()]
    if metric != score:
        title = ("checking part: " if is_checked(study) else "") + with_unit(score)
        shown[title] = numbers(study, data, score, score)
    if has_parts:
        shown[f"choosing part: {with_unit(metric)}"] = numbers(study, data, "choice", metric)
    shown["samples/s"] = [
        number(speed, "samples_per_second") for speed in data["samples_per_second"]
    ]
    shown["settings"] = data["settings"].replace("", "default")
    winners = data.drop_duplicates("dataset").index
    tones = {
        (row, _STANDING): _TONES[standing]
        for row, standing in enumerate(data["standing"])
        if standing in _TONES
    }
    return Table(
        "standings",
        _caption(study, has_parts) + decision_legend(study),
        data.drop(columns="label"),
        shown,
        [(row, "learner") for row in winners],
        title="Standings",
        bold="The winner",
        tones=tones,
    )


def reported_scores_table(study: StudyResults) -> Table:
    """Return the entrants' other scores, on the samples that the standings report."""
    wording = task_wording(study)
    titles = {study.score.name: with_unit(study.score.name)} | wording.metric_titles
    rows = []
    for board in leaderboards(study):
        for trial in board.ranked:
            scores = {metric: board.scores(trial, metric)[0].mean() for metric in titles}
            rows.append(_keys(board, trial) | scores)
    data = pd.DataFrame(rows)
    shown = _names(study, data)
    for metric, title in titles.items():
        shown[title] = numbers(study, data, metric, metric)
    data["learner"] = data.pop("label")
    caption = f"Means over seeds, {reported_samples(study)}. {wording.scores_caption}"
    caption += decision_legend(study)
    return Table(
        "scores", caption, data, shown, title="Other scores", scope=reported_samples(study)
    )


def _caption(study: StudyResults, has_parts: bool) -> str:
    objective = study.objective
    caption = f"{capital(objective.title)} on samples that tuning never saw ± its 95% interval"
    caption += "; lower is better." if objective.sign < 0 else "."
    if has_parts:
        caption += (
            " The samples that tuning never saw are split in two. The earlier ones, the choosing "
            "part, picked the winner and the order. The later ones, the checking part, played no "
            "role in that, so their scores are not flattered, and each row is set against the "
            "winner there."
        )
    return caption + (
        " A row ties with the winner if the 95% interval of their paired difference holds zero. "
        "That does not show them to be equal, and among many rows one may stand out by chance."
    )


def _names(study: StudyResults, data: pd.DataFrame) -> pd.DataFrame:
    names = data[["dataset", "label"] if len(study.datasets) > 1 else ["label"]]
    return names.rename(columns={"label": "learner"})


def _keys(board: Leaderboard, trial: int) -> dict[str, Any]:
    return {"dataset": board.dataset, "learner": board.name(trial), "label": board.label(trial)}


def _rows(board: Leaderboard) -> list[dict[str, Any]]:
    rows = []
    for position in board.ranked:
        trial = board.study.trials[position]
        own = {
            "choice": trial.choice_values and trial.choice_values[0],
            **_reported_scores(board, position, LEARNER),
            "samples_per_second": board.runs(position)["samples_per_second"].median(),
            "settings": settings_label(trial.params, 3),
            **_rivalry(board, position, LEARNER),
            "phase": trial.phase.value,
        }
        rows.append(_keys(board, position) | own)
    return rows + _entity_baselines(board)


def _reported_scores(board: Leaderboard, position: int, who: str) -> dict[str, float]:
    study = board.study
    found = interval(board.scores(position, study.objective.name, who))
    objective = dict(zip(["mean", "ci_low", "ci_high", "n_seeds"], found, strict=True))
    return objective | {study.score.name: board.scores(position, study.score.name, who)[0].mean()}


def _rivalry(board: Leaderboard, position: int, who: str) -> dict[str, Any]:
    if position == board.ranked[0] and who == LEARNER:
        return {"standing": Standing.WINNER.value} | dict.fromkeys(_MARGIN, math.nan)
    standing, margin = against_winner(board, position, who)
    return {"standing": standing.value} | dict(zip(_MARGIN, margin[:3], strict=True))


def _margin_cell(study: StudyResults, row: Any) -> str:
    if math.isnan(row.margin):
        return NONE
    margin = Interval(row.margin, row.margin_low, row.margin_high, row.n_seeds)
    return margin_cell(margin, study.objective, study.size_of(study.objective.name, row.dataset))


def _entity_baselines(board: Leaderboard) -> list[dict[str, Any]]:
    """Return a row for each baseline that needs entities. Those are scored, but cannot win."""
    if not (board.facts.has_entities and board.study.objective.pooled):
        return []
    winner = board.ranked[0]
    return [
        {"dataset": board.dataset, "learner": name, "label": name}
        | {"settings": "a baseline, unranked"}
        | _reported_scores(board, winner, name)
        | _rivalry(board, winner, name)
        for name in board.facts.task.entity_baselines
    ]

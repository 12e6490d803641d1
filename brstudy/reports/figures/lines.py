"""Which runs a page draws as lines, and their names and colours, alike in all its figures."""

from typing import Any

import pandas as pd

from brstudy.reports.figures.style import palette
from brstudy.reports.findings.leaderboards import Leaderboard, leaderboards
from brstudy.reports.output.notebooks import notebook_name
from brstudy.reports.results import StudyResults
from brstudy.study.manifest import Phase


def page_lines(study: StudyResults) -> pd.DataFrame:
    """Return the runs that the study's page draws, each with its `panel` and its `line`."""
    notebook = notebook_name(study)
    if notebook == "choose" and leaderboards(study):
        return choice_lines(study)
    if notebook == "search" and not study.manifest.study.shared:
        return search_lines(study)
    return in_panels(study)


def in_panels(study: StudyResults) -> pd.DataFrame:
    """Return the final runs, each with the name of its `panel` and of its `line`."""
    runs = study.final
    if study.is_search or not study.axes:
        return runs.assign(panel=runs["dataset"], line=runs["learner"])
    panel = runs["dataset"] + (" " + runs["model"] if len(study.models) > 1 else "")
    return runs.assign(panel=panel, line=runs["setting"])


def search_lines(study: StudyResults) -> pd.DataFrame:
    """Return a panel for each search, with its tuned and its default settings."""
    runs = study.runs[study.runs["phase"].isin([Phase.DEFAULT, Phase.TUNED])]
    return runs.assign(panel=runs["dataset"] + " " + runs["model"], line=runs["phase"])


def choice_lines(study: StudyResults) -> pd.DataFrame:
    """Return each model's best entry in the standings, under the name that it has there."""
    return pd.concat(
        board.runs(trial).assign(panel=board.dataset, line=board.label(trial))
        for board in leaderboards(study)
        for trial in best_of_each_model(board)
    )


def best_of_each_model(board: Leaderboard) -> list[int]:
    by_model: dict[str, int] = {}
    for trial in board.ranked:
        by_model.setdefault(board.study.trials[trial].model, trial)
    return list(by_model.values())


def line_colours(runs: pd.DataFrame) -> dict[str, Any]:
    """Colour all of a page's lines, so that one that a figure leaves out shifts no other."""
    return palette(runs["line"].unique())

"""Which model a study other than `choose` saved, and whom that one did not clearly beat."""

from brstudy.config.labels import settings_label
from brstudy.reports.findings.answer import Step
from brstudy.reports.findings.comparison import objective_table
from brstudy.reports.findings.leaderboards import Leaderboard, leaderboards
from brstudy.reports.findings.next_steps import model_steps
from brstudy.reports.findings.rivalry import Standing, rivals_with
from brstudy.reports.findings.ties import few_named
from brstudy.reports.results import StudyResults
from brstudy.study.manifest import Phase


def saved_winner_steps(study: StudyResults) -> list[Step]:
    if not study.manifest.study.save_model:
        return []
    steps = []
    for board in leaderboards(study):
        tied = few_named(_tied_rivals(board))
        remark = f"On {board.dataset}, it ties with {tied}." if tied else ""
        steps += model_steps(study, board.dataset, _name(board), remark)
    return steps


def _name(board: Leaderboard) -> str:
    winner = board.study.trials[board.ranked[0]]
    if winner.params:
        digits = 10 if winner.phase == Phase.GRID and not board.study.is_design else 3
        return f"{winner.model} with {settings_label(winner.params, digits)}"
    return f"{winner.model} with its default settings" if board.study.is_search else winner.model


def _tied_rivals(board: Leaderboard) -> list[str]:
    """Follow the marks of the table of scores, unless the winner is a default that it lacks."""
    study = board.study
    runs = study.compared[study.compared["trial"] == board.ranked[0]]
    if runs.empty:
        return [board.label(trial) for trial in rivals_with(board, Standing.TIE)]
    stream, learner = runs.iloc[0][["dataset", "learner"]]
    data = objective_table(study).data
    is_level = (data["dataset"] == stream) & (data["best"] | data["tied_with_best"])
    level = list(data.loc[is_level, "learner"])
    return [name for name in level if name != learner] if learner in level else []

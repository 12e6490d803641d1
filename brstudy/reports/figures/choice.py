"""Figures of a recommendation: its drifts, and how far its probabilities can be trusted."""

import pandas as pd
from matplotlib.axes import Axes

from brstudy.evaluation.classification import Classification, confidence_bins
from brstudy.reports.figures.curves import draw_scores, label_samples, lines_data
from brstudy.reports.figures.lines import best_of_each_model, choice_lines, line_colours
from brstudy.reports.figures.style import Plot, panels
from brstudy.reports.findings.conditions import decision_legend, is_checked
from brstudy.reports.findings.decisions import forecasts
from brstudy.reports.findings.drift_causes import find_drifts
from brstudy.reports.findings.leaderboards import Leaderboard, leaderboards
from brstudy.reports.findings.only_for import only_for
from brstudy.reports.findings.wording import with_unit
from brstudy.reports.results import StudyResults
from brstudy.support.words import capital, listed

FEWEST_IN_BIN = 10


def drifts_figure(study: StudyResults) -> Plot:
    boards = leaderboards(study)
    figure, axes = panels(len(boards), 1, 3.2, legend_rows=1)
    colours = line_colours(choice_lines(study))
    drawn = {}
    for ax, board in zip(axes, boards, strict=True):
        trials = _leaders(board)
        for trial in reversed(trials):
            name = board.label(trial)
            curves = study.curves(board.runs(trial))
            drawn[board.dataset, name] = draw_scores(ax, curves, study.task, colours[name], name)
        _draw_alarms(ax, board)
        for first in {study.first_in_trace(trials[0], "score_from"), board.first_reported} - {0}:
            ax.axvline(first, color="0.25", linestyle=":")
        label_samples(ax, board.n_samples, with_unit(study.score.name))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, reverse=True)
        if len(boards) > 1:
            ax.set_xlabel(f"sample of {board.dataset}")
    return Plot("drifts", _drifts_caption(study, boards), figure, lines_data(drawn))


def _drifts_caption(study: StudyResults, boards: list[Leaderboard]) -> str:
    """Describe only the lines and the marks that are drawn."""
    n_lines = max(len(_leaders(board)) for board in boards)
    lines = ["the winner", "the runner-up", "the best of the entrants that see no column"]
    caption = f"{capital(study.score.title)} along the stream: {listed(lines[:n_lines])}."
    drifts = [find_drifts(board) for board in boards]
    if any(each.alarms for each in drifts):
        caption += " Ticks are the alarms that the text counts."
    if any(each.largest for each in drifts):
        caption += " Numbers mark where the drifts that the text explains began."
    if is_checked(study):
        caption += " The checking part starts at the last dotted line."
    if any(study.trainer(board.ranked[0])["score_from"] for board in boards):
        use = "for tuning" if study.is_search else "not scored"
        caption += f" The samples before the first dotted line are {use}."
    return caption + decision_legend(study)


@only_for(Classification)
def calibration_figure(study: StudyResults) -> Plot | None:
    found = []
    for board in leaderboards(study):
        if (each := forecasts(board)) is not None:
            found.append((board, each))
    if not found:
        return None
    figure, axes = panels(len(found), 2, 3.2)
    colours = line_colours(choice_lines(study))
    drawn = {}
    for ax, (board, each) in zip(axes, found, strict=True):
        rows = pd.DataFrame({"said": each.probabilities, "happened": each.happened})
        bins = rows.groupby(confidence_bins(each.probabilities))
        means = bins.mean().assign(n=bins.size()).query("n >= @FEWEST_IN_BIN")
        name = board.label(board.ranked[0])
        drawn[board.dataset, name] = means
        ax.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=0.8)
        ax.plot(means["said"], means["happened"], color=colours[name], linewidth=1)
        sizes = 15 + 300 * means["n"] / len(rows)
        ax.scatter(means["said"], means["happened"], sizes, color=colours[name])
        ax.set(xlabel=f"probability given to {each.event}", ylabel="how often it came true")
        ax.set_title(f"{name} on {board.dataset}", loc="left")
    caption = (
        "On the dashed line, a probability means what it says. A point's size shows how many "
        f"samples it stands for; those with under {FEWEST_IN_BIN} are left out."
    )
    return Plot("calibration", caption, figure, lines_data(drawn))


def _leaders(board: Leaderboard) -> list[int]:
    """Return the best trials of the two leading models, and that of the best baseline."""
    trials = best_of_each_model(board)
    baselines = [trial for trial in trials if not board.study.trials[trial].reads_features]
    return list(dict.fromkeys(trials[:2] + baselines[:1]))


def _draw_alarms(ax: Axes, board: Leaderboard) -> None:
    drifts = find_drifts(board)
    where = ax.get_xaxis_transform()
    if drifts.alarms:
        label = f"alarms of {drifts.learner}"
        ax.vlines(
            drifts.alarms, 0, 0.04, transform=where, color="black", linewidth=0.7, label=label
        )
    for number, drift in enumerate(drifts.largest, 1):
        ax.axvline(drift.onset, color="0.6", linewidth=0.7, zorder=0)
        ax.text(drift.onset, 0.06, f" {number}", transform=where, fontweight="bold")

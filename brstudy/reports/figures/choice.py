"""Figures of a recommendation: its drifts, and how far its probabilities can be trusted."""

import pandas as pd
from matplotlib.axes import Axes

from brstudy.evaluation.classification import Classification, confidence_bins
from brstudy.reports.figures.curves import draw_scores, label_samples, lines_data
from brstudy.reports.figures.style import Plot, palette, panels
from brstudy.reports.findings.decisions import forecasts
from brstudy.reports.findings.drift_causes import find_drifts
from brstudy.reports.findings.leaderboards import Leaderboard, leaderboards
from brstudy.reports.findings.only_for import only_for
from brstudy.reports.findings.wording import with_unit
from brstudy.reports.results import StudyResults
from brstudy.support.words import capital

FEWEST_IN_BIN = 10


def drifts_figure(study: StudyResults) -> Plot:
    boards = leaderboards(study)
    figure, axes = panels(len(boards), 1, 3.2, legend_rows=1)
    drawn = {}
    for ax, board in zip(axes, boards, strict=True):
        trials = _leaders(board)
        colours = palette([board.label(trial) for trial in trials])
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
    caption = (
        f"{capital(study.score.title)} along the stream: the winner, the runner-up and the "
        "best of the entrants that see no column. Ticks are the alarms that the text counts, and "
        "numbers mark where the drifts that it explains began. Dotted lines part the samples for "
        "tuning, for choosing and for checking."
    )
    return Plot("drifts", caption, figure, lines_data(drawn))


@only_for(Classification)
def calibration_figure(study: StudyResults) -> Plot | None:
    found = []
    for board in leaderboards(study):
        if (each := forecasts(board)) is not None:
            found.append((board, each))
    if not found:
        return None
    figure, axes = panels(len(found), 2, 3.2)
    drawn = {}
    for ax, (board, each) in zip(axes, found, strict=True):
        rows = pd.DataFrame({"said": each.probabilities, "happened": each.happened})
        bins = rows.groupby(confidence_bins(each.probabilities))
        means = bins.mean().assign(n=bins.size()).query("n >= @FEWEST_IN_BIN")
        drawn[board.dataset, board.name(board.ranked[0])] = means
        ax.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=0.8)
        ax.plot(means["said"], means["happened"], color="C0", linewidth=1)
        sizes = 15 + 300 * means["n"] / len(rows)
        ax.scatter(means["said"], means["happened"], sizes, color="C0")
        ax.set(xlabel=f"probability given to {each.event}", ylabel="how often it came true")
        ax.set_title(f"{board.name(board.ranked[0])} on {board.dataset}", loc="left")
    caption = (
        "On the dashed line, a probability means what it says. A point's size shows how many "
        f"samples it stands for; those with under {FEWEST_IN_BIN} are left out."
    )
    return Plot("calibration", caption, figure, lines_data(drawn))


def _leaders(board: Leaderboard) -> list[int]:
    """Return the best trials of the two leading models, and that of the best baseline."""
    by_model: dict[str, int] = {}
    for trial in board.ranked:
        by_model.setdefault(board.study.trials[trial].model, trial)
    trials = list(by_model.values())
    baselines = [trial for trial in trials if not board.study.trials[trial].reads_features]
    return list(dict.fromkeys(trials[:2] + baselines[:1]))


def _draw_alarms(ax: Axes, board: Leaderboard) -> None:
    drifts = find_drifts(board)
    where = ax.get_xaxis_transform()
    if drifts.alarms:
        label = f"{drifts.learner}'s alarms"
        ax.vlines(
            drifts.alarms, 0, 0.04, transform=where, color="black", linewidth=0.7, label=label
        )
    for number, drift in enumerate(drifts.largest, 1):
        ax.axvline(drift.onset, color="0.6", linewidth=0.7, zorder=0)
        ax.text(drift.onset, 0.06, f" {number}", transform=where, fontweight="bold")

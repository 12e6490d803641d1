"""Figures of a quantity: its predictions against the truth, its errors and its intervals."""

import math

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from brstudy.evaluation.curves import mean_series
from brstudy.evaluation.regression import Regression
from brstudy.reports.curves import metric_series, with_curves
from brstudy.reports.figures.curves import draw_true_drifts, label_samples, lines_data
from brstudy.reports.figures.style import MAX_PANELS, Plot, panels, short_ticks
from brstudy.reports.findings.errors import BY_SIZE, error_groups, reported, whose
from brstudy.reports.findings.leaderboards import Leaderboard, leaderboards
from brstudy.reports.findings.only_for import only_for
from brstudy.reports.results import StudyResults

STRETCH = 200  # samples of the series
MAX_POINTS = 3000  # of the predictions against their labels


@only_for(Regression)
def predictions_figure(study: StudyResults) -> Plot | None:
    if not (boards := _boards(study)):
        return None
    figure, axes = panels(2 * len(boards), 2, 2.8, widths=[2.2, 1])
    drawn = {}
    for series_ax, points_ax, board in zip(axes[::2], axes[1::2], boards, strict=True):
        drawn[board.dataset, "stretch"] = _draw_stretch(series_ax, board)
        drawn[board.dataset, "points"] = _draw_points(points_ax, reported(board))
        short_ticks(series_ax, study.score)
        short_ticks(points_ax, study.score, "both")
    caption = (
        f"The last samples of the series, up to {STRETCH}, and then each label against its "
        f"prediction, for up to {MAX_POINTS:,} samples drawn at random; on the dashed line the two "
        f"agree. {whose(study)}"
    )
    if any("entity" in reported(board) for board in boards):
        caption += " The entity is one of middling size among those with the most samples."
    return Plot("predictions", caption, figure, lines_data(drawn))


@only_for(Regression)
def coverage_figure(study: StudyResults) -> Plot | None:
    found = []
    for board in _boards(study):
        runs = with_curves(study, board.runs(board.ranked[0]))
        seeds = [metric_series(study, run, curves, "coverage") for run, curves in runs]
        if any(series.ends for series in seeds):  # a trace may have been kept without intervals
            found.append((board, mean_series(seeds)))
    if not found:
        return None
    figure, axes = panels(len(found), 2, 2.3)
    drawn = {}
    for ax, (board, (ends, values)) in zip(axes, found, strict=True):
        winner = board.ranked[0]
        name, level = board.name(winner), study.level(winner)
        sns.lineplot(x=ends, y=100 * np.array(values), linewidth=1.1, marker=".", ax=ax)
        ax.axhline(100 * level, color="C3", linewidth=1)
        draw_true_drifts(ax, study, board.runs(winner).assign(line=name), {name: "C0"})
        label_samples(ax, board.n_samples, "coverage %")
        ax.set_title(f"{name} on {board.dataset}", loc="left", fontweight="bold")
        drawn[board.dataset, name] = pd.DataFrame(
            {"sample": ends, "coverage": values, "level": level}
        )
    caption = (
        "The share of the labels that lay within their intervals: the seeds' mean at each window's "
        "end. The red line is the stated level, and any dashed ones are true drifts."
    )
    return Plot("coverage", caption, figure, lines_data(drawn))


@only_for(Regression)
def errors_figure(study: StudyResults) -> Plot | None:
    groups = {
        (board.dataset, str(by)): rows.drop(columns="by")
        for board in _boards(study)
        for by, rows in error_groups(board).groupby("by", sort=False)
    }
    if not groups:
        return None
    figure, axes = panels(len(groups), 3, 2.3, legend_rows=1)
    for ax, ((dataset, by), rows) in zip(axes, groups.items(), strict=True):
        names = rows["group"].astype(str)
        sns.barplot(x=names, y=rows["rmse"], color="C0", alpha=0.6, errorbar=None, ax=ax)
        ax.plot(range(len(rows)), rows["bias"], "o-", color="C3", markersize=3, linewidth=1)
        ax.axhline(0, color="0.25", linewidth=0.8)
        short_ticks(ax, study.score)
        step = math.ceil(len(rows) / 12)
        ax.set_xticks(range(0, len(rows), step), names[::step])
        ax.set(xlabel="tenth of the predictions, lowest first" if by == BY_SIZE else by, ylabel="")
        ax.set_title(dataset, loc="left", fontweight="bold")
    handles = [axes[0].patches[0], axes[0].lines[-2]]
    figure.legend(handles, ["RMSE", "bias"], loc="upper center", ncols=2, frameon=False)
    caption = f"A bias above 0 means that the predictions were too high. {whose(study)}"
    if any(by != BY_SIZE for _, by in groups):
        caption += " Times that were written with an offset count in UTC."
    return Plot("error_groups", caption, figure, lines_data(groups))


def _boards(study: StudyResults) -> list[Leaderboard]:
    return leaderboards(study)[: MAX_PANELS // 3]


def _draw_stretch(ax: Axes, board: Leaderboard) -> pd.DataFrame:
    """Draw the end of one series with its intervals, and return the samples drawn."""
    trace = reported(board)
    title = board.dataset
    if "entity" in trace and trace["entity"].notna().any():
        trace = trace[trace["entity"] == _typical_entity(trace)]
        title += ", one entity"
    trace = _as_drawn(trace.tail(STRETCH))
    x = trace["sample"]
    if "time" in trace and trace["time"].is_unique and np.isfinite(trace["time"]).all():
        x = pd.to_datetime(trace["time"], unit="s")
        x = x.rename(" to ".join(dict.fromkeys(f"{end:%Y-%m-%d}" for end in (x.min(), x.max()))))
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        # Its offset names the month of the last tick, which may lie beyond the samples.
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
    if "low" in trace:
        level = f"{100 * board.study.level(board.ranked[0]):g}% interval"
        ax.fill_between(x, trace["low"], trace["high"], alpha=0.2, linewidth=0, label=level)
    sns.lineplot(x=x, y=trace["prediction"], linewidth=1, label="prediction", ax=ax)
    sns.scatterplot(x=x, y=trace["label"], color="black", s=8, linewidth=0, label="label", ax=ax)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, frameon=False, borderpad=0)
    ax.set(ylabel="")
    ax.set_title(title[:45], loc="left", fontweight="bold")
    return trace


def _typical_entity(trace: pd.DataFrame) -> float:
    """Return the entity with the median mean label, among those with nearly the most samples."""
    entities = trace.groupby("entity")["label"].agg(["size", "mean"])
    means = entities.loc[entities["size"] >= 0.9 * entities["size"].max(), "mean"]
    return float(means.sort_values(kind="stable").index[len(means) // 2])


def _draw_points(ax: Axes, trace: pd.DataFrame) -> pd.DataFrame:
    points = _as_drawn(trace.sample(min(len(trace), MAX_POINTS), random_state=0).sort_index())
    sns.scatterplot(points, x="prediction", y="label", s=7, alpha=0.4, linewidth=0, ax=ax)
    middle = points["label"].median()
    ax.axline((middle, middle), slope=1, color="0.25", linestyle="--", linewidth=0.8)
    return points


def _as_drawn(trace: pd.DataFrame) -> pd.DataFrame:
    """Give each sample its number from 1, as the text counts them."""
    return trace.drop(columns="mode").assign(sample=trace.index + 1)

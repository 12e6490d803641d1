"""The objective along the stream, and the values that learners record about themselves."""

import math
from collections import defaultdict
from typing import Any

import pandas as pd
from matplotlib.lines import Line2D

from brstudy.evaluation.curves import mean_series, needs_own_curve
from brstudy.evaluation.task import Unit
from brstudy.evaluation.trace import Series
from brstudy.reports.curves import metric_series, with_curves
from brstudy.reports.figures.curves import (
    MAX_LINES,
    draw_held_out,
    draw_true_drifts,
    label_samples,
    legend_columns,
    lines_data,
)
from brstudy.reports.figures.lines import line_colours, page_lines
from brstudy.reports.figures.style import MAX_PANELS, Plot, panels, short_ticks
from brstudy.reports.findings.leaderboards import leaderboards
from brstudy.reports.findings.wording import with_unit
from brstudy.reports.results import StudyResults, finished
from brstudy.support.words import capital, listed

# The series of each seed, keyed by panel and quantity, and then by line.
PanelSeries = dict[tuple[str, str], dict[str, list[Series]]]


def objective_figure(study: StudyResults) -> Plot | None:
    metric = study.objective
    runs = page_lines(study)
    if not needs_own_curve(study.task, metric.name):
        return None
    has_seeds = finished(runs).groupby("trial").size().max() > 1
    what = "the seeds' mean" if has_seeds else "one seed's value"
    caption = f"{capital(metric.title)} along the stream: {what} at each window's end."
    # A baseline's loss can dwarf the others, so it is drawn only if it won.
    winners = {board.ranked[0] for board in leaderboards(study)}
    is_drawn = [study.trials[trial].reads_features or trial in winners for trial in runs["trial"]]
    is_loss = metric.unit == Unit.LOSS and metric.sign < 0
    if is_loss and any(is_drawn) and not all(is_drawn):
        left_out = runs.loc[~runs["model"].isin(runs["model"][is_drawn]), "model"].unique()
        runs = runs[is_drawn]
        if len(left_out):
            caption += f" Of the baselines, it leaves out {listed(left_out)}."
    by_panel: PanelSeries = defaultdict(lambda: defaultdict(list))
    for run, curves in with_curves(study, runs):
        ends, values = metric_series(study, run, curves, metric.name)
        if ends:
            scaled = Series(ends, [metric.scale * value for value in values])
            by_panel[run.panel, with_unit(metric.name)][run.line].append(scaled)
    plot = _figure(study, by_panel, "objective_curves", caption)
    for ax in plot.figure.axes if plot else []:
        short_ticks(ax, metric)
    return plot


def recorded_figure(study: StudyResults) -> Plot | None:
    by_panel: PanelSeries = defaultdict(lambda: defaultdict(list))
    for run, curves in with_curves(study, page_lines(study)):
        for name, series in curves.recorded.items():
            by_panel[run.panel, name][run.line].append(series)
    caption = (
        "The values that the learners recorded: the mean of each window, over the seeds that "
        "recorded any there. A window without a value leaves a gap."
    )
    return _figure(study, by_panel, "recorded_curves", caption)


def _figure(study: StudyResults, by_panel: PanelSeries, name: str, caption: str) -> Plot | None:
    if not by_panel:
        return None
    runs = page_lines(study)
    colours = line_colours(runs)
    runs = finished(runs)
    shown = list(by_panel)[:MAX_PANELS]
    names = list(dict.fromkeys(line for key in shown for line in by_panel[key]))
    if len(names) > MAX_LINES or len(by_panel) > MAX_PANELS:
        caption += f" Only the first {MAX_LINES} lines and {MAX_PANELS} panels are drawn."
    handles: dict[str, Any] = {
        line: Line2D([], [], color=colours[line]) for line in names[:MAX_LINES]
    }
    lines = list(handles)
    n_across = legend_columns(handles)
    n_legend_rows = math.ceil((len(lines) + 2) / n_across)
    figure, axes = panels(len(shown), 2, 2.3 if len(shown) > 1 else 3.4, n_legend_rows)
    drawn = {}
    for ax, (panel, quantity) in zip(axes, shown, strict=True):
        by_line = by_panel[panel, quantity]
        for line in lines:
            if line not in by_line:
                continue
            ends, values = mean_series(by_line[line])
            means = pd.DataFrame({"sample": ends, "value": values})
            ax.plot(
                *_with_gaps(means), color=colours[line], linewidth=1.1, marker=".", markersize=2.5
            )
            drawn[f"{panel}: {quantity}", line] = means
        rows = runs[runs["panel"] == panel]
        handles |= draw_true_drifts(ax, study, rows, colours)
        handles |= draw_held_out(ax, study, rows)
        label_samples(ax, max(study.stream(trial).n_samples for trial in rows["trial"]), quantity)
        ax.set_title(panel, loc="left", fontweight="bold")
    figure.legend(handles.values(), handles, loc="upper center", ncols=n_across, frameon=False)
    return Plot(name, caption, figure, lines_data(drawn))


def _with_gaps(means: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return a line's x and y, broken by NaN where its values lie unusually far apart."""
    distances = means["sample"].diff()
    breaks = means[distances > 2.5 * distances.median()].assign(value=math.nan)
    broken = pd.concat([breaks, means]).sort_index(kind="stable")
    return broken["sample"], broken["value"]

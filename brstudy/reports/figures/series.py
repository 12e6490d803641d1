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
    in_panels,
    label_samples,
    legend_columns,
    lines_data,
)
from brstudy.reports.figures.style import MAX_PANELS, Plot, palette, panels
from brstudy.reports.findings.wording import with_unit
from brstudy.reports.results import StudyResults, finished

# By panel and quantity, and then by line: the series of each seed.
Drawing = dict[tuple[str, str], dict[str, list[Series]]]


def objective_figure(study: StudyResults) -> Plot | None:
    metric, runs = study.objective, in_panels(study)
    if not needs_own_curve(study.task, metric.name):
        return None
    reads_columns = [study.trials[trial].reads_features for trial in runs["trial"]]
    caption = f"{metric.title.capitalize()} along the stream: the seeds' mean at each window's end."
    if metric.unit == Unit.LOSS and any(reads_columns) and not all(reads_columns):
        runs = runs[reads_columns]
        caption += " The baselines are left out, since their losses would dwarf the others."
    drawing: Drawing = defaultdict(lambda: defaultdict(list))
    for run, curves in with_curves(study, runs):
        ends, values = metric_series(study, run, curves, metric.name)
        if ends:
            scaled = Series(ends, [metric.scale * value for value in values])
            drawing[run.panel, with_unit(metric.name)][run.line].append(scaled)
    return _figure(study, drawing, "objective_curves", caption)


def recorded_figure(study: StudyResults) -> Plot | None:
    drawing: Drawing = defaultdict(lambda: defaultdict(list))
    for run, curves in with_curves(study, in_panels(study)):
        for name, series in curves.recorded.items():
            drawing[run.panel, name][run.line].append(series)
    caption = (
        "The values that the learners recorded: the mean of each window, over the seeds that "
        "recorded any there. A window without a value leaves a gap."
    )
    return _figure(study, drawing, "recorded_curves", caption)


def _figure(study: StudyResults, drawing: Drawing, name: str, caption: str) -> Plot | None:
    if not drawing:
        return None
    runs, shown = finished(in_panels(study)), list(drawing)[:MAX_PANELS]
    colours = palette(runs["line"].unique())  # as in the figure of accuracy
    names = list(dict.fromkeys(line for key in shown for line in drawing[key]))
    if len(names) > MAX_LINES or len(drawing) > MAX_PANELS:
        caption += f" Only the first {MAX_LINES} lines and {MAX_PANELS} panels are drawn."
    handles: dict[str, Any] = {
        line: Line2D([], [], color=colours[line]) for line in names[:MAX_LINES]
    }
    lines, n_across = list(handles), legend_columns(handles)
    n_legend_rows = math.ceil((len(lines) + 2) / n_across)
    figure, axes = panels(len(shown), 2, 2.3 if len(shown) > 1 else 3.4, n_legend_rows)
    drawn = {}
    for ax, (panel, quantity) in zip(axes, shown, strict=True):
        for line in [each for each in lines if each in drawing[panel, quantity]]:
            ends, values = mean_series(drawing[panel, quantity][line])
            points = pd.DataFrame({"sample": ends, "value": values})
            ax.plot(
                *_with_gaps(points), color=colours[line], linewidth=1.1, marker=".", markersize=2.5
            )
            drawn[f"{panel}: {quantity}", line] = points
        rows = runs[runs["panel"] == panel]
        handles |= draw_true_drifts(ax, study, rows, colours) | draw_held_out(ax, study, rows)
        label_samples(ax, max(study.stream(trial).n_samples for trial in rows["trial"]), quantity)
        ax.set_title(panel, loc="left", fontweight="bold")
    figure.legend(handles.values(), handles, loc="upper center", ncols=n_across, frameon=False)
    return Plot(name, caption, figure, lines_data(drawn))


def _with_gaps(points: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """A line is broken where its points lie further apart than they usually do."""
    distances = points["sample"].diff()
    breaks = points[distances > 2.5 * distances.median()].assign(value=math.nan)
    broken = pd.concat([breaks, points]).sort_index(kind="stable")
    return broken["sample"], broken["value"]

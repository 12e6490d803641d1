"""The plain score, such as the accuracy, along the stream."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from brstudy.evaluation.curves import Curves
from brstudy.evaluation.task import Metric, Task, Unit
from brstudy.reports.figures.lines import in_panels, line_colours, search_lines
from brstudy.reports.figures.style import MAX_PANELS, Plot, panels, short_ticks
from brstudy.reports.findings.conditions import decision_legend
from brstudy.reports.findings.wording import with_unit
from brstudy.reports.results import RunStatus, StudyResults
from brstudy.schema import Array
from brstudy.support.words import capital

MAX_WINDOWS_DRAWN = 100  # per line; any more are merged
MAX_LINES = 16
MAX_STRIPS = 7
STRIP_HEIGHT = 0.055  # as a share of a panel's height
_LEGEND_LETTERS = 110  # so many fit across a figure


def curves_figure(study: StudyResults) -> Plot | None:
    """Draw a panel per stream and a line per learner.

    In a grid, a line stands for a setting, and each model has its own panels.
    """
    return _curves(study, in_panels(study), "curves")


def winner_figure(study: StudyResults) -> Plot | None:
    return _curves(study, search_lines(study), "winner")


def _curves(study: StudyResults, runs: pd.DataFrame, name: str) -> Plot | None:
    all_colours = line_colours(runs)
    runs = runs[runs["status"] == RunStatus.FINISHED]
    if runs.empty:
        return None
    all_lines = runs["line"].unique()
    all_panels = runs["panel"].unique()
    colours = {line: all_colours[line] for line in all_lines[:MAX_LINES]}
    titles = all_panels[:MAX_PANELS]
    with_strips = len(colours) <= MAX_STRIPS
    marks: dict[str, Any] = {}
    drawn = {}
    n_across = legend_columns(colours)
    n_legend_rows = math.ceil((len(colours) + 3) / n_across)  # 3 for the entries of the marks
    figure, axes = panels(len(titles), 2, 2.3 if titles.size > 1 else 3.4, n_legend_rows)
    for ax, title in zip(axes, titles, strict=True):
        rows = runs[(runs["panel"] == title) & runs["line"].isin(colours)]
        lines = {line: study.curves(group) for line, group in rows.groupby("line", sort=False)}
        lines = {line: curves for line, curves in lines.items() if curves}
        if not lines:
            continue
        for line, curves in lines.items():
            drawn[title, line] = draw_scores(ax, curves, study.task, colours[line])
        low, high = ax.get_ylim()
        ticks = MaxNLocator(5).tick_values(low, high)
        highest_tick = min(high, _highest_possible(study.score))
        ax.set_yticks([tick for tick in ticks if low <= tick <= highest_tick])
        if with_strips:
            marks |= _draw_strips(ax, lines, colours)
        marks |= draw_true_drifts(ax, study, rows, colours)
        marks |= draw_held_out(ax, study, rows)
        n_samples = max(curves[0].ends[-1] for curves in lines.values())
        label_samples(ax, n_samples, with_unit(study.score.name))
        ax.set_title(title, loc="left", fontweight="bold")

    handles = {line: Line2D([], [], color=colour) for line, colour in colours.items()} | marks
    figure.legend(handles.values(), handles, loc="upper center", ncols=n_across, frameon=False)
    has_seeds = runs.groupby("trial").size().max() > 1
    what = "the mean over seeds, in a band of one standard deviation" if has_seeds else "one seed"
    caption = f"{capital(study.score.title)} along the stream: {what}.{decision_legend(study)}"
    if "alarm" in marks or "RLS mode" in marks:
        caption += " Each strip below a panel belongs to the line of its colour."
    if "RLS mode" in marks:
        caption += " Its shade is stronger where more of the samples were in RLS mode."
    if "alarm" in marks:
        caption += " Its ticks are the first seed's alarms."
    if len(all_lines) > MAX_LINES or len(all_panels) > MAX_PANELS:
        caption += f" Only the first {MAX_LINES} lines and {MAX_PANELS} panels are drawn."
    return Plot(name, caption, figure, lines_data(drawn))


def legend_columns(names: Iterable[str]) -> int:
    entry_letters = max(map(len, names)) + 7
    return min(max(_LEGEND_LETTERS // entry_letters, 1), 7)


def label_samples(ax: Axes, n_samples: int, quantity: str) -> None:
    ax.set(xlim=(0, n_samples), xlabel="sample", ylabel=quantity)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def draw_held_out(ax: Axes, study: StudyResults, runs: pd.DataFrame) -> dict[str, Any]:
    """Mark where the scoring starts, if it starts late. Return the legend's entry, if any."""
    first = study.first_in_trace(runs["trial"].iloc[0], "score_from")
    if not first:
        return {}
    ax.axvline(first, color="0.25", linestyle=":")
    return {"held out from here": Line2D([], [], color="0.25", linestyle=":")}


def draw_true_drifts(
    ax: Axes, study: StudyResults, runs: pd.DataFrame, colours: dict[str, Any]
) -> dict[str, Any]:
    """Mark the known drifts, and return the legend's entry, if any.

    Where the lines' streams drift at different samples, each mark takes its line's colour.
    """
    trials = runs.groupby("line", sort=False)["trial"].first()
    drifts = [(colours[line], study.stream(trial).drift_points) for line, trial in trials.items()]
    _, first_samples = drifts[0]
    if all(samples == first_samples for _, samples in drifts):
        drifts = [("0.25", first_samples)]
    for colour, samples in drifts:
        width = 0.8 if len(samples) < 30 else 0.2
        where = ax.get_xaxis_transform()
        ax.vlines(samples, 0, 1, transform=where, color=colour, linestyle="--", linewidth=width)
    if not any(samples for _, samples in drifts):
        return {}
    return {"true drift": Line2D([], [], color="0.25", linestyle="--", linewidth=0.8)}


def draw_scores(
    ax: Axes, curves: list[Curves], task: Task, colour: Any, label: str = ""
) -> pd.DataFrame:
    """Draw the seeds' mean, with neighbouring windows merged. Return the values drawn."""
    score = task.main_metrics[0]
    latest = _latest(curves)
    ends = np.array(latest.ends)
    sizes = np.diff(ends, prepend=latest.start)
    starts = merged_starts(sizes)
    merged_sizes = np.add.reduceat(sizes, starts)
    sums = np.array([each.mean_scores[-len(ends) :] for each in curves]) * sizes
    values = task.score_of(score.scale * np.add.reduceat(sums, starts, axis=1) / merged_sizes)
    middles = latest.start + merged_sizes.cumsum() - merged_sizes / 2
    mean, deviation = values.mean(axis=0), values.std(axis=0)
    marker = "o" if len(middles) < 10 else None
    ax.plot(middles, mean, color=colour, linewidth=1.1, marker=marker, label=label)
    short_ticks(ax, score)
    band = np.clip([mean - deviation, mean + deviation], 0, _highest_possible(score))
    ax.fill_between(middles, *band, color=colour, alpha=0.15, linewidth=0)
    columns = {score.name: mean / score.scale, "deviation": deviation / score.scale}
    return pd.DataFrame({"sample": middles, **columns})


def merged_starts(sizes: Array) -> Array:
    """Return the first window of each point that is drawn, given the windows' sizes.

    A short remainder joins the point before it, since its noise would look like a late change.
    """
    starts = np.arange(0, len(sizes), math.ceil(len(sizes) / MAX_WINDOWS_DRAWN))
    merged = np.add.reduceat(sizes, starts)
    return starts[:-1] if merged[-1] <= merged.max() / 2 else starts


def _latest(seeds: list[Curves]) -> Curves:
    """Return the curves whose windows all seeds have. Each may get its first label later."""
    return max(seeds, key=lambda curves: curves.start)


def _highest_possible(score: Metric) -> float:
    return score.scale if score.unit == Unit.SHARE else math.inf


def lines_data(drawn: dict[tuple[str, str], pd.DataFrame]) -> pd.DataFrame | None:
    """Return the values of all lines as one table, with the panel and the name of each line."""
    return pd.concat(drawn, names=["panel", "line"]).reset_index([0, 1]) if drawn else None


def _draw_strips(
    ax: Axes, lines: dict[Any, list[Curves]], colours: dict[str, Any]
) -> dict[str, Any]:
    """Draw each line's RLS mode and alarms in a strip below. Return the legend's entries."""
    shown = {
        line: curves for line, curves in lines.items() if curves[0].mode_shares or curves[0].drifts
    }
    low, high = ax.get_ylim()
    height = STRIP_HEIGHT * (high - low)
    marks: dict[str, Any] = {}
    for position, (line, curves) in enumerate(shown.items()):
        top = low - position * height
        bottom = top - 0.85 * height
        latest = _latest(curves)
        ends = latest.ends
        shares = [each.mode_shares.get("rls", [0.0] * len(ends))[-len(ends) :] for each in curves]
        pixels = np.tile([*to_rgb(colours[line]), 0.0], (1, len(ends), 1))
        pixels[..., 3] = 0.1 + 0.7 * np.mean(shares, axis=0)
        extent = latest.start, ends[-1], bottom, top
        ax.imshow(pixels, extent=extent, aspect="auto", interpolation="none")
        if "rls" in curves[0].mode_shares:
            marks["RLS mode"] = Patch(color="0.45")
        if alarms := curves[0].drifts:
            places = np.unique(np.round(np.array(alarms) / ends[-1], 3)) * ends[-1]  # one per pixel
            ax.vlines(places, bottom, top, color="black", linewidth=0.7)
            marks["alarm"] = Line2D([], [], color="black", marker="|", linestyle="")
    ax.set_ylim(low - len(shown) * height, high)
    return marks

"""A figure of which columns matter, and of how that changes along the stream."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from brstudy.reports.figures.style import MAX_PANELS, WIDTH, Plot
from brstudy.reports.findings.columns import by_period, importance_of, measure_of, ranked_columns
from brstudy.reports.findings.leaderboards import leaderboards
from brstudy.reports.results import StudyResults
from brstudy.support.words import one_line

MOST_DRAWN = 12
_LONGEST_NAME = 24  # letters


def columns_figure(study: StudyResults) -> Plot | None:
    found = {}
    for board in leaderboards(study)[: MAX_PANELS // 2]:
        importance, ranked = importance_of(board), ranked_columns(board)
        if importance and ranked is not None:
            found[board.dataset] = ranked, by_period(importance)
    if not found:
        return None
    n_rows = min(max(len(ranked) for ranked, _ in found.values()), MOST_DRAWN)
    figure = Figure((WIDTH, (1.1 + 0.22 * n_rows) * len(found)), layout="constrained")
    axes = figure.subplots(len(found), 2, squeeze=False)
    rise = f"rise in {measure_of(study).title}"
    for (bars, shades), (dataset, (ranked, periods)) in zip(axes, found.items(), strict=True):
        drawn = _most_important(ranked, periods)
        where = f" of {dataset}" if len(study.datasets) > 1 else ""
        _draw_bars(bars, drawn)
        bars.set(xlabel=f"{rise} without the column", ylabel="")
        bars.set_title(f"On the scored samples{where}", loc="left", fontweight="bold")
        _draw_periods(shades, drawn, periods)
        shades.set_title(f"Along the stream{where}", loc="left", fontweight="bold")
    caption = (
        f"The {rise} without each column, with its 95% interval, and each column's share of all "
        "the importance in each period, in percent. A grey bar is a column that does not clearly "
        "matter. One period's shares rest on few rows, so trust only the large steps."
    )
    if any(len(ranked) > MOST_DRAWN for ranked, _ in found.values()):
        caption += f" Only the {MOST_DRAWN} most important columns are drawn."
    data = pd.concat({name: periods for name, (_, periods) in found.items()}, names=["dataset"])
    return Plot("columns_over_time", caption, figure, data.reset_index(0), has_shades=True)


def _most_important(ranked: pd.DataFrame, periods: pd.DataFrame) -> pd.DataFrame:
    """Keep the columns with the largest share, at the end or over the whole stream."""
    overall = ranked["column"].map(periods.groupby("column")["share"].mean())
    kept = np.maximum(ranked["share"], overall).nlargest(MOST_DRAWN).index
    return ranked.loc[kept.sort_values()].reset_index(drop=True)


def _draw_bars(ax: Axes, drawn: pd.DataFrame) -> None:
    sns.barplot(
        x=drawn["importance"],
        y=drawn.index,
        hue=drawn["matters"],
        palette={True: "C0", False: "0.75"},
        orient="h",
        legend=False,
        ax=ax,
    )
    ax.hlines(drawn.index, drawn["ci_low"], drawn["ci_high"], color="0.15", linewidth=1)
    ax.set_yticks(drawn.index, _names(drawn))
    ax.set_ylim(len(drawn) - 0.5, -0.5)
    ax.xaxis.set_major_locator(MaxNLocator(4))


def _draw_periods(ax: Axes, drawn: pd.DataFrame, periods: pd.DataFrame) -> None:
    shares = periods.pivot(index="column", columns="sample", values="share").loc[drawn["column"]]
    shades = sns.blend_palette(["white", "C0", "midnightblue"], as_cmap=True)
    sns.heatmap(100 * shares, vmin=0, cmap=shades, annot=True, fmt=".0f", cbar=False, ax=ax)
    ax.set_yticks(drawn.index + 0.5, _names(drawn), rotation=0)
    starts = [EngFormatter(sep="")(float(f"{sample:.2g}")) for sample in shares.columns]
    ax.set_xticks(range(0, len(starts), 2), starts[::2], rotation=0)
    ax.set(xlabel="sample", ylabel="")


def _names(drawn: pd.DataFrame) -> list[str]:
    names = map(one_line, drawn["column"])
    return [name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…" for name in names]

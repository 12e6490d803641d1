"""The look that all figures share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from brstudy.evaluation.task import Metric, Unit

WIDTH = 11.0  # inches
MAX_PANELS = 24

sns.set_theme(
    style="ticks", font_scale=0.8, rc={"axes.spines.top": False, "axes.spines.right": False}
)
matplotlib.rcParams["text.parse_math"] = False  # a user's names may hold dollar signs
matplotlib.rcParams["pdf.fonttype"] = 42  # TrueType: publishers refuse Type 3


@dataclass
class Plot:
    name: str
    caption: str
    figure: Figure
    data: pd.DataFrame | None = None  # the numbers that the figure shows
    has_shades: bool = False  # light and dark carry meaning, so a dark page must not swap them


def panels(
    n: int,
    n_columns: int,
    height: float,
    legend_rows: int = 0,
    widths: Sequence[float] | None = None,
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its `n` axes, each `height` inches high. `widths` are relative.

    The margins are fixed in inches, since a layout engine would draw everything twice more.
    """
    n_columns = min(n, n_columns)
    n_rows = math.ceil(n / n_columns)
    top = 0.35 + 0.25 * legend_rows
    total = n_rows * (height + 0.75) + top - 0.2
    figure = Figure((WIDTH if n_columns > 1 else 0.8 * WIDTH, total))
    margins = {"left": 0.08, "right": 0.98, "top": 1 - top / total, "bottom": 0.55 / total}
    grid = figure.add_gridspec(
        n_rows,
        n_columns,
        hspace=0.75 / height,
        wspace=0.09 * n_columns,
        width_ratios=widths,
        **margins,
    )
    return figure, [figure.add_subplot(grid[divmod(i, n_columns)]) for i in range(n)]


def palette(names: Sequence[str]) -> dict[str, Any]:
    colours = [*sns.color_palette("tab10"), *sns.color_palette("dark")[::2], (0, 0, 0)]
    return {name: colours[i % len(colours)] for i, name in enumerate(names)}


def short_ticks(axes: Axes, metric: Metric, axis: Literal["x", "y", "both"] = "y") -> None:
    """Take a common power of ten out of ticks in the target's unit, so that they fit the margin."""
    if metric.unit == Unit.TARGET:
        axes.ticklabel_format(axis=axis, scilimits=(-2, 4))


def log_x(axes: Axes, formatter: Any = None) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(formatter or EngFormatter(sep=""))
    low, high = axes.get_xlim()
    if high > 10 * low:
        axes.xaxis.set_minor_formatter(NullFormatter())
    elif high > 2.5 * low:  # a label on every minor tick would not fit on a phone
        axes.xaxis.set_minor_locator(LogLocator(subs=(2, 3, 5)))
        axes.xaxis.set_minor_formatter(axes.xaxis.get_major_formatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.minorticks_off()

"""Figures of how the score depends on the settings."""

from functools import partial

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.patches import Patch

from brstudy.config.labels import key_label
from brstudy.reports.figures.style import MAX_PANELS, Plot, panels
from brstudy.reports.findings.grid_tests import axis_labels
from brstudy.reports.findings.importance import effects_table
from brstudy.reports.findings.wording import number, with_unit
from brstudy.reports.results import PAIR, StudyResults, finished

MAX_ANNOTATED = 8  # with more rows or columns, a heat map's cells are too small for numbers
_COLOURS = {"main": "C0", "total": "C1"}


def heat_map_figure(study: StudyResults) -> Plot | None:
    metric = study.objective
    maps = []
    for pair, runs in study.final.groupby(PAIR, sort=False):
        labels = axis_labels(study, runs)
        means = finished(runs).groupby("setting")[metric.name].mean().astype(float)
        if labels.shape[1] == 2 and means.notna().any():
            rows, columns = (labels[key].unique() for key in labels)
            table = labels.assign(mean=means).set_index(list(labels))["mean"].unstack()
            maps.append((pair, table.loc[rows, columns]))
    if not maps:
        return None
    maps = maps[:MAX_PANELS]
    figure, axes = panels(len(maps), 2, 2.6)
    for ax, (pair, table) in zip(axes, maps, strict=True):
        size = study.size_of(metric.name, pair[0])
        texts = table.map(partial(number, metric=metric.name, size=size))
        sns.heatmap(
            metric.scale * table.rename_axis(index=key_label, columns=key_label),
            annot=texts.to_numpy() if max(table.shape) <= MAX_ANNOTATED else None,
            fmt="",
            cmap="viridis" if metric.sign > 0 else "viridis_r",
            ax=ax,
        )
        ax.tick_params(axis="y", rotation=0)
        ax.set_title(" ".join(pair), loc="left", fontweight="bold")
    caption = (
        f"Mean {with_unit(metric.name)} over the seeds; lighter is better. Each stream has its own "
        "scale, so read the numbers: a colour may stand for a difference within noise."
    )
    data = pd.concat({" ".join(pair): table.stack() for pair, table in maps}, names=["panel"])
    return Plot(
        "heat_map", caption, figure, data.rename(metric.name).reset_index(), has_shades=True
    )


def effects_figure(study: StudyResults) -> Plot | None:
    if (table := effects_table(study)) is None:
        return None
    groups = list(table.data.groupby(PAIR, sort=False))[:MAX_PANELS]
    height = 0.5 + 0.26 * max(len(rows) for _, rows in groups)
    figure, axes = panels(len(groups), 3, height, legend_rows=1)
    for ax, (pair, rows) in zip(axes, groups, strict=True):
        positions = np.arange(len(rows))
        for shift, (kind, colour) in zip((-0.2, 0.2), _COLOURS.items(), strict=True):
            share, low, high = (100 * rows[f"{kind}{end}"] for end in ("", "_low", "_high"))
            ax.barh(positions + shift, share, 0.4, color=colour, xerr=[share - low, high - share])
        ax.set_yticks(positions, [key_label(key) for key in rows["setting"]])
        ax.set(xlim=(0, 100), ylim=(len(rows) - 0.4, -0.6), xlabel="% of the variance")
        ax.set_title(" ".join(pair), loc="left", fontweight="bold")
    handles = [Patch(color=colour, label=f"{kind} effect") for kind, colour in _COLOURS.items()]
    figure.legend(handles=handles, loc="upper center", ncols=2, frameon=False)
    caption = (
        "Each setting's share of the variance, alone and with its interactions. Lines are 95% "
        "intervals: where they are long, the trials cannot tell."
    )
    return Plot("importance", caption, figure, table.data)

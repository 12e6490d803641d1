"""Means over seeds, and how they are written in a table's cells."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from brstudy.analysis.statistics import Interval, interval
from brstudy.evaluation.metrics import METRICS
from brstudy.evaluation.task import Metric, Unit
from brstudy.reports.results import RunStatus, StudyResults, finished
from brstudy.reports.scores import scores_of

NONE = "–"
DIFFERENCE = ["difference", "ci_low", "ci_high", "n_seeds"]  # a table's columns for its `Interval`


def summarise(
    runs: pd.DataFrame,
    by: Sequence[str],
    metric: str,
    study: StudyResults | None = None,
) -> pd.DataFrame:
    """Return a row per group, with the mean, its interval, and what became of the seeds.

    With `study`, a group must be one trial. On a recorded stream, its interval then covers the
    variation between stretches too.
    """
    rows = []
    for key, group in runs.groupby(list(by), sort=False, dropna=False):
        status = group["status"].to_numpy()
        if study:
            found = interval(scores_of(study, group, metric))
        else:
            found = interval(finished(group)[metric].to_numpy(float, na_value=math.nan))
        overall = status[0]
        if found.n:
            overall = RunStatus.FINISHED.value
        elif overall == RunStatus.FINISHED:
            overall = "undefined"
        n_failed = int((status == RunStatus.FAILED).sum())
        rows.append([*key, *found, n_failed, len(group), overall])
    return pd.DataFrame(
        rows,
        columns=[*by, "mean", "ci_low", "ci_high", "n_seeds", "n_failed", "n_planned", "status"],
    )


def by_seed(runs: pd.DataFrame, column: str, metric: str) -> pd.DataFrame:
    """Return the scores with a row per seed, for paired comparisons."""
    return finished(runs).pivot(index="seed", columns=column, values=metric).astype(float)


def number(value: float, metric: str, signed: bool = False) -> str:
    """Write a value of the metric. Shares are written in percent."""
    if pd.isna(value):
        return NONE
    sign = "+" if signed else ""
    if METRICS[metric].unit == Unit.SHARE:
        return f"{100 * value:{sign}.2f}"
    if METRICS[metric].unit == Unit.LOSS:
        return f"{value:{sign}.4f}"
    return f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}.3g}"


def percent(share: float) -> str:
    return NONE if pd.isna(share) else f"{100 * share:.2f}"


def amount(value: float, metric: Metric) -> str:
    """Write a value of the metric for use in a sentence, where a share needs its percent sign."""
    return number(value, metric.name) + ("%" if metric.unit == Unit.SHARE else "")


def with_unit(metric: str) -> str:
    """Return the metric's title for a column or an axis."""
    found = METRICS[metric]
    return f"{found.title} %" if found.unit == Unit.SHARE else found.title


def difference_unit(metric: Metric) -> str:
    return "points" if metric.unit == Unit.SHARE else f"in {metric.title}"


def range_cell(values: pd.Series, metric: str) -> str:
    """Write the range of the values, or one number if its ends read the same."""
    return " to ".join(dict.fromkeys([number(values.min(), metric), number(values.max(), metric)]))


def interval_cell(mean: float, high: float, metric: str) -> str:
    if math.isnan(high):
        return number(mean, metric)
    return f"{number(mean, metric)} ±{number(high - mean, metric)}"


def mean_cell(row: Any, metric: str) -> str:
    if row.status != RunStatus.FINISHED:
        return str(row.status).replace("_", " ")
    text = interval_cell(row.mean, row.ci_high, metric)
    if row.n_seeds < row.n_planned:
        text += f" ({row.n_seeds} of {row.n_planned})"
    return text


def difference_cell(found: Interval, metric: str) -> str:
    low, mean, high = (number(value, metric, True) for value in (found.low, found.mean, found.high))
    return mean if math.isnan(found.low) else f"{mean} ({low} to {high})"


def difference_cells(data: pd.DataFrame, metric: str) -> list[str]:
    """Write the difference in each row of a table that has the columns `DIFFERENCE`."""
    rows = data[DIFFERENCE].itertuples(index=False)
    return [difference_cell(Interval(*row), metric) for row in rows]


def p_cell(p: float) -> str:
    if math.isnan(p):
        return NONE
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def spread(
    table: pd.DataFrame, rows: Sequence[str], column: str, cell: Callable[[Any], str]
) -> pd.DataFrame:
    """Make a long table wide, keeping the order of appearance."""
    wide: dict[tuple[Any, ...], dict[str, str]] = {}
    for row in table.itertuples():
        key = tuple(getattr(row, name) for name in rows)
        wide.setdefault(key, {})[getattr(row, column)] = cell(row)
    labels = pd.DataFrame(list(wide), columns=list(rows))
    return pd.concat([labels, pd.DataFrame(list(wide.values())).fillna(NONE)], axis=1)


def cells_where(
    table: pd.DataFrame, rows: Sequence[str], column: str, chosen: pd.Series
) -> list[tuple[int, str]]:
    """Return the cells in which `spread` puts the chosen rows of the long table."""
    positions = table.groupby(list(rows), sort=False).ngroup()
    return list(zip(positions[chosen], table.loc[chosen, column], strict=True))

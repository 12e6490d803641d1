"""Means over seeds, and how they are written in a table's cells."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from brstudy.evaluation.metrics import METRICS, Unit
from brstudy.evaluation.statistics import Interval, interval
from brstudy.reports.results import Status, finished

NONE = "–"


def summarise(runs: pd.DataFrame, by: Sequence[str], metric: str = "accuracy") -> pd.DataFrame:
    """A row per group: the mean, its interval, and what became of the seeds."""
    rows = []
    for key, group in runs.groupby(list(by), sort=False, dropna=False):
        status = group["status"].to_numpy()
        found = interval(
            group[metric].to_numpy(float, na_value=math.nan)[status == Status.FINISHED]
        )
        overall = status[0]
        if found.n:
            overall = Status.FINISHED.value
        elif overall == Status.FINISHED:
            overall = "undefined"
        rows.append([*key, *found, int((status == Status.FAILED).sum()), len(group), overall])
    return pd.DataFrame(
        rows,
        columns=[*by, "mean", "ci_low", "ci_high", "n_seeds", "n_failed", "n_planned", "status"],
    )


def by_seed(runs: pd.DataFrame, column: str, metric: str = "accuracy") -> pd.DataFrame:
    """Seeds as rows, for paired comparisons."""
    return finished(runs).pivot(index="seed", columns=column, values=metric).astype(float)


def number(value: float, metric: str = "accuracy", signed: bool = False) -> str:
    """Shares are written in percent."""
    if pd.isna(value):
        return NONE
    sign = "+" if signed else ""
    if METRICS[metric].unit == Unit.SHARE:
        return f"{100 * value:{sign}.2f}"
    return f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}.3g}"


def with_unit(metric: str) -> str:
    """The title of a column or an axis."""
    found = METRICS[metric]
    return f"{found.title} %" if found.unit == Unit.SHARE else found.title


def mean_cell(row: Any, metric: str = "accuracy") -> str:
    if row.status != Status.FINISHED:
        return str(row.status).replace("_", " ")
    text = number(row.mean, metric)
    if row.n_seeds > 1:
        text += f" ±{number(row.ci_high - row.mean, metric)}"
    if row.n_seeds < row.n_planned:
        text += f" ({row.n_seeds} of {row.n_planned})"
    return text


def difference_cell(found: Interval, metric: str = "accuracy") -> str:
    low, mean, high = (number(value, metric, True) for value in (found.low, found.mean, found.high))
    return f"{mean} ({low} to {high})" if found.n > 1 else mean


def p_cell(p: float) -> str:
    if math.isnan(p):
        return NONE
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def spread(
    table: pd.DataFrame, rows: Sequence[str], column: str, cell: Callable[[Any], str]
) -> pd.DataFrame:
    """A long table made wide, keeping the order of appearance."""
    wide: dict[tuple[Any, ...], dict[str, str]] = {}
    for row in table.itertuples():
        key = tuple(getattr(row, name) for name in rows)
        wide.setdefault(key, {})[getattr(row, column)] = cell(row)
    labels = pd.DataFrame(list(wide), columns=list(rows))
    return pd.concat([labels, pd.DataFrame(list(wide.values())).fillna(NONE)], axis=1)

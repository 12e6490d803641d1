"""Means over seeds, and how they are written in a table's cells."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from brstudy.evaluation.objectives import SHARES
from brstudy.evaluation.statistics import Interval, interval

NONE = "–"


def summarise(runs: pd.DataFrame, by: Sequence[str], metric: str = "accuracy") -> pd.DataFrame:
    """A row per group: the mean, its interval, and what became of the seeds."""
    rows = []
    for key, group in runs.groupby(list(by), sort=False, dropna=False):
        status = group["status"].to_numpy()
        found = interval(group[metric].to_numpy(float, na_value=math.nan)[status == "finished"])
        overall = "finished" if found.n else status[0] if status[0] != "finished" else "undefined"
        rows.append([*key, *found, int((status == "failed").sum()), len(group), overall])
    return pd.DataFrame(
        rows,
        columns=[*by, "mean", "ci_low", "ci_high", "n_seeds", "n_failed", "n_planned", "status"],
    )


def by_seed(runs: pd.DataFrame, column: str, metric: str = "accuracy") -> pd.DataFrame:
    """Seeds as rows, for paired comparisons."""
    finished = runs[runs["status"] == "finished"]
    return finished.pivot(index="seed", columns=column, values=metric).astype(float)


def number(value: float, metric: str = "accuracy", signed: bool = False) -> str:
    """Shares are written in percent."""
    if pd.isna(value):
        return NONE
    sign = "+" * signed
    if metric in (*SHARES, "dip", "ogd_share"):
        return f"{100 * value:{sign}.2f}"
    return f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}.3g}"


def mean_cell(row: Any, metric: str = "accuracy") -> str:
    if row.status != "finished":
        return str(row.status).replace("_", " ")
    text = number(row.mean, metric)
    if row.n_seeds > 1:
        text += f" ±{number(row.ci_high - row.mean, metric)}"
    return text + f" ({row.n_seeds} of {row.n_planned})" * (row.n_seeds < row.n_planned)


def difference_cell(found: Interval, metric: str = "accuracy") -> str:
    low, mean, high = (number(value, metric, True) for value in (found.low, found.mean, found.high))
    return f"{mean} ({low} to {high})" if found.n > 1 else mean


def p_cell(p: float) -> str:
    return NONE if math.isnan(p) else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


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


def listed(names: Sequence[Any]) -> str:
    words = [str(name) for name in names]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))

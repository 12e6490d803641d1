"""Means over seeds, and how they are written in a table's cells."""

import math
import re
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
_SIGNIFICANT = 4  # digits, for a number in the target's unit
_PLAIN_POWERS = range(-3, 7)  # of ten; a size beyond these is written with an exponent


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


def number(value: float, metric: str, signed: bool = False, size: float = 0.0) -> str:
    """Write a value of the metric. Shares are written in percent. `size` is as in `in_unit`."""
    if pd.isna(value):
        return NONE
    sign = _sign(signed)
    if METRICS[metric].unit == Unit.SHARE:
        return f"{100 * value:{sign}.2f}"
    if METRICS[metric].unit == Unit.TARGET:
        return in_unit(value, size, signed) if signed else error_in_unit(value, size)
    if METRICS[metric].unit == Unit.LOSS:
        return f"{value:{sign}.4f}"
    return f"{value:{sign},.0f}" if abs(value) >= 100 else f"{value:{sign}.3g}"


def in_unit(value: float, size: float = 0.0, signed: bool = False) -> str:
    """Write a number in the target's unit, with the decimals that give `size` four digits.

    Numbers that are compared share a size, and so their decimals and any exponent. One without a
    size, or far beyond it, has four digits of its own.

    Examples
    --------
    >>> in_unit(12.34567, 2.5), in_unit(-0.00000042, 0.00002), in_unit(3.21e9)
    ('12.346', '-0.42e-6', '3.210e9')
    """
    sign = _sign(signed)
    if not math.isfinite(value):
        return NONE if math.isnan(value) else f"{value:{sign}}"
    if not abs(value) < 1e6 * size:
        size = abs(value) or 1.0
    power = math.floor(math.log10(size))
    exponent = 0 if power in _PLAIN_POWERS else power // 3 * 3
    decimals = max(_SIGNIFICANT - 1 - power + exponent, 0)
    return f"{value / 10.0**exponent:{sign},.{decimals}f}" + (f"e{exponent}" if exponent else "")


def _sign(signed: bool) -> str:
    """Return a format's sign. With `z`, what rounds to zero loses its minus."""
    return "+z" if signed else "z"


def error_in_unit(value: float, size: float) -> str:
    """Write an error or a width. One far below `size` still gets three digits."""
    return in_unit(value, _size_for(value, size))


def _size_for(error: float, size: float) -> float:
    return min(size, 10 * abs(error)) if abs(error) > 0 else size


def level_in_unit(value: float, size: float) -> str:
    """Write a level of the labels. One far beyond the errors' size keeps up to nine digits."""
    return in_unit(value, max(size, abs(value) / 1e5))


def numbers(study: StudyResults, data: pd.DataFrame, column: str, metric: str) -> list[str]:
    """Write a column of a table whose rows name their `dataset`."""
    sizes = [study.size_of(metric, dataset) for dataset in data["dataset"]]
    return [
        number(value, metric, size=size) for value, size in zip(data[column], sizes, strict=True)
    ]


def percent(share: float) -> str:
    return NONE if pd.isna(share) else f"{100 * share:z.2f}"


def amount(value: float, metric: Metric, size: float = 0.0) -> str:
    """Write a value of the metric for use in a sentence, where a share needs its percent sign."""
    return number(value, metric.name, size=size) + ("%" if metric.unit == Unit.SHARE else "")


def with_unit(metric: str) -> str:
    """Return the metric's title for a column or an axis."""
    found = METRICS[metric]
    return f"{found.title} %" if found.unit == Unit.SHARE else found.title


def difference_unit(metric: Metric) -> str:
    return "points" if metric.unit == Unit.SHARE else f"in {metric.title}"


def range_cell(values: pd.Series, metric: str, size: float) -> str:
    """Write the range of the values, or one number if its ends read the same."""
    ends = [number(end, metric, size=size) for end in (values.min(), values.max())]
    return " to ".join(dict.fromkeys(ends))


def interval_cell(mean: float, high: float, metric: str, size: float) -> str:
    text = number(mean, metric, size=size)
    if math.isnan(high):
        return text
    if METRICS[metric].unit == Unit.TARGET:  # the margin has the mean's decimals
        return f"{text} ±{in_unit(high - mean, _size_for(mean, size))}"
    return f"{text} ±{number(high - mean, metric)}"


def mean_cell(study: StudyResults, row: Any, metric: str) -> str:
    if row.status != RunStatus.FINISHED:
        return str(row.status).replace("_", " ")
    text = interval_cell(row.mean, row.ci_high, metric, study.size_of(metric, row.dataset))
    if row.n_seeds < row.n_planned:
        text += f" ({row.n_seeds} of {row.n_planned})"
    return text


def difference_cell(found: Interval, metric: str, size: float) -> str:
    mean, low, high = (number(value, metric, True, size) for value in found[:3])
    return mean if math.isnan(found.low) else f"{mean} ({low} to {high})"


def difference_cells(study: StudyResults, data: pd.DataFrame, metric: str) -> list[str]:
    """Write the difference in each row of a table that has the columns `DIFFERENCE`."""
    return [
        difference_cell(Interval(*row), metric, study.size_of(metric, dataset))
        for dataset, *row in data[["dataset", *DIFFERENCE]].itertuples(index=False)
    ]


def margin_cell(found: Interval, metric: Metric, size: float) -> str:
    """Write a difference without a sign, as in "0.0141 ±0.0132 lower"."""
    if found.mean == 0:
        return "0, the same"
    if _reads_as_zero(found.mean, metric, size):
        return "almost the same"
    text = _distance(found.mean, metric, size)
    if not math.isnan(found.high):
        text += f" ±{_distance(found.high - found.mean, metric, size)}"
    return f"{text}{_points(metric)} {_direction(found.mean)}"


def margin_in_words(found: Interval, metric: Metric, size: float) -> str:
    """Write a difference without a sign, as in "0.014 lower log loss (0.001 to 0.027 lower)"."""
    if math.isnan(found.mean):
        return f"an unknown difference in {metric.title}"
    if found.mean == 0:
        text = f"the same {metric.title}"
    elif _reads_as_zero(found.mean, metric, size):
        text = f"almost the same {metric.title}"
    else:
        distance = _distance(found.mean, metric, size) + _points(metric)
        text = f"{distance} {_direction(found.mean)} {metric.title}"
    if math.isnan(found.low) or found.low == found.high:
        return text
    if all(_reads_as_zero(end, metric, size) for end in (found.low, found.high)):
        return text
    low, high = (_distance(end, metric, size) for end in (found.low, found.high))
    if found.low >= 0:
        return f"{text} (95% interval: {low} to {high} higher)"
    if found.high <= 0:
        return f"{text} (95% interval: {high} to {low} lower)"
    return f"{text} (95% interval: {low} lower to {high} higher)"


def _distance(value: float, metric: Metric, size: float) -> str:
    return number(abs(value), metric.name, True, size).removeprefix("+")


def _reads_as_zero(value: float, metric: Metric, size: float) -> bool:
    return bool(re.fullmatch(r"0(\.0+)?(e-?\d+)?", _distance(value, metric, size)))


def better_side(metric: Metric) -> str:
    """Say which sign of a difference is the good one."""
    return f"a difference {'above' if metric.sign > 0 else 'below'} 0 is better"


def _direction(value: float) -> str:
    return "lower" if value < 0 else "higher"


def _points(metric: Metric) -> str:
    return " points" if metric.unit == Unit.SHARE else ""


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

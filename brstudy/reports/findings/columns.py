"""Which of the user's columns the winner's answers rest on, and how that changes over time."""

from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from brstudy.analysis.columns import Change, ColumnImportance
from brstudy.analysis.statistics import Interval
from brstudy.evaluation.importance import IMPORTANCE, Importance
from brstudy.evaluation.metrics import METRICS
from brstudy.evaluation.task import Metric
from brstudy.reports.findings.leaderboards import Leaderboard, leaderboards
from brstudy.reports.findings.wording import difference_cell, number, percent
from brstudy.reports.results import StudyResults
from brstudy.reports.tables import Table
from brstudy.study.manifest import Phase
from brstudy.support.words import capital, counted, listed

N_PERIODS = 9
MOST_NAMED = 5
MOST_SHOWN = 12
EARLY = 1 / 3  # of the stream
FEWEST_PROBES = 4  # among the reported samples
METHOD = (
    "Before the winner learnt a row, it answered that row again with one column at a time taken "
    "from a random earlier row. A column's history and its text count towards it."
)


def measure_of(study: StudyResults) -> Metric:
    """Return the metric whose rise is a column's importance."""
    return METRICS[study.task.choice_metric]


@lru_cache(maxsize=64)
def probed(board: Leaderboard) -> Importance | None:
    """Return what the run that saved the winner has measured, if the winner reads any column."""
    study = board.study
    runs = study.runs[
        (study.runs["phase"] == Phase.MODEL) & (study.runs["dataset"] == board.dataset)
    ]
    if not study.trials[board.ranked[0]].reads_features:
        return None
    files = (study.experiment.read(IMPORTANCE, run_id) for run_id in runs["run_id"].dropna())
    content = next(files, None)
    return Importance.from_file(content) if content else None


@lru_cache(maxsize=64)
def importance_of(board: Leaderboard) -> ColumnImportance | None:
    found = probed(board)
    if not (found and found.columns):
        return None
    importance = ColumnImportance(found, is_squared=measure_of(board.study).name == "rmse")
    return importance if len(_reported(importance, board)) >= FEWEST_PROBES else None


@lru_cache(maxsize=64)
def ranked_columns(board: Leaderboard) -> pd.DataFrame | None:
    """Return the columns on the reported samples, the most important first."""
    if (importance := importance_of(board)) is None:
        return None
    reported = _reported(importance, board)
    table = importance.over(reported)
    # A change among these samples widens the intervals, and would hide a column on either side.
    for part in _between_changes(importance, reported):
        table["matters"] |= importance.over(part)["matters"]
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def by_period(importance: ColumnImportance) -> pd.DataFrame:
    """Return a row per period and column. `sample` is where the period's first probe starts."""
    n_probes = len(importance.samples)
    edges = np.linspace(0, n_probes, min(N_PERIODS, n_probes // FEWEST_PROBES) + 1).astype(int)
    periods = [
        importance.over(range(start, stop)).assign(sample=importance.samples[start] + 1)
        for start, stop in pairwise(edges.tolist())
    ]
    return pd.concat(periods, ignore_index=True).drop(columns=["p_value", "matters"])


def columns_table(study: StudyResults) -> Table | None:
    metric = measure_of(study)
    ranked = {board.dataset: ranked_columns(board) for board in leaderboards(study)}
    tables = {name: table for name, table in ranked.items() if table is not None}
    if not tables:
        return None
    data = pd.concat(tables, names=["dataset"]).reset_index(0).reset_index(drop=True)
    rows = data.groupby("dataset", sort=False).head(MOST_SHOWN)
    shown = rows[["dataset", "column"] if len(study.datasets) > 1 else ["column"]].copy()
    shown[f"rise in {metric.title}"] = [
        difference_cell(
            Interval(row.importance, row.ci_low, row.ci_high, 1),
            metric.name,
            study.size_of(metric.name, row.dataset),
        )
        for row in rows.itertuples()
    ]
    shown["share %"] = rows["share"].map(percent)
    shown["matters"] = rows["matters"].map({True: "yes", False: "not clearly"})
    caption = (
        f"How much the winner's {metric.title} rises without each column, with its 95% interval, "
        f"on the samples that score the winner. {METHOD} Among many columns, an interval may miss "
        "zero by chance, so whether one matters is corrected for their number. Columns that say "
        "the same thing share their importance, and a column that matters need not be a cause."
    )
    return Table("columns", caption, data, shown, title="Which columns matter", n_rows=len(data))


def column_summary(board: Leaderboard) -> list[str]:
    """Say in a sentence which columns matter."""
    if (table := ranked_columns(board)) is None:
        found = probed(board)
        if found and found.columns:
            return [
                "The stream has too few samples for its "
                f"{counted(len(found.columns), 'column')} to show which of them matter."
            ]
        return []
    importance = importance_of(board)
    assert importance
    *earlier, latest = _between_changes(importance, _reported(importance, board))
    if not earlier:
        return [capital(_leaders(table))]
    table = importance.over(latest).sort_values("importance", ascending=False)
    return [
        f"Since a change near sample {importance.samples[latest.start] + 1:,}, {_leaders(table)}"
    ]


def column_changes(board: Leaderboard) -> list[str]:
    if (importance := importance_of(board)) is None:
        return []
    lines = [_described(change, importance, board) for change in importance.changes]
    return lines or ["No column's importance changes clearly along the stream."]


def _leaders(table: pd.DataFrame) -> str:
    """Name the columns that matter, as the rest of a sentence. `table` has the largest first."""
    clear = table[table["matters"]]
    names = [_with_share(row) for row in clear.head(MOST_NAMED).itertuples()]
    if len(clear) > MOST_NAMED:
        names.append(f"{len(clear) - MOST_NAMED} more")
    if not names:
        return "no single column clearly matters to the winner on these samples."
    subject = "the columns that matter are" if len(clear) > 1 else "the column that matters is"
    text = f"{subject} {listed(names)}, by share of all the columns' importance."
    if unsure := [_with_share(row) for row in table.loc[: clear.index[0]][:-1].itertuples()]:
        text += f" The estimate is even larger for {listed(unsure[:MOST_NAMED])}, but is uncertain."
    return text


def _with_share(row: Any) -> str:
    return (
        f"'{row.column}' ({row.share:.0%})" if row.share >= 0.005 else f"'{row.column}' (under 1%)"
    )


def _described(change: Change, importance: ColumnImportance, board: Leaderboard) -> str:
    metric = measure_of(board.study)
    size = board.study.size_of(metric.name, board.dataset)
    steps = {name: abs(change.after[name] - change.before[name]) for name in change.before}
    moves = []
    for name in sorted(steps, key=steps.__getitem__, reverse=True):
        before, after = change.before[name], change.after[name]
        amounts = (number(max(each, 0), metric.name, size=size) for each in (before, after))
        direction = "rose" if after > before else "fell"
        moves.append(f"that of '{name}' {direction} from {' to '.join(amounts)}")
    sample = importance.samples[change.probe] + 1
    text = listed(moves).replace("that of", "the importance of", 1)
    text = f"Near sample {sample:,}, {text} (in {metric.title})."
    only_rises = all(change.after[name] > change.before[name] for name in steps)
    if only_rises and sample < EARLY * board.n_samples:
        text += " So early in the stream, that may be the learner's own progress, and no drift."
    return text


def _between_changes(importance: ColumnImportance, probes: range) -> list[range]:
    cuts = [change.probe for change in importance.changes if change.probe in probes[1:]]
    edges = [probes.start, *cuts, probes.stop]
    return [range(start, stop) for start, stop in pairwise(edges)]


def _reported(importance: ColumnImportance, board: Leaderboard) -> range:
    first = int(np.searchsorted(importance.samples, board.first_reported))
    return range(first, len(importance.samples))

"""Where the errors of a quantity lie, and whether its intervals held."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from brstudy.analysis.statistics import ALPHA, DECISIVE, Interval, interval
from brstudy.evaluation.metrics import LEARNER, Part
from brstudy.evaluation.regression import Regression
from brstudy.reports.findings.answer import Caution
from brstudy.reports.findings.conditions import (
    decision_legend,
    interval_method,
    is_checked,
    reported_samples,
    scored_rows,
    whole_scope,
)
from brstudy.reports.findings.leaderboards import Leaderboard, leaderboards
from brstudy.reports.findings.only_for import only_for
from brstudy.reports.findings.wording import NONE, error_in_unit, interval_cell, numbers, percent
from brstudy.reports.results import StudyResults, finished
from brstudy.reports.scores import scores_of, stored_parts
from brstudy.reports.tables import Table
from brstudy.study.places import read_places
from brstudy.support.words import counted, listed
from brstudy.tabular.times import DAY, HOUR

WORST = 0.01  # of the samples; with normal errors, they make 8% of the squared error
FEWEST_NEW = 30  # samples of new entities, for a word on their intervals
N_SIZES = 10  # groups of predictions
HELD, UNCLEAR, NARROW, WIDE = "held", "within noise", "too narrow", "too wide"
BY_SIZE, BY_HOUR, BY_WEEKDAY = "prediction", "hour of the day", "weekday"
_SQUARED_OBJECTIVES = ("rmse", "r2")
_WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_FIRST_WEEKDAY = 3  # times count from a Thursday


def reported(board: Leaderboard) -> pd.DataFrame:
    """Return the winner's reported samples, with any `time` and `entity` that they have."""
    return with_places(board)[board.first_reported :]


@lru_cache(maxsize=4)
def with_places(board: Leaderboard) -> pd.DataFrame:
    """Return all the winner's samples, with any `time` and `entity` that they have."""
    stream = board.study.trials[board.ranked[0]].stream
    places = read_places(board.study.experiment, stream)
    return board.trace if places is None else board.trace.join(places)


def worst_share(trace: pd.DataFrame) -> float:
    """Return the share of the squared error that the worst hundredth of the samples make."""
    squares = np.square(trace["prediction"] - trace["label"]).to_numpy()
    n_others = len(squares) - _n_worst(trace)
    total = squares.sum()
    return np.partition(squares, n_others)[n_others:].sum() / total if total > 0 else math.nan


def _n_worst(trace: pd.DataFrame) -> int:
    return math.ceil(WORST * len(trace))


def error_remarks(study: StudyResults, runs: pd.DataFrame, part: Part) -> list[str]:
    """Say if a few samples decide the RMSE of one trial's runs, or if a constant wins in MAE."""
    if study.objective in study.task.stated_metrics:  # its answers aim at neither
        return []
    _, trace = _split(study, next(runs.itertuples()), part)
    share = worst_share(trace)
    if not share > DECISIVE:
        return _constant_remark(study, runs, part) if study.objective.name == "mae" else []
    text = (
        f"A few samples decide the RMSE: {share:.0%} of the squared error comes from the worst "
        f"{WORST:.0%}, which is {counted(_n_worst(trace), 'sample')}."
    )
    constant = _constant_remark(study, runs, part)
    return [Caution(text), *constant] if constant else [Caution(text + _mae_advice(study))]


def _constant_remark(
    study: StudyResults, runs: pd.DataFrame, part: Part, where: str = ""
) -> list[str]:
    """Say if one constant has no higher MAE than a trial, as where most labels are zero."""
    found = []
    for run in runs.itertuples():
        earlier, trace = _split(study, run, part)
        median = (trace if earlier.empty else earlier)["label"].median()
        found.append((median, (trace["label"] - median).abs().mean()))
    median, constant = np.mean(found, axis=0)
    own = scores_of(study, runs, "mae", part)[0].mean()
    if not constant <= own:
        return []
    size = study.size_of("mae", runs["dataset"].iloc[0])
    text = (
        f"MAE is a poor guide{where or ' here'}: always answering {median:z,.6g}, the median of "
        f"the {'labels' if earlier.empty else 'earlier labels'}, does "
        f"{'better than' if constant < own else 'as well as'} {runs['model'].iloc[0]}, with "
        f"{error_in_unit(constant, size)} against {error_in_unit(own, size)}."
    )
    return [Caution(text)]


def _split(study: StudyResults, run: Any, part: Part) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a run's samples before the checking part, if that is `part`, and those of `part`."""
    trace = study.trace(run.run_id, ["prediction", "label"])
    first = study.first_scored(run)
    if part != Part.CHECK:
        return trace[:0], trace[first:]
    first = max(first, study.first_in_trace(run.trial, "check_from"))
    return trace[:first], trace[first:]


def _mae_advice(study: StudyResults) -> str:
    if study.objective.name not in _SQUARED_OBJECTIVES:
        return ""
    return " Unless those are what matters, judge by study.objective=mae."


def coverage_verdict(coverage: Interval, level: float) -> str:
    """Say whether intervals held. They may be two points off, or less at a level above 90%."""
    if math.isnan(coverage.mean):
        return NONE
    if abs(coverage.mean - level) <= min(0.02, (1 - level) / 5) + 1e-12:
        return HELD
    if coverage.low <= level <= coverage.high:
        return UNCLEAR
    return NARROW if coverage.mean < level else WIDE


def coverage_remark(study: StudyResults, runs: pd.DataFrame, part: Part) -> list[str]:
    """Say how the intervals of one trial's runs did."""
    level = study.level(runs["trial"].iloc[0])
    coverage = interval(scores_of(study, runs, "coverage", part))
    outcomes = {
        HELD: "held",
        UNCLEAR: "were off their level, but within noise",
        NARROW: "were too narrow",
        WIDE: "were wider than needed",
    }
    if (outcome := outcomes.get(coverage_verdict(coverage, level))) is None:
        return []
    width = scores_of(study, runs, "interval_width", part)[0].mean()
    size = study.size_of("interval_width", runs["dataset"].iloc[0])
    seeds = f", as a mean over {coverage.n} seeds" if coverage.n > 1 else ""
    text = (
        f"Its {100 * level:g}% intervals {outcome}: they covered {coverage.mean:.1%} of the "
        f"labels{seeds}, and were {error_in_unit(width, size)} wide on average."
    )
    new_entities = _new_entities_remark(study, runs, level)
    if new_entities or coverage_verdict(coverage, level) == NARROW:
        return [Caution(text + new_entities)]
    return [text]


def _new_entities_remark(study: StudyResults, runs: pd.DataFrame, level: float) -> str:
    """Say if the intervals of new entities were clearly too narrow, which the whole can hide."""
    part = Part.NEW_ENTITIES
    found = []
    for run in runs.itertuples():
        if n := study.metrics_of(run.run_id).get(f"{part}/n_samples"):
            scores = stored_parts(study, run.run_id, run.trial, LEARNER)[part]
            found.append((n, scores["coverage"][0]))
    n, coverage = np.mean(found, axis=0) if found else (0, math.nan)
    if n < FEWEST_NEW:
        return ""
    # Clopper and Pearson's upper end. The seeds share their samples, so they do not narrow it.
    high = special.betaincinv(n * coverage + 1, n * (1 - coverage), 1 - ALPHA / 2)
    if coverage_verdict(Interval(coverage, 0, high, len(found)), level) != NARROW:
        return ""
    return f" For new entities they were too narrow, and covered {coverage:.1%} of {n:,.0f}."


def run_remarks(study: StudyResults, runs: pd.DataFrame) -> list[str]:
    return [*coverage_remark(study, runs, Part.ALL), *error_remarks(study, runs, Part.ALL)]


def comparison_remarks(study: StudyResults) -> list[str]:
    """Name the learners whose intervals failed, and the streams that a few samples decide."""
    if (table := errors_table(study)) is None:
        return []
    data = table.data
    narrow = data[data["intervals"] == NARROW].groupby("dataset", sort=False)["learner"]
    lines = [f"On {on}, the intervals of {listed(who)} were too narrow." for on, who in narrow]
    best = data.loc[data.groupby("dataset", sort=False)["rmse"].idxmin()]
    is_decided = best["worst_share"] > DECISIVE
    constants = []
    trials = finished(study.compared).groupby(["dataset", "learner"])
    for dataset in best["dataset"][is_decided | (study.objective.name == "mae")]:
        maes = data[data["dataset"] == dataset].set_index("learner")["mae"]
        runs = trials.get_group((dataset, maes.idxmin()))
        constants += _constant_remark(study, runs, Part.ALL, f" on {dataset}")
    if streams := listed(best.loc[is_decided, "dataset"]):
        lines.append(
            f"A few samples decide the RMSE on {streams}: the worst {WORST:.0%} make most of the "
            f"squared error, even where it is lowest.{'' if constants else _mae_advice(study)}"
        )
    return [*map(Caution, lines), *constants]


@only_for(Regression)
@lru_cache(maxsize=1)
def errors_table(study: StudyResults) -> Table | None:
    """Return how each learner's errors are made up, and how its intervals did."""
    groups = finished(study.compared).groupby(["dataset", "learner"], sort=False)
    return _errors_table(study, dict(iter(groups)), Part.ALL)


@only_for(Regression)
def reported_errors_table(study: StudyResults) -> Table | None:
    """Return the same for the entrants of a choice, on the samples that its standings report."""
    boards = leaderboards(study)
    entrants = {
        (board.dataset, board.label(trial)): board.runs(trial)
        for board in boards
        for trial in board.ranked
    }
    return _errors_table(study, entrants, Part.CHECK if is_checked(study) else Part.ALL)


def _errors_table(
    study: StudyResults, learners: dict[Any, pd.DataFrame], part: Part
) -> Table | None:
    """`learners` has the finished runs of each dataset and learner."""
    rows = []
    for key, runs in learners.items():
        traces = (_split(study, run, part)[1] for run in runs.itertuples())
        shapes = [((t["prediction"] - t["label"]).mean(), worst_share(t)) for t in traces]
        level = study.level(runs["trial"].iloc[0])
        coverage = interval(scores_of(study, runs, "coverage", part))
        rmse, mae, width = (
            scores_of(study, runs, metric, part)[0].mean()
            for metric in ("rmse", "mae", "interval_width")
        )
        intervals = [level, *coverage[:3], coverage_verdict(coverage, level), width]
        rows.append([*key, rmse, mae, *np.mean(shapes, axis=0), *intervals])
    if not rows:
        return None
    of_errors = ["rmse", "mae", "bias", "worst_share"]
    of_intervals = ["level", "coverage", "ci_low", "ci_high", "intervals", "interval_width"]
    data = pd.DataFrame(rows, columns=["dataset", "learner", *of_errors, *of_intervals])
    shown = data[["dataset", "learner"] if data["dataset"].nunique() > 1 else ["learner"]].copy()
    for column, title in {"rmse": "RMSE", "mae": "MAE", "bias": "bias"}.items():
        shown[title] = numbers(study, data, column, "rmse")
    shown["worst 1%'s share %"] = data["worst_share"].map(percent)
    shown["level %"] = [f"{100 * level:g}" for level in data["level"]]
    shown["coverage %"] = [
        interval_cell(r.coverage, r.ci_high, "coverage", 1) for r in data.itertuples()
    ]
    shown["intervals"] = data["intervals"]
    shown["width"] = numbers(study, data, "interval_width", "interval_width")
    caption = (
        "Errors and intervals, as means over the seeds. The bias is the prediction less the label. "
        "The worst 1% of the samples are given by their share of the squared error, which is 8% "
        "for normal errors. The coverage has its 95% interval "
        f"{interval_method(study, study.compared)}."
    )
    if part == Part.ALL:
        caption += f" {scored_rows(study)}"
        scope = whole_scope(study)
    else:
        caption += f" Scored: the checking part.{decision_legend(study)}"
        scope = reported_samples(study)
    return Table("errors", caption, data, shown, title="Errors and intervals", scope=scope)


@lru_cache(maxsize=16)
def error_groups(board: Leaderboard) -> pd.DataFrame:
    """Return the winner's errors by the size of its prediction, and by any clock."""
    trace = reported(board)
    errors = trace["prediction"] - trace["label"]
    samples = pd.DataFrame({"prediction": trace["prediction"], "bias": errors, "rmse": errors**2})
    if "low" in trace:
        samples["coverage"] = trace["label"].between(trace["low"], trace["high"])
    parts = []
    for by, keys in _groupings(trace):
        groups = samples.groupby(keys)
        part = groups.mean().assign(n_samples=groups.size()).rename_axis("group").reset_index()
        part["group"] = [_WEEKDAYS[int(k)] if by == BY_WEEKDAY else int(k) for k in part["group"]]
        parts.append(part.assign(by=by, rmse=np.sqrt(part["rmse"])))
    columns = ["by", "group", "n_samples", "prediction", "bias", "rmse", "coverage"]
    return pd.concat(parts, ignore_index=True).reindex(columns=columns)


def _groupings(trace: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    """Yield each way to group the samples. Equal predictions stay in one group."""
    predictions = trace["prediction"].to_numpy()
    edges = np.quantile(predictions, np.arange(1, N_SIZES) / N_SIZES)
    yield BY_SIZE, np.searchsorted(edges, predictions) + 1
    if "time" in trace:
        hours, days = trace["time"] % DAY // HOUR, (trace["time"] // DAY + _FIRST_WEEKDAY) % 7
        if hours.nunique() > 2:  # summer time moves a daily row between two hours of UTC
            yield BY_HOUR, hours
        if days.nunique() > 1:
            yield BY_WEEKDAY, days


@only_for(Regression)
def sizes_table(study: StudyResults) -> Table | None:
    frames = [
        error_groups(board).query("by == @BY_SIZE").assign(dataset=board.dataset)
        for board in leaderboards(study)
    ]
    if not frames:
        return None
    data = pd.concat(frames, ignore_index=True).drop(columns="by")
    data.insert(0, "dataset", data.pop("dataset"))
    shown = data[["dataset", "group"] if len(study.datasets) > 1 else ["group"]].copy()
    shown["samples"] = data["n_samples"].map("{:,}".format)
    for column, title in {"prediction": "mean prediction", "bias": "bias", "rmse": "RMSE"}.items():
        shown[title] = numbers(study, data, column, "rmse")
    shown["coverage %"] = data["coverage"].map(percent)
    caption = (
        f"The errors by the size of the prediction, from its lowest tenth to its highest. "
        f"{whose(study)} The bias is the prediction less the label."
    )
    shown = shown.rename(columns={"group": "tenth"})
    title = "Errors by the size of the prediction"
    return Table("errors_by_size", caption, data, shown, title=title, scope=reported_samples(study))


def whose(study: StudyResults) -> str:
    """Say which run and samples `reported` gives."""
    boards = leaderboards(study)
    where = len(boards) > 1
    names = listed(b.name(b.ranked[0]) + (f" on {b.dataset}" if where else "") for b in boards)
    return f"This is the first seed of {names}, on the samples that its score is quoted for."

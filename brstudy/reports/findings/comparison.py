"""The report of several learners: who wins, and how surely."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from brstudy.analysis.statistics import (
    ALPHA,
    DIGITS,
    Ranking,
    difference,
    holm,
    rank_learners,
)
from brstudy.evaluation.metrics import METRICS
from brstudy.reports.findings.answer import Caution, Detail, Tie
from brstudy.reports.findings.conditions import (
    UNTUNED,
    interval_method,
    scored_rows,
    tuning_legend,
    unequal_conditions,
    untuned_trials,
    whole_scope,
)
from brstudy.reports.findings.pooling import learner_means, pooling
from brstudy.reports.findings.task_wording import task_wording
from brstudy.reports.findings.ties import few_named
from brstudy.reports.findings.wording import (
    NONE,
    better_side,
    cells_where,
    mean_cell,
    number,
    p_cell,
    range_cell,
    spread,
    summarise,
    with_unit,
)
from brstudy.reports.results import StudyResults
from brstudy.reports.scores import scores_of
from brstudy.reports.tables import Table
from brstudy.support.words import capital, counted, listed

KEYS = ["dataset", "learner"]
_SPEED = "samples_per_second"
_TRADE_OFFS = {  # for an objective, the metric at whose expense it can be improved
    "detection_delay": "false_alarms",
    "missed_drifts": "false_alarms",
    "false_alarms": "missed_drifts",
}


def objective_table(study: StudyResults) -> Table:
    return metric_table(study, study.objective.name)


def accuracy_table(study: StudyResults) -> Table:
    return metric_table(study, study.score.name)


def second_table(study: StudyResults) -> Table | None:
    """Return the table of the task's loss or, if that is the objective, of its plain score."""
    metric = study.score.name if study.objective.name == study.task.loss else study.task.loss
    return metric_table(study, metric) if study.compared[metric].notna().any() else None


@lru_cache(maxsize=4)
def metric_table(study: StudyResults, metric: str) -> Table:
    data = summarise(study.compared, KEYS, metric, study)
    sign = METRICS[metric].sign
    trials = dict(iter(study.compared.groupby(KEYS, sort=False)))
    positions = [runs["trial"].iloc[0] for runs in trials.values()]
    is_baseline = np.array([not study.trials[position].reads_features for position in positions])
    sizes = data["dataset"].map(lambda dataset: study.size_of(metric, dataset))
    for name in study.task.baselines:
        data[name] = [
            scores_of(study, runs, metric, who=name)[0].mean() for runs in trials.values()
        ]
        is_behind = sign * (data[name] - data["mean"]) > 1e-12 * sizes
        data[f"loses_to_{name}"] = is_behind & ~is_baseline
    # If half of a learner's runs or more have no score, its mean is that of a few lucky ones.
    data["eligible"] = data["n_seeds"] > data["n_planned"] / 2
    data["shared_mean"] = _shared_means(study, data[data["eligible"]], metric)
    merits = sign * (data["shared_mean"] / sizes).round(DIGITS)
    data["best"] = merits == merits.groupby(data["dataset"]).transform("max")
    data["p_against_best"] = math.nan
    for dataset, rows in data[data["eligible"]].groupby("dataset"):
        size = study.size_of(metric, dataset)
        scores = {
            name: scores_of(study, trials[dataset, name], metric) / size for name in rows["learner"]
        }
        best = rows.loc[rows["best"], "learner"].iloc[0]
        others = rows[~rows["best"]]
        p_values = [difference(scores[best], scores[name]).p_value() for name in others["learner"]]
        data.loc[others.index, "p_against_best"] = holm(p_values)
    data["tied_with_best"] = data["p_against_best"] >= ALPHA
    data["untuned"] = [position in untuned_trials(study) for position in positions]

    *others, last = study.task.baselines
    dagger = (
        f"; † loses to {', '.join(others)} or {last}, which see no feature (by the means alone)"
    )
    dagger = dagger if METRICS[metric].pooled else ""
    caption = (
        f"{capital(with_unit(metric))}: the mean ± its 95% interval "
        f"{interval_method(study, study.compared)}. ★ best on the stream; ≈ not "
        f"distinguishable from the best (paired test, Holm-corrected per stream){dagger}."
        f"{tuning_legend(study)} {scored_rows(study)}"
    )
    shown, winners = _marked(study, data, metric)
    title = f"{capital(METRICS[metric].title)} by stream"
    return Table(metric, caption, data, shown, winners, title, whole_scope(study))


def _shared_means(study: StudyResults, rows: pd.DataFrame, metric: str) -> pd.Series:
    """Return each row's mean over the seeds on which all of its stream's rows have a score.

    Its own mean would flatter a learner that fails on the hardest seeds. That is kept only where
    no seed is shared.
    """
    means = rows["mean"].copy()
    for dataset, own in rows.groupby("dataset"):
        runs = study.compared[study.compared["dataset"] == dataset]
        learners = runs.groupby("learner")
        scores = {
            row: scores_of(study, learners.get_group(name), metric)[0]
            for row, name in own["learner"].items()
        }
        shared = pd.DataFrame(scores).dropna()
        if 0 < len(shared) < own["n_seeds"].max():
            means[own.index] = shared.mean()
    return means


def _marked(
    study: StudyResults, data: pd.DataFrame, metric: str
) -> tuple[pd.DataFrame, list[tuple[int, str]]]:
    """Return the table as it is shown, with its marks, and its best cells.

    The baselines are shown even if the study does not list them.
    """
    cells = []
    for row in data.itertuples():
        loses = any(getattr(row, f"loses_to_{name}") for name in study.task.baselines)
        applies = {"★": row.best, "≈": row.tied_with_best, "†": loses, UNTUNED: row.untuned}
        marks = "".join(mark for mark in applies if applies[mark])
        cells.append((row.dataset, row.learner, f"{mean_cell(study, row, metric)} {marks}".strip()))
    for name in study.task.baselines:
        if name not in study.models and data[name].notna().any():
            for dataset, values in data.groupby("dataset", sort=False)[name]:
                text = range_cell(values, metric, study.size_of(metric, dataset))
                cells.append((dataset, name, text))
    long = pd.DataFrame(cells, columns=[*KEYS, "text"])
    many_streams = long["dataset"].nunique() > max(long["learner"].nunique(), 8)
    rows, columns = ("dataset", "learner") if many_streams else ("learner", "dataset")
    winners = cells_where(long, [rows], columns, data["best"].reindex(long.index, fill_value=False))
    return spread(long, [rows], columns, lambda row: row.text), winners


@lru_cache(maxsize=1)
def ranking(study: StudyResults) -> Ranking | None:
    """Rank the learners by the objective, over the streams on which all of them have a score."""
    scores = _complete_scores(study)
    if len(scores) == 0 or scores.shape[1] < 2:
        return None
    return rank_learners(pooling(study.objective.name).merits(scores))


@lru_cache(maxsize=1)
def ranks_table(study: StudyResults) -> Table | None:
    if (found := ranking(study)) is None:
        return None
    scores = _complete_scores(study)
    objective = study.objective
    runs = study.compared[study.compared["source"].isin(scores.index)]
    metrics = [objective.name, *task_wording(study).ranked_metrics, "cpu_seconds", _SPEED]
    first, *others = pools = [pooling(name) for name in dict.fromkeys(metrics)]
    data = pd.DataFrame({"rank": found.ranks})
    data[first.column] = first.over_streams(study, runs, scores)
    data["p_against_first"] = found.wilcoxon_p[found.ranks.index[0]]
    for pool in others:
        data[pool.column] = learner_means(study, runs, pool.metric.name)
    data[_SPEED] = runs.groupby("learner")[_SPEED].median()
    data = data.rename_axis("learner").reset_index()
    shown = pd.DataFrame({"learner": data["learner"].map(marked_names(study))})
    shown["rank"] = data["rank"].map("{:.2f}".format)
    shown["against the first"] = [NONE, *map(p_cell, data["p_against_first"][1:])]
    for pool in pools:
        shown[pool.title] = [pool.cell(value) for value in data[pool.column]]
    caption = (
        f"Average rank by {objective.title}, and mean scores, over "
        f"{counted(len(scores), 'stream')}; the speed is a median. The p-values are Wilcoxon's, "
        f"Holm-corrected over all pairs of learners.{pooling(study.score.name).legend}"
        f"{tuning_legend(study)}"
    )
    winners = [(row, "learner") for row in range(len(found.leaders))]
    return Table("ranks", caption, data, shown, winners, title="Ranks")


def marked_names(study: StudyResults) -> dict[str, str]:
    """Return each learner's name, with a mark if it was untuned on any stream."""
    untuned = objective_table(study).data.groupby("learner", sort=False)["untuned"].any()
    return {
        str(name): f"{name} {UNTUNED}" if untuned[name] else str(name) for name in untuned.index
    }


def comparison_findings(study: StudyResults) -> list[str]:
    scored = objective_table(study).data.query("eligible")
    if scored.empty:
        return [f"No learner has a score in {study.objective.title} in most of its runs."]
    lines = [_best_by_stream(scored)]
    if found := ranking(study):
        lines = [_lead(study, found), *_ties(study, found), *_size(study), *lines]
        lines += map(Detail, _ranking_tests(found))
        lines += map(Detail, _without_baselines(study, found))
    lines += map(Caution, _unranked(study))
    if streams := listed(scored.loc[scored["shared_mean"] != scored["mean"], "dataset"].unique()):
        text = (
            f"On {streams}, the best and the ranks rest on the seeds that the learners share, "
            "while each mean in the table is over the learner's own."
        )
        lines.append(Detail(text))
    lines += map(Caution, _one_sided_objective(study, scored))
    if scored["ci_high"].isna().any():
        lines.append(Caution("There are too few seeds for intervals or ties: they need two."))
    elif _has_few_seeds(study):
        text = "There are too few seeds, under five, to show small differences: a tie says little."
        lines.append(Caution(text))
    return [*lines, *_baseline_findings(study, scored), *unequal_conditions(study)]


def _has_few_seeds(study: StudyResults) -> bool:
    """Tell whether a trial on a generated stream has under five seeds.

    On a recorded stream, the stretches make up for few seeds.
    """
    n_seeds = study.final["trial"].value_counts()
    return any(not study.stream(trial).recorded for trial in n_seeds.index[n_seeds < 5])


def _lead(study: StudyResults, found: Ranking) -> str:
    leaders, ranks = found.leaders, found.ranks
    runners_up = ranks.index[ranks == ranks.iloc[1]]
    follow = f"{listed(runners_up)} {'follows' if len(runners_up) == 1 else 'follow'}"
    streams = _complete_scores(study).index
    if len(streams) == 1:  # an average rank would only repeat the order
        where = f"in {study.objective.title} on {streams[0]}"
        if study.compared.loc[study.compared["source"] == streams[0], "dataset"].nunique() > 1:
            where += ", on average over its conditions"
        if len(leaders) > 1:
            return f"{listed(leaders)} are tied {where}."
        return f"{leaders[0]} ranks first {where}; {follow}."
    over = f"in {study.objective.title} over {len(streams)} streams"
    if len(leaders) > 1:
        return (
            f"{listed(leaders)} are tied {over}, with an average rank of {ranks.iloc[0]:.2f} each."
        )
    return (
        f"{leaders[0]} ranks first {over}, with an average rank of {ranks.iloc[0]:.2f}; "
        f"{follow} with {ranks.iloc[1]:.2f}."
    )


def _size(study: StudyResults) -> list[str]:
    """Give the mean scores of the first two in rank."""
    table = ranks_table(study)
    assert table
    pool = pooling(study.objective.name)
    means = table.data.set_index("learner")[pool.column].head(2).dropna()
    scores = listed(f"{pool.amount(mean)} for {name}" for name, mean in means.items())
    return [f"The mean {study.objective.title} is {scores}."] if scores else []


def _ties(study: StudyResults, found: Ranking) -> list[str]:
    """Name the learners that the first in rank cannot be told from."""
    leader = found.ranks.index[0]
    data = objective_table(study).data
    if data["dataset"].nunique() == 1:
        tied = data.loc[data["tied_with_best"], "learner"]
        text = f"A tie: this stream cannot tell {leader} from {listed(tied)}."
        return [Tie(text)] if len(tied) else []
    if len(found.leaders) > 1:  # the headline says so
        return []
    if found.smallest_p >= ALPHA:
        return [Tie("The streams are too few to show that this order would hold on others.")]
    p_values = found.wilcoxon_p[leader]
    tied = [name for name in found.ranks.index[1:] if p_values[name] >= ALPHA]
    text = f"A tie: over the streams, the tests cannot tell {leader} from {listed(tied)}."
    return [Tie(text)] if tied else []


def _best_by_stream(scored: pd.DataFrame) -> str:
    streams: dict[str, list[str]] = {}
    for dataset, rows in scored.groupby("dataset", sort=False):
        best = rows.loc[rows["best"], "learner"]
        who = listed(best)
        if level := few_named(rows.loc[rows["tied_with_best"], "learner"]):
            who += f" (tied with {level})"
        elif len(best) > 1:
            who += " (tied)"
        streams.setdefault(who, []).append(str(dataset))
    return "Best: " + "; ".join(f"{who} on {listed(on)}" for who, on in streams.items()) + "."


def _unranked(study: StudyResults) -> list[str]:
    """Name the learners that often have no score, so that failing does not flatter them."""
    data = objective_table(study).data
    data = data[data.groupby("dataset")["eligible"].transform("any")]
    lines = []
    for learner, rows in data.groupby("learner", sort=False):
        if streams := listed(rows.loc[~rows["eligible"], "dataset"]):
            left_out = "those streams" if rows["eligible"].any() else "this learner"
            lines.append(
                f"{learner} has no score in half of its runs or more on {streams}, so it cannot be "
                f"the best there, and the ranks leave out {left_out}."
            )
    return lines


def _without_baselines(study: StudyResults, found: Ranking) -> list[str]:
    """Warn if the Friedman test finds a difference only because of the baselines.

    Learners that see no feature are easy to beat, and can decide the test alone.
    """
    runs = study.compared
    scores = _complete_scores(study)
    is_baseline = [not study.trials[trial].reads_features for trial in runs["trial"]]
    rivals = scores.drop(columns=runs.loc[is_baseline, "learner"].unique(), errors="ignore")
    if not (found.friedman_p < ALPHA and 1 < rivals.shape[1] < scores.shape[1]):
        return []
    p_value = rank_learners(pooling(study.objective.name).merits(rivals)).friedman_p
    if p_value < ALPHA:
        return []
    figure = "" if math.isnan(p_value) else f" ({p_cell(p_value)})"
    return [f"That rests on the baselines: it shows no difference among the others{figure}."]


def _one_sided_objective(study: StudyResults, scored: pd.DataFrame) -> list[str]:
    """Give a second metric beside an objective that a useless learner could win."""
    trade_offs = _TRADE_OFFS | dict.fromkeys(["dip", "recovery_samples"], study.score.name)
    other = trade_offs.get(study.objective.name)
    if other is None or scored.empty:
        return []
    means = learner_means(study, study.compared, other).dropna()
    values = listed(f"{pooling(other).amount(value)} for {name}" for name, value in means.items())
    return [f"Read it beside the mean {METRICS[other].title}: {values}."]


def _ranking_tests(found: Ranking) -> list[str]:
    if math.isnan(found.friedman_p):
        lines = ["There are too few datasets or learners for a Friedman test, which needs three."]
    else:
        differ = "differ" if found.friedman_p < ALPHA else "do not clearly differ"
        lines = [f"The ranks {differ} (Friedman test, {p_cell(found.friedman_p)})."]
    if found.smallest_p >= ALPHA:
        lines.append(
            "There are too few datasets for the pairwise Wilcoxon tests: after Holm's correction "
            f"no pair could reach p < {ALPHA} (at best {found.smallest_p:.2f}). "
            "Read the marks per stream instead."
        )
    return lines


def _baseline_findings(study: StudyResults, scored: pd.DataFrame) -> list[str]:
    lines = []
    for name in study.task.baselines:
        losers = scored[scored[f"loses_to_{name}"]].groupby("dataset", sort=False)["learner"]
        lines += [f"On {on}, {name} beats {listed(who)}." for on, who in losers.agg(list).items()]
    names = {study.task.baseline_metric(name): name for name in study.task.baselines}
    means = study.compared.groupby("dataset", sort=False)[list(names)].mean().rename(columns=names)
    for dataset, baselines in means.iterrows():
        if remark := task_wording(study).baseline_remark(str(dataset), baselines):
            lines.append(remark)
    return lines + task_wording(study).comparison_remarks(study)


@lru_cache(maxsize=1)
def ablation_table(study: StudyResults) -> Table:
    """Compare every learner with the study's first."""
    reference = study.compared["learner"].iloc[0]
    metric = study.objective.name
    rows = []
    for dataset, runs in study.compared.groupby("dataset", sort=False):
        learners = runs.groupby("learner", sort=False)
        scores = {learner: scores_of(study, own, metric) for learner, own in learners}
        for learner, own in scores.items():
            change = difference(own, scores.get(reference, own * math.nan)).interval()
            rows.append([dataset, learner, own[0].mean(), *change])
    data = pd.DataFrame(rows, columns=[*KEYS, metric, "change", "ci_low", "ci_high", "n_seeds"])

    def cell(row: Any) -> str:
        size = study.size_of(metric, row.dataset)
        if row.learner == reference:
            return number(getattr(row, metric), metric, size=size)
        change = number(row.change, metric, signed=True, size=size)
        return f"{change}*" if row.ci_low > 0 or row.ci_high < 0 else change

    shown = spread(data, ["learner"], "dataset", cell)
    shown["learner"] = shown["learner"].map(marked_names(study))
    pool = pooling(metric)
    shown["mean"] = [
        pool.reference_cell(data.groupby("learner", sort=False)[metric].mean().iloc[0]),
        *map(
            pool.change_cell, _changes(data, metric).groupby(data["learner"], sort=False).mean()[1:]
        ),
    ]
    caption = (
        f"{capital(with_unit(metric))} of {reference}, and each variant's difference from it; "
        f"{better_side(study.objective)}. "
        f"* the 95% interval of the paired difference, {interval_method(study, study.compared)}, "
        f"excludes zero.{pool.change_legend}{tuning_legend(study)} {scored_rows(study)}"
    )
    is_best = data[KEYS].merge(objective_table(study).data, how="left", on=KEYS)["best"]
    winners = cells_where(data, ["learner"], "dataset", is_best)
    return Table("ablation", caption, data, shown, winners, f"Each variant against {reference}")


def _changes(ablation: pd.DataFrame, metric: str) -> pd.Series:
    return pooling(metric).changes(ablation["change"], ablation[metric] - ablation["change"])


def ablation_findings(study: StudyResults) -> list[str]:
    data = ablation_table(study).data
    reference = study.compared["learner"].iloc[0]
    objective = study.objective
    variants = data[data["learner"] != reference].dropna(subset="change")
    changes = _changes(variants, objective.name).groupby(variants["learner"]).mean()
    changes = changes.sort_values(ascending=objective.sign < 0)
    n_better = (objective.sign * changes > 0).sum()
    lines = [f"{n_better} of {len(changes)} variants beat {reference} on average."]
    for learner, change in changes.items():
        rows = variants[variants["learner"] == learner]
        n_up, n_down = (rows["ci_low"] > 0).sum(), (rows["ci_high"] < 0).sum()
        n_better, n_worse = (n_up, n_down) if objective.sign > 0 else (n_down, n_up)
        lines.append(
            f"{learner}: {pooling(objective.name).change_in_words(change)}; clearly better on "
            f"{n_better} and clearly worse on {n_worse} of {len(rows)} streams."
        )
    return [*lines, *unequal_conditions(study)]


def _complete_scores(study: StudyResults) -> pd.DataFrame:
    """Return the learners' scores on the streams on which all of them have one.

    A stream counts once in a test, with its mean over the conditions that the study varies.
    """
    data = objective_table(study).data
    # A baseline that only some streams allow would take all the others out of the ranks.
    is_partial = data.groupby("learner")["dataset"].transform("size") < data["dataset"].nunique()
    data = data[data["eligible"] & ~(is_partial & data["learner"].isin(list(study.task.baselines)))]
    scores = data.pivot(index="dataset", columns="learner", values="shared_mean").dropna()
    sources = study.compared.groupby("dataset")["source"].first()
    return scores.groupby(sources.reindex(scores.index)).mean()

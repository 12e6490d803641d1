"""The report of several learners: who wins, and how surely."""

import math
from functools import lru_cache
from typing import Any

import pandas as pd

from brstudy.evaluation.statistics import (
    ALPHA,
    Ranking,
    effect_p_value,
    holm,
    interval,
    rank_learners,
)
from brstudy.reports.findings.wording import (
    NONE,
    by_seed,
    mean_cell,
    number,
    p_cell,
    spread,
    summarise,
)
from brstudy.reports.results import StudyResults
from brstudy.reports.tables import Table
from brstudy.support.words import counted, listed

KEYS = ["dataset", "learner"]
TRIVIAL = ("no_change", "majority")


@lru_cache(maxsize=1)
def accuracy_table(study: StudyResults) -> Table:
    data = summarise(study.final, KEYS)
    groups = study.final.groupby(KEYS, sort=False)
    baselines = groups[[f"{name}_accuracy" for name in TRIVIAL]].mean().to_numpy()
    is_trivial = groups["model"].first().isin(TRIVIAL).to_numpy()
    for name, baseline in zip(TRIVIAL, baselines.T, strict=True):
        data[f"loses_to_{name}"] = (data["mean"] < baseline - 1e-12) & ~is_trivial
    data["best"] = data["mean"] == data.groupby("dataset")["mean"].transform("max")
    data["p_against_best"] = math.nan
    for dataset, rows in data.dropna(subset="mean").groupby("dataset"):
        scores = by_seed(study.final[study.final["dataset"] == dataset], "learner")
        best, others = rows.loc[rows["mean"].idxmax(), "learner"], rows[~rows["best"]]
        p_values = [effect_p_value(scores[[best, other]]) for other in others["learner"]]
        data.loc[others.index, "p_against_best"] = holm(p_values)
    data["tied_with_best"] = data["p_against_best"] >= ALPHA

    def cell(row: Any) -> str:
        loses = row.loses_to_no_change or row.loses_to_majority
        applies = {"★": row.best, "≈": row.tied_with_best, "†": loses}
        marks = "".join(mark for mark in applies if applies[mark])
        return f"{mean_cell(row)} {marks}".strip()

    caption = (
        "Accuracy in percent: the mean over seeds ± its 95% interval. ★ best on the stream; "
        "≈ not distinguishable from the best (paired t-test, Holm-corrected per stream); "
        "† loses to no_change or majority."
    )
    many_streams = data["dataset"].nunique() > max(data["learner"].nunique(), 8)
    rows, columns = ("dataset", "learner") if many_streams else ("learner", "dataset")
    return Table("accuracy", caption, data, spread(data, [rows], columns, cell))


@lru_cache(maxsize=1)
def ranking(study: StudyResults) -> Ranking | None:
    """Over the streams on which every learner has a score."""
    scores = _complete_scores(study)
    return rank_learners(scores) if len(scores) and scores.shape[1] > 1 else None


def ranks_table(study: StudyResults) -> Table | None:
    if (found := ranking(study)) is None:
        return None
    scores = _complete_scores(study)
    runs = study.final[study.final["dataset"].isin(scores.index)].groupby("learner")
    data = pd.DataFrame({"rank": found.ranks, "accuracy": scores.mean()}).loc[found.ranks.index]
    data["p_against_first"] = found.wilcoxon_p[found.ranks.index[0]]
    data = data.join(
        runs[["kappa", "kappa_temporal", "balanced_accuracy", "macro_f1", "cpu_seconds"]].mean()
    )
    data["samples_per_second"] = runs["samples_per_second"].median()
    data = data.rename_axis("learner").reset_index()
    shown = data[["learner"]].assign(rank=data["rank"].map("{:.2f}".format))
    shown["against the first"] = [NONE, *map(p_cell, data["p_against_first"][1:])]
    for metric in data.columns.drop(["learner", "rank", "p_against_first"]):
        shown[metric.replace("_", " ")] = [number(value, metric) for value in data[metric]]
    caption = (
        f"Average rank and mean scores in percent over {len(scores)} streams; the speed is a "
        "median. The p-values are Wilcoxon's, Holm-corrected over all pairs of learners."
    )
    return Table("ranks", caption, data, shown)


def comparison_findings(study: StudyResults) -> list[str]:
    data, found, lines = accuracy_table(study).data, ranking(study), []
    scored = data.dropna(subset="mean")
    wins = scored[scored["best"]].groupby("learner", sort=False)["dataset"].agg(list)
    if found:
        n = len(_complete_scores(study))
        first, second = found.ranks.index[:2]
        lines.append(
            f"{first} ranks first over {counted(n, 'stream')}, with an average rank of "
            f"{found.ranks[first]:.1f}; {second} follows with {found.ranks[second]:.1f}."
        )
    lines.append("Best: " + "; ".join(f"{who} on {listed(on)}" for who, on in wins.items()) + ".")
    if found and math.isnan(found.friedman_p):
        lines.append(
            "There are too few datasets or learners for a Friedman test, which needs three."
        )
    elif found:
        differ = "differ" if found.friedman_p < ALPHA else "do not clearly differ"
        lines.append(f"The ranks {differ} (Friedman test, {p_cell(found.friedman_p)}).")
    if found and found.smallest_p >= ALPHA:
        lines.append(
            "There are too few datasets for the pairwise Wilcoxon tests: after Holm's correction "
            f"no pair could reach p < {ALPHA} (at best {found.smallest_p:.2f}). "
            "Read the marks per stream instead."
        )
    if (scored["n_seeds"] < 2).any():
        lines.append("There are too few seeds for intervals or ties: they need two.")
    elif (scored["n_seeds"] < 5).any():
        lines.append("There are too few seeds to separate learners: ≈ says little with under five.")
    for name in TRIVIAL:
        losers = scored[scored[f"loses_to_{name}"]].groupby("dataset", sort=False)["learner"]
        lines += [f"On {on}, {name} beats {listed(who)}." for on, who in losers.agg(list).items()]
    return lines


@lru_cache(maxsize=1)
def ablation_table(study: StudyResults) -> Table:
    """Every learner against the study's first."""
    reference, rows = study.final["learner"].iloc[0], []
    for dataset, runs in study.final.groupby("dataset", sort=False):
        scores = by_seed(runs, "learner").reindex(columns=runs["learner"].unique())
        for learner in scores:
            change = interval(scores[learner] - scores[reference])
            rows.append([dataset, learner, scores[learner].mean(), *change])
    data = pd.DataFrame(rows, columns=[*KEYS, "accuracy", "change", "ci_low", "ci_high", "n_seeds"])

    def cell(row: Any) -> str:
        if row.learner == reference:
            return number(row.accuracy)
        change = number(row.change, signed=True)
        return f"{change}★" if row.ci_low > 0 or row.ci_high < 0 else change

    shown = spread(data, ["learner"], "dataset", cell)
    means = data.groupby("learner", sort=False)[["accuracy", "change"]].mean()
    shown["mean"] = [
        number(means["accuracy"].iloc[0]),
        *(number(c, signed=True) for c in means["change"][1:]),
    ]
    caption = (
        f"The accuracy of {reference} in percent, and each variant's difference from it in points. "
        "★ the 95% interval of the paired difference excludes zero."
    )
    return Table("ablation", caption, data, shown)


def ablation_findings(study: StudyResults) -> list[str]:
    data, reference = ablation_table(study).data, study.final["learner"].iloc[0]
    variants = data[data["learner"] != reference].dropna(subset="change").groupby("learner")
    changes = variants["change"].mean().sort_values(ascending=False)
    lines = [f"{(changes > 0).sum()} of {len(changes)} variants beat {reference} on average."]
    for learner, change in changes.items():
        rows = variants.get_group(learner)
        lines.append(
            f"{learner}: {number(change, signed=True)} points; clearly better on "
            f"{(rows['ci_low'] > 0).sum()} and clearly worse on {(rows['ci_high'] < 0).sum()} "
            f"of {len(rows)} streams."
        )
    return lines


def _complete_scores(study: StudyResults) -> pd.DataFrame:
    data = accuracy_table(study).data.dropna(subset="mean")
    return data.pivot(index="dataset", columns="learner", values="mean").dropna()

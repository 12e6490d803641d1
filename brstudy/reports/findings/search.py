"""The report of a search: did tuning help on data that it never saw?"""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import pandas as pd
import yaml

from brstudy.analysis.statistics import Estimate, Interval, difference
from brstudy.config.labels import settings_label
from brstudy.config.references import literal
from brstudy.evaluation.metrics import METRICS, merit
from brstudy.evaluation.rungs import on_front
from brstudy.reports.findings.answer import Detail
from brstudy.reports.findings.conditions import interval_method, scored_rows, whole_scope
from brstudy.reports.findings.grid_gaps import FEWEST_SEEDS
from brstudy.reports.findings.importance import importance_findings
from brstudy.reports.findings.wording import (
    DIFFERENCE,
    NONE,
    better_side,
    difference_cells,
    margin_in_words,
    numbers,
    with_unit,
)
from brstudy.reports.results import PAIR, RunStatus, StudyResults
from brstudy.reports.scores import scores_of
from brstudy.reports.tables import Table
from brstudy.study.manifest import Phase, TrialState
from brstudy.study.selection import finalists
from brstudy.support.words import counted

TOO_FEW = "too few seeds"
_NOT_TUNED = "not tuned"


def held_out_tables(study: StudyResults) -> list[Table]:
    """Return a table of held-out scores for each objective."""
    return [held_out_table(study, place) for place in range(len(study.objectives))]


def gains_table(study: StudyResults) -> Table | None:
    """Return the held-out scores of the learners that were tuned, or None if there are none."""
    if not any(trial.phase == Phase.TUNED for trial in study.trials):
        return None
    table = held_out_table(study)
    kept = list(table.data.index[table.data["verdict"] != _NOT_TUNED])
    shown = table.shown.loc[kept]
    if len(study.datasets) == 1:
        shown = shown.drop(columns="dataset")
    winners = [(kept.index(row), column) for row, column in table.winners]
    return replace(table, data=table.data.loc[kept], shown=shown, winners=winners)


@lru_cache(maxsize=8)
def held_out_table(study: StudyResults, place: int = 0) -> Table:
    """Compare tuned with default settings on held-out data, in the objective at index `place`."""
    metric = study.objectives[place]
    rows = []
    tuning = {(t.dataset, t.model, t.number): t for t in study.trials if t.phase == Phase.TUNING}
    finals = study.runs[study.runs["phase"].isin([Phase.TUNED, Phase.DEFAULT])]
    for pair, runs in finals.groupby(PAIR, sort=False):
        tuned, default = (
            scores_of(study, runs[runs["phase"] == phase], metric)
            for phase in (Phase.TUNED, Phase.DEFAULT)
        )
        gain = difference(tuned, default)
        chosen = runs["number"].dropna()
        winner = tuning[(*pair, chosen.iloc[0])] if len(chosen) else None
        if (runs["status"] == RunStatus.NO_DATA).all():
            verdict = "no data"
        elif len(chosen):
            is_recorded = study.stream(runs["trial"].iloc[0]).recorded
            verdict = verdict_on(gain, METRICS[metric].sign, is_recorded)
        else:
            verdict = _NOT_TUNED
        settings = settings_label(winner.params, digits=3) if winner else ""
        tuning_score = winner.values[place] if winner and winner.values else None
        means = [tuned[0].mean(), default[0].mean()]
        rows.append([*pair, *gain.interval(), verdict, *means, tuning_score, settings])
    columns = [*PAIR, *DIFFERENCE, "verdict", "tuned", "default", "tuning_score", "settings"]
    data = pd.DataFrame(rows, columns=columns)
    shown = data[PAIR].copy()
    shown["tuned - default"] = difference_cells(study, data, metric)
    shown["verdict"] = data["verdict"]
    for column in ("tuned", "default", "tuning_score"):
        shown[column.replace("_", " ")] = numbers(study, data, column, metric)
    shown["settings"] = data["settings"].replace("", NONE)
    caption = (
        f"Held-out {with_unit(metric)} with fresh seeds, and the paired difference with its 95% "
        f"interval {interval_method(study, finals)}; {better_side(METRICS[metric])}. The tuning "
        f"score is the winner's on the data that chose it. {scored_rows(study)}"
    )
    if study.manifest.study.shared:
        caption += " Here each dataset has its own best setting, not the shared one."
    bold = data["verdict"].map({"better": "tuned", "worse": "default"}).dropna()
    name = f"held_out_{metric}" if place else "held_out"
    title = "What tuning gained"
    if len(study.objectives) > 1:
        title += f" in {METRICS[metric].title}"
    return Table(name, caption, data, shown, list(bold.items()), title, whole_scope(study))


def search_findings(study: StudyResults) -> list[str]:
    lead, *remarks = tuning_findings(study)
    searched = _searched(study).head(8)
    lines = []
    for index, row in searched.iterrows():
        gains = [_gain_in_words(study, index, place) for place in range(len(study.objectives))]
        lines.append(f"{row['dataset']}, {row['model']}: {' '.join(gains)}")
    return [lead, *lines, *remarks, *importance_findings(study)]


def tuning_findings(study: StudyResults) -> list[str]:
    """Sum up all the searches together."""
    n_seeds = held_out_table(study).data["n_seeds"].max()
    leads = []
    for place, metric in enumerate(study.objectives):
        where = f" in {METRICS[metric].title}" if len(study.objectives) > 1 else ""
        if study.manifest.study.shared:
            where += " with each dataset's own setting"
        leads.append(_lead(_searched(study, place)["verdict"], n_seeds, where))
    lines = [" ".join(dict.fromkeys(leads))]
    lines += [
        f"On {name}, the defaults were kept: {dataset.untuned}."
        for name, dataset in study.datasets.items()
        if dataset.untuned
    ]
    states = study.trials_table()["state"].value_counts()
    if len(states.drop("complete", errors="ignore")):
        line = "Trials: " + ", ".join(f"{n} {state}" for state, n in states.items()) + "."
        if n_stopped := sum(trial.stopped_at is not None for trial in study.sampled_trials):
            line += f" Of the pruned, {n_stopped} were stopped before the end of the stream."
        lines.append(Detail(line))
    return lines


def stopped_table(study: StudyResults) -> Table | None:
    """Count how far the trials of a search with halving came."""
    trials = study.sampled_trials if study.is_halved else []
    if not any(trial.state == TrialState.PRUNED for trial in trials):
        return None
    ends = pd.DataFrame(
        [(*trial.pair, trial.state.value, trial.stopped_at) for trial in trials],
        columns=[*PAIR, "state", "stopped_at"],
    ).astype({"stopped_at": "Int64"})
    data = ends.groupby(list(ends), sort=False, dropna=False).size().rename("trials").reset_index()
    rows = []
    for pair, own in data.groupby(PAIR, sort=False):
        early = own.dropna().sort_values("stopped_at")
        stops = ", ".join(f"{row.trials} at {row.stopped_at:,}" for row in early.itertuples())
        others = own[own["stopped_at"].isna()].set_index("state")["trials"]
        counts = [others.get(state, 0) for state in ("pruned", "complete", "failed")]
        rows.append([*pair, stops or NONE, *counts])
    columns = ["stopped, by sample", "ran one seed to the end", "ran all seeds", "failed"]
    caption = (
        "How far the trials came. One that was in the worse half at a rung was stopped there, and "
        "has no result. The best of those that reached the end got the other seeds."
    )
    shown = pd.DataFrame(rows, columns=[*PAIR, *columns])
    return Table("stopped", caption, data, shown, title="How far the trials came")


def _searched(study: StudyResults, place: int = 0) -> pd.DataFrame:
    table = held_out_table(study, place)
    return table.shown[table.data["difference"].notna()]


def _gain_in_words(study: StudyResults, index: Any, place: int) -> str:
    table = held_out_table(study, place)
    row = table.shown.loc[index]
    metric = METRICS[study.objectives[place]]
    gain = Interval(*table.data.loc[index, DIFFERENCE])
    margin = margin_in_words(gain, metric, study.size_of(metric.name, row["dataset"]))
    return (
        f"Tuned, it has {margin}; {row['verdict']}. "
        f"Held out it scores {row['tuned']} against the defaults' {row['default']}; in tuning it "
        f"scored {row['tuning score']}."
    )


def _lead(verdicts: pd.Series, n_seeds: int, where: str) -> str:
    if verdicts.empty:
        return "No search has a tuned setting to set against the defaults."
    n_better = (verdicts == "better").sum()
    n_open = (verdicts == TOO_FEW).sum()
    too_few = f"{counted(n_seeds, 'seed')} {'is' if n_seeds == 1 else 'are'} too few to tell"
    if n_open and n_open == len(verdicts):
        return f"{too_few} whether tuning beat the defaults{where}. Raise study.seeds."
    count = f"{n_better} of {len(verdicts)} searches"
    lead = f"On held-out data, tuning beat the defaults{where} in {count}."
    return f"{lead} In {n_open} of the others, {too_few}." if n_open else lead


def complete_trials(study: StudyResults) -> pd.DataFrame:
    trials = study.trials_table()
    return trials[trials["state"] == "complete"]


def drawn_trials(study: StudyResults) -> pd.DataFrame:
    """Return the trials that the figures show, which are usually the complete ones.

    Under halving they are all that did not fail, with their first seed's score. A trial that was
    stopped has no `value`, but a sample in `stopped_at`.
    """
    if not study.is_halved:
        return complete_trials(study).assign(stopped_at=math.nan)
    trials = study.trials_table().assign(
        value=pd.Series([trial.end_score for trial in study.sampled_trials], dtype=float),
        stopped_at=pd.Series([trial.stopped_at for trial in study.sampled_trials], dtype=float),
    )
    return trials[trials["state"] != "failed"].drop(columns=study.objectives, errors="ignore")


def pareto_front(study: StudyResults) -> pd.DataFrame:
    """Return the complete trials that no other of their search beats in every objective."""
    trials = complete_trials(study)
    signs = merit([1] * len(study.objectives), study.objectives)
    kept = []
    for _, rows in trials.groupby(PAIR, sort=False):
        merits = rows[study.objectives].to_numpy() * signs
        kept += list(rows.index[on_front(merits)])
    front = trials.loc[kept].drop(columns=["state", "value"])
    winners = {(*trial.pair, trial.number) for trial in study.trials if trial.phase == Phase.TUNED}
    names = front[[*PAIR, "number"]].itertuples(index=False, name=None)
    return front.assign(winner=pd.Series([name in winners for name in names], front.index, bool))


def pareto_table(study: StudyResults) -> Table | None:
    if len(study.objectives) < 2:
        return None
    data = pareto_front(study).sort_values([*PAIR, study.objectives[0]])
    shown = data[[*PAIR, "number"]].copy()
    shown["winner"] = data["winner"].map({True: "★", False: ""})
    for metric in study.objectives:
        shown[metric] = numbers(study, data, metric, metric)
    shown["settings"] = [
        settings_label(row.dropna().to_dict(), 3) for _, row in data[study.axes].iterrows()
    ]
    caption = (
        "The Pareto front on the tuning data. ★ is the winner: its best in the first objective."
    )
    return Table("pareto", caption, data, shown, title="The trials on the Pareto front")


def best_yaml(study: StudyResults) -> str:
    """Return a study file that repeats the held-out runs of each winner, or else the defaults."""
    points: list[dict[str, Any]] = []
    for position in finalists(study.trials):
        trial = study.trials[position]
        if trial.values and trial.config:
            named = {
                "dataset": {"name": trial.dataset} | trial.config["dataset"],
                "model": {"name": trial.model} | trial.config["model"],
            }
            points.append({"score": trial.values[0], **trial.config, **named})
    seeds = study.final["seed"].unique().tolist()
    options = {"seeds": len(seeds), "objective": study.manifest.study.objective, "points": points}
    content = {"name": f"{study.name}_best", "seed": min(seeds, default=0), "study": options}
    text = yaml.safe_dump(literal(content), sort_keys=False, allow_unicode=True)
    return f"# Run again with: python -m brstudy +study=PATH/TO/best.yaml\n{text}"


def verdict_on(gain: Estimate, sign: int, is_recorded: bool) -> str:
    """Judge a gain. On a recorded stream, the stretches make up for few seeds."""
    found = gain.interval()
    low, high = sorted([sign * found.low, sign * found.high])
    if low > 0:
        return "better"
    if high < 0:
        return "worse"
    if low == high:
        return "the same scores"
    rests_on_few = math.isnan(low) or (gain.n_seeds < FEWEST_SEEDS and not is_recorded)
    return TOO_FEW if rests_on_few else "no clear difference"

"""The report of a search: did tuning help on data that it never saw?"""

from functools import lru_cache
from typing import Any

import pandas as pd
import yaml

from brstudy.evaluation.objectives import DIRECTIONS, SHARES, merit
from brstudy.evaluation.statistics import Interval, interval
from brstudy.names import DEFAULT, TUNED, TUNING, settings_label
from brstudy.reports.cells import NONE, by_seed, difference_cell, number
from brstudy.reports.export import Table
from brstudy.reports.results import CELL, Study


@lru_cache(maxsize=1)
def held_out_table(study: Study) -> Table:
    metric, rows = study.objectives[0], []
    sign = 1 if DIRECTIONS[metric] == "maximize" else -1
    tuning = {
        (t["dataset"], t["model"], t["number"]): t for t in study.trials if t["phase"] == TUNING
    }
    finals = study.runs[study.runs["phase"].isin([TUNED, DEFAULT])]
    for cell, runs in finals.groupby(CELL, sort=False):
        scores = by_seed(runs, "phase", metric).reindex(columns=[TUNED, DEFAULT])
        gain = interval(scores[TUNED] - scores[DEFAULT])
        numbers = runs["number"].dropna()
        winner: Any = (
            tuning[(*cell, numbers.iloc[0])] if len(numbers) else {"values": [None], "params": {}}
        )
        verdict = _verdict(gain, sign) if len(numbers) else "not tuned"
        verdict = "no data" if (runs["status"] == "no_data").all() else verdict
        means = scores.mean()
        settings = settings_label(winner["params"], digits=3)
        rows.append(
            [*cell, *gain, verdict, means[TUNED], means[DEFAULT], winner["values"][0], settings]
        )
    gains = ["difference", "ci_low", "ci_high", "n_seeds"]
    data = pd.DataFrame(
        rows, columns=[*CELL, *gains, "verdict", TUNED, DEFAULT, "tuning_score", "settings"]
    )
    shown = data[CELL].copy()
    shown["tuned - default"] = [
        difference_cell(Interval(*gain), metric) for gain in data[gains].itertuples(index=False)
    ]
    shown["verdict"] = data["verdict"]
    for column in (TUNED, DEFAULT, "tuning_score"):
        shown[column.replace("_", " ")] = [number(value, metric) for value in data[column]]
    shown["settings"] = data["settings"].replace("", NONE)
    caption = (
        f"Held-out {_unit(metric)} with fresh seeds, and the paired difference with its 95% "
        "interval. The tuning score is the winner's on the data that chose it."
    )
    return Table("held_out", caption, data, shown)


def search_findings(study: Study) -> list[str]:
    table = held_out_table(study)
    searched = table.shown[table.data["difference"].notna()]
    n_better = (searched["verdict"] == "better").sum()
    lines = [
        f"On held-out data, tuning beat the defaults in {n_better} of {len(searched)} searches."
    ]
    lines += [
        f"{row['dataset']}, {row['model']}: {row['tuned - default']} in "
        f"{_unit(study.objectives[0])}; {row['verdict']}. Held out it scores {row[TUNED]}, "
        f"in tuning it scored {row['tuning score']}."
        for _, row in searched.head(8).iterrows()
    ]
    states = study.trials_table()["state"].value_counts()
    if len(states.drop("complete", errors="ignore")):
        lines.append("Trials: " + ", ".join(f"{n} {state}" for state, n in states.items()) + ".")
    return lines


def complete_trials(study: Study) -> pd.DataFrame:
    trials = study.trials_table()
    return trials[trials["state"] == "complete"]


def pareto_front(study: Study) -> pd.DataFrame:
    """The complete trials that no other of their search beats in every objective."""
    trials, kept = complete_trials(study), []
    for _, rows in trials.groupby(CELL, sort=False):
        merits = rows[study.objectives].to_numpy() * merit(
            [1] * len(study.objectives), study.objectives
        )
        kept += [
            index
            for index, own in zip(rows.index, merits, strict=True)
            if not ((merits >= own).all(axis=1) & (merits > own).any(axis=1)).any()
        ]
    return trials.loc[kept].drop(columns=["state", "value"])


def pareto_table(study: Study) -> Table | None:
    if len(study.objectives) < 2:
        return None
    data = pareto_front(study).sort_values([*CELL, study.objectives[0]])
    shown = data[[*CELL, "number"]].copy()
    for metric in study.objectives:
        shown[metric] = [number(value, metric) for value in data[metric]]
    shown["settings"] = [
        settings_label(row.dropna().to_dict(), 3) for _, row in data[study.axes].iterrows()
    ]
    caption = "The Pareto front on the tuning data. The winner is its best in the first objective."
    return Table("pareto", caption, data, shown)


def best_yaml(study: Study) -> str:
    """A study file that repeats each winner's held-out runs."""
    points: list[dict[str, Any]] = []
    for trial in study.trials:
        if trial["phase"] == TUNED and trial["values"]:
            config = trial["config"]
            named = {part: {"name": trial[part]} | config[part] for part in ("dataset", "model")}
            points.append({"score": trial["values"][0], **named, "trainer": config["trainer"]})
    seeds = study.final["seed"].unique().tolist()
    options = {"seeds": len(seeds), "objective": study.objectives[0], "points": points}
    content = {"name": f"{study.name}_best", "seed": min(seeds, default=0), "study": options}
    text = yaml.safe_dump(_literal(content), sort_keys=False, allow_unicode=True)
    return f"# Run again with: python -m brstudy +study=PATH/TO/best.yaml\n{text}"


def _literal(value: Any) -> Any:
    """OmegaConf would take a user's `${` for a reference."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return value.replace("${", "\\${") if isinstance(value, str) else value


def _verdict(gain: Interval, sign: int) -> str:
    if gain.n < 2:
        return "too few seeds"
    low, high = sorted([sign * gain.low, sign * gain.high])
    return "better" if low > 0 else "worse" if high < 0 else "no clear difference"


def _unit(metric: str) -> str:
    return metric.replace("_", " ") + " (%)" * (metric in (*SHARES, "dip"))

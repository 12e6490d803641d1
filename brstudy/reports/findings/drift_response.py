"""How learners respond to known drifts, overall and by kind of drift."""

import pandas as pd

from brstudy.analysis.statistics import DIGITS
from brstudy.reports.findings.task_wording import task_wording
from brstudy.reports.findings.wording import NONE, amount, number, spread, with_unit
from brstudy.reports.results import StudyResults
from brstudy.reports.tables import Table
from brstudy.support.words import listed

_TITLES = {
    "dip": "dip, points",
    "recovery_samples": "recovery, samples",
    "detection_delay": "delay, samples",
    "missed_drifts": "missed",
    "false_alarms": "false alarms",
}


def response_table(study: StudyResults) -> Table | None:
    runs = study.final.dropna(subset="dip")
    if runs.empty:
        return None
    learners = runs.groupby("learner", sort=False)
    data = learners[list(_TITLES)].mean().astype(float)
    silent = learners["n_drifts"].sum() == 0
    data.loc[silent, ["detection_delay", "missed_drifts", "false_alarms"]] = float("nan")
    shown = pd.DataFrame({"learner": data.index})
    for metric, title in _TITLES.items():
        shown[title] = [number(value, metric) for value in data[metric]]
    caption = (
        f"Means per run on the streams whose drifts are known: how far {study.score.title} falls "
        "after one, how long it takes to return to 95% of its level, and the alarms. "
        f"{NONE} marks a learner that reported none. A missed drift enters the delay with all the "
        "time that was allowed."
    )
    return Table("drift_response", caption, data.reset_index(), shown)


def by_kind(study: StudyResults) -> pd.DataFrame:
    """Return each learner's means by kind of drift, in which each stream counts once."""
    metrics = [study.score.name, "dip", "recovery_samples"]
    runs = study.final.assign(drift=[study.stream(t).drift_kind for t in study.final["trial"]])
    streams = runs.groupby(["dataset", "drift", "learner"], sort=False)[metrics].mean()
    return streams.groupby(["drift", "learner"], sort=False)[metrics].mean().reset_index()


def kinds_table(study: StudyResults) -> Table:
    data = by_kind(study)
    score = study.score.name
    shown = spread(data, ["learner"], "drift", lambda row: number(getattr(row, score), score))
    caption = f"{with_unit(score).capitalize()}: the mean over the streams with each kind of drift."
    return Table("drift_types", caption, data, shown)


def kinds_findings(study: StudyResults) -> list[str]:
    score = study.score
    lines, winners = [], []
    for kind, rows in by_kind(study).dropna(subset=score.name).groupby("drift", sort=False):
        levels = rows.groupby(rows[score.name].round(DIGITS))["learner"].agg(list)
        levels = levels.sort_index(ascending=score.sign < 0)
        winners += levels.iloc[0]
        scores = [f"{listed(who)} {amount(level, score)}" for level, who in levels.head(2).items()]
        lines.append(f"Under {kind} drift: {', then '.join(scores)}.")
    leaders = list(dict.fromkeys(winners))
    if len(leaders) == 1:
        best = task_wording(study).best_learner
        return [f"{leaders[0]} is {best} under every kind of drift.", *lines]
    return [
        f"No learner leads alone under every kind of drift: {listed(leaders)} share the lead.",
        *lines,
    ]

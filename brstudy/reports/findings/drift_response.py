"""How learners respond to known drifts, overall and by kind of drift."""

import pandas as pd

from brstudy.analysis.statistics import DIGITS
from brstudy.reports.findings.answer import Detail
from brstudy.reports.findings.pooling import pooling
from brstudy.reports.findings.task_wording import task_wording
from brstudy.reports.findings.wording import NONE, number, spread
from brstudy.reports.results import StudyResults
from brstudy.reports.tables import Table
from brstudy.support.words import capital, listed

_TITLES = {
    "recovery_samples": "recovery, samples",
    "detection_delay": "delay, samples",
    "missed_drifts": "missed",
    "false_alarms": "false alarms",
}


def response_table(study: StudyResults) -> Table | None:
    runs = study.final.dropna(subset="dip")
    if runs.empty:
        return None
    wording = task_wording(study)
    titles = {"dip": wording.dip_title} | _TITLES
    learners = runs.groupby("learner", sort=False)
    data = learners[list(titles)].mean().astype(float)
    silent = learners["n_drifts"].sum() == 0
    data.loc[silent, ["detection_delay", "missed_drifts", "false_alarms"]] = float("nan")
    shown = pd.DataFrame({"learner": data.index})
    for metric, title in titles.items():
        shown[title] = [number(value, metric) for value in data[metric]]
    caption = (
        f"Means per run on the streams whose drifts are known: {wording.dip_caption}, and the "
        "alarms. "
        f"{NONE} marks a learner that reported none. A missed drift enters the delay with all the "
        "time that was allowed."
    )
    return Table("drift_response", caption, data.reset_index(), shown, title="After each drift")


def by_kind(study: StudyResults) -> pd.DataFrame:
    """Return each learner's means by kind of drift, in which each stream counts once."""
    runs = study.final.assign(drift=[study.stream(t).drift_kind for t in study.final["trial"]])
    keys = [runs[name] for name in ("dataset", "drift", "learner")]
    means = []
    for pool in map(pooling, [study.score.name, "dip", "recovery_samples"]):
        streams = pool.means(pool.of_runs(study, runs), keys)
        means.append(pool.means(streams, ["drift", "learner"]))
    return pd.concat(means, axis=1).reset_index()


def kinds_table(study: StudyResults) -> Table:
    data = by_kind(study)
    pool = pooling(study.score.name)
    shown = spread(data, ["learner"], "drift", lambda row: pool.cell(getattr(row, pool.column)))
    caption = f"{capital(pool.title)}: the mean over the streams with each kind of drift."
    return Table("drift_types", caption + pool.legend, data, shown, title="By kind of drift")


def kinds_findings(study: StudyResults) -> list[str]:
    pool = pooling(study.score.name)
    lines, winners = [], []
    for kind, rows in by_kind(study).dropna(subset=pool.column).groupby("drift", sort=False):
        levels = rows.groupby(rows[pool.column].round(DIGITS))["learner"].agg(list)
        levels = levels.sort_index(ascending=study.score.sign < 0)
        winners += levels.iloc[0]
        scores = [f"{listed(who)} {pool.amount(level)}" for level, who in levels.head(2).items()]
        lines.append(f"Under {kind} drift: {', then '.join(scores)}.")
    lines.append(Detail("These are means. The scores by stream show which leads are within noise."))
    leaders = list(dict.fromkeys(winners))
    if len(leaders) == 1:
        best = task_wording(study).best_learner
        return [f"{leaders[0]} is {best} under every kind of drift.", *lines]
    return [
        f"No learner leads alone under every kind of drift: {listed(leaders)} share the lead.",
        *lines,
    ]

"""What every report has: its streams, its gaps, and a table of scores."""

import pandas as pd

from brstudy.evaluation.metrics import BASELINES
from brstudy.reports.findings.conditions import scored_rows
from brstudy.reports.findings.wording import NONE, mean_cell, number, summarise
from brstudy.reports.results import RunStatus, StudyResults, finished
from brstudy.reports.tables import Table
from brstudy.study.manifest import Phase
from brstudy.support.words import counted, listed


def caveats(study: StudyResults) -> list[str]:
    """What is missing from the results."""
    runs, lines = study.runs, []
    for name, dataset in study.datasets.items():
        if ((runs["dataset"] == name) & (runs["status"] == RunStatus.NO_DATA)).any():
            lines.append(f"No data for {name}: {dataset.missing} A rerun fills in its rows.")
    for name, reason in study.manifest.missing_models.items():
        lines.append(f"{name} was left out: {reason}")
    saving, runs = runs[runs["phase"] == Phase.MODEL], runs[runs["phase"] != Phase.MODEL]
    for run in saving[saving["status"] == RunStatus.FAILED].itertuples():
        where = f" for {run.dataset}" if len(study.datasets) > 1 else ""
        lines.append(f"{run.model} was not saved{where}: {run.reason}.")
    if n_failed := int((runs["status"] == RunStatus.FAILED).sum()):
        reason = runs.loc[runs["status"] == RunStatus.FAILED, "reason"].mode()[0]
        lines.append(
            f"{n_failed} of {len(runs)} runs failed and are in no mean. Most often: {reason}"
        )
    done = finished(study.final)
    if undefined := listed(done.loc[done[study.objective.name].isna(), "model"].unique()):
        lines.append(
            f"{study.objective.name} is undefined in runs of {undefined}.{why_undefined(study)}"
        )
    if study.manifest.out_of_time:
        n_trials = len(study.sampled_trials)
        after = f" after {counted(n_trials, 'trial')} in all" if study.is_search else ""
        lines.append(f"The time budget ran out{after}. The same command goes on from there.")
    elif not study.manifest.finished or (study.runs["status"] == RunStatus.PENDING).any():
        lines.append("The study is not complete. Its command runs the rest.")
    return lines


def why_undefined(study: StudyResults) -> str:
    """A sentence to follow another. Only the metrics of drifts have a common cause."""
    if study.objective.pooled:
        return ""
    return (
        " It needs a known drift among the samples that are scored or tuned on. River's and MOA's "
        "learners do not report their alarms."
    )


def datasets_table(study: StudyResults) -> Table:
    """A dataset has a row for each form that the study's settings give it."""
    runs = study.compared
    facts = pd.DataFrame([vars(study.stream(trial)) for trial in runs["trial"]], runs.index)
    columns = ["n_samples", "n_features", "n_classes", "drift_kind", "n_drifts"]
    baselines = [f"{name}_accuracy" for name in BASELINES]
    keys = pd.concat([runs["dataset"], facts[columns].astype({"n_drifts": "Int64"})], axis=1)
    groups = pd.concat([keys, runs[baselines]], axis=1).groupby(
        list(keys), sort=False, dropna=False
    )
    data = groups[baselines].mean().reset_index()
    shown = pd.DataFrame(
        {
            "stream": data["dataset"],
            "samples": data["n_samples"].map("{:,}".format),
            "features": data["n_features"],
            "classes": data["n_classes"],
            "drift": data["drift_kind"],
            "true drifts": [NONE if pd.isna(n) else str(n) for n in data["n_drifts"]],
            "no-change %": data["no_change_accuracy"].map(number),
            "majority %": data["majority_accuracy"].map(number),
            "label history %": data["label_history_accuracy"].map(number),
        }
    )
    caption = (
        "The streams, with the accuracy of three baselines that see no feature: the last label, "
        "the most frequent one, and a forecast from all earlier labels."
    )
    return Table("datasets", caption, data, shown)


def failures_table(study: StudyResults) -> Table | None:
    failed = study.runs[study.runs["status"] == RunStatus.FAILED]
    if failed.empty:
        return None
    data = failed[["dataset", "model", *study.axes, "seed", "reason"]]
    caption = f"{len(data)} failed runs"
    if len(data) > 20:
        caption += "; the first 20 are shown."
    return Table("failures", caption, data, data.head(20).astype(object).fillna(NONE))


_SCORES = {
    "kappa": "kappa %",
    "kappa_temporal": "kappa-t %",
    "balanced_accuracy": "balanced %",
    "macro_f1": "macro F1 %",
    "log_loss": "log loss",
    "roc_auc": "ROC AUC %",
    "calibration_error": "calibration error",
    "n_drifts": "alarms",
    "n_switches": "switches",
    "samples_per_second": "samples/s",
}


def scores_table(study: StudyResults) -> Table:
    keys = ["dataset", "learner"]
    data = summarise(study.final, keys, study=study)
    others = [*_SCORES, "no_change_accuracy", "cpu_seconds"]
    data = data.join(study.final.groupby(keys)[others].mean(), on=keys)
    shown = data[keys].assign(**{"accuracy %": [mean_cell(row) for row in data.itertuples()]})
    shown["no-change %"] = data["no_change_accuracy"].map(number)
    for metric, title in _SCORES.items():
        shown[title] = [number(value, metric) for value in data[metric]]
    caption = (
        "Means over seeds. Kappa-t compares with repeating the last label: below 0 is worse. "
        + scored_rows(study)
    )
    return Table("scores", caption, data.rename(columns={"mean": "accuracy"}), shown)


def run_findings(study: StudyResults) -> list[str]:
    return [
        f"On {row.dataset}, {row.learner} classified {number(row.accuracy)}% of the samples "
        f"correctly; repeating the last label gives {number(row.no_change_accuracy)}%."
        for row in scores_table(study).data.dropna(subset="accuracy").head(12).itertuples()
    ]

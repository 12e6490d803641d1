"""What every report has: its streams, its gaps, and a table of scores."""

import pandas as pd

from brstudy.reports.cells import NONE, mean_cell, number, summarise
from brstudy.reports.export import Table
from brstudy.reports.results import Study


def caveats(study: Study) -> list[str]:
    """What is missing from the results."""
    runs, lines = study.runs, []
    for name, dataset in study.datasets.items():
        if ((runs["dataset"] == name) & (runs["status"] == "no_data")).any():
            lines.append(f"No data for {name}: {dataset['missing']} A rerun fills in its rows.")
    if n_failed := int((runs["status"] == "failed").sum()):
        reason = runs.loc[runs["status"] == "failed", "reason"].mode()[0]
        lines.append(
            f"{n_failed} of {len(runs)} runs failed and are in no mean. Most often: {reason}"
        )
    if not study.manifest["finished"] or (runs["status"] == "pending").any():
        lines.append("The study is not complete. Its command runs the rest.")
    return lines


def datasets_table(study: Study) -> Table:
    columns = ["n_samples", "n_features", "n_classes", "drift_kind", "n_drifts"]
    data = pd.DataFrame(study.datasets.values())[columns].astype({"n_drifts": "Int64"})
    data.insert(0, "dataset", list(study.datasets))
    baselines = study.final.groupby("dataset")[["no_change_accuracy", "majority_accuracy"]].mean()
    data = data.join(baselines, on="dataset")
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
        }
    )
    caption = (
        "The streams, with the accuracy of repeating the last label and of the majority class."
    )
    return Table("datasets", caption, data, shown)


def failures_table(study: Study) -> Table | None:
    failed = study.runs[study.runs["status"] == "failed"]
    if failed.empty:
        return None
    data = failed[["dataset", "model", *study.axes, "seed", "reason"]]
    caption = f"{len(data)} failed runs" + "; the first 20 are shown." * (len(data) > 20)
    return Table("failures", caption, data, data.head(20).astype(object).fillna(NONE))


_SCORES = {
    "kappa": "kappa %",
    "kappa_temporal": "kappa-t %",
    "balanced_accuracy": "balanced %",
    "macro_f1": "macro F1 %",
    "n_drifts": "alarms",
    "n_switches": "switches",
    "samples_per_second": "samples/s",
}


def scores_table(study: Study) -> Table:
    keys = ["dataset", "learner"]
    data = summarise(study.final, keys)
    others = [*_SCORES, "no_change_accuracy", "cpu_seconds"]
    data = data.join(study.final.groupby(keys)[others].mean(), on=keys)
    shown = data[keys].assign(**{"accuracy %": [mean_cell(row) for row in data.itertuples()]})
    shown["no-change %"] = data["no_change_accuracy"].map(number)
    for metric, title in _SCORES.items():
        shown[title] = [number(value, metric) for value in data[metric]]
    caption = "Means over seeds. Kappa-t compares with repeating the last label: below 0 is worse."
    return Table("scores", caption, data.rename(columns={"mean": "accuracy"}), shown)


def run_findings(study: Study) -> list[str]:
    return [
        f"On {row.dataset}, {row.learner} classified {number(row.accuracy)}% of the samples "
        f"correctly; repeating the last label gives {number(row.no_change_accuracy)}%."
        for row in scores_table(study).data.dropna(subset="accuracy").head(12).itertuples()
    ]

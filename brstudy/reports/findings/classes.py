"""A comparison of the learners class by class."""

from typing import Any

import numpy as np
import pandas as pd

from brstudy.evaluation.classification import Classification
from brstudy.reports.findings.conditions import scored_rows, tuning_legend, untuned_mark
from brstudy.reports.findings.only_for import only_for
from brstudy.reports.findings.wording import cells_where, percent, spread
from brstudy.reports.results import StudyResults, finished
from brstudy.reports.tables import Table
from brstudy.schema import Array

MAX_ROWS_SHOWN = 120
_ROW = ["dataset", "label", "share"]


@only_for(Classification)
def by_class_table(study: StudyResults) -> Table | None:
    runs = finished(study.compared)
    if runs.empty:
        return None
    per_run = pd.concat([_class_scores(study, run) for run in runs.itertuples()])
    per_run["place"] = pd.factorize(per_run["dataset"])[0]
    per_run = per_run.sort_values(["place", "number"], kind="stable")
    groups = per_run.groupby(["dataset", "label", "learner"], sort=False)
    data = groups[["share", "recall", "precision", "f1"]].mean().reset_index()
    trials = groups["trial"].first().to_numpy()
    shares = data.groupby(["dataset", "label"], sort=False)["share"].transform("mean")
    long = data.assign(share=shares.map(percent), trial=trials)
    n_rows = long.groupby(_ROW).ngroups
    long = long[long.groupby(_ROW, sort=False).ngroup() < MAX_ROWS_SHOWN]
    shown = spread(
        long, _ROW, "learner", lambda row: percent(row.recall) + untuned_mark(study, row.trial)
    )
    is_best = long["recall"] == long.groupby(_ROW)["recall"].transform("max")
    caption = (
        "Recall by class, in percent: the share of the class's samples that a learner got right, "
        f"as a mean over the seeds. The CSV file adds precision and F1.{tuning_legend(study)} "
        f"{scored_rows(study)}"
    )
    if len(long) < len(data):
        caption += f" Only the first {MAX_ROWS_SHOWN} rows are shown."
    shown = shown.rename(columns={"label": "class", "share": "share %"})
    winners = cells_where(long, _ROW, "learner", is_best)
    data = data.rename(columns={"label": "class"})
    return Table("by_class", caption, data, shown, winners, title="Class by class", n_rows=n_rows)


def class_counts(trace: pd.DataFrame, n_classes: int) -> list[Array]:
    """Count for each class how often it occurs, is predicted, and is predicted correctly."""
    labels, predictions = trace["label"].to_numpy(), trace["prediction"].to_numpy()
    counted = labels, predictions, labels[labels == predictions]
    return [np.bincount(classes, minlength=n_classes) for classes in counted]


def _class_scores(study: StudyResults, run: Any) -> pd.DataFrame:
    """Return a run's scores, with a row for each class that occurs.

    A class that is never predicted has a precision of 0.
    """
    facts = study.stream(run.trial)
    first = study.first_in_trace(run.trial, "score_from")
    trace = study.trace(run.run_id, ["label", "prediction"])[first:]
    actual, predicted, hits = class_counts(trace, facts.n_classes)
    present = np.flatnonzero(actual)
    actual, predicted, hits = actual[present], predicted[present], hits[present]
    return pd.DataFrame(
        {
            "dataset": run.dataset,
            "learner": run.learner,
            "trial": run.trial,
            "number": present,
            "label": [facts.class_name(each) for each in present.tolist()],
            "share": actual / len(trace),
            "recall": hits / actual,
            "precision": hits / np.maximum(predicted, 1),
            "f1": 2 * hits / (actual + predicted),
        }
    )

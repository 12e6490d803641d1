"""A stored run's curve of any metric, or of a value that its learner recorded."""

from typing import Any

import numpy as np
import pandas as pd

from brstudy.errors import UserError, unknown
from brstudy.evaluation.curves import Curves, metric_curve, needs_own_curve
from brstudy.evaluation.metrics import METRICS
from brstudy.evaluation.trace import Series, trace_of
from brstudy.reports.results import StudyResults, finished


def curves_table(study: StudyResults, name: str | None) -> pd.DataFrame:
    """Return the curves of the final runs, with a row per run, curve and window.

    Without `name`, these are the plain score, the objectives that have a curve of their own, and
    all recorded values. The column `sample` is the number of samples up to the end of the window.
    """
    runs = finished(study.final)
    recorded = recorded_names(study)
    known = [*(metric.name for metric in study.task.metrics), *recorded]
    if name is not None and name not in known:
        raise unknown("curve", name, known)
    metrics = [study.score.name]
    metrics += [each for each in study.objectives if needs_own_curve(study.task, each)]
    if name is not None:
        metrics = [] if name in recorded else [name]
        recorded = [name] if name in recorded else []
    about = ["dataset", "model", "setting", "seed", "run_id"]
    parts = [pd.DataFrame(columns=[*about, "curve", "sample", "value"])] if runs.empty else []
    for run, curves in with_curves(study, runs):
        found = [(each, metric_series(study, run, curves, each)) for each in metrics]
        found += [(each, curves.recorded[each]) for each in recorded if each in curves.recorded]
        for curve, series in found:
            values = {"curve": curve, "sample": series.ends, "value": series.values}
            parts.append(pd.DataFrame({key: getattr(run, key) for key in about} | values))
    table = pd.concat(parts, ignore_index=True)
    if table.empty and name and len(runs):
        can_be_objective = name not in METRICS or METRICS[name].direction
        remedy = (
            f"study.objective={name}" if can_be_objective else "trainer.keep_probabilities=true"
        )
        raise UserError(
            f"The traces do not give {name} along the stream. Run the study with "
            f"{remedy}, reuse=false and a new name."
        )
    return table


def recorded_names(study: StudyResults) -> list[str]:
    return list(dict.fromkeys(name for each in study.curves(study.final) for name in each.recorded))


def with_curves(study: StudyResults, runs: pd.DataFrame) -> list[tuple[Any, Curves]]:
    """Return the row of each finished run together with its curves."""
    return [
        (run, curves)
        for run in finished(runs).itertuples()
        for curves in study.curves_of(run.run_id)
    ]


def metric_series(study: StudyResults, run: Any, curves: Curves, metric: str) -> Series:
    """Return a run's curve of a metric.

    A run stores the curve of the objective of the study that first ran it. The curves of other
    metrics are computed from its trace.
    """
    if metric == study.score.name:
        return Series(curves.ends, study.task.score_of(np.array(curves.mean_scores)).tolist())
    if metric in curves.metrics:
        return curves.metrics[metric]
    if METRICS[metric].needs_reference:  # a trace does not say when each label came
        return Series([], [])
    trace = trace_of(study.trace(run.run_id))
    task = study.task_of(run.trial)
    return metric_curve(trace, task, METRICS[metric], study.trainer(run.trial)["window"])

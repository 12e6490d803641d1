"""How runs and trials look in MLflow."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from brstudy.config.labels import settings_label
from brstudy.errors import Failure
from brstudy.evaluation.curves import Curves
from brstudy.execution.jobs import Outcome, now_ms
from brstudy.study.manifest import Phase, TrialState
from brstudy.study.trials import Run, Trial
from brstudy.support.dotted import dotted
from brstudy.tracking.base import (
    CURVES,
    FAILURE,
    FAILURE_KIND,
    KEY,
    KIND,
    MEMBERS,
    SCORES,
    Experiment,
    Record,
    StoredRun,
    as_json,
)

_CUMULATIVE_POINTS = 50  # the curve is smooth
Series = dict[str, list[tuple[int, float]]]


def run_record(run: Run, outcome: Outcome) -> Record:
    trial, tags = run.trial, _tags(run.trial, run.key, "run")
    config = {**trial.point.config, "seed": run.seed}
    files = outcome.files | {
        "config.json": json.dumps(config, indent=2).encode(),
        "versions.json": json.dumps(outcome.versions, indent=2).encode(),
    }
    series: Series = {}
    if outcome.curves:
        files[CURVES] = as_json(asdict(outcome.curves))
        files[SCORES] = as_json({"scores": outcome.scores})
        series = _accuracy_series([outcome.curves]) | _count_series(outcome.curves)
    if outcome.failure:
        tags |= _failure_tags(outcome.failure)
    if outcome.model:
        from brstudy.tracking.pyfunc import mlflow_model_files

        files |= mlflow_model_files(outcome.model)
    params = _params(trial) | {"seed": str(run.seed)}
    name = f"{_name(trial)} seed {run.seed}"
    return Record(
        name, tags, params, outcome.metrics, series, files, outcome.start_ms, outcome.end_ms
    )


def trial_record(
    trial: Trial, members: str, runs: Sequence[StoredRun], curves: Sequence[Curves]
) -> Record:
    """A parent run: the mean over the finished seeds."""
    tags = _tags(trial, trial.parent_key, "trial") | {
        MEMBERS: members,
        "brstudy.state": trial.state,
    }
    finished = [run.metrics for run in runs if not run.failure]
    metrics: dict[str, float] = {"n_seeds": len(finished), "n_failed": len(runs) - len(finished)}
    if runs[0].failure and not finished:
        tags |= _failure_tags(runs[0].failure)
    elif trial.state != TrialState.PRUNED:
        for name in {name for each in finished for name in each if not name.startswith("curve/")}:
            metrics[name] = float(np.mean([each[name] for each in finished if name in each]))
        accuracies = [each["accuracy"] for each in finished]
        metrics["accuracy_std"] = float(np.std(accuracies, ddof=1)) if finished[1:] else math.nan
    series = _accuracy_series(curves) if curves else {}
    name = f"{_name(trial)} (pruned)" if trial.state == TrialState.PRUNED else _name(trial)
    return Record(name, tags, _params(trial), metrics, series, {}, now_ms(), now_ms())


def stored_curves(experiment: Experiment, run_ids: Iterable[str]) -> list[Curves]:
    """A failed run has none."""
    documents = (experiment.read_json(CURVES, run_id) for run_id in run_ids)
    return [Curves.from_document(document) for document in documents if document]


def _failure_tags(failure: Failure) -> dict[str, str]:
    return {FAILURE: failure.reason[:4000], FAILURE_KIND: failure.kind}


def _name(trial: Trial) -> str:
    point = trial.point
    role = {Phase.GRID: "", Phase.TUNING: f"trial {trial.number}"}.get(trial.phase, trial.phase)
    words = (point.dataset, point.model, role, settings_label(point.params))
    return " ".join(filter(None, words))[:220]


def _tags(trial: Trial, key: str, kind: str) -> dict[str, str]:
    return {KEY: key, KIND: kind, "brstudy.phase": trial.phase}


def _params(trial: Trial) -> dict[str, str]:
    point = trial.point
    params = {"dataset": point.dataset, "model": point.model} | dotted(point.config)
    return {re.sub(r"[^\w .-]", "_", key)[:250]: _param(value) for key, value in params.items()}


def _param(value: Any) -> str:
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return text[:6000]


def _accuracy_series(curves: Sequence[Curves]) -> Series:
    ends = curves[0].ends
    windowed = np.mean([each.accuracy for each in curves], axis=0)
    cumulative = np.cumsum(windowed * np.diff(ends, prepend=0)) / ends
    stride = math.ceil(len(ends) / _CUMULATIVE_POINTS)
    kept = range((len(ends) - 1) % stride, len(ends), stride)  # the last among them
    return {
        "curve/window_accuracy": list(zip(ends, windowed.tolist(), strict=True)),
        "curve/cumulative_accuracy": [(ends[i], float(cumulative[i])) for i in kept],
    }


def _count_series(curves: Curves) -> Series:
    """The UI samples long curves, and a cumulative count survives that."""
    return {
        f"curve/{kind}": [
            (0, 0.0),
            *((sample, float(count)) for count, sample in enumerate(samples, 1)),
            (curves.ends[-1], float(len(samples))),
        ]
        for kind, samples in (("drifts", curves.drifts), ("switches", curves.switches))
    }

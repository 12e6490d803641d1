"""How runs and trials look in MLflow."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from brstudy.names import GRID, TUNING, settings_label
from brstudy.study.jobs import Outcome, now_ms
from brstudy.study.overrides import dotted
from brstudy.study.trials import Run, Trial
from brstudy.tracking.base import CURVES, FAILURE, KEY, MEMBERS, Record, StoredRun, as_json

_CUMULATIVE_POINTS = 50  # the curve is smooth
Series = dict[str, list[tuple[int, float]]]


def run_record(run: Run, outcome: Outcome) -> Record:
    trial, tags = run.trial, _tags(run.trial, run.key, "run")
    config = trial.point.config | {"seed": run.seed}
    files = outcome.files | {
        "config.json": json.dumps(config, indent=2).encode(),
        "versions.json": json.dumps(outcome.versions, indent=2).encode(),
    }
    series: Series = {}
    if outcome.failure is None:
        files[CURVES] = as_json(outcome.curves)
        series = _accuracy_series([outcome.curves]) | _count_series(outcome.curves)
    else:
        tags[FAILURE] = outcome.failure[:4000]
    if outcome.model:
        from brstudy.tracking.pyfunc import mlflow_model_files

        files |= mlflow_model_files(outcome.model)
    params = _params(trial) | {"seed": str(run.seed)}
    name = f"{_name(trial)} seed {run.seed}"
    return Record(
        name, tags, params, outcome.metrics, series, files, outcome.start_ms, outcome.end_ms
    )


def trial_record(
    trial: Trial, members: str, runs: Sequence[StoredRun], curves: Sequence[dict[str, Any]]
) -> Record:
    """A parent run: the mean over the finished seeds."""
    tags = _tags(trial, trial.parent_key, "trial") | {
        MEMBERS: members,
        "brstudy.state": trial.state,
    }
    finished = [run.metrics for run in runs if not run.failure]
    metrics: dict[str, float] = {"n_seeds": len(finished), "n_failed": len(runs) - len(finished)}
    if not finished:
        tags[FAILURE] = runs[0].failure or ""
    elif trial.state != "pruned":
        for name in {name for each in finished for name in each if "/" not in name}:
            metrics[name] = float(np.mean([each[name] for each in finished if name in each]))
        accuracies = [each["accuracy"] for each in finished]
        metrics["accuracy_std"] = float(np.std(accuracies, ddof=1)) if finished[1:] else math.nan
    series = _accuracy_series(curves) if curves else {}
    name = _name(trial) + " (pruned)" * (trial.state == "pruned")
    return Record(name, tags, _params(trial), metrics, series, {}, now_ms(), now_ms())


def _name(trial: Trial) -> str:
    point = trial.point
    role = {GRID: "", TUNING: f"trial {trial.number}"}.get(trial.phase, trial.phase)
    words = (point.dataset, point.model, role, settings_label(point.params))
    return " ".join(filter(None, words))[:220]


def _tags(trial: Trial, key: str, kind: str) -> dict[str, str]:
    return {KEY: key, "brstudy.kind": kind, "brstudy.phase": trial.phase}


def _params(trial: Trial) -> dict[str, str]:
    point = trial.point
    params = {"dataset": point.dataset, "model": point.model} | dotted(point.config)
    return {
        re.sub(r"[^\w .-]", "_", key)[:250]: str(value).removesuffix(
            ".0" * isinstance(value, float)
        )[:6000]
        for key, value in params.items()
    }


def _accuracy_series(curves: Sequence[dict[str, Any]]) -> Series:
    ends = curves[0]["ends"]
    windowed = np.mean([each["accuracy"] for each in curves], axis=0)
    cumulative = np.cumsum(windowed * np.diff(ends, prepend=0)) / ends
    stride = -(-len(ends) // _CUMULATIVE_POINTS)
    return {
        "curve/window_accuracy": list(zip(ends, windowed.tolist(), strict=True)),
        "curve/cumulative_accuracy": list(zip(ends, cumulative.tolist(), strict=True))[::-stride][
            ::-1
        ],
    }


def _count_series(curves: dict[str, Any]) -> Series:
    """The UI samples long curves, and a cumulative count survives that."""
    return {
        f"curve/{kind}": [
            (0, 0.0),
            *((sample, float(count)) for count, sample in enumerate(curves[kind], 1)),
            (curves["ends"][-1], float(len(curves[kind]))),
        ]
        for kind in ("drifts", "switches")
    }

"""How runs and trials look in MLflow."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from brstudy.config.labels import settings_label
from brstudy.errors import Failure
from brstudy.evaluation.curves import Curves, mean_series
from brstudy.evaluation.rungs import STOPPED_AT
from brstudy.evaluation.task import Task
from brstudy.execution.jobs import Outcome
from brstudy.study.manifest import Phase, TrialState
from brstudy.study.trials import Run, Trial
from brstudy.support.dotted import dotted
from brstudy.support.fingerprint import digest
from brstudy.support.words import counted
from brstudy.tracking.base import (
    CODE,
    COPIED_FROM,
    CURVES,
    DESCRIPTION,
    FAILURE,
    FAILURE_KIND,
    KEY,
    KIND,
    MEMBERS,
    MODEL,
    RUN_NAME,
    SCORES,
    SUPERSEDED,
    VERSIONS,
    Experiment,
    ModelRecord,
    Record,
    StoredRun,
    as_json,
)

_CUMULATIVE_POINTS = 50  # the curve is smooth
_STATE = "brstudy.state"
_SUPERSEDED_MARK = "(superseded) "
_ROLES = {
    Phase.GRID: "One setting of the study.",
    Phase.TUNING: "One trial of the search, scored on the tuning data.",
    Phase.TUNED: "The search's best setting, scored on held-out data.",
    Phase.DEFAULT: "The default setting, scored on held-out data.",
    Phase.SHARED: "The setting chosen on all datasets together, scored on held-out data.",
    Phase.LEFT_OUT: "The setting chosen on the other datasets alone, scored on held-out data.",
    Phase.HEAT: "The default setting on the start of the stream, in the race between learners.",
    Phase.MODEL: "The winner, trained through the whole stream and saved.",
}
MetricSeries = dict[str, list[tuple[int, float]]]


def run_record(
    run: Run, outcome: Outcome, objectives: Sequence[str], most_points: int | None
) -> Record:
    trial = run.trial
    record = Record(
        name=f"seed {run.seed} {_name(trial)}",
        tags=_tags(trial, run.key, "run") | {CODE: trial.code},
        params=_params(trial) | {"seed": str(run.seed)},
        metrics=_objectives_first(outcome.metrics, objectives),
        curves={},
        files=outcome.files
        | {
            "config.json": _pretty({**trial.point.config, "seed": run.seed}),
            VERSIONS: _pretty(outcome.versions),
        },
        start_ms=outcome.start_ms,
        end_ms=outcome.end_ms,
        dataset=_dataset(trial),
    )
    if outcome.curves:
        record.files[CURVES] = as_json(vars(outcome.curves))
        record.files[SCORES] = as_json({"scores": outcome.scores})
        record.curves = _score_series([outcome.curves], trial.task, most_points)
        record.curves |= _count_series(outcome.curves)
        record.curves |= _other_series([outcome.curves], most_points)
    if STOPPED_AT in outcome.metrics:
        record.name += _pruned_mark(int(outcome.metrics[STOPPED_AT]))
        record.tags[_STATE] = TrialState.PRUNED
    if outcome.copied_from:
        record.tags[COPIED_FROM] = outcome.copied_from
    if outcome.failure:
        record.tags |= _failure_tags(outcome.failure)
    return record


def add_model(record: Record, files: dict[str, bytes], trial: Trial, winner: Trial) -> None:
    """Add a saved model to the record of the `trial` that trained it, with the winner's scores."""
    assert trial.origin is not None
    prefix, source = _source_of_scores(winner)
    scores = {
        f"{prefix}/{name}": value
        for name, value in trial.origin["scores"].items()
        if math.isfinite(value)
    }
    record.metrics |= scores
    record.files |= {f"{MODEL}/{name}": content for name, content in files.items()}
    record.model = ModelRecord(
        name=re.sub(r"[^\w-]", "_", f"{trial.point.model}-{trial.point.dataset}"),
        description=f"{_ROLES[Phase.MODEL]} Its metrics are those that the report quotes for its "
        f"settings, over {counted(len(winner.seeds), 'seed')}. {source}",
        params=_model_params(record.params),
        score_keys=list(scores),
    )


def trial_record(
    trial: Trial, runs: Sequence[StoredRun], curves: Sequence[Curves], objectives: Sequence[str]
) -> Record:
    """Return a trial's parent run, which holds the means over its finished seeds.

    It lasts as long as its runs together.
    """
    tags = _tags(trial, trial.parent_key, "trial") | {
        MEMBERS: members_digest(runs, objectives),
        _STATE: trial.state,
        DESCRIPTION: f"{_ROLES[trial.phase]} Its metrics and curves are means over "
        f"{counted(len(runs), 'seed')}, whose own runs are its children.",
    }
    score = trial.task.score
    is_pruned = trial.state == TrialState.PRUNED
    finished = [run.metrics for run in runs if not run.failure]
    metrics: dict[str, float] = {"n_seeds": len(finished), "n_failed": len(runs) - len(finished)}
    if runs[0].failure and not finished:
        tags |= _failure_tags(runs[0].failure)
    elif not is_pruned:
        names = {name for each in finished for name in final_metrics(each)}
        for name in sorted(names):
            metrics[name] = float(np.mean([each[name] for each in finished if name in each]))
        scores = [each[score] for each in finished]
        metrics[f"{score}_std"] = float(np.std(scores, ddof=1)) if len(scores) > 1 else math.nan
    seeds = []
    for seed, run in zip(trial.seeds, runs, strict=True):
        values = {name: run.metrics.get(name) for name in objectives}
        seeds.append({"seed": seed, "run_id": run.run_id} | values)
    return Record(
        name=_name(trial) + (_pruned_mark(trial.stopped_at) if is_pruned else ""),
        tags=tags,
        params=_params(trial),
        metrics=_objectives_first(metrics, objectives),
        curves=(_score_series(curves, trial.task) | _other_series(curves)) if curves else {},
        files={"trial.json": _pretty({"config": trial.point.config, "seeds": seeds})},
        start_ms=0,  # it is dated when it is stored
        end_ms=sum(run.end_ms - run.start_ms for run in runs),
        dataset=_dataset(trial),
        children=[run.run_id for run in runs],
    )


def final_metrics(stored: dict[str, float]) -> dict[str, float]:
    """Return the metrics without the curves' last values, which MLflow lists among them."""
    return {name: value for name, value in stored.items() if not name.startswith("curve/")}


def members_digest(runs: Sequence[StoredRun], objectives: Sequence[str]) -> str:
    """Return a digest of the runs that changes whenever their parent has to be written anew."""
    return digest([run.run_id for run in runs], objectives)


def superseded_tags(run: StoredRun, is_current: bool) -> dict[str, str]:
    """Return the tags that show whether the run is part of the study as it is now defined."""
    name = run.tags.get(RUN_NAME, "").removeprefix(_SUPERSEDED_MARK)
    if is_current:
        return {SUPERSEDED: "false", RUN_NAME: name}
    return {SUPERSEDED: "true", RUN_NAME: _SUPERSEDED_MARK + name}


def stored_curves(experiment: Experiment, run_ids: Iterable[str]) -> list[Curves]:
    """Return the curves of those runs that have any. A failed run has none."""
    documents = (experiment.read_json(CURVES, run_id) for run_id in run_ids)
    return [Curves.from_document(document) for document in documents if document]


def _source_of_scores(winner: Trial) -> tuple[str, str]:
    """Return the prefix of a saved model's scores, and a sentence on the data behind them."""
    if winner.point.trainer.check_from:
        return "held_out", "They come from samples that neither tuning nor the choice saw."
    if winner.phase == Phase.GRID:  # a grid holds nothing out
        return "study", "They come from the data that chose the winner, and may flatter it."
    return "held_out", "They come from data that tuning never saw, but that chose the winner."


def _objectives_first(metrics: dict[str, float], objectives: Sequence[str]) -> dict[str, float]:
    return {name: metrics[name] for name in objectives if name in metrics} | metrics


def _pretty(document: Any) -> bytes:
    return json.dumps(document, indent=2).encode()


def _dataset(trial: Trial) -> tuple[str, str]:
    return trial.point.dataset[:500], trial.stream_key[:8]


def _failure_tags(failure: Failure) -> dict[str, str]:
    return {FAILURE: failure.reason[:4000], FAILURE_KIND: failure.kind}


def _name(trial: Trial) -> str:
    """Return a name that starts with what tells the trial from its neighbours.

    The UI's lists and the legends of its charts may show only the first dozen characters.
    """
    point = trial.point
    settings = settings_label(point.params)
    if trial.phase == Phase.GRID and trial.number is None:
        words = [settings, point.model, point.dataset]
    else:
        roles = {
            Phase.GRID: f"point {trial.number}",  # of a design, whose settings are many and long
            Phase.TUNING: f"trial {trial.number}",
            Phase.HEAT: f"heat {trial.number}",
            Phase.MODEL: "saved",
        }
        words = [roles.get(trial.phase, trial.phase), point.model, point.dataset, settings]
    return " ".join(filter(None, words))[:220]


def _pruned_mark(stopped_at: int | None) -> str:
    return f" (pruned at {stopped_at:,})" if stopped_at else " (pruned)"


def _tags(trial: Trial, key: str, kind: str) -> dict[str, str]:
    return {KEY: key, KIND: kind, SUPERSEDED: "false", "brstudy.phase": trial.phase}


def _params(trial: Trial) -> dict[str, str]:
    point = trial.point
    params = {"dataset": point.dataset, "model": point.model} | dotted(point.config)
    return {re.sub(r"[^\w .-]", "_", key)[:250]: _param(value) for key, value in params.items()}


def _model_params(params: dict[str, str]) -> dict[str, str]:
    """Leave out unset keys, but for the learner's. Those of a file would fill the UI's table."""
    return {key: text for key, text in params.items() if key.startswith("model.") or text != "None"}


def _param(value: Any) -> str:
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return text[:6000]


def _score_series(
    curves: Sequence[Curves], task: Task, most_points: int | None = None
) -> MetricSeries:
    """Return the mean score by window and cumulatively. `most_points` joins adjacent windows."""
    curves = [each for each in curves if each.ends == curves[0].ends]
    ends, start = np.array(curves[0].ends), curves[0].start
    windowed = np.array([each.mean_scores for each in curves])  # a row per seed
    totals = np.cumsum(windowed * np.diff(ends, prepend=start), axis=1)
    if most_points and len(ends) > most_points:
        kept = _spaced(len(ends), most_points)
        ends, totals = ends[kept], totals[:, kept]
        windowed = np.diff(totals, prepend=0) / np.diff(ends, prepend=start)
    kept = _spaced(len(ends), most_points // 4 if most_points else _CUMULATIVE_POINTS)
    so_far = task.score_of(totals / (ends - start)).mean(axis=0)
    windowed = task.score_of(windowed).mean(axis=0)
    return {
        f"curve/window_{task.score}": list(zip(ends.tolist(), windowed.tolist(), strict=True)),
        f"curve/cumulative_{task.score}": [(int(ends[i]), float(so_far[i])) for i in kept],
    }


def _other_series(curves: Sequence[Curves], most_points: int | None = None) -> MetricSeries:
    """Return the curves of the other objectives, and those that the learner recorded."""
    seeds = defaultdict(list)
    for each in curves:
        for prefix, own in (("window_", each.metrics), ("recorded/", each.recorded)):
            for name, series in own.items():
                if series.ends:
                    seeds[f"curve/{prefix}{name}"].append(series)
    found = {}
    for key, own_series in seeds.items():
        points = list(zip(*mean_series(own_series), strict=True))
        found[key] = [points[i] for i in _spaced(len(points), most_points or len(points))]
    return found


def _spaced(n: int, most: int) -> list[int]:
    """Return at most `most` evenly spaced positions below `n`, with the last among them."""
    stride = math.ceil(n / most)
    return list(range((n - 1) % stride, n, stride))


def _cumulative_count(samples: Sequence[int], end: int) -> list[tuple[int, float]]:
    steps = [(sample, float(count)) for count, sample in enumerate(samples, 1)]
    return [(0, 0.0), *steps, (end, float(len(samples)))]


def _count_series(curves: Curves) -> MetricSeries:
    """Return the drifts and the switches as cumulative counts, which survive the UI's sampling."""
    return {
        "curve/drifts": _cumulative_count(curves.drifts, curves.ends[-1]),
        "curve/switches": _cumulative_count(curves.switches, curves.ends[-1]),
    }

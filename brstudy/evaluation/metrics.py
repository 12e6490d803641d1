"""The table of metrics. Objectives, stored runs, `runs.csv` and the reports all read it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from brstudy.evaluation.evidence import Evidence
    from brstudy.evaluation.pools import Pool

BASELINES = ("no_change", "majority", "label_history")
LEARNER = "learner"  # beside them, in a run's scores
ROW_SPEED = "rows_per_second"  # of a saved model that predicts and learns one dict at a time


class Direction(StrEnum):
    MAXIMIZE = "maximize"
    MINIMIZE = "minimize"


class Unit(Enum):
    SHARE = "a fraction in files, percent in tables"
    COUNT = "a whole number"
    LOSS = "a small number, written with four decimals"
    NUMBER = "any other number"


class Part(StrEnum):
    """Of the scored samples."""

    ALL = "all"
    CHOICE = "choice"  # picks a winner
    CHECK = "check"  # then scores it


# Per part and pooled metric: the score, and after it the scores without each stretch, if any.
PartScores = dict[Part, dict[str, list[float]]]


@dataclass(frozen=True)
class Metric:
    name: str
    direction: Direction | None  # None: it describes a run, and cannot be an objective
    unit: Unit
    compute: Callable[[Any], float | None]  # None where the stream gives it no meaning
    pooled: bool  # it is computed from a `Pool` of any samples, and not from a run's `Evidence`
    chance: float | None = None  # what any constant answer scores, if that is fixed

    @property
    def sign(self) -> int:
        """The factor after which higher is better."""
        return -1 if self.direction == Direction.MINIMIZE else 1

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")


def _of_pool(
    name: str, direction: Direction, unit: Unit, compute: Callable[["Pool"], float]
) -> Metric:
    return Metric(name, direction, unit, compute, pooled=True)


def _of_run(
    name: str,
    direction: Direction | None,
    unit: Unit,
    compute: Callable[["Evidence"], float | None],
) -> Metric:
    return Metric(name, direction, unit, compute, pooled=False)


def _baseline(name: str) -> Metric:
    return _of_run(f"{name}_accuracy", None, Unit.SHARE, lambda run: run.baseline_accuracy(name))


_UP, _DOWN = Direction.MAXIMIZE, Direction.MINIMIZE
_TABLE = [
    _of_run("n_samples", None, Unit.COUNT, lambda run: run.n_samples),
    _of_pool("accuracy", _UP, Unit.SHARE, lambda pool: pool.tally.accuracy()),
    _of_pool("kappa", _UP, Unit.SHARE, lambda pool: pool.tally.kappa()),
    _of_pool("kappa_temporal", _UP, Unit.SHARE, lambda pool: pool.tally.kappa_temporal()),
    _of_run("n_drifts", None, Unit.COUNT, lambda run: run.n_alarms()),
    _of_run("n_switches", None, Unit.COUNT, lambda run: run.n_switches),
    _of_run("samples_per_second", _UP, Unit.NUMBER, lambda run: run.trace.samples_per_second),
    _of_pool("balanced_accuracy", _UP, Unit.SHARE, lambda pool: pool.tally.balanced_accuracy()),
    _of_pool("macro_f1", _UP, Unit.SHARE, lambda pool: pool.tally.macro_f1()),
    _of_pool("log_loss", _DOWN, Unit.LOSS, lambda pool: pool.tally.log_loss()),
    _of_pool("brier", _DOWN, Unit.LOSS, lambda pool: pool.tally.brier()),
    Metric("roc_auc", _UP, Unit.SHARE, lambda pool: pool.roc_auc, pooled=True, chance=0.5),
    _of_pool("average_precision", _UP, Unit.SHARE, lambda pool: pool.average_precision),
    _of_pool("calibration_error", _DOWN, Unit.LOSS, lambda pool: pool.tally.calibration_error()),
    _of_run("cpu_seconds", _DOWN, Unit.NUMBER, lambda run: run.trace.cpu_seconds),
    _of_run("detection_delay", _DOWN, Unit.NUMBER, lambda run: run.detection_delay()),
    _of_run("missed_drifts", _DOWN, Unit.COUNT, lambda run: run.missed_drifts()),
    _of_run("false_alarms", _DOWN, Unit.COUNT, lambda run: run.false_alarms()),
    _of_run("dip", _DOWN, Unit.SHARE, lambda run: run.mean_response("dip")),
    _of_run(
        "recovery_samples", _DOWN, Unit.NUMBER, lambda run: run.mean_response("recovery_samples")
    ),
    _of_run("model_bytes", _DOWN, Unit.COUNT, lambda run: run.learner.n_bytes()),
    _of_run("n_learnt", None, Unit.COUNT, lambda run: run.trace.n_learnt),
    *(_baseline(name) for name in BASELINES),
]
METRICS = {metric.name: metric for metric in _TABLE}
OBJECTIVES = [metric.name for metric in _TABLE if metric.direction]


def pooled_scores(pools: Sequence["Pool"]) -> dict[str, list[float]]:
    return {
        metric.name: [float(metric.compute(pool) or 0.0) for pool in pools]
        for metric in _TABLE
        if metric.pooled
    }


def measure(run: "Evidence") -> dict[str, float]:
    values = {metric.name: metric.compute(run) for metric in _TABLE if not metric.pooled}
    values |= run.mode_shares()
    for part, scores in run.scores.items():
        values |= {metric_key(name, part): whole for name, (whole, *_) in scores.items()}
    return {name: float(value) for name, value in values.items() if value is not None}


def measure_some(run: "Evidence", names: Sequence[str]) -> list[float]:
    """Of all the scored samples, and far more cheaply than `measure`. NaN where undefined."""
    found = []
    for metric in (METRICS[name] for name in names):
        value = metric.compute(run.pool if metric.pooled else run) if run.n_samples else None
        found.append(math.nan if value is None else float(value))
    return found


def metric_key(name: str, part: Part) -> str:
    """Under which a run stores it. Only a pooled metric is taken part by part."""
    return f"{part}/{name}" if part != Part.ALL and METRICS[name].pooled else name


def estimate_keys(is_checked: bool) -> dict[str, str]:
    """By name, the keys of the scores that a saved model is expected to keep in service."""
    part = Part.CHECK if is_checked else Part.ALL
    return {name: metric_key(name, part) for name in ("accuracy", "log_loss")}


def merit(values: Sequence[float], objectives: Sequence[str]) -> list[float]:
    """Higher is better. Compared as lists, the first objective decides and the rest break ties."""
    return [METRICS[name].sign * value for value, name in zip(values, objectives, strict=True)]


def directions(objectives: Sequence[str]) -> list[str]:
    """As Optuna names them."""
    return [str(METRICS[name].direction) for name in objectives]

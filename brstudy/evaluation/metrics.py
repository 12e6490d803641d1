"""The table of metrics. Objectives, stored runs, `runs.csv` and the reports all read it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from brstudy.evaluation.evidence import Evidence


class Direction(StrEnum):
    MAXIMIZE = "maximize"
    MINIMIZE = "minimize"


class Unit(Enum):
    SHARE = "a fraction in files, percent in tables"
    COUNT = "a whole number"
    NUMBER = "any other number"


@dataclass(frozen=True)
class Metric:
    name: str
    direction: Direction | None  # None: it describes a run, and cannot be an objective
    unit: Unit
    compute: Callable[["Evidence"], float | None]  # None where the stream gives it no meaning
    pooled: bool = False  # it needs only the tally, so it can be taken over any set of rows

    @property
    def sign(self) -> int:
        """The factor after which higher is better."""
        return -1 if self.direction == Direction.MINIMIZE else 1

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")


_UP, _DOWN = Direction.MAXIMIZE, Direction.MINIMIZE
_TABLE = [
    Metric("n_samples", None, Unit.COUNT, lambda run: run.tally.n_rows),
    Metric("accuracy", _UP, Unit.SHARE, lambda run: run.tally.accuracy(), pooled=True),
    Metric("kappa", _UP, Unit.SHARE, lambda run: run.tally.kappa(), pooled=True),
    Metric("kappa_temporal", _UP, Unit.SHARE, lambda run: run.kappa_temporal()),
    Metric("n_drifts", None, Unit.COUNT, lambda run: run.n_drifts),
    Metric("n_switches", None, Unit.COUNT, lambda run: run.n_switches),
    Metric("samples_per_second", _UP, Unit.NUMBER, lambda run: run.samples_per_second),
    Metric("balanced_accuracy", _UP, Unit.SHARE, lambda run: run.tally.balanced(), pooled=True),
    Metric("macro_f1", _UP, Unit.SHARE, lambda run: run.tally.macro_f1(), pooled=True),
    Metric("cpu_seconds", _DOWN, Unit.NUMBER, lambda run: run.trace.cpu_seconds),
    Metric("detection_delay", _DOWN, Unit.NUMBER, lambda run: run.mean_response("detection_delay")),
    Metric("missed_drifts", _DOWN, Unit.COUNT, lambda run: run.missed_drifts()),
    Metric("false_alarms", _DOWN, Unit.COUNT, lambda run: run.false_alarms()),
    Metric("dip", _DOWN, Unit.SHARE, lambda run: run.mean_response("dip")),
    Metric(
        "recovery_samples", _DOWN, Unit.NUMBER, lambda run: run.mean_response("recovery_samples")
    ),
    Metric("no_change_accuracy", None, Unit.SHARE, lambda run: run.baseline_accuracy("no_change")),
    Metric("majority_accuracy", None, Unit.SHARE, lambda run: run.baseline_accuracy("majority")),
]
METRICS = {metric.name: metric for metric in _TABLE}
OBJECTIVES = [metric.name for metric in _TABLE if metric.direction]


def measure(run: "Evidence") -> dict[str, float]:
    values = {metric.name: metric.compute(run) for metric in _TABLE} | run.mode_shares()
    return {name: float(value) for name, value in values.items() if value is not None}


def merit(values: Sequence[float], objectives: Sequence[str]) -> list[float]:
    """Higher is better. Compared as lists, the first objective decides and the rest break ties."""
    return [METRICS[name].sign * value for value, name in zip(values, objectives, strict=True)]


def directions(objectives: Sequence[str]) -> list[str]:
    """As Optuna names them."""
    return [str(METRICS[name].direction) for name in objectives]

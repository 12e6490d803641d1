"""The table of all metrics: those of each task, and those that describe any run.

Objectives, stored runs, `runs.csv` and the reports all read it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, partial

import numpy as np

from brstudy.evaluation.classification import Classification
from brstudy.evaluation.drifts import DriftResponse
from brstudy.evaluation.regression import Regression
from brstudy.evaluation.task import Direction, Metric, Task, Unit
from brstudy.evaluation.trace import Trace
from brstudy.learners.base import EventKind, Learner
from brstudy.schema import Classes, Quantity, Target

TASKS: dict[type[Target], type[Task]] = {Classes: Classification, Quantity: Regression}
LEARNER = "learner"  # in a run's scores, beside the baselines' names
ROW_SPEED = "rows_per_second"  # of a saved model that predicts and learns one dict at a time


class Part(StrEnum):
    """A part of the scored samples."""

    ALL = "all"
    CHOICE = "choice"  # picks a winner
    CHECK = "check"  # then scores it
    # The checking part, or else all, by whether a label of the sample's entity had come:
    NEW_ENTITIES = "new_entities"
    KNOWN_ENTITIES = "known_entities"


# Per part and pooled metric: the score, and after it the scores without each stretch, if any.
PartScores = dict[Part, dict[str, list[float]]]


@dataclass
class FinishedRun:
    """What the metrics of a whole run are computed from. Only the scored samples count."""

    trace: Trace
    learner: Learner
    responses: list[DriftResponse] | None  # to the known drifts; None where nobody knows them
    baseline_scores: dict[str, float]

    def n_samples(self) -> int:
        return len(self.trace.labels) - self.trace.first_scored

    def n_switches(self) -> int:
        return self._n_events(EventKind.SWITCH)

    def n_alarms(self) -> int | None:
        return self._n_events(EventKind.DRIFT) if self.trace.has_all_alarms else None

    def detection_delay(self) -> float | None:
        """Return the mean delay. A miss counts for all the time allowed, so that it never pays."""
        delays = [
            each.allowed_delay if math.isnan(each.detection_delay) else each.detection_delay
            for each in self.responses or []
        ]
        return _mean(delays) if self.trace.has_all_alarms else None

    def missed_drifts(self) -> int | None:
        if self.responses is None or not self.trace.has_all_alarms:
            return None
        return len(self.responses) - self._n_detected()

    def false_alarms(self) -> int | None:
        if self.responses is None or not self.trace.has_all_alarms:
            return None
        return self._n_events(EventKind.DRIFT) - self._n_detected()

    def dip(self) -> float | None:
        return _mean([each.dip for each in self.responses or []])

    def recovery_samples(self) -> float | None:
        return _mean([each.recovery_samples for each in self.responses or []])

    def baseline_score(self, name: str) -> float | None:
        return self.baseline_scores.get(name)

    def mode_shares(self) -> dict[str, float]:
        modes = self.trace.modes[self.trace.first_scored :]
        return {
            f"{name}_share": np.count_nonzero(modes == number) / len(modes)
            for number, name in enumerate(self.trace.mode_names, 1)
        }

    def _n_events(self, kind: EventKind) -> int:
        return sum(sample >= self.trace.first_scored for sample in self.trace.samples_of(kind))

    def _n_detected(self) -> int:
        return sum(not math.isnan(each.detection_delay) for each in self.responses or [])


def _mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None


def main_metrics(task: type[Task]) -> list[Metric]:
    """List those that stand before the varied keys in `runs.csv`."""
    up = Direction.MAXIMIZE
    return [
        Metric("n_samples", None, Unit.COUNT, FinishedRun.n_samples),
        *task.main_metrics,
        Metric("n_drifts", None, Unit.COUNT, FinishedRun.n_alarms),
        Metric("n_switches", None, Unit.COUNT, FinishedRun.n_switches),
        Metric("samples_per_second", up, Unit.NUMBER, lambda run: run.trace.samples_per_second),
    ]


def more_metrics(task: type[Task]) -> list[Metric]:
    """List those that follow the varied keys in `runs.csv`."""
    down = Direction.MINIMIZE
    score = task.main_metrics[0]
    metrics = [
        *task.more_metrics,
        Metric("cpu_seconds", down, Unit.NUMBER, lambda run: run.trace.cpu_seconds),
        Metric("detection_delay", down, Unit.NUMBER, FinishedRun.detection_delay),
        Metric("missed_drifts", down, Unit.COUNT, FinishedRun.missed_drifts),
        Metric("false_alarms", down, Unit.COUNT, FinishedRun.false_alarms),
        Metric("dip", down, Unit.SHARE, FinishedRun.dip),
        Metric("recovery_samples", down, Unit.NUMBER, FinishedRun.recovery_samples),
        Metric("model_bytes", down, Unit.COUNT, lambda run: run.learner.n_bytes()),
        Metric("n_learnt", None, Unit.COUNT, lambda run: run.trace.n_learnt),
    ]
    for name in task.common_baselines | task.entity_baselines | task.seasonal_baselines:
        compute = partial(FinishedRun.baseline_score, name=name)
        metrics.append(Metric(task.baseline_metric(name), None, score.unit, compute))
    return metrics


@cache
def metrics_of(task: type[Task]) -> dict[str, Metric]:
    metrics = main_metrics(task) + more_metrics(task) + task.decision_metrics
    return {metric.name: metric for metric in metrics}


METRICS = {name: metric for task in TASKS.values() for name, metric in metrics_of(task).items()}
OBJECTIVES = [name for name, metric in METRICS.items() if metric.direction]


def task_of(
    target: Target, positive_class: int = 1, has_entities: bool = False, seasons: Sequence[str] = ()
) -> Task:
    """Return the target's task. `seasons` are as in `Schema.naive_seasons`."""
    return TASKS[type(target)](target, positive_class, has_entities, seasons)


def metric_key(name: str, part: Part) -> str:
    """Return the key under which a run stores a metric. Only a pooled one is taken by part."""
    return f"{part}/{name}" if part != Part.ALL and METRICS[name].pooled else name


def estimate_keys(target: Target, is_checked: bool) -> dict[str, str]:
    """Return, by name, the keys of the scores that a saved model should keep in service."""
    task = task_of(target)
    part = Part.CHECK if is_checked else Part.ALL
    names = [*task.headline_metrics, *(metric.name for metric in task.stated_metrics)]
    return {name: metric_key(name, part) for name in names}


def merit(values: Sequence[float], objectives: Sequence[str]) -> list[float]:
    """Sign the values so that higher is better. Compared as lists, the first objective decides."""
    return [METRICS[name].sign * value for value, name in zip(values, objectives, strict=True)]


def directions(objectives: Sequence[str]) -> list[str]:
    """Return the objectives' directions as Optuna names them."""
    return [str(METRICS[name].direction) for name in objectives]

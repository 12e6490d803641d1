"""How predictions of a quantity are scored: the tally, its metrics and the baselines."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from brstudy.evaluation.task import (
    Direction,
    Jackknife,
    Metric,
    Tally,
    Task,
    Unit,
    whole_and_without_each,
)
from brstudy.evaluation.trace import INTERVAL_COLUMNS, Trace
from brstudy.learners.base import Learner
from brstudy.schema import Array, Quantity


@dataclass(frozen=True)
class ErrorTally(Tally):
    n_samples: int
    squared_errors: float
    absolute_errors: float
    mean_label: float
    squared_deviations: float  # of the labels from their mean; plain squares would lose digits
    n_covered: float  # NaN without intervals, as are the next two
    widths: float
    interval_scores: float
    costs: float = 0.0  # 0 unless they are stated

    def __add__(self, other: Self) -> Self:
        """Add the sums, and merge the labels' moments as Chan, Golub and LeVeque do."""
        total = Tally.__add__(self, other)
        share = other.n_samples / max(total.n_samples, 1)
        gap = other.mean_label - self.mean_label
        return replace(
            total,
            mean_label=self.mean_label + share * gap,
            squared_deviations=total.squared_deviations + self.n_samples * share * gap**2,
        )

    def rmse(self) -> float:
        return math.sqrt(self.squared_errors / self.n_samples)

    def mae(self) -> float:
        return self.absolute_errors / self.n_samples

    def r2(self) -> float:
        """Return R². As in scikit-learn, constant labels give 1 or 0, and one label gives NaN."""
        if self.n_samples < 2:
            return math.nan
        if self.squared_deviations == 0:
            return float(self.squared_errors == 0)
        return 1 - self.squared_errors / self.squared_deviations

    def coverage(self) -> float:
        return self.n_covered / self.n_samples

    def interval_width(self) -> float:
        return self.widths / self.n_samples

    def interval_score(self) -> float:
        return self.interval_scores / self.n_samples


class ErrorJackknife(Jackknife):
    """A jackknife that adds up the other stretches: after a wild label, no difference is exact."""

    @cached_property
    def tallies(self) -> list[Tally]:
        return whole_and_without_each(self.stretch_tallies())


_UP, _DOWN = Direction.MAXIMIZE, Direction.MINIMIZE


class Regression(Task):
    target: Quantity
    tally_class = ErrorTally
    main_metrics: ClassVar[list[Metric]] = [
        Metric.of_tally("rmse", _DOWN, Unit.TARGET, ErrorTally.rmse, symbol="RMSE"),
        Metric.of_tally("mae", _DOWN, Unit.TARGET, ErrorTally.mae, symbol="MAE"),
        Metric.of_tally("r2", _UP, Unit.LOSS, ErrorTally.r2, symbol="R²"),
    ]
    more_metrics: ClassVar[list[Metric]] = [
        Metric.of_tally("coverage", None, Unit.SHARE, ErrorTally.coverage),
        Metric.of_tally("interval_width", None, Unit.TARGET, ErrorTally.interval_width),
        Metric.of_tally("interval_score", _DOWN, Unit.TARGET, ErrorTally.interval_score),
    ]
    decision_metrics: ClassVar[list[Metric]] = [
        Metric.of_decision("cost", _DOWN, Unit.TARGET, symbol="cost per row"),
    ]
    loss = "interval_score"
    choice_metric = "rmse"
    headline_metrics: ClassVar[list[str]] = ["rmse", "mae", "coverage", "interval_score"]
    # Where the rows have entities, each of these follows the row's own.
    common_baselines: ClassVar[dict[str, str]] = {
        "no_change": "repeating the last label",
        "running_mean": "the mean of the labels so far",
    }
    seasonal_baselines: ClassVar[dict[str, str]] = {
        "last_day": "the same time of the last day",
        "last_week": "the same time of the last week",
        "last_year": "the same time of the last year",
    }

    def __init__(
        self, target: Any, positive_class: int, has_entities: bool, seasons: Sequence[str]
    ) -> None:
        super().__init__(target, positive_class, has_entities, seasons)
        if has_entities:
            self.baselines = {name: f"{words} by entity" for name, words in self.baselines.items()}

    def stated_scores(self, tally: ErrorTally) -> dict[str, float]:
        return {"cost": tally.costs / tally.n_samples} if self.target.decision else {}

    def baseline_class(self, name: str) -> type[Learner]:
        from brstudy.learners import trivial  # it loads numba

        classes: dict[str, type[Learner]] = {
            "no_change": trivial.NoChange,
            "running_mean": trivial.RunningMean,
            "last_day": trivial.LastDay,
            "last_week": trivial.LastWeek,
            "last_year": trivial.LastYear,
        }
        return classes[name]

    def sample_scores(self, labels: Array, predictions: Array) -> Array:
        return np.square(labels - predictions)

    def score_of(self, means: Any) -> Any:
        return np.sqrt(means)

    def performance(self, means: Any, usual: float) -> Any:
        """Return 1 for the usual RMSE, and 0.9 for one that is a tenth higher."""
        least = np.finfo(float).tiny ** 0.25  # for a learner that made no error
        return 2 - np.sqrt(np.maximum(means, least) / max(usual, least))

    def tally(
        self, labels: Array, predictions: Array, outputs: Array | None, reference: Array
    ) -> ErrorTally:
        errors = np.abs(labels - predictions)
        mean = float(labels.mean()) if len(labels) else 0.0
        n_covered = widths = interval_scores = math.nan
        if outputs is not None:
            low, high = outputs
            beyond = np.maximum(low - labels, 0) + np.maximum(labels - high, 0)
            n_covered = int(np.count_nonzero(beyond == 0))
            widths = float((high - low).sum())
            interval_scores = widths + 2 / (1 - self.target.coverage) * float(beyond.sum())
        stated = self.target.decision
        return ErrorTally(
            n_samples=len(labels),
            squared_errors=float(np.square(errors).sum()),
            absolute_errors=float(errors.sum()),
            mean_label=mean,
            squared_deviations=float(np.square(labels - mean).sum()),
            n_covered=n_covered,
            widths=widths,
            interval_scores=interval_scores,
            costs=float(stated.costs(labels, predictions).sum()) if stated else 0.0,
        )

    def output_columns(self, trace: Trace) -> dict[str, Array]:
        if trace.outputs is None:
            return {}
        ends = trace.outputs.read(range(len(trace.labels)))
        return dict(zip(INTERVAL_COLUMNS, ends, strict=True))

    def jackknife(self, trace: Trace, reference: Array, edges: list[int]) -> Jackknife:
        return ErrorJackknife(self, trace, reference, edges)

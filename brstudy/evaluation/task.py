"""What a metric is, and what a task must say so that its kind of target can be scored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from enum import Enum, StrEnum
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Self

import numpy as np

from brstudy.evaluation.trace import Trace, chunks_of
from brstudy.learners.base import Learner
from brstudy.schema import Array, Target

N_STRETCHES = 20


class Direction(StrEnum):
    MAXIMIZE = "maximize"
    MINIMIZE = "minimize"


class Unit(Enum):
    SHARE = "a fraction in files, percent in tables"
    COUNT = "a whole number"
    LOSS = "a small number, written with four decimals"
    TARGET = (
        "in the unit of a quantity or of its costs, so that its size says nothing across streams"
    )
    NUMBER = "any other number"


@dataclass(frozen=True)
class Metric:
    """A named measure of a run, which is either pooled or describes the whole run.

    A pooled metric can be taken over any samples: it computes a list from a `Jackknife`. Any other
    computes a number from a `FinishedRun`, or None where the stream gives it no meaning.
    """

    name: str
    direction: Direction | None  # None if it cannot be an objective
    unit: Unit
    compute: Callable[[Any], Any]
    pooled: bool = False
    chance: float | None = None  # what any constant answer scores, if that is fixed
    needs_reference: bool = False  # it compares with the first baseline, sample by sample
    from_tally: Callable[[Any], float] | None = None  # if running sums are all that it needs
    symbol: str = ""  # how a reader knows it, if not by its name

    @classmethod
    def of_tally(
        cls,
        name: str,
        direction: Direction | None,
        unit: Unit,
        score: Callable[[Any], float],
        **more: Any,
    ) -> "Metric":
        def compute(jackknife: Jackknife) -> list[float]:
            return [score(tally) for tally in jackknife.tallies]

        return cls(name, direction, unit, compute, pooled=True, from_tally=score, **more)

    @classmethod
    def of_decision(
        cls, name: str, direction: Direction | None, unit: Unit, **more: Any
    ) -> "Metric":
        def compute(jackknife: Jackknife) -> list[float]:
            return [jackknife.task.stated_scores(tally)[name] for tally in jackknife.tallies]

        return cls(name, direction, unit, compute, pooled=True, **more)

    @property
    def sign(self) -> int:
        """The factor after which higher is better."""
        return -1 if self.direction == Direction.MINIMIZE else 1

    @property
    def title(self) -> str:
        return self.symbol or self.name.replace("_", " ")

    @property
    def scale(self) -> int:
        """The factor with which tables and figures show it."""
        return 100 if self.unit == Unit.SHARE else 1


@dataclass(frozen=True)
class Tally:
    """Sums over some samples, which a subclass declares as fields. Tallies add and subtract."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(own + its for own, its in self._paired_with(other)))

    def __sub__(self, other: Self) -> Self:
        return type(self)(*(own - its for own, its in self._paired_with(other)))

    def _paired_with(self, other: Self) -> list[tuple[Any, Any]]:
        return [(getattr(self, each.name), getattr(other, each.name)) for each in fields(self)]


def whole_and_without_each(parts: list[Tally]) -> list[Tally]:
    """Return the sum of all parts, and then of all but one in turn. It subtracts nothing."""
    if len(parts) == 1:
        return parts
    up_to = list(accumulate(parts))
    from_on = list(accumulate(parts[::-1]))[::-1]
    between = [before + after for before, after in zip(up_to, from_on[2:], strict=False)]
    return [up_to[-1], from_on[1], *between, up_to[-2]]


class Task(ABC):
    """How predictions of one kind of target are scored. Studies, reports and the server ask it."""

    tally_class: ClassVar[type[Tally]]
    # The pooled metrics. The first main one follows from the mean of `sample_scores`.
    main_metrics: ClassVar[list[Metric]]
    more_metrics: ClassVar[list[Metric]]
    decision_metrics: ClassVar[list[Metric]]  # a stated decision names those that it needs
    loss: ClassVar[str]  # the metric that judges a prediction's uncertainty too
    choice_metric: ClassVar[str]  # what `study.objective=loss` stands for, without a decision
    headline_metrics: ClassVar[list[str]]  # those that a service reports, and its study foretells
    # Each by its name, with what it does in words. The first is the reference of `tally`.
    common_baselines: ClassVar[dict[str, str]]
    entity_baselines: ClassVar[dict[str, str]] = {}  # they follow, where the rows have entities
    seasonal_baselines: ClassVar[dict[str, str]] = {}  # `last_day` needs the season `day`

    def __init__(
        self, target: Any, positive_class: int, has_entities: bool, seasons: Sequence[str]
    ) -> None:
        self.baselines = self.common_baselines | (self.entity_baselines if has_entities else {})
        for name, words in self.seasonal_baselines.items():
            if name.removeprefix("last_") in seasons:
                self.baselines[name] = words
        self.target: Target = target
        self.positive_class = positive_class  # it counts only where there are two classes

    @property
    def score(self) -> str:
        """The name of the metric that every run has a curve of."""
        return self.main_metrics[0].name

    @property
    def first_baseline(self) -> str:
        return next(iter(self.baselines))

    @property
    def metrics(self) -> list[Metric]:
        return self.main_metrics + self.more_metrics + self.stated_metrics

    @property
    def stated_metrics(self) -> list[Metric]:
        """The metrics of the target's decision, if it has one."""
        names = self.target.decision.metrics if self.target.decision else ()
        return [metric for metric in self.decision_metrics if metric.name in names]

    @property
    def deciding_metric(self) -> str:
        """The name of the metric by which `choose` picks, unless the user names another."""
        return self.target.decision.metrics[0] if self.target.decision else self.choice_metric

    @classmethod
    def baseline_metric(cls, baseline: str) -> str:
        """Return the name under which a run stores this baseline's score."""
        return f"{baseline}_{cls.main_metrics[0].name}"

    def tally_scores(self, tally: Tally) -> dict[str, float]:
        """Return the headline metrics of the samples that a tally has summed up."""
        return {
            metric.name: float(metric.from_tally(tally))
            for metric in self.metrics
            if metric.name in self.headline_metrics and metric.from_tally
        }

    @abstractmethod
    def stated_scores(self, tally: Any) -> dict[str, float]:
        """Return the `stated_metrics` of the samples that a tally has summed up."""

    @abstractmethod
    def baseline_class(self, name: str) -> type[Learner]: ...

    @abstractmethod
    def sample_scores(self, labels: Array, predictions: Array) -> Array:
        """Return what each sample adds to the score: whether it is right, or its squared error."""

    def score_of(self, means: Any) -> Any:
        """Return the score that follows from a mean of `sample_scores`, or from each of several."""
        return means

    def performance(self, means: Any, usual: float) -> Any:
        """Return means of `sample_scores` on the scale of a drift's dip, on which higher is better.

        `usual` is their mean before the drift.
        """
        return means

    @abstractmethod
    def tally(
        self, labels: Array, predictions: Array, outputs: Array | None, reference: Array
    ) -> Tally:
        """Sum up these samples. `reference` holds the first baseline's score of each."""

    @abstractmethod
    def output_columns(self, trace: Trace) -> dict[str, Array]:
        """Return what a trace's file keeps of the outputs."""

    def tally_of(
        self, trace: Trace, samples: range, reference: Array, among: Array | None = None
    ) -> Tally:
        """Sum up these samples of a trace, or only those of them that `among` marks."""
        parts = []
        for chunk in chunks_of(samples, self.target.n_outputs):
            own = slice(chunk.start, chunk.stop)
            chosen = slice(None) if among is None else among[own]
            outputs = None
            if trace.outputs:
                outputs = trace.outputs.read(chunk)[:, chosen]
            labels, predictions = trace.labels[own][chosen], trace.predictions[own][chosen]
            parts.append(self.tally(labels, predictions, outputs, reference[own][chosen]))
        return sum(parts[1:], parts[0])

    def jackknife(self, trace: Trace, reference: Array, edges: list[int]) -> "Jackknife":
        return Jackknife(self, trace, reference, edges)

    def scores(
        self,
        trace: Trace,
        samples: range,
        metrics: Sequence[Metric],
        reference: Array | None = None,
        by_stretch: bool = False,
    ) -> dict[str, list[float]]:
        """Return each metric over the samples. With `by_stretch`, its jackknife follows.

        Without a `reference`, a metric that needs one is meaningless.
        """
        if reference is None:
            reference = np.broadcast_to(False, len(trace.labels))
        n_stretches = min(N_STRETCHES, len(samples)) if by_stretch else 1
        edges = np.linspace(samples.start, samples.stop, n_stretches + 1).astype(int).tolist()
        jackknife = self.jackknife(trace, reference, edges)
        return {metric.name: list(map(float, metric.compute(jackknife))) for metric in metrics}


class Jackknife:
    """Some samples of a trace as a whole, and then without each of their stretches in turn.

    The scores without a stretch show how much the whole owes to the luck of the recording, also
    for a metric that is no mean over the samples.
    """

    def __init__(self, task: Task, trace: Trace, reference: Array, edges: list[int]) -> None:
        self.task = task
        self.trace = trace
        self.reference = reference
        self.stretches = [range(start, stop) for start, stop in pairwise(edges)]

    @cached_property
    def tallies(self) -> list[Tally]:
        parts = self.stretch_tallies()
        whole = sum(parts[1:], parts[0])
        return [whole, *(whole - part for part in parts)] if len(parts) > 1 else [whole]

    def stretch_tallies(self) -> list[Tally]:
        return [self.task.tally_of(self.trace, each, self.reference) for each in self.stretches]

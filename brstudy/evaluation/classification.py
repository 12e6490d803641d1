"""How predictions of classes are scored: the tally, its metrics and the baselines."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from brstudy.decision import ClassCosts, FlagShare
from brstudy.evaluation.task import Direction, Jackknife, Metric, Tally, Task, Unit
from brstudy.evaluation.trace import Trace, chunks_of
from brstudy.learners.base import Learner
from brstudy.schema import LEAST_PROBABILITY, Array

N_BINS = 10  # of confidence, for the calibration error
MAX_CLASSES_KEPT = 10  # with more, a file holds only the label's and the prediction's probability


@dataclass(frozen=True)
class ClassTally(Tally):
    actual: Array  # per class, as are the next two
    predicted: Array
    hits: Array
    no_change_hits: float
    log_losses: float  # NaN without probabilities, as are the next two
    squared_errors: float
    overconfidence: Array  # per bin: the predicted class's probabilities, less its hits
    costs: float = 0.0  # 0 unless they are stated

    def __add__(self, other: Self) -> Self:
        """Add the two, although a service may have learnt new classes between them."""
        n_classes = max(len(self.actual), len(other.actual))
        return Tally.__add__(self._with_classes(n_classes), other._with_classes(n_classes))

    @property
    def n_samples(self) -> int:
        return int(self.actual.sum())

    def accuracy(self) -> float:
        return self.hits.sum() / self.n_samples

    def kappa(self) -> float:
        return _kappa(self.accuracy(), float(self.actual @ self.predicted) / self.n_samples**2)

    def kappa_temporal(self) -> float:
        return _kappa(self.accuracy(), self.no_change_hits / self.n_samples)

    def balanced_accuracy(self) -> float:
        present = self.actual > 0
        return (self.hits[present] / self.actual[present]).mean()

    def macro_f1(self) -> float:
        mentions = self.actual + self.predicted
        return (2 * self.hits[mentions > 0] / mentions[mentions > 0]).mean()

    def log_loss(self) -> float:
        return self.log_losses / self.n_samples

    def brier(self) -> float:
        """Return the Brier score. With two classes it is halved, as in scikit-learn."""
        return self.squared_errors / self.n_samples / (2 if len(self.actual) == 2 else 1)

    def calibration_error(self) -> float:
        return np.abs(self.overconfidence).sum() / self.n_samples

    def _with_classes(self, n_classes: int) -> Self:
        if len(self.actual) == n_classes:
            return self
        padding = (0, n_classes - len(self.actual))
        return replace(
            self,
            actual=np.pad(self.actual, padding),
            predicted=np.pad(self.predicted, padding),
            hits=np.pad(self.hits, padding),
        )


def _kappa(accuracy: float, baseline: float) -> float:
    return (accuracy - baseline) / (1 - baseline) if baseline < 1 else math.nan


def confidence_bins(probabilities: Array) -> Array:
    return np.minimum((probabilities * N_BINS).astype(np.int64), N_BINS - 1)


class ClassJackknife(Jackknife):
    """A jackknife that adds the two areas, which rank the samples and so follow from no tally."""

    @cached_property
    def areas(self) -> Array:
        """The means over the classes, each against the rest, with a row for each kind of area."""
        from brstudy.evaluation.areas import areas_of_class  # it loads numba

        whole: Any = self.tallies[0]
        sums = np.zeros((2, len(self.tallies)))
        counts = np.zeros_like(sums)
        if self.trace.outputs is not None:
            is_binary = len(whole.actual) == 2
            present = np.flatnonzero(whole.actual).tolist()
            classes = [self.task.positive_class] if is_binary else present
            for c in classes:
                own = areas_of_class(self.trace.outputs, self.trace.labels, c, self.stretches)
                sums += np.nan_to_num(own)
                counts += ~np.isnan(own)
        return np.divide(sums, counts, out=sums * math.nan, where=counts > 0)

    def roc_auc(self) -> Array:
        return self.areas[0]

    def average_precision(self) -> Array:
        return self.areas[1]


_UP, _DOWN = Direction.MAXIMIZE, Direction.MINIMIZE


class Classification(Task):
    tally_class = ClassTally
    main_metrics: ClassVar[list[Metric]] = [
        Metric.of_tally("accuracy", _UP, Unit.SHARE, ClassTally.accuracy),
        Metric.of_tally("kappa", _UP, Unit.SHARE, ClassTally.kappa),
        Metric.of_tally(
            "kappa_temporal", _UP, Unit.SHARE, ClassTally.kappa_temporal, needs_reference=True
        ),
    ]
    more_metrics: ClassVar[list[Metric]] = [
        Metric.of_tally("balanced_accuracy", _UP, Unit.SHARE, ClassTally.balanced_accuracy),
        Metric.of_tally("macro_f1", _UP, Unit.SHARE, ClassTally.macro_f1),
        Metric.of_tally("log_loss", _DOWN, Unit.LOSS, ClassTally.log_loss),
        Metric.of_tally("brier", _DOWN, Unit.LOSS, ClassTally.brier),
        Metric("roc_auc", _UP, Unit.SHARE, ClassJackknife.roc_auc, pooled=True, chance=0.5),
        Metric("average_precision", _UP, Unit.SHARE, ClassJackknife.average_precision, pooled=True),
        Metric.of_tally("calibration_error", _DOWN, Unit.LOSS, ClassTally.calibration_error),
    ]
    decision_metrics: ClassVar[list[Metric]] = [
        Metric.of_decision("cost", _DOWN, Unit.TARGET, symbol="cost per row"),
        Metric.of_decision("constant_cost", None, Unit.TARGET),
        Metric.of_decision("recall", _UP, Unit.SHARE),
        Metric.of_decision("flagged", None, Unit.SHARE),
    ]
    loss = choice_metric = "log_loss"
    headline_metrics: ClassVar[list[str]] = ["accuracy", "log_loss"]
    common_baselines: ClassVar[dict[str, str]] = {
        "no_change": "repeating the last label",
        "majority": "the most frequent label",
        "label_history": "the earlier labels alone",
    }
    entity_baselines: ClassVar[dict[str, str]] = {
        "entity_no_change": "repeating the entity's own last label"
    }

    @cached_property
    def cost_matrix(self) -> Array | None:
        costs = self.target.decision
        return costs.matrix(self.target.n_outputs) if isinstance(costs, ClassCosts) else None

    def stated_scores(self, tally: ClassTally) -> dict[str, float]:
        n_samples, decision = tally.n_samples, self.target.decision
        if isinstance(decision, FlagShare):
            positive = decision.positive
            n_events = tally.actual[positive]
            recall = tally.hits[positive] / n_events if n_events else math.nan
            return {"recall": recall, "flagged": tally.predicted[positive] / n_samples}
        if isinstance(decision, ClassCosts):
            cheapest_constant = (tally.actual @ decision.matrix(len(tally.actual))).min()
            return {"cost": tally.costs / n_samples, "constant_cost": cheapest_constant / n_samples}
        return {}

    def baseline_class(self, name: str) -> type[Learner]:
        from brstudy.learners.label_history import LabelHistory  # they load numba
        from brstudy.learners.trivial import EntityNoChange, Majority, NoChange

        classes: list[type[Learner]] = [NoChange, Majority, LabelHistory, EntityNoChange]
        return dict(zip(self.baselines, classes, strict=False))[name]

    def sample_scores(self, labels: Array, predictions: Array) -> Array:
        return np.asarray(labels == predictions)

    def tally(
        self, labels: Array, predictions: Array, outputs: Array | None, reference: Array
    ) -> ClassTally:
        n_classes = self.target.n_outputs
        is_hit = labels == predictions
        log_losses = squared_errors = math.nan
        overconfidence = np.full(N_BINS, math.nan)
        if outputs is not None:
            shares = outputs.astype(float)
            samples = np.arange(len(labels))
            of_label = shares[labels, samples]
            of_prediction = shares[predictions, samples]
            log_losses = -np.log(np.maximum(of_label, LEAST_PROBABILITY)).sum()
            squared_errors = np.square(shares).sum() + (1 - 2 * of_label).sum()
            bins = confidence_bins(of_prediction)
            overconfidence = np.bincount(bins, of_prediction - is_hit, N_BINS)
        matrix = self.cost_matrix
        return ClassTally(
            actual=np.bincount(labels, minlength=n_classes).astype(float),
            predicted=np.bincount(predictions, minlength=n_classes).astype(float),
            hits=np.bincount(labels[is_hit], minlength=n_classes).astype(float),
            no_change_hits=int(np.count_nonzero(reference)),
            log_losses=log_losses + 0.0,  # never -0.0
            squared_errors=squared_errors,
            overconfidence=overconfidence,
            costs=0.0 if matrix is None else float(matrix[labels, predictions].sum()),
        )

    def output_columns(self, trace: Trace) -> dict[str, Array]:
        probabilities = trace.outputs
        samples = range(len(trace.labels))
        if probabilities is None:
            return {}
        if probabilities.n_outputs <= MAX_CLASSES_KEPT:
            return {f"p_{c}": row for c, row in enumerate(probabilities.read(samples))}
        of_label, of_prediction = np.empty((2, len(samples)), np.float32)
        for chunk in chunks_of(samples, probabilities.n_outputs):
            shares = probabilities.read(chunk)
            own = slice(chunk.start, chunk.stop)
            of_label[own] = shares[trace.labels[own], np.arange(len(chunk))]
            of_prediction[own] = shares[trace.predictions[own], np.arange(len(chunk))]
        return {"p_label": of_label, "p_prediction": of_prediction}

    def jackknife(self, trace: Trace, reference: Array, edges: list[int]) -> Jackknife:
        return ClassJackknife(self, trace, reference, edges)

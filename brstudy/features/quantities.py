"""What surrounds a learner of a quantity: its labels are scaled, and its answers get intervals."""

import numpy as np

from brstudy.errors import Diverged
from brstudy.features.intervals import IntervalModel, memo_size, new_interval_model
from brstudy.features.label_limits import HIGH, LOW
from brstudy.features.label_scale import (
    ORIGIN,
    UNIT,
    LabelScale,
    ScaledSteps,
    new_label_scale,
    new_scaled_steps,
)
from brstudy.features.maker import FeatureMaker
from brstudy.features.waiting import WaitingRows
from brstudy.features.widening import Widening, new_widening
from brstudy.kernels.calls import Packed, contents, shared_call
from brstudy.learners.base import Learner
from brstudy.learners.steps import NONE, Predictions, Steps
from brstudy.schema import Array, Rows, Schema, State

_LARGEST_PREDICTION = 1e150  # beyond this, its squared error would not be finite


class QuantityHandler:
    """Runs a pipeline's steps on a quantity. `schema` is the stream's.

    With `is_naive`, the history holds the labels exactly as they came, as a baseline must. A row's
    memo has room for `n_for_rule` numbers of a stated decision's rule.
    """

    def __init__(
        self, schema: Schema, maker: FeatureMaker, learner: Learner, is_naive: bool, n_for_rule: int
    ) -> None:
        self.schema = schema
        self.maker = maker
        self.learner = learner
        self.is_naive = is_naive
        self.scale = new_label_scale(schema)
        self.intervals = new_interval_model(schema, maker.schema)
        self.rule_memo = slice(memo_size(self.intervals), memo_size(self.intervals) + n_for_rule)
        self._packed = Packed((self.scale, self.intervals), QuantityHandler, QuantityHandler)
        self._scale_kernel = shared_call(_scale, QuantityHandler, LabelScale)
        self._interval_kernel = shared_call(_add_intervals, QuantityHandler, IntervalModel)
        self.widening: Widening | None = None

    def start_widening(self) -> Widening:
        self.widening = new_widening(self.schema)
        self._packed_widening = Packed(self.widening, QuantityHandler, Widening)
        self._widening_kernel = shared_call(_widen, QuantityHandler, Widening)
        return self.widening

    def run(
        self, steps: Steps, rows: Rows, standardise: bool, waiting: WaitingRows | None, memos: Array
    ) -> Predictions:
        """Take the steps, as `Pipeline.run` does. `memos` are the learner's."""
        scaled = self._scaled(steps)
        for_history = steps if self.is_naive else steps._replace(labels=scaled.fixed)
        X, told = self.maker.make(for_history, rows, standardise, waiting, scaled)
        predictions = self._predictions(steps, scaled, X, told, memos)
        if waiting is None:
            return self._with_intervals(steps, scaled, rows, rows, X, told, predictions)
        return self._with_intervals(
            steps, scaled, rows, waiting.rows, X, told, predictions, waiting.intervals
        )

    def preview(self, rows: Rows, X: Array) -> Predictions:
        """Predict the rows, whose features are `X`, and change nothing."""
        steps, scaled, predictions = self._predicted(X)
        return self._with_intervals(steps, scaled, rows, rows, X, X, predictions)

    def predict_features(self, X: Array) -> Array:
        """Do the same without intervals."""
        return self._predicted(X)[-1]

    def new_memos(self, n_slots: int) -> Array:
        return np.zeros((n_slots, self.rule_memo.stop + bool(self.widening)))

    def state(self) -> State:
        return {
            "scale": self.scale.state(),
            "intervals": self.intervals.state(),
            "widening": self.widening and self.widening.state(),
        }

    def _predicted(self, X: Array) -> tuple[Steps, ScaledSteps, Array]:
        steps = Steps.predicting(len(X), self.schema.target)
        scaled = self._scaled(steps)
        memos = self.learner.new_memos(len(X))
        return steps, scaled, self._predictions(steps, scaled, X, X[:0], memos)

    def _scaled(self, steps: Steps) -> ScaledSteps:
        scaled = new_scaled_steps(steps)
        self._scale_kernel.call((), self._packed, steps, scaled)
        return scaled

    def _predictions(
        self, steps: Steps, scaled: ScaledSteps, X: Array, told: Array, memos: Array
    ) -> Array:
        """Run the learner on the scale that it asks for, and return its answers in the user's."""
        learner = self.learner
        if learner.label_scale == "raw":
            predictions = np.array(learner.run_steps(steps, X, told, memos).labels, np.float64)
        else:
            labels, scales = scaled.standard, scaled.standard_scales
            if learner.label_scale == "fixed":
                labels = np.where(np.isnan(scaled.fixed), 0.0, scaled.fixed)
                scales = scaled.fixed_scales
            answers = learner.run_steps(steps._replace(labels=labels), X, told, memos).labels
            predictions = scales[:, ORIGIN] + scales[:, UNIT] * answers
        is_finite = np.abs(predictions) <= _LARGEST_PREDICTION
        if not is_finite.all():
            n_before = steps.labels_before()[is_finite.argmin()]
            raise Diverged(int(self.intervals.n_labels[0] + n_before))
        if learner.label_scale == "raw":
            return predictions
        return np.minimum(np.maximum(predictions, scaled.limits[:, LOW]), scaled.limits[:, HIGH])

    def _with_intervals(
        self,
        steps: Steps,
        scaled: ScaledSteps,
        rows: Rows,
        told_rows: Rows,
        X: Array,
        told: Array,
        predictions: Array,
        memos: Array | None = None,
    ) -> Predictions:
        memos = self.new_memos(len(X)) if memos is None else memos
        ends = np.empty((len(X), 2))
        inputs = steps, scaled, rows, told_rows, X, told, predictions
        self._interval_kernel.call((), self._packed, *inputs, memos, ends)
        if self.widening:
            parts = steps, (rows.times, told_rows.times), predictions, scaled.limits
            self._widening_kernel.call((), self._packed_widening, *parts, memos, ends)
        return Predictions(predictions, ends)


def _scale(packed: Packed, steps: Steps, out: ScaledSteps) -> None:
    scale, _ = contents(packed)
    scale.scale_steps(steps, out)


def _add_intervals(
    packed: Packed,
    steps: Steps,
    scaled: ScaledSteps,
    rows: Rows,
    told_rows: Rows,
    X: Array,
    told: Array,
    predictions: Array,
    memos: Array,
    ends: Array,
) -> None:
    _, model = contents(packed)
    for step in range(len(steps.asks)):
        row, label = steps.asks[step], steps.tells[step]
        if row != NONE:
            memo = memos[steps.ask_slots[row]]
            model.issue_interval(rows, row, X[row], predictions[row], scaled, memo)
            ends[row, LOW] = memo[LOW]
            ends[row, HIGH] = memo[HIGH]
        if label != NONE:
            slot = steps.tell_slots[label]
            amounts = steps.labels[label], scaled.fixed[label]
            model.judge_interval(told_rows, slot, told[label], amounts, memos[slot])


def _widen(
    packed: Packed,
    steps: Steps,
    times: tuple[Array, Array],
    predictions: Array,
    limits: Array,
    memos: Array,
    ends: Array,
) -> None:
    contents(packed).widen_intervals(steps, times, predictions, limits, memos, ends)

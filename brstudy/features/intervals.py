"""Intervals around any learner's predictions of a quantity.

A model first estimates how large this row's error will be. The logarithm of that size is a sum:

- of weights times the logarithms of earlier errors' means: the latest of all, the entity's, and
  those in the row's phase of each season;
- of weights times the logarithms of how far the prediction is above the lowest label, and from the
  entity's usual prediction, or that the entity is new;
- of a term for the bin of each feature, and for that of the prediction.

Each end of the interval then lies a factor times that size from the prediction. The factor rises
after a miss at that end and sinks otherwise, as in adaptive conformal inference (Gibbs and Candès
2021), so the share of misses tends to the stated one whatever the errors do. It learns from the
interval as it was issued, and takes smaller steps the more labels are still on their way.

Where one end is at a limit at which the labels crowd, such as zero sales, it cannot miss just its
share of them. The other end then takes all the misses that are allowed, with a factor of its own.
"""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.entities import (
    ALL_ENTITIES,
    MAX_NUMBERS,
    entity_key,
    series_key,
    series_slots,
)
from brstudy.features.keyed_means import KeyedMeans, new_keyed_means
from brstudy.features.keyed_slots import NO_KEY, slots_for
from brstudy.features.label_limits import HIGH, LOW
from brstudy.features.label_scale import ORIGIN, UNIT, ScaledSteps
from brstudy.features.label_vectors import vector_form
from brstudy.features.seasons import SeasonalLabels, new_seasonal_labels
from brstudy.kernels.jit import compiled
from brstudy.kernels.linalg import faded
from brstudy.kernels.scaler import Scaler, new_scaler
from brstudy.schema import MAX_FOLLOWED, Array, Quantity, Rows, Schema, State

SPANS = (6.0, 48.0)  # of the mean errors under each key
SHRINKAGE = 0.1
N_BINS = 12
BIN_WIDTH = 0.4  # deviations
WEIGHT_RATE, WEIGHT_SQUARES = 0.03, 10.0  # of AdaGrad; the squares damp its first steps
BIN_RATE, BIN_SQUARES = 0.07, 300.0  # this rate is divided among the features
PREDICTION_SPAN = 32.0
MEMORY = 2000.0  # labels, of the `running` means
SQUARES_MEMORY = 100_000.0  # labels; the steps shrink no further, so that the model can change
MOST_SIZES = 6.0  # an error counts as at most so many times its estimated size
WILD_SIZES = 20.0  # the same in the mean errors, which must follow a real change sooner
LEAST_RATIO = 1e-3  # of a mean error to the overall one
LEAST_SIZE = 1e-9  # on the fixed scale, for a learner that makes no error
FIRST_STEP, LAST_STEP = 0.05, 0.004  # of a factor's logarithm, per deviation of a miss
# Labels that are on their way together mostly miss together, so the sum of their steps is bounded
# too. That bound is halved after so many such rounds.
FIRST_ROUND_STEP, LAST_ROUND_STEP = 0.22, 0.05
SLOWING_ROUNDS = 5.0
LARGEST_LOG_FACTOR = 5.0
MEAN_ABSOLUTE = math.sqrt(2 / math.pi)  # of a standard normal variable
BOTH_ENDS, ONE_END = range(2)

# A memo holds the interval's two ends, then these, and then the inputs that the weights multiply.
PREDICTION, SIZE, BASE, N_LABELS, IS_CLIPPED, IS_OPEN, INPUTS = 2, 3, 4, 5, 6, 8, 10
CONSTANT, HEIGHT, RISE, FALL, NEWNESS, MEAN_ERRORS = range(6)  # the inputs
SHARE, N_CLIPPED = range(2)  # of the labels that lay on an end that was clipped to a limit
N_WAITING, MEAN_HEIGHT = range(2)  # the running means


@compiled
class IntervalModel(NamedTuple):
    miss_share: float  # of the labels, over both ends
    columns: Array  # the entity's, among the codes
    seasons: SeasonalLabels  # it only gives the phases' keys
    form: Any  # the vector form in which `errors` takes an error
    errors: KeyedMeans  # on the fixed scale
    predictions: KeyedMeans  # by entity
    running: Array
    at_limits: Array  # (SHARE and N_CLIPPED, LOW and HIGH)
    scaler: Scaler  # of the features, and last of the prediction
    weights: Array  # (value and squared gradients, inputs)
    terms: Array  # (value and squared gradients, features, bins)
    log_factors: Array  # (BOTH_ENDS and ONE_END, LOW and HIGH)
    n_judged: Array  # as `log_factors`
    n_labels: Array
    values: Array  # scratch: what the scaler reads
    bins: Array  # scratch: the bin of each
    means: Array  # scratch: one per span

    def issue_interval(
        self, rows: Rows, row: int, x: Array, prediction: float, scaled: ScaledSteps, memo: Array
    ) -> None:
        """Write the row's interval into its memo, with all that is needed to judge it later."""
        origin, unit = scaled.fixed_scales[row, ORIGIN], scaled.fixed_scales[row, UNIT]
        memo[PREDICTION] = (prediction - origin) / unit if scaled.is_fixed[row] else math.nan
        memo[N_LABELS] = self.n_labels[0]
        memo[SIZE] = memo[BASE] = math.nan
        size = MEAN_ABSOLUTE * scaled.standard_scales[row, UNIT]  # while no error is known
        if self.errors.n_labels[0] > 0:
            self.read_errors(rows, row, memo)
            height = (prediction - scaled.lowest[row]) / unit
            self.read_prediction(rows, row, height, size / unit, memo)
            self.find_bins(x, memo[PREDICTION])
            memo[SIZE] = self.error_size(memo)
            size = unit * memo[SIZE]

        lowest = min(scaled.limits[row, LOW], prediction)
        highest = max(scaled.limits[row, HIGH], prediction)
        low = prediction - size * math.exp(self.log_factors[BOTH_ENDS, LOW])
        high = prediction + size * math.exp(self.log_factors[BOTH_ENDS, HIGH])
        memo[IS_CLIPPED + LOW] = low <= lowest
        memo[IS_CLIPPED + HIGH] = high >= highest
        for end in (LOW, HIGH):
            is_crowded = self.at_limits[SHARE, end] > self.miss_share / 2
            memo[IS_OPEN + end] = not (memo[IS_CLIPPED + end] and is_crowded)
        if not memo[IS_OPEN + LOW]:
            high = prediction + size * math.exp(self.log_factors[ONE_END, HIGH])
        elif not memo[IS_OPEN + HIGH]:
            low = prediction - size * math.exp(self.log_factors[ONE_END, LOW])
        memo[LOW] = max(low, lowest)
        memo[HIGH] = min(high, highest)

    def read_errors(self, rows: Rows, row: int, memo: Array) -> None:
        """Write the overall mean error into the memo, and the other means as inputs."""
        base = memo[BASE] = max(self.errors.overall_mean(1), LEAST_SIZE)
        at = INPUTS + MEAN_ERRORS
        for kind in range(2 + len(self.seasons.steps)):
            self.errors.write_means(self.error_key(rows, row, kind), self.means)
            for mean in self.means:
                memo[at] = math.log(mean / base + LEAST_RATIO)
                at += 1

    def read_prediction(
        self, rows: Rows, row: int, height: float, blind_size: float, memo: Array
    ) -> None:
        """Write the inputs that tell of the prediction, which is so far above the lowest label.

        A new entity starts from `blind_size`: the error of one who knows only the labels' mean.
        """
        inputs = memo[INPUTS:]
        inputs[CONSTANT] = 1.0
        inputs[HEIGHT] = math.log(max(height, 0) / memo[BASE] + 0.1) - self.running[MEAN_HEIGHT]
        inputs[RISE] = inputs[FALL] = inputs[NEWNESS] = 0.0
        key = series_key(rows.codes[row], self.columns)
        if self.predictions.write_means(key, self.means) > 0:
            distance = memo[PREDICTION] - self.means[0]
            self.errors.write_means(key, self.means)
            n_errors = abs(distance) / (self.means[-1] + LEAST_RATIO * memo[BASE])
            inputs[RISE if distance > 0 else FALL] = math.log1p(n_errors)
        else:
            inputs[NEWNESS] = math.log(max(blind_size / memo[BASE], 1))

    def error_key(self, rows: Rows, row: int, kind: int) -> int:
        """Return the key of all rows, of the row's entity, or of its phase in a season."""
        if kind == 0:
            return ALL_ENTITIES
        if kind == 1:
            return entity_key(rows.codes[row], self.columns)
        return self.seasons.phase_key(rows, row, kind - 2)

    def find_bins(self, x: Array, prediction: float) -> None:
        for j in range(len(self.values) - 1):
            self.values[j] = x[j]
        self.values[-1] = prediction
        for j in range(len(self.values)):
            spread = self.scaler.spread[j]
            place = (self.values[j] - self.scaler.centre[j]) / spread if spread > 0 else 0.0
            self.bins[j] = min(max(place / BIN_WIDTH + N_BINS / 2, 0), N_BINS - 1)

    def error_size(self, memo: Array) -> float:
        """Return the estimated size of the error of a row whose bins have just been found."""
        total = 0.0
        for i in range(self.weights.shape[1]):
            total += self.weights[0, i] * memo[INPUTS + i]
        for j in range(len(self.bins)):
            total += self.terms[0, j, self.bins[j]]
        return memo[BASE] * math.exp(total)

    def judge_interval(
        self, rows: Rows, row: int, x: Array, amounts: tuple[float, float], memo: Array
    ) -> None:
        """Learn from a row's label, which `amounts` holds as it came and on the fixed scale."""
        label, fixed_label = amounts
        n_waiting = self.n_labels[0] - memo[N_LABELS]
        self.n_labels[0] += 1
        memory = min(self.n_labels[0], MEMORY)
        self.running[N_WAITING] += (n_waiting - self.running[N_WAITING]) / memory
        n_waiting = max(n_waiting, self.running[N_WAITING])
        if math.isnan(memo[PREDICTION]):  # it was a guess, made before the labels had a scale
            return
        error = abs(fixed_label - memo[PREDICTION])
        self.find_bins(x, memo[PREDICTION])
        self.scaler.observe(self.values)
        if not math.isnan(memo[SIZE]):
            self.fit_size(error, memo)
            error = min(error, WILD_SIZES * memo[SIZE] + self.errors.overall_mean(1))
            self.move_factors(label, n_waiting, memo)
            self.running[MEAN_HEIGHT] += memo[INPUTS + HEIGHT] / max(memory, 2 * n_waiting)
        key = series_key(rows.codes[row], self.columns)
        self.form.write_vector(memo[PREDICTION])
        self.predictions.count_label(self.form.vector)
        if key != NO_KEY:
            self.predictions.add_under(key, self.form.vector)
        self.form.write_vector(error)
        self.errors.count_label(self.form.vector)
        for kind in range(2 + len(self.seasons.steps)):
            key = self.error_key(rows, row, kind)
            if key != NO_KEY:
                self.errors.add_under(key, self.form.vector)

    def fit_size(self, error: float, memo: Array) -> None:
        """Take an AdaGrad step on the likelihood of the error under a Laplace distribution."""
        slope = min(error / self.error_size(memo), MOST_SIZES) - 1
        for i in range(self.weights.shape[1]):
            gradient = slope * memo[INPUTS + i]
            squares = self.weights[1, i] = faded(self.weights[1, i], SQUARES_MEMORY) + gradient**2
            self.weights[0, i] += WEIGHT_RATE * gradient / math.sqrt(WEIGHT_SQUARES + squares)
        for j in range(len(self.bins)):
            at = self.bins[j]
            rate = BIN_RATE if j == len(self.bins) - 1 else BIN_RATE / math.sqrt(len(self.bins))
            squares = self.terms[1, j, at] = faded(self.terms[1, j, at], SQUARES_MEMORY) + slope**2
            self.terms[0, j, at] += rate * slope / math.sqrt(BIN_SQUARES + squares)

    def move_factors(self, label: float, n_waiting: float, memo: Array) -> None:
        has_both = memo[IS_OPEN + LOW] > 0 and memo[IS_OPEN + HIGH] > 0
        kind = BOTH_ENDS if has_both else ONE_END
        allowed = self.miss_share / 2 if has_both else self.miss_share
        for end in (LOW, HIGH):
            if memo[IS_CLIPPED + end]:
                shares = self.at_limits[:, end]
                shares[N_CLIPPED] = min(shares[N_CLIPPED] + 1, MEMORY)
                shares[SHARE] += ((label == memo[end]) - shares[SHARE]) / shares[N_CLIPPED]
            if memo[IS_OPEN + end] == 0:
                continue
            is_miss = label < memo[LOW] if end == LOW else label > memo[HIGH]
            if is_miss and memo[IS_CLIPPED + end]:  # no larger factor would have held it
                continue
            self.n_judged[kind, end] += 1
            pace = max(FIRST_STEP / math.sqrt(1 + self.n_judged[kind, end] / 100), LAST_STEP)
            n_rounds = self.n_judged[kind, end] / (1 + n_waiting)
            per_round = max(FIRST_ROUND_STEP / (1 + n_rounds / SLOWING_ROUNDS), LAST_ROUND_STEP)
            step = min(pace, per_round / (1 + n_waiting)) / math.sqrt(allowed)
            moved = self.log_factors[kind, end] + step * (is_miss - allowed)
            self.log_factors[kind, end] = min(max(moved, -LARGEST_LOG_FACTOR), LARGEST_LOG_FACTOR)

    def state(self) -> State:
        return {
            "errors": self.errors.state(),
            "predictions": self.predictions.state(),
            "at_limits": self.at_limits,
            "running": self.running,
            "scaler": self.scaler.state(),
            "weights": self.weights,
            "terms": self.terms,
            "log_factors": self.log_factors,
            "n_judged": self.n_judged,
            "n_labels": self.n_labels,
        }


def memo_size(model: IntervalModel) -> int:
    return INPUTS + model.weights.shape[1]


def new_interval_model(schema: Schema, made: Schema) -> IntervalModel:
    """Build the model for a stream's schema. `made` describes the features of its learner."""
    assert isinstance(schema.target, Quantity)
    miss_share = 1 - schema.target.coverage
    form = vector_form(schema.target)
    shared = tuple(each for each in schema.seasons if not each.by_entity)
    seasons = new_seasonal_labels(Schema(0, target=schema.target, seasons=shared), form, SPANS)
    n_keys = schema.n_entities + sum(each.n_phases for each in shared)
    weights = np.zeros((2, MEAN_ERRORS + (2 + len(shared)) * len(SPANS)))
    own = MEAN_ERRORS + (len(SPANS) if schema.entity else 0)
    weights[0, own : own + len(SPANS)] = 0.3, 0.6  # a series' own errors say most
    weights[0, NEWNESS] = 1.0
    n_values = min(made.n_features, MAX_FOLLOWED) + 1
    quantiles = [NormalDist().inv_cdf(1 - share) for share in (miss_share / 2, miss_share)]
    factors = np.maximum(quantiles, 0.1) / MEAN_ABSOLUTE
    return IntervalModel(
        miss_share=miss_share,
        columns=np.array(schema.entity, np.int64),
        seasons=seasons,
        form=form,
        errors=new_keyed_means(slots_for(n_keys), MAX_NUMBERS, form, SPANS, SHRINKAGE),
        predictions=new_keyed_means(series_slots(schema), MAX_NUMBERS, form, [PREDICTION_SPAN], 0),
        at_limits=np.zeros((2, 2)),
        running=np.zeros(2),
        scaler=new_scaler(n_values),
        weights=weights,
        terms=np.zeros((2, n_values, N_BINS)),
        log_factors=np.log(factors).repeat(2).reshape(2, 2),
        n_judged=np.zeros((2, 2), np.int64),
        n_labels=np.zeros(1, np.int64),
        values=np.zeros(n_values),
        bins=np.zeros(n_values, np.int64),
        means=np.zeros(len(SPANS)),
    )

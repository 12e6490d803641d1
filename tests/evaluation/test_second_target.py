"""A second kind of target takes new classes, and no change to the code that runs and scores it."""

import io
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error

from brstudy.errors import UserError
from brstudy.evaluation import metrics
from brstudy.evaluation.prequential import Prequential
from brstudy.evaluation.run import assess
from brstudy.evaluation.task import Direction, Metric, Tally, Task, Unit
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.label_vectors import vector_form
from brstudy.features.pipeline import Pipeline
from brstudy.features.settings import FeatureSettings
from brstudy.kernels.jit import compiled
from brstudy.learners.base import RowLearner
from brstudy.learners.linear import Linear
from brstudy.schema import Schema, Target
from brstudy.streams.base import Stream


@dataclass(frozen=True)
class Number(Target):
    kind: Literal["number"] = "number"
    label_type: ClassVar[type] = np.float64
    trace_type: ClassVar = np.dtype(np.float64)
    n_outputs: ClassVar = 1

    def is_known(self, labels):
        return ~np.isnan(labels)

    def checked(self, labels, allow_unknown=False):
        return np.array(labels, np.float64)

    def certain_of(self, predictions, n_rows):
        return np.zeros((n_rows, 1))


@compiled
class NumberForm(NamedTuple):
    vector: np.ndarray
    n_features: int

    def write_vector(self, label):
        self.vector[0], self.vector[1] = 1 - label, label

    def link(self, mean):
        return mean

    def invert_link(self, scores):
        pass


vector_form.register(Number, lambda target: NumberForm(np.zeros(3), 1))


class LastValue(RowLearner):
    targets = (Number,)
    last = 0.0

    def predict_one(self, x):
        return self.last

    def learn_one(self, x, y):
        self.last = y


class RunningMean(LastValue):
    """It answers with the history's last feature."""

    standardise = False

    def predict_one(self, x):
        return x[-1]


@dataclass(frozen=True)
class ErrorTally(Tally):
    n_samples: int
    errors: float


class Regression(Task):
    tally_class = ErrorTally
    main_metrics: ClassVar = [
        Metric.of_tally("mae", Direction.MINIMIZE, Unit.NUMBER, lambda t: t.errors / t.n_samples)
    ]
    more_metrics: ClassVar = []
    loss = "mae"
    common_baselines: ClassVar = {"last_value": "the last label"}

    def baseline_class(self, name):
        return LastValue

    def sample_scores(self, labels, predictions):
        return np.abs(labels - predictions)

    def tally(self, labels, predictions, probabilities, reference):
        return ErrorTally(len(labels), self.sample_scores(labels, predictions).sum())

    def probability_columns(self, trace):
        return {}


LABELS = np.random.default_rng(0).choice([-1.0, 0.25, 7.5, np.nan], 600)  # -1 is a value here
KNOWN = pd.Series(LABELS).dropna().reset_index(drop=True)


class Numbers(Stream):
    n_samples = len(KNOWN)
    schema = Schema(1, target=Number())

    def blocks(self, seed):
        yield np.zeros((len(LABELS), 1)), LABELS  # this target takes NaN for a missing label


@pytest.fixture(params=[0, 5])
def delay(request):
    return request.param


@pytest.fixture
def evaluation(monkeypatch, delay):
    monkeypatch.setitem(metrics.TASKS, Number, Regression)
    trainer = TrainerSettings(label_delay=delay, score_from=10)
    pipeline = Pipeline(RunningMean, Numbers.schema, FeatureSettings("history", label_spans=[8]))
    run = Prequential(pipeline, Numbers(), 0, trainer)
    run.finish()
    return assess(run, trainer, ["mae"])


def test_the_history_of_its_labels_is_their_running_mean(evaluation, delay):
    trace = pd.read_parquet(io.BytesIO(evaluation.files["trace.parquet"]))
    expected = KNOWN.ewm(span=8).mean().shift(delay + 1)
    assert list(trace["prediction"][10:]) == pytest.approx(list(expected[10:]))


def test_it_is_scored_by_its_own_metrics_and_baselines(evaluation, delay):
    means, latest = KNOWN.ewm(span=8).mean().shift(delay + 1), KNOWN.shift(delay + 1)
    expected = [mean_absolute_error(KNOWN[10:], each[10:]) for each in (means, latest)]
    found = evaluation.metrics
    assert [found["mae"], found["last_value_mae"]] == pytest.approx(expected)
    assert "accuracy" not in found


def test_a_classifier_refuses_it():
    with pytest.raises(UserError, match="Linear cannot learn"):
        Linear(Numbers.schema)

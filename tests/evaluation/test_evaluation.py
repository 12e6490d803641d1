import io
import math

import numpy as np
import pandas as pd
import pytest
from helpers import probabilities_of, scaled
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from brstudy.evaluation.curves import MAX_POINTS, trace_curves
from brstudy.evaluation.drifts import responses
from brstudy.evaluation.metrics import task_of
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.scoring import RunScores
from brstudy.evaluation.trace import Outputs, Trace, trace_file
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.learners.base import Event, EventKind
from brstudy.learners.br import BR
from brstudy.learners.label_history import LabelHistory
from brstudy.learners.linear import Linear
from brstudy.learners.trivial import Majority, NoChange
from brstudy.schema import Classes
from brstudy.streams.generators import LED, RBF, Sine
from brstudy.streams.public import Electricity


@pytest.mark.parametrize("kind", [NoChange, Majority, LabelHistory])
def test_the_baselines_in_the_metrics_suffer_the_same_delay(kind):
    name = {NoChange: "no_change", Majority: "majority", LabelHistory: "label_history"}[kind]
    stream, trainer = LED(20_000, run_length=20), TrainerSettings(label_delay=5, score_from=700)
    trace = run_prequential(scaled(learner := kind(stream.schema)), stream, 0, trainer)
    found = RunScores(trace, learner, stream, trainer, 0).all_metrics()
    assert found["accuracy"] == found[f"{name}_accuracy"]
    assert found["n_samples"] == 19_300
    assert (found["kappa_temporal"] == 0) == (kind is NoChange)


@pytest.mark.parametrize(("delay", "percent"), [(0, 85.33), (48, 63.55)])
def test_no_change_on_electricity(real_data, delay, percent):
    learner = scaled(NoChange(Electricity.schema))
    trace = run_prequential(learner, Electricity(), 0, TrainerSettings(label_delay=delay))
    assert 100 * (trace.predictions == trace.labels).mean() == pytest.approx(percent, abs=0.005)


def scikit_learns(labels, shares):
    predictions, n_classes = shares.argmax(axis=1), shares.shape[1]
    truth, ranked = np.eye(n_classes)[labels], shares
    if n_classes == 2:
        truth, ranked = labels, shares[:, 1]
    bins = pd.DataFrame({"said": shares.max(axis=1), "right": labels == predictions})
    gaps = bins.groupby(np.minimum((10 * bins["said"]).astype(int), 9)).sum()
    return {
        "accuracy": sk.accuracy_score(labels, predictions),
        "kappa": sk.cohen_kappa_score(labels, predictions),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, predictions),
        "macro_f1": sk.f1_score(labels, predictions, average="macro"),
        "log_loss": sk.log_loss(labels, np.maximum(shares, 1e-7)),
        "brier": sk.brier_score_loss(labels, ranked),
        "roc_auc": sk.roc_auc_score(truth, ranked),
        "average_precision": sk.average_precision_score(truth, ranked),
        "calibration_error": (gaps["said"] - gaps["right"]).abs().sum() / len(labels),
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(seed=st.integers(0, 999), n_classes=st.integers(2, 5), levels=st.sampled_from([2, 5, 10**6]))
def test_metrics_match_scikit_learn_also_without_a_stretch(seed, n_classes, levels):
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_classes, size=200)
    weights = (
        rng.integers(levels, size=(200, n_classes)) + np.eye(n_classes)[rng.permutation(labels)]
    )
    shares = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    trace = Trace(shares.argmax(axis=1), labels, Outputs.of(shares), np.zeros(200), (), [])
    task = task_of(Classes(n_classes))
    found = task.scores(trace, range(200), task.metrics, by_stretch=True)
    for pool, rows in ((0, slice(None)), (20, slice(190))):
        expected = scikit_learns(labels[rows], shares[rows].astype(float))
        assert {name: found[name][pool] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_a_long_runs_probabilities_come_back_from_their_file():
    rows = np.random.default_rng(0).random((400_000, 3), np.float32)
    kept, probabilities = rows[:, 0] < 0.9, Outputs(3, len(rows))
    for start in range(0, len(rows), 70_000):
        probabilities.write(start, rows[start : start + 70_000])
    assert np.array_equal(probabilities.read(range(9, 399_000)).T, rows[9:399_000])
    assert np.array_equal(probabilities.only(kept).read(range(kept.sum())).T, rows[kept])


def trace_and_file(n_classes):
    stream = RBF(2000, n_classes=n_classes, n_centroids=400)
    trace = run_prequential(scaled(Linear(stream.schema)), stream, 0, TrainerSettings())
    return trace, trace_file(trace, task_of(stream.schema.target).output_columns(trace))


def test_a_traces_file_holds_every_probability_of_a_few_classes():
    _, file = trace_and_file(n_classes=3)
    columns = pd.read_parquet(io.BytesIO(file)).columns
    assert list(columns) == ["prediction", "label", "mode", "p_0", "p_1", "p_2"]
    assert len(file) < 16 * 2000


def test_a_traces_file_of_many_classes_stays_small_by_holding_the_labels_probability():
    trace, file = trace_and_file(n_classes=200)
    expected = probabilities_of(trace)[range(2000), trace.labels]
    assert list(pd.read_parquet(io.BytesIO(file))["p_label"]) == list(expected)
    assert len(file) < 16 * 2000


ALARMS = [500, 3040, 3900, 7500]


@pytest.fixture
def correct():
    """Which predictions are right, on a stream that drifts at 3,000 and at 6,000."""
    correct = np.ones(9000, bool)
    correct[3000:3050] = correct[3100:3120] = correct[6000::2] = False
    return correct


def test_the_response_to_each_known_drift_is_measured(correct):
    first, second = responses(task_of(Classes(2)), correct, ALARMS, [3000, 6000, 9500], 0, 100)
    assert first == (3000, 40, 0.5, 200, True, 1000)
    assert math.isnan(second.detection_delay) and second[2:] == (0.5, 3000, False, 1000)


def test_a_runs_alarms_are_scored_against_the_known_drifts(correct):
    alarms = [Event(sample, EventKind.DRIFT, 0) for sample in ALARMS]
    trace = Trace(correct.astype(int), np.ones(9000, int), None, np.zeros(9000), (), alarms)
    scores = RunScores(trace, NoChange(Sine().schema), Sine(9000, 3000), TrainerSettings(), 0)
    found = scores.all_metrics()
    assert (found["missed_drifts"], found["false_alarms"]) == (1, 3)
    assert found["detection_delay"] == (40 + 1000) / 2


@pytest.fixture(scope="module")
def long_run():
    stream = Sine(n_samples=300_050, concept_length=1500)
    learner = scaled(BR(stream.schema, depth=1, width=16))
    trace = run_prequential(learner, stream, 0, TrainerSettings())
    return trace, trace_curves(trace, task_of(stream.schema.target), 100)


def test_a_long_stream_has_small_curves_that_cover_every_sample(long_run):
    trace, curves = long_run
    assert len(curves.ends) <= MAX_POINTS and curves.ends[-1] == 300_050
    mean = np.average(curves.mean_scores, weights=np.diff(curves.ends, prepend=0))
    assert mean == pytest.approx((trace.predictions == trace.labels).mean())


def test_a_long_streams_curves_lose_no_event(long_run):
    trace, curves = long_run
    assert len(curves.drifts) == sum(event.kind == "drift" for event in trace.events) > 150
    assert curves.switches == list(np.flatnonzero(np.diff(trace.modes)))
    assert trace.modes[0] == 1

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scikit_posthocs import posthoc_wilcoxon
from scipy import stats
from sklearn import metrics as sk
from statsmodels.stats.anova import AnovaRM
from statsmodels.stats.multitest import multipletests

from brstudy.evaluation.curves import MAX_POINTS, trace_curves
from brstudy.evaluation.drifts import responses
from brstudy.evaluation.evidence import Evidence
from brstudy.evaluation.metrics import measure
from brstudy.evaluation.prequential import Trace, run_prequential
from brstudy.evaluation.protocol import Protocol
from brstudy.evaluation.statistics import effect_p_value, holm, interval, rank_learners
from brstudy.evaluation.tally import Tally
from brstudy.features.scaling import Scaled
from brstudy.learners.base import Event, EventKind
from brstudy.learners.br import BR
from brstudy.learners.linear import Linear
from brstudy.learners.trivial import Majority, NoChange
from brstudy.streams.generators import LED, Sine
from brstudy.streams.public import Electricity


@pytest.mark.parametrize("delay", [0, 1, 48, 2048, 2500, 9000])
def test_a_label_is_learnt_just_after_a_later_sample_is_predicted(delay):
    stream = LED(n_samples=5000, concept_length=900)
    (X, y), learner, expected = stream.arrays(0), Scaled(Linear(stream.schema)), []
    for t in range(4500):
        expected.append(learner.predict(X[t : t + 1])[0])
        if t >= delay:
            learner.test_then_train(X[[t - delay]], y[[t - delay]])
    protocol = Protocol(max_samples=4500, label_delay=delay)
    trace = run_prequential(Scaled(Linear(stream.schema)), stream, 0, protocol)
    assert list(trace.predictions) == expected and (trace.labels == y[:4500]).all()


@pytest.mark.parametrize(("kind", "name"), [(NoChange, "no_change"), (Majority, "majority")])
def test_the_baselines_in_the_metrics_suffer_the_same_delay(kind, name):
    stream, protocol = LED(20_000, run_length=20), Protocol(label_delay=5, score_from=700)
    trace = run_prequential(kind(stream.schema), stream, 0, protocol)
    found = measure(Evidence(trace, stream, protocol))
    assert found["accuracy"] == found[f"{name}_accuracy"]
    assert found["n_samples"] == 19_300
    assert (found["kappa_temporal"] == 0) == (kind is NoChange)


@pytest.mark.parametrize(("delay", "percent"), [(0, 85.33), (48, 63.55)])
def test_no_change_on_electricity(real_data, delay, percent):
    trace = run_prequential(
        NoChange(Electricity.schema), Electricity(), 0, Protocol(label_delay=delay)
    )
    assert 100 * (trace.predictions == trace.labels).mean() == pytest.approx(percent, abs=0.005)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=2, max_size=60))
def test_metrics_match_scikit_learn(pairs):
    labels, predictions = np.array(pairs).T
    expected = {
        "accuracy": sk.accuracy_score(labels, predictions),
        "kappa": sk.cohen_kappa_score(labels, predictions),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, predictions),
        "macro_f1": sk.f1_score(labels, predictions, average="macro"),
    }
    tally = Tally.of(labels, predictions, 6)
    found = [tally.accuracy(), tally.kappa(), tally.balanced(), tally.macro_f1()]
    assert dict(zip(expected, found, strict=True)) == pytest.approx(expected, nan_ok=True)


def test_responses_to_known_drifts():
    correct = np.ones(9000, bool)
    correct[3000:3050] = correct[3100:3120] = correct[6000::2] = False
    first, second = responses(correct, [500, 3040, 3900, 7500], [3000, 6000, 9500], 0, 100)
    assert first == (3000, 40, 0.5, 200, True)
    assert math.isnan(second.detection_delay) and second[2:] == (0.5, 3000, False)
    alarms = [Event(sample, EventKind.DRIFT, 0) for sample in (500, 3040, 3900, 7500)]
    trace = Trace(correct.astype(int), np.ones(9000, int), np.zeros(9000), (), alarms, 1, 1)
    found = measure(Evidence(trace, Sine(9000, 3000), Protocol()))
    assert (found["missed_drifts"], found["false_alarms"], found["detection_delay"]) == (1, 3, 40)


def test_a_long_stream_has_small_curves_and_loses_no_event():
    stream = Sine(n_samples=300_050, concept_length=1500)
    trace = run_prequential(Scaled(BR(stream.schema, depth=1, width=16)), stream, 0, Protocol())
    curves = trace_curves(trace, 100)
    assert len(curves.ends) <= MAX_POINTS and curves.ends[-1] == 300_050
    mean = np.average(curves.accuracy, weights=np.diff(curves.ends, prepend=0))
    assert mean == pytest.approx((trace.predictions == trace.labels).mean())
    assert len(curves.drifts) == sum(event.kind == "drift" for event in trace.events) > 150
    assert curves.switches == list(np.flatnonzero(np.diff(trace.modes)))
    assert trace.modes[0] == 1


def test_intervals_and_tests_match_scipy_and_statsmodels():
    scores = pd.DataFrame(np.random.default_rng(0).normal([0, 0.3, 1, 2], size=(12, 4)))
    expected = stats.ttest_1samp(scores[0], 0).confidence_interval()
    assert interval([*scores[0], math.nan])[1:] == pytest.approx((*expected, 12))
    assert effect_p_value(scores[[0, 1]]) == pytest.approx(
        stats.ttest_rel(scores[0], scores[1]).pvalue
    )
    long = scores.reset_index().melt("index")
    anova = AnovaRM(long, "value", "index", ["variable"]).fit().anova_table
    assert effect_p_value(scores) == pytest.approx(anova["Pr > F"].iloc[0])
    assert math.isnan(effect_p_value(scores[:1])) and effect_p_value(scores * 0) == 1

    p_values = [0.04, 0.01, 0.012, 0.6]
    assert holm([math.nan, *p_values])[1:] == pytest.approx(
        multipletests(p_values, method="holm")[1]
    )

    ranking = rank_learners(scores)
    peer = posthoc_wilcoxon(long, "value", "variable", p_adjust="holm")
    assert ranking.wilcoxon_p.to_numpy() == pytest.approx(peer.to_numpy())
    assert ranking.ranks.index[0] == 3 and ranking.friedman_p < 0.01
    assert ranking.smallest_p == pytest.approx(6 * stats.wilcoxon(np.arange(1, 13)).pvalue)

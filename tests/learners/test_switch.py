"""BR with a user's own switch, and with forgetting."""

import numpy as np
import pytest
from oracle import layer_weights
from sklearn.linear_model import Ridge

from brstudy import BRClassifier, Switch
from brstudy.errors import UserError
from brstudy.learners.br import BR, RLSOnly
from brstudy.learners.steps import Steps
from brstudy.streams.generators import RBF

STREAM = RBF(n_samples=2400, concept_length=800, n_features=6, n_classes=3, n_centroids=9)
X, y = STREAM.arrays(1)
SMALL = {"depth": 2, "width": 40, "block_size": 30, "n_blocks": 4}


class Paper(Switch):
    def is_stable(self, errors):
        return (100 * errors.mean(axis=1)).std() <= 6 + 1e-9


class Spy(Switch):
    def __init__(self):
        self.calls = []

    def is_stable(self, errors):
        self.calls.append(errors)
        self.record("mean", errors.mean())
        return False

    def on_drift(self):
        self.calls.append("drift")


@pytest.mark.parametrize("settings", [{}, {"engine": "torch"}, {"calibrate": True}])
def test_the_papers_rule_as_a_switch_gives_the_bundled_br(settings):
    own = BR(STREAM.schema, switch=Paper(), delta=0, **SMALL, **settings)
    bundled = BR(STREAM.schema, delta=6, **SMALL, **settings)
    assert (own.test_then_train(X, y) == bundled.test_then_train(X, y)).all()
    assert own.events == bundled.events
    assert "switch_to_ogd" in [event.label for event in own.events]


def test_a_switch_sees_the_latest_blocks_since_the_drift_in_order():
    learner = BR(STREAM.schema, switch=Spy(), **SMALL)
    wrong = learner.test_then_train(X, y) != y
    drifts = [event.sample for event in learner.events if event.label == "drift"]
    expected, start = [], 0
    for end in [*drifts, len(y)]:
        expected += [wrong[n - 120 : n].reshape(4, 30) for n in range(start + 120, end + 1, 30)]
        expected += ["drift"] * (end in drifts)
        start = end + 1
    assert drifts and len(learner._switch.calls) == len(expected)
    assert all(map(np.array_equal, learner._switch.calls, expected))


def test_a_switch_records_at_the_sample_that_ends_the_block():
    learner = BR(STREAM.schema, switch=Spy(), **SMALL)
    wrong = learner.test_then_train(X[:200], y[:200]) != y[:200]
    samples, values = learner.take_records()["mean"]
    assert samples == [119, 149, 179]
    assert values == pytest.approx([wrong[n - 119 : n + 1].mean() for n in samples])


def test_a_switch_gives_the_same_with_late_labels_however_the_steps_are_cut():
    order = np.arange(len(y))
    steps = Steps.mixed(order, order[:-7], y[:-7], order[:-7] + 8)
    whole, cut = (BR(STREAM.schema, switch=Paper(), **SMALL) for _ in range(2))
    expected = whole.run_steps(steps, X, X[:-7], whole.new_memos(0)).outputs
    found = [
        cut.run_steps(part, X[rows], X[labels], cut.new_memos(0)).outputs
        for part, rows, labels in steps.cut_at(range(77, len(steps.asks), 77))
    ]
    assert np.array_equal(np.concatenate(found), expected)
    assert cut.events == whole.events


def test_each_learner_gets_its_own_copy_of_a_switch():
    BRClassifier(switch=(spy := Spy()), **SMALL).fit(X, y)
    assert spy.calls == []


@pytest.mark.parametrize(
    ("switch", "message"),
    [
        (lambda errors: None, "returned None"),
        (lambda errors: 0.3, "0.3"),
        ("mine.Rule", "no switch"),
    ],
)
def test_a_switch_that_does_not_answer_yes_or_no_is_refused(switch, message):
    with pytest.raises(UserError, match=message):
        BR(STREAM.schema, switch=switch, **SMALL).test_then_train(X, y)


def hidden_rows(rows, **network):
    for weights, biases in layer_weights(RLSOnly(STREAM.schema, **network).core.layers):
        rows = np.maximum(rows @ weights + biases, 0)
    return np.c_[rows, np.ones(len(rows))]


def weighted_ridge(Z, labels, forgetting, ridge):
    n, period = len(labels), int(np.log(0.5) / np.log(forgetting))
    fit = Ridge(alpha=ridge * forgetting ** (n % period), fit_intercept=False)
    return fit.fit(Z, np.eye(3)[labels], sample_weight=forgetting ** np.arange(n)[::-1])


@pytest.mark.parametrize("engine", ["numba", "torch"])
@pytest.mark.parametrize(("forgetting", "n"), [(0.5, 50), (0.9, 333), (0.99, 1360), (0.999, 500)])
def test_forgetting_equals_weighted_ridge(engine, forgetting, n):
    network = {"depth": 2, "width": 70}
    learner = RLSOnly(
        STREAM.schema, ridge=3.0, detector="none", forgetting=forgetting, engine=engine, **network
    )
    learner.test_then_train(X[:n], y[:n])
    Z = hidden_rows(X[: n + 50], **network)
    expected = weighted_ridge(Z[:n], y[:n], forgetting, 3.0).predict(Z[n:])
    assert learner.scores(X[n : n + 50]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("engine", ["numba", "torch"])
def test_a_refit_after_a_drift_forgets_too(engine):
    network = {"depth": 1, "width": 20}
    learner = RLSOnly(STREAM.schema, detector="none", forgetting=0.95, engine=engine, **network)
    learner.test_then_train(X[500:555], y[500:555])
    learner.core.refit(X[:40].astype(np.float32), y[:40])
    learner.test_then_train(X[40:60], y[40:60])
    Z = hidden_rows(X[:90], **network)
    expected = weighted_ridge(Z[:60], y[:60], 0.95, 10.0).predict(Z[60:])
    assert learner.scores(X[60:90]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("engine", "n_idle"), [("numba", 200_000), ("torch", 8000)])
def test_forgetting_stays_exact_after_a_long_idle_stretch(engine, n_idle):
    network = {"depth": 1, "width": 30}
    rows = np.r_[np.repeat(X[:1], n_idle, axis=0), X[:60]]
    labels = np.r_[np.repeat(y[:1], n_idle), y[:60]]
    learner = RLSOnly(STREAM.schema, detector="none", forgetting=0.9, engine=engine, **network)
    learner.test_then_train(rows, labels)
    expected = weighted_ridge(hidden_rows(rows, **network), labels, 0.9, 10.0)
    later = hidden_rows(X[60:99], **network)
    assert learner.scores(X[60:99]) == pytest.approx(expected.predict(later), abs=1e-4)

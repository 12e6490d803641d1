import numpy as np
import pandas as pd
import pytest
import torch
from helpers import make_learner, model_config, scaled
from hypothesis import given
from hypothesis import strategies as st
from oracle import layer_weights, naive_br, standardised
from river.drift.binary import HDDMA, HDDMW
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import Ridge

from brstudy.errors import Diverged, UserError
from brstudy.learners.br import BR, OGDOnly, RLSOnly
from brstudy.learners.detectors import DRIFT, WARNING, RiverDetector, new_detector, periodic
from brstudy.schema import Schema
from brstudy.streams.generators import LED, RBF, Sine
from brstudy.streams.public import Electricity, Weather

STREAM = RBF(n_samples=2400, concept_length=800, n_features=6, n_classes=3, n_centroids=9)


@pytest.mark.parametrize("engine", ["numba", "torch"])
@pytest.mark.parametrize(("stability", "delta"), [("std", 6), ("variance", 30)])
def test_engines_agree_with_the_naive_oracle(engine, stability, delta):
    X, y = STREAM.arrays(1)
    rule = {"delta": delta, "lr": 0.005, "block_size": 30, "n_blocks": 4}
    network = {"seed": 2, "depth": 3, "width": 70}
    weights = layer_weights(BR(STREAM.schema, **network).core.layers)
    spread = np.std if stability == "std" else np.var
    expected, events = naive_br(standardised(X), y, weights, 3, **rule, spread=spread)

    learner = scaled(BR(STREAM.schema, engine=engine, stability=stability, **network, **rule))
    assert (learner.test_then_train(X, y) == expected).all()
    assert [(event.sample, event.label) for event in learner.learner.events] == [
        event[:2] for event in events
    ]
    assert [e.value for e in learner.learner.events] == pytest.approx([e[2] for e in events])
    assert {event[1] for event in events} == {"warning", "drift", "switch_to_ogd", "switch_to_rls"}


@pytest.mark.parametrize("width", [5, 64, 256, 300])
def test_rls_mode_equals_batch_ridge(width):
    X, y = STREAM.arrays(0)
    learner = RLSOnly(STREAM.schema, depth=2, width=width, ridge=3.0, detector="none")
    learner.test_then_train(X[:333], y[:333])
    hidden = X[:400]
    for weights, biases in layer_weights(learner.core.layers):
        hidden = np.maximum(hidden @ weights + biases, 0)
    Z = np.c_[hidden, np.ones(400)]
    ridge = Ridge(alpha=3.0, fit_intercept=False).fit(Z[:333], np.eye(3)[y[:333]])
    assert learner.scores(X[333:400]) == pytest.approx(ridge.predict(Z[333:]), abs=1e-4)


def test_ogd_at_the_papers_size_follows_autograd():
    X, y = STREAM.arrays(0)
    learners = [OGDOnly(STREAM.schema, lr=0.003, engine=engine) for engine in ("numba", "torch")]
    for learner in learners:
        learner.test_then_train(X[:30], y[:30])
    assert learners[0].scores(X[30:60]) == pytest.approx(learners[1].scores(X[30:60]), abs=1e-3)


@pytest.fixture(scope="module")
def calibration():
    """BR without calibration and with it, and rows that neither has seen."""
    X, y = LED(n_samples=520).arrays(0)
    plain, fitted = (BR(Schema(24, 10), delta=50, depth=1, calibrate=c) for c in (False, True))
    for learner in (plain, fitted):
        learner.test_then_train(X[:500], y[:500])
    return plain, fitted, X[500:]


def test_calibration_changes_no_prediction(calibration):
    plain, fitted, rows = calibration
    assert (plain.predict(rows) == fitted.predict(rows)).all()


def test_calibration_minimises_cross_entropy(calibration):
    plain, fitted, rows = calibration
    targets = np.eye(10)[plain.rule.recent_labels] * (1 - 1 / 502) + 0.1 / 502
    best = minimize_scalar(
        lambda factor: -(targets * log_softmax(factor * plain.rule.recent_scores, axis=1)).sum(),
        bounds=(1, 100),
    )
    assert fitted.scores(rows) == pytest.approx(best.x * plain.scores(rows), rel=1e-3)


@given(
    rates=st.lists(st.floats(0, 1), min_size=2, max_size=5),
    kind=st.sampled_from([("hddm_a", HDDMA), ("hddm_w", HDDMW)]),
)
def test_hddm_matches_river(rates, kind):
    bits = np.random.default_rng(0).random(200 * len(rates)) < np.repeat(rates, 200)
    ours, theirs = new_detector(kind[0]), RiverDetector(kind[1]())
    assert [ours.update(bit) for bit in bits] == [theirs.update(bit) for bit in bits]


@pytest.mark.parametrize(
    ("choice", "warnings", "drift"),
    [("hddm_a", [], 103), ("hddm_w", [110, 111, 112], 113), (periodic(50), [], 49)],
)
def test_a_detector_warns_and_alarms_at_the_known_samples_of_a_step(choice, warnings, drift):
    detector = new_detector(choice)
    signals = [detector.update(t >= 100) for t in range(120)]
    assert [t for t, signal in enumerate(signals) if signal == WARNING] == warnings
    assert signals.index(DRIFT) == drift


def test_a_river_detector_by_config_gives_what_its_twin_gives():
    X, y = STREAM.arrays(0)
    events = []
    for detector in ("hddm_a", "{_target_:river.drift.binary.HDDMA}"):
        learner = make_learner(
            model_config("br", "width=32", f"detector={detector}"), STREAM.schema
        )
        learner.test_then_train(X, y)
        events.append(learner.learner.events)
    assert events[0] == events[1] != []


def test_a_users_torch_backbone_learns_reproducibly():
    def backbone(n_features):
        return torch.nn.Sequential(torch.nn.Linear(n_features, 30), torch.nn.Tanh())

    X, y = Sine(n_samples=900).arrays(0)
    first, second = (
        scaled(BR(Sine.schema, engine="torch", backbone=backbone)).test_then_train(X, y)
        for _ in range(2)
    )
    assert (first == second).all() and (first == y).mean() > 0.9


@pytest.mark.parametrize("engine", ["numba", "torch"])
def test_divergence_is_reported(engine):
    with pytest.raises(Diverged, match="not finite at sample"):
        OGDOnly(STREAM.schema, lr=1e6, width=32, engine=engine).test_then_train(*STREAM.arrays(0))


def test_bad_input_never_reaches_a_kernel():
    learner = BR(Schema(2, 2), width=8)
    for X, y in [(np.zeros((1, 3)), [0]), (np.zeros((1, 2)), [2]), (np.zeros((2, 2)), [0])]:
        with pytest.raises(ValueError, match=r"features|Labels|labels"):
            learner.test_then_train(X, y)


def test_an_unknown_device_is_refused():
    with pytest.raises(UserError, match="cannot be used"):
        BR(Schema(2, 2), engine="torch", device="abacus")


@pytest.mark.parametrize(
    ("stream", "learner", "expected"),
    [(Electricity, BR, 89.5), (Electricity, RLSOnly, 85.4), (Weather, OGDOnly, 79.4)],
)
def test_accuracy_is_near_an_independent_implementation(real_data, stream, learner, expected):
    X, y = stream().arrays()
    earlier = pd.DataFrame(X).expanding()  # that implementation's scaling
    X = ((X - earlier.mean().shift()) / earlier.std(ddof=0).shift()).replace([-np.inf, np.inf], 0)
    X = X.fillna(0).clip(-5, 5).to_numpy()
    accuracy = 100 * (learner(stream.schema).test_then_train(X, y) == y).mean()
    assert accuracy == pytest.approx(expected, abs=1)

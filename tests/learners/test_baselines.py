"""Each baseline against an independent answer."""

import numpy as np
import pytest
import torch
import torch_loops
from helpers import make_learner, model_config, probabilities_of, scaled
from lightgbm import LGBMClassifier
from oracle import layer_weights
from river import linear_model, naive_bayes, optim
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge

from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.scoring import LabelStream
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.learners.adl.layer import random_layer
from brstudy.learners.adl.learner import ADL, chunk_signal, least_eigenvalues
from brstudy.learners.bels import BELS, RIDGE
from brstudy.learners.detectors import DRIFT, STABLE
from brstudy.learners.hbp import HBP
from brstudy.learners.iadm import IADM
from brstudy.learners.label_history import LabelHistory
from brstudy.learners.linear import Linear
from brstudy.learners.random_features import OLRVFL, OSELM, OLedRVFL
from brstudy.learners.refit import Refit
from brstudy.learners.river import RiverLearner
from brstudy.learners.trivial import Majority, NoChange
from brstudy.schema import Classes, Schema
from brstudy.streams.generators import RBF, SEA, Sine
from brstudy.streams.public import Electricity, Weather

STREAM = RBF(n_samples=400, n_features=4, n_classes=3, n_centroids=6)
X, y = STREAM.arrays(0)


@pytest.mark.parametrize("network", [OSELM, OLRVFL, OLedRVFL])
def test_frozen_networks_equal_batch_ridge_per_head(network):
    learner = network(STREAM.schema, depth=3, width=20, ridge=0.5)
    learner.test_then_train(X[:300], y[:300])
    inputs, outputs = X, []
    for layer in learner.layers:
        hidden = expit(inputs @ layer[:-1, :20] + layer[-1, :20])
        inputs = np.c_[hidden, X] if network is OLedRVFL else hidden
        Z = hidden if network is OSELM else np.c_[hidden, X, np.ones(len(X))]
        ridge = Ridge(alpha=0.5, fit_intercept=False).fit(Z[:300], np.eye(3)[y[:300]])
        outputs.append(ridge.predict(Z[300:]))
    expected = softmax(outputs, axis=2).mean(axis=0) if network is OLedRVFL else outputs[-1]
    assert learner.scores(X[300:]) == pytest.approx(expected, abs=1e-4)


def test_oledrvfl_is_an_ensemble_of_five_layers_by_default():
    assert len(make_learner(model_config("oledrvfl"), Schema(2, 2)).learner.heads) == 5


def test_one_layer_of_oledrvfl_is_olrvfl():
    deep, plain = (kind(STREAM.schema).test_then_train(X, y) for kind in (OLedRVFL, OLRVFL))
    assert (deep == plain).all()


def load(linear, weights, biases):
    linear.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(biases)})


def copy_network(core, layers, heads):
    for linear, parameters in zip(layers, layer_weights(core.layers), strict=True):
        load(linear, *parameters)
    for i, linear in enumerate(heads):
        load(linear, core.heads.weights[i, :, : linear.in_features].T, core.heads.biases[i, :3])


def assert_same_steps(learner, twin, n):
    assert list(learner.test_then_train(X[:n], y[:n])) == torch_loops.run(twin, X[:n], y[:n])
    for linear, (weights, _) in zip(twin.layers, layer_weights(learner.core.layers), strict=True):
        assert weights == pytest.approx(linear.weight.detach().numpy().T, abs=2e-4)


@pytest.mark.parametrize("smoothing", [0.0, 0.6])
def test_hbp_follows_autograd(smoothing):
    learner = HBP(STREAM.schema, lr=0.05, depth=3, width=70, smoothing=smoothing)
    twin = torch_loops.HBP([4, 70, 70, 70], 3, lr=0.05, smoothing=smoothing)
    copy_network(learner.core, twin.layers, twin.heads)
    assert_same_steps(learner, twin, 150)
    assert learner.core.shares == pytest.approx(twin.shares.numpy(), abs=1e-4)
    assert learner.core.shares.std() > 0.005


@pytest.mark.parametrize("trained", [True, False])
def test_iadm_follows_autograd_through_its_stages(trained):
    options = {"lr": 0.02, "penalty": 20.0, "train_attention": trained}
    learner = IADM(STREAM.schema, widths=[70, 30, 10], stage_length=40, **options)
    twin, attention = (
        torch_loops.IADM([4, 70, 30, 10], 3, stage=40, **options),
        learner.core.attention,
    )
    copy_network(learner.core, twin.layers, twin.heads)
    matrices = [attention.first[:, :50], attention.second[:, :50], attention.last[:50, None]]
    for linear, weights in zip(twin.attention, matrices, strict=True):
        load(linear, weights, np.zeros(weights.shape[1]))
    assert_same_steps(learner, twin, 150)
    assert attention.second[:, :50] == pytest.approx(
        twin.attention[1].weight.detach().numpy().T, abs=2e-4
    )


def test_iadms_depth_and_width_change_its_authors_sizes():
    def sizes(**settings):
        return list(IADM(STREAM.schema, **settings).core.layers.sizes[1:])

    assert (sizes(depth=2), sizes(width=8)) == ([1000, 500], [8] * 5)


def test_one_layer_of_iadm_without_penalty_is_a_plain_network():
    learner = IADM(STREAM.schema, widths=[30], penalty=0.0)
    twin = torch_loops.MLP([4, 30], 3, lr=0.01)
    copy_network(learner.core, twin.layers, [twin.head])
    assert_same_steps(learner, twin, 200)


def test_linear_is_rivers_logistic_regression():
    rows, labels = Sine(n_samples=500).arrays(0)
    ours = Linear(Sine.schema, lr=0.1)
    theirs = linear_model.LogisticRegression(optim.SGD(0.2), intercept_lr=0.2)
    ours.test_then_train(rows, labels)
    for x, label in zip(rows, labels, strict=True):
        theirs.learn_one(dict(enumerate(x)), bool(label))
    expected = [theirs.predict_proba_one(dict(enumerate(x)))[True] for x in rows[:50]]
    assert ours.predict_proba(rows[:50])[:, 1] == pytest.approx(expected, abs=1e-6)


def test_no_change_predicts_the_last_label():
    labels = np.array([2, 2, 1, 1, 1, 0])
    predictions = NoChange(Schema(1, 3)).test_then_train(np.zeros((6, 1)), labels)
    assert list(predictions) == [0, 2, 2, 1, 1, 1]


def test_majority_predicts_the_commonest_label_so_far():
    labels = np.array([2, 2, 1, 1, 1, 0])
    predictions = Majority(Schema(1, 3)).test_then_train(np.zeros((6, 1)), labels)
    assert list(predictions) == [0, 2, 2, 2, 1, 1]


@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize("pattern", [range(10), [0, 0, 1, 1, 2, 2], [0, 1, 1, 0, 0, 0, 1]])
def test_label_history_finds_cycles_also_when_labels_are_late(pattern, delay):
    stream = LabelStream(np.resize(list(pattern), 3000), Classes(10), recorded=True)
    trace = run_prequential(
        scaled(LabelHistory(stream.schema)), stream, 0, TrainerSettings(label_delay=delay)
    )
    assert (trace.predictions == trace.labels)[500:].all()


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"interval": 100, "window": None}, slice(300)),
        ({"interval": 100, "window": 150}, slice(150, 300)),
        ({"once": 120}, slice(120)),
    ],
)
def test_refit_is_lightgbm_on_its_window(settings, rows):
    learner, inputs = Refit(STREAM.schema, **settings), X.astype(np.float32)
    learner.test_then_train(X[:350], y[:350])
    peer = LGBMClassifier(n_estimators=60, reg_lambda=1, verbosity=-1).fit(inputs[rows], y[rows])
    assert learner.predict_proba(X[350:]) == pytest.approx(
        peer.predict_proba(inputs[350:]), abs=1e-5
    )


def test_rivers_probabilities_are_recorded_as_it_cast_them():
    twin, expected = naive_bayes.GaussianNB(), []
    for x, label in zip(X, y, strict=True):
        shares = twin.predict_proba_one(dict(enumerate(x)))
        expected.append([shares.get(c, 0) for c in range(3)])
        twin.learn_one(dict(enumerate(x)), label)
    learner = scaled(RiverLearner(STREAM.schema, classifier=naive_bayes.GaussianNB()))
    found = probabilities_of(run_prequential(learner, STREAM, 0, TrainerSettings()))
    assert found[20:] == pytest.approx(np.array(expected[20:]), abs=1e-5) and found.min() > 0


def test_each_bels_head_is_batch_ridge_on_the_rows_it_received():
    learner, received = BELS(STREAM.schema, chunk_size=40, n_enhancements=10), {}
    for start in range(0, 400, 40):
        rows, heads = slice(start, start + 40), list(learner.active)
        received = {h: received[h] for h in received if h in learner.voters + learner.pool}
        learner.test_then_train(X[rows], y[rows])
        for head in heads:
            received.setdefault(head, []).append((learner.features(X[rows]), np.eye(3)[y[rows]]))
    assert len(learner.voters) > 3
    for head in learner.voters:
        G, Y = map(np.vstack, zip(*received[head], strict=True))
        ridge = Ridge(alpha=RIDGE, fit_intercept=False, solver="svd").fit(G, Y)
        assert G @ learner.weights[head] == pytest.approx(ridge.predict(G), abs=1e-3)


@pytest.mark.parametrize(
    ("stream", "chunk_size", "scale_rows", "authors"),
    [(Electricity, 50, True, 76.16), (Weather, 10, False, 77.19), (Weather, 50, False, 76.08)],
)
def test_bels_is_within_two_points_of_its_authors(
    real_data, stream, chunk_size, scale_rows, authors
):
    rows, labels = stream().arrays()
    learner = BELS(stream.schema, chunk_size=chunk_size, scale_rows=scale_rows, n_enhancements=1)
    accuracy = 100 * (learner.test_then_train(rows, labels) == labels)[1000:].mean()
    assert accuracy == pytest.approx(authors, abs=2)


def test_adls_merge_measure_is_the_least_eigenvalue():
    a, b = np.random.default_rng(0).normal(size=(2, 50, 3))
    expected = [np.linalg.eigvalsh(np.cov(a[:, c], (a + b)[:, c], ddof=0))[0] for c in range(3)]
    assert least_eigenvalues(a, a + b) == pytest.approx(expected)


def test_adls_step_follows_autograd():
    layer = random_layer(4, 3, np.random.default_rng(0))
    units = torch.tensor(layer.units, requires_grad=True)
    logits = torch.sigmoid(units[:, :4] @ torch.tensor(X[0]) + units[:, 4]) @ units[:, 5:]
    torch.nn.functional.cross_entropy(logits, torch.tensor(y[0])).backward()
    layer.sgd_step(X[0], y[0], 0.1)
    assert layer.units == pytest.approx((units - 0.1 * units.grad).detach().numpy())


def test_adl_alarms_when_its_bits_fall():
    falling = np.arange(500) < 250
    assert (chunk_signal(falling), chunk_signal(~falling)) == (DRIFT, STABLE)


def test_adl_grows_and_trains_only_the_winning_layer():
    rows, labels = Sine(n_samples=3500, concept_length=3250).arrays(0)
    learner = scaled(ADL(Sine.schema, lr=0.2))
    learner.test_then_train(rows[:3000], labels[:3000])
    before = learner.learner.layers[0].units.copy()
    learner.test_then_train(rows[3000:], labels[3000:])
    assert len(before) > 2
    assert [event[:2] for event in learner.learner.events] == [(3499, "drift")]
    assert len(learner.learner.layers) == 2
    assert (learner.learner.layers[0].units == before).all()


def test_adl_learns_sea():
    rows, labels = SEA(n_samples=20_000).arrays(0)
    assert (scaled(ADL(SEA.schema)).test_then_train(rows, labels) == labels).mean() > 0.92

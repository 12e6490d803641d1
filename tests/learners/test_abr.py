from types import SimpleNamespace

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.learners.abr import ABR
from brstudy.learners.abr.class_experts import EXPERTS
from brstudy.learners.abr.experts import SPANS, empty_neighbours
from brstudy.learners.abr.pool import new_pool
from brstudy.learners.abr.stack import EPSILON, new_stack
from brstudy.learners.abr.trees.grower import new_grower
from brstudy.learners.br import BR, OGDOnly, RLSOnly
from brstudy.learners.steps import Steps
from brstudy.schema import Classes, Schema
from brstudy.streams.generators import LED, RBF, SEA, Agrawal, Hyperplane

X, y = Hyperplane(n_samples=4000, n_features=4).arrays(0)


def test_the_memories_are_distance_weighted_nearest_neighbours():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(4520, 3)).astype(np.float32), rng.integers(4, size=4520)
    memory, votes = empty_neighbours(3, Classes(4)), np.zeros((2, 4))
    for point, label in zip(points[:4500], labels, strict=False):
        memory.remember(point, label)
    for query in points[4500:]:
        memory.vote_by_span(query, votes)
        for span, vote in zip(SPANS, votes, strict=True):
            window = slice(4500 - span, 4500)
            peer = KNeighborsClassifier(5, weights="distance").fit(points[window], labels[window])
            assert vote == pytest.approx(peer.predict_proba([query])[0], abs=2e-3)


def abr(rows, n_classes=2, **settings):
    return Pipeline.of(ABR, Schema(rows.shape[1], n_classes), **settings)


@pytest.fixture(scope="module")
def stacked():
    """Two experts' votes, and what a stack made of them."""
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 2, 1)) * [0, 1]
    labels = (rng.random(20_000) < expit(logits[:, 0, 1] + 0.5 * logits[:, 1, 1])).astype(int)
    memos, scores = np.zeros((20_000, 4, 2), np.float32), np.zeros((20_000, 2))
    memos[:, :2] = votes = softmax(logits, axis=2)
    new_stack(np.ones(2, bool), 2, 1.0).weigh_steps(Steps.prompt(labels), memos, scores)
    return SimpleNamespace(votes=votes, labels=labels, memos=memos, scores=scores)


def test_the_slow_regression_nears_the_batch_fit(stacked):
    votes = stacked.votes
    inputs = np.diff(np.hstack([votes, np.log(votes + EPSILON)]), axis=2)[..., 0]
    batch = LogisticRegression(fit_intercept=False).fit(inputs, stacked.labels)
    expected = batch.predict_proba(inputs[-2000:])
    assert np.abs(stacked.memos[-2000:, 2] - expected).mean() < 0.015


def test_the_mix_nears_its_best_member(stacked):
    best = min(log_loss(stacked.labels, stacked.memos[:, member, 1]) for member in range(4))
    assert log_loss(stacked.labels, stacked.scores[:, 1]) < best + 0.002


@pytest.fixture(scope="module")
def grown():
    """A tree of four leaves on 500 rows."""
    rng = np.random.default_rng(0)
    bins = rng.integers(256, size=(500, 3))
    gradients = (bins[:, 1] > 77) - 0.5 + rng.normal(0, 0.3, 500)
    grower, tree = new_grower(500, 3, 4), np.zeros((3, 4), np.int32)
    grower.features[:], grower.bins[:] = range(3), bins
    grower.statistics[:, 0], grower.statistics[:, 6:] = gradients, 1
    assert grower.grow(500, 1, 5, 4, tree, np.zeros(3)) == 4
    return SimpleNamespace(bins=bins, gradients=gradients, grower=grower, tree=tree)


def test_a_trees_first_split_is_the_best_one(grown):
    peer = DecisionTreeRegressor(max_depth=1).fit(grown.bins, grown.gradients).tree_
    column = grown.bins[:, peer.feature[0]]
    assert grown.tree[0, 0] == peer.feature[0]
    assert ((column <= grown.tree[0, 1]) == (column <= peer.threshold[0])).all()


def test_each_row_is_in_one_leaf(grown):
    grower = grown.grower
    leaves = [grower.order[a:b] for a, b in zip(grower.starts, grower.stops, strict=True)]
    assert sorted(np.concatenate(leaves)) == list(range(500))


@pytest.fixture(scope="module")
def forest_alone():
    """ABR with one forest as its only expert, after the first 3,000 of these rows and labels."""
    rows = Agrawal(4000, 4000).arrays(0)[0]
    labels = Agrawal().rules(rows)[1].astype(int)
    learner = abr(rows, history=False, without=[e for e in EXPERTS if e != "long_trees"])
    learner.test_then_train(rows[:3000], labels[:3000])
    return learner, rows, labels


def test_a_forests_margins_stay_the_sums_of_its_leaves(forest_alone):
    forest = forest_alone[0].learner.forests[1]
    leaves = forest.values[np.arange(len(forest.values))[:, None], forest.leaves[:, :3000]]
    assert forest.margins[:3000] == pytest.approx(leaves.sum(axis=0), abs=1e-3)


def test_a_forest_rivals_lightgbm(forest_alone):
    learner, rows, labels = forest_alone
    peer = LGBMClassifier(verbosity=-1).fit(rows[:3000], labels[:3000])
    accuracy = (learner.predict(rows[3000:]) == labels[3000:]).mean()
    assert accuracy > peer.score(rows[3000:], labels[3000:]) - 0.015


def stuck(value):
    return np.vstack([X[:1000], np.full((30_000, 4), value), X[1000:]]), np.r_[
        y[:1000], [0] * 30_000, y[1000:]
    ]


def outlier(row):
    rows = X.copy()
    rows[row, 1] = 1e12
    return rows, y


HAZARDS = {
    "all zero": stuck(0.0),
    "constant": stuck(7.0),
    "growing feature": (np.c_[X, np.arange(len(y)) ** 2], y),
    "huge units": (X * 1e15 + 1e18, y),
    "wide noise": (np.c_[np.tile(X, 50), np.random.default_rng(0).normal(size=(len(y), 100))], y),
    **{f"outlier in row {row}": outlier(row) for row in (0, 1, 9, 2000)},
}


@pytest.mark.parametrize("hazard", HAZARDS)
def test_it_stays_finite_and_accurate(hazard):
    rows, labels = HAZARDS[hazard]
    learner = abr(rows)
    assert (learner.test_then_train(rows, labels) == labels)[-1500:].mean() > 0.93
    assert np.isfinite(learner.predict_proba(rows[-5:])).all()


@pytest.mark.parametrize("stream", [LED(6000, 2000), RBF(6000, 2000)])
def test_it_beats_br_and_both_halves(stream):
    rows, labels = stream.arrays(7)
    own, *others = (
        (Pipeline.of(kind, stream.schema).test_then_train(rows, labels) == labels).mean()
        for kind in (ABR, BR, RLSOnly, OGDOnly)
    )
    assert own > max(others)


def test_with_late_labels_it_stops_trusting_the_last_one():
    stream, accuracies = SEA(n_samples=6000, run_length=10, label_noise=0.02), []
    for history in (True, False):
        learner = Pipeline.of(ABR, stream.schema, history=history)
        trace = run_prequential(learner, stream, 0, TrainerSettings(label_delay=200))
        accuracies.append((trace.predictions == trace.labels)[1000:].mean())
    assert accuracies[0] > max(accuracies[1] - 0.003, 0.93)


def test_it_stays_level_with_no_change_on_many_classes_in_runs():
    rng = np.random.default_rng(5)
    labels = np.repeat(rng.integers(40, size=4000), rng.geometric(0.1, 4000))[:4000]
    noise, no_change = rng.normal(size=(4000, 8)), (labels[1:] == labels[:-1]).mean()
    assert (abr(noise, 40).test_then_train(noise, labels) == labels).mean() > no_change - 0.005


@pytest.mark.parametrize("telltale", ["the last label", "the last row"])
def test_without_history_no_expert_sees_the_past(telltale):
    noise = np.random.default_rng(0).normal(size=(3000, 2))
    labels = np.arange(3000) % 2
    if telltale == "the last row":
        labels = np.roll(noise[:, 0] > 0, 1).astype(int)
    seeing, blind = (
        (abr(noise, history=history).test_then_train(noise, labels) == labels)[1000:].mean()
        for history in (True, False)
    )
    assert seeing > 0.9 and blind < 0.6


def test_its_probabilities_near_the_true_ones():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(8000, 3))
    truth = expit(rows[:, 0] + rows[:, 1] * (rows[:, 2] > 0))
    learner = abr(rows)
    learner.test_then_train(rows[:7000], (rng.random(7000) < truth[:7000]).astype(int))
    assert np.abs(learner.predict_proba(rows[7000:])[:, 1] - truth[7000:]).mean() < 0.06


def test_votes_that_were_given_before_any_label_teach_the_stack_nothing():
    memos = np.zeros((500, 4, 2), np.float32)
    memos[:, :2] = [[0.9, 0.1], [0.5, 0.5]]
    stack, slots = new_stack(np.ones(2, bool), 2, 1.0), np.arange(500)
    before = stack.mix.copy()
    all_late = Steps.mixed(slots, slots, np.zeros(500, np.int64), np.full(500, 500))
    stack.weigh_steps(all_late, memos, np.zeros((500, 2)))
    assert np.array_equal(stack.mix, before)


def test_the_pool_is_adagrad_on_weights_that_the_classes_share():
    rng = np.random.default_rng(0)
    forecasts, labels = rng.dirichlet(np.ones(5), (200, 2)), rng.integers(5, size=200)
    pool = new_pool(Schema(10, 5, share_starts=(0,), log_odds_starts=(5,)))
    weights, squares = np.array([0, 0.5, 0, 0.5]), np.ones(4)
    for (first, second), label in zip(forecasts, labels, strict=True):
        inputs = np.c_[first, np.log(first + 0.002), second, np.log(second + 0.002)]
        expected = softmax(inputs @ weights)
        pool.pool_forecasts(np.r_[first, logit(second)])
        assert pool.scores == pytest.approx(expected)
        pool.adagrad_step(label)
        gradient = expected @ inputs - inputs[label]
        squares += gradient**2
        weights -= 0.1 * gradient / np.sqrt(squares)

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.neighbors import KNeighborsClassifier

from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.protocol import Protocol
from brstudy.features.scaling import Scaled
from brstudy.learners.abr import ABR
from brstudy.learners.abr.experts import SPANS, empty_neighbours
from brstudy.learners.abr.panel import EXPERTS
from brstudy.learners.br import BR, OGDOnly, RLSOnly
from brstudy.learners.templates.block import nearest_distributions
from brstudy.schema import Schema
from brstudy.streams.generators import LED, RBF, SEA, Hyperplane

X, y = Hyperplane(n_samples=4000, n_features=4).arrays(0)


def test_the_memories_are_distance_weighted_nearest_neighbours():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(4520, 3)).astype(np.float32), rng.integers(4, size=4520)
    memory, votes = empty_neighbours(3), np.zeros((2, 4))
    for point, label in zip(points[:4500], labels, strict=False):
        memory.remember(point, label)
    for query in points[4500:]:
        memory.vote_by_span(query, votes)
        for span, vote in zip(SPANS, votes, strict=True):
            window = slice(4500 - span, 4500)
            peer = KNeighborsClassifier(5, weights="distance").fit(points[window], labels[window])
            assert vote == pytest.approx(peer.predict_proba([query])[0], abs=2e-3)


def test_the_stack_is_logistic_regression_on_the_votes():
    learner, weights = ABR(Schema(4, 2), width=16), np.full(len(EXPERTS), 5 / len(EXPERTS))
    for t in range(200):
        shares, votes = learner.predict_proba(X[t : t + 1])[0], learner.core.panel.votes.copy()
        assert shares == pytest.approx(softmax(weights @ votes))
        outputs = np.array([fit.rls.scores for fit in learner.core.panel.fits])
        assert votes[:3] == pytest.approx(nearest_distributions(outputs))
        weights -= 0.1 * votes @ (shares - np.eye(2)[y[t]])
        learner.test_then_train(X[t : t + 1], y[t : t + 1])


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
    learner = Scaled(ABR(Schema(rows.shape[1], 2)))
    assert (learner.test_then_train(rows, labels) == labels)[-1500:].mean() > 0.93
    assert np.isfinite(learner.predict_proba(rows[-5:])).all()


@pytest.mark.parametrize("stream", [LED(6000, 2000), RBF(6000, 2000)])
def test_it_beats_br_and_both_halves(stream):
    rows, labels = stream.arrays(7)
    abr, *others = (
        (Scaled(kind(stream.schema)).test_then_train(rows, labels) == labels).mean()
        for kind in (ABR, BR, RLSOnly, OGDOnly)
    )
    assert abr > max(others)


def test_with_late_labels_it_stops_trusting_the_last_one():
    stream, weights = SEA(n_samples=6000, run_length=10, label_noise=0.02), []
    for delay in (0, 200):
        learner = Scaled(ABR(replace(stream.schema, label_delay=delay)))
        trace = run_prequential(learner, stream, 0, Protocol(label_delay=delay))
        weights.append(learner.learner.core.weights[EXPERTS.index("last_label")])
    assert weights[1] < weights[0] / 2
    assert (trace.predictions == trace.labels)[1000:].mean() > 0.93


def test_only_the_last_label_keeps_it_level_with_no_change_on_many_classes_in_runs():
    rng = np.random.default_rng(5)
    labels = np.repeat(rng.integers(40, size=4000), rng.geometric(0.1, 4000))[:4000]
    noise, no_change = rng.normal(size=(4000, 8)), (labels[1:] == labels[:-1]).mean()
    whole, without = (
        (ABR(Schema(8, 40), without=silent).test_then_train(noise, labels) == labels).mean()
        for silent in ([], ["last_label"])
    )
    assert without < no_change - 0.005 < whole

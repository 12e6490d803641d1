"""What every learner must do."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from learner_cases import LEARNERS, STREAM, X, fresh, reference, y

from brstudy.learners.base import Learner

pytestmark = pytest.mark.parametrize("name", LEARNERS)


def test_same_seed_same_result_and_inputs_untouched(name):
    rows, labels = X.copy(), y.copy()
    assert (fresh(name).test_then_train(rows, labels) == reference(name)[0]).all()
    assert np.array_equal(rows, X, equal_nan=True) and (labels == y).all()


def test_it_learns(name):
    accuracy = (reference(name)[0] == y)[150:250].mean()
    assert accuracy > (0.25 if name in ("no_change", "majority") else 0.6)


@pytest.mark.parametrize("row", [0, 139, 330])
def test_a_label_and_later_rows_change_no_prediction_up_to_it(name, row):
    rows, labels = X.copy(), y.copy()
    labels[row:] = (labels[row:] + 1) % 3
    rows[row + 1 :] = 50 - 9 * rows[row + 1 :]
    predictions = fresh(name).test_then_train(rows, labels)
    assert (predictions[: row + 1] == reference(name)[0][: row + 1]).all()


@settings(max_examples=4)
@given(cuts=st.lists(st.integers(0, len(y)), min_size=1, max_size=30))
def test_block_size_does_not_matter(name, cuts):
    learner, blocks = fresh(name), np.split(np.arange(len(y)), sorted(cuts))
    predictions = np.concatenate([learner.test_then_train(X[rows], y[rows]) for rows in blocks])
    assert (predictions == reference(name)[0]).all()
    assert learner.events == reference(name)[1]


def test_pickling_midway_changes_nothing(name):
    learner = fresh(name)
    first = learner.test_then_train(X[:277], y[:277])
    learner = pickle.loads(pickle.dumps(learner))
    assert [*first, *learner.test_then_train(X[277:], y[277:])] == list(reference(name)[0])
    assert learner.events == reference(name)[1]


def test_predict_changes_nothing_and_agrees_with_the_next_step(name):
    learner = fresh(name)
    for start in range(0, len(y), 100):
        rows = slice(start, start + 100)
        foreseen, shares = learner.predict(X[rows]), learner.predict_proba(X[rows])
        assert np.allclose(shares.sum(axis=1), 1) and shares.min() >= 0
        assert np.allclose(shares[np.arange(100), foreseen], shares.max(axis=1))
        assert foreseen[0] == reference(name)[0][start]
        assert (learner.test_then_train(X[rows], y[rows]) == reference(name)[0][rows]).all()


def test_predicting_ahead_equals_the_plain_loop(name):
    fast = fresh(name).test_ahead_then_train(X[:300], y[:300], X[7:307])
    assert (fast == Learner.test_ahead_then_train(fresh(name), X[:300], y[:300], X[7:307])).all()


def test_a_late_label_is_not_used_early(name):
    schema, labels = replace(STREAM.schema, label_delay=7), y.copy()
    labels[200:] = (labels[200:] + 1) % 3
    true, changed = (
        fresh(name, schema=schema).test_ahead_then_train(X[:300], each[:300], X[7:307])
        for each in (y, labels)
    )
    assert (true[:201] == changed[:201]).all()

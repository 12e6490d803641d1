"""What every learner must do."""

import pickle
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import make_learner
from hypothesis import given, settings
from hypothesis import strategies as st
from learner_cases import BLIND, LEARNERS, X, config, fresh, reference, y

from brstudy.learners.steps import Steps
from brstudy.schema import Rows, Schema

pytestmark = pytest.mark.parametrize("name", LEARNERS)


@cache
def second_run(name):
    """Return the predictions of another run, and the rows and labels that it was given."""
    rows, labels = X.copy(), y.copy()
    return fresh(name).test_then_train(rows, labels), rows, labels


def test_the_same_seed_gives_the_same_result(name):
    assert (second_run(name)[0] == reference(name)[0]).all()


def test_its_inputs_stay_untouched(name):
    _, rows, labels = second_run(name)
    assert np.array_equal(rows, X, equal_nan=True) and (labels == y).all()


def test_it_learns(name):
    accuracy = (reference(name)[0] == y)[150:250].mean()
    assert accuracy > (0.25 if name in BLIND else 0.6)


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
    assert learner.take_events() == reference(name)[1]


def test_pickling_midway_changes_nothing(name):
    learner = fresh(name)
    first = learner.test_then_train(X[:277], y[:277])
    learner = pickle.loads(pickle.dumps(learner))
    assert [*first, *learner.test_then_train(X[277:], y[277:])] == list(reference(name)[0])
    assert learner.take_events() == reference(name)[1]


@cache
def previewed_blocks(name):
    """Return the blocks of a run that calls `predict` and `predict_proba` before it learns each."""
    learner = fresh(name)
    blocks = []
    for start in range(0, len(y), 100):
        rows = slice(start, start + 100)
        block = SimpleNamespace(expected=reference(name)[0][rows])
        block.foreseen = learner.predict(X[rows])
        block.shares = learner.predict_proba(X[rows])
        block.predictions = learner.test_then_train(X[rows], y[rows])
        blocks.append(block)
    return blocks


def test_predicting_changes_nothing(name):
    for block in previewed_blocks(name):
        assert (block.predictions == block.expected).all()


def test_predict_agrees_with_the_next_step(name):
    for block in previewed_blocks(name):
        assert block.foreseen[0] == block.expected[0]


def test_its_probabilities_are_a_distribution_that_peaks_at_the_prediction(name):
    for block in previewed_blocks(name):
        shares = block.shares
        assert np.allclose(shares.sum(axis=1), 1) and shares.astype(np.float32).min() > 0
        assert np.allclose(shares[np.arange(100), block.foreseen], shares.max(axis=1))


def late_steps(labels):
    """Each label comes up to 30 rows after its own, or never; some come at once."""
    rng = np.random.default_rng(1)
    after = np.arange(len(labels)) + rng.choice([1, 1, 2, 9, 30, 999], len(labels))
    told = np.argsort(after, kind="stable")[: np.count_nonzero(after <= len(labels))]
    return Steps.mixed(np.arange(len(labels)), told, labels[told], after[told])


@cache
def late_reference(name):
    return fresh(name, "history").run(late_steps(y), Rows.plain(X))


def test_late_labels_in_one_call_equal_one_step_at_a_time(name):
    learner, steps, found = fresh(name, "history"), late_steps(y), []
    for row, label in zip(steps.asks, steps.tells, strict=True):
        if row >= 0:
            predicted = learner.run(
                Steps.asking(steps.ask_slots[[row]], learner.schema.target), Rows.plain(X[[row]])
            )
            found.append(predicted.outputs[0])
        if label >= 0:
            one = Steps.telling(steps.tell_slots[[label]], steps.labels[[label]])
            learner.run(one, Rows.plain(X[:0]))
    assert np.array_equal(found, late_reference(name).outputs)


@pytest.mark.parametrize("row", [0, 139, 330])
def test_nothing_that_comes_later_changes_a_probability_under_history(name, row):
    rows, labels, steps = X.copy(), (y + 1) % 3, late_steps(y)
    arrived = steps.tell_slots[: steps.labels_before()[row]]
    labels[arrived] = y[arrived]
    rows[row + 1 :] = 50 - 9 * rows[row + 1 :]
    found = fresh(name, "history").run(late_steps(labels), Rows.plain(rows)).outputs
    expected = late_reference(name).outputs
    assert np.array_equal(found[: row + 1], expected[: row + 1])
    assert not np.array_equal(found, expected)


def test_one_absurd_cell_costs_next_to_nothing(name):
    if name.startswith("river_"):
        pytest.skip("River's trees get the raw values, and must score as they do in River")
    rng = np.random.default_rng(0)
    rows = rng.normal([20, 0.5], [3, 0.3], (1500, 2))
    labels, spiked = (rows[:, 0] > 20).astype(int), rows.copy()
    spiked[100, 0] = 65535
    clean, spoilt = (
        (make_learner(config(name), Schema(2, 2)).test_then_train(each, labels) == labels).mean()
        for each in (rows, spiked)
    )
    assert spoilt > clean - 0.01

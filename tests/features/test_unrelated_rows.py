"""An answer depends on no later row, no unknown label, and no other row of its own time.

The table has an entity, seasons, text and late labels, so that every block of features is on.
"""

import copy

import numpy as np
import pandas as pd
import pytest
from helpers import (
    make_learner,
    online_model,
    panel_frame,
    probabilities_of,
    same_state,
    texts_and_labels,
)
from learner_cases import config
from replay import requests_in_time_order

import brstudy
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.held_rows import MOST_ROWS
from brstudy.features.maker import FeatureMaker
from brstudy.features.settings import FeatureSettings
from brstudy.learners.steps import Steps

RNG = np.random.default_rng(0)
FRAME = panel_frame(100, 6).assign(note=texts_and_labels(600)[0])
FRAME["known"] = FRAME["time"] + pd.to_timedelta(RNG.integers(0, 30, 600), "h")
FRAME.loc[RNG.random(600) < 0.05, "reading"] = np.nan
STREAM = brstudy.from_frame(FRAME, "state", label_time="known")
LEARNT, LATER = FRAME[:480], FRAME[480:]
ALL_AT_ONCE = LATER.assign(time=LATER["time"].iloc[0])  # so each machine comes many times


def features_of(rows, labels):
    """Return the features of each row, and how many labels had come by then."""
    after = np.searchsorted(FRAME["time"], FRAME["known"], side="right")
    told = np.argsort(after, kind="stable")
    steps = Steps.mixed(np.arange(600), told, labels[told], after[told])
    maker = FeatureMaker(STREAM.schema, FeatureSettings("history"))
    assert all(block.width for block in maker.blocks)
    waiting = maker.new_waiting_rows(STREAM.schema, np.zeros(0))
    waiting.reserve(600)
    return maker.make(steps, rows, True, waiting)[0], after


@pytest.mark.parametrize("row", [6, 200, 433])
def test_no_later_row_and_no_unknown_label_changes_a_feature(row):
    rows, labels, _ = next(STREAM.batches(0))
    expected, after = features_of(rows, labels)
    others = rows.take(np.r_[: row + 1, 599:row:-1])._replace(times=rows.times)
    others.features[row + 1 :, 0] *= -7
    found, _ = features_of(others, np.where(after <= row, labels, 1 - labels))
    assert np.array_equal(found[: row + 1], expected[: row + 1])
    assert not np.array_equal(found, expected)


@pytest.fixture(scope="module", params=[("abr", "none"), ("br", "history"), ("linear", "none")])
def learner(request):
    return request.param


@pytest.fixture(scope="module")
def trained(learner):
    name, features = learner
    model = online_model(config(name), STREAM, features=features)
    model.learn(LEARNT, LEARNT["state"])
    return model


@pytest.fixture
def model(trained):
    return copy.deepcopy(trained)


def answers(model, calls):
    """Ask each frame in a call of its own, and return all answers in the order of the table."""
    found = [model.ask(rows, rows.index).set_index(rows.index) for rows in calls]
    return pd.concat(found).sort_index()


@pytest.mark.parametrize("rows", [LATER, ALL_AT_ONCE], ids=["many times", "one time"])
@pytest.mark.parametrize("size", [1, 7, 120])
def test_rows_of_one_time_get_the_same_answers_in_any_order_and_calls(trained, model, rows, size):
    shuffled = rows.sample(frac=1, random_state=0).sort_values("time", kind="stable")
    calls = [shuffled[start : start + size] for start in range(0, len(rows), size)]
    assert answers(model, calls).equals(answers(copy.deepcopy(trained), [rows]))


def test_the_order_of_very_many_rows_leaves_no_mark_on_the_next_time(trained, model):
    many = ALL_AT_ONCE.sample(3 * MOST_ROWS, replace=True, random_state=0)
    many = many.assign(reading=RNG.normal(50, 30, len(many)))
    other = copy.deepcopy(trained)
    model.ask(many, range(len(many)))
    other.ask(many[::-1], range(len(many)))
    assert model.predict_proba(LATER).equals(other.predict_proba(LATER))


def test_predicting_gives_what_asking_will(model):
    for start in range(0, len(LATER), 3):
        rows = LATER[start : start + 3]
        assert model.predict_proba(rows).equals(model.ask(rows, rows.index))


def test_predicting_a_later_time_changes_nothing(model):
    model.ask(LATER[:3], range(3))
    before = copy.deepcopy(model)
    model.predict_proba(LATER)
    assert same_state(model, before)


def test_a_replay_gives_the_studys_probabilities_across_a_save_and_a_load(learner, tmp_path):
    name, features = learner
    pipeline = make_learner(config(name), STREAM.schema, features=features)
    expected = probabilities_of(run_prequential(pipeline, STREAM, 0, TrainerSettings()))

    model, found = online_model(config(name), STREAM, features=features), []
    frame = FRAME.astype({"time": str})
    for kind, body in requests_in_time_order(frame, "time", "known", "state"):
        if kind == "tell":
            model.tell(**body)
            continue
        for row, key in zip(*body.values(), strict=True):
            if key == 333:  # amid the rows of one time
                model.save(tmp_path)
                model = brstudy.load_model(tmp_path)
            found.append(model.ask(row, key).to_numpy())
    assert np.array_equal(np.vstack(found), expected)


def test_a_model_with_every_block_learns_a_new_class():
    model = online_model(config("abr"), STREAM)
    model.learn(LEARNT, LEARNT["state"])
    model.ask(LATER, LATER.index)
    model.tell(LATER.index, ["broken"] * len(LATER), new_classes=True)
    assert model.predict(LATER[-1:]) == ["broken"]

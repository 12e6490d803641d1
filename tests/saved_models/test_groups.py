"""A saved model of a file whose rows came in groups, and had no dates."""

import copy

import numpy as np
import pandas as pd
import pytest
from helpers import online_model, same_state
from learner_cases import config

from brstudy import from_frame, load_model
from brstudy.cli import main
from brstudy.errors import UserError
from brstudy.streams.files.stream import FileStream

WEEKS, SHOPS = np.divmod(np.arange(600), 10)
_RNG = np.random.default_rng(0)
SALES = _RNG.normal(size=60)[WEEKS] + 0.05 * _RNG.normal(size=600)  # a week's shops share a shock
FRAME = pd.DataFrame({"shop": [f"s{n}" for n in SHOPS], "price": _RNG.normal(size=600)})
PERIODS = {"words": [f"week no {n}" for n in WEEKS], "again": WEEKS % 26, "count": WEEKS}


def asked_week_by_week(model, frame, labels):
    model = copy.deepcopy(model)
    for _, week in frame.groupby(WEEKS):
        model.ask(week, week.index)
        model.tell(week.index, labels[week.index])
    return model


@pytest.mark.parametrize("kind", PERIODS)
@pytest.mark.parametrize("labels", [SALES, np.where(SALES > 0, "up", "down")], ids=["", "classes"])
def test_learn_keeps_a_groups_labels_from_its_other_rows(here, kind, labels):
    frame = FRAME.assign(week=PERIODS[kind])
    stream = from_frame(frame.assign(y=labels), "y")
    online_model(config("linear"), stream, features="history").save("model")
    model = load_model("model")
    expected = asked_week_by_week(model, frame, labels)
    model.learn(frame, labels)
    assert list(model.predict(frame[:10])) == list(expected.predict(frame[:10]))

    before = copy.deepcopy(model)
    with pytest.raises(UserError, match="lack the column 'week'"):
        model.learn(frame.drop(columns="week"), labels)
    assert same_state(model, before)


def test_one_call_is_one_group_if_each_file_was(here):
    (here / "weeks").mkdir()
    for number, week in FRAME.assign(y=SALES).groupby(WEEKS):
        week.to_csv(f"weeks/{number}.csv", index=False)
    model = online_model(config("no_change"), FileStream("weeks", "y", entity=[]))
    model.learn(FRAME[:10], SALES[:10])
    assert model.learn(FRAME[10:20], SALES[10:20]) == pytest.approx([SALES[9]] * 10)


def test_predict_says_which_group_each_row_is_of(here):
    frame = FRAME.assign(week=PERIODS["again"])
    online_model(config("linear"), from_frame(frame.assign(y=SALES), "y")).save("model")
    frame.to_csv("new.csv", index=False)
    assert main(["predict", "model", "new.csv", "out.csv"]) == 0
    assert list(pd.read_csv("out.csv")["week"]) == list(frame["week"])

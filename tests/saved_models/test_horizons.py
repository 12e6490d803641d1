"""The intervals of rows that lie further ahead than a study's. All series are generated."""

import copy

import numpy as np
import pandas as pd
import pytest
from helpers import make_learner
from learner_cases import config

from brstudy import from_frame, load_model
from brstudy.evaluation.prequential import Prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.saved_models.model import Model, Origin
from brstudy.saved_models.online_model import OnlineModel

N_KNOWN, N_SHOPS = 300, 8


def walks(n_days=N_KNOWN + 200):
    labels = np.random.default_rng(0).normal(size=(n_days, N_SHOPS)).cumsum(axis=0)
    days = pd.date_range("2020", periods=n_days).astype(str).repeat(N_SHOPS)
    return pd.DataFrame({"day": days, "shop": [*"abcdefgh"] * n_days, "y": labels.ravel()})


def days(frame, first, stop):
    return frame[(N_KNOWN + first) * N_SHOPS : (N_KNOWN + stop) * N_SHOPS]


def run_of(frame, name="no_change", may_be_saved=True, **trainer):
    stream = from_frame(frame[: N_KNOWN * N_SHOPS], "y")
    pipeline = make_learner(config(name), stream.schema)
    run = Prequential(pipeline, stream, 0, TrainerSettings(**trainer), may_be_saved)
    run.finish(learn_all=True)
    return run


def model_of(frame, name="no_change", **trainer):
    run = run_of(frame, name, **trainer)
    return OnlineModel(Model.of_run(run, config(name), {}, Origin("study", {})))


def width(intervals):
    return (intervals["high"] - intervals["low"]).mean()


@pytest.mark.parametrize("n_days", [1, 4, 16])
def test_a_random_walks_interval_grows_with_the_root_of_the_horizon(n_days):
    frame = walks()
    intervals = model_of(frame).predict_interval(days(frame, n_days - 1, n_days))
    assert width(intervals) == pytest.approx(2 * 1.645 * np.sqrt(n_days), rel=0.25)


def test_an_interval_does_not_grow_where_the_horizon_does_not_matter():
    frame = walks()
    frame["y"] = np.random.default_rng(1).normal(size=len(frame))
    intervals = model_of(frame, "running_mean").predict_interval(days(frame, 30, 31))
    assert width(intervals) == pytest.approx(2 * 1.645, rel=0.2)


def test_a_wider_interval_does_not_pass_a_limit():
    frame = walks()
    frame["y"] = np.maximum(frame["y"], 0)
    assert model_of(frame).predict_interval(days(frame, 0, 60))["low"].min() == 0


@pytest.mark.parametrize(("name", "delay"), [("abr", "3d"), ("refit", 0)])
def test_the_trials_change_no_answer_of_the_study(name, delay):
    runs = [run_of(walks(), name, each, label_delay=delay) for each in (True, False)]
    assert np.array_equal(*(run.predictions for run in runs), equal_nan=True)
    assert np.array_equal(*(run.outputs.read(range(2400)) for run in runs), equal_nan=True)


def test_the_widening_recedes_as_later_labels_are_learnt_also_across_a_save(here):
    frame, delay = walks(), 16
    model, answers = model_of(frame), []
    for day in range(200):
        if day == 30:
            twin = copy.deepcopy(model)
            model.save("model")
            model = load_model("model")
        for each in [model, twin] if day >= 30 else [model]:
            if day >= delay:
                told = days(frame, day - delay, day - delay + 1)
                each.tell(told.index, told["y"])
            rows = days(frame, day, day + 1)
            foreseen = each.predict_interval(rows)
            assert foreseen.equals(each.ask(rows, rows.index)[["low", "high"]])
        answers.append(foreseen)
    assert model.predict_interval(rows).equals(twin.predict_interval(rows))
    assert width(pd.concat(answers[100:])) == pytest.approx(2 * 1.645 * np.sqrt(delay), rel=0.25)


@pytest.mark.parametrize("n_weeks", [46, 52, 130])
@pytest.mark.parametrize("written", [int, "Week {}".format])
def test_weeks_that_start_again_are_answered_as_if_they_were_counted_on(n_weeks, written):
    weeks = np.arange(n_weeks + 80).repeat(N_SHOPS)
    answers = []
    for numbers in (weeks + 101, weeks % 52 + 1):
        frame = walks(n_weeks + 80).drop(columns="day").assign(week=[*map(written, numbers)])
        model = model_of(frame[weeks < n_weeks], label_delay=2 * N_SHOPS)
        ahead = model.predict_interval(frame[(weeks >= n_weeks) & (weeks < n_weeks + 14)])
        learnt = frame[(weeks >= n_weeks) & (weeks < n_weeks + 70)]
        model.learn(learnt, learnt["y"])
        answers.append([ahead, model.predict_interval(frame[weeks >= n_weeks + 70])])
    for counted, restarted in zip(*answers, strict=True):
        assert restarted.to_numpy() == pytest.approx(counted.to_numpy(), abs=0.15 * width(counted))
        assert width(restarted[-N_SHOPS:]) > 1.3 * width(restarted[:N_SHOPS])

"""A saved model of a quantity."""

import copy
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
from helpers import make_learner, online_model, probabilities_of, sales_frame, same_state
from learner_cases import STREAM, config
from replay import requests_in_time_order

import brstudy
from brstudy import from_frame, load_model
from brstudy.errors import UserError
from brstudy.evaluation.prequential import Prequential, run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.saved_models.model import Model, Origin
from brstudy.saved_models.online_model import OnlineModel

FRAME = sales_frame()


@pytest.fixture(scope="module")
def stream():
    return brstudy.from_frame(FRAME, "sales", label_time="counted", entity="shop")


@pytest.fixture
def model(stream):
    """Three rows wait, under the ids 0 to 2."""
    model = online_model(config("linear"), stream, features="history")
    model.learn(FRAME[:90], FRAME["sales"][:90])
    model.ask(FRAME[90:93], range(3))
    return model


@pytest.mark.parametrize("name", ["linear", "br", "no_change"])
def test_a_replay_gives_the_studys_answers_across_a_save_and_a_load(name, stream, tmp_path):
    pipeline = make_learner(config(name), stream.schema, features="history")
    trace = run_prequential(pipeline, stream, 0, TrainerSettings())
    expected = np.column_stack([trace.predictions, probabilities_of(trace)])

    model, answers = online_model(config(name), stream, features="history"), []
    for number, (kind, body) in enumerate(requests_in_time_order(FRAME, "day", "counted", "sales")):
        if number == 61:
            model.save(tmp_path)
            model = brstudy.load_model(tmp_path)
            assert model.n_waiting == 6
        if kind == "ask":
            answers.append(model.ask(**body)[["prediction", "low", "high"]])
        else:
            model.tell(**body)
    assert np.array_equal(np.vstack(answers)[trace.first_scored :], expected[trace.first_scored :])


@pytest.mark.parametrize("rows", [FRAME[93:94], FRAME[93:96]], ids=["one", "three"])
def test_predicting_gives_what_asking_and_learning_then_do(model, rows):
    predictions, intervals = model.predict(rows), model.predict_interval(rows)
    asked = copy.deepcopy(model).ask(rows, rows.index)
    assert intervals.equals(asked[["low", "high"]])
    assert list(predictions) == list(asked["prediction"]) == list(model.learn(rows, rows["sales"]))


@pytest.mark.parametrize("label", [None, "", "many", np.nan, np.inf, True, np.True_, -1e101, [1]])
def test_a_label_that_is_no_number_is_refused_and_changes_nothing(model, label):
    before = copy.deepcopy(model)
    with pytest.raises(UserError, match="The label '"):
        model.tell([0, 1], [20, label])
    assert same_state(model, before)


def test_a_label_is_read_as_the_files_column_reads_it(stream):
    encoder = stream.encoder()
    column = replace(encoder.target, decimal=",", unit="kg", gaps=["-1"])
    read = replace(encoder, target=column).encode_labels
    assert read(["1.200,5", "3,5 kg", 7, np.float64(0.1)])[0].tolist() == [1200.5, 3.5, 7, 0.1]
    with pytest.raises(UserError, match="is a gap"):
        read([-1])


def test_a_call_for_the_other_kind_of_target_says_so(model):
    with pytest.raises(UserError, match="a quantity, so call predict_interval"):
        model.predict_proba(FRAME[:1])
    with pytest.raises(UserError, match="no classes"):
        _ = model.classes
    with pytest.raises(UserError, match="new_classes=True does not apply"):
        model.tell(0, 20, new_classes=True)
    with pytest.raises(UserError, match="classes, so call predict_proba"):
        online_model(config("linear"), STREAM).predict_interval([])


def test_mlflow_gives_its_numbers_and_intervals(model, tmp_path):
    model.save(tmp_path)
    loaded, rows = mlflow.pyfunc.load_model(tmp_path), FRAME[93:96][["day", "shop", "price"]]
    assert loaded.metadata.signature.outputs.input_types() == [mlflow.types.DataType.double]
    assert list(loaded.predict(rows)) == list(model.predict(rows))
    assert loaded.predict(rows, params={"interval": True}).equals(model.predict_interval(rows))


@pytest.mark.parametrize("delay", ["10d", 10])
def test_a_saved_model_goes_on_as_its_study_would_have_with_late_labels(here, delay):
    days = pd.date_range("2024", periods=330).astype(str)
    sales = 2.0 * np.arange(330) + np.random.default_rng(0).normal(0, 3, 330)
    frame = pd.DataFrame({"day": days, "sales": sales})
    stream, trainer = from_frame(frame, "sales"), TrainerSettings(label_delay=delay)
    whole, head = (
        Prequential(make_learner(config("abr"), stream.schema), stream, 0, each)
        for each in (trainer, replace(trainer, max_samples=300))
    )
    expected = whole.finish().predictions[300:]
    head.finish(learn_all=True)
    OnlineModel(Model.of_run(head, config("abr"), {}, Origin("study", {}))).save("model")

    model = load_model("model")
    foreseen = model.predict(frame[300:][::-1])[::-1]
    answers = list(model.ask(frame[300:305], range(300, 305))["prediction"])
    model.save("model")
    model = load_model("model")
    for n in range(305, 330):
        if n == 310:
            assert model.predict(frame[n : n + 1]) == expected[10]
        answers.append(model.ask(frame[n : n + 1], n)["prediction"][0])
        if n >= 310:
            model.tell(n - 10, sales[n - 10])
    assert answers == list(expected) and foreseen[0] == expected[0]
    assert np.abs(foreseen - sales[300:])[:10].max() < 15
    assert model._model.n_learnt == 320

"""The service of a quantity, within this process."""

import shlex
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import online_model, sales_frame, same_state
from learner_cases import config
from replay import replay_in_process, requests_in_time_order
from services import client_of, new_folder, recent_of, scoreboard_of

import brstudy
from brstudy.config.definition import define
from brstudy.saved_models.online_model import OnlineModel
from brstudy.schema import Quantity, Schema
from brstudy.server.export import export
from brstudy.server.service import Service
from brstudy.streams.generators import Friedman
from brstudy.support.building import build

FRAME = sales_frame(120)
LATER = FRAME[180:].reset_index(drop=True)
BODIES = list(requests_in_time_order(LATER, "day", "counted", "sales"))


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A service that has answered `BODIES`, and was started anew midway without being closed."""
    stream = brstudy.from_frame(FRAME, "sales", label_time="counted", entity="shop")
    twin = online_model(config("linear"), stream, features="history")
    twin.learn(FRAME[:180], FRAME["sales"][:180])
    folder = new_folder(tmp_path_factory.mktemp("served"), twin)
    expected = pd.DataFrame(replay_in_process(twin, BODIES))
    with client_of(Service(folder)) as client:
        responses = [client.post(kind, json=body).json() for kind, body in BODIES[:61]]
    with client_of(service := Service(folder)) as client:
        responses += [client.post(kind, json=body).json() for kind, body in BODIES[61:]]
        yield SimpleNamespace(
            service=service, client=client, responses=responses, twin=twin, expected=expected
        )


def test_it_answers_and_ends_as_an_undisturbed_model(served):
    asks = [each for each in served.responses if "n_new" not in each]
    answers = pd.concat(
        pd.DataFrame(each["intervals"]).assign(prediction=each["labels"]) for each in asks
    )
    assert np.array_equal(answers[["prediction", "low", "high"]], served.expected)
    assert same_state(OnlineModel(served.service.model), served.twin)


def test_a_retry_gets_its_first_answer_and_another_label_is_a_conflict(served):
    assert served.client.post("ask", json=BODIES[0][1]).json() == served.responses[0]
    label = LATER["sales"][0]
    told = [
        served.client.post("tell", json={"ids": [0], "labels": [each]})
        for each in (str(label), label + 1e-9, True)
    ]
    assert [each.status_code for each in told] == [200, 409, 400]
    assert told[0].json() == {"n_new": 0}


def test_its_status_scores_all_answers(served):
    labels, (predictions, low, high) = LATER["sales"], served.expected.to_numpy().T
    beyond = np.maximum(low - labels, 0) + np.maximum(labels - high, 0)
    counts = {"n_asked": 180, "n_learnt": 180, "n_waiting": 0, "n_expired": 0, "n_drifts": 0}
    scores = {
        "interval_level": 0.9,
        "rmse": rmse(labels - predictions),
        "mae": np.abs(labels - predictions).mean(),
        "coverage": (beyond == 0).mean(),
        "interval_score": (high - low + 20 * beyond).mean(),
    }
    status = served.client.get("status").json()
    assert {name: status[name] for name in counts | scores} == pytest.approx(counts | scores)


def test_its_openapi_schema_describes_its_answers(served):
    schemas = served.client.get("openapi.json").json()["components"]["schemas"]
    assert schemas["AskResponse"]["required"] == ["labels", "intervals"]
    assert schemas["Interval"]["required"] == ["low", "high"]
    assert list(schemas["Status"]["properties"]) == list(served.client.get("status").json())


def test_recent_baselines_follow_each_shop_and_meet_the_model_on_the_same_rows(served):
    labels, by_shop = LATER["sales"], LATER.groupby("shop")["sales"]
    forecasts = {
        "rmse": served.expected["prediction"],
        "no_change_rmse": by_shop.shift(2),  # a label takes a day and a half
        "running_mean_rmse": by_shop.transform(lambda own: own.expanding().mean().shift(2)),
        "last_week_rmse": by_shop.shift(7),
    }
    first = 3 * 9  # by then, the labels of days 0 to 7 have come
    expected = {name: rmse((labels - each)[first:]) for name, each in forecasts.items()}
    recent = recent_of(served.service)
    assert {name: recent[name] for name in recent if "rmse" in name} == pytest.approx(expected)


@pytest.mark.parametrize("name", ["seen.csv", "seen.parquet"])
def test_an_export_of_a_few_whole_numbers_is_read_back_as_the_same_quantity(here, capsys, name):
    stream = Friedman(n_samples=100)
    stream.schema = Schema(10, target=Quantity(0.8))
    service = Service(new_folder(here, online_model(config("linear"), stream)))
    rows = pd.DataFrame(stream.arrays(0)[0]).add_prefix("x").to_dict("records")
    service.ask(rows, list(range(100)))
    service.tell(list(range(100)), [3, 4] * 50)
    assert "no_change_rmse" not in recent_of(service)  # it had no label in time
    export(service.folder, here / name)
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    chosen = define(command[3:], here).sweeps[0].base.config
    exported = build(chosen["dataset"])
    assert exported.schema.is_quantity and chosen["trainer"]["coverage"] == 0.8
    assert list(exported.arrays(0)[1]) == [3, 4] * 50


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_errors_that_grow_raise_one_alarm_in_any_unit_and_across_a_restart(here, unit):
    service = Service(new_folder(here, online_model(config("linear"), Friedman())))
    row = dict.fromkeys([f"x{j}" for j in range(10)], 0.5)
    service.ask([row] * 900, list(range(900)))  # it has learnt nothing, so it answers 0
    labels = unit * np.random.default_rng(0).normal(size=900) * np.repeat([1, 1, 3], 300)
    labels[100] *= 1e6
    n_drifts = []
    for ids in np.split(np.arange(900), 3):
        service.tell(ids.tolist(), labels[ids].tolist())
        scores = (scoreboard := scoreboard_of(service.folder)).overall()
        scoreboard.save()
        n_drifts.append(scores["n_drifts"])
    assert n_drifts == [0, 0, 1] and scores["rmse"] == pytest.approx(rmse(labels))

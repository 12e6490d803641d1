"""`model.explain`."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame, make_learner, model_config, sales_frame, same_state
from services import client_of, new_folder

import brstudy
from brstudy.errors import UserError
from brstudy.evaluation.prequential import Prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.saved_models.model import Model, Origin
from brstudy.saved_models.online_model import OnlineModel
from brstudy.server.service import Service
from brstudy.streams.files.stream import FileStream

EVENTS = events_frame(1200)[:600]  # before its drift
SALES = sales_frame(120)
FOR_CLASSES = ["abr", "adl", "bels", "br", "hbp", "iadm", "linear", "oselm", "refit", "majority"]


def trained(folder, frame, target, model, features="none", trainer=None, **settings):
    frame.to_csv(folder / "e.csv", index=False)
    stream, config = FileStream(str(folder / "e.csv"), target, **settings), model_config(model)
    trainer = TrainerSettings(**trainer or {})
    pipeline = make_learner(config, trainer.schema_of(stream), features=features)
    run = Prequential(pipeline, stream, 0, trainer, may_be_saved=True, probes_columns=True)
    run.finish(learn_all=True)
    return OnlineModel(Model.of_run(run, config, {"kind": features}, Origin("s", {})))


def totals(table):
    rows = table.groupby("row", sort=False)
    return list(rows["usual"].first() + rows["part"].sum())


@pytest.fixture(scope="module")
def abr(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("abr"), EVENTS, "state", "abr", positive="fault")


@pytest.mark.parametrize("name", FOR_CLASSES)
def test_the_parts_add_up_to_the_probability_of_any_learner(tmp_path, name):
    model = trained(tmp_path, EVENTS[:200], "state", name, "history", positive="fault")
    table = model.explain(EVENTS[200:203])
    expected = list(model.predict_proba(EVENTS[200:203])["fault"])
    assert totals(table) == pytest.approx(expected, abs=1e-5)
    assert list(table.groupby("row")["answer"].first()) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("trainer", [{}, {"costs": {"under": 3, "over": 1}}])
@pytest.mark.parametrize("name", ["abr", "linear", "refit", "last_week"])
def test_the_parts_add_up_to_a_quantitys_answer_while_labels_are_held(tmp_path, name, trainer):
    settings = {"label_time": "counted", "entity": "shop"}
    model = trained(tmp_path, SALES[:-9], "sales", name, "history", trainer, **settings)
    table = model.explain(SALES[-9:])
    assert totals(table) == pytest.approx(list(model.predict(SALES[-9:])), rel=1e-5)
    assert ("(stated costs)" in set(table["column"])) == bool(trainer)


def test_it_speaks_in_the_users_names_and_values_with_the_largest_part_first(abr):
    rows = pd.DataFrame({"TEMP": [29], "load": [None], "site": ["mars"]}, index=["claim 7"])
    table = abr.explain(rows)
    assert set(table["row"]) == {"claim 7"} and set(table["label"]) == {"fault"}
    values = dict(zip(table["column"], table["value"], strict=True))
    assert values == {"temp": 29, "load": None, "site": "mars", "state (earlier)": None}
    assert table["column"][0] == "temp" and table["part"][0] > 0.3
    assert table["part"].abs().is_monotonic_decreasing


def test_another_label_can_be_explained(abr):
    fault, ok = (abr.explain(EVENTS[:1], label).set_index("column") for label in (None, "ok"))
    assert dict(ok["part"]) == pytest.approx(dict(-fault["part"]))
    with pytest.raises(UserError, match="'OK!' is none of the classes"):
        abr.explain(EVENTS[:1], "OK!")


def test_it_changes_nothing_and_is_the_same_alone_in_a_batch_and_after_saving(abr, tmp_path):
    abr.save(tmp_path)
    loaded = brstudy.load_model(tmp_path)
    together = loaded.explain(EVENTS[:5])
    assert same_state(loaded, abr)
    alone = pd.concat([abr.explain(EVENTS[i : i + 1]) for i in range(5)], ignore_index=True)
    pd.testing.assert_frame_equal(together, alone)


def test_the_parts_are_near_the_shapley_values_that_predictions_alone_give(tmp_path):
    frame = events_frame(3000).assign(state=lambda f: (f["temp"] - 20) * f["load"] + 3 * f["load"])
    model = trained(tmp_path, frame, "state", "refit")
    row, names, usual = {"temp": 24.0, "load": 0.9, "site": "west"}, list(frame)[:3], frame[-600:]

    def mean_answer(known):
        return model.predict(usual.assign(**{name: row[name] for name in known})).mean()

    exact = dict.fromkeys(names, 0.0)
    for order in itertools.permutations(names):
        for place, name in enumerate(order):
            step = mean_answer(order[: place + 1]) - mean_answer(order[:place])
            exact[name] += step / math.factorial(len(names))
    table = model.explain(row)
    assert dict(zip(table["column"], table["part"], strict=True)) == pytest.approx(exact, abs=0.1)


def test_a_category_that_is_new_in_service_gets_the_part_of_its_own_history(tmp_path):
    model = trained(tmp_path, EVENTS, "state", "linear", positive="fault")
    later = events_frame(3000, seed=1)[:1500]
    is_new = np.arange(len(later)) % 3 == 0
    later.loc[is_new, ["site", "state"]] = "mars", "fault"
    model.learn(later, later["state"])
    table = model.explain({"temp": 20.0, "load": 0.5, "site": "mars"})
    assert table["column"][0] == "site" and table["part"][0] > 0.2


def test_no_rows_give_an_empty_table(abr):
    assert list(abr.explain([])) == ["row", "column", "value", "part", "label", "usual", "answer"]


def test_the_server_explains_as_python_does_and_changes_nothing(abr, tmp_path):
    rows = EVENTS[:2].drop(columns="state").to_dict("records")
    folder = new_folder(tmp_path, abr)
    with folder.held(), client_of(service := Service(folder)) as client:
        found = client.post("explain", {"rows": rows}).json()["explanations"]
        assert client.post("explain", {"rows": [{"temp": 1}]}).status_code == 400
        assert client.post("explain", {"rows": rows * 51}).status_code == 422
        assert client.get("status").json()["n_asked"] == 0
        asked = client.post("ask", {"rows": rows[:1], "ids": [1]}).json()
    service.close()
    assert found[0]["answer"] == pytest.approx(asked["probabilities"][0]["fault"])
    expected = abr.explain(rows)[["column", "value", "part"]].to_dict("records")
    assert [part for each in found for part in each["parts"]] == expected


def test_stated_costs_change_no_interval(tmp_path):
    settings = {"label_time": "counted", "entity": "shop"}
    plain, with_costs = (
        trained(tmp_path, SALES[:-9], "sales", "linear", "history", trainer, **settings)
        for trainer in ({}, {"costs": {"under": 3, "over": 1}})
    )
    assert plain.predict_interval(SALES[-9:]).equals(with_costs.predict_interval(SALES[-9:]))
    predicted = list(with_costs.predict(SALES[-3:]))
    assert predicted == list(with_costs.ask(SALES[-3:], range(3))["prediction"])

"""How a study reads `trainer.costs` and `trainer.flag_share`."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame, sales_frame

import brstudy
from brstudy.config.definition import define
from brstudy.errors import UserError
from brstudy.evaluation.stated_decision import check_decision, decision_on
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.streams.files.stream import FileStream


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    path = tmp_path_factory.mktemp("stated") / "e.csv"
    frame = events_frame(6000).assign(time=pd.date_range("2020", periods=6000, freq="6h"))
    frame["state"] = np.where(frame["temp"] > 24, "fault", "ok")
    frame.assign(grade=np.digitize(frame["load"], [0.3, 0.6]) + 1).to_csv(path, index=False)
    sales_frame().to_csv(path.with_name("s.csv"), index=False)
    found = {name: FileStream(str(path), name) for name in ("state", "site", "grade")}
    return found | {"sales": FileStream(str(path.with_name("s.csv")), "sales", drop=["counted"])}


def stated(stream, **settings):
    check_decision(stream, TrainerSettings(**settings))
    return decision_on(stream, TrainerSettings(**settings))


@pytest.mark.parametrize(
    ("target", "costs", "matrix"),
    [
        ("state", {"miss": 9, "false_alarm": 2}, [[0, 9], [2, 0]]),
        ("state", {"fault": 9, "ok": 2}, [[0, 9], [2, 0]]),
        ("state", {"fault": {"ok": 9, "fault": 1}, "ok": 2}, [[1, 9], [2, 0]]),
        ("site", {"west": 5, "default": 2}, [[0, 2, 2], [2, 0, 2], [5, 5, 0]]),
        ("grade", {3: {1: 7}, "default": 1}, [[0, 1, 1], [1, 0, 1], [7, 1, 0]]),
        ("grade", {"1": 1, "2": 2, "3": {"default": 3}}, [[0, 1, 1], [2, 0, 2], [3, 3, 0]]),
    ],
)
def test_costs_are_read_by_the_names_of_the_classes(streams, target, costs, matrix):
    assert stated(streams[target], costs=costs).matrix(len(matrix)).tolist() == matrix


@pytest.mark.parametrize(
    ("target", "settings", "cause"),
    [
        ("state", {"costs": {"fault": 9}}, "answer 'fault' for a row of 'ok'"),
        ("state", {"costs": {"faulty": 9, "ok": 1}}, "names 'faulty', but the classes are"),
        ("state", {"costs": {"miss": 9}}, "miss together with false_alarm"),
        ("state", {"costs": {"miss": 9, "false_alarm": 0}}, "nothing to decide"),
        ("state", {"costs": {"fault": 1, "FAULT": 2, "ok": 1}}, "one class twice"),
        ("state", {"costs": {"True": 1, "False": 2}}, "put quotes around yes"),
        ("site", {"costs": {"miss": 9, "false_alarm": 1}}, "are for two classes"),
        ("site", {"flag_share": 0.1}, "is for two classes"),
        ("sales", {"flag_share": 0.1}, "is a quantity"),
        ("sales", {"costs": {"miss": 9, "false_alarm": 1}}, "under:3,over:1"),
        ("sales", {"costs": {"under": 99, "over": 1}}, "trainer.coverage to 0.98"),
        ("state", {"flag_share": 0.1, "costs": {"default": 1}}, "not both"),
        ("state", {"flag_period": 100}, "needs trainer.flag_share"),
        ("state", {"flag_share": 0.1, "flag_period": "1d"}, "holds 4 rows"),
        ("state", {"flag_share": 0.1, "flag_period": "monthly"}, "nor a duration"),
    ],
)
def test_a_decision_that_does_not_suit_the_stream_is_refused(streams, target, settings, cause):
    with pytest.raises(UserError, match=cause):
        stated(streams[target], **settings)


@pytest.mark.parametrize(
    ("settings", "n_rows"),
    [({}, 120), ({"flag_share": 0.02}, 1000), ({"flag_period": "2w"}, 56)],
)
def test_a_share_holds_over_a_month_unless_that_has_few_flags(streams, settings, n_rows):
    found = stated(streams["state"], **{"flag_share": 0.25} | settings)
    assert found.period == pytest.approx(n_rows, abs=1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["study.objective=cost"], "cost needs trainer.costs"),
        (["study.grid.trainer.flag_share=[0.1,0.2]"], "cannot vary within a study"),
        (["trainer.flag_share=5"], "should be less than 1"),
        (["trainer.costs={miss:-1,false_alarm:1}"], "has -1, but a cost is a number from 0"),
        (["trainer.costs={}"], "is empty"),
    ],
)
def test_a_study_refuses_before_it_starts(here, words, cause):
    with pytest.raises(UserError, match=cause):
        brstudy.run_study("model=linear", "report=false", *words)


def test_classes_that_are_numbers_can_stand_beside_a_default(tmp_path):
    (sweep,) = define(["dataset=led", "trainer.costs={3:{1:7},default:1}"], tmp_path).sweeps
    assert json.dumps(sweep.base.config["trainer"]["costs"], sort_keys=True) == json.dumps(
        {"3": {"1": 7}, "default": 1}
    )


def test_flags_do_not_go_to_the_commonest_class_unasked(here):
    frame = events_frame()
    frame.assign(state=np.where(frame["temp"] > 24, 1, 2)).to_csv("e.csv", index=False)
    file = ["dataset=file", "dataset.path=e.csv", "dataset.target=state", "model=linear"]
    with pytest.raises(UserError, match=r"dataset\.positive=1 or dataset\.positive=2"):
        brstudy.run_study(*file, "trainer.costs={miss:9,false_alarm:1}", "report=false")

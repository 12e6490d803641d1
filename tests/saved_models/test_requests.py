"""A request means what it would have meant in the file, or is refused."""

import copy

import pandas as pd
import pytest
from helpers import events_frame, model_config, online_model, same_state, shops_frame

import brstudy
from brstudy.errors import UserError
from brstudy.streams.files.stream import FileStream

FRAME = events_frame(300)
HOURS = pd.Series(pd.date_range("2024-03-01", periods=len(FRAME), freq="h"))
ROW, EPOCH = {"temp": 21.0, "load": 0.5, "site": "west"}, 1_711_978_200  # 2024-04-01 13:30 UTC
FILES = {
    "local": {"at": HOURS},
    "offsets": {"at": HOURS.dt.tz_localize("UTC")},
    "epochs": {"at": (HOURS - pd.Timestamp(0)) // pd.Timedelta("1s")},
    "digits": {"at": HOURS.dt.strftime("%Y%m%d%H%M")},
    "two columns": {"at": HOURS.dt.date, "hour": HOURS.dt.strftime("%H:%M")},
}
OWN_FORM = {
    "local": {"at": "2024-04-01 13:30:00"},
    "offsets": {"at": "2024-04-01 13:30:00+00:00"},
    "epochs": {"at": EPOCH},
    "digits": {"at": 202404011330},
    "two columns": {"at": "2024-04-01", "hour": "13:30"},
}


@pytest.fixture
def trained(tmp_path):
    def trained(frame, features="history"):
        frame.to_csv(tmp_path / "e.csv", index=False)
        stream = FileStream(str(tmp_path / "e.csv"), "state")
        model = online_model(model_config("linear"), stream, features=features)
        rows = pd.read_csv(tmp_path / "e.csv")
        model.learn(rows, rows["state"])
        model.save(tmp_path / "model")
        return brstudy.load_model(tmp_path / "model")

    return trained


@pytest.mark.parametrize(
    ("file", "time"),
    [
        ("local", "2024-04-01T13:30"),
        ("local", pd.Timestamp("2024-04-01 13:30")),
        ("offsets", "2024-04-01T06:30:00-07:00"),
        ("offsets", pd.Timestamp("2024-04-01 15:30", tz="Europe/Berlin")),
        ("epochs", EPOCH * 1000),
        ("epochs", str(EPOCH * 10**9)),
        ("epochs", "2024-04-01T06:30:00-07:00"),
        ("digits", "20240401133000"),
        ("digits", "2024-04-01 13:30"),
    ],
)
def test_another_form_of_the_same_time_gives_the_same_answer(trained, file, time):
    model = trained(FRAME.assign(**FILES[file]))
    assert model.predict_proba(ROW | {"at": time}).equals(model.predict_proba(ROW | OWN_FORM[file]))


@pytest.mark.parametrize(
    ("file", "time"),
    [
        ("local", "2024-04-01T13:30:00-07:00"),
        ("local", "2024-04-01 13:30 PST"),
        ("local", "2024-04-01"),
        ("local", "13:30"),
        ("local", "01.04.24 13:30"),
        ("digits", "01/04/24 13:30"),
        ("local", EPOCH),
        ("offsets", "2024-04-01 13:30"),
        ("epochs", "2024-04-01 13:30"),
        ("epochs", 17),
        ("digits", EPOCH),
    ],
)
def test_a_time_that_could_mean_another_is_refused(trained, file, time):
    with pytest.raises(UserError, match=r"In column 'at'.*Write it as in"):
        trained(FRAME.assign(**FILES[file])).predict(ROW | {"at": time})


@pytest.mark.parametrize("file", FILES)
def test_a_model_that_reads_the_clock_refuses_a_row_without_one(trained, file):
    model, timed = trained(FRAME.assign(**FILES[file])), ROW | OWN_FORM[file]
    for rows in (ROW, timed | {"at": None}, [timed, ROW], pd.DataFrame([timed, ROW])):
        with pytest.raises(UserError, match="A row has no 'at'"):
            model.predict(rows)


def test_a_day_that_does_not_exist_is_refused(trained):
    days = pd.date_range("2023-11-01", periods=len(FRAME))
    model = trained(FRAME.assign(y=days.year, m=days.month, d=days.day))
    with pytest.raises(UserError, match="no such day: y=2024, m=2, d=31"):
        model.predict(ROW | {"y": 2024, "m": 2, "d": 31})


def test_a_time_of_day_may_come_as_pandas_parses_it(trained):
    model, row = trained(FRAME.assign(**FILES["two columns"])), ROW | OWN_FORM["two columns"]
    for time in (pd.Timestamp("13:30"), pd.Timedelta("13:30:00")):
        assert model.predict_proba(row | {"hour": time}).equals(model.predict_proba(row))


def test_a_dict_of_labels_does_not_teach_its_keys(trained):
    with pytest.raises(UserError, match="as a list, and not as a dict"):
        trained(FRAME).learn(ROW, {"a1": "ok"}, new_classes=True)


def test_a_model_that_does_not_read_the_clock_needs_none(trained):
    model = trained(FRAME.assign(**FILES["local"]), features="none")
    assert model.predict_proba(ROW).equals(model.predict_proba(ROW | OWN_FORM["local"]))


def test_learning_a_days_rows_does_not_let_them_see_each_others_labels(trained):
    frame = shops_frame(400)
    model, later = trained(frame[:1200]), frame[1200:]
    assert (model.learn(later, later["state"]) == later["state"]).mean() < 0.6
    assert model.n_waiting == 0


@pytest.mark.parametrize(
    ("label", "new_classes", "message"),
    [
        ("okk", False, "new_classes=True"),
        ("x" * 201, True, "200 characters"),
        ("half \ud83d", True, "not valid text"),
        ("a\x07b", True, "not valid text"),
    ],
)
def test_a_label_that_is_unknown_or_no_valid_text_changes_nothing(
    trained, label, new_classes, message
):
    model = trained(FRAME)
    before = copy.deepcopy(model)
    with pytest.raises(UserError, match=message):
        model.learn([ROW, ROW], ["ok", label], new_classes=new_classes)
    assert same_state(model, before)

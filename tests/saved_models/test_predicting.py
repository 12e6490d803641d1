"""`brstudy predict`."""

import numpy as np
import pandas as pd
import pytest
from helpers import flights_frame, sales_frame
from learner_cases import config
from services import trained

from brstudy.cli import main
from brstudy.commands import COMMANDS

FLIGHTS = flights_frame().assign(distance=lambda frame: frame["distance"] + 0.25)
NEW = FLIGHTS[400:].drop(columns=["landed", "status"]).reset_index(drop=True)
NEW.insert(0, "ticket", [f"{number:05}" for number in NEW.index])


@pytest.fixture
def model(here):
    FLIGHTS[:400].to_csv("f.csv", index=False)
    model = trained(config("linear"), "history", path="f.csv", target="status", label_time="landed")
    model.save("model")
    return model


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("new.csv", lambda path: NEW.to_csv(path, index=False)),
        ("new.csv.gz", lambda path: NEW.to_csv(path, index=False, sep=";", decimal=",")),
        ("new.parquet", NEW.to_parquet),
        ("new.xlsx", lambda path: NEW.to_excel(path, index=False)),
        (
            "new.jsonl",
            lambda path: NEW.astype({"due": str}).to_json(path, orient="records", lines=True),
        ),
    ],
)
def test_any_format_gets_the_models_answers_beside_its_ids(model, name, write):
    write(name)
    assert main(["predict", "model", name, "out.parquet"]) == 0
    found = pd.read_parquet("out.parquet")
    assert list(found) == ["ticket", "due", "prediction", "p_late", "p_on time"]
    assert list(found["ticket"]) == list(NEW["ticket"])
    assert list(found["prediction"]) == list(model.predict(NEW))
    assert np.array_equal(found.iloc[:, 3:], model.predict_proba(NEW))


def test_dates_in_another_order_are_read_as_stated(model, capsys):
    NEW.assign(due=NEW["due"].dt.strftime("%m/%d/%Y %H:%M:%S")).to_csv("us.csv", index=False)
    assert main(["predict", "model", "us.csv", "out.parquet"]) == 1
    assert "Set dataset.date_order" in capsys.readouterr().err
    assert main(["predict", "model", "us.csv", "out.parquet", "dataset.date_order=mdy"]) == 0
    assert f"from {NEW['due'].min():%Y-%m-%d %H:%M} to" in capsys.readouterr().out
    assert np.array_equal(pd.read_parquet("out.parquet").iloc[:, 3:], model.predict_proba(NEW))


def test_a_quantity_gets_its_intervals_beside_the_entity(here, capsys):
    frame = sales_frame()
    frame[:150].to_csv("s.csv", index=False)
    file = {"path": "s.csv", "target": "sales", "label_time": "counted", "entity": "shop"}
    (model := trained(config("linear"), "history", **file)).save("model")
    later = frame[150:][::-1].assign(low="no")
    later.to_csv("new.csv", index=False, encoding="utf-16")
    assert main(["predict", "model", "new.csv", "out.csv", "dataset.encoding=utf-16"]) == 0
    found = pd.read_csv("out.csv")
    assert list(found["shop"]) == list(later["shop"])
    assert np.array_equal(found[["model_low", "high"]], model.predict_interval(later))
    assert "too narrow" not in capsys.readouterr().out
    later.assign(day="2030-01-01").to_csv("far.csv", index=False)
    assert main(["predict", "model", "far.csv", "next.csv"]) == 0
    assert "too narrow" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (NEW.drop(columns="carrier"), "It lacks the column 'carrier'"),
        (
            NEW.astype(str).replace({NEW["distance"].astype(str)[0]: "far"}),
            "line 2, column 'distance'",
        ),
        (
            NEW.assign(due=NEW["due"].mask(NEW.index == 5)),
            "In line 7, the time in 'due' is missing",
        ),
        (NEW.assign(due=NEW["due"].dt.tz_localize("UTC")), "has a time zone"),
        (NEW.assign(ticket="=1+1"), "as a formula"),
        (NEW[:0], "no rows"),
    ],
    ids=["column", "cell", "time", "zone", "formula", "empty"],
)
def test_a_bad_file_is_refused_with_its_cause(model, here, capsys, frame, words):
    frame.to_csv("new.csv", index=False)
    assert main(["predict", "model", "new.csv", "out.csv"]) == 1
    assert words in capsys.readouterr().err and not list(here.glob("*out*"))


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_its_own_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert f"usage: brstudy {name} " in capsys.readouterr().out

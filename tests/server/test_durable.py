"""The journal and its checkpoints, without HTTP."""

import shlex
import sqlite3

import pandas as pd
import pytest
from helpers import events_frame, online_model, same_state
from learner_cases import config

import brstudy
from brstudy import from_frame
from brstudy.config.definition import define
from brstudy.errors import UserError
from brstudy.saved_models.online_model import OnlineModel
from brstudy.server import durable as durable_module
from brstudy.server.durable import DurableModel
from brstudy.server.export import export
from brstudy.server.journal import Ask, Journal, Tell, as_text
from brstudy.server.scoreboard import Scoreboard
from brstudy.server.state_folder import StateFolder
from brstudy.streams.files.stream import FileStream
from brstudy.support.building import build

FRAME = events_frame(1200)
ROWS, LABELS = FRAME.drop(columns="state").to_dict("records"), list(FRAME["state"])


@pytest.fixture
def folder(here):
    FRAME.to_csv("e.csv", index=False)
    online_model(config("linear"), FileStream("e.csv", "state")).save("model")
    with (folder := StateFolder.of(here / "model", None)).held():
        yield folder


def serve(durable, numbers):
    for n in numbers:
        durable.ask([ROWS[n]], [n])
        durable.tell([n], [LABELS[n]])


def test_a_restart_applies_only_what_followed_the_last_checkpoint(folder, monkeypatch):
    monkeypatch.setattr(durable_module, "CHECKPOINT_EVERY", 100)
    durable = DurableModel(folder)
    for first in range(0, 200, 50):
        serve(durable, range(first, first + 50))
        durable._saving.result()
    durable.ask(ROWS[:3], ["a", "b", "c"])
    durable.tell(["c", "a"], ["frost", "ok"], new_classes=True)
    assert len(list(durable.journal.requests_after(200, 200))) == 2
    assert brstudy.load_model(folder.model)._model.waiting.n_told == 200
    assert same_state(OnlineModel(DurableModel(folder).model), OnlineModel(durable.model))


def test_a_request_that_cannot_be_stored_is_undone(folder):
    durable, twin = DurableModel(folder), brstudy.load_model("model")
    durable.ask(ROWS[:2], [0, 1])
    durable.journal.db.execute("PRAGMA query_only = true")
    with pytest.raises(sqlite3.OperationalError):
        durable.tell([0], ["ok"])
    durable.journal.db.execute("PRAGMA query_only = false")
    assert durable.tell([0], ["ok"]) == 1
    twin.ask(ROWS[:2], [0, 1])
    twin.tell([0], ["ok"])
    assert same_state(OnlineModel(durable.model), twin)


def test_the_recent_score_of_a_first_label_is_the_overall_one(folder):
    durable, scoreboard = DurableModel(folder), Scoreboard(folder)
    serve(durable, [0])
    assert scoreboard.overall()["accuracy"] == scoreboard.recent()["accuracy"]


def test_the_scores_and_the_count_of_drifts_go_on_across_a_restart(folder):
    durable, scoreboard = DurableModel(folder), Scoreboard(folder)
    serve(durable, [0])
    scoreboard.overall()  # so that it has to add the later labels to a tally
    serve(durable, range(1, 590))
    assert scoreboard.overall()["n_drifts"] == 0
    scoreboard.save()
    serve(durable, range(590, 700))
    resumed = Scoreboard(folder).overall()
    folder.tally.unlink()
    assert resumed == pytest.approx(Scoreboard(folder).overall()) and resumed["n_drifts"] >= 1


@pytest.mark.parametrize("name", ["seen.csv", "seen.parquet"])
def test_an_export_is_read_back_as_what_was_served(folder, here, capsys, name):
    durable = DurableModel(folder)
    durable.ask([{"TEMP": "-1,234.5", "load": None, "site": "north", "note": "x"}], ["never"])
    serve(durable, range(100))
    export(folder, here / name)
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    stream = build(define(command[3:], here).sweeps[0].base.config["dataset"])
    (batch,) = stream.batches(0)
    assert list(batch.rows.features[:, 0]) == [-1234.5, *FRAME["temp"][:100]]
    assert list(stream.encoder().target.labels[batch.labels[1:]]) == LABELS[:100]
    assert (batch.rows.times[1:] < batch.label_times[1:]).all()
    assert (batch.label_times[1:-1] < batch.rows.times[2:]).all()


@pytest.mark.parametrize("name", ["seen.csv", "seen.parquet"])
def test_an_export_replaces_no_file(folder, here, name):
    serve(DurableModel(folder), range(2))
    export(folder, here / name)
    with pytest.raises(UserError, match="exists"):
        export(folder, here / name)


def test_a_model_trained_on_an_export_gets_the_servers_clock(folder, here):
    serve(DurableModel(folder), range(100))
    export(folder, here / "seen.parquet")
    stream = FileStream("seen.parquet", "state", "asked_at", ["id"], label_time="told_at")
    online_model(config("linear"), stream, features="history").save("next")
    with (following := StateFolder.of(here / "next", None)).held():
        serve(durable := DurableModel(following), [0])
        (latest,) = durable.model.pipeline.maker.blocks.clock.latest_time
        assert latest == pytest.approx(durable.journal.ask_of("0").time / 1e6, abs=1e-5)
        export(following, here / "again.parquet")
    assert list(pd.read_parquet("again.parquet")) == list(pd.read_parquet("seen.parquet"))


def test_the_command_of_an_export_keeps_the_entity_and_the_text(here, capsys):
    frame = FRAME.assign(link=[f"https://example.org/{number}" for number in FRAME.index])
    stream = from_frame(frame, "state", entity="site", text="link")
    online_model(config("linear"), stream).save("model")
    with (folder := StateFolder.of(here / "model", None)).held():
        durable = DurableModel(folder)
        durable.ask(frame[:100].to_dict("records"), list(range(100)))
        durable.tell(list(range(100)), LABELS[:100])
        export(folder, here / "seen.parquet")
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    encoder = build(define(command[3:], here).sweeps[0].base.config["dataset"]).encoder()
    assert (encoder.entity, [column.name for column in encoder.texts]) == (["site"], ["link"])


def test_text_that_a_spreadsheet_would_run_is_not_exported_as_csv(folder, here):
    DurableModel(folder).ask([ROWS[0] | {"site": "=cmd()"}], [0])
    with pytest.raises(UserError, match="as a formula"):
        export(folder, here / "seen.csv")
    assert not list(here.glob("*seen*"))


def test_a_journal_opens_with_the_requests_that_only_earlier_releases_accepted(here):
    FRAME.assign(at=pd.date_range("2024-01-01", periods=len(FRAME))).to_csv("e.csv", index=False)
    online_model(config("linear"), FileStream("e.csv", "state"), features="history").save("model")
    with (folder := StateFolder.of(here / "model", None)).held():
        journal = Journal(folder.journal)
        journal.add_asks([Ask(1, 1, 1, as_text("a"), as_text(ROWS[0]), 0, b"")])
        journal.add_tells([Tell(1, 2, 2, as_text("a"), as_text("x" * 300), 2)])
        journal.close()
        durable = DurableModel(folder)
        assert durable.model.encoder.target.classes == ["fault", "ok", "x" * 300]
        with pytest.raises(UserError, match="A row has no 'at'"):
            durable.ask([ROWS[1]], ["b"])

"""The journal and its checkpoints, without HTTP."""

import shlex
import sqlite3

import pandas as pd
import pytest
from helpers import events_frame, online_model, same_state
from learner_cases import config
from services import new_folder, recent_of, scoreboard_of

import brstudy
from brstudy import from_frame
from brstudy.config.definition import define
from brstudy.errors import UserError
from brstudy.saved_models.online_model import OnlineModel
from brstudy.server import roster
from brstudy.server.entries import Ask, Cursor, Tell, as_text
from brstudy.server.export import export
from brstudy.server.journal import Journal
from brstudy.server.service import Service
from brstudy.server.state_folder import StateFolder
from brstudy.streams.files.stream import FileStream
from brstudy.support.building import build

FRAME = events_frame(1200)
ROWS, LABELS = FRAME.drop(columns="state").to_dict("records"), list(FRAME["state"])


@pytest.fixture
def folder(here):
    FRAME.to_csv("e.csv", index=False)
    return new_folder(here, online_model(config("linear"), FileStream("e.csv", "state")))


def serve(service, numbers):
    for n in numbers:
        service.ask([ROWS[n]], [n])
        service.tell([n], [LABELS[n]])


def test_a_restart_applies_only_what_followed_the_last_checkpoint(folder, monkeypatch):
    monkeypatch.setattr(roster, "CHECKPOINT_EVERY", 100)
    service = Service(folder)
    for first in range(0, 200, 50):
        serve(service, range(first, first + 50))
        service.roster.catch_up()
        service.roster.wait_until_saved()
    service.ask(ROWS[:3], ["a", "b", "c"])
    service.tell(["c", "a"], ["frost", "ok"], new_classes=True)
    assert len(list(service.journal.requests_after(Cursor(200, 200)))) == 2
    assert brstudy.load_model(folder.model)._model.waiting.n_told == 200
    assert same_state(OnlineModel(Service(folder).model), OnlineModel(service.model))


def test_a_request_that_cannot_be_stored_is_undone(folder):
    service, twin = Service(folder), brstudy.load_model("model")
    service.ask(ROWS[:2], [0, 1])
    service.journal.db.execute("PRAGMA query_only = true")
    with pytest.raises(sqlite3.OperationalError):
        service.tell([0], ["ok"])
    service.journal.db.execute("PRAGMA query_only = false")
    assert service.tell([0], ["ok"]).n_new == 1
    twin.ask(ROWS[:2], [0, 1])
    twin.tell([0], ["ok"])
    assert same_state(OnlineModel(service.model), twin)


def test_the_recent_score_of_a_first_label_is_the_overall_one(folder):
    service, scoreboard = Service(folder), scoreboard_of(folder)
    serve(service, [0])
    assert scoreboard.overall()["accuracy"] == recent_of(service)["accuracy"]


def test_the_scores_and_the_count_of_drifts_go_on_across_a_restart(folder):
    service, scoreboard = Service(folder), scoreboard_of(folder)
    serve(service, [0])
    scoreboard.overall()  # so that it has to add the later labels to a tally
    serve(service, range(1, 590))
    assert scoreboard.overall()["n_drifts"] == 0
    scoreboard.save()
    serve(service, range(590, 700))
    resumed = scoreboard_of(folder).overall()
    folder.tally.unlink()
    assert resumed == pytest.approx(scoreboard_of(folder).overall()) and resumed["n_drifts"] >= 1


@pytest.mark.parametrize("name", ["seen.csv", "seen.parquet"])
def test_an_export_is_read_back_as_what_was_served(folder, here, capsys, name):
    service = Service(folder)
    service.ask([{"TEMP": "-1,234.5", "load": None, "site": "north", "note": "x"}], ["never"])
    serve(service, range(100))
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
    serve(Service(folder), range(2))
    export(folder, here / name)
    with pytest.raises(UserError, match="exists"):
        export(folder, here / name)


def test_a_model_trained_on_an_export_gets_the_servers_clock(folder, here):
    serve(Service(folder), range(100))
    export(folder, here / "seen.parquet")
    stream = FileStream("seen.parquet", "state", "asked_at", ["id"], label_time="told_at")
    online_model(config("linear"), stream, features="history").save("next")
    with (following := StateFolder.of(here / "next", None)).held():
        serve(service := Service(following), [0])
        (latest,) = service.model.pipeline.maker.blocks.clock.latest_time
        assert latest == pytest.approx(service.journal.ask_of("0").time / 1e6, abs=1e-5)
        export(following, here / "again.parquet")
    assert list(pd.read_parquet("again.parquet")) == list(pd.read_parquet("seen.parquet"))


def test_the_command_of_an_export_keeps_the_entity_and_the_text(here, capsys):
    frame = FRAME.assign(link=[f"https://example.org/{number}" for number in FRAME.index])
    stream = from_frame(frame, "state", entity="site", text="link")
    online_model(config("linear"), stream).save("model")
    with (folder := StateFolder.of(here / "model", None)).held():
        service = Service(folder)
        service.ask(frame[:100].to_dict("records"), list(range(100)))
        service.tell(list(range(100)), LABELS[:100])
        export(folder, here / "seen.parquet")
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    encoder = build(define(command[3:], here).sweeps[0].base.config["dataset"]).encoder()
    assert (encoder.entity, [column.name for column in encoder.texts]) == (["site"], ["link"])


def test_text_that_a_spreadsheet_would_run_is_not_exported_as_csv(folder, here):
    Service(folder).ask([ROWS[0] | {"site": "=cmd()"}], [0])
    with pytest.raises(UserError, match="as a formula"):
        export(folder, here / "seen.csv")
    assert not list(here.glob("*seen*"))


def test_a_journal_opens_with_the_requests_that_only_earlier_releases_accepted(here):
    FRAME.assign(at=pd.date_range("2024-01-01", periods=len(FRAME))).to_csv("e.csv", index=False)
    online_model(config("linear"), FileStream("e.csv", "state"), features="history").save("model")
    with (folder := StateFolder.of(here / "model", None)).held():
        Service(folder).close()
        journal = Journal(folder.journal)
        journal.add_asks([Ask(1, 1, 1, as_text("a"), as_text(ROWS[0]), 0, b"")])
        journal.add_tells([Tell(1, 2, 2, as_text("a"), as_text("x" * 300), 2)], {})
        journal.close()
        service = Service(folder)
        assert service.model.encoder.target.classes == ["fault", "ok", "x" * 300]
        with pytest.raises(UserError, match="A row has no 'at'"):
            service.ask([ROWS[1]], ["b"])

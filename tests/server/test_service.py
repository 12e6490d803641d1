"""The journal and its checkpoints, without HTTP."""

import math
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from helpers import events_frame, online_model, panel_frame, same_state
from learner_cases import config
from services import new_folder, recent_of, scoreboard_of
from sklearn.metrics import log_loss

import brstudy
from brstudy import from_frame
from brstudy.errors import UserError
from brstudy.saved_models.online_model import OnlineModel
from brstudy.server import roster
from brstudy.server.backup import back_up
from brstudy.server.entries import Ask, Cursor, Tell, as_text
from brstudy.server.export import export
from brstudy.server.journal import Journal
from brstudy.server.service import Conflict, Service
from brstudy.server.state_folder import StateFolder
from brstudy.streams.files.stream import FileStream
from brstudy.streams.generators import Friedman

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


def test_baselines_are_not_scored_before_their_first_label(folder):
    service = Service(folder)
    for n in range(60):
        service.ask([ROWS[n]], [n])
        if n >= 25:
            service.tell([n - 25], ["ok"])
    recent = recent_of(service)
    assert (recent["majority_accuracy"], recent["n_scored"]) == (1, 9)


def test_a_panels_classes_have_the_baseline_of_each_entitys_last_label(here):
    frame = panel_frame().astype({"time": str})
    stream = from_frame(frame, "state", entity="machine")
    service = Service(new_folder(here, online_model(config("linear"), stream)))
    for _, rows in frame.groupby("time"):
        service.ask(rows.drop(columns="state").to_dict("records"), list(rows.index))
        service.tell(list(rows.index), list(rows["state"]))
    hits = frame["state"] == frame.groupby("machine")["state"].shift()
    assert recent_of(service)["entity_no_change_accuracy"] == pytest.approx(hits[8:].mean())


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


def test_an_expired_id_rejects_no_batch_and_its_label_is_scored_and_exported(here, capsys):
    model = online_model(config("linear"), from_frame(FRAME, "state"))
    model.max_waiting = 2
    service = Service(folder := new_folder(here, model))
    for n in range(3):
        service.ask([ROWS[n]], [n])
    assert service.tell([0, 2], ["fault", "ok"]) == (2, [0])
    assert service.tell([0, 2], ["fault", "ok"]) == (0, [])
    assert capsys.readouterr().err.count("1 label came too late to be learnt") == 1
    with pytest.raises(UserError, match="No row was asked under these ids: 9"):
        service.tell([1, 9], ["ok", "ok"])
    assert service.model.n_learnt == 1 and scoreboard_of(folder).overall()["n_scored"] == 2
    assert same_state(OnlineModel(Service(folder).model), OnlineModel(service.model))
    export(folder, here / "seen.parquet")
    assert list(pd.read_parquet("seen.parquet")["state"].fillna("")) == ["fault", "", "ok"]


def test_a_correction_reaches_the_scores_and_the_export_and_no_retry_undoes_it(folder, here):
    service, scoreboard = Service(folder), scoreboard_of(folder)
    answers = pd.DataFrame(shares for _, shares in service.ask(ROWS[:1], [0]))
    service.tell([0], ["ok"])
    for n in range(1, 100):
        answers.loc[n] = service.ask([ROWS[n]], [n])[0][1]
        service.tell([n], [LABELS[n]])
    scoreboard.overall()
    other = {"ok": "fault", "fault": "ok"}[LABELS[70]]
    assert service.correct([70], [other], [LABELS[70]]) == 1
    assert service.correct([70], [other], [LABELS[70]]) == 0
    assert service.tell([70], [LABELS[70]]).n_new == 0

    labels = ["ok", *LABELS[1:70], other, *LABELS[71:100]]
    expected = log_loss(labels, answers.astype("float32"))
    for found in (scoreboard.overall(), scoreboard_of(folder).overall()):
        assert found["log_loss"] == pytest.approx(expected, abs=1e-6)
    after_the_first = log_loss(labels[1:], answers[1:].astype("float32"))
    assert recent_of(service)["log_loss"] == pytest.approx(after_the_first, abs=1e-6)
    export(folder, here / "seen.csv")
    assert list(pd.read_csv("seen.csv")["state"]) == labels


def test_a_late_retry_of_a_correction_leaves_the_next_one_standing(here):
    service = Service(new_folder(here, online_model(config("linear"), Friedman())))
    service.ask([{f"x{j}": 0.5 for j in range(10)}] * 2, ["a", "b"])  # it answers 0
    service.tell(["a"], [1e15])
    scoreboard = scoreboard_of(service.folder)
    scoreboard.overall()
    assert [service.correct(["a"], *each) for each in ([[2], [1e15]], [[3], [2]])] == [1, 1]
    assert service.correct(["a"], [2], [1e15]) == 0
    assert scoreboard.overall()["rmse"] == 3
    with pytest.raises(Conflict, match="other labels than the wrong ones: 'a'"):
        service.correct(["a"], [5], [2])
    with pytest.raises(UserError, match="no label to correct: 'b'"):
        service.correct(["b"], [5], [2])


def served_and_stopped(folder):
    service = Service(folder)
    serve(service, range(30))
    service.ask(ROWS[:2], ["a", "b"])
    scoreboard = scoreboard_of(folder)
    scores = scoreboard.overall()
    scoreboard.save()
    scoreboard.close()
    service.close()
    return OnlineModel(service.model), scores


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"\xff{")])
@pytest.mark.parametrize(
    "names",
    [
        ["tally.json", "progress.json", "model/data/model.npz"],
        ["models/1/latest.npz"],
        ["models/1/latest.npz", "models/1/entered.npz", "model/data/model.npz"],
    ],
)
def test_what_follows_from_the_journal_is_rebuilt(folder, names, harm):
    model, scores = served_and_stopped(folder)
    for name in names:
        harm(folder.root / name)
    Service(folder).close()
    assert same_state(brstudy.load_model(folder.model), model)
    assert scoreboard_of(folder).overall() == pytest.approx(scores)


def test_a_model_that_cannot_be_rebuilt_gets_one_message(folder):
    served_and_stopped(folder)
    shutil.rmtree(folder.source)
    for path in folder.member(1).iterdir():
        path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UserError, match="is damaged, so model 1 cannot be rebuilt"):
        Service(folder)


def test_a_journal_that_is_behind_its_model_is_refused(folder):
    earlier = folder.journal.read_bytes()
    served_and_stopped(folder)
    folder.journal.write_bytes(earlier)
    with pytest.raises(UserError, match="behind its model: it ends at row 0 and label 0"):
        Service(folder)


def test_the_loss_of_a_killed_services_write_ahead_file_is_noticed(folder, here):
    service = Service(folder)
    service.roster.wait_until_saved()
    serve(service, range(30))
    service.roster.settle()
    shutil.copytree(folder.root, here / "copy", ignore=shutil.ignore_patterns("*-wal", "*-shm"))
    copy = StateFolder.of(folder.source, here / "copy")
    with pytest.raises(UserError, match="ends at row 0 and label 0, but had reached 30 and 30"):
        Service(copy)
    copy.progress.unlink()
    assert Service(copy).model.waiting.n_asked == 0


@pytest.mark.parametrize("start", [0, 9000])
def test_a_damaged_journal_is_refused_at_the_start(folder, start):
    served_and_stopped(folder)
    content = folder.journal.read_bytes()
    folder.journal.write_bytes(content[:start] + b"\x07" * 8000 + content[start + 8000 :])
    with pytest.raises(UserError, match=r"journal\.db cannot be read"):
        Service(folder)


@pytest.mark.parametrize("garbage", [b"\x8b\x9a\x92\x8f\xdd", b"\0" * 5, b'"' * 5])
def test_a_damaged_row_is_named_at_the_start_and_is_not_backed_up(folder, here, garbage):
    served_and_stopped(folder)
    folder.journal.write_bytes(folder.journal.read_bytes().replace(b'temp"', garbage))
    for use in (Service, lambda folder: back_up(folder, here / "copy")):
        with pytest.raises(UserError, match=r"model/journal\.db cannot be read: its row 1 is dam"):
            use(folder)
    assert not (here / "copy").exists()


def test_a_row_with_any_text_or_number_is_not_taken_for_damage(folder):
    with closing(Service(folder)) as service:
        service.ask([ROWS[0] | {"note": "é\x7f\0\n", "far": [math.nan, -math.inf]}], ["ü"])
    assert Service(folder).model.waiting.n_asked == 1


def test_a_backup_of_a_running_service_goes_on_where_it_was_made(folder, here):
    service = Service(folder)
    serve(service, range(30))
    service.ask(ROWS[:1], ["a"])
    back_up(folder, here / "copy")
    expected = pickle.loads(pickle.dumps(OnlineModel(service.model)))
    serve(service, range(30, 40))
    assert not list(here.glob("copy/**/*-wal"))
    copy = Service(StateFolder.of(folder.source, here / "copy"))
    assert same_state(OnlineModel(copy.model), expected) and copy.tell(["a"], ["ok"]).n_new == 1
    with pytest.raises(UserError, match="exists"):
        back_up(folder, here / "copy")

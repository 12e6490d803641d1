"""`brstudy export`, and the study that its command starts."""

import shlex
import time

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame, flights_frame, online_model
from learner_cases import config
from replay import requests_in_time_order
from services import new_folder, take_over, trained

from brstudy import from_frame, run_study
from brstudy.config.definition import define
from brstudy.errors import UserError
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.reports.findings.conditions import label_timing
from brstudy.reports.results import load_study
from brstudy.server.export import export
from brstudy.server.server_times import rising
from brstudy.server.service import Service
from brstudy.server.state_folder import StateFolder
from brstudy.streams.files.served import label_times_among
from brstudy.streams.files.stream import FileStream
from brstudy.support.building import build

FRAME = events_frame(1200)
ROWS, LABELS = FRAME.drop(columns="state").to_dict("records"), list(FRAME["state"])
FLIGHTS = flights_frame(700).dropna().reset_index(drop=True)
each_format = pytest.mark.parametrize("name", ["seen.csv", "seen.parquet"])


@pytest.fixture
def folder(here):
    return new_folder(here, online_model(config("linear"), from_frame(FRAME, "state")))


def serve(service, numbers):
    for n in numbers:
        service.ask([ROWS[n]], [n])
        service.tell([n], [LABELS[n]])


def printed_dataset(folder, path, capsys):
    export(folder, path)
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    return define(command[3:], path.parent).sweeps[0].base.config["dataset"]


def replay(service, frame, *columns):
    for kind, body in requests_in_time_order(frame, *columns):
        getattr(service, kind)(**body)


@each_format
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


@each_format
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


@each_format
def test_the_next_study_has_the_original_file_and_the_rows_own_times(here, capsys, name):
    """The file is written in the German way, and has a column that no client sends."""
    first = FLIGHTS[:300].assign(distance=FLIGHTS["distance"] + 0.5, note="checked")
    first.to_csv("f.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", index=False)
    settings = {"path": "f.csv", "target": -2, "label_time": "landed", "date_order": "dmy"}
    folder = new_folder(here, trained(config("linear"), "history", **settings, separator=";"))
    later = FLIGHTS[300:].astype({"due": str})
    later.loc[400:, "carrier"] = "D"
    replay(Service(folder), later, "due", "landed", "status")

    stream = build(printed_dataset(folder, here / name, capsys))
    whole = from_frame(FLIGHTS, "status", label_time="landed")
    assert list(stream.timeline().times) == list(whole.timeline().times)
    assert list(stream.arrays()[1]) == list(whole.arrays()[1])
    assert list(stream.arrays()[0][:, 0]) == [*first["distance"], *later["distance"]]
    assert "carrier=D" in stream.feature_positions()
    served = (TrainerSettings().first_to_use_label(each) for each in (stream, whole))
    assert np.array_equal(*served)


@each_format
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_an_export_alone_is_studied_on_the_rows_own_clock(here, capsys, name, zone):
    times = {each: FLIGHTS[each].dt.tz_localize(zone) for each in ("due", "landed")}
    frame = FLIGHTS.assign(**{key: each + pd.Timedelta("123ms") for key, each in times.items()})
    whole = from_frame(frame, "status", label_time="landed")
    folder = new_folder(here, online_model(config("linear"), whole, features="history"))
    replay(Service(folder), frame.astype({"due": str}), "due", "landed", "status")
    stream = build(printed_dataset(folder, here / name, capsys))
    assert list(stream.timeline().times) == list(whole.timeline().times)
    served = (TrainerSettings().first_to_use_label(each) for each in (stream, whole))
    assert np.array_equal(*served)


def test_the_rows_own_clock_may_have_the_name_of_the_servers(here, capsys):
    frame = FLIGHTS.rename(columns={"due": "asked_at"})
    frame[:300].to_csv("f.csv", index=False)
    file = {"path": "f.csv", "target": "status", "label_time": "landed"}
    service = Service(folder := new_folder(here, trained(config("linear"), "history", **file)))
    replay(service, frame[300:].astype({"asked_at": str}), "asked_at", "landed", "status")
    stream = build(printed_dataset(folder, here / "seen.parquet", capsys))
    whole = from_frame(frame, "status", label_time="landed")
    assert list(stream.timeline().times) == list(whole.timeline().times)


def test_rows_of_the_file_that_were_served_again_count_once(here, capsys):
    FLIGHTS[:300].to_csv("f.csv", index=False)
    file = {"path": "f.csv", "target": "status", "label_time": "landed"}
    folder = new_folder(here, trained(config("linear"), "history", **file))
    replay(Service(folder), FLIGHTS[200:].astype({"due": str}), "due", "landed", "status")
    dataset = printed_dataset(folder, here / "seen.parquet", capsys)
    assert build(dataset).n_samples == len(FLIGHTS)
    assert build(dataset | {"repeats": "keep"}).n_samples == len(FLIGHTS) + 100


@pytest.mark.parametrize(("objective", "expected"), [("brier", ["brier"]), ("loss", [])])
def test_the_next_study_keeps_the_objective(here, capsys, objective, expected):
    FRAME[:400].to_csv("e.csv", index=False)
    file = ["dataset=file", "dataset.path=e.csv", "dataset.target=state", "report=false"]
    models = ["study.models=[linear,majority]", "study.incumbent=linear", "study.n_trials=1"]
    run_study("+study=choose", *file, *models, "study.seeds=1", f"study.objective={objective}")
    with (folder := StateFolder.of(here / "reports/choose/model", None)).held():
        serve(Service(folder), range(400, 410))
        export(folder, here / "seen.csv")
    words = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert [word.partition("=")[2] for word in words if "objective" in word] == expected


def test_a_file_without_a_clock_gets_the_services_delay(here, capsys):
    FRAME[:200].to_csv("e.csv", index=False)
    folder = new_folder(here, trained(config("linear"), path="e.csv", target="state"))
    service = Service(folder)
    for n in range(200, 300):
        service.ask([ROWS[n]], [n])
        if n >= 207:
            service.tell([n - 7], [LABELS[n - 7]])
    stream = build(printed_dataset(folder, here / "seen.csv", capsys))
    assert list(TrainerSettings().first_to_use_label(stream)[:285]) == list(range(8, 293))


def test_a_groups_labels_do_not_get_the_services_delay_twice(here, capsys):
    weeks, shops = np.divmod(np.arange(300), 10)
    frame = FRAME[:300].assign(week=weeks, shop=[f"s{n}" for n in shops])
    frame[:250].to_csv("e.csv", index=False)
    service = Service(new_folder(here, trained(config("linear"), path="e.csv", target="state")))
    for _, week in frame[250:].groupby("week"):
        service.ask(week.drop(columns="state").to_dict("records"), week.index.tolist())
        service.tell(week.index.tolist(), week["state"].tolist())
    stream = build(printed_dataset(service.folder, here / "seen.csv", capsys))
    first_users = TrainerSettings().first_to_use_label(stream)[:250]
    assert (weeks[first_users] == weeks[:250] + 1).all()
    assert (first_users <= np.arange(250) + 10).all()  # the shop's own next row


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"drop": ["landed"]}, "as late as in the service"),
        (
            {"label_time": "landed"},
            "at its time in 'landed', and a served one as late as in the service",
        ),
    ],
)
def test_the_next_report_says_that_labels_come_as_in_the_service(here, capsys, settings, words):
    FLIGHTS[:300].to_csv("f.csv", index=False)
    folder = new_folder(here, trained(config("linear"), path="f.csv", target="status", **settings))
    replay(Service(folder), FLIGHTS[300:].astype({"due": str}), "due", "landed", "status")
    export(folder, here / "seen.parquet")
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    dataset = [word for word in command if word.startswith("dataset")]
    run_study(*dataset, "model=linear", "report=false")
    assert label_timing(load_study("adhoc", here), 0) == words


def test_a_later_export_takes_the_place_of_an_earlier_one(here, capsys):
    FRAME[:200].to_csv("e.csv", index=False)
    folder = new_folder(here, trained(config("linear"), path="e.csv", target="state"))
    serve(service := Service(folder), range(200, 250))
    dataset = printed_dataset(folder, here / "first.csv", capsys)
    service.close()
    take_over(folder, trained(config("linear"), **dataset))
    serve(Service(folder), range(250, 300))
    dataset = printed_dataset(folder, here / "second.parquet", capsys)
    assert dataset["served"] == [str(here / "second.parquet")] and build(dataset).n_samples == 300


def test_rows_that_the_file_has_too_are_copies(here, capsys):
    FRAME[:200].to_csv("e.csv", index=False)
    folder = new_folder(here, trained(config("linear"), path="e.csv", target="state"))
    serve(Service(folder), range(100, 300))
    dataset = printed_dataset(folder, here / "seen.csv", capsys)
    assert list(build(dataset).copies().samples) == list(range(200, 300))
    assert build(dataset | {"repeats": "drop"}).n_samples == 300


def test_copies_are_found_although_some_still_wait_for_their_labels(here, capsys):
    FRAME[:400].to_csv("e.csv", index=False)
    folder = new_folder(here, trained(config("linear"), path="e.csv", target="state"))
    serve(service := Service(folder), range(200, 300))
    service.ask(ROWS[300:400], list(range(300, 400)))
    stream = build(printed_dataset(folder, here / "seen.csv", capsys))
    assert list(stream.copies().twins) == list(range(200, 300))


def test_a_row_with_a_mistyped_year_keeps_its_place_in_the_next_study(here, capsys):
    frame = FRAME[:400].assign(time=pd.date_range("2024", periods=400, freq="h").astype(str))
    frame[:200].to_csv("e.csv", index=False)
    service = Service(new_folder(here, trained(config("linear"), path="e.csv", target="state")))
    frame.loc[300, "time"] = frame.loc[300, "time"].replace("2024", "2042")
    for n, row in frame[200:].drop(columns="state").to_dict("index").items():
        service.ask([row], [n])
        service.tell([n], [LABELS[n]])
    stream = build(printed_dataset(service.folder, here / "seen.csv", capsys))
    (batch,) = stream.batches(0)
    assert list(np.flatnonzero(np.isnan(batch.rows.times))) == [300]
    assert list(TrainerSettings().first_to_use_label(stream)[302:399]) == list(range(303, 400))


@pytest.mark.parametrize("stray", [[0], [40], range(100, 180), [3, 500, 1990]])
def test_a_mistyped_year_moves_no_other_rows_label(stray):
    times = np.arange(2000.0) // 4
    asked_at, told_at = np.arange(2000.0), np.arange(2000.0) + 7.5
    clean = label_times_among(times, asked_at, told_at)
    times[stray] += 1e6
    found = label_times_among(times, asked_at, told_at)
    moved = np.delete(found - clean, stray)
    assert moved.max() == 0 and moved.min() >= -2


def test_rows_that_usually_come_out_of_order_get_no_label_before_they_did():
    times = np.arange(3000.0) + np.random.default_rng(0).uniform(0, 500, 3000)
    asked_at = np.arange(3000.0)
    found = label_times_among(times, asked_at, asked_at + 0.5)
    assert list(found) == list(np.maximum.accumulate(times))


def test_a_band_is_exported_as_the_number_that_was_told(here, capsys):
    stream = from_frame(FRAME, "temp", bands=[18, 22])
    service = Service(folder := new_folder(here, online_model(config("linear"), stream)))
    service.ask(FRAME[:60].to_dict("records"), list(range(60)))
    service.tell(list(range(60)), [19.5, *FRAME["temp"][1:60]])
    assert service.correct([0], [20.5], [19.5]) == 1
    dataset = printed_dataset(folder, here / "seen.csv", capsys)
    assert list(pd.read_csv("seen.csv")["temp"]) == [20.5, *FRAME["temp"][1:60]]
    assert dataset["bands"] == [18, 22]


def test_an_export_follows_a_file_with_decimal_commas(here, capsys):
    FRAME[:200].to_csv("e.csv", index=False, sep=";", decimal=",")
    file = {"path": "e.csv", "target": "temp", "bands": [20], "drop": ["state"]}
    service = Service(folder := new_folder(here, trained(config("linear"), **file)))
    service.ask(ROWS[200:202], [0, 1])
    service.tell([0, 1], [19.5, 107.7])
    assert list(build(printed_dataset(folder, here / "seen.csv", capsys)).arrays()[1][-2:]) == [
        0,
        1,
    ]


def test_a_jump_of_the_clock_leaves_no_mark(folder, here, monkeypatch):
    service, real_time = Service(folder), time.time_ns
    for n, days in enumerate([0, 0, 365, 365, 0, -365, 0]):
        monkeypatch.setattr(time, "time_ns", lambda days=days: real_time() + days * 86_400 * 10**9)
        serve(service, [n])
    assert service.journal.ask_of("4").time == pytest.approx(real_time() / 1e3, abs=60e6)
    export(folder, here / "seen.parquet")
    moments = pd.read_parquet("seen.parquet")[["asked_at", "told_at"]].stack()
    assert moments.is_monotonic_increasing and moments.is_unique
    assert moments.max() - moments.min() < pd.Timedelta("1min")


def test_a_clock_that_is_set_right_moves_the_times_before():
    assert list(rising(np.array([1000, 1010, 1020, 30, 40]))) == [9, 19, 29, 30, 40]


@pytest.mark.parametrize("n_own", [45, 52])
@pytest.mark.parametrize("n_replayed", [0, 40])
@pytest.mark.parametrize("n_shops", [1, 6])
def test_weeks_that_start_again_in_service_keep_their_order(
    here, capsys, n_own, n_replayed, n_shops
):
    weeks, shops = np.divmod(np.arange(60 * n_shops), n_shops)
    frame = FRAME[: len(weeks)][["temp", "load"]].assign(
        week=weeks % 52 + 1, shop=shops.astype(str)
    )
    frame[weeks < n_own].to_csv("f.csv", index=False)
    service = Service(
        new_folder(here, trained(config("linear"), "history", path="f.csv", target="temp"))
    )
    first = n_own - n_replayed
    for _, week in frame[weeks >= first].groupby(weeks[weeks >= first]):
        service.ask(week.drop(columns="temp").to_dict("records"), week.index.tolist())
        service.tell(week.index.tolist(), week["temp"].tolist())
    stream = build(printed_dataset(service.folder, here / "seen.csv", capsys))
    assert list(stream.timeline().times) == list(weeks + 1)
    assert list(TrainerSettings().first_to_use_label(stream)) == list((weeks + 1) * n_shops)

    (here / "f.csv").unlink()
    alone = build(printed_dataset(service.folder, here / "alone.csv", capsys))
    assert list(alone.arrays()[1]) == list(frame["temp"][weeks >= first])

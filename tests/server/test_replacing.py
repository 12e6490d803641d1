"""`challenge`, `promote`, `rollback` and `retire`."""

import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import (
    events_frame,
    flights_frame,
    free_port,
    mlflow_client,
    online_model,
    sales_frame,
    same_state,
)
from learner_cases import config
from replay import Client, Server, replay_in_process, replay_with_kills, requests_in_time_order
from services import client_of, enter, new_folder, take_over, trained
from sklearn.metrics import log_loss

import brstudy
from brstudy import from_frame
from brstudy.config.definition import define
from brstudy.errors import Diverged, UserError
from brstudy.server.export import export
from brstudy.server.replacing import challenge, change_roles
from brstudy.server.service import Service
from brstudy.server.state_folder import StateFolder

FLIGHTS = flights_frame(1000).dropna().astype({"due": str}).reset_index(drop=True)
FILE = {"target": "status", "label_time": "landed"}
LATER = FLIGHTS[300:].reset_index(drop=True)
BODIES = list(requests_in_time_order(LATER, "due", "landed", "status"))
FRAME = events_frame(600)
ROWS, LABELS = FRAME.drop(columns="state").to_dict("records"), list(FRAME["state"])


def send(folder, bodies):
    """Start the service, send it the requests, and stop it. Return the outputs of its answers."""
    answers = []
    with closing(Service(folder)) as service:
        for kind, body in bodies:
            answer = getattr(service, kind)(**body)
            answers += [outputs for _, outputs in answer] if kind == "ask" else []
    return answers


def prompt(numbers):
    for n in numbers:
        yield "ask", {"rows": [ROWS[n]], "ids": [n]}
        yield "tell", {"ids": [n], "labels": [LABELS[n]]}


def status_of(folder):
    with closing(Service(folder)) as service, client_of(service) as client:
        return client.get("status").json()


def member(folder, number):
    with closing(Service(folder)) as service:
        return service.roster.member(number).model


def untrained(frame=FRAME, name="linear", target="state", **settings):
    return online_model(config(name), from_frame(frame, target, **settings))


@pytest.fixture(scope="module")
def replaced(tmp_path_factory):
    """A real server whose model was challenged, promoted and rolled back, with kills on the way."""
    directory = tmp_path_factory.mktemp("replaced")
    FLIGHTS[:300].to_csv(path := directory / "f.csv", index=False)
    old, new = (
        trained(config("linear"), kind, path=str(path), **FILE) for kind in ("none", "history")
    )
    old.save(directory / "old")
    new.save(directory / "new")
    folder, port, rng = (
        StateFolder.of(directory / "old", None),
        free_port(),
        np.random.default_rng(0),
    )
    cuts = np.linspace(0, len(BODIES), 5).astype(int)
    parts = [BODIES[start:stop] for start, stop in pairwise(cuts)]
    found = SimpleNamespace(directory=directory, folder=folder, parts=parts, answers=[])
    server = Server(folder.source, port, cwd=directory, stderr=subprocess.DEVNULL)
    with server, ThreadPoolExecutor(1) as pool:
        client = Client(port)
        found.answers.append(replay_with_kills(server, client, parts[0], 0, rng))
        challenge(folder, directory / "new")
        found.answers.append(replay_with_kills(server, client, parts[1], 1, rng))
        found.challenged = client.send("status")
        promoting = pool.submit(change_roles, folder, "promote")
        server.kill_and_restart()
        promoting.result()
        found.promoted = client.send("status")
        found.answers.append(replay_with_kills(server, client, parts[2], 0, rng))
        found.retry = client.send(*BODIES[0])
        change_roles(folder, "rollback")
        with pytest.raises(UserError, match="has no predecessor") as found.refusal:
            change_roles(folder, "rollback")
        found.answers.append(replay_with_kills(server, client, parts[3], 0, rng))
        found.rolled_back = client.send("status")
    found.old, found.new = (
        [replay_in_process(each, part) for part in parts] for each in (old, new)
    )
    found.undisturbed = old
    return found


def test_each_champion_answers_as_if_it_had_served_alone_from_the_start(replaced):
    assert replaced.answers == [*replaced.old[:2], replaced.new[2], replaced.old[3]]
    assert same_state(brstudy.load_model(replaced.folder.model), replaced.undisturbed)


def test_a_promotion_keeps_the_waiting_rows_and_the_answers_to_retries(replaced):
    before, after = replaced.challenged, replaced.promoted
    assert before["n_waiting"] > 0
    assert all(before[name] == after[name] for name in ("n_asked", "n_learnt", "n_waiting"))
    assert (after["model"]["number"], after["predecessor"]["number"]) == (2, 1)
    assert replaced.retry["probabilities"][0] == replaced.old[0][0]


def test_the_margin_is_paired_over_the_rows_since_the_challenge(replaced):
    first = len(replaced.old[0])
    old, new = (
        log_loss(LATER["status"][first:], pd.DataFrame(chain(*each[1:])).astype("float32"))
        for each in (replaced.old, replaced.new)
    )
    challenger = replaced.rolled_back["challenger"]
    margin = challenger["margins"]["log_loss"]
    assert (challenger["number"], challenger["n_paired"]) == (2, len(LATER) - first)
    assert [margin["own"], margin["champion"]] == pytest.approx([new, old], abs=1e-6)
    assert margin["low"] < margin["margin"] == pytest.approx(old - new, abs=1e-6)
    assert margin["high"] > old - new


def test_mlflow_has_the_margin(replaced):
    client = mlflow_client(replaced.directory)
    (run,) = client.search_runs([each.experiment_id for each in client.search_experiments()])
    margin = replaced.rolled_back["challenger"]["margins"]["log_loss"]
    for end in ("margin", "low", "high"):
        assert run.data.metrics[f"challenger/log_loss_{end}"] == pytest.approx(margin[end])


def test_a_challenger_from_the_export_learns_every_label_once(here, capsys):
    FLIGHTS[:300].to_csv("f.csv", index=False)
    folder = new_folder(here, trained(config("linear"), "history", path="f.csv", **FILE))
    send(folder, BODIES[:201])
    export(folder, here / "seen.parquet")
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    new = trained(
        config("linear"), "history", **define(command[3:], here).sweeps[0].base.config["dataset"]
    )
    assert pd.read_parquet("seen.parquet")["status"].isna().any()
    send(folder, BODIES[201:300])
    enter(folder, new)
    send(folder, BODIES[300:])
    assert member(folder, 2).n_learnt == member(folder, 1).n_learnt == len(FLIGHTS)


@pytest.mark.parametrize("n_known", [150, 250])
def test_rows_of_its_own_file_are_neither_learnt_again_nor_counted_in_its_margin(here, n_known):
    folder = new_folder(here, untrained())
    send(folder, prompt(range(100, 200)))
    FRAME[:n_known].to_csv("e.csv", index=False)
    enter(folder, trained(config("linear"), path="e.csv", target="state"))
    send(folder, prompt(range(200, 300)))
    assert member(folder, 2).n_learnt == 300
    assert status_of(folder)["challenger"]["n_paired"] == 300 - max(n_known, 200)


@pytest.mark.parametrize("n_own", [40, 70])
def test_next_years_weeks_are_new_to_a_challenger_that_knows_last_years(here, capsys, n_own):
    weeks = np.arange(110).repeat(5)
    frame = FRAME[:550][["temp"]].assign(week=weeks % 52 + 1, shop=[*"abcde"] * 110)
    frame[weeks < n_own].to_csv("f.csv", index=False)
    bodies = []
    for _, rows in frame[weeks >= n_own].groupby(weeks[weeks >= n_own]):
        ids = rows.index.tolist()
        bodies.append(("ask", {"rows": rows[["week", "shop"]].to_dict("records"), "ids": ids}))
        bodies.append(("tell", {"ids": ids, "labels": rows["temp"].tolist()}))
    folder = new_folder(here, trained(config("linear"), "history", path="f.csv", target="temp"))
    send(folder, bodies[:42])
    export(folder, here / "seen.csv")
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    dataset = define(command[3:], here).sweeps[0].base.config["dataset"]
    enter(folder, trained(config("linear"), "history", **dataset))
    send(folder, bodies[42:])
    assert member(folder, 2).n_learnt == len(frame)


def test_an_exports_rows_are_known_by_their_ids_where_all_rows_are_alike(here):
    FRAME[["site", "state"]][:100].to_csv("e.csv", index=False)
    file = {"path": "e.csv", "target": "state"}
    folder = new_folder(here, trained(config("linear"), **file))
    send(folder, prompt(range(100, 200)))
    export(folder, here / "seen.csv")
    send(folder, prompt(range(200, 300)))
    enter(folder, trained(config("linear"), **file, served="seen.csv"))
    assert member(folder, 2).n_learnt == 300


def test_a_model_that_has_learnt_more_than_its_study_takes_only_the_waiting_rows(here):
    folder = new_folder(here, untrained())
    send(folder, list(prompt(range(100, 200)))[:-1])
    FRAME[:100].to_csv("e.csv", index=False)
    new = trained(config("linear"), path="e.csv", target="state")
    new.learn(ROWS[100:199], LABELS[100:199])
    enter(folder, new)
    send(folder, prompt([199]))
    assert member(folder, 2).n_learnt == 200


@pytest.mark.parametrize(
    ("frame", "settings", "words"),
    [
        (
            FRAME.assign(wind=FRAME["temp"] ** 2),
            {},
            "latest 5 rows. The rows lack the column 'wind'",
        ),
        (FRAME.assign(site=FRAME["temp"] ** 2), {}, "In column 'site', '.*' is not a number"),
        (FRAME, {"target": "temp"}, "it predicts a quantity, but the service classes"),
        (FRAME, {"target": "site"}, "its classes are 'north', .* the service's 'fault', 'ok'"),
        (FRAME.assign(state=FRAME["state"].str.upper()), {}, "its classes are 'FAULT', 'OK'"),
        (FRAME.replace("ok", "fine"), {"name": "br"}, "it lacks the class 'ok'"),
    ],
    ids=["column", "type", "quantity", "classes", "spelling", "lacking"],
)
def test_a_model_that_cannot_read_the_traffic_is_refused(here, frame, settings, words):
    folder = new_folder(here, untrained())
    send(folder, prompt(range(5)))
    with pytest.raises(UserError, match=words):
        enter(folder, untrained(frame, **settings))
    assert status_of(folder)["challenger"] is None


def test_models_with_other_classes_answer_and_are_scored_by_name(here):
    folder = new_folder(here, untrained())
    first = send(folder, prompt(range(50)))
    new = untrained(FRAME.assign(state=FRAME["state"].where(FRAME.index % 9 > 0, "alarm")))
    take_over(folder, new)
    second = send(folder, prompt(range(50, 100)))
    assert second == replay_in_process(new, prompt(range(50, 100)))
    assert send(folder, prompt([0])) == first[:1]
    shares = pd.DataFrame(first + second).fillna(0)
    of_labels = [shares[label][n] for n, label in enumerate(LABELS[:100])]
    assert status_of(folder)["log_loss"] == pytest.approx(-np.log(of_labels).mean())


def test_a_challenger_passes_over_a_row_that_it_cannot_read(here):
    folder = new_folder(here, untrained(FRAME.drop(columns="load")))
    send(folder, prompt(range(5)))
    enter(folder, untrained())
    rows = [ROWS[5], ROWS[6] | {"load": "high"}, ROWS[7]]
    send(folder, [("ask", {"rows": rows, "ids": [5, 6, 7]})])
    with pytest.raises(UserError, match=r"cannot take over.*'high' is not a number"):
        change_roles(folder, "promote")
    send(folder, [("tell", {"ids": [5, 6, 7], "labels": LABELS[5:8]})])
    challenger = status_of(folder)["challenger"]
    assert (challenger["n_unread"], challenger["n_paired"]) == (1, 2)


def test_a_challenger_that_fails_disturbs_no_answer(here):
    def diverge(*_):
        raise Diverged(3)

    folder = new_folder(here, twin := untrained())
    enter(folder, untrained())
    service = Service(folder)
    service.roster.member(2).model.pipeline.run = diverge
    with client_of(service) as client:
        answers = [client.post(kind, json=body).json() for kind, body in prompt(range(3))]
        assert "diverged" in client.get("status").json()["challenger"]["failure"]
    expected = replay_in_process(twin, prompt(range(3)))
    assert [each["probabilities"][0] for each in answers[::2]] == expected


def test_rows_that_waited_before_the_service_began_outlast_a_promotion(here):
    model = untrained()
    model.ask(ROWS[:2], ["a", "b"])
    folder = new_folder(here, model)
    send(folder, [("tell", {"ids": ["a"], "labels": ["ok"]}), *prompt(range(5))])
    take_over(folder, untrained())
    change_roles(folder, "retire", "predecessor")
    send(folder, [("tell", {"ids": ["b"], "labels": ["ok"]})])
    status = status_of(folder)
    assert [status[name] for name in ("n_asked", "n_learnt", "n_waiting")] == [7, 7, 0]
    assert status["predecessor"] is None and not folder.member(1).exists()


def test_a_better_model_of_a_quantity_is_found_better(here):
    frame = sales_frame(150)
    frame[:150].to_csv("s.csv", index=False)
    file = {"path": "s.csv", "target": "sales", "label_time": "counted", "entity": "shop"}
    old, new = (trained(config(name), **file) for name in ("running_mean", "last_week"))
    folder = new_folder(here, old)
    enter(folder, new)
    bodies = list(requests_in_time_order(frame[150:], "day", "counted", "sales"))
    send(folder, bodies)
    errors = [
        pd.DataFrame(replay_in_process(each, bodies))["prediction"]
        - frame["sales"][150:].to_numpy()
        for each in (old, new)
    ]
    challenger = status_of(folder)["challenger"]
    expected = np.sqrt((errors[0] ** 2).mean()) - np.sqrt((errors[1] ** 2).mean())
    assert challenger["margins"]["rmse"]["margin"] == pytest.approx(expected)
    assert challenger["verdict"] == "better"


@pytest.mark.parametrize(("own", "limit"), [(2, 5), (50, 50)])
def test_a_challenger_lets_at_least_as_many_rows_wait_as_the_champion(here, own, limit):
    old, new = untrained(), untrained()
    old.max_waiting, new.max_waiting = 5, own
    folder = new_folder(here, old)
    send(folder, [("ask", {"rows": [ROWS[n]], "ids": [n]}) for n in range(20)])
    take_over(folder, new)
    status = status_of(folder)
    assert (status["max_waiting"], status["n_waiting"]) == (limit, min(limit, 20))


def test_labels_that_a_challenger_passes_over_do_not_hasten_its_held_ones(here):
    frame = sales_frame(70)
    frame[:150].to_csv("s.csv", index=False)
    file = {"path": "s.csv", "target": "sales", "label_time": "counted", "entity": "shop"}
    old, new = (trained(config("linear"), "history", **file) for _ in range(2))
    rows = frame.to_dict("records")
    folder = new_folder(here, old)
    known = ("ask", {"rows": rows[:3], "ids": [0, 1, 2]})
    send(folder, [known, ("tell", {"ids": [0, 1, 2], "labels": list(frame["sales"][:3])})])
    enter(folder, new)
    assert list(member(folder, 2).predict_rows(rows[150:153]).labels) == list(
        new.predict(rows[150:153])
    )

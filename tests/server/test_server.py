"""`brstudy serve`, as a real process on loopback."""

import hashlib
import os
import shlex
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import requests
from finished_study import finish_study
from helpers import (
    cli,
    flights_frame,
    free_port,
    mlflow_client,
    mlflow_runs,
    model_config,
    same_state,
    wait_for,
)
from prometheus_client.parser import text_string_to_metric_families
from replay import Client, Server, replay_in_process, replay_with_kills, requests_in_time_order
from sklearn.metrics import log_loss

import brstudy
from brstudy.evaluation.run import evaluate
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.streams.files.stream import FileStream

MODEL = "reports/choose/model"
FLIGHTS = flights_frame(900).astype({"due": str})
LATER = FLIGHTS[400:].reset_index(drop=True)
BODIES = list(requests_in_time_order(LATER, "due", "landed", "status"))
TOLD = LATER["landed"].notna() & LATER["status"].notna()
TOKEN = "hush-4711"
ROW = BODIES[0][1]["rows"][0]
QUICK = ["study.n_trials=1", "study.seeds=1", "report=false", "workers=1"]


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    directory = tmp_path_factory.mktemp("chosen")
    FLIGHTS[:400].to_csv(directory / "f.csv", index=False)
    file = ["dataset.path=f.csv", "dataset.target=status", "dataset.label_time=landed"]
    done = cli(
        "+study=choose", "dataset=file", *file, "model=linear_history", *QUICK, cwd=directory
    )
    assert "when each is predicted and learnt on its own" in done.stdout
    return directory


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture(scope="module")
def url(chosen, state):
    """The address of a service whose MLflow is down, and that has asked `ROW` under the id `a`."""
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))  # it never listens, so every connection is refused
        away = os.environ | {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{down.getsockname()[1]}"}
        port = free_port()
        with Server(chosen / MODEL, port, "--state", state, env=away, cwd=state):
            Client(port).send("ask", {"rows": [ROW], "ids": ["a"]})
            yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def undisturbed(chosen):
    """The model after it has answered `BODIES` without a server, and its answers."""
    model = brstudy.load_model(chosen / MODEL)
    return SimpleNamespace(model=model, answers=replay_in_process(model, BODIES))


@pytest.fixture(scope="module")
def served(chosen, tmp_path_factory):
    """What a service said while it answered `BODIES` through two kills. It has since stopped."""
    directory = shutil.copytree(chosen, tmp_path_factory.mktemp("served") / "project")
    served = SimpleNamespace(directory=directory)
    port = free_port()
    log = (directory / "log").open("w")
    with log, Server(MODEL, port, cwd=directory, stderr=log) as server:
        client = Client(port)
        served.answers = replay_with_kills(server, client, BODIES, 2, np.random.default_rng(0))
        served.metrics = requests.get(f"http://127.0.0.1:{port}/metrics").text
        served.repeated_ask = client.send(*BODIES[0])
        served.repeated_tell = client.send(*BODIES[-1])
        served.status = client.send("status")
        served.export_output = cli("export", MODEL, "seen.parquet", cwd=directory).stdout
        stalled = socket.create_connection(("127.0.0.1", port))
        head = "POST /ask HTTP/1.1", "Host: localhost", "Content-Type: application/json"
        stalled.sendall("\r\n".join([*head, "Content-Length: 9", "", "{"]).encode())
        client.send("health")
    stalled.close()
    served.exit_code = server.process.wait()
    return served


@pytest.fixture(scope="module")
def live_run(served):
    (run,) = mlflow_runs(mlflow_client(served.directory), "choose", "service")
    return run


@pytest.fixture(scope="module")
def run_on_the_export(served, tmp_path_factory):
    """The run over all samples, in the study whose command the export printed."""
    directory = tmp_path_factory.mktemp("next")
    for name in ("f.csv", "seen.parquet"):
        shutil.copy(served.directory / name, directory)
    command = shlex.split(served.export_output.splitlines()[-1])
    runs = finish_study(directory, *command[3:], "model=linear", "name=next", *QUICK).runs
    (whole,) = runs[runs["phase"] == "model"].itertuples()
    return whole


def test_a_killed_service_answers_as_an_undisturbed_model(served, undisturbed):
    assert served.answers == undisturbed.answers


def test_a_killed_service_ends_in_the_state_of_an_undisturbed_model(served, undisturbed):
    saved = brstudy.load_model(served.directory / "services/choose-model/model")
    assert same_state(saved, undisturbed.model)


def test_it_stops_despite_a_stalled_client_and_leaves_its_journal_whole(served):
    state = served.directory / "services/choose-model"
    assert served.exit_code != -signal.SIGKILL and not list(state.glob("journal.db-*"))
    assert "Traceback" not in (served.directory / "log").read_text()


def test_its_metrics_repeat_its_status(served):
    families = text_string_to_metric_families(served.metrics)
    found = {(each.name, *each.labels.values()): each.value for f in families for each in f.samples}
    assert found["brstudy_rows_asked_total",] == served.status["n_asked"]
    assert found["brstudy_labels_learnt_total", "1"] == served.status["n_learnt"]
    assert found["brstudy_score", "accuracy", "all"] == served.status["accuracy"]
    assert found["brstudy_requests_total", "/ask", "200"] > 0


def test_its_status_names_its_model(served):
    digest = hashlib.sha256((served.directory / MODEL / "data/model.npz").read_bytes()).hexdigest()
    expected = {"number": 1, "learner": "Linear", "study": "choose", "digest": digest}
    assert served.status["model"].items() >= expected.items()


def test_a_repeated_ask_gets_its_first_answer(served, undisturbed):
    assert served.repeated_ask["probabilities"][0] == undisturbed.answers[0]


def test_a_repeated_tell_teaches_nothing(served):
    assert served.repeated_tell == {"n_new": 0}


def test_the_status_counts_and_scores_what_was_served(served, undisturbed):
    status = served.status
    shares = pd.DataFrame(undisturbed.answers)[TOLD]
    labels = LATER["status"][TOLD]
    assert (status["n_asked"], status["n_learnt"]) == (500, TOLD.sum())
    assert status["accuracy"] == pytest.approx((shares.idxmax(axis=1) == labels).mean())
    assert status["log_loss"] == pytest.approx(log_loss(labels, shares.astype("float32")), abs=1e-5)


def test_its_mlflow_run_ends_with_the_scores_of_its_status(served, live_run):
    metrics = live_run.data.metrics
    assert live_run.info.status == "FINISHED" and metrics["n_drifts"] == served.status["n_drifts"]
    assert metrics["accuracy"] == served.status["accuracy"]
    assert metrics["recent/accuracy"] == served.status["recent"]["accuracy"]


def test_its_mlflow_run_shows_the_scores_of_the_study(served, live_run):
    standings = pd.read_csv(served.directory / "reports/choose/standings.csv")
    assert live_run.data.metrics["study/accuracy"] == pytest.approx(standings["accuracy"][0])
    assert live_run.data.metrics["study/log_loss"] == pytest.approx(standings["mean"][0])


def test_an_export_from_a_running_service_holds_every_row_and_label(served):
    seen = pd.read_parquet(served.directory / "seen.parquet")
    assert list(seen["distance"]) == list(LATER["distance"]) and seen["asked_at"].is_unique
    assert list(seen["status"].dropna()) == list(LATER["status"][TOLD])
    assert seen["told_at"].count() == TOLD.sum()


def test_the_command_that_an_export_prints_studies_the_file_and_every_told_row(run_on_the_export):
    assert run_on_the_export.n_samples == FLIGHTS["status"][:400].count() + TOLD.sum()


@pytest.mark.parametrize("name", ["no_change", "majority", "label_history"])
def test_its_baselines_score_as_in_a_study_of_its_export(served, live_run, name):
    path = str(served.directory / "seen.parquet")
    stream = FileStream(path, "status", "asked_at", ["id", "due"], label_time="told_at")
    first_informed = int(TrainerSettings().first_to_use_label(stream).min())
    trainer = {"score_from": first_informed}
    config = {"model": model_config("majority"), "features": {}, "trainer": trainer}
    expected = evaluate(config, stream, 0)[0].metrics[f"{name}_accuracy"]
    assert live_run.data.metrics[f"recent/{name}_accuracy"] == expected


def test_a_second_server_on_the_same_state_is_refused(url, chosen, state):
    done = cli("serve", chosen / MODEL, "--state", state, "--port", "0", cwd=state, ok=False)
    assert "Another server is using" in done.stderr


def test_serving_beyond_loopback_needs_a_token(chosen):
    done = cli("serve", MODEL, "--host", "192.0.2.1", cwd=chosen, ok=False)
    assert "BRSTUDY_TOKEN" in done.stderr


@pytest.fixture(scope="module")
def guarded(chosen, tmp_path_factory):
    """What a service with a token said, before and after a new study replaced the saved model."""
    directory = shutil.copytree(chosen, tmp_path_factory.mktemp("guarded") / "project")
    guarded = SimpleNamespace(directory=directory)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    environment = os.environ | {"BRSTUDY_TOKEN": TOKEN}
    with (directory / "log").open("w") as log:
        options = {"cwd": directory, "stdout": log, "stderr": subprocess.STDOUT}
        with Server(MODEL, port, env=environment, **options) as server:
            Client(port).send("openapi.json")
            body = {"rows": [ROW], "ids": [1]}
            guarded.without_token = [
                requests.post(f"{url}/ask?token={TOKEN}", json=body, headers=headers)
                for headers in ({}, {"Authorization": "Bearer wrong"})
            ]
            guarded.with_token = requests.post(f"{url}/ask", json=body, headers=bearer)

            study = ["model=majority", "name=choose", "study.save_model=true", *QUICK[1:]]
            finish_study(directory, *study)
            server.kill_and_restart()
            wait_for(lambda: "now holds another model" in (directory / "log").read_text())
            Client(port).send("openapi.json")
            guarded.status = requests.get(f"{url}/status", headers=bearer).json()
    return guarded


def test_only_the_token_in_the_header_lets_a_request_in(guarded):
    assert [answer.status_code for answer in guarded.without_token] == [401, 401]
    assert guarded.with_token.ok


def test_the_token_reaches_no_log_or_other_file(guarded):
    files = [path for path in guarded.directory.rglob("*") if path.is_file()]
    assert not any(TOKEN.encode() in path.read_bytes() for path in files)


def test_a_new_study_does_not_replace_the_model_in_service(guarded):
    assert (guarded.status["n_asked"], guarded.status["classes"]) == (1, ["late", "on time"])


def too_long():
    for _ in range(11):
        yield b" " * 1_000_000


GOOD = {"rows": [ROW], "ids": ["b"]}
AS_JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("path", "request_", "status", "words"),
    [
        ("ask", {"json": GOOD, "headers": {"Origin": "http://page.example"}}, 403, "web pages"),
        ("ask", {"json": GOOD, "headers": {"Host": "page.example"}}, 403, "localhost"),
        ("ask", {"json": GOOD, "headers": {"X-Forwarded-For": "192.0.2.1"}}, 403, "needs a token"),
        ("ask", {"json": GOOD, "headers": {"Content-Type": "text/plain"}}, 415, "Content-Type"),
        ("ask", {"data": b" " * 10_000_001, "headers": AS_JSON}, 413, "10,000,000 bytes"),
        ("ask", {"data": too_long(), "headers": AS_JSON}, 413, "10,000,000 bytes"),
        ("ask", {"data": "{", "headers": AS_JSON}, 422, "JSON"),
        ("ask", {"data": "[" * 100_000, "headers": AS_JSON}, 400, "parsing"),
        ("ask", {"json": {"rows": [ROW]}}, 422, "ids: Field required"),
        ("ask", {"json": {"rows": [{}] * 10_001, "ids": []}}, 422, "at most 10000"),
        (
            "ask",
            {"json": {"rows": [ROW, ROW | {"distance": "\ud800"}], "ids": [1, 2]}},
            400,
            "not a number",
        ),
        ("ask", {"json": {"rows": [ROW, {"plane": "N1"}], "ids": [1, 2]}}, 400, "lack the column"),
        ("ask", {"json": {"rows": [ROW | {"plane": [1]}], "ids": [1]}}, 400, "single value"),
        ("ask", {"json": {"rows": [ROW | {"distance": 1}], "ids": ["a"]}}, 409, "other rows: 'a'"),
        ("tell", {"json": {"ids": ["a", "z"], "labels": ["late", "late"]}}, 400, "ids: 'z'"),
        ("tell", {"json": {"ids": ["a", "a"], "labels": ["late", "late"]}}, 400, "repeated"),
        ("tell", {"json": {"ids": ["a"], "labels": ["ltae"]}}, 400, "new_classes"),
        (
            "tell",
            {"json": {"ids": ["a"], "labels": ["x" * 201], "new_classes": True}},
            400,
            "200 characters",
        ),
        ("tell", {"json": {"ids": ["a"], "labels": [None]}}, 400, "is a gap"),
        ("tell", {"json": {"ids": ["a"], "labels": [{"a": 1}]}}, 400, "single value"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_gets_a_clear_refusal_and_changes_nothing(url, path, request_, status, words):
    before = requests.get(f"{url}/status").json()
    answer = requests.post(f"{url}/{path}", **request_)
    assert answer.status_code == status and words in answer.json()["detail"]
    assert requests.get(f"{url}/status").json() == before


def test_four_clients_at_once_lose_nothing_while_mlflow_is_down(url):
    port = int(url.rpartition(":")[2])
    before = Client(port).send("status")

    def work(name):
        client = Client(port)
        for number in range(100):
            client.send("ask", {"rows": [ROW], "ids": [f"{name}{number}"]})
            client.send("tell", {"ids": [f"{name}{number}"], "labels": ["late"]})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "wxyz"))
    after = Client(port).send("status")
    assert [after[name] - before[name] for name in ("n_asked", "n_learnt")] == [400, 400]


def test_another_label_for_a_told_row_is_a_conflict(url):
    assert requests.post(f"{url}/ask", json={"rows": [ROW], "ids": ["told"]}).ok
    assert requests.post(f"{url}/tell", json={"ids": ["told"], "labels": ["late"]}).ok
    answer = requests.post(f"{url}/tell", json={"ids": ["told"], "labels": ["on time"]})
    assert answer.status_code == 409


def test_the_examples_in_its_openapi_docs_work(url):
    paths = requests.get(f"{url}/openapi.json").json()["paths"]
    for path in ("/ask", "/tell", "/correct"):
        content = paths[path]["post"]["requestBody"]["content"]["application/json"]
        assert requests.post(url + path, json=content["example"], headers={"Origin": url}).ok
    assert "/status" in paths and requests.get(f"{url}/docs").ok

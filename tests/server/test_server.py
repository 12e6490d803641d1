"""`brstudy serve`, as a real process on loopback."""

import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import requests
from helpers import cli, flights_frame, free_port, mlflow_client, mlflow_runs, same_state, wait_for
from replay import Client, Server, replay_with_kills, requests_in_time_order
from sklearn.metrics import log_loss

import brstudy

MODEL = "reports/choose/model"
FLIGHTS = flights_frame(900).astype({"due": str})
LATER = FLIGHTS[400:].reset_index(drop=True)
BODIES = list(requests_in_time_order(LATER, "due", "landed", "status"))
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


@pytest.fixture
def project(chosen, here):
    shutil.copytree(chosen, here, dirs_exist_ok=True)
    return here


@pytest.fixture(scope="module")
def url(chosen, tmp_path_factory):
    """Of a service whose MLflow is down, and that has asked the row `ROW` under the id `a`."""
    port, state = free_port(), tmp_path_factory.mktemp("state")
    away = os.environ | {"MLFLOW_TRACKING_URI": "http://127.0.0.1:9"}
    with Server(chosen / MODEL, port, "--state", state, env=away, cwd=state):
        Client(port).send("ask", {"rows": [ROW], "ids": ["a"]})
        yield f"http://127.0.0.1:{port}"


def test_a_killed_service_ends_as_an_undisturbed_one_and_reports_and_exports(project):
    undisturbed, expected = brstudy.load_model(MODEL), []
    for kind, body in BODIES:
        if (answer := getattr(undisturbed, kind)(**body)) is not None:
            expected += answer.astype(float).to_dict("records")

    with Server(MODEL, port := free_port()) as server:
        client = Client(port)
        assert replay_with_kills(server, client, BODIES, 2, np.random.default_rng(0)) == expected
        assert client.send(*BODIES[0])["probabilities"][0] == expected[0]
        assert client.send(*BODIES[-1]) == {"n_new": 0}
        status = client.send("status")
        assert "Another server is using" in cli("serve", MODEL, "--port", "0", ok=False).stderr
        command = cli("export", MODEL, "seen.parquet").stdout.splitlines()[-1]
    assert same_state(brstudy.load_model("services/choose-model/model"), undisturbed)

    told = LATER["landed"].notna() & LATER["status"].notna()
    shares, labels = pd.DataFrame(expected)[told], LATER["status"][told]
    assert (status["n_asked"], status["n_learnt"]) == (500, told.sum())
    assert status["accuracy"] == pytest.approx((shares.idxmax(axis=1) == labels).mean())
    assert status["log_loss"] == pytest.approx(log_loss(labels, shares.astype("float32")), abs=1e-5)

    (live,) = mlflow_runs(mlflow_client(project), "choose", "service")
    metrics, standings = live.data.metrics, pd.read_csv("reports/choose/standings.csv")
    assert live.info.status == "FINISHED" and metrics["n_drifts"] == status["n_drifts"]
    assert metrics["accuracy"] == metrics["recent/accuracy"] == status["accuracy"]
    assert metrics["study/accuracy"] == pytest.approx(standings["accuracy"][0])
    assert metrics["study/log_loss"] == pytest.approx(standings["mean"][0])

    seen = pd.read_parquet("seen.parquet")
    assert list(seen["distance"]) == list(LATER["distance"]) and seen["asked_at"].is_unique
    assert list(seen["status"].dropna()) == list(labels) and seen["told_at"].count() == told.sum()
    runs = brstudy.run_study(*shlex.split(command)[3:], "model=linear", "name=next", *QUICK)
    (whole,) = runs[runs["phase"] == "model"].itertuples()
    assert whole.n_samples == told.sum()
    for name in ("no_change", "majority", "label_history"):
        assert metrics[f"recent/{name}_accuracy"] == getattr(whole, f"{name}_accuracy")


def test_a_token_guards_it_reaches_no_log_and_a_new_study_does_not_replace_it(project):
    assert "BRSTUDY_TOKEN" in cli("serve", MODEL, "--host", "192.0.2.1", ok=False).stderr
    token, port = "hush-4711", free_port()
    url, bearer = f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {token}"}
    with (project / "log").open("w") as log:
        options = {"stdout": log, "stderr": subprocess.STDOUT}
        with Server(MODEL, port, env=os.environ | {"BRSTUDY_TOKEN": token}, **options) as server:
            Client(port).send("openapi.json")
            body = {"rows": [ROW], "ids": [1]}
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                answer = requests.post(f"{url}/ask?token={token}", json=body, headers=headers)
                assert answer.status_code == 401
            assert requests.post(f"{url}/ask", json=body, headers=bearer).ok

            brstudy.run_study("model=majority", "name=choose", "study.save_model=true", *QUICK[1:])
            server.kill_and_restart()
            wait_for(lambda: "now holds another model" in (project / "log").read_text())
            Client(port).send("openapi.json")
            status = requests.get(f"{url}/status", headers=bearer).json()
    assert (status["n_asked"], status["classes"]) == (1, ["late", "on time"])
    files = [path for path in project.rglob("*") if path.is_file()]
    assert not any(token.encode() in path.read_bytes() for path in files)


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
    assert (
        requests.post(f"{url}/tell", json={"ids": ["w0"], "labels": ["on time"]}).status_code == 409
    )


def test_the_examples_in_its_openapi_docs_work(url):
    paths = requests.get(f"{url}/openapi.json").json()["paths"]
    for path in ("/ask", "/tell"):
        content = paths[path]["post"]["requestBody"]["content"]["application/json"]
        assert requests.post(url + path, json=content["example"], headers={"Origin": url}).ok
    assert "/status" in paths and requests.get(f"{url}/docs").ok

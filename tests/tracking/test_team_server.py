"""A real MLflow server on PostgreSQL, behind a small gateway that can refuse requests."""

import os
import re
import secrets
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace

import optuna
import psycopg
import pytest
import requests
from finished_study import finish_study
from helpers import (
    BRSTUDY,
    ROOT,
    SMALL,
    cli,
    free_port,
    install_faulty,
    mlflow_runs,
    results,
    running,
    wait_for,
)
from mlflow import MlflowClient

from brstudy import load_results, run_study
from brstudy.errors import UserError

STUDY = ["model=majority", "study.seeds=2", "reuse=false", *SMALL]
HOST = "127.0.0.2"  # like a machine's name, it is refused unless the server is told of it


class Server:
    """It runs the manual's command."""

    def __init__(self, database, folder):
        self.database, self.folder, self.stack = database, folder, ExitStack()
        self.address = f"http://{HOST}:{(port := free_port())}"
        recipe = re.search(r"mlflow server .*?\n```", (ROOT / "docs/clusters.md").read_text(), re.S)
        own = {"mlflow-host": HOST, "5000": port, "/srv/mlflow": folder, "workers 2": "workers 1"}
        words = re.sub("|".join(own), lambda found: str(own[found[0]]), recipe[0][:-3])
        words = [
            database if "PASSWORD" in word else word for word in words.replace("\\", "").split()
        ]
        self.command = [sys.executable, "-m", *words]
        self.client = MlflowClient(self.address)

    def start(self):
        quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
        options = {"env": os.environ | quiet, "cwd": self.folder}
        self.stack.enter_context(running(self.command, f"{self.address}/health", **options))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not (admin := os.environ.get("TESTS_POSTGRES_URL")):
        pytest.skip("TESTS_POSTGRES_URL does not name a PostgreSQL server; .ci/run starts one")
    name, password = f"test_{secrets.token_hex(4)}", f"hush{secrets.token_hex(4)}"
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")
        for suffix in ("", "_optuna"):
            connection.execute(f"CREATE DATABASE {name}{suffix} OWNER {name}")
        url = f"postgresql+psycopg://{name}:{password}@127.0.0.1:{connection.info.port}/{name}"
    server = Server(url, tmp_path_factory.mktemp("served"))
    server.password = password
    with server.stack:
        server.start()
        yield server


@contextmanager
def gateway_to(server):
    """Send studies to the server through a gateway.

    Set its `refuse(path)` to return a status and a body, or None to let the request pass.
    """

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not (answer := gateway.refuse(self.path)):
                headers = {"Content-Type": self.headers.get("Content-Type")}
                url = server.address + self.path
                passed = requests.request(self.command, url, data=body, headers=headers)
                answer = passed.status_code, passed.content
            self.send_response(answer[0])
            self.send_header("Content-Length", len(answer[1]))
            self.end_headers()
            self.wfile.write(answer[1])

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

        def log_message(self, *_):
            pass

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as gateway,
        pytest.MonkeyPatch.context() as monkeypatch,
    ):
        gateway.refuse = lambda path: None
        threading.Thread(target=gateway.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{gateway.server_port}")
        yield gateway
        gateway.shutdown()


@pytest.fixture
def gateway(server, here):
    with gateway_to(server) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def limited(server, tmp_path_factory):
    """A study behind a rate limit, and what the server held of it before a rerun with one seed."""
    numbers = count()
    slow_down = {0: (429, b'{"message": "Slow down"}'), 4: (429, b"Slow down")}
    away = {9: (502, b"Away")}  # at the first contact, that would be a wrong address

    def refuse(path):
        refusals = slow_down | away if "runs" in path else slow_down
        return refusals.get(next(numbers) % 11)

    directory = tmp_path_factory.mktemp("limited")
    words = [*STUDY, "name=limited", "dataset.n_samples=9000", "study.save_model=true"]
    with gateway_to(server) as gateway:
        gateway.refuse = refuse
        study = finish_study(directory, *words)
        stored = mlflow_runs(server.client, "limited")
        models = server.client.search_logged_models([stored[0].info.experiment_id])
        finish_study(directory, *words, "study.seeds=1", "study.save_model=false")
    return SimpleNamespace(runs=study.runs, output=study.output, stored=stored, models=models)


def test_a_rate_limit_is_waited_out_and_nothing_is_stored_twice(server, limited):
    assert [run.data.tags["brstudy.kind"] for run in limited.stored] == ["trial"] * 2 + ["run"] * 3
    assert {run.info.status for run in limited.stored} == {"FINISHED"}
    windows = server.client.get_metric_history(limited.runs["run_id"][0], "curve/window_accuracy")
    assert len(windows) == 30
    assert sum(each.value for each in windows) / 30 == pytest.approx(limited.runs["accuracy"][0])


def test_the_server_gets_each_parents_dataset(limited):
    assert {run.inputs.dataset_inputs[0].dataset.name for run in limited.stored[:2]} == {"sine"}


def test_the_server_gets_the_saved_model(server, limited):
    (model,) = limited.models
    files = server.client.list_logged_model_artifacts(model.model_id)
    assert "MLmodel" in [file.path for file in files]


def test_the_server_gets_the_models_scores_settings_and_dataset(server, limited):
    (model,) = limited.models
    means = limited.runs.query("phase == 'grid'")[["accuracy", "log_loss"]].mean()
    expected = means.add_prefix("study/").to_dict()
    assert {each.key: each.value for each in model.metrics} == pytest.approx(expected)
    assert "over 2 seeds" in model.tags["mlflow.note.content"]
    assert model.params["dataset.n_samples"] == "9000"
    dataset = server.client.get_run(model.source_run_id).inputs.dataset_inputs[0].dataset
    datasets = {(each.dataset_name, each.dataset_digest) for each in model.metrics}
    assert datasets == {("sine", dataset.digest)}
    assert len(server.client.get_metric_history(model.source_run_id, "study/accuracy")) == 1


def test_a_study_prints_the_address_of_its_runs_on_the_server(limited):
    number = limited.stored[0].info.experiment_id
    assert f"/#/experiments/{number}/runs?workflowType=" in limited.output


def test_a_superseded_run_says_so_on_the_server(server, limited):
    assert server.client.get_run(limited.runs["run_id"][1]).info.run_name.startswith("(superseded)")


@pytest.mark.parametrize(
    ("path", "status", "body"),
    [
        ("experiments/search", 401, b"<html>Log in</html>"),
        ("runs/create", 403, b'{"message": "Forbidden"}'),
        ("log-batch", 413, b"<html>Too large</html>"),
        ("trace.parquet", 413, b"<html>Too large</html>"),
    ],
)
def test_a_gateways_refusal_is_reported_and_not_repeated(gateway, path, status, body):
    refused = []
    gateway.refuse = lambda asked: path in asked and (refused.append(asked) or (status, body))
    with pytest.raises(UserError, match=f"cannot be used: it answered {status}"):
        run_study(*STUDY, "study.seeds=1", "name=refused")
    assert len(refused) == 1


def test_someone_elses_experiment_is_never_written_into(server, gateway):
    client = server.client
    numbers = {name: client.create_experiment(name) for name in ("theirs", "their_deleted")}
    client.delete_experiment(numbers["their_deleted"])
    for name, number in numbers.items():
        before = client.get_experiment(number)
        with pytest.raises(UserError, match="is not a study"):
            run_study(*STUDY, f"name={name}")
        assert vars(client.get_experiment(number)) == vars(before)


def test_someone_elses_study_is_refused_until_it_loses_its_tags(server, gateway, monkeypatch):
    client = server.client
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "first")
    runs = run_study(*STUDY, "name=shared")
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "second")
    with pytest.raises(UserError, match="on this server is first's"):
        run_study(*STUDY, "name=shared")
    for tag in ("brstudy.owner", "brstudy.study"):
        client.delete_experiment_tag(client.get_experiment_by_name("shared").experiment_id, tag)
    assert load_results("shared").equals(runs) and run_study(*STUDY, "name=shared").equals(runs)


def test_only_ones_own_studies_are_copied_from_and_deleted(server, gateway, monkeypatch, capsys):
    study = [*STUDY, "seed=77", "reuse=true"]
    for user, name, n_new in [("first", "paid", 2), ("first", "free", 0), ("second", "apart", 2)]:
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
        run_study(*study, f"name={name}")
        assert f"{name}: {n_new} new runs" in capsys.readouterr().out
    assert "is first's" in cli("delete", "paid", ok=False).stderr
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "first")
    cli("delete", "paid")
    assert server.client.get_experiment_by_name("paid").lifecycle_stage == "deleted"
    assert results(load_results("free")).equals(results(load_results("apart")))


@pytest.fixture(scope="module")
def restarted(server, tmp_path_factory):
    """A study during which the server restarted. It was then deleted there, and run again."""
    directory = tmp_path_factory.mktemp("restarted")
    install_faulty(directory)
    team = os.environ | {
        "MLFLOW_TRACKING_URI": server.address.replace("//", f"//me:{server.password}@"),
        "BRSTUDY_OPTUNA_STORAGE": f"{server.database}_optuna",
    }
    study = ["model=faulty", "model.pause=0.2", "study.seeds=8", "study.grid.model.guess=[0,1]"]
    study += SMALL
    n_before = len(list(server.folder.glob("**/trace.parquet")))
    log = directory / "log"
    with log.open("w") as file:
        options = {"cwd": directory, "env": team, "stdout": file, "stderr": subprocess.STDOUT}
        with running([*BRSTUDY, *study, "report=true"], **options) as coordinator:
            wait_for(lambda: len(list(server.folder.glob("**/trace.parquet"))) >= n_before + 3)
            server.stack.close()
            wait_for(lambda: "Waiting for it" in log.read_text())
            server.start()
            assert coordinator.wait(180) == 0, log.read_text()
    runs = mlflow_runs(server.client, "adhoc")
    server.client.delete_experiment(runs[0].info.experiment_id)
    rerun = cli(*study, "study.seeds=1", cwd=directory, env=team)
    return SimpleNamespace(directory=directory, output=log.read_text(), runs=runs, rerun=rerun)


def test_a_server_that_restarts_loses_no_run(restarted):
    assert "16 new runs" in restarted.output and len(restarted.runs) == 18
    assert {run.info.status for run in restarted.runs} == {"FINISHED"}


def test_a_study_that_was_deleted_on_the_server_is_run_again(restarted):
    assert "2 new runs" in restarted.rerun.stdout


def test_a_teams_storage_takes_the_place_of_the_local_databases(server, restarted):
    assert not list(restarted.directory.glob("mlruns/*.db"))
    assert len(optuna.get_all_study_summaries(f"{server.database}_optuna")) == 1


def test_the_password_reaches_no_run_and_no_file(server, restarted):
    assert server.password not in str(restarted.runs)
    paths = [*restarted.directory.rglob("*"), *server.folder.rglob("*")]
    files = [path for path in paths if path.is_file()]
    assert not any(server.password.encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize(
    ("variable", "url"),
    [
        ("MLFLOW_TRACKING_URI", "http://me:hush@127.0.0.1:9"),
        ("BRSTUDY_OPTUNA_STORAGE", "postgresql+psycopg://me:hush@127.0.0.1:9/optuna"),
    ],
)
def test_an_absent_server_is_named_without_its_password(here, variable, url):
    done = cli("model=linear", *SMALL, env=os.environ | {variable: url}, ok=False)
    assert "127.0.0.1:9" in done.stderr and "hush" not in done.stdout + done.stderr


@pytest.mark.parametrize("uri", ["databricks", "databricks://profile"])
def test_databricks_is_refused_by_name(here, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(UserError, match="Databricks is not supported"):
        run_study(*STUDY)

"""A Dask scheduler, an MLflow server and PostgreSQL, all real and on loopback."""

import os
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import optuna
import psycopg
import pytest
from distributed import Client
from helpers import (
    BRSTUDY,
    ROOT,
    SMALL,
    cli,
    events_frame,
    free_port,
    install_faulty,
    mlflow_runs,
    results,
    running,
    wait_for,
    write,
)
from mlflow import MlflowClient

from brstudy import load_results, run_study
from brstudy.errors import UserError

DASK = Path(sys.executable).with_name("dask")


@contextmanager
def cluster(folder, n_workers=2, **options):
    """Its processes live in their own folder, and cannot see the study's."""
    folder.mkdir()
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [
        DASK,
        "worker",
        address,
        *local,
        "--nthreads",
        1,
        "--no-nanny",
        "--local-directory",
        folder,
    ]
    with ExitStack() as stack:
        stack.enter_context(running([DASK, "scheduler", *local, "--port", port], cwd=folder))
        workers = [
            stack.enter_context(running(worker, cwd=folder, **options)) for _ in range(n_workers)
        ]
        with Client(address, timeout=60) as client:
            client.wait_for_workers(n_workers)
        yield ["executor=dask", f"executor.address={address}"], workers


def test_a_cluster_that_loses_a_worker_gives_the_local_table(here):
    install_faulty(here)
    events_frame().to_csv("e.csv")
    study = ["dataset=file", "dataset.path=e.csv", "dataset.target=state", "report=false"]
    study += ["study.models=[br,faulty]", "study.seeds=12", "model.width=16", "model.pause=0.2"]
    with cluster(here / "cluster") as (executor, workers):
        with running([*BRSTUDY, *study, *executor, "name=remote"]) as coordinator:
            wait_for(lambda: len(list(here.glob("mlruns/artifacts/*/*/artifacts"))) > 13)
            workers[0].kill()
            assert coordinator.wait(120) == 0
        local = run_study(*study, "name=local")
        assert results(load_results("remote")).equals(results(local))
        assert set(local["status"]) == {"finished"}

        source = (here / "faulty.py").read_text()
        write("faulty.py", source.replace("return self.guess", "return 1"))
        cli(*study, *executor, "study.seeds=1")
        assert load_results("adhoc")["accuracy"][1] == pytest.approx(1 - local["accuracy"].iloc[-1])
        assert len(list(here.glob("cluster/**/faulty.py"))) <= 1  # the killed worker's copy


def test_without_an_address_a_cluster_starts_on_loopback(here):
    cli("model=linear", "executor=dask", *SMALL)
    assert results(load_results("adhoc")).equals(
        results(run_study("model=linear", "name=local", *SMALL))
    )


def test_a_worker_of_another_version_is_refused(here):
    shutil.copytree(ROOT / "brstudy", here / "old/brstudy")
    write("old/brstudy/__init__.py", '__version__ = "0.0.1"\n')
    with cluster(here / "cluster", 1, env=os.environ | {"PYTHONPATH": str(here / "old")}) as (
        executor,
        _,
    ):
        assert "has brstudy 0.0.1" in cli("model=linear", *executor, *SMALL, ok=False).stderr


@pytest.fixture
def database():
    """The URL of a new database, with its owner's password."""
    if not (admin := os.environ.get("TESTS_POSTGRES_URL")):
        pytest.skip("TESTS_POSTGRES_URL does not name a PostgreSQL server; .ci/run starts one")
    name, password = f"test_{secrets.token_hex(4)}", f"hush{secrets.token_hex(4)}"
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")
        for suffix in ("", "_optuna"):
            connection.execute(f"CREATE DATABASE {name}{suffix} OWNER {name}")
        yield (
            f"postgresql+psycopg://{name}:{password}@127.0.0.1:{connection.info.port}/{name}",
            password,
        )


def test_a_team_server_that_restarts_loses_no_run(here, database, monkeypatch):
    (url, password), port = database, free_port()
    install_faulty(here)
    address = f"http://127.0.0.1:{port}"
    server = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", url, "--port", port]
    server += ["--workers", 1, "--artifacts-destination", here / "served"]
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    monkeypatch.setenv("MLFLOW_MODEL_CATALOG_URI", "")
    team = os.environ | {
        "MLFLOW_TRACKING_URI": f"http://me:{password}@127.0.0.1:{port}",
        "BRSTUDY_OPTUNA_STORAGE": f"{url}_optuna",
    }
    study = [
        "model=faulty",
        "model.pause=0.1",
        "study.seeds=10",
        "study.grid.model.guess=[0,1]",
        *SMALL,
    ]
    with ExitStack() as stack, (here / "log").open("w") as log:
        with running(server, f"{address}/health"):
            command = [*BRSTUDY, *study, "report=true"]
            coordinator = stack.enter_context(
                running(command, env=team, stdout=log, stderr=subprocess.STDOUT)
            )
            wait_for(lambda: len(list(here.glob("served/**/trace.parquet"))) >= 5)
        wait_for(lambda: "Waiting for it" in (here / "log").read_text())
        with running(server, f"{address}/health"):
            assert coordinator.wait(180) == 0, (here / "log").read_text()
            runs = mlflow_runs(client := MlflowClient(address), "adhoc")
            assert len(runs) == 22 and {run.info.status for run in runs} == {"FINISHED"}
            child = next(run for run in runs if "mlflow.parentRunId" in run.data.tags)
            assert len(client.get_metric_history(child.info.run_id, "curve/window_accuracy")) == 15
            assert "0 new runs" in cli(*study, "report=true", env=team).stdout
            client.delete_experiment(child.info.experiment_id)
            assert "2 new runs" in cli(*study, "study.seeds=1", env=team).stdout
    assert "20 new runs" in (here / "log").read_text() and not list(here.glob("mlruns/*.db"))
    assert len(optuna.get_all_study_summaries(f"{url}_optuna")) == 1
    assert password not in str(runs)
    assert not any(
        password.encode() in path.read_bytes() for path in here.rglob("*") if path.is_file()
    )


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


def test_an_absent_scheduler_is_a_plain_error(here):
    with pytest.raises(UserError, match="No Dask scheduler answers"):
        run_study("model=linear", "executor=dask", "executor.address=carrier-pigeon://home", *SMALL)

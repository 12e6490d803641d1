"""A real Dask scheduler on loopback."""

import os
import shutil
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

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
    results,
    running,
    wait_for,
    write,
)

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


STUDY = ["dataset=file", "dataset.path=e.csv", "dataset.target=state", "report=false"]
STUDY += ["study.models=[br,faulty]", "study.seeds=12", "model.width=16", "model.pause=0.2"]


@pytest.fixture(scope="module")
def reduced(tmp_path_factory):
    """A running cluster that lost one of its two workers during the study `remote`."""
    directory = tmp_path_factory.mktemp("study")
    install_faulty(directory)
    events_frame().to_csv(directory / "e.csv")
    folder = tmp_path_factory.mktemp("dask") / "cluster"
    with cluster(folder) as (executor, workers):
        with running([*BRSTUDY, *STUDY, *executor, "name=remote"], cwd=directory) as coordinator:
            wait_for(lambda: len(list(directory.glob("mlruns/artifacts/*/*/artifacts"))) > 13)
            workers[0].kill()
            assert coordinator.wait(120) == 0
        yield SimpleNamespace(executor=executor, folder=folder, study_directory=directory)


def test_a_cluster_that_loses_a_worker_gives_the_local_table(reduced, here):
    shutil.copytree(reduced.study_directory, here, dirs_exist_ok=True)
    local = run_study(*STUDY, "name=local", "reuse=false")
    assert results(load_results("remote")).equals(results(local))
    assert set(local["status"]) == {"finished"}


def test_edited_code_replaces_the_old_on_a_running_cluster(reduced, here):
    shutil.copytree(reduced.study_directory, here, dirs_exist_ok=True)
    source = (here / "faulty.py").read_text()
    write("faulty.py", source.replace("return self.guess", "return 1"))
    cli(*STUDY, *reduced.executor, "study.seeds=1")
    before = load_results("remote")["accuracy"].iloc[-1]
    assert load_results("adhoc")["accuracy"][1] == pytest.approx(1 - before)
    assert len(list(reduced.folder.rglob("faulty.py"))) <= 1  # the killed worker's copy


def test_a_cluster_is_sent_no_more_runs_than_a_time_budget_lets_it_start(reduced, here):
    install_faulty(here)
    study = ["model=faulty", "model.pause=1", *SMALL, "study.seeds=20", "study.time_budget=3"]
    runs = run_study(*study, *reduced.executor)
    assert set(runs["status"]) == {"finished", "pending"}


def test_without_an_address_a_cluster_starts_on_loopback(here):
    cli("model=linear", "executor=dask", *SMALL)
    assert results(load_results("adhoc")).equals(
        results(run_study("model=linear", "name=local", "reuse=false", *SMALL))
    )


def test_a_worker_of_another_version_is_refused(here):
    shutil.copytree(ROOT / "brstudy", here / "old/brstudy")
    write("old/brstudy/__init__.py", '__version__ = "0.0.1"\n')
    with cluster(here / "cluster", 1, env=os.environ | {"PYTHONPATH": str(here / "old")}) as (
        executor,
        _,
    ):
        assert "has brstudy 0.0.1" in cli("model=linear", *executor, *SMALL, ok=False).stderr


def test_an_absent_scheduler_is_a_plain_error(here):
    with pytest.raises(UserError, match="No Dask scheduler answers"):
        run_study("model=linear", "executor=dask", "executor.address=carrier-pigeon://home", *SMALL)

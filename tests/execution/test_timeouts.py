"""A learner that hangs, and holds the GIL."""

import psutil
import pytest
from finished_study import finish_study
from helpers import BRSTUDY, SMALL, install_faulty, running, wait_for

from brstudy import run_study

HANGING = ["model=faulty", "model.fault=hang", *SMALL]


@pytest.fixture(scope="module", params=["local", "dask"])
def timed_out(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("timed_out")
    install_faulty(directory)
    finish_study(directory, *HANGING, "name=warm")  # compiles, and leaves seed 1 out
    limited = ["study.seeds=3", "trainer.timeout=8", "reuse=false", f"executor={request.param}"]
    return finish_study(directory, *HANGING, *limited)


def test_a_timeout_costs_that_run_alone(timed_out):
    assert list(timed_out.runs["status"]) == ["finished", "failed", "finished"]
    assert "trainer.timeout=8 seconds" in timed_out.runs["reason"][1]


def test_another_timeout_keeps_the_finished_runs(timed_out, here):
    timed_out.copy_to(here)
    again = run_study(*HANGING, "trainer.timeout=60")
    assert again["run_id"][0] == timed_out.runs["run_id"][0]


def test_a_hung_worker_does_not_outlive_its_study(here):
    install_faulty(here)
    with running([*BRSTUDY, *HANGING, "seed=1"]) as coordinator:
        wait_for((here / "hanging").exists)
        (worker,) = coordinator.children()
        coordinator.terminate()
        try:
            wait_for(lambda: has_ended(worker), seconds=20)
        finally:
            if not has_ended(worker):
                worker.kill()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True

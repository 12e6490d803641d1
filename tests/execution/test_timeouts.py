"""A learner that hangs, and holds the GIL."""

import psutil
import pytest
from helpers import BRSTUDY, SMALL, install_faulty, running, wait_for

from brstudy import run_study

HANGING = ["model=faulty", "model.fault=hang", *SMALL]


@pytest.mark.parametrize("executor", ["local", "dask"])
def test_a_timeout_costs_that_run_alone(here, executor):
    install_faulty(here)
    run_study(*HANGING, "name=warm")  # compiles, and leaves seed 1 out
    runs = run_study(
        *HANGING, "study.seeds=3", "trainer.timeout=8", "reuse=false", f"executor={executor}"
    )
    assert list(runs["status"]) == ["finished", "failed", "finished"]
    assert "trainer.timeout=8 seconds" in runs["reason"][1]
    again = run_study(*HANGING, "trainer.timeout=60")
    assert again["run_id"][0] == runs["run_id"][0]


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

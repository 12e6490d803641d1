"""Kills a study's coordinator and runs the study again. `benchmarks/kill_drill.py` uses it too."""

import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import psutil
from helpers import BRSTUDY, results

SEARCH = [
    *("+study=br_search", "study.datasets=[led,sine]", "study.n_trials=12", "study.seeds=2"),
    *("dataset.n_samples=4000", "model.width=64", "name=drill", "report=false", "workers=2"),
]


def start(arguments, directory):
    command = [*BRSTUDY, *arguments]
    return psutil.Popen(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def finish(arguments, directory):
    process = start(arguments, directory)
    errors = process.communicate()[1].decode()
    assert process.returncode == 0, errors


def tables(directory):
    """Return everything that the study found, less its timings."""
    runs = results(pd.read_csv(Path(directory, "reports/drill/runs.csv")))
    with closing(sqlite3.connect(Path(directory, "mlruns/mlflow.db"))) as db:
        stored = db.execute(
            """SELECT value, status FROM runs JOIN tags USING (run_uuid)
               WHERE key = 'brstudy.key' ORDER BY value"""
        ).fetchall()
    with closing(sqlite3.connect(Path(directory, "mlruns/optuna.db"))) as db:
        trials = db.execute(
            """SELECT study_name, number, state, value FROM studies JOIN trials USING (study_id)
               LEFT JOIN trial_values USING (trial_id) ORDER BY 1, 2"""
        ).fetchall()
    assert len(set(stored)) == len(stored) and {status for _, status in stored} == {"FINISHED"}
    return runs.to_csv(), stored, trials


def survivors(directory):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if str(directory) in " ".join(process.cmdline()) and process.status() != "zombie":
                found.append(process)
    return found


def kill_and_resume(arguments, directory, is_time):
    """Kill once `is_time(seconds since the start)`. Tell whether the study was still running."""
    process, started = start(arguments, directory), time.monotonic()
    while process.poll() is None and not is_time(time.monotonic() - started):
        time.sleep(0.002)
    was_running = process.poll() is None
    if was_running:
        process.kill()
    process.communicate(timeout=30)  # the workers share this pipe, so they have ended too
    assert not survivors(directory)
    finish(arguments, directory)
    return was_running

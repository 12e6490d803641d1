"""Kills a study's coordinator at seeded random moments, and checks what a rerun makes of it."""

import argparse
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import psutil

SEARCH = [
    *("+study=br_search", "study.datasets=[led,sine]", "study.n_trials=12", "study.seeds=2"),
    *("dataset.n_samples=4000", "model.width=64", "name=drill", "report=false", "workers=2"),
]


def start(arguments, directory):
    command = [sys.executable, "-m", "brstudy", *arguments]
    return psutil.Popen(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def finish(arguments, directory):
    process = start(arguments, directory)
    errors = process.communicate()[1].decode()
    assert process.returncode == 0, errors


def tables(directory):
    """Everything that the study found, less its timings."""
    report = Path(directory, "reports/drill")
    runs = pd.read_csv(report / "runs.csv").drop(
        columns=["samples_per_second", "cpu_seconds", "run_id"]
    )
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
    """`is_time(seconds since the start)` says when to kill."""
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    n_kills, rng = parser.parse_args().kills, random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BRSTUDY_CACHE_DIR"] = str(cache := Path(scratch, "cache"))

        def new_folder():
            for template in cache.glob("databases/*"):
                template.unlink()  # so that MLflow's migrations run, and can be hit
            return Path(tempfile.mkdtemp(dir=scratch))

        finish(SEARCH, new_folder())  # compiles
        started = time.monotonic()
        finish(SEARCH, folder := new_folder())
        duration, expected = time.monotonic() - started, tables(folder)
        for kill in range(n_kills):  # one in each equal part of the study's time
            moment = (kill + rng.random()) / n_kills * duration
            while not kill_and_resume(SEARCH, folder := new_folder(), lambda t, at=moment: t > at):
                moment *= 0.9  # the study had already ended
            assert tables(folder) == expected
            print(f"kill {kill + 1} at {moment:.2f} of {duration:.2f} s: the same tables")


if __name__ == "__main__":
    main()

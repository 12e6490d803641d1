"""Whole commands, timed from outside. Name the parts to run, or none for all of them."""

import multiprocessing
import os
import resource
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, closing, redirect_stdout, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import plain_study
import psutil

from brstudy import run_study
from brstudy.evaluation.run import evaluate
from brstudy.streams.generators import RBF

DELTA = "+study=delta_sensitivity"
LINEAR = "brstudy.learners.linear.Linear"


def timed(*arguments, program=("-m", "brstudy"), ok=True):
    """Seconds, and the largest resident size in MB of the coordinator and of a worker."""
    start, peaks = time.perf_counter(), [0, 0]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([sys.executable, *program, *arguments], **quiet)
    while True:
        with suppress(psutil.TimeoutExpired):
            assert (process.wait(0.25) == 0) == ok
            return time.perf_counter() - start, *peaks
        with suppress(psutil.Error):
            workers = [p for p in process.children() if "brstudy.execution.worker" in p.cmdline()]
            for kind, each in [(0, process), *((1, worker) for worker in workers)]:
                peaks[kind] = max(peaks[kind], each.memory_info().rss // 2**20)


def learner_seconds(name):
    runs = pd.read_csv(f"reports/{name}/runs.csv")
    return (runs["n_samples"] / runs["samples_per_second"]).sum()


def overhead():
    seconds = {}
    for workers in (1, 2):
        Path(str(workers)).mkdir()
        with chdir(str(workers)):
            seconds[workers], _, memory = timed(DELTA, f"workers={workers}")
            learning = learner_seconds("delta_sensitivity") / workers
            extra = seconds[workers] / learning - 1
            print(f"{workers} workers of {memory} MB: {seconds[workers]:.1f} s", end=", ")
            print(f"{extra:.1%} above the learners' {learning:.1f} s")
    print(f"two workers against one: {seconds[1] / seconds[2]:.2f}x")
    with chdir("2"):
        print(f"rerun without the report: {timed(DELTA, 'report=false')[0]:.2f} s")
        print(f"--help: {timed('--help')[0]:.2f} s; list: {timed('list')[0]:.2f} s")
        print(f"config error: {timed('model.detla=1', ok=False)[0]:.2f} s")


def against_plain():
    size = [f"study.seeds={plain_study.SEEDS}", f"dataset.n_samples={plain_study.SAMPLES}"]
    ours = timed(DELTA, "study.datasets=[sine,led]", *size, "workers=1", "report=false")[0]
    plain = timed(program=[plain_study.__file__])[0]
    print(f"plain script {plain:.1f} s, brstudy {ours:.1f} s: {plain / ours:.1f}x")


def long_stream():
    for n in (1_000_000, 10_000_000):
        memory = timed("dataset=rbf", f"dataset.n_samples={n}", f"name=n{n}")[2]
        runs, page = pd.read_csv(f"reports/n{n}/runs.csv"), Path(f"reports/n{n}/report.html")
        print(
            f"{n:,} samples: {1e6 * learner_seconds(f'n{n}') / n:.2f} µs each, {memory} MB, "
            f"{runs['n_drifts'][0]} drifts, {runs['n_switches'][0]} switches, "
            f"report {page.stat().st_size // 1000} kB"
        )
    with closing(sqlite3.connect("mlruns/mlflow.db")) as db:
        query = "SELECT key, count(*) FROM metrics WHERE key LIKE 'curve/%' GROUP BY run_uuid, key"
        print("most points in a curve:", dict(sorted(db.execute(query), key=lambda row: row[1])))


def peak_above_idle(n_samples, keep_probabilities):
    """The bytes by which one run raises the resident size of a process that is warmed up."""
    model, trainer = {"_target_": LINEAR}, {"keep_probabilities": keep_probabilities}
    config = {"model": model, "features": {}, "trainer": trainer}
    evaluate(config, RBF(3000), 0)
    idle = psutil.Process().memory_info().rss
    evaluate(config, RBF(n_samples), 0)
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - idle


def memory_per_sample(n_samples=10_000_000):
    for keeps in (False, True):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            n_bytes = fresh.submit(peak_above_idle, n_samples, keeps).result()
        print(f"keep_probabilities={keeps}: {n_bytes / n_samples:.1f} bytes a sample")


def many_runs():
    """Runs with 400-point curves that cost a worker little, so recording sets the pace.

    They share their labels, so the baselines are computed once. With MLFLOW_TRACKING_URI set it
    measures that server, on fewer runs.
    """
    n_trials = 50 if (uri := os.environ.get("MLFLOW_TRACKING_URI")) else 300
    pd.DataFrame(np.random.default_rng(0).integers(2, size=(4000, 2)), columns=["x", "y"]).to_csv(
        "e.csv", index=False
    )
    study = ["dataset=file", "dataset.path=e.csv", "dataset.target=y"]
    study += ["model=no_change", "trainer.window=10", "trainer.score_pending=false"]
    study += ["study.seeds=10", f"study.grid.features.row_span={list(range(1, n_trials + 1))}"]
    name, start = f"many-{time.time_ns()}", time.process_time()
    with redirect_stdout(None):
        run_study(*study, f"name={name}", "report=false", "reuse=false")
    each, ended = (time.process_time() - start) / (10 * n_trials), time.time()
    print(f"the coordinator's CPU time per run: {1000 * each:.0f} ms")
    from mlflow import MlflowClient

    client = MlflowClient(uri or f"sqlite:///{Path.cwd()}/mlruns/mlflow.db")
    experiment = client.get_experiment_by_name(name).experiment_id
    runs = client.search_runs([experiment], "tags.`brstudy.kind` = 'run'", max_results=5000)
    thirds = np.array_split(np.sort([run.info.end_time / 1000 for run in runs])[60:], 3)
    rates = ", ".join(f"{len(third) / np.ptp(third):.1f}" for third in thirds)
    print(f"{len(runs):,} runs; recorded per second in each third: {rates}")
    overall = len(runs) / (ended - min(run.info.end_time for run in runs) / 1000)
    print(f"with their parents and the summary: {overall:.1f}")


def files():
    def write(n):
        X, y = RBF(n, n // 5).arrays(0)
        frame = pd.DataFrame(X.round(4)).add_prefix("x")
        frame.assign(site=np.array(list("abcdefgh"))[np.arange(n) % 8], state=y).to_csv("e.csv")
        return "dataset=file", "dataset.path=e.csv", "dataset.target=state"

    print(f"choose on 50,000 rows: {timed('+study=choose', *write(50_000))[0]:.0f} s")
    file = write(1_000_000)
    for workers in (1, 4):
        run = ["model=linear", "study.seeds=8", f"workers={workers}", f"name=w{workers}"]
        seconds, coordinator, worker = timed(*file, *run, "report=false", "reuse=false")
        print(
            f"1,000,000 rows, 8 runs, {workers} workers: {seconds:.1f} s, coordinator "
            f"{coordinator} MB, a worker {worker} MB with the shared samples"
        )


def main():
    every_part = overhead, against_plain, long_stream, memory_per_sample, many_runs, files
    parts = {part.__name__: part for part in every_part}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        timed("+study=choose", "dataset.n_samples=600", "study.n_trials=1")  # fills the caches
    for name in sys.argv[1:] or parts:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            parts[name]()


if __name__ == "__main__":
    main()

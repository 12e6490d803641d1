"""ABR's figures. Name the parts to run, or none for all.

`real` needs the tutorial's flights.csv.gz in BRSTUDY_DATA_DIR. `speed` needs CapyMOA and Java.
`peers` shows the scores that `moa_peers.py` has left, and `rivals` reads `+study=real_streams`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from moa_peers import NEW_STREAMS, PAPER_STREAMS, SCORES, bundled_stream, score_peer

from brstudy import run_study
from brstudy.features.pipeline import Pipeline
from brstudy.learners.abr import ABR
from brstudy.schema import Schema

COLUMNS = ["accuracy", "log_loss", "calibration_error"]


def real():
    flights = Path(os.environ["BRSTUDY_DATA_DIR"], "flights.csv.gz")
    at_landing = [f"dataset.path={flights}", "dataset.target=late", "dataset.label_time=landed"]
    cases = {
        "electricity": ["dataset=electricity", "study.seeds=3"],
        "electricity_48": ["dataset=electricity", "study.seeds=3", "trainer.label_delay=48"],
        "weather": ["dataset=weather", "study.seeds=3"],
        "nomao": ["dataset=nomao", "study.seeds=3"],
        "flights": ["dataset=file", *at_landing],
        "airlines": ["dataset=airlines"],
    }
    means = {
        name: run_study("model=abr", *case, f"name=abr_{name}", "report=false")[COLUMNS].mean()
        for name, case in cases.items()
    }
    print(pd.DataFrame(means).T.to_markdown(floatfmt=".4f"))


def rivals():
    runs = run_study("+study=real_streams", "report=false")
    table = 100 * runs.pivot_table("accuracy", ["dataset", "trainer.label_delay"], "model")
    lead = table["abr"] - table[["refit", "label_history"]].max(axis=1)
    print("ABR's lead over the better of refit and label_history, in points")
    print(lead.unstack().to_markdown(floatfmt="+.2f"))


def peers():
    streams = PAPER_STREAMS + NEW_STREAMS
    arguments = [f"study.datasets={streams}", "study.models=[abr,no_change]", "study.seeds=3"]
    runs = run_study(*arguments, "name=abr_peers", "report=false")
    if SCORES.exists():
        runs = pd.concat([runs, pd.read_csv(SCORES)])
    table = 100 * runs.pivot_table("accuracy", "dataset", "model").loc[streams]
    table.loc["mean"] = table.mean()
    print(table.to_markdown(floatfmt=".2f"))


def speed():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    stream = bundled_stream("electricity")
    (X, y), rates = stream.arrays(), []
    for _ in range(3):
        start = time.perf_counter()
        Pipeline.of(ABR, stream.schema).test_then_train(X, y)
        rates.append(len(y) / (time.perf_counter() - start))
    ours, theirs = statistics.median(rates), score_peer("arf_100", X, y, 0)[1]
    print(f"Electricity: ABR {ours:,.0f}/s, ARF-100 {theirs:,.0f}/s: {ours / theirs:.0f}x")


def compilation():
    run = [sys.executable, "-m", "brstudy", "model=abr", "dataset.n_samples=500", "report=false"]
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"BRSTUDY_CACHE_DIR": f"{folder}/cache"}
        for name in ("cold", "warm"):
            start = time.perf_counter()
            subprocess.run(
                [*run, f"name={name}", "reuse=false"], cwd=folder, env=environment, check=True
            )
            seconds.append(time.perf_counter() - start)
    print(f"from an empty cache: {seconds[0]:.0f} s; from a warm one: {seconds[1]:.0f} s")


def endurance():
    """A million rows with every hazard at once, against the same stream's clean end."""
    stream = bundled_stream("rbf")
    stream.n_samples = n = 1_000_000
    clean, y = stream.arrays(0)
    X = np.c_[clean, np.arange(n)]
    X[300_000:550_000, :-1], X[550_000:800_000, :-1], X[[3, 850_000], 0] = 0, 7, 1e12
    learner, sizes = Pipeline.of(ABR, Schema(X.shape[1], stream.schema.n_classes)), []
    for rows, labels in zip(np.split(X, 10), np.split(y, 10), strict=True):
        hits = learner.test_then_train(rows, labels) == labels
        learner.take_events()
        sizes.append(psutil.Process().memory_info().rss // 2**20)
    fresh = Pipeline.of(ABR, stream.schema).test_then_train(clean[-120_000:], y[-120_000:])
    unharmed = (fresh[-100_000:] == y[-100_000:]).mean()
    print(f"the last 100,000 rows: {hits.mean():.2%}, against {unharmed:.2%} without hazards")
    print(f"MB after each 100,000: {sizes}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, rivals, peers, compilation, endurance, speed)}
    for name in sys.argv[1:] or parts:
        parts[name]()

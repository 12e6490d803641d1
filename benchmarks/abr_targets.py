"""ABR beside the peers that `moa_peers.py` scored, on streams that others made, and under strain.

Name the parts to run, or none for all. `speed` and `unseen` need CapyMOA and Java.
"""

import os
import statistics
import sys
import time

import numpy as np
import pandas as pd
from moa_peers import NEW_STREAMS, PAPER_STREAMS, SCORES, bundled_stream, score_peer
from river import datasets

from brstudy import run_study
from brstudy.features.scaling import Scaled
from brstudy.learners.abr import ABR
from brstudy.learners.br import BR
from brstudy.schema import Schema


def correct(kind, X, y, seed=0):
    return Scaled(kind(Schema(X.shape[1], int(y.max()) + 1), seed)).test_then_train(X, y) == y


def accuracy():
    for streams in (PAPER_STREAMS, NEW_STREAMS):
        arguments = [f"study.datasets={streams}", "study.models=[abr,br,no_change]"]
        runs = run_study(*arguments, "study.seeds=10", "name=abr_targets", "report=false")
        peers = pd.read_csv(SCORES).query("dataset in @streams")
        same_seeds = runs[(runs["model"] == "abr") & runs["seed"].isin(peers["seed"])]
        rows = pd.concat([runs, peers, same_seeds.assign(model="abr, the peers' seeds")])
        table = 100 * rows.pivot_table("accuracy", "dataset", "model").loc[streams]
        table.loc["mean"] = table.mean()
        print(table.to_markdown(floatfmt=".2f"))


def unseen():
    """The real datasets that ship with River. None was used to develop ABR."""
    for data in (
        datasets.Phishing(),
        datasets.Bananas(),
        datasets.ImageSegments(),
        datasets.Shuttle(),
    ):
        rows, labels = zip(*data, strict=True)
        X, y = pd.DataFrame(rows).to_numpy(float), np.unique(labels, return_inverse=True)[1]
        scores = {
            kind.__name__: np.mean([correct(kind, X, y, s) for s in range(3)]) for kind in (ABR, BR)
        }
        scores["ARF-100"] = np.mean([score_peer("arf_100", X, y, seed)[0] for seed in range(3)])
        print(
            type(data).__name__, len(y), *(f"{name} {score:.2%}" for name, score in scores.items())
        )


def speed():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    X, y = bundled_stream("electricity").arrays()
    rates = []
    for _ in range(3):
        start = time.perf_counter()
        correct(ABR, X, y)
        rates.append(len(y) / (time.perf_counter() - start))
    ours, theirs = statistics.median(rates), score_peer("arf_100", X, y, 0)[1]
    print(f"Electricity: ABR {ours:,.0f}/s, ARF-100 {theirs:,.0f}/s: {ours / theirs:.0f}x")


def endurance():
    stream = bundled_stream("rbf")
    stream.n_samples = n = 1_000_000
    X, y = stream.arrays(0)
    middle = (np.arange(n) >= 300_000) & (np.arange(n) < 800_000)
    spiked = X.copy()
    spiked[[3, 500_000], 0] = 1e12
    cases = {
        "plain": X,
        "500,000 zero rows": np.where(middle[:, None], 0, X),
        "500,000 constant rows": np.where(middle[:, None], 7, X),
        "a growing feature": np.c_[X, np.arange(n)],
        "outliers of 1e12": spiked,
    }
    for name, rows in cases.items():
        hits = correct(ABR, rows, y)
        after, last = hits[800_000:810_000].mean(), hits[-100_000:].mean()
        print(f"{name}: {after:.2%} on the 10,000 from 800,000, {last:.2%} on the last 100,000")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, unseen, speed, endurance)}
    for name in sys.argv[1:] or parts:
        parts[name]()

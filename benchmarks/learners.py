"""Each learner's speed on Electricity against a peer: one core, the same process, in turns.

Give words to run only the pairs whose names hold one of them.
"""

import os
import statistics
import sys
import tempfile
import time
from functools import cache, partial

import numpy as np
import pandas as pd
import tests_path  # noqa: F401
import torch
import torch_loops
from numba import njit
from river import linear_model, preprocessing
from threadpoolctl import threadpool_limits

from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.kernels.linalg import add_rows, add_scaled
from brstudy.kernels.simd import padded_zeros
from brstudy.learners.abr import ABR
from brstudy.learners.br import BR, OGDOnly, RLSOnly, Switch
from brstudy.learners.hbp import HBP
from brstudy.learners.iadm import IADM
from brstudy.learners.linear import Linear
from brstudy.learners.random_features import OLRVFL, OSELM, OLedRVFL
from brstudy.streams.files.stream import FileStream
from brstudy.streams.public import Electricity

ROUNDS, PEER_SAMPLES = 5, 2000
PAPER = {"depth": 5, "width": 256}
STREAM = Electricity()
X, y = STREAM.arrays()
STANDARD = np.clip((X - X.mean(axis=0)) / X.std(axis=0), -5, 5)


def ours(kind, delay=0, **settings):
    """A whole run, with its scaler and detector."""
    learner = Pipeline.of(kind, STREAM.schema, **settings)
    return run_prequential(
        learner, STREAM, 0, TrainerSettings(label_delay=delay)
    ).samples_per_second


@cache
def timed_stream():
    """Electricity as a user's file, whose labels come up to two days late and out of order."""
    due = pd.date_range("2024-01-01", periods=len(y), freq="30min")
    known = due + pd.to_timedelta(np.random.default_rng(0).integers(2880, size=len(y)), "min")
    with tempfile.TemporaryDirectory() as folder:
        frame = pd.DataFrame(X).add_prefix("x").assign(due=due, known=known, up=y)
        frame.to_parquet(path := f"{folder}/timed.parquet")
        return FileStream(path, "up", time="due", label_time="known")


def with_label_times(kind):
    learner = Pipeline.of(kind, timed_stream().schema)
    return run_prequential(learner, timed_stream(), 0, TrainerSettings()).samples_per_second


def plain_torch(kind, **settings):
    network = kind([6, *[256] * 5], 2, **settings)
    torch_loops.run(network, STANDARD[:200], y[:200])
    start = time.perf_counter()
    torch_loops.run(network, STANDARD[200:][:PEER_SAMPLES], y[200:][:PEER_SAMPLES])
    return PEER_SAMPLES / (time.perf_counter() - start)


def river_logistic():
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    samples = [(dict(enumerate(x)), bool(label)) for x, label in zip(X.tolist(), y, strict=True)]
    start = time.perf_counter()
    for x, label in samples:
        model.predict_one(x)
        model.learn_one(x, label)
    return len(y) / (time.perf_counter() - start)


@njit(_nrt=False)
def sweep(weights, out, rows, factors, n):
    for _ in range(n):
        add_rows(out, len(out), weights, rows, factors, len(rows))
        for k in range(len(rows) - 1, -1, -1):
            add_scaled(weights[rows[k]], 1e-9, factors[:256])


def bare_traffic():
    """Steps per second if one only read the active rows going up, and rewrote them going down."""
    learner, n_active = OGDOnly(STREAM.schema), []
    for start in range(0, len(y), 500):
        learner.test_then_train(STANDARD[start : start + 500], y[start : start + 500])
        n_active.append(learner.core.layers.n_active.sum())
    chosen = np.random.default_rng(0).permutation(1024)[: int(np.mean(n_active))]
    weights, vectors = padded_zeros(1024, 256, dtype="f4"), padded_zeros(2, 1024, dtype="f4")
    arguments = (weights, vectors[0, :256], np.sort(chosen).astype(np.uint32), vectors[1])
    sweep(*arguments, 1)
    start = time.perf_counter()
    sweep(*arguments, 20_000)
    return 20_000 / (time.perf_counter() - start)


class PapersRule(Switch):
    def __init__(self, delta):
        self.delta = delta

    def is_stable(self, errors):
        spread = 100 * errors.mean(axis=1).std()
        self.record("spread", spread)
        return spread <= self.delta + 1e-9


TORCH_LOOP = partial(plain_torch, torch_loops.MLP)
PAIRS = {
    "BR / torch loop": (partial(ours, BR), TORCH_LOOP),
    "ogd / torch loop": (partial(ours, OGDOnly), TORCH_LOOP),
    "rls / torch loop": (partial(ours, RLSOnly), TORCH_LOOP),
    "ogd / its cache traffic alone": (partial(ours, OGDOnly), bare_traffic),
    "BR 1x64 / River logistic": (partial(ours, BR, depth=1, width=64), river_logistic),
    **{
        f"{kind.__name__} / with label times": (
            partial(ours, kind),
            partial(with_label_times, kind),
        )
        for kind in (BR, ABR, Linear)
    },
    "BR / BR with delay 48": (partial(ours, BR), partial(ours, BR, delay=48)),
    "switch / BR": (partial(ours, BR, switch=PapersRule(4)), partial(ours, BR)),
    "switch, always asked / BR": (
        partial(ours, BR, switch=PapersRule(-1), block_size=20),
        partial(ours, BR, delta=-1, block_size=20),
    ),
    "switch 1x64 / BR 1x64": (
        partial(ours, BR, switch=PapersRule(4), depth=1, width=64),
        partial(ours, BR, depth=1, width=64),
    ),
    **{
        f"rls, forgetting {factor} / rls": (
            partial(ours, RLSOnly, forgetting=factor),
            partial(ours, RLSOnly),
        )
        for factor in (0.999, 0.99)
    },
    "HBP / torch HBP": (
        partial(ours, HBP, lr=0.001, **PAPER),
        partial(plain_torch, torch_loops.HBP),
    ),
    # A short first stage, so that the peer is timed with its penalty on, as ours mostly is.
    "IADM / torch IADM": (
        partial(ours, IADM, lr=0.001, **PAPER),
        partial(plain_torch, torch_loops.IADM, stage=200),
    ),
    "OS-ELM / torch loop": (partial(ours, OSELM, **PAPER), TORCH_LOOP),
    "OLRVFL / torch loop": (partial(ours, OLRVFL, **PAPER), TORCH_LOOP),
    "OLedRVFL / torch loop": (partial(ours, OLedRVFL, **PAPER), TORCH_LOOP),
}


def main():
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    threadpool_limits(1)
    print(f"Samples per second: medians of {ROUNDS} rounds, and the range of the ratio")
    for name, pair in PAIRS.items():
        if not any(word in name for word in sys.argv[1:] or [""]):
            continue
        rounds = [[measure() for measure in pair] for _ in range(ROUNDS)]
        first, second = map(statistics.median, zip(*rounds, strict=True))
        ratios = [a / b for a, b in rounds]
        print(
            f"{name:30} {first:10,.0f} / {second:8,.0f} = {statistics.median(ratios):5.2f}x"
            f"  ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


if __name__ == "__main__":
    main()

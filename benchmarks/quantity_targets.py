"""The figures of quantities. Name the parts to run, or none for all.

`tables` reads users' tables as `history_targets.py` does. `speed` needs the `moa` extra and Java.
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import chdir

import numpy as np
import pandas as pd
from history_targets import study, table
from moa_peers import bundled_stream

from brstudy.features.pipeline import Pipeline
from brstudy.learners.abr import ABR

# As a separate implementation of the manual's recipe scored: the RMSE of its mix, and the interval
# score of its quantile trees.
RECIPE = {
    "rentals_hour": (42.38, 206.2),
    "rentals_day": (52.95, 252.5),
    "power": (219.0, 1207.0),
    "turbine": (5.460, 27.66),
    "sales": (30.00, 98.09),
}
PUBLISHED = {
    "bike": 47.32,
    "elevators": 0.00220,
    "ailerons": 0.0484,
    "house8l": 33601.0,
    "fried": 1.637,
    "abalone": 2.163,
}


def tables():
    """The default ABR, with nothing named but the labels. The first tenth is not scored."""
    rows = {}
    for name, (rmse, interval_score) in RECIPE.items():
        settings = table(name)
        first = len(pd.read_csv(settings["path"])) // 10
        runs = study({"study.datasets": [settings]}, "model=abr", f"trainer.score_from={first}")
        run = runs.iloc[0]
        rows[name] = {
            "best naive": run.filter(like="_rmse").dropna().min(),
            "rmse": run["rmse"],
            "to the mix": run["rmse"] / rmse,
            "coverage": run["coverage"],
            "interval score": run["interval_score"],
            "to the quantile trees": run["interval_score"] / interval_score,
        }
    found = pd.DataFrame(rows).T
    print(found.to_markdown(floatfmt=".4g"))
    for ratio in ("to the mix", "to the quantile trees"):
        print(f"geometric mean of the ratios {ratio}: {np.exp(np.log(found[ratio]).mean()):.3f}")


def papers():
    """The RMSE on the papers' files, with and without history."""
    variants = {"abr_plain": {"base": "abr", "history": False}}
    models = ["abr", "abr_plain", "br", "no_change"]
    settings = {"datasets": list(PUBLISHED), "models": models, "variants": variants}
    runs = study({"study": settings | {"seeds": 3}})  # as +study=regression has
    found = runs.pivot_table("rmse", "dataset", "model").loc[list(PUBLISHED), models]
    print(found.assign(published=pd.Series(PUBLISHED)).to_markdown(floatfmt=".5g"))


def peer_speed(name, X, y):
    """Samples per second of a CapyMOA regressor with its defaults, in CapyMOA's own loop."""
    from capymoa import regressor
    from capymoa.stream import NumpyStream

    stream = NumpyStream(X, y, target_type="numeric")
    learner = getattr(regressor, name)(stream.get_schema())
    seconds = 0.0
    for instance in stream:
        start = time.perf_counter()
        learner.predict(instance)
        learner.train(instance)
        seconds += time.perf_counter() - start
    return len(y) / seconds


def speed():
    """ABR with its history and intervals against two of CapyMOA's regressors, on one core."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    stream = bundled_stream("bike")
    X, y = stream.arrays()
    rates = []
    for _ in range(5):
        start = time.perf_counter()
        Pipeline.of(ABR, stream.schema).test_then_train(X, y)
        rates.append(len(y) / (time.perf_counter() - start))
    ours = statistics.median(rates)
    for name in ("StreamingGradientBoostedRegression", "AdaptiveRandomForestRegressor"):
        theirs = peer_speed(name, X, y)
        print(f"Bike: ABR {ours:,.0f}/s, {name} {theirs:,.0f}/s: {ours / theirs:.1f}x")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, papers, speed)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            parts[name]()

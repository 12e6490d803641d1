"""The figures of entities, seasons and text. Name the parts to run, or none for all.

`tables` and `ablation` read users' tables from the folder `tables` in BRSTUDY_DATA_DIR. Each is a
.csv.gz file with the columns `time`, `known` and `label`.
"""

import os
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pandas as pd
import psutil

from brstudy import from_frame, run_study
from brstudy.evaluation.run import evaluate
from brstudy.learners.abr.class_experts import EXPERTS

# The log loss of the recipe that the manual describes, as a separate implementation of it scored.
RECIPE = {"storms": 0.844, "sales_band": 0.516, "tweets": 0.496, "strikes": 0.183}
OTHER_TABLES = {"claims": {}, "swabs": {"drop": ["subject_id"]}}
ABLATED_STREAMS = ["electricity", "weather", "insects", "hyperplane_short", "agrawal"]
ABLATED_STREAMS += ["moving_rbf", "led_gradual", "rbf_many_classes", "led_runs", "regions"]


def table(name):
    path = Path(os.environ["BRSTUDY_DATA_DIR"], "tables", f"{name}.csv.gz")
    settings = {"path": str(path), "name": name, "target": "label", "label_time": "known"}
    return settings | OTHER_TABLES.get(name, {})


def study(*settings):
    with redirect_stdout(None):
        return run_study(*settings, "report=false")


def tables():
    """The default ABR, with nothing named but the labels. The first tenth is not scored."""
    scores = {}
    for name in [*RECIPE, *OTHER_TABLES]:
        settings = table(name)
        first = len(pd.read_csv(settings["path"])) // 10
        runs = study({"study.datasets": [settings]}, "model=abr", f"trainer.score_from={first}")
        scores[name] = runs.iloc[0][["accuracy", "log_loss"]]
    found = pd.DataFrame(scores).T.astype(float).assign(recipe=pd.Series(RECIPE))
    found["ratio"] = found["log_loss"] / found["recipe"]
    print(found.to_markdown(floatfmt=".4f"))
    print(f"geometric mean of the ratios: {np.exp(np.log(found['ratio']).mean()):.3f}")


def generated_tickets(n_rows=15_000, n_queues=60):
    """Texts of twelve words, of which a few are typical of the ticket's queue."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(own) for own in rng.choice(list(ascii_lowercase), (3000, 6))])
    queues = rng.integers(n_queues, size=n_rows)
    typical = 30 * queues[:, None] + rng.integers(30, size=(n_rows, 12))
    chosen = np.where(
        rng.random((n_rows, 12)) < 0.2, typical, rng.integers(3000, size=(n_rows, 12))
    )
    frame = pd.DataFrame({"text": map(" ".join, words[chosen]), "label": [f"q{n}" for n in queues]})
    frame.to_csv("tickets.csv", index=False)
    return {"path": "tickets.csv", "name": "tickets", "target": "label"}


def ablation():
    """The rise in log loss, in percent, without each expert. Streams are cut at 15,000 samples."""
    variants = {name: {"base": "abr", "without": [name]} for name in EXPERTS}
    variants["last_label"] = {"base": "abr", "last_label": True}  # this one is added
    variants["history"] = {"base": "abr", "history": False}
    datasets = [*ABLATED_STREAMS, *map(table, [*RECIPE, *OTHER_TABLES]), generated_tickets()]
    names = {f"abr_{name}": settings for name, settings in variants.items()}
    settings = {"datasets": datasets, "models": ["abr", *names], "variants": names}
    runs = study({"study": settings}, "trainer.max_samples=15000")
    losses = runs.pivot_table("log_loss", "model", "dataset")
    rises = 100 * (losses.drop("abr") / losses.loc["abr"] - 1)
    summary = {"mean": rises.mean(axis=1), "most": rises.max(axis=1), "on": rises.idxmax(axis=1)}
    print(pd.DataFrame(summary).sort_values("mean").to_markdown(floatfmt="+.2f"))


def generated_panel(n_entities, n_rows):
    rng = np.random.default_rng(0)
    entities = np.resize(rng.permutation(n_entities), n_rows)
    level = rng.normal(size=n_entities)[entities]
    reading = level + rng.normal(size=n_rows)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n_rows), "s")
    frame = pd.DataFrame({"time": times, "device": entities, "reading": reading})
    return from_frame(frame.assign(label=reading > level), target="label", entity="device")


def entities(n_rows=1_200_000):
    """The learner's own speed on a generated panel, and the memory that its run adds."""
    process = psutil.Process()
    streams = {n: generated_panel(n, n_rows) for n in (1000, 1_000_000)}
    for learner in ("linear.Linear", "abr.ABR"):
        model = {"_target_": f"brstudy.learners.{learner}"}
        config = {"model": model, "features": {"kind": "history"}, "trainer": {}}
        speeds = []
        for n_entities, stream in streams.items():
            evaluate(config | {"trainer": {"max_samples": 100}}, stream, 0)  # it loads the kernels
            before = process.memory_info().rss
            evaluation, run = evaluate(config, stream, 0)
            grown = (process.memory_info().rss - before) / 1e6
            speeds.append(evaluation.metrics["samples_per_second"])
            print(f"{learner}, {n_entities:,} entities: {speeds[-1]:,.0f}/s, {grown:.0f} MB")
            del run
        print(f"{learner}: {speeds[1] / speeds[0]:.2f} of the speed")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, ablation, entities)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            parts[name]()

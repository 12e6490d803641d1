"""What `+study=choose` costs, and how its pick compares with the default ABR.

Arguments are names of bundled streams, or CSV files whose columns include `label` and `known`, the
time at which the label comes. The flights of the tutorial are known by their file's name. Two
made-up streams are always added: one that suits a linear model, and one of 100 classes.
"""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from brstudy.analysis.statistics import difference
from brstudy.evaluation.metrics import Part
from brstudy.reports.findings.leaderboards import leaderboards
from brstudy.reports.results import load_study
from brstudy.reports.scores import scores_of
from studies import timed

MOST_SAMPLES = 50_000  # of a bundled stream


def table_file(frame, name):
    frame.to_csv(name, index=False)
    return ["dataset=file", f"dataset.path={Path(name).absolute()}", "dataset.target=label"]


def for_linear(n=15_000, n_features=200):
    """A fixed plane in many dimensions: just what logistic regression assumes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, n_features))
    frame = pd.DataFrame(X.round(4)).add_prefix("x")
    return table_file(frame.assign(label=X @ rng.normal(size=n_features) > 0), "plane.csv")


def many_classes(n=15_000, n_classes=100):
    rng = np.random.default_rng(0)
    labels = rng.integers(n_classes, size=n)
    X = rng.normal(size=(n_classes, 10))[labels] + rng.normal(0, 0.7, (n, 10))
    frame = pd.DataFrame(X.round(4)).add_prefix("x")
    return table_file(frame.assign(label=[f"c{label}" for label in labels]), "classes.csv")


def arguments_for(name):
    if not Path(name).is_file():
        return [f"dataset={name}", f"trainer.max_samples={MOST_SAMPLES}"]
    target, known = ("late", "landed") if "flights" in Path(name).name else ("label", "known")
    file = ["dataset=file", f"dataset.path={Path(name).absolute()}"]
    return [*file, f"dataset.target={target}", f"dataset.label_time={known}"]


def measure(arguments):
    seconds = timed("+study=choose", *arguments)[0]
    study = load_study("choose")
    (board,) = leaderboards(study)
    runs = study.runs
    default = runs[(runs["model"] == "abr") & (runs["phase"] == "default")]
    pick, abr = (
        scores_of(study, own, "log_loss", Part.CHECK)
        for own in (board.runs(board.ranked[0]), default)
    )
    margin, winner = difference(pick, abr).interval(), study.trials[board.ranked[0]]
    return {
        "samples": board.n_samples,
        "seconds": round(seconds),
        "runs of ABR": round(seconds / default["cpu_seconds"].mean(), 1),
        "pick": f"{winner.model} ({winner.phase})",
        "ABR's log loss": round(abr[0].mean(), 4),
        "pick - ABR": f"{margin.mean:+.4f} ({margin.low:+.4f} to {margin.high:+.4f})",
    }


def main():
    cases = {Path(name).name: arguments_for(name) for name in sys.argv[1:]}
    with tempfile.TemporaryDirectory() as files, chdir(files):
        cases |= {"a plane": for_linear(), "100 classes": many_classes()}
        timed("+study=choose", "dataset.n_samples=600")  # fills the caches
        rows = {}
        for name, arguments in cases.items():
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                rows[name] = measure(arguments)
            print(name, *rows[name].values(), file=sys.stderr)
    print(pd.DataFrame.from_dict(rows, orient="index").to_string())


if __name__ == "__main__":
    main()

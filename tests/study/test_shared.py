"""`study.shared=true`."""

import numpy as np
import pandas as pd
import pytest
import yaml

from brstudy import from_frame, run_study
from brstudy.errors import UserError
from brstudy.learners.base import Learner


class Threshold(Learner):
    standardise = False

    def __init__(self, schema, seed=0, cut: float = 0.95):
        super().__init__(schema, seed)
        self.cut, self.column = cut, schema.feature_names.index("x")

    def predict(self, X):
        return (X[:, self.column] > self.cut).astype(int)

    def test_then_train(self, X, y):
        return self.predict(X)


def stream(cut, n_affected=3000):
    """The threshold matters only on so many of the rows."""
    rng = np.random.default_rng(0)
    x = np.where(rng.permutation(3000) < n_affected, rng.random(3000), rng.choice([-1, 2], 3000))
    return from_frame(pd.DataFrame({"x": x, "y": (x > cut).astype(int)}), "y", repeats="keep")


def shared(pruner, loud_cut, *more):
    datasets = {"a": stream(0.2, 600), "b": stream(0.25, 600), "loud": stream(loud_cut)}
    datasets["c"] = stream(0.3, 600)
    model = {"_target_": Threshold, "search": {"cut": {"type": "float", "low": 0, "high": 1}}}
    study = ["study.shared=true", "study.n_trials=12", f"study.pruner={pruner}", "report=false"]
    runs = run_study(*study, *more, datasets=datasets, models={"threshold": model})
    return runs, runs[runs["phase"] != "tuning"].pivot(
        index="dataset", columns="phase", values="model.cut"
    )


def test_the_best_mean_rank_wins_and_each_dataset_is_left_out_in_turn(here):
    runs, cuts = shared("none", 0.9, "report=true")
    trials = pd.read_csv("reports/adhoc/trials.csv")
    scores = trials.pivot(index="model.cut", columns="dataset", values="value")
    ranks = scores.rank(ascending=False)
    assert set(cuts["shared"]) == {ranks.mean(axis=1).idxmin()}
    assert cuts["shared"]["a"] < 0.4 < scores.mean(axis=1).idxmax()  # the mean would follow `loud`
    for name in scores:
        assert ranks.drop(columns=name).mean(axis=1)[cuts["left_out"][name]] == pytest.approx(
            ranks.drop(columns=name).mean(axis=1).min()
        )
        assert scores[name][cuts["tuned"][name]] == scores[name].max()

    table = pd.read_csv("reports/adhoc/shared.csv").set_index("dataset")
    means = runs.groupby(["phase", "dataset"])["accuracy"].mean()
    for column, phase in {"default": "default", "left_out": "left_out", "own": "tuned"}.items():
        assert dict(table[column]) == pytest.approx(dict(means[phase]))
    assert dict(table["verdict"]) == {"a": "better", "b": "better", "loud": "worse", "c": "better"}
    points = yaml.safe_load((here / "reports/adhoc/best.yaml").read_text())["study"]["points"]
    assert [point["model"]["cut"] for point in points] == pytest.approx(list(cuts["shared"]))
    assert "The shared setting of threshold" in (here / "reports/adhoc/report.html").read_text()


def test_a_dataset_has_no_say_in_the_setting_that_it_is_scored_with(here):
    (runs, cuts), (_, other_cuts) = shared("halving", 0.9), shared("halving", 0.05)
    assert "pruned" in set(runs["status"]) and cuts["tuned"]["loud"] > other_cuts["tuned"]["loud"]
    assert cuts["left_out"]["loud"] == other_cuts["left_out"]["loud"] < 0.4


def test_where_all_settings_tie_the_default_is_said_to_be_chosen(here):
    datasets = {"a": stream(0.2, 0), "b": stream(0.3, 0)}
    model = {"_target_": Threshold, "search": {"cut": {"type": "float", "low": 0, "high": 1}}}
    study = ["study.shared=true", "study.n_trials=3", "report=false", "workers=1"]
    run_study(*study, datasets=datasets, models={"threshold": model})
    assert set(pd.read_csv("reports/adhoc/shared.csv")["verdict"]) == {"the default was chosen"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dataset=sine"], "two datasets or more"),
        (["study.n_trials=null"], "needs a search"),
        (["study.sampler={_target_:optuna.samplers.GPSampler}"], "must not steer"),
        (["study.space.dataset.noise={type:float,low:0,high:0.1}"], "one space for all"),
    ],
)
def test_what_cannot_be_shared_is_refused(here, arguments, message):
    study = ["study.datasets=[sine,led]", "study.shared=true", "study.n_trials=4"]
    with pytest.raises(UserError, match=message):
        run_study(*study, *arguments)

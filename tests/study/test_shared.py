"""`study.shared=true`."""

import numpy as np
import pandas as pd
import pytest
import yaml
from finished_study import finish_study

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


def shared(directory, pruner, loud_cut, *more):
    datasets = {"a": stream(0.2, 600), "b": stream(0.25, 600), "loud": stream(loud_cut)}
    datasets["c"] = stream(0.3, 600)
    model = {"_target_": Threshold, "search": {"cut": {"type": "float", "low": 0, "high": 1}}}
    study = ["study.shared=true", "study.n_trials=12", f"study.pruner={pruner}"]
    study += ["report=false", "workers=1", *more]
    return finish_study(directory, *study, datasets=datasets, models={"threshold": model})


def cuts_of(study):
    """Return the threshold that each dataset was scored with in each phase."""
    runs = study.runs.query("phase != 'tuning'")
    return runs.pivot(index="dataset", columns="phase", values="model.cut")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return shared(tmp_path_factory.mktemp("shared"), "none", 0.9, "report=true")


@pytest.fixture
def scores(study):
    return study.table("trials").pivot(index="model.cut", columns="dataset", values="value")


def test_the_best_mean_rank_wins(study, scores):
    cuts = cuts_of(study)["shared"]
    assert set(cuts) == {scores.rank(ascending=False).mean(axis=1).idxmin()}
    assert cuts["a"] < 0.4 < scores.mean(axis=1).idxmax()  # the mean would follow `loud`


def test_each_dataset_is_left_out_in_turn(study, scores):
    cuts = cuts_of(study)["left_out"]
    for name in scores:
        mean_ranks = scores.drop(columns=name).rank(ascending=False).mean(axis=1)
        assert mean_ranks[cuts[name]] == pytest.approx(mean_ranks.min())


def test_each_dataset_is_also_scored_with_its_own_best_setting(study, scores):
    cuts = cuts_of(study)["tuned"]
    for name in scores:
        assert scores[name][cuts[name]] == scores[name].max()


def test_the_table_is_what_the_runs_give(study):
    table = study.table("shared").set_index("dataset")
    means = study.runs.groupby(["phase", "dataset"])["accuracy"].mean()
    for column, phase in {"default": "default", "left_out": "left_out", "own": "tuned"}.items():
        assert dict(table[column]) == pytest.approx(dict(means[phase]))
    assert dict(table["verdict"]) == {"a": "better", "b": "better", "loud": "worse", "c": "better"}


def test_best_yaml_holds_the_shared_setting(study):
    points = yaml.safe_load((study.report / "best.yaml").read_text())["study"]["points"]
    expected = list(cuts_of(study)["shared"])
    assert [point["model"]["cut"] for point in points] == pytest.approx(expected)


def test_the_page_names_the_shared_setting(study):
    assert "The shared setting of threshold" in (study.report / "report.html").read_text()


def test_a_dataset_has_no_say_in_the_setting_that_it_is_scored_with(here):
    first, second = shared(here, "halving", 0.9), shared(here, "halving", 0.05)
    assert "pruned" in set(first.runs["status"])
    cuts, other_cuts = cuts_of(first), cuts_of(second)
    assert cuts["tuned"]["loud"] > other_cuts["tuned"]["loud"]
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

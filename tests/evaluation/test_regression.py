"""A quantity's metrics, against scikit-learn and pandas."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL
from sklearn import metrics as sk

from brstudy import run_study
from brstudy.errors import UserError
from brstudy.evaluation.metrics import LEARNER, Part
from brstudy.evaluation.run import evaluate
from brstudy.schema import Quantity, Schema
from brstudy.streams.base import Stream
from brstudy.streams.generators import Friedman

X, y = Friedman(n_samples=1000, concept_length=500).arrays(0)


class Recorded(Stream):
    schema = Schema(10, target=Quantity())
    n_samples = len(y)
    recorded = True
    stated_drifts = (500,)

    def __init__(self, labels):
        self.labels = labels

    def blocks(self, seed):
        yield X, self.labels


def run(labels, **trainer):
    model = {"_target_": "brstudy.learners.linear.Linear"}
    config = {"model": model, "features": {}, "trainer": trainer}
    evaluation, _ = evaluate(config, Recorded(labels), 0, ["rmse", "mae"])
    return evaluation, pd.read_parquet(io.BytesIO(evaluation.files["trace.parquet"]))


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("delay", [0, 130])
def test_the_metrics_are_scikit_learns_on_the_samples_with_a_prediction(offset, delay):
    evaluation, trace = run(y + offset, label_delay=delay, coverage=0.8)
    assert list(trace["prediction"].isna()) == [row <= delay for row in range(len(y))]
    label, prediction, low, high = trace.dropna()[["label", "prediction", "low", "high"]].T.values
    pinball = sk.mean_pinball_loss(label, low, alpha=0.1) + sk.mean_pinball_loss(
        label, high, alpha=0.9
    )
    series = pd.Series(y + offset)
    expected = {
        "n_samples": len(label),
        "rmse": sk.root_mean_squared_error(label, prediction),
        "mae": sk.mean_absolute_error(label, prediction),
        "r2": sk.r2_score(label, prediction),
        "coverage": np.mean((low <= label) & (label <= high)),
        "interval_width": np.mean(high - low),
        "interval_score": 2 / 0.2 * pinball,
        "no_change_rmse": (series.diff(delay + 1) ** 2).mean() ** 0.5,
        "running_mean_rmse": ((series - series.expanding().mean().shift(delay + 1)) ** 2).mean()
        ** 0.5,
    }
    assert {name: evaluation.metrics[name] for name in expected} == pytest.approx(expected)


def test_the_jackknife_is_exact_beside_a_wild_label():
    labels = y.copy()
    labels[-1] = 1e30
    evaluation, trace = run(labels, score_from=200)
    kept = trace[200:960]  # all but the last of the 20 stretches
    scores = evaluation.scores[LEARNER][Part.ALL]
    assert scores["rmse"][-1] == pytest.approx(
        sk.root_mean_squared_error(y[200:960], kept["prediction"])
    )
    assert scores["r2"][-1] == pytest.approx(sk.r2_score(y[200:960], kept["prediction"]))


def test_the_curves_start_at_the_first_prediction():
    evaluation, trace = run(y, label_delay=130)
    errors, curves = (trace["label"] - trace["prediction"]).abs(), evaluation.curves
    assert (curves.start, curves.ends[0]) == (131, 200)
    by_window = errors.dropna().groupby(lambda row: row // 100)
    assert curves.mean_scores == pytest.approx(list(by_window.apply(lambda own: (own**2).mean())))
    assert curves.metrics["mae"].values == pytest.approx(list(by_window.mean()))


def test_the_dip_is_the_rise_of_the_rmse():
    evaluation, trace = run(y)
    squares = (trace["label"] - trace["prediction"]) ** 2
    worst = squares[500:].to_numpy().reshape(-1, 100).mean(axis=1).max()
    assert evaluation.metrics["dip"] == pytest.approx((worst / squares[250:500].mean()) ** 0.5 - 1)


def test_a_label_beyond_the_limit_is_refused():
    with pytest.raises(UserError, match="Labels must be numbers within"):
        run(np.append(y[1:], np.inf))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["dataset=friedman", "model=hbp"], "model=hbp learns classes, but the target is a quan"),
        (["model=running_mean"], "learns a quantity, but the target is classes"),
        (["dataset=friedman", "model=last_day"], "needs the season of the day"),
        (["dataset=friedman", "study.objective=accuracy"], "accuracy cannot score friedman"),
        (["study.objective=rmse"], "rmse cannot score sine"),
        (["study.datasets=[sine,friedman]"], "give each kind its own study"),
        (["dataset=friedman", "dataset.imbalance=3"], "need classes"),
    ],
)
def test_a_study_that_does_not_suit_its_target_is_refused_before_any_run(here, words, message):
    with pytest.raises(UserError, match=message):
        run_study(*SMALL, *words)
    assert not (here / "mlruns").exists()

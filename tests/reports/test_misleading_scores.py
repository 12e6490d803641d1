"""Wild labels, spikes and lost seeds must not mislead a choice or its report."""

import numpy as np
import pandas as pd
import pytest
from finished_study import finish_study
from river import linear_model, preprocessing

from brstudy import Quantity, load_trace, run_study
from brstudy.api_arguments import Arguments
from brstudy.errors import UserError
from brstudy.evaluation.curves import Curves
from brstudy.evaluation.metrics import task_of
from brstudy.reports.findings import comparison, errors
from brstudy.reports.findings.drift_readings import Drift, reading_of
from brstudy.reports.findings.entities import entities_table
from brstudy.reports.findings.leaderboards import leaderboards
from brstudy.reports.findings.wording import interval_cell, number
from brstudy.schema import Schema
from brstudy.streams.base import Stream
from brstudy.study.records import _score_series

QUIET = ["report=false", "workers=1"]


def choose(directory, frame, *more):
    frame.to_csv(directory / "t.csv", index=False)
    file = ["dataset=file", "dataset.path=t.csv", "dataset.target=y", "study.seeds=1"]
    brief = ["study.race=false", "study.n_trials=1", "study.pruner=none", "study.save_model=false"]
    return finish_study(directory, "+study=choose", *file, *brief, *more, *QUIET)


def clock(n):
    return pd.date_range("2024-01-01", periods=n, freq="D")


@pytest.mark.parametrize("incumbent", ["linear_history", "linear"])
def test_a_wild_label_in_the_choosing_part_does_not_pick_the_winner(tmp_path, incumbent):
    rng = np.random.default_rng(0)
    y = rng.normal(size=500).cumsum()
    y[250] = 1e7
    frame = pd.DataFrame({"time": clock(500), "x": rng.normal(size=500), "y": y})
    models = ["study.models=[linear,linear_history]", f"study.incumbent={incumbent}"]
    done = choose(tmp_path, frame, "dataset.time=time", *models)
    assert done.table("standings")["learner"][0] == "linear_history"
    assert "Sample 251, whose label is 1e+07, alone makes most of the choosing" in done.output
    assert f"{done.table('standings')['mean'][0]:.3f} RMSE" in done.output


def test_errors_keep_three_digits_and_zero_has_no_minus():
    assert number(1.0432, "rmse", size=308_607) == "1.04"
    assert interval_cell(0.4321, 0.4567, "rmse", 1098) == "0.432 ±0.025"
    assert number(-0.2, "rmse", signed=True, size=308_607) == "+0"
    assert number(-1e-9, "accuracy") == "0.00"


def test_spikes_among_zeros_give_neither_advice_nor_a_drift(tmp_path):
    rng = np.random.default_rng(0)
    y = (rng.random(1500) < 0.008) * rng.gamma(2, 20, 1500)
    frame = pd.DataFrame({"time": clock(1500), "y": y})
    file = ["dataset.time=time", "dataset.task=regression"]
    done = choose(tmp_path, frame, *file, "study.models=[linear]")
    assert "The best learner is linear" in done.output and "the columns add" not in done.output
    assert "study.objective=mae" not in done.output and "Drift 1" not in done.output
    assert (
        (
            "always answering 0, the median of the earlier labels, does better than linear, with "
            f"{y[-525:].mean():.3f}"[:-1]
        )
        in done.output
    )
    drift = Drift(300, slice(0, 300), slice(300, 375), slice(300, 1500), extra_errors=10)
    assert reading_of(leaderboards(done.load())[0]).rests_on_spikes(drift)


def test_narrow_intervals_of_new_entities_are_told(tmp_path):
    rng = np.random.default_rng(0)
    shops = np.tile(["a", "b", "c"], 400).astype(object)
    y = rng.normal(size=1200)
    shops[-400::10] = [f"new{i}" for i in range(40)]
    y[-400::10] = rng.choice([-1, 1], 40) * 1.3 ** np.arange(10, 50)
    frame = pd.DataFrame({"shop": shops, "x": rng.normal(size=1200), "y": y})
    frame.to_csv(tmp_path / "t.csv", index=False)
    file = ["dataset=file", "dataset.path=t.csv", "dataset.target=y", "dataset.entity=shop"]
    study = finish_study(tmp_path, *file, "model=linear", "study.seeds=2", *QUIET).load()
    trace = load_trace("adhoc", study.runs["run_id"][0], tmp_path)
    new = trace[~frame["shop"].duplicated()].dropna()
    covered = new["label"].between(new["low"], new["high"]).mean()
    assert entities_table(study).data["new_entities/coverage"][0] == pytest.approx(covered)
    told = errors.run_remarks(study, study.runs)[0]
    assert "as a mean over 2 seeds" in told
    assert told.endswith(f"too narrow, and covered {covered:.1%} of {len(new)}.")


# In a module of their own, so that a worker need not import this one.
BY_SEED = """
import numpy as np
from brstudy.learners.base import RowLearner
from brstudy.schema import Quantity, Schema
from brstudy.streams.base import Stream

class HarderBySeed(Stream):
    n_samples, schema = 30, Schema(1, target=Quantity())

    def blocks(self, seed):
        yield np.arange(30.0)[:, None], 10.0**seed + np.arange(30.0) / 100

class Constant(RowLearner):
    targets = (Quantity,)

    def __init__(self, schema, seed=0, answer: float = 0.0, n_good_seeds: int = 9):
        super().__init__(schema, seed)
        self.answer = answer if seed < n_good_seeds else np.inf

    def predict_one(self, x):
        return self.answer

    def learn_one(self, x, y):
        pass
"""


def test_failing_on_the_hardest_seed_does_not_make_the_best(tmp_path):
    (tmp_path / "by_seed.py").write_text(BY_SEED)
    good = {"_target_": "by_seed.Constant"}
    models = {"good": good, "worse": good | {"answer": -1.0, "n_good_seeds": 2}}
    given = {"models": models, "datasets": {"d": {"_target_": "by_seed.HarderBySeed"}}}
    study = finish_study(tmp_path, "study.seeds=3", *QUIET, **given).load()
    data = comparison.objective_table(study).data.set_index("learner")
    assert data["mean"].idxmin() == "worse" and list(data.index[data["best"]]) == ["good"]
    assert comparison.ranking(study).leaders == ["good"]


@pytest.mark.parametrize(
    "varied",
    [
        {"study.space": {"trainer.coverage": {"type": "float", "low": 0.5, "high": 0.9}}},
        {"study.grid": {"trainer.coverage": [0.5, 0.9]}, "study.objective": "interval_score"},
    ],
)
def test_levels_of_coverage_do_not_compete(here, varied):
    with pytest.raises(UserError, match="levels are not comparable"):
        run_study("dataset=friedman", "model=linear", varied, *QUIET)


@pytest.mark.parametrize(
    ("model", "setting"),
    [
        (linear_model.LinearRegression, "regressor"),
        (linear_model.LinearRegression(), "regressor"),
        (preprocessing.StandardScaler() | linear_model.LinearRegression(), "regressor"),
        (preprocessing.StandardScaler() | linear_model.LogisticRegression(), "classifier"),
    ],
)
def test_a_river_model_gets_the_wrapper_of_its_kind(here, model, setting):
    (word,) = Arguments(here).words([], None, {"m": model})
    assert f'"{setting}": ' in word and ("RiverRegressor" in word) == (setting == "regressor")


class LateSchema(Stream):
    def __init__(self):
        self.schema, self.n_samples = Schema(1, 2), 10

    def blocks(self, seed):
        yield from ()


def test_a_schema_that_is_set_too_late_is_explained(here):
    with pytest.raises(UserError, match="must define schema in its class"):
        run_study("model=linear", *QUIET, datasets={"d": LateSchema})


def test_a_parents_curve_is_the_mean_of_the_seeds_curves():
    seeds = [Curves([10], [square], {}, [], []) for square in (1.0, 9.0)]
    series = _score_series(seeds, task_of(Quantity()))
    assert series == {"curve/window_rmse": [(10, 2)], "curve/cumulative_rmse": [(10, 2)]}

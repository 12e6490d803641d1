"""Each sampler that is accepted, against Optuna's own loop."""

import optuna
import pandas as pd
import pytest
from helpers import write

from brstudy import run_study
from brstudy.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")

SPACE = """
    study:
      space:
        trainer.label_delay: {type: int, low: 0, high: 5}
        trainer.window: {type: int, low: 10, high: 13}
"""


def points(sampler, n_trials, settings=""):
    write("studies/mine.yaml", SPACE)
    choice = f"study.sampler={{_target_:optuna.samplers.{sampler}{settings}}}"
    small = ["model=no_change", "dataset=led_runs", "dataset.n_samples=200", "report=false"]
    run_study("+study=mine", choice, f"study.n_trials={n_trials}", "workers=1", *small)
    trials = pd.read_csv("reports/mine/trials.csv")
    return list(zip(trials["trainer.label_delay"], trials["trainer.window"], strict=True))


def optunas_points(sampler, n_trials):
    def objective(trial):
        return trial.suggest_int("trainer.label_delay", 0, 5) + trial.suggest_int(
            "trainer.window", 10, 13
        )

    study = optuna.create_study(sampler=sampler)
    study.optimize(objective, n_trials)
    return [tuple(trial.params.values()) for trial in study.trials]


def test_a_quasi_random_sequence_is_optunas_and_goes_on_where_it_stopped(here):
    expected = optunas_points(optuna.samplers.QMCSampler(scramble=True, seed=0), 14)
    assert points("QMCSampler", 3, ",scramble:true") == expected[:3]
    assert points("QMCSampler", 14, ",scramble:true") == expected


def test_a_grid_sampler_visits_each_cell_once_and_then_stops(here):
    cells = {"trainer.label_delay": list(range(6)), "trainer.window": [10, 11, 12, 13]}
    found = points("GridSampler", 40)
    assert found == optunas_points(optuna.samplers.GridSampler(cells, seed=0), 40)
    assert len(set(found)) == len(found) == 24


def test_brute_force_is_optunas(here):
    expected = optunas_points(optuna.samplers.BruteForceSampler(seed=7), 4)
    assert points("BruteForceSampler", 4, ",seed:7") == expected


@pytest.mark.parametrize(
    ("sampler", "settings"),
    [
        ("CmaEsSampler", ",popsize:4"),
        ("GPSampler", ",n_startup_trials:8"),
        ("NSGAIIISampler", ",population_size:4"),
    ],
)
def test_a_sampler_that_follows_the_trials_resumes_exactly(here, monkeypatch, sampler, settings):
    points(sampler, 4, settings)
    resumed = points(sampler, 12, settings)
    (here / "other").mkdir()
    monkeypatch.chdir(here / "other")
    assert points(sampler, 12, settings) == resumed and len(set(resumed)) > 5


def test_any_other_sampler_is_refused_by_name(here):
    with pytest.raises(UserError, match=r"PartialFixedSampler is not supported.*QMCSampler"):
        points("PartialFixedSampler", 4)

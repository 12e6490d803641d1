import re
import sys
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
import requests
import yaml
from finished_study import finish_study
from helpers import SMALL, cli, events_frame, free_port, install_faulty, results, running, write

from brstudy import load_results, run_study
from brstudy.errors import UserError

SEARCH = [
    *("+study=br_search", "dataset=led", "study.n_trials=10", "study.seeds=2", "model.width=16"),
    *SMALL,
    "study.pruner=none",
]


def table(name, study="br_search", directory="."):
    return pd.read_csv(f"{directory}/reports/{study}/{name}.csv")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    directory = tmp_path_factory.mktemp("search")
    cli(*SEARCH, cwd=directory)
    return directory


def runs_of(phase, directory):
    runs = table("runs", directory=directory)
    return runs[runs["phase"] == phase]


def test_trials_csv_has_the_promised_columns(stored):
    columns = table("trials", directory=stored).columns
    assert " ".join(columns[:6]) == "dataset model number state value model.delta"


def test_a_trials_value_is_the_mean_of_its_seeds(stored):
    means = runs_of("tuning", stored).groupby("number")["accuracy"].mean()
    assert list(table("trials", directory=stored)["value"]) == pytest.approx(list(means))


def test_the_winner_and_the_defaults_are_scored_on_seeds_that_tuning_never_saw(stored):
    trials = table("trials", directory=stored)
    tuned, default = runs_of("tuned", stored), runs_of("default", stored)
    assert set(tuned["model.lr"]) == {trials["model.lr"][trials["value"].idxmax()]}
    assert set(default["model.lr"]) == {0.001}
    assert list(tuned["seed"]) == list(default["seed"])
    assert not set(tuned["seed"]) & set(runs_of("tuning", stored)["seed"])


def test_the_held_out_table_is_what_the_runs_give(stored):
    (held_out,) = table("held_out", directory=stored).itertuples()
    means = table("runs", directory=stored).groupby("phase")["accuracy"].mean()
    assert held_out.difference == pytest.approx(means["tuned"] - means["default"])
    assert held_out.tuning_score == table("trials", directory=stored)["value"].max()


def test_held_out_labels_cannot_change_the_chosen_settings(here):
    frame, outcomes = events_frame(1000), []
    arguments = ["+study=br_search", "dataset=file", "dataset.path=e.csv", "dataset.target=state"]
    quick = ["report=false", "workers=1"]
    for name in ("true", "changed"):
        frame.to_csv("e.csv", index=False)
        runs = run_study(*arguments, *SEARCH[2:5], SEARCH[-1], *quick, f"name=is_{name}")
        outcomes.append((table("trials", f"is_{name}"), runs[runs["phase"] == "tuned"]))
        frame.loc[300:, "state"] = np.random.default_rng(0).choice(["a new class", "ok"], 700)
    (trials, tuned), (other_trials, other_tuned) = outcomes
    assert trials.equals(other_trials) and trials["value"].nunique() > 3
    assert tuned["model.lr"].equals(other_tuned["model.lr"])
    assert set(tuned["n_samples"]) == {700} and (tuned["accuracy"] > other_tuned["accuracy"]).all()


def test_best_yaml_gives_the_same_number(stored, here):
    best = stored / "reports/br_search/best.yaml"
    runs = run_study(f"+study={best}", "report=false")
    assert (
        runs["accuracy"].mean() == yaml.safe_load(best.read_text())["study"]["points"][0]["score"]
    )


def test_two_workers_and_a_raised_budget_give_the_same_trials(stored, here):
    first = run_study(*SEARCH, "study.n_trials=6", "workers=2")
    runs = run_study(*SEARCH, "workers=2")
    assert table("trials").equals(table("trials", directory=stored))
    assert results(runs).equals(results(load_results("br_search", stored)))
    assert set(first.query("phase != 'tuned'")["run_id"]) < set(runs["run_id"])


def test_more_seeds_add_to_the_same_trials(stored, copied):
    before, runs = load_results("br_search"), run_study(*SEARCH, "study.seeds=3")
    assert table("trials")["model.lr"].equals(table("trials", directory=stored)["model.lr"])
    assert set(before.query("phase != 'tuned'")["run_id"]) < set(runs["run_id"])
    storage = f"sqlite:///{copied}/mlruns/optuna.db"
    (name,) = optuna.get_all_study_names(storage)
    values = [trial.value for trial in optuna.load_study(study_name=name, storage=storage).trials]
    assert values == list(table("trials")["value"])


def test_a_changed_space_never_mixes_with_the_old_one(copied):
    run_study(*SEARCH, "study.space.model.ridge={type:log,low:20,high:50}", "study.n_trials=3")
    trials = table("trials")
    assert (
        list(trials.columns[5:]) == ["model.ridge"] and trials["model.ridge"].between(20, 50).all()
    )
    assert len(optuna.get_all_study_names(f"sqlite:///{copied}/mlruns/optuna.db")) == 2


@pytest.mark.parametrize("pruner", ["median", "wilcoxon"])
def test_pruned_trials_never_count_as_complete(here, pruner):
    arguments = ["model=linear", "dataset=led", "study.n_trials=12", "study.seeds=7", *SMALL]
    runs = run_study(*arguments, "study.sampler=random", f"study.pruner={pruner}")
    trials = table("trials", "adhoc")
    pruned = trials[trials["state"] == "pruned"]
    assert len(pruned) and pruned["value"].isna().all()
    theirs = runs[(runs["phase"] == "tuning") & runs["number"].isin(pruned["number"])]
    assert set(theirs["status"]) == {"pruned"} and theirs.groupby("number").size().max() < 7
    again = run_study(*arguments, "study.sampler=random", f"study.pruner={pruner}", "workers=2")
    assert again.equals(runs)


@pytest.fixture(scope="module")
def two_objectives(tmp_path_factory):
    directory = tmp_path_factory.mktemp("two_objectives")
    write(
        directory / "studies/mine.yaml",
        """
        study:
          datasets: [rbf]
          n_trials: 12
          objective: [accuracy, model_bytes]
          pruner: halving
          seeds: 2
          sampler: {_target_: optuna.samplers.NSGAIISampler, population_size: 4}
          space:
            model.width: {type: int, low: 4, high: 200}
            model.detector: {type: categorical, choices: [hddm_a, none]}
        """,
    )
    return finish_study(directory, "+study=mine", *SMALL, "report=true")


def test_two_objectives_give_optunas_front(two_objectives):
    storage = f"sqlite:///{two_objectives.directory}/mlruns/optuna.db"
    study = optuna.load_study(study_name=optuna.get_all_study_names(storage)[0], storage=storage)
    front = two_objectives.table("pareto")
    assert set(front["number"]) == {trial.number for trial in study.best_trials}
    assert (two_objectives.report / "pareto.pdf").exists()


def test_the_winner_of_a_front_is_the_best_in_the_first_objective(two_objectives):
    front = two_objectives.table("pareto")
    (winner,) = front.query("winner").itertuples()
    assert winner.accuracy == front["accuracy"].max()
    assert set(two_objectives.runs.query("phase == 'tuned'")["number"]) == {winner.number}


def test_both_objectives_are_scored_again(two_objectives):
    sizes = two_objectives.runs.groupby("phase")["model_bytes"].mean()
    (held_out,) = two_objectives.table("held_out_model_bytes").itertuples()
    assert (held_out.tuned, held_out.default) == (sizes["tuned"], sizes["default"])
    assert re.search(r" accuracy.*; .* lower model bytes.*; better", two_objectives.output)


def test_a_failed_run_costs_its_trial_alone(here):
    install_faulty(here)
    space = "study.space.model.fault={type:categorical,choices:[none,raise]}"
    run_study("model=faulty", space, "study.n_trials=8", "study.seeds=2", *SMALL)
    trials = table("trials", "adhoc")
    assert set(trials["state"]) == {"complete", "failed"}
    assert list(trials["state"] == "failed") == list(trials["model.fault"] == "raise")


DELAY = ["model.width=16", "study.objective=detection_delay", "study.n_trials=8"]
DELAY += [word for word in SMALL if "concept_length" not in word]


def test_a_nan_objective_costs_its_trial_alone(here):
    run_study(*DELAY, "study.space.dataset.concept_length={type:categorical,choices:[500,9000]}")
    trials = table("trials", "adhoc")
    assert list(trials["state"] == "failed") == list(trials["dataset.concept_length"] == 9000)


def test_a_search_whose_objective_is_always_nan_says_so(here):
    with pytest.raises(UserError, match="Every trial failed: the objective detection_delay is NaN"):
        run_study(*DELAY, "dataset.drift_points=[]")


def test_optuna_dashboard_opens_the_database(copied):
    url = f"http://127.0.0.1:{(port := free_port())}/api/studies"
    program = Path(sys.executable).with_name("optuna-dashboard")
    with running([program, "sqlite:///mlruns/optuna.db", "--port", port], url):
        (study,) = requests.get(url).json()["study_summaries"]
        assert len(requests.get(f"{url}/{study['study_id']}").json()["trials"]) == 10


@pytest.mark.parametrize("datasets", ["[sine,led]", "[led,sine]"])
def test_a_space_that_only_one_dataset_has_in_full_gets_its_report(here, datasets):
    write(
        "studies/mine.yaml",
        """
        study:
          n_trials: 5
          space:
            model.lr: {type: log, low: 0.001, high: 0.1}
            dataset.noise: {type: float, low: 0, high: 0.2}
        """,
    )
    run_study("+study=mine", f"study.datasets={datasets}", "model=linear", *SMALL, "report=true")
    noise = table("trials", "mine").groupby("dataset")["dataset.noise"].count()
    assert dict(noise) == {"led": 5, "sine": 0} and (here / "reports/mine/slices.pdf").exists()


def test_a_key_may_exist_under_one_class_alone(here):
    write(
        "studies/mine.yaml",
        """
        study:
          n_trials: 12
          pruner: halving
          space:
            model.classifier._target_:
              type: categorical
              choices: [river.naive_bayes.GaussianNB, river.tree.HoeffdingTreeClassifier]
            model.classifier.grace_period:
              type: int
              low: 10
              high: 300
              log: true
              when: {model.classifier._target_: river.tree.HoeffdingTreeClassifier}
          variants:
            any: {_target_: brstudy.learners.river.RiverLearner,
                  classifier: {_target_: river.naive_bayes.GaussianNB}}
          models: [any]
        """,
    )
    runs = run_study("+study=mine", *SMALL, "dataset.n_samples=600", "report=true")
    trials = table("trials", "mine")
    is_tree = trials["model.classifier._target_"].str.contains("Tree")
    assert is_tree.nunique() == 2 and "failed" not in set(runs["status"])
    assert list(trials["model.classifier.grace_period"].notna()) == list(is_tree)


def test_a_grid_under_a_time_budget_is_finished_by_reruns(here, capsys):
    grid = ["model=linear", "study.grid.model.lr=[0.01,0.1]", "study.time_budget=0.001", *SMALL]
    assert list(run_study(*grid)["status"]) == ["finished", "pending"]
    assert "The time budget ran out." in capsys.readouterr().out
    assert list(run_study(*grid)["status"]) == ["finished", "finished"]
    assert "time budget" not in capsys.readouterr().out


def test_a_time_budget_that_is_no_duration_is_refused(here):
    with pytest.raises(UserError, match="neither a number of seconds"):
        run_study("model=linear", "study.time_budget=soon", *SMALL)

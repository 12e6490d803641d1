import json
import os
import shutil

import numpy as np
import optuna
import pandas as pd
import pytest
from finished_study import finish_study
from helpers import (
    SMALL,
    cli,
    events_frame,
    install_faulty,
    mlflow_client,
    mlflow_runs,
    results,
    write,
)

from brstudy import load_results, run_study
from brstudy.api import publish
from brstudy.errors import UserError
from brstudy.reports.results import load_study

GRID = [
    *("+study=delta_sensitivity", "study.datasets=[led,sine]", "study.seeds=2", "model.width=16"),
    *("study.grid.model.delta=[2,10]", "model.block_size=20", *SMALL),
]
NAME = "delta_sensitivity"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    directory = tmp_path_factory.mktemp("grid")
    cli(*GRID, cwd=directory)
    return directory


def test_runs_csv_has_the_promised_columns(stored):
    runs = pd.read_csv(stored / "reports" / NAME / "runs.csv")
    assert " ".join(runs.columns[:12]) == (
        "dataset model seed status n_samples accuracy kappa kappa_temporal n_drifts n_switches "
        "samples_per_second model.delta"
    )


def test_runs_csv_has_a_finished_run_for_each_point_and_seed(stored):
    runs = pd.read_csv(stored / "reports" / NAME / "runs.csv")
    assert len(runs.drop_duplicates(["dataset", "model.delta", "seed"])) == len(runs) == 8
    assert set(runs["status"]) == {"finished"} and set(runs["n_samples"]) == {1500}


RUN, PARENT = "seed 1 δ=10 br sine", "δ=10 br sine"


@pytest.fixture(scope="module")
def client(stored):
    """MLflow's own client, which must be able to read what was stored."""
    return mlflow_client(stored)


@pytest.fixture(scope="module")
def by_name(client):
    return {run.info.run_name: run for run in mlflow_runs(client, NAME)}


@pytest.fixture(scope="module")
def artifacts(client, by_name, tmp_path_factory):
    """The folder into which the client has downloaded the files of `RUN`."""
    folder = tmp_path_factory.mktemp("artifacts")
    client.download_artifacts(by_name[RUN].info.run_id, "", folder)
    return folder


def history(client, run, key):
    return sorted((m.step, m.value) for m in client.get_metric_history(run.info.run_id, key))


def test_mlflow_nests_each_run_under_its_point(by_name):
    assert len(by_name) == 12
    assert by_name[RUN].data.tags["mlflow.parentRunId"] == by_name[PARENT].info.run_id


def test_mlflow_has_a_runs_parameters(by_name):
    params = by_name[RUN].data.params
    assert (params["model.delta"], params["seed"]) == ("10", "1")


def test_mlflow_has_the_accuracy_of_a_runs_trace_and_its_curves(client, by_name, artifacts):
    run = by_name[RUN]
    trace = pd.read_parquet(artifacts / "trace.parquet")
    correct = (trace["prediction"] == trace["label"]).to_numpy()
    assert run.data.metrics["accuracy"] == correct.mean()
    windows = np.c_[np.arange(100, 1501, 100), correct.reshape(15, -1).mean(1)]
    assert np.array(history(client, run, "curve/window_accuracy")) == pytest.approx(windows)
    last = history(client, run, "curve/cumulative_accuracy")[-1]
    assert last == pytest.approx((1500, correct.mean()))


def test_mlflow_has_a_curve_that_counts_a_runs_drifts(client, by_name, artifacts):
    drifts = pd.read_csv(artifacts / "events.csv").query("kind == 'drift'")["sample"]
    curve = history(client, by_name[RUN], "curve/drifts")[1:-1]
    assert curve == list(zip(drifts, range(1, 99), strict=False)) != []


def test_mlflow_has_a_curve_that_steps_at_a_runs_switches(client, by_name, artifacts):
    modes = pd.read_parquet(artifacts / "trace.parquet")["mode"]
    curve = history(client, by_name[RUN], "curve/switches")[1:-1]
    assert [step for step, _ in curve] == list(np.flatnonzero(np.diff(modes)))


def test_mlflow_has_the_versions_of_a_runs_libraries(artifacts):
    assert "numba" in json.loads((artifacts / "versions.json").read_text())


def test_a_parent_in_mlflow_sums_up_its_seeds(client, by_name):
    parent = by_name[PARENT]
    seeds = [by_name[f"seed {seed} {PARENT}"].data.metrics["accuracy"] for seed in (0, 1)]
    assert parent.data.metrics["accuracy"] == pytest.approx(np.mean(seeds))
    assert parent.data.metrics["accuracy_std"] == pytest.approx(np.std(seeds, ddof=1))
    assert len(history(client, parent, "curve/window_accuracy")) == 15


def test_each_point_is_in_optuna_once(copied):
    run_study(*GRID)
    storage = f"sqlite:///{copied}/mlruns/optuna.db"
    names = optuna.get_all_study_names(storage)
    trials = optuna.load_study(study_name=min(names), storage=storage).trials
    means = load_results(NAME).query("dataset == 'led'").groupby("model.delta")["accuracy"].mean()
    assert len(names) == 2 and [t.params["model.delta"] for t in trials] == [2, 10]
    assert [t.value for t in trials] == pytest.approx(list(means))


def test_a_rerun_does_only_what_is_new(copied):
    before = load_results(NAME)
    assert list(run_study(*GRID)["run_id"]) == list(before["run_id"])
    more = run_study(*GRID, "study.seeds=3", "workers=2")
    assert len(more) == 12 and set(before["run_id"]) < set(more["run_id"])
    client = mlflow_client(copied)
    parents = {run.info.run_id: run for run in mlflow_runs(client, NAME, "trial")}
    assert [parent.data.metrics["n_seeds"] for parent in parents.values()] == [3] * 4
    assert {r.data.tags["mlflow.parentRunId"] for r in mlflow_runs(client, NAME, "run")} == set(
        parents
    )


def test_a_changed_setting_reuses_nothing_until_it_is_changed_back(copied):
    before = load_results(NAME)
    changed = run_study(*GRID, "model.lr=0.01")
    assert len(changed) == 8 and not set(changed["run_id"]) & set(before["run_id"])
    assert list(run_study(*GRID)["run_id"]) == list(before["run_id"])


def test_a_changed_study_leaves_the_users_files_and_no_stale_table(stored, copied):
    folder = shutil.copytree(stored / "reports" / NAME, copied / "reports" / NAME)
    assert (folder / "sensitivity.csv").exists()
    write(folder / "my_notes.md", "mine")
    run_study("dataset=sine", "model=majority", f"name={NAME}", *SMALL)
    assert not (folder / "sensitivity.csv").exists()
    assert (folder / "my_notes.md").read_text() == "mine"


def test_a_copied_store_reports_and_writes_nothing_to_its_old_place(stored, copied):
    def snapshot():
        return {path: path.stat().st_mtime_ns for path in stored.rglob("*")}

    before = snapshot()
    publish(NAME, copied)
    run_study(*GRID, "study.seeds=3")
    assert snapshot() == before
    client = mlflow_client(copied)
    for run in mlflow_runs(client, NAME, "run"):
        assert run.info.artifact_uri.startswith(copied.as_uri())
        assert client.list_artifacts(run.info.run_id)


def test_a_run_that_was_deleted_in_the_ui_is_run_again(copied):
    before = load_results(NAME)
    mlflow_client(copied).delete_run(before["run_id"][0])
    assert list(load_results(NAME)["status"][:2]) == ["pending", "finished"]
    assert list(run_study(*GRID)["run_id"] != before["run_id"]) == [True] + [False] * 7


def test_an_experiment_that_was_deleted_in_the_ui_is_run_again(copied):
    before, client = load_results(NAME), mlflow_client(copied)
    client.delete_experiment(client.get_experiment_by_name(NAME).experiment_id)
    after = run_study(*GRID)
    assert results(after).equals(results(before))
    assert not set(after["run_id"]) & set(before["run_id"])


def test_an_experiment_that_is_not_a_study_is_left_alone(copied):
    mlflow_client(copied).create_experiment("mine")
    with pytest.raises(UserError, match="is not a study"):
        run_study(*GRID, "name=mine")


def test_a_store_from_a_newer_release_is_refused(copied):
    (manifest,) = copied.glob("mlruns/artifacts/*/study.json")
    manifest.write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="newer brstudy"):
        load_results(NAME)


def test_a_bundled_study_marks_missing_data_and_fills_it_in_later(here, request):
    arguments = ["+study=delta_sensitivity", "study.seeds=1", "model.width=8", "report=false"]
    arguments += ["trainer.max_samples=300", "model.delta=2", "workers=1"]
    output = cli(*arguments).stdout
    assert "no data" in output and "No data for mnist" in output and "BRSTUDY_DATA_DIR" in output
    before = load_results(NAME)
    assert list(before["status"]) == ["finished"] * 5 + ["no_data"] * 3
    request.getfixturevalue("real_data")
    after = run_study(*arguments)
    assert set(after["status"]) == {"finished"} and list(after["run_id"][:5]) == list(
        before["run_id"][:5]
    )
    del os.environ["BRSTUDY_DATA_DIR"]
    assert run_study(*arguments).equals(after)


def test_a_diverging_run_is_recorded_and_stops_nothing(here):
    output = cli("model=ogd", "model.width=16", "study.grid.model.lr=[0.01,1e9]", *SMALL).stdout
    assert "1 of 2 runs failed" in output and "diverged" in output
    good, bad = sorted(
        mlflow_runs(mlflow_client(here), "adhoc", "run"), key=lambda r: r.info.run_name
    )
    assert (good.info.status, bad.info.status) == ("FINISHED", "FAILED")
    assert "not finite at sample" in bad.data.tags["brstudy.failure"]


FAULTS = ["model=faulty", "study.grid.model.fault=[print,raise,kill,kill_once]", "study.seeds=3"]


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    directory = tmp_path_factory.mktemp("faults")
    install_faulty(directory)
    return finish_study(directory, *FAULTS, *SMALL, "workers=2")


def test_an_exception_or_a_killed_worker_costs_that_run_alone(faults):
    failed = faults.runs.query("status != 'finished'")
    assert list(failed["model.fault"]) == ["raise", "kill"] and set(failed["seed"]) == {1}
    assert list(failed["reason"]) == [
        "RuntimeError: out of luck",
        "the worker died (exit status -9)",
    ]


def test_a_rerun_tries_only_the_failed_runs_again(faults, here):
    faults.copy_to(here)
    again = run_study(*FAULTS, *SMALL)
    assert list(again["run_id"] != faults.runs["run_id"]) == list(faults.runs["status"] == "failed")


def test_a_study_in_which_everything_fails_says_why(here):
    install_faulty(here)
    message = cli("model=faulty", "model.guess=7", *SMALL, ok=False).stderr
    assert "Every run failed" in message and "one class from 0 to 1" in message


def test_a_users_changed_code_is_never_answered_from_old_results(here):
    install_faulty(here)
    write("helper.py", "OFFSET = 0\n")
    source = (here / "faulty.py").read_text().replace("return self.guess", "return OFFSET")
    (here / "faulty.py").write_text("from helper import OFFSET\n" + source)
    first = run_study("model=faulty", *SMALL)
    write("helper.py", "OFFSET = 0  # only a comment\n")
    assert run_study("model=faulty", *SMALL).equals(first)
    write("helper.py", "OFFSET = 1\n")
    assert run_study("model=faulty", *SMALL)["accuracy"][0] == pytest.approx(
        1 - first["accuracy"][0]
    )


def test_a_changed_file_is_never_answered_from_old_results(here):
    arguments = [
        "dataset=file",
        "dataset.path=é (1).csv",
        "dataset.target=state",
        "model=no_change",
        "report=false",
    ]
    for seed in (0, 1):
        frame = events_frame(seed=seed)
        frame.to_csv("é (1).csv", index=False)
        expected = (frame["state"] == frame["state"].shift(fill_value="fault")).mean()
        assert run_study(*arguments)["accuracy"][0] == pytest.approx(expected)


def test_a_report_over_more_than_a_thousand_runs_holds_them_all(here):
    cli("model=majority", "dataset.n_samples=100", "study.seeds=1100")
    assert len(pd.read_csv("reports/adhoc/runs.csv")) == len(load_study("adhoc").runs) == 1100
    scores = pd.read_csv("reports/adhoc/scores.csv")
    assert scores["n_seeds"][0] == 1100


def test_a_grid_over_the_stream_reports_each_streams_own_drifts(here):
    grid = "study.grid.dataset.concept_length=[300,700]"
    run_study(grid, "model.width=8", "dataset.n_samples=1500", "workers=1")
    assert list(pd.read_csv("reports/adhoc/datasets.csv")["n_drifts"]) == [4, 2]
    assert "| 4, 2 " in (here / "reports/adhoc/switching.md").read_text()
    study = load_study("adhoc")
    assert [study.stream(trial).drift_points[0] for trial in (0, 1)] == [300, 700]

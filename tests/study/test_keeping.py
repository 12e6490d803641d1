"""Runs are paid for once, and a study can be packed and deleted."""

import sqlite3
import subprocess
import zipfile
from pathlib import Path
from types import SimpleNamespace

import optuna
import pandas as pd
import pytest
from finished_study import finish_study
from helpers import (
    SMALL,
    activated,
    cli,
    events_frame,
    install_faulty,
    mlflow_client,
    mlflow_runs,
    results,
    write,
)

from brstudy import Switch, from_frame, load_curves, load_results, load_trace, run_study
from brstudy.errors import UserError
from brstudy.reports.output.deleting import delete_study
from brstudy.tracking.sqlite_files import study_lock

GRID = ["model=linear", "study.grid.model.lr=[0.1,0.2]", *SMALL]


def test_another_studys_runs_are_copied_whole_and_outlive_it(here, capsys):
    first = run_study(*GRID, "name=first")
    trace, curves = load_trace("first", first["run_id"][0]), load_curves("first")
    run_study(*GRID, "study.seeds=2", "name=second")
    assert "second: 2 new runs. 2 runs copied from other studies." in capsys.readouterr().out
    delete_study("first", here)

    copied = load_results("second").query("seed == 0").reset_index(drop=True)
    assert copied.drop(columns="run_id").equals(first.drop(columns="run_id"))
    assert load_trace("second", copied["run_id"][0]).equals(trace)
    assert list(load_curves("second").query("seed == 0")["value"]) == list(curves["value"])


def test_a_search_is_copied_too_unless_reuse_is_off(here, capsys):
    search = ["model=linear", "study.n_trials=5", *SMALL]
    first = run_study(*search, "name=first")
    assert results(run_study(*search, "name=second")).equals(results(first))
    assert "second: 0 new runs" in capsys.readouterr().out
    run_study(*search, "name=third", "reuse=false")
    assert "copied" not in capsys.readouterr().out


def test_a_failed_run_and_one_that_lost_its_trace_are_not_copied(here, capsys):
    install_faulty(here)
    study = ["model=faulty", "model.fault=raise", "study.seeds=2", *SMALL]
    run_study(*study, "name=first")
    next(Path("mlruns").rglob("trace.parquet")).unlink()
    run_study(*study, "name=second")
    assert "second: 2 new runs.\n" in capsys.readouterr().out


def repeated(pack, folder, name="adhoc"):
    zipfile.ZipFile(pack).extractall(folder)
    subprocess.run(["sh", "run.sh"], cwd=folder, env=activated(), check=True)
    expected = pd.read_csv(folder / "expected/runs.csv")
    return results(pd.read_csv(folder / f"reports/{name}/runs.csv")), results(expected)


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    """A study with files from elsewhere, in `mine.zip` and, with its data, in `whole.zip`.

    Its learner was edited before the packing, and its data was deleted afterwards.
    """
    directory, outside = tmp_path_factory.mktemp("packed"), tmp_path_factory.mktemp("outside")
    install_faulty(directory)
    events_frame().to_csv(outside / "events.csv", index=False)
    write(outside / "mine.yaml", "study: {models: [faulty, linear]}\nmodel.guess: 1\n")
    write(directory / "conf/model/unrelated.yaml", "_target_: private.Idea\n")
    data = ["dataset=file", f"dataset.path={outside}/events.csv", "dataset.target=state"]
    cli(f"+study={outside}/mine.yaml", *data, "report=false", "workers=1", cwd=directory)
    write(directory / "faulty.py", "edited since")

    output = cli("pack", "mine", cwd=directory).stdout
    cli("pack", "mine", "whole.zip", "--data", cwd=directory)
    (outside / "events.csv").unlink()
    return SimpleNamespace(directory=directory, output=output)


def test_a_pack_holds_neither_data_nor_unrelated_files_by_default(packed):
    assert "Your data is not in it" in packed.output
    names = zipfile.ZipFile(packed.directory / "mine.zip").namelist()
    in_folders = {name for name in names if "/" in name}
    assert in_folders == {"conf/model/faulty.yaml", "studies/mine.yaml", "expected/runs.csv"}


def test_a_pack_replaces_no_file(packed):
    assert "mine.zip exists" in cli("pack", "mine", cwd=packed.directory, ok=False).stderr


def test_a_pack_repeats_a_study_as_it_ran_with_files_from_elsewhere(packed, tmp_path):
    found, expected = repeated(packed.directory / "whole.zip", tmp_path, "mine")
    assert found.equals(expected)


def study_from_a_notebook(directory, *overrides):
    class Patient(Switch):
        def is_stable(self, errors):
            return errors.mean() < 0.4  # a remark of the author's

    models = {"patient": {"base": "br", "switch": Patient, "width": 16, "block_size": 10}}
    datasets = {"events": from_frame(events_frame(), "state")}
    quick = ["report=false", "workers=1"]
    return finish_study(directory, *quick, *overrides, models=models, datasets=datasets)


@pytest.fixture(scope="module")
def from_a_notebook(tmp_path_factory):
    """A study from a notebook, packed with its data in `adhoc.zip`."""
    study = study_from_a_notebook(tmp_path_factory.mktemp("notebook"))
    cli("pack", "adhoc", "--data", cwd=study.directory)
    return study


def test_a_report_keeps_the_source_of_a_notebooks_class(from_a_notebook):
    with zipfile.ZipFile(from_a_notebook.report / "code.zip") as code:
        assert b"a remark of the author's" in code.read(code.namelist()[0])


def test_a_pack_repeats_a_study_from_a_notebook_without_its_store(from_a_notebook, tmp_path):
    pack = from_a_notebook.directory / "adhoc.zip"
    assert not any("mlruns" in name for name in zipfile.ZipFile(pack).namelist())
    found, expected = repeated(pack, tmp_path)
    assert found.equals(expected) and found["n_switches"][0] > 0


def test_deleting_removes_a_study_everywhere_and_nothing_else(here):
    run_study(*GRID, "name=kept")
    before = {path for path in here.rglob("*") if path.is_file()}
    study_from_a_notebook(here, "name=gone", "study.grid.model.lr=[0.001,0.002]")
    write("reports/gone/thoughts.txt", "mine")

    assert "thoughts.txt" in cli("delete", "gone").stdout
    left = {path for path in here.rglob("*") if path.is_file()} - before
    assert {path.name for path in left if not {"locks", "__pycache__"} & set(path.parts)} == {
        "thoughts.txt"
    }
    assert len(mlflow_runs(mlflow_client(here), "kept")) == 4
    db = sqlite3.connect("mlruns/mlflow.db")
    assert db.execute("SELECT count(*) FROM runs").fetchone() == (4,)
    assert db.execute("PRAGMA foreign_key_check").fetchall() == []
    names = optuna.get_all_study_names("sqlite:///mlruns/optuna.db")
    assert [name.partition("/")[0] for name in names] == ["kept"]
    assert "Unknown stored study 'gone'" in cli("delete", "gone", ok=False).stderr


@pytest.fixture(scope="module")
def with_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("with_model")
    return finish_study(directory, "model=linear", "study.save_model=true", *SMALL)


def test_a_running_study_is_not_deleted(with_model, here):
    with_model.copy_to(here)
    with study_lock(here / "mlruns", "adhoc"), pytest.raises(UserError, match="already running"):
        delete_study("adhoc", here)


def test_a_study_is_not_deleted_while_its_model_is_registered(with_model, here):
    with_model.copy_to(here)
    run_id = load_results("adhoc")["run_id"].iloc[-1]
    client = mlflow_client(here)
    client.create_registered_model("live")
    client.create_model_version("live", f"{client.get_run(run_id).info.artifact_uri}/model", run_id)
    with pytest.raises(UserError, match="registered model 'live'"):
        delete_study("adhoc", here)
    client.delete_model_version("live", "1")
    assert delete_study("adhoc", here) == ["model"]

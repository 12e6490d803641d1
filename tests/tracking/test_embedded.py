"""The embedded store beside a user's own use of MLflow."""

import logging
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import mlflow
import pytest
from finished_study import finish_study
from helpers import SMALL, cli, mlflow_client, mlflow_runs, write
from mlflow.store.db.utils import _get_latest_schema_revision

from brstudy import load_results, run_study
from brstudy.errors import UserError
from brstudy.tracking.base import Record
from brstudy.tracking.embedded import SCHEMA, EmbeddedStore

STUDY = ["model=linear", "study.grid.model.lr=[0.01,0.1]", "study.seeds=2", *SMALL]
STUDY += ["study.objective=log_loss", "study.save_model=true"]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    cli(*STUDY, cwd=(directory := tmp_path_factory.mktemp("store")))
    return directory


def test_our_sql_is_for_the_installed_schema():
    assert _get_latest_schema_revision() == SCHEMA


def test_a_database_of_another_mlflow_is_left_byte_for_byte(copied):
    with closing(sqlite3.connect(path := copied / "mlruns/mlflow.db")) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '1bd49d398cd2'")
    before = path.read_bytes()
    with pytest.raises(UserError, match="made by another version of MLflow"):
        run_study(*STUDY)
    assert "made by another version" in cli("ui", ok=False).stderr
    assert len(load_results("adhoc")) == 5 and path.read_bytes() == before


def test_a_file_that_is_no_mlflow_database_is_named(here):
    write("mlruns/mlflow.db", "my notes")
    with pytest.raises(UserError, match="is not an MLflow database"):
        run_study(*STUDY)


def test_a_file_based_store_is_left_in_peace(here, monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    client = mlflow.MlflowClient((here / "mlruns").as_uri())
    client.create_run(client.create_experiment("mine"))
    before = set(here.glob("mlruns/**/*"))
    assert len(run_study("model=majority", *SMALL)) == len(load_results("adhoc")) == 1
    with caplog.at_level(logging.WARNING):
        assert {each.name for each in client.search_experiments()} == {"Default", "mine"}
    assert set(here.glob("mlruns/**/*")) == before and "Malformed" not in caplog.text


def logged_model(client):
    (model,) = client.search_logged_models([client.get_experiment_by_name("adhoc").experiment_id])
    return model


def test_the_model_is_listed_as_the_output_of_its_run(stored):
    client = mlflow_client(stored)
    model = logged_model(client)
    assert client.get_run(model.source_run_id).outputs.model_outputs[0].model_id == model.model_id


def test_the_model_has_its_scores_settings_and_dataset(stored):
    client = mlflow_client(stored)
    model = logged_model(client)
    means = load_results("adhoc", stored).query("phase == 'grid'").groupby("model.lr")
    means = means[["accuracy", "log_loss"]].mean()
    best_lr = means["log_loss"].idxmin()
    expected = means.loc[best_lr].add_prefix("study/").to_dict()
    assert {each.key: each.value for each in model.metrics} == pytest.approx(expected)
    assert "may flatter it" in model.tags["mlflow.note.content"]
    assert (model.name, model.params["model.lr"]) == ("linear-sine", str(best_lr))
    assert "trainer.timeout" not in model.params  # it is not set
    dataset = client.get_run(model.source_run_id).inputs.dataset_inputs[0].dataset
    datasets = {(each.dataset_name, each.dataset_digest) for each in model.metrics}
    assert datasets == {("sine", dataset.digest)}


def test_a_deleted_study_leaves_no_row_of_its_runs_or_its_model(copied):
    store = EmbeddedStore(copied / "mlruns")
    store.delete(store.claim("adhoc"))
    tables = ["runs", "metrics", "inputs", "datasets", "logged_models"]
    tables += ["logged_model_metrics", "logged_model_params", "logged_model_tags"]
    for table in tables:
        assert store.db.execute(f"SELECT * FROM {table}").fetchall() == [], table


def test_a_model_stays_registered_when_the_store_moves(copied):
    client = mlflow_client(copied)
    model = logged_model(client)
    try:
        mlflow.set_tracking_uri(client.tracking_uri)
        mlflow.register_model(f"models:/{model.model_id}", "by_model")
        mlflow.register_model(f"runs:/{model.source_run_id}/model", "by_run")
        shutil.move(copied / "mlruns", copied / "moved/mlruns")
        mlflow.set_tracking_uri(f"sqlite:///{copied}/moved/mlruns/mlflow.db")
        load_results("adhoc")
        for name in ("by_model", "by_run"):
            loaded = mlflow.pyfunc.load_model(f"models:/{name}/1")
            assert list(loaded.predict({"x0": 0.9, "x1": 0.1})) in ([0], [1])
    finally:
        mlflow.set_tracking_uri(None)


def test_the_stores_own_address_sees_the_same_studies(copied, monkeypatch):
    before = load_results("adhoc")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlruns/mlflow.db")
    assert list(run_study(*STUDY)["run_id"]) == list(before["run_id"])


def test_a_study_outlives_its_tag_even_across_a_move(copied):
    before, client = load_results("adhoc"), mlflow_client(copied)
    client.delete_experiment_tag("1", "brstudy.folder")
    shutil.move(copied / "mlruns", copied / "moved/mlruns")
    assert load_results("adhoc", copied / "moved").equals(before)
    assert "0 new runs" in cli(*STUDY, cwd=copied / "moved").stdout


def test_artifacts_that_a_server_keeps_are_not_taken_for_moved(copied):
    client = mlflow_client(copied)
    number = client.create_experiment("served", "mlflow-artifacts:/7", {"brstudy.study": "true"})
    load_results("adhoc")
    assert client.get_experiment(number).artifact_location == "mlflow-artifacts:/7"


def test_the_ui_gets_the_objective_first(stored):
    client = mlflow_client(stored)
    for run in mlflow_runs(client, "adhoc"):
        assert next(iter(client.get_run(run.info.run_id).data.metrics)) == "log_loss"


def test_the_ui_gets_each_runs_dataset(stored):
    for run in mlflow_runs(mlflow_client(stored), "adhoc"):
        assert run.inputs.dataset_inputs[0].dataset.name == "sine"


def test_the_ui_lists_the_parents_first(stored):
    runs = mlflow_runs(mlflow_client(stored), "adhoc")
    assert [run.data.tags["brstudy.kind"] for run in runs] == ["trial"] * 3 + ["run"] * 5


def test_the_legend_of_a_comparison_tells_any_two_runs_apart(stored):
    runs = mlflow_runs(mlflow_client(stored), "adhoc")
    assert len({run.info.run_id[:8] for run in runs}) == len(runs) == 8


def test_a_name_that_a_chart_cuts_short_tells_its_run_from_the_others(stored):
    runs = mlflow_runs(mlflow_client(stored), "adhoc")
    assert len({run.info.run_name[:14] for run in runs}) == len(runs)


def test_runs_are_listed_as_they_were_stored_whatever_their_ids(copied):
    store = EmbeddedStore(copied / "mlruns")
    experiment = store.claim("adhoc")
    client = mlflow_client(copied)
    random_id = client.create_run(experiment.number).info.run_id
    client.set_terminated(random_id)
    (latest,) = experiment.add([Record("latest", {}, {}, {}, {}, {}, start_ms=0, end_ms=0)])
    assert [run.run_id for run in experiment.runs()][-2:] == [random_id, latest.run_id]


def test_a_parent_lasts_as_long_as_its_runs_together(stored):
    runs = mlflow_runs(mlflow_client(stored), "adhoc")
    parent = runs[0].info
    children = [r.info for r in runs if r.data.tags.get("mlflow.parentRunId") == parent.run_id]
    assert parent.end_time - parent.start_time == sum(c.end_time - c.start_time for c in children)


def test_a_parent_says_what_it_is(stored):
    client = mlflow_client(stored)
    parent = mlflow_runs(client, "adhoc")[0]
    assert "means over 2 seeds" in parent.data.tags["mlflow.note.content"]
    assert [file.path for file in client.list_artifacts(parent.info.run_id)] == ["trial.json"]


@pytest.fixture(scope="module")
def reruns(stored, tmp_path_factory):
    """The MLflow runs after a rerun with fewer seeds and after one with all, and the description.

    A user wrote the experiment's description before these reruns.
    """
    directory = tmp_path_factory.mktemp("reruns")
    shutil.copytree(stored / "mlruns", directory / "mlruns")
    client = mlflow_client(directory)
    client.set_experiment_tag("1", "mlflow.note.content", "My own words.")
    finish_study(directory, *STUDY, "study.seeds=1", "study.save_model=false")
    fewer = mlflow_runs(client, "adhoc")
    finish_study(directory, *STUDY)
    description = client.get_experiment("1").tags["mlflow.note.content"]
    return SimpleNamespace(fewer=fewer, whole=mlflow_runs(client, "adhoc"), description=description)


def test_superseded_runs_say_so_until_they_are_current_again(reruns):
    def superseded(runs):
        names = {r.info.run_name for r in runs if r.data.tags["brstudy.superseded"] == "true"}
        assert names == {r.info.run_name for r in runs if "(superseded)" in r.info.run_name}
        return names

    assert {name for name in superseded(reruns.fewer) if "saved" not in name} == {
        "(superseded) seed 1 lr=0.01 linear sine",
        "(superseded) seed 1 lr=0.1 linear sine",
    }
    assert superseded(reruns.whole) == set()


def test_a_users_description_is_kept_and_names_the_report_once(reruns):
    assert reruns.description.startswith("My own words.")
    assert reruns.description.count("reports/adhoc") == 1

"""What a released version stored must open for good. Add fixtures; never replace them."""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing

import mlflow
import pandas as pd
import pytest
from helpers import ROOT, events_frame
from services import client_of, scoreboard_of
from sklearn.metrics import brier_score_loss, root_mean_squared_error

from brstudy import load_curves, load_model, load_results, load_trace
from brstudy.api import publish
from brstudy.errors import UserError
from brstudy.reports.findings.columns import columns_table
from brstudy.reports.findings.entities import entities_table
from brstudy.reports.output.publishing import publish_study
from brstudy.reports.results import load_study
from brstudy.server.journal import JOURNAL_FORMAT
from brstudy.server.service import Service
from brstudy.server.state_folder import StateFolder

FIXTURES = ROOT / "tests/fixtures"


def unpacked(version):
    @pytest.fixture(scope="module")
    def fixture(tmp_path_factory):
        folder = tmp_path_factory.mktemp(f"v{version}")
        shutil.unpack_archive(FIXTURES / f"format-{version}.tar.xz", folder, filter="data")
        return folder

    return fixture


version_1, version_2, version_3, version_4, version_5 = map(unpacked, (1, 2, 3, 4, 5))
version_6, version_7, version_8, version_9, version_10 = map(unpacked, (6, 7, 8, 9, 10))
version_11, version_12 = map(unpacked, (11, 12))


def test_a_store_and_its_traces_open_whole(version_1):
    expected, runs = pd.read_csv(version_1 / "runs.csv"), load_results("choose", version_1)
    assert list(runs["run_id"]) == list(expected["run_id"])
    assert list(runs["accuracy"]) == pytest.approx(list(expected["accuracy"]))
    (whole,) = runs[runs["phase"] == "model"].itertuples()
    trace = load_study("choose", version_1).trace(whole.run_id)
    assert (trace["prediction"] == trace["label"]).mean() == whole.accuracy
    publish("choose", version_1)
    assert load_model(version_1 / "reports/choose/model").classes == ["fault", "ok"]


def test_every_saved_learner_goes_on_as_it_did(version_1):
    rest, expected = events_frame()[300:], pd.read_csv(version_1 / "continued.csv")
    assert expected.shape == (100, 14)
    for name in expected:
        predictions = load_model(version_1 / "models" / name).learn(rest, rest["state"])
        assert (predictions == expected[name]).mean() >= 0.98, name  # processors round differently


def test_a_store_with_probabilities_and_label_times_opens_whole(version_2):
    expected, runs = pd.read_csv(version_2 / "runs.csv"), load_results("choose", version_2)
    assert list(runs["run_id"]) == list(expected["run_id"])
    assert list(runs["log_loss"]) == pytest.approx(list(expected["log_loss"]))
    (whole,) = runs[runs["phase"] == "model"].itertuples()
    trace = load_study("choose", version_2).trace(whole.run_id)
    assert brier_score_loss(trace["label"], trace["p_1"]) == pytest.approx(whole.brier, abs=1e-5)
    publish("choose", version_2)
    assert load_model(version_2 / "reports/choose/model").classes == ["late", "on time"]


def test_every_learner_saved_with_its_history_goes_on_as_it_did(version_2):
    rest, expected = (pd.read_csv(version_2 / name) for name in ("rest.csv", "continued.csv"))
    assert expected.shape == (100, 16)
    for name in expected:
        model = load_model(version_2 / "models" / name)
        model.learn(rest, rest["status"])
        found = model.predict_proba(rest)["late"]
        assert list(found) == pytest.approx(list(expected[name]), abs=0.01), name


def test_every_learner_saved_with_waiting_rows_goes_on_as_it_did(version_3):
    rest, expected = (pd.read_csv(version_3 / name) for name in ("rest.csv", "continued.csv"))
    assert expected.shape == (100, 19)
    for name in expected:
        model = load_model(version_3 / "models" / name)
        model.tell(range(100), rest["status"])
        found = model.predict_proba(rest)["late"]
        assert list(found) == pytest.approx(list(expected[name]), abs=0.01), name


@pytest.mark.parametrize(
    ("fixture", "n_models"),
    [("version_4", 19), ("version_5", 20), ("version_7", 20), ("version_8", 4)],
)
def test_every_learner_saved_with_a_clock_of_several_columns_or_an_entity_goes_on_as_it_did(
    request, fixture, n_models
):
    folder = request.getfixturevalue(fixture)
    rest, expected = (pd.read_csv(folder / name) for name in ("rest.csv", "continued.csv"))
    assert expected.shape == (100, n_models)
    for name in expected:
        model = load_model(folder / "models" / name)
        model.tell(range(50), rest["status"][:50])
        model.learn(rest[50:], rest["status"][50:])
        found = model.predict_proba(rest)["late"]
        assert list(found) == pytest.approx(list(expected[name]), abs=0.01), name


def test_a_store_with_diagnostics_and_a_users_code_opens_whole(version_5):
    expected, curves = pd.read_csv(version_5 / "curves.csv"), load_curves("own", None, version_5)
    assert list(curves["curve"]) == list(expected["curve"])
    assert list(curves["value"]) == pytest.approx(list(expected["value"]))
    publish("own", version_5)
    assert b"class Patient" in zipfile.ZipFile(version_5 / "reports/own/code.zip").read("rules.py")
    assert "The learners" in (version_5 / "reports/own/report.html").read_text()


@pytest.mark.parametrize(("name", "table"), [("shared", "shared.csv"), ("choose", "standings.csv")])
def test_a_store_with_stopped_trials_or_a_race_opens_whole(version_6, name, table):
    publish_study(study := load_study(name, version_6), kernel=None)
    assert "pruned" in set(study.runs["status"])
    expected, found = (pd.read_csv(folder / table) for folder in (version_6, study.folder))
    pd.testing.assert_frame_equal(found[list(expected)], expected)


def test_an_earlier_store_gives_the_curve_of_any_metric_from_its_traces(version_2):
    curves = load_curves("choose", "brier", version_2)
    first = curves[curves["run_id"] == curves["run_id"].iloc[0]].iloc[0]
    trace = load_trace("choose", first["run_id"], version_2)[: first["sample"]]
    expected = brier_score_loss(trace["label"], trace["p_1"])
    assert first["value"] == pytest.approx(expected, abs=1e-5)


def test_an_earlier_model_that_reads_the_clock_refuses_a_row_without_one(version_3):
    rows = pd.read_csv(version_3 / "rest.csv").drop(columns="due")
    with pytest.raises(ValueError, match="A row has no 'due'"):
        load_model(version_3 / "models/abr").predict(rows)


def test_a_killed_services_state_opens_whole(version_3):
    rest, expected = (pd.read_csv(version_3 / name) for name in ("rest.csv", "continued.csv"))
    folder = StateFolder.of(version_3 / "gone", version_3 / "service")
    with folder.held():
        service = Service(folder)
        assert service.tell(list(range(100)), list(rest["status"])).n_new == 40
        assert scoreboard_of(folder).overall()["n_scored"] == 100
        service.close()
    found = load_model(folder.model).predict_proba(rest)["late"]
    assert list(found) == pytest.approx(list(expected["linear"]), abs=0.001)


def test_a_service_keeps_its_scores(version_7):
    expected = pd.read_csv(version_7 / "scores.csv").iloc[0].to_dict()
    folder = StateFolder.of(version_7 / "gone", version_7 / "service")
    assert folder.tally.exists()
    assert scoreboard_of(folder).overall() == pytest.approx(expected | {"n_corrected": 0})


def test_a_store_whose_streams_name_their_target_opens_whole(version_7):
    study = load_study("choose", version_7)
    publish_study(study, kernel=None)
    expected, found = (pd.read_csv(each / "standings.csv") for each in (version_7, study.folder))
    pd.testing.assert_frame_equal(found[list(expected)], expected)


def test_a_store_with_scores_by_kind_of_entity_opens_whole(version_8):
    found = entities_table(load_study("adhoc", version_8)).data
    pd.testing.assert_frame_equal(found, pd.read_csv(version_8 / "entities.csv"), check_dtype=False)


def test_every_learner_of_a_quantity_goes_on_as_it_did(version_9):
    rest, expected = (pd.read_csv(version_9 / name) for name in ("rest.csv", "continued.csv"))
    assert expected.shape == (99, 9)
    for name in expected:
        model = load_model(version_9 / "models" / name)
        model.tell(range(51), rest["sales"][:51])
        model.learn(rest[51:], rest["sales"][51:])
        found = model.predict_interval(rest)["high"]
        # ABR goes on learning by today's rules, which differ a little.
        tolerance = {"rel": 0.03, "abs": 1} if name.startswith("abr") else {"rel": 0.01}
        assert list(found) == pytest.approx(list(expected[name]), **tolerance), name


def test_a_store_of_a_quantity_opens_whole(version_9):
    publish_study(load_study("adhoc", version_9), kernel=None)
    (expected,) = pd.read_csv(version_9 / "runs.csv").itertuples()
    trace = load_trace("adhoc", expected.run_id, version_9).dropna()
    found = root_mean_squared_error(trace["label"], trace["prediction"])
    assert [found, *load_results("adhoc", version_9)["rmse"]] == pytest.approx([expected.rmse] * 2)


def test_the_service_of_a_quantity_keeps_its_scores(version_9):
    expected = pd.read_csv(version_9 / "scores.csv").iloc[0].to_dict()
    folder = StateFolder.of(version_9 / "gone", version_9 / "service")
    assert scoreboard_of(folder).overall() == pytest.approx(expected | {"n_corrected": 0})
    folder.tally.unlink()
    assert scoreboard_of(folder).overall() == pytest.approx(expected | {"n_corrected": 0})


def test_an_earlier_store_that_meant_the_rarer_class_names_it(version_2):
    study = load_study("choose", version_2)
    run = next(study.final.itertuples())
    scored = study.trace(run.run_id)["label"][study.trainer(run.trial)["score_from"] :]
    assert study.stream(run.trial).positive_class == scored.value_counts().idxmin() == 0


@pytest.mark.parametrize("fixture", ["version_1", "version_2", "version_3"])
def test_an_earlier_model_can_be_asked_told_and_saved_for_mlflow(request, fixture, tmp_path):
    folder = request.getfixturevalue(fixture)
    rows = pd.read_csv(folder / "rest.csv") if fixture != "version_1" else events_frame()
    model = load_model(folder / "models/abr")
    model.ask(rows[:2], ["a", "b"])
    model.save(tmp_path)
    model.tell("b", model.classes[0])
    loaded = mlflow.pyfunc.load_model(tmp_path).get_raw_model()
    loaded.tell("b", model.classes[0])
    assert loaded.predict_proba(rows).equals(model.predict_proba(rows))


def test_a_quantitys_model_learns_its_last_labels_when_they_are_due(version_10):
    rest, expected = (pd.read_csv(version_10 / name) for name in ("rest.csv", "predicted.csv"))
    assert expected.shape == (99, 5)
    for name in expected:
        found = load_model(version_10 / "models" / name).predict_interval(rest)["high"]
        assert list(found) == pytest.approx(list(expected[name]), rel=0.001), name


@pytest.mark.parametrize("name", ["label_history", "linear"])
def test_a_model_with_compact_waiting_rows_goes_on_as_it_did(version_10, name):
    rest, expected = (pd.read_csv(version_10 / f) for f in ("kinds.csv", "kinds_continued.csv"))
    model = load_model(version_10 / "kinds" / name)
    model.tell(range(40), rest["kind"])
    found = model.predict_proba(rest).max(axis=1)
    assert list(found) == pytest.approx(list(expected[name]), abs=0.01)


def test_a_killed_service_keeps_its_three_models_its_margins_and_its_alarm(version_10):
    expected = pd.json_normalize(json.loads((version_10 / "status.json").read_text())).iloc[0]
    folder = StateFolder.of(version_10 / "gone", version_10 / "service")
    with closing(Service(folder)) as service, client_of(service) as client:
        found = pd.json_normalize(client.get("status").json()).iloc[0]
    assert found["alarms"][0]["column"] == "temp"
    assert {"challenger.margins.log_loss.low", "predecessor.n_paired"} < set(expected.index)
    for name, value in expected.items():
        assert found[name] == (pytest.approx(value) if isinstance(value, float) else value), name


def test_an_earlier_journal_that_is_behind_its_model_is_refused(version_9, tmp_path):
    folder = StateFolder.of(
        tmp_path / "gone", shutil.copytree(version_9 / "service", tmp_path / "s")
    )
    with closing(sqlite3.connect(folder.journal)) as db, db:
        assert db.execute("PRAGMA user_version").fetchone()[0] < JOURNAL_FORMAT
        db.execute("DELETE FROM tells WHERE number > (SELECT min(number) FROM tells)")
    with pytest.raises(UserError, match="is behind its model"):
        Service(folder)


def test_a_model_whose_weeks_start_again_goes_on_widening_its_intervals(version_11):
    model = load_model(version_11 / "model")
    waiting, ahead = (pd.read_csv(version_11 / name) for name in ("waiting.csv", "ahead.csv"))
    model.tell(waiting["id"], waiting["sales"])
    answers = model.ask(ahead, ahead.index)
    assert answers.to_numpy() == pytest.approx(ahead[list(answers)].to_numpy(), rel=1e-4)


@pytest.mark.parametrize("name", ["choose", "costs", "amounts"])
def test_a_model_with_a_decision_goes_on_deciding_and_explaining_as_it_did(version_12, name):
    folder = version_12 / name
    model = load_model(folder)
    rest, expected = (pd.read_csv(folder / each) for each in ("rest.csv", "explained.csv"))
    model.tell(range(24), rest["label"][:24])
    found, expected = (
        each.set_index(["row", "column"])["part"] for each in (model.explain(rest[24:26]), expected)
    )
    assert dict(found) == pytest.approx(dict(expected), rel=0.01, abs=0.01)
    answers = model.learn(rest[24:], rest["label"][24:])
    expected = list(rest["answer"][24:])
    assert answers.tolist() == (pytest.approx(expected) if name == "amounts" else expected)


def test_a_store_with_a_decision_and_the_columns_importance_opens_whole(version_12):
    publish_study(study := load_study("choose", version_12), kernel=None)
    tables = {"standings": pd.read_csv(study.folder / "standings.csv")}
    for name, found in (tables | {"columns": columns_table(study).data}).items():
        expected = pd.read_csv(version_12 / f"{name}.csv")
        pd.testing.assert_frame_equal(found[list(expected)], expected, check_dtype=False)


@pytest.mark.parametrize("fixture", ["version_2", "version_7"])
def test_a_model_without_usual_rows_is_explained_against_its_means(request, fixture):
    folder = request.getfixturevalue(fixture)
    model, row = load_model(folder / "models/abr"), pd.read_csv(folder / "rest.csv")[:1]
    table = model.explain(row)
    chance = model.predict_proba(row)[table["label"][0]][0]
    assert table["usual"][0] + table["part"].sum() == pytest.approx(chance, abs=1e-5)
    assert {"carrier", "distance"} < set(table["column"]) and table["part"].any()

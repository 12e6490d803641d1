"""What a released version stored must open for good. Add fixtures; never replace them."""

import shutil

import pandas as pd
import pytest
from helpers import ROOT, events_frame
from sklearn.metrics import brier_score_loss

from brstudy import load_model, load_results
from brstudy.api import publish
from brstudy.reports.results import load_study

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture(scope="module")
def version_1(tmp_path_factory):
    shutil.unpack_archive(
        FIXTURES / "format-1.tar.xz", folder := tmp_path_factory.mktemp("v1"), filter="data"
    )
    return folder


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


@pytest.fixture(scope="module")
def version_2(tmp_path_factory):
    shutil.unpack_archive(
        FIXTURES / "format-2.tar.xz", folder := tmp_path_factory.mktemp("v2"), filter="data"
    )
    return folder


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

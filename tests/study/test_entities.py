"""What a study of a panel stores and reports, against pandas."""

import numpy as np
import pandas as pd
import pytest
from helpers import model_config, panel_frame
from sklearn.metrics import log_loss

import brstudy
from brstudy.evaluation.run import evaluate
from brstudy.reports.findings.comparison import objective_table
from brstudy.reports.findings.entities import entities_table
from brstudy.reports.findings.recommendation import standings_table
from brstudy.reports.results import load_study

# Each machine is replaced after 20 times, and a label serves from the third time after its row.
FRAME = panel_frame(200, 6)
FRAME["machine"] += "-" + (FRAME.index // 120).astype(str)
SCORED = FRAME.index >= 100
IS_KNOWN = FRAME.groupby("machine").cumcount() >= 3


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    datasets = {
        "panel": brstudy.from_frame(FRAME, "state"),
        "plain": brstudy.from_frame(FRAME, "state", entity=[]),
    }
    settings = ["study.models=[abr,linear]", "trainer.label_delay=12h", "trainer.score_from=100"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("entities"))
        brstudy.run_study(*settings, "report=false", "workers=1", datasets=datasets)
        return load_study("adhoc")


def run_of(study, dataset):
    return study.runs.query("dataset == @dataset and model == 'abr'").iloc[0]


def test_abr_learns_what_only_an_entitys_own_history_shows(study):
    assert run_of(study, "panel")["accuracy"] > 0.85 > 0.6 > run_of(study, "plain")["accuracy"]


def test_abr_keeps_up_with_the_entitys_last_label_among_many_classes():
    rng = np.random.default_rng(0)
    drawn = np.where(rng.random((150, 20)) < 0.2, rng.integers(20, size=(150, 20)), np.nan)
    labels = pd.DataFrame(drawn).ffill().fillna(0).to_numpy().ravel()
    stream = brstudy.from_frame(panel_frame(150, 20).assign(state=labels), "state")
    config = {"model": model_config("abr"), "features": {}, "trainer": {"score_from": 1000}}
    found = evaluate(config, stream, 0)[0].metrics
    assert found["accuracy"] > found["entity_no_change_accuracy"] - 0.01


def test_the_standings_show_that_baseline_unranked(study):
    rows = standings_table(study).data.groupby("dataset")["learner"].last()
    assert rows["panel"] == "entity_no_change" != rows["plain"]


def test_the_entitys_own_last_label_is_a_baseline(study):
    latest = FRAME["state"].where(FRAME.index % 6 == 5).shift(13).ffill()
    repeated = FRAME.groupby("machine")["state"].shift(3).fillna(latest)
    expected = (repeated == FRAME["state"])[SCORED].mean()
    assert run_of(study, "panel")["entity_no_change_accuracy"] == pytest.approx(expected)


def test_a_stream_without_entities_has_no_such_baseline(study):
    scores = objective_table(study).data.groupby("dataset")["entity_no_change"].mean()
    assert scores.isna().to_dict() == {"panel": False, "plain": True}


@pytest.mark.parametrize(("part", "among"), [("new", ~IS_KNOWN), ("known", IS_KNOWN)])
def test_new_and_known_entities_are_scored_apart(study, part, among):
    trace = study.trace(run_of(study, "panel")["run_id"])[among & SCORED]
    expected = [
        len(trace),
        np.mean(trace["label"] == trace["prediction"]),
        log_loss(trace["label"], trace["p_1"]),
    ]
    row = entities_table(study).data.set_index("learner").loc["abr"]
    found = pd.Series(row).filter(like=f"{part}_entities/")
    assert list(found) == pytest.approx(expected, abs=1e-5)

"""`+study=choose`."""

import html
import os
import re

import mlflow
import numpy as np
import pandas as pd
import pytest
from finished_study import finish_study
from helpers import events_frame, flights_frame, install_faulty, make_learner, mlflow_client
from sklearn.metrics import balanced_accuracy_score

import brstudy
from brstudy.errors import UserError
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.reports.figures.choice import drifts_figure
from brstudy.reports.figures.lines import page_lines
from brstudy.reports.findings.learner_names import learner_names
from brstudy.reports.results import load_study
from brstudy.streams.files.stream import FileStream

FILE = ["+study=choose", "dataset=file", "dataset.path=e.csv", "dataset.target=state"]
QUICK = [*FILE, "study.n_trials=3", "study.seeds=1", "report=false", "workers=1"]
DELAYED = [*QUICK, "study.models=[rls,linear,majority]", "trainer.label_delay=3"]
EVENTS = events_frame(900).replace({"fault": -1, "ok": 1})


@pytest.fixture(scope="module")
def chosen(tmp_path_factory):
    directory = tmp_path_factory.mktemp("chosen")
    EVENTS.to_csv(directory / "e.csv", index=False, sep=";", decimal=",")
    return finish_study(directory, *DELAYED)


@pytest.fixture
def saved_run(chosen):
    (run,) = chosen.runs.query("phase == 'model'").itertuples()
    return run


@pytest.fixture
def model(chosen):
    return brstudy.load_model(chosen.report / "model")


def test_choose_recommends_and_saves_the_leader_of_its_standings(chosen, saved_run):
    assert saved_run.model == chosen.table("standings")["learner"][0]
    assert f"Use {saved_run.model}:" in chosen.output


def test_choose_says_where_the_stream_drifts(chosen):
    assert "drift near sample 4" in chosen.output


def test_the_saved_model_is_trained_through_the_whole_stream(chosen, saved_run, model):
    stream = FileStream(str(chosen.directory / "e.csv"), "state")
    twin = make_learner(model.config, stream.schema, saved_run.seed)
    run_prequential(twin, stream, 0, TrainerSettings(label_delay=3), learn_all=True)
    expected = np.array([-1, 1])[twin.predict_rows(next(stream.batches(0)).rows).labels]
    assert (model.predict(EVENTS) == expected).all()


def test_mlflow_loads_the_saved_model_by_its_folder_and_by_its_run(chosen, saved_run, model):
    mlflow.set_tracking_uri(f"sqlite:///{chosen.directory}/mlruns/mlflow.db")
    try:
        for uri in (str(chosen.report / "model"), f"runs:/{saved_run.run_id}/model"):
            assert (mlflow.pyfunc.load_model(uri).predict(EVENTS) == model.predict(EVENTS)).all()
    finally:
        mlflow.set_tracking_uri(None)


def test_mlflow_shows_the_saved_models_scores_as_the_report_quotes_them(chosen):
    (logged,) = mlflow_client(chosen.directory).search_logged_models(["1"])
    scores = {each.key: each.value for each in logged.metrics}
    loss, accuracy = scores["held_out/log_loss"], scores["held_out/accuracy"]
    assert f"{loss:.4f} log loss and {accuracy:.2%} accuracy" in chosen.output


def test_the_saved_model_reads_a_row_as_its_file_was_read(model):
    assert model.predict({"TEMP": "30,5", "load": None, "site": "mars"})[0] in (-1, 1)


def test_the_saved_model_names_a_missing_column(model):
    with pytest.raises(UserError, match="lack the column 'temp'"):
        model.predict(EVENTS.drop(columns="temp"))


def test_the_saved_model_refuses_an_unknown_label(model):
    with pytest.raises(UserError, match="none of the classes: -1, 1"):
        model.learn(EVENTS[:1], ["ok"])


def test_a_rerun_keeps_a_saved_model_that_has_learnt_more(chosen, model, here):
    chosen.copy_to(here)
    model.learn(EVENTS[:50], EVENTS["state"][:50])
    model.save("reports/choose/model")
    brstudy.run_study(*DELAYED)
    (continued,) = here.glob("reports/choose/model-continued-*")
    assert brstudy.load_model(continued).predict_proba(EVENTS).equals(model.predict_proba(EVENTS))


def test_choose_says_when_nothing_beats_the_trivial_baselines(here, capsys):
    frame = events_frame(900)
    frame.assign(state=np.random.default_rng(0).permutation(frame["state"])).to_csv("e.csv")
    brstudy.run_study(*QUICK, "study.models=[rls,linear]")
    assert "Nothing clearly beats the trivial baselines" in capsys.readouterr().out


def test_choose_says_when_the_winner_cannot_be_saved(here, capsys):
    install_faulty(here)
    events_frame().to_csv("e.csv")
    brstudy.run_study(*QUICK, "model=faulty")
    assert "faulty was not saved: it uses faulty.Faulty" in capsys.readouterr().out
    explained = learner_names(load_study("choose"))["faulty"]
    assert explained.startswith("The class faulty.Faulty")


@pytest.fixture(scope="module")
def imbalanced(tmp_path_factory):
    directory = tmp_path_factory.mktemp("imbalanced")
    frame = events_frame(1000)
    frame.assign(state=np.where(frame["temp"] > 24, "fault", "ok")).to_csv(directory / "e.csv")
    study = ["study.models=[linear]", "study.objective=balanced_accuracy"]
    return finish_study(directory, *QUICK, *study)


def test_the_standings_are_in_the_order_of_the_choice(imbalanced):
    assert imbalanced.table("standings")["choice"].is_monotonic_decreasing


def test_a_learner_that_is_ranked_twice_is_told_apart(imbalanced):
    assert re.search(r"^linear \(tuned\) ", imbalanced.output, re.M)
    assert re.search(r"^linear \(default\) ", imbalanced.output, re.M)
    assert set(imbalanced.table("standings")["phase"]) == {"tuned", "default"}


def test_the_figures_draw_the_twin_that_won(imbalanced):
    study = imbalanced.load()
    phase = imbalanced.table("standings")["phase"][0]
    drawn = page_lines(study)
    assert set(drawn["line"]) == {f"linear ({phase})"} and set(drawn["phase"]) == {phase}
    assert "along the stream: the winner." in drifts_figure(study).caption


def test_a_margin_is_the_difference_of_the_pooled_scores_on_the_checking_part(imbalanced):
    runs = imbalanced.runs
    phase = "default" if pd.isna(imbalanced.table("standings")["settings"][0]) else "tuned"
    trace = imbalanced.load().trace(runs.loc[runs["phase"] == phase, "run_id"].iloc[0])[650:]
    score = 100 * balanced_accuracy_score(trace["label"], trace["prediction"])
    assert f"{score:.2f}% balanced accuracy" in imbalanced.output
    margin = re.search(r"\(majority\): ([.\d]+) points higher", imbalanced.output)[1]
    assert float(margin) == pytest.approx(score - 50, abs=0.01)


def test_tuning_sees_no_label_that_comes_after_its_part(here):
    frame = flights_frame(800).dropna(subset="status").reset_index(drop=True)
    end_of_tuning = frame["due"][int(0.3 * len(frame)) - 1]
    is_unknown = ~(frame["landed"] < end_of_tuning)
    assert is_unknown[:200].any()
    flipped = frame["status"].map({"late": "on time", "on time": "late"})
    trials = []
    for status in (frame["status"], flipped.where(is_unknown, frame["status"])):
        frame.assign(state=status).drop(columns="status").to_csv("e.csv", index=False)
        brstudy.run_study(*QUICK, "dataset.label_time=landed", "study.models=[linear_history]")
        trials.append(pd.read_csv("reports/choose/trials.csv"))
    assert trials[0]["value"].nunique() > 1
    pd.testing.assert_frame_equal(*trials)


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    directory = tmp_path_factory.mktemp("flights")
    flights_frame(1200).rename(columns={"status": "state"}).to_csv(directory / "e.csv", index=False)
    models = "study.models=[linear,linear_history,refit]"
    return finish_study(directory, *QUICK, "dataset.label_time=landed", models, "report=true")


def test_the_page_states_when_labels_come(flights):
    assert "at its time in 'landed'" in html.unescape((flights.report / "report.html").read_text())


def test_the_page_compares_with_refitting_and_with_reading_the_row_alone(flights):
    page = html.unescape((flights.report / "report.html").read_text())
    assert "refitting: " in page and "reading the row alone: " in page


def test_the_report_shows_classes_thresholds_and_calibration(flights):
    assert "recall" in (flights.report / "report.html").read_text()
    assert {"calibration.pdf", "thresholds.csv"} < set(os.listdir(flights.report))


def test_a_column_that_gives_the_label_away_is_named_above_the_recommendation(here, capsys):
    frame = events_frame(600)
    frame.assign(state=np.where(frame["load"] > 0.6, "fault", "ok")).to_csv("e.csv")
    brstudy.run_study(*QUICK, "study.models=[linear]")
    assert re.search(r"Check first.*'dataset.drop=\[load\]'.\nUse linear", capsys.readouterr().out)


def test_choose_keeps_the_defaults_if_tuning_would_see_one_class(here, capsys):
    frame = events_frame(600)
    frame.loc[:250, "state"] = "ok"
    frame.to_csv("e.csv")
    runs = brstudy.run_study(*QUICK, "study.models=[linear]")
    assert "tuning" not in set(runs["phase"])
    assert "The default settings were kept: only one class" in capsys.readouterr().out


def test_another_definition_moves_the_earlier_outputs_aside_whole(here, capsys):
    install_faulty(here)
    events_frame().to_csv("e.csv")
    brstudy.run_study(*QUICK, "model=linear")
    folder = here / "reports/choose"
    before = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}
    (folder / "notes.txt").write_text("mine")
    brstudy.run_study(*QUICK, "model=linear")
    assert not (folder / "earlier").exists()

    brstudy.run_study(*QUICK, "model=faulty")
    assert "moved to reports/choose/earlier/1" in capsys.readouterr().out
    assert {name: (folder / "earlier/1" / name).read_bytes() for name in before} == before
    assert brstudy.load_model(folder / "earlier/1/model").classes == ["fault", "ok"]
    assert (folder / "notes.txt").exists() and not (folder / "model").exists()


def test_on_pure_noise_a_learner_is_rarely_recommended(here, capsys):
    rng = np.random.default_rng(0)
    for number in range(20):
        frame = events_frame(400, seed=number).assign(state=rng.choice(["fault", "ok"], 400))
        frame.to_csv(f"noise{number}.csv", index=False)
    files = ",".join(f"noise{number}.csv" for number in range(20))
    study = [f"study.datasets=[{files}]", "study.models=[linear,linear_history]"]
    small = ["study.n_trials=2", "study.seeds=1", "study.save_model=false", "report=false"]
    brstudy.run_study("+study=choose", "dataset.target=state", *study, *small, "workers=1")
    output = capsys.readouterr().out
    assert output.count("Nothing clearly beats") >= 19

"""`+study=choose`."""

import html
import os
import re

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame, flights_frame, install_faulty, make_learner
from sklearn.metrics import balanced_accuracy_score

import brstudy
from brstudy.errors import UserError
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.reports.results import load_study
from brstudy.streams.files.stream import FileStream

FILE = ["+study=choose", "dataset=file", "dataset.path=e.csv", "dataset.target=state"]
QUICK = [*FILE, "study.n_trials=3", "study.seeds=1", "report=false"]


def test_choose_saves_the_winner_trained_through_the_whole_stream(here, capsys):
    import mlflow

    frame = events_frame(900).replace({"fault": -1, "ok": 1})
    frame.to_csv("e.csv", index=False, sep=";", decimal=",")
    runs = brstudy.run_study(*QUICK, "study.models=[rls,linear,majority]", "trainer.label_delay=3")
    (kept,) = runs[runs["phase"] == "model"].itertuples()
    assert kept.model == pd.read_csv("reports/choose/standings.csv")["learner"][0]
    assert (
        f"Use {kept.model}:" in (output := capsys.readouterr().out)
        and "drift near sample 4" in output
    )

    model, stream = brstudy.load_model("reports/choose/model"), FileStream("e.csv", "state")
    twin = make_learner(model.config, stream.schema, kept.seed)
    run_prequential(twin, stream, 0, TrainerSettings(label_delay=3), learn_all=True)
    expected = np.array([-1, 1])[twin.predict_rows(next(stream.batches(0)).rows).labels]
    assert (model.predict(frame) == expected).all()
    mlflow.set_tracking_uri(f"sqlite:///{here}/mlruns/mlflow.db")
    for uri in ("reports/choose/model", f"runs:/{kept.run_id}/model"):
        assert (mlflow.pyfunc.load_model(uri).predict(frame) == expected).all()
    mlflow.set_tracking_uri(None)

    assert model.predict({"TEMP": "30,5", "load": None, "site": "mars"})[0] in (-1, 1)
    with pytest.raises(UserError, match="lack the column 'temp'"):
        model.predict(frame.drop(columns="temp"))
    with pytest.raises(UserError, match="none of the classes: -1, 1"):
        model.learn(frame[:1], ["ok"])

    model.learn(frame[:50], frame["state"][:50])
    model.save("reports/choose/model")
    brstudy.run_study(*QUICK, "study.models=[rls,linear,majority]", "trainer.label_delay=3")
    (continued,) = here.glob("reports/choose/model-continued-*")
    assert brstudy.load_model(continued).predict_proba(frame).equals(model.predict_proba(frame))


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


def test_a_margin_is_the_difference_of_the_pooled_scores_on_the_checking_part(here, capsys):
    frame = events_frame(1000)
    frame.assign(state=np.where(frame["temp"] > 24, "fault", "ok")).to_csv("e.csv")
    runs = brstudy.run_study(*QUICK, "study.models=[linear]", "study.objective=balanced_accuracy")
    output = capsys.readouterr().out
    standings = pd.read_csv("reports/choose/standings.csv")
    assert standings["choice"].is_monotonic_decreasing

    phase = "default" if pd.isna(standings["settings"][0]) else "tuned"
    trace = load_study("choose").trace(runs.loc[runs["phase"] == phase, "run_id"].iloc[0])[650:]
    score = 100 * balanced_accuracy_score(trace["label"], trace["prediction"])
    assert f"{score:.2f}% balanced accuracy" in output
    margin = re.search(r"\(majority\): ([-+.\d]+)", output)[1]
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


def test_the_page_states_its_assumptions_and_shows_classes_thresholds_and_calibration(here):
    flights_frame(1200).rename(columns={"status": "state"}).to_csv("e.csv", index=False)
    models = "study.models=[linear,linear_history,refit]"
    brstudy.run_study(*QUICK, "dataset.label_time=landed", models, "report=true")
    page = html.unescape((here / "reports/choose/report.html").read_text())
    for words in ("at its time in 'landed'", "refitting: ", "reading the row alone: ", "recall"):
        assert words in page
    assert {"calibration.pdf", "thresholds.csv"} < set(os.listdir(here / "reports/choose"))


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
    for number in range(40):
        frame = events_frame(400, seed=number).assign(state=rng.choice(["fault", "ok"], 400))
        frame.to_csv(f"noise{number}.csv", index=False)
    files = ",".join(f"noise{number}.csv" for number in range(40))
    study = [f"study.datasets=[{files}]", "study.models=[linear,linear_history]"]
    small = ["study.n_trials=2", "study.seeds=1", "study.save_model=false", "report=false"]
    brstudy.run_study("+study=choose", "dataset.target=state", *study, *small)
    output = capsys.readouterr().out
    assert output.count("Nothing clearly beats") >= 38

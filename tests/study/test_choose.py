"""`+study=choose`."""

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame, install_faulty, make_learner

import brstudy
from brstudy.errors import UserError
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.protocol import Protocol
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
    run_prequential(twin, stream, 0, Protocol(label_delay=3), learn_all=True)
    expected = np.array([-1, 1])[twin.peek(next(stream.batches(0)).rows).predictions]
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

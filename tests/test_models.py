"""Saved models, `+study=choose`, and the scikit-learn and River interfaces."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame, install_faulty, make_learner, model_config
from river import checks, datasets, evaluate, metrics, preprocessing
from sklearn.utils.estimator_checks import parametrize_with_checks
from test_learner_contract import LEARNERS, STREAM, X, config, fresh, reference, y

import brstudy
from brstudy.errors import UserError
from brstudy.models.deployed import OnlineModel
from brstudy.streams.files.stream import FileStream
from brstudy.streams.generators import LED

UNSAVABLE = ["br torch", "br adwin", "river_arf"]
FILE = ["+study=choose", "dataset=file", "dataset.path=e.csv", "dataset.target=state"]
QUICK = [*FILE, "study.n_trials=3", "study.seeds=1", "report=false"]


@pytest.mark.parametrize("name", [name for name in LEARNERS if name not in UNSAVABLE])
def test_a_loaded_model_goes_on_exactly_where_it_stopped(name, tmp_path):
    rows = pd.DataFrame(X).add_prefix("x")
    model = OnlineModel(fresh(name), config(name), STREAM.vocabulary())
    model.learn(rows[:377], y[:377])
    model.save(tmp_path)
    loaded = brstudy.load_model(tmp_path)
    assert (loaded.learn(rows[377:], y[377:]) == reference(name)[0][377:]).all()
    model.learn(rows[377:], y[377:])
    assert loaded.predict_proba(rows).equals(model.predict_proba(rows))


@pytest.mark.parametrize("name", UNSAVABLE)
def test_what_would_need_code_is_not_saved(name, tmp_path):
    with pytest.raises(UserError, match="only compiled, bundled learners"):
        OnlineModel(fresh(name), config(name), STREAM.vocabulary()).save(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"config": {"_target_": "builtins.print"}}, "it uses builtins.print"),
        ({"format": 2}, "newer brstudy"),
        ({"schema": {"n_features": 9, "n_classes": 3}}, "wrong shape"),
    ],
)
def test_a_changed_model_file_is_refused(tmp_path, change, message):
    OnlineModel(fresh("linear"), config("linear"), STREAM.vocabulary()).save(tmp_path)
    arrays = dict(np.load(tmp_path / "data/model.npz"))
    header = json.dumps(json.loads(arrays["header"].tobytes()) | change)
    np.savez(
        tmp_path / "data/model.npz", **arrays | {"header": np.frombuffer(header.encode(), np.uint8)}
    )
    with pytest.raises(UserError, match=message):
        brstudy.load_model(tmp_path)


def test_choose_saves_the_winner_trained_through_the_whole_stream(here, capsys):
    import mlflow

    frame = events_frame(900).replace({"fault": -1, "ok": 1})
    frame.to_csv("e.csv", index=False, sep=";", decimal=",")
    runs = brstudy.run_study(*QUICK, "study.models=[rls,linear,majority]", "trainer.label_delay=3")
    (kept,) = runs[runs["phase"] == "model"].itertuples()
    assert kept.model == runs.query("phase == 'tuned'").nlargest(1, "accuracy")["model"].item()
    assert (
        f"Use {kept.model}:" in (output := capsys.readouterr().out)
        and "drift near sample 4" in output
    )

    model, stream = brstudy.load_model("reports/choose/model"), FileStream("e.csv", "state")
    twin = make_learner(model.config, stream.schema, kept.seed)
    twin.test_then_train(*stream.arrays())
    expected = np.array([-1, 1])[twin.predict(stream.arrays()[0])]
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


@parametrize_with_checks([brstudy.BRClassifier(depth=2, width=64), brstudy.ABRClassifier(width=32)])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_partial_fit_is_the_learner_that_studies_run():
    rows, labels = LED(n_samples=900).arrays(0)
    names = np.array(list("abcdefghij"))
    classifier, learner = brstudy.BRClassifier(), make_learner(model_config("br"), LED.schema)
    for part in np.split(np.arange(800), 4):
        classifier.partial_fit(rows[part], names[labels[part]], classes=names)
    learner.test_then_train(rows[:800], labels[:800])
    assert (classifier.predict(rows[800:]) == names[learner.predict(rows[800:])]).all()
    with pytest.raises(ValueError, match="greater than 0"):
        brstudy.BRClassifier(lr=-1).fit(rows, labels)


@pytest.mark.parametrize("kind", ["RiverBRClassifier", "RiverABRClassifier"])
def test_rivers_estimator_checks(kind):
    model = getattr(brstudy, kind)
    checks.check_estimator(model(**next(model._unit_test_params())))


def test_a_river_pipeline_meets_classes_and_categories_as_they_appear():
    pipeline = preprocessing.StandardScaler() | brstudy.RiverABRClassifier()
    assert (
        evaluate.progressive_val_score(datasets.ImageSegments(), pipeline, metrics.Accuracy()).get()
        > 0.88
    )

    pipeline = preprocessing.OneHotEncoder() | brstudy.RiverBRClassifier(depth=1, width=32)
    for colours in ["ab"] * 30 + ["abcde"] * 30:
        for colour in colours:
            pipeline.learn_one({"colour": colour}, colour.upper())
    assert [pipeline.predict_one({"colour": colour}) for colour in "abcde"] == list("ABCDE")

"""Saved models."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame, online_model
from learner_cases import LEARNERS, STREAM, UNSAVABLE, X, config, reference, y

import brstudy
from brstudy.errors import UserError
from brstudy.saved_models.savable import require_savable
from brstudy.streams.files.stream import FileStream


@pytest.mark.parametrize("name", [name for name in LEARNERS if name not in UNSAVABLE])
def test_a_loaded_model_goes_on_exactly_where_it_stopped(name, tmp_path):
    rows = pd.DataFrame(X).add_prefix("x")
    model = online_model(config(name), STREAM)
    model.learn(rows[:377], y[:377])
    model.save(tmp_path)
    loaded = brstudy.load_model(tmp_path)
    assert (loaded.learn(rows[377:], y[377:]) == reference(name)[0][377:]).all()
    model.learn(rows[377:], y[377:])
    assert loaded.predict_proba(rows).equals(model.predict_proba(rows))


@pytest.mark.parametrize("name", UNSAVABLE)
def test_what_would_need_code_is_not_saved(name, tmp_path):
    with pytest.raises(UserError, match="only compiled, bundled learners"):
        online_model(config(name), STREAM).save(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"config": {"_target_": "builtins.print"}}, "it uses builtins.print"),
        ({"format": 99}, "newer brstudy"),
        ({"schema": {"n_features": 9, "target": {"n_classes": 3}}}, "wrong shape"),
    ],
)
def test_a_changed_model_file_is_refused(tmp_path, change, message):
    online_model(config("linear"), STREAM).save(tmp_path)
    arrays = dict(np.load(tmp_path / "data/model.npz"))
    header = json.dumps(json.loads(arrays["header"].tobytes()) | change)
    np.savez(
        tmp_path / "data/model.npz", **arrays | {"header": np.frombuffer(header.encode(), np.uint8)}
    )
    with pytest.raises(UserError, match=message):
        brstudy.load_model(tmp_path)


@pytest.mark.parametrize(
    "target", ["brstudy.learners.base.np.load", "brstudy.learners.river.RiverLearner"]
)
def test_a_file_cannot_reach_other_code_through_a_bundled_module(target):
    for config_ in (
        {"_target_": target},
        {"_target_": "brstudy.learners.br.BR", "detector": {"_target_": target}},
    ):
        with pytest.raises(UserError, match="only compiled, bundled learners"):
            require_savable(config_)


def trained_on_events(name, tmp_path):
    frame = events_frame(1200)[600:]
    frame.to_csv(tmp_path / "e.csv", index=False)
    model = online_model(config(name), FileStream(str(tmp_path / "e.csv"), "state"))
    model.learn(frame, frame["state"])
    return model, frame


@pytest.mark.parametrize("name", ["abr", "br", "linear", "refit"])
def test_a_category_that_first_appears_in_service_is_learnt(name, tmp_path):
    model, frame = trained_on_events(name, tmp_path)
    newcomers = frame[:300].assign(site="east", state="fault")
    mixed = pd.concat([newcomers, frame[:300]]).sample(frac=1, random_state=0)
    model.learn(mixed, mixed["state"])
    model.save(tmp_path)
    model, unseen = brstudy.load_model(tmp_path), frame[300:]
    assert (model.predict(unseen.assign(site="east")) == "fault").mean() > 0.85
    assert (model.predict(unseen) == unseen["state"]).mean() > 0.8


@pytest.mark.parametrize("name", ["abr", "linear"])
def test_a_class_that_first_appears_in_service_is_learnt(name, tmp_path):
    model, frame = trained_on_events(name, tmp_path)
    later = events_frame(4000, seed=1)[2000:]
    later.loc[later["temp"] < 17, "state"] = "frost"
    model.learn(later[:1500], later["state"][:1500], new_classes=True)
    model.save(tmp_path)
    model = brstudy.load_model(tmp_path)
    assert model.classes == ["fault", "ok", "frost"]
    assert (model.predict(later[1500:].query("temp < 16")) == "frost").mean() > 0.8
    assert (model.predict(frame.query("temp > 25")) == frame.query("temp > 25")["state"]).all()


def test_a_learner_that_cannot_add_a_class_says_so_and_loses_nothing(tmp_path):
    model, frame = trained_on_events("br", tmp_path)
    before = model.predict_proba(frame)
    with pytest.raises(UserError, match="BR cannot learn a new class"):
        model.learn(frame[:2], ["ok", "frost"], new_classes=True)
    assert model.predict_proba(frame).equals(before)

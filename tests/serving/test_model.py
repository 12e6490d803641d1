"""Saved models."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import online_model
from learner_cases import LEARNERS, STREAM, UNSAVABLE, X, config, reference, y

import brstudy
from brstudy.errors import UserError
from brstudy.serving.savable import require_savable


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
        ({"schema": {"n_features": 9, "n_classes": 3}}, "wrong shape"),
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

"""A saved model's folder: whole at every moment, and an MLflow model."""

import io
import json
import os
import re
import site
import subprocess
import sys
import threading
from importlib.metadata import packages_distributions

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
from helpers import SMALL, activated, events_frame, free_port, online_model, running, write
from learner_cases import config

import brstudy
from brstudy.errors import UserError
from brstudy.streams.files.stream import FileStream


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("saved"), events_frame()
    frame["bay"] = np.where(frame["state"] == "ok", "01", "1")
    frame.to_csv(folder / "e.csv", index=False)
    stream = FileStream(str(folder / "e.csv"), "state", categorical=["bay"])
    model = online_model(config("linear"), stream)
    model.learn(frame, frame["state"])
    model.save(folder / "model")
    return folder / "model", model, frame.drop(columns="state")[:6]


@pytest.fixture(scope="module")
def invoke(saved):
    """Posts to MLflow's own scoring server."""
    url = f"http://127.0.0.1:{(port := free_port())}"

    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", saved[0], "--port", port]
    options = {"env": activated(), "cwd": saved[0].parent}
    with running([*command, "--env-manager", "local"], f"{url}/ping", **options):
        yield lambda **request: requests.post(f"{url}/invocations", **request)


@pytest.fixture
def rows(saved):
    """Rows with a gap, and with whole numbers in a column of floats."""
    rows = saved[2]
    return rows.assign(temp=rows["temp"].round().astype(int), load=[None, *rows["load"][1:]])


def test_each_input_form_gives_the_models_own_probabilities(saved, invoke, rows):
    records = json.loads(rows.to_json(orient="records"))
    expected = saved[1].predict_proba(rows)
    forms = [
        {"dataframe_records": records},
        {"dataframe_split": json.loads(rows.to_json(orient="split"))},
        {"instances": records},
        {"inputs": records},
        {"inputs": {name: [record[name] for record in records] for name in rows}},
        {"inputs": {name: [str(record[name]) for record in records] for name in rows}},
    ]
    for form in forms:
        answer = invoke(json=form | {"params": {"probabilities": True}})
        assert pd.DataFrame(answer.json()["predictions"], dtype="float32").equals(expected), form


def test_csv_records_and_a_single_row_give_the_models_own_labels(saved, invoke, rows):
    records = json.loads(rows.to_json(orient="records"))
    labels = list(saved[1].predict(rows))
    as_csv = invoke(data=rows.to_csv(index=False), headers={"Content-Type": "text/csv"})
    assert as_csv.json() == {"predictions": labels}
    assert invoke(json={"dataframe_records": records}).json() == {"predictions": labels}
    assert invoke(json={"inputs": records[1]}).json() == {"predictions": [labels[1]]}


def test_its_example_request_is_answered(saved, invoke):
    assert invoke(json=json.loads((saved[0] / "serving_input_example.json").read_text())).ok


def test_a_mistake_is_a_readable_400(saved, invoke):
    row = saved[2].iloc[0].to_dict()
    bad, lacking = (
        invoke(json={"inputs": [row | {"temp": "hot"}]}),
        invoke(json={"inputs": [{"load": 1}]}),
    )
    assert bad.status_code == lacking.status_code == 400
    assert "In column 'temp', 'hot' is not a number" in bad.json()["message"]
    assert "missing inputs ['temp', 'bay', 'site']" in lacking.json()["message"]


def test_it_has_a_signature_and_an_example_that_fits_it(saved):
    loaded = mlflow.pyfunc.load_model(saved[0])
    assert loaded.metadata.signature.inputs.input_names() == ["load", "temp", "bay", "site"]
    assert loaded.predict(loaded.input_example)[0] in saved[1].classes


@pytest.fixture(scope="module")
def without_brstudy(saved, tmp_path_factory):
    """The label that the model predicts where brstudy is not installed, and what it imports.

    `benchmarks/service.py environment` builds that environment for real.
    """
    folder = tmp_path_factory.mktemp("bare")
    code = f"""
import builtins, sys
sys.path += {site.getsitepackages()}
import mlflow.pyfunc
wanted, plain_import = set(), builtins.__import__
def noting(name, globals=None, *rest, **options):
    if (globals or {{}}).get("__name__", "").startswith("brstudy"):
        wanted.add(name.partition(".")[0])
    return plain_import(name, globals, *rest, **options)
builtins.__import__ = noting
model = mlflow.pyfunc.load_model({str(saved[0])!r})
assert sys.modules["brstudy"].__file__.startswith({str(folder)!r})
print(model.predict(model.input_example)[0], *wanted - set(sys.stdlib_module_names))
"""
    environment = os.environ | {"XDG_CACHE_HOME": str(folder), "PYTHONPATH": ""}
    command = [sys.executable, "-S", "-c", code]
    printed = subprocess.check_output(command, env=environment, cwd=folder, text=True)
    label, *modules = printed.split()
    return label, set(modules)


def test_it_loads_and_predicts_without_brstudy(saved, without_brstudy):
    label, _ = without_brstudy
    assert label in saved[1].classes


def test_it_imports_only_what_it_requires(saved, without_brstudy):
    _, modules = without_brstudy
    required = set(re.findall(r"(?m)^[\w-]+", (saved[0] / "requirements.txt").read_text()))
    assert "numba" in modules
    for module in modules - {"brstudy"}:
        providers = {name.lower().replace("_", "-") for name in packages_distributions()[module]}
        assert providers & required, module


def test_two_processes_save_to_one_folder_while_it_is_read(saved, tmp_path):
    saved[1].save(tmp_path)
    code = f"""
import brstudy
model = brstudy.load_model({str(tmp_path)!r})
for _ in range(25):
    model.learn({saved[2].iloc[0].to_dict()}, "ok")
    model.save({str(tmp_path)!r})
"""
    with running([sys.executable, "-c", code]) as one, running([sys.executable, "-c", code]) as two:
        while one.poll() is None or two.poll() is None:
            assert brstudy.load_model(tmp_path).classes == ["fault", "ok"]
        assert one.wait() == two.wait() == 0
    assert not list(tmp_path.rglob("*.part"))


def test_a_reader_always_finds_a_model_while_a_study_replaces_it(here):
    study, failures, done = ["study.save_model=true", *SMALL], [], threading.Event()
    brstudy.run_study(*study, "model=majority")

    def read():
        while not done.wait(0.005):
            try:
                brstudy.load_model(here / "reports/adhoc/model")
            except UserError as error:
                failures.append(error)

    (reader := threading.Thread(target=read)).start()
    brstudy.run_study(*study, "model=no_change")
    done.set()
    reader.join()
    assert (
        failures == []
        and "NoChange" in brstudy.load_model("reports/adhoc/model").config["_target_"]
    )
    assert "Majority" in brstudy.load_model("reports/adhoc/earlier/1/model").config["_target_"]


def test_any_damage_gives_one_plain_error_or_the_same_model(saved, tmp_path):
    (_, model, rows), rng = saved, np.random.default_rng(0)
    whole, path = (saved[0] / "data/model.npz").read_bytes(), tmp_path / "data/model.npz"
    np.save(lone_array := io.BytesIO(), np.zeros(3))
    damaged = [b"", b"text", lone_array.getvalue(), whole[: len(whole) // 2], whole[:-1]]
    for place in rng.integers(len(whole), size=60):
        damaged.append(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
    path.parent.mkdir()
    for content in damaged:
        path.write_bytes(content)
        try:
            assert (
                brstudy.load_model(tmp_path).predict_proba(rows).equals(model.predict_proba(rows))
            )
        except UserError as error:
            assert re.fullmatch(r"\S+model\.npz cannot be loaded: [^\n]+\.", str(error))


def test_saving_never_replaces_a_file_of_the_users(saved, here):
    write("requirements.txt", "mine")
    with pytest.raises(UserError, match=r"would replace requirements\.txt"):
        saved[1].save(".")
    assert (here / "requirements.txt").read_text() == "mine"

"""Which columns matter, on generated streams whose answer is known."""

import numpy as np
import pandas as pd
import pytest
from helpers import make_learner, model_config, texts_and_labels

from brstudy.analysis.columns import ColumnImportance
from brstudy.evaluation.prequential import Prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.streams.files.stream import FileStream

N = 4000
RNG = np.random.default_rng(0)
COLUMNS = pd.DataFrame(RNG.normal(size=(N, 4)).round(3), columns=list("abcd")).assign(
    time=pd.date_range("2023", periods=N, freq="h"), kind=RNG.choice(list("xyz"), N)
)
PANEL = COLUMNS.assign(
    time=pd.date_range("2023", periods=N // 10).repeat(10),
    shop=np.tile(list("mnopqrstuv"), N // 10),
)
NOISE = RNG.normal(0, 0.3, N)
IS_EARLY = np.arange(N) < N // 2
RUNS = np.cumsum(RNG.random(N) < 0.03) % 2 - 0.5
SLOPES = np.where(np.arange(N) % 2, 1, -1)  # by shop


def classes(values):
    return np.where(values + NOISE > 0, "up", "down")


def run_on(folder, frame, model="abr", probes_columns=True):
    frame.to_csv(folder / "e.csv", index=False)
    stream = FileStream(str(folder / "e.csv"), "y")
    pipeline = make_learner(model_config(model), stream.schema)
    run = Prequential(pipeline, stream, 0, TrainerSettings(), probes_columns=probes_columns)
    run.finish()
    return run


def importance_on(folder, frame, model="abr"):
    run = run_on(folder, frame, model)
    return ColumnImportance(run.probes.importance, run.pipeline.schema.is_quantity)


def mattering(importance, first=0.65, last=1.0):
    table = importance.over(range(*np.searchsorted(importance.samples, [first * N, last * N])))
    return set(table.loc[table["matters"], "column"])


def test_it_finds_the_columns_before_and_after_a_drift_and_the_drift(tmp_path):
    values = np.where(
        IS_EARLY, COLUMNS["a"] + COLUMNS["b"], COLUMNS["c"] + (COLUMNS["kind"] == "x")
    )
    importance = importance_on(tmp_path, COLUMNS.assign(y=classes(values)))
    assert mattering(importance, 0, 0.5) == {"a", "b"} and mattering(importance) == {"c", "kind"}
    (change,) = importance.changes
    assert importance.samples[change.probe] == pytest.approx(N / 2, abs=150)
    assert set(change.before) == {"a", "b", "c", "kind"}


def with_texts():
    texts, labels = texts_and_labels(N)
    return COLUMNS.assign(note=texts, y=labels)


KNOWN = {
    "its previous value": (lambda: COLUMNS.assign(y=classes(COLUMNS["a"].shift(1))), {"a"}),
    "a text": (with_texts, {"note"}),
    "nothing": (lambda: COLUMNS.assign(y=classes(0)), set()),
    "runs of labels": (
        lambda: COLUMNS.assign(y=classes(RUNS)),
        {"y (earlier)"},
    ),
    "a slope by entity": (lambda: PANEL.assign(y=classes(SLOPES * PANEL["a"])), {"a", "shop"}),
    "a weekend in a panel": (
        lambda: PANEL.assign(y=np.arange(N) % 10 + 3 * (PANEL["time"].dt.day_of_week > 4) + NOISE),
        {"shop", "time"},
    ),
}


@pytest.mark.parametrize("case", KNOWN)
def test_a_columns_history_and_text_count_towards_it(tmp_path, case):
    frame, expected = KNOWN[case]
    importance = importance_on(tmp_path, frame())
    assert expected <= mattering(importance) <= expected | ({"y (earlier)"} if expected else set())
    assert importance.changes == []


def test_the_rise_in_rmse_is_that_of_a_linear_model_and_lies_in_its_interval(tmp_path):
    frame = COLUMNS.assign(y=2 * COLUMNS["a"] + 0.5 * COLUMNS["b"] + NOISE)
    importance = importance_on(tmp_path, frame, "linear")
    table = importance.over(range(len(importance.samples))).set_index("column")
    for name, slope in (("a", 2), ("b", 0.5)):
        expected = np.sqrt(0.3**2 + 2 * slope**2) - 0.3
        margin = table.loc[name, "ci_high"] - table.loc[name, "importance"]
        assert abs(table.loc[name, "importance"] - expected) < 1.5 * margin < 0.1 * expected


@pytest.mark.parametrize("is_quantity", [False, True])
def test_the_probes_change_no_answer(tmp_path, is_quantity):
    frame = PANEL.assign(y=PANEL["a"] + NOISE if is_quantity else classes(PANEL["a"]))[:600]
    with_probes, without = (run_on(tmp_path, frame, probes_columns=each) for each in (True, False))
    assert with_probes.probes.importance.samples
    outputs = [run.outputs.read(range(600)) for run in (with_probes, without)]
    assert np.array_equal(*outputs, equal_nan=True)

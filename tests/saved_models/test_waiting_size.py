"""The size of the rows that wait for their labels, where there are many classes."""

import numpy as np
import pandas as pd
import pytest
from helpers import online_model, same_state
from learner_cases import config

from brstudy import from_frame, load_model, run_study
from brstudy.errors import UserError
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features import maker, waiting


def frame_of(n_classes, n=700):
    rng = np.random.default_rng(0)
    labels = np.arange(n) * 7 % n_classes
    frame = pd.DataFrame({"x": labels + rng.normal(size=n), "site": rng.choice(list("abc"), n)})
    return frame.assign(kind=[f"k{label}" for label in labels])


FRAME = frame_of(100)
STREAM = from_frame(FRAME, "kind")
ROWS, LABELS = FRAME.to_dict("records"), list(FRAME["kind"])


def fresh(name="abr", stream=STREAM):
    return online_model(config(name), stream, features="history")


def test_they_take_under_half_of_their_full_size(monkeypatch):
    compact = fresh()._model.pipeline.waiting_rows.bytes_per_row
    monkeypatch.setattr(maker, "MOST_EXACT_CLASSES", 1000)
    assert compact < 0.45 * fresh()._model.pipeline.waiting_rows.bytes_per_row


@pytest.mark.parametrize("name", ["abr", "linear", "label_history"])
@pytest.mark.parametrize("delay", [0, 30])
def test_a_replay_across_a_save_gives_the_studys_answers(name, delay, tmp_path):
    trainer = TrainerSettings(label_delay=delay)
    trace = run_prequential(fresh(name)._model.pipeline, STREAM, 0, trainer)
    model, answers = fresh(name), []
    for n, row in enumerate(ROWS):
        if n == 400:
            model.save(tmp_path)
            model = load_model(tmp_path)
        answers.append(model.ask(row, n).to_numpy()[0])
        if n >= delay:
            model.tell(n - delay, LABELS[n - delay])
    assert np.array_equal(answers, trace.outputs.read(range(len(ROWS))).T)


def test_waiting_rows_outlast_the_class_that_makes_them_compact(tmp_path):
    frame = frame_of(50, 200)
    model = fresh(stream=from_frame(frame, "kind"))
    model.learn(frame[:190], frame["kind"][:190])
    model.ask(frame[190:], range(10))
    before = model._model.pipeline.waiting_rows.memos[:10].copy()
    model.tell(0, "new", new_classes=True)
    rows = model._model.pipeline.waiting_rows
    after = (rows.memos[1:10, :, 1:50].astype(np.uint32) << 16).view(np.float32)
    assert after == pytest.approx(before[1:, :, 1:], rel=0.01)
    model.save(tmp_path)
    assert same_state(load_model(tmp_path), model)


def test_no_more_rows_may_wait_than_fit(monkeypatch):
    monkeypatch.setattr(waiting, "MAX_WAITING_BYTES", 10**6)
    model = fresh()
    assert model.max_waiting == 10**6 // model._model.pipeline.waiting_rows.bytes_per_row
    with pytest.raises(UserError, match=r"5,000 rows would wait .* only \d+ fit"):
        model.max_waiting = 5000


def test_a_study_whose_rows_would_not_fit_is_refused_before_it_starts(here, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_WAITING_BYTES", 10**6)
    datasets = {"kinds": from_frame(frame_of(100, 4000), "kind")}
    with pytest.raises(UserError, match="With model=abr on kinds, 3,000 rows would wait"):
        run_study("model=abr", "trainer.label_delay=3000", datasets=datasets)
    assert not (here / "mlruns/mlflow.db").exists()

"""Labels that come later, by id."""

import copy
import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from helpers import flights_frame, make_learner, online_model, probabilities_of, same_state
from learner_cases import LEARNERS, UNSAVABLE, config
from replay import requests_in_time_order

import brstudy
from brstudy.errors import UserError
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.streams.files.stream import FileStream


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    flights_frame(400).to_csv(path := tmp_path_factory.mktemp("flights") / "f.csv", index=False)
    return pd.read_csv(path), FileStream(str(path), "status", label_time="landed")


@pytest.fixture
def model(flights):
    """Ten rows wait, under the ids 0 to 9."""
    frame, stream = flights
    model = online_model(config("linear"), stream, features="history")
    model.ask(frame[:10], range(10))
    return model


@pytest.mark.parametrize("name", [name for name in LEARNERS if name not in UNSAVABLE])
def test_a_replay_gives_the_studys_probabilities_across_a_save_and_a_load(name, flights, tmp_path):
    (frame, stream), answers = flights, []
    pipeline = make_learner(config(name), stream.schema, features="history")
    expected = probabilities_of(run_prequential(pipeline, stream, 0, TrainerSettings()))

    model = online_model(config(name), stream, features="history")
    for number, (kind, body) in enumerate(requests_in_time_order(frame, "due", "landed", "status")):
        if number == 250:
            model.save(tmp_path)
            model = brstudy.load_model(tmp_path)
            assert model.n_waiting > 10
        if kind == "ask":
            answers.append(model.ask(**body).to_numpy())
        else:
            model.tell(**body)
    assert np.array_equal(np.vstack(answers)[frame["status"].notna()], expected)


@pytest.mark.parametrize("name", ["abr", "br", "no_change"])
def test_learning_is_asking_the_rows_of_each_time_and_then_telling_them(name, flights):
    frame, stream = flights[0].dropna(subset="status"), flights[1]
    one, other = (online_model(config(name), stream, features="history") for _ in range(2))
    one.learn(frame, frame["status"])
    assert frame["due"].duplicated().any()
    for _, rows in frame.groupby("due"):
        other.ask(rows, rows.index)
        other.tell(rows.index, rows["status"])
    assert one.predict_proba(frame).equals(other.predict_proba(frame))


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("tell", ([1, 77], ["late", "late"]), "No row is waiting under these ids: 77"),
        ("tell", (["1"], ["late"]), "these ids: '1'"),
        ("tell", ([1, 2, 1], ["late"] * 3), "These ids are repeated: 1"),
        ("tell", ([1, 2], ["late", None]), "is a gap"),
        ("tell", ([1, 2], ["late", "ltae"]), "'ltae' is none of the classes.*new_classes=True"),
        ("tell", (["late", "late"], [1, 2]), "'1' is none of the classes"),
        ("tell", ([1, 2], ["late"]), "1 labels came with 2 ids"),
        ("ask", (2, ["new", 3]), "already waiting for a label: 3"),
        ("ask", (2, ["a", "a"]), "repeated: 'a'"),
        ("ask", (2, ["a", None]), "neither a whole number nor a text"),
        ("ask", (2, ["a"]), "2 rows came with 1 ids"),
        ("ask", ([{"distance": "far", "carrier": "A", "plane": "N1"}], ["a"]), "not a number"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(model, flights, method, arguments, message):
    before = copy.deepcopy(model)
    if arguments[0] == 2:
        arguments = (flights[0][:2], arguments[1])
    with pytest.raises(UserError, match=message):
        getattr(model, method)(*arguments)
    assert same_state(model, before)


def test_the_oldest_rows_expire_and_are_counted(model, flights, tmp_path):
    model.max_waiting = 12
    model.ask(flights[0][10:15], np.arange(10, 15))
    model.save(tmp_path)
    model = brstudy.load_model(tmp_path)
    assert (model.n_waiting, model.n_expired, model.max_waiting) == (12, 3, 12)
    with pytest.raises(UserError, match="ids: 2"):
        model.tell([3, 2], ["late", "late"])
    with pytest.raises(UserError, match="13 rows are more than may wait"):
        model.ask(flights[0][:13], range(20, 33))
    model.tell([14, 3], ["late", "late"])
    assert model.n_waiting == 10


def test_a_class_that_is_first_told_to_a_loaded_model_joins_its_answers(model, flights, tmp_path):
    model.save(tmp_path)
    model = brstudy.load_model(tmp_path)
    model.tell([9, 3], ["late", "diverted"], new_classes=True)
    assert list(model.ask(flights[0][:1], [3]))[-1] == "diverted"


def test_memory_is_flat_although_labels_go_missing(model, flights):
    row, sizes, model.max_waiting = flights[0].iloc[0].to_dict(), [], 50
    tracemalloc.start()
    for first, last in pairwise([100, 400, 1400]):
        for number in range(first, last, 2):
            model.ask([row, row], [number, number + 1])
            model.tell(number, "late")
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 20_000


def test_threads_share_a_model_and_save_it_whole(flights, tmp_path):
    frame, stream = flights
    model, rows = online_model(config("majority"), stream), frame.to_dict("records")

    def work(thread):
        for number, row in enumerate(rows[:200]):
            model.ask(row, f"{thread}-{number}")
            model.tell(f"{thread}-{number}", "late" if thread else "on time")
            if number % 100 == 50:
                model.save(tmp_path)
                assert brstudy.load_model(tmp_path).n_waiting <= 4

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert model.predict_proba(rows[0])["late"][0] == pytest.approx(601 / 802)


def test_a_copy_of_abr_learns_on_its_own(flights):
    frame, stream = flights[0].dropna(subset="status"), flights[1]
    model = online_model(config("abr"), stream)
    untouched, twin = model.predict_proba(frame), copy.deepcopy(model)
    twin.learn(frame, frame["status"])
    assert model.predict_proba(frame).equals(untouched)
    model.learn(frame, frame["status"])
    assert same_state(model, twin)

"""When each label is learnt, against a plain loop."""

import numpy as np
import pandas as pd
import pytest
from helpers import flights_frame, probabilities_of, scaled

from brstudy.errors import UserError
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features.pipeline import Pipeline
from brstudy.learners.base import Learner, RowLearner
from brstudy.learners.trivial import Majority
from brstudy.schema import Schema
from brstudy.streams.base import Stream
from brstudy.streams.drift import GeneratedStream
from brstudy.streams.files.stream import FileStream

FRAME = flights_frame(5000).assign(distance=np.arange(5000) + 0.5)[
    ["due", "landed", "distance", "status"]
]
LABELLED = FRAME["status"].notna().to_numpy()


class Diary(RowLearner):
    """Notes each row that it predicts, and with a minus each that it learns."""

    standardise = False

    def __init__(self, schema, seed=0):
        super().__init__(schema, seed)
        self.notes = []

    def predict_one(self, x):
        self.notes.append(x[0])
        return 0

    def learn_one(self, x, y):
        assert ("late", "on time")[y] == FRAME["status"][int(x[0])]
        self.notes.append(-x[0])


def stream_of(tmp_path, **settings):
    FRAME.to_csv(tmp_path / "f.csv", index=False)
    return FileStream(str(tmp_path / "f.csv"), "status", time="due", **settings)


def notes_of(stream, trainer):
    pipeline = Pipeline.of(Diary, stream.schema)
    trace = run_prequential(pipeline, stream, 0, trainer)
    assert list(trace.labels) == list(FRAME["status"].dropna() == "on time")
    return pipeline.learner.notes


@pytest.mark.parametrize("delay", [None, "0s", "90min", "8d"])
def test_a_label_serves_every_row_that_is_later(tmp_path, delay):
    known = FRAME["due"] + pd.Timedelta(delay.replace("d", "D")) if delay else FRAME["landed"]
    arrivals = [(time, 1, -(row + 0.5)) for row, time in known[LABELLED].dropna().items()]
    events = sorted(
        [(time, 0, row + 0.5) for row, time in FRAME["due"].items()] + arrivals,
        key=lambda e: (*e[:2], abs(e[2])),
    )
    expected = [
        note for time, is_label, note in events if time < FRAME["due"].max() or not is_label
    ]
    stream = stream_of(tmp_path, label_time=None if delay else "landed")
    assert notes_of(stream, TrainerSettings(label_delay=delay or 0)) == expected


@pytest.mark.parametrize("delay", [0, 1, 48, 2048, 2500])
def test_a_label_is_learnt_just_after_a_later_sample_is_predicted(tmp_path, delay):
    samples, expected = [], []
    for row in FRAME.index:
        expected.append(row + 0.5)
        if LABELLED[row]:
            samples.append(row + 0.5)
            expected += [-samples[-1 - delay]] if len(samples) > delay else []
    assert (
        notes_of(stream_of(tmp_path, order="file"), TrainerSettings(label_delay=delay)) == expected
    )


@pytest.mark.parametrize("delay", [0, 1, 48])
def test_a_label_also_waits_for_the_last_sample_of_its_time(tmp_path, delay):
    samples = FRAME[LABELLED]
    last_of_its_time = samples.reset_index().groupby("due")["index"].transform("max")
    waiting, n_predicted, expected = [], 0, []
    for row in FRAME.index:
        expected.append(row + 0.5)
        if LABELLED[row]:
            waiting.append((row, n_predicted + delay, last_of_its_time[n_predicted]))
            while waiting and waiting[0][1] <= n_predicted and waiting[0][2] <= row:
                expected.append(-(waiting.pop(0)[0] + 0.5))
            n_predicted += 1
    assert notes_of(stream_of(tmp_path), TrainerSettings(label_delay=delay)) == expected


@pytest.mark.parametrize(
    ("label_time", "delay", "message"),
    [
        (None, 5000, "leaves nothing to learn"),
        (None, "30d", "leaves nothing to learn"),
        (None, "soon", "neither a number of rows nor a duration"),
        ("landed", 3, "not both"),
    ],
)
def test_a_timing_that_cannot_work_is_an_error(tmp_path, label_time, delay, message):
    with pytest.raises(UserError, match=message):
        TrainerSettings(label_delay=delay).require_something_to_learn(
            stream_of(tmp_path, label_time=label_time)
        )


class Short(Stream):
    n_samples, schema = 10_000, Schema(1, 2)

    def blocks(self, seed):
        yield np.zeros((1000, 1)), np.random.default_rng(0).integers(2, size=1000)


def test_only_rows_that_came_are_scored():
    trace = run_prequential(scaled(Majority(Short.schema)), Short(), 0, TrainerSettings())
    assert len(trace.labels) == 1000 and (trace.predictions == trace.labels).mean() < 0.56


@pytest.mark.parametrize("delay", [0, 5])
def test_a_users_block_learner_gets_its_own_probabilities_recorded(delay):
    class Counter(Learner):
        n_learnt = 0

        def predict(self, X):
            return np.zeros(len(X), int)

        def predict_proba(self, X):
            return np.tile([1 - self.n_learnt / 2000, self.n_learnt / 2000], (len(X), 1))

        def test_then_train(self, X, y):
            self.n_learnt += len(y)
            return self.predict(X)

    trace = run_prequential(
        scaled(Counter(Short.schema)), Short(), 0, TrainerSettings(label_delay=delay)
    )
    assert probabilities_of(trace)[:, 1] == pytest.approx(
        np.maximum(np.arange(1000) - delay, 0) / 2000
    )


def streams_of(labels):
    """Return a plain stream and a generated one, which both alternate between these two labels."""

    class Plain(Stream):
        n_samples, schema = 100, Schema(1, 2)

        def blocks(self, seed):
            yield np.zeros((100, 1)), np.resize(labels, 100)

    class Generated(GeneratedStream):
        schema = Schema(1, 2)

        def concept(self, number, rng):
            return None

        def sample(self, concept, n, rng):
            return np.zeros((n, 1)), np.resize(labels, n)

    return Plain(), Generated(n_samples=100)


@pytest.mark.parametrize("labels", [[0.0, 1.0], [False, True]])
def test_labels_that_equal_class_numbers_are_those_classes(labels):
    for stream in streams_of(labels):
        trace = run_prequential(scaled(Majority(stream.schema)), stream, 0, TrainerSettings())
        assert list(np.bincount(trace.labels)) == [50, 50]


@pytest.mark.parametrize("labels", [[-1, 1], [0, 0.5], [0, np.nan], [0, 2], ["no", "yes"]])
def test_labels_that_are_no_class_numbers_are_refused(labels):
    for stream in streams_of(labels):
        with pytest.raises(UserError, match="The stream's labels cannot be used"):
            run_prequential(scaled(Majority(stream.schema)), stream, 0, TrainerSettings())


@pytest.mark.parametrize("delay", [0, 5])
@pytest.mark.parametrize("answer", [0.9, np.nan, "yes"])
def test_a_prediction_that_is_no_class_number_is_refused(answer, delay):
    class Soft(RowLearner):
        def predict_one(self, x):
            return answer

        def learn_one(self, x, y):
            pass

    with pytest.raises(ValueError, match="must return one class from 0 to 1"):
        run_prequential(scaled(Soft(Short.schema)), Short(), 0, TrainerSettings(label_delay=delay))

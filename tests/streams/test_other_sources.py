"""River's datasets, DataFrames, and drifts at stated samples."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, events_frame, shops_frame, write
from river import datasets
from river.datasets import synth

from brstudy import from_frame, run_study
from brstudy.config.definition import define
from brstudy.errors import UserError
from brstudy.streams.generators import Sine
from brstudy.streams.river import river_stream
from brstudy.support.building import build


def stream_of(*arguments, directory=ROOT):
    return build(define(arguments, directory).sweeps[0].base.config["dataset"])


def as_arrays(samples):
    rows, labels = zip(*[(list(x.values()), y) for x, y in samples], strict=True)
    return np.array(rows, float), np.array(labels)


CLASSIFYING = ["Agrawal", "Hyperplane", "LED", "LEDDrift", "Mixed", "SEA", "Sine", "STAGGER"]


@pytest.mark.parametrize("name", [*CLASSIFYING, "Waveform"])
def test_a_generator_gives_rivers_samples_for_the_runs_seed(name):
    stream = stream_of(f"dataset=river.datasets.synth.{name}", "dataset.n_samples=300")
    X, y = as_arrays(islice(getattr(synth, name)(seed=5), 300))
    assert all(map(np.array_equal, stream.arrays(5), (X, y)))
    assert not stream.recorded


@pytest.mark.parametrize("name", [*CLASSIFYING, "Waveform"])
def test_a_generators_schema_has_all_of_rivers_classes(name):
    stream = river_stream(getattr(synth, name)(), 300)
    _, y = as_arrays(islice(getattr(synth, name)(seed=5), 300))
    assert y.max() < stream.schema.n_classes


@pytest.mark.parametrize("name", ["RandomRBFDrift", "RandomTree", "ConceptDriftStream"])
def test_a_generator_with_several_seeds_repeats_itself(name):
    stream = river_stream(getattr(synth, name)(), 200)
    assert np.array_equal(stream.arrays(1)[0], stream.arrays(1)[0])
    assert not np.array_equal(stream.arrays(1)[0], stream.arrays(2)[0])


def test_a_generator_with_its_own_seed_is_a_recorded_stream(here):
    write("conf/dataset/mine.yaml", "{_target_: river.datasets.synth.SEA, seed: 1, n_samples: 99}")
    stream = stream_of("dataset=mine", "dataset.source.variant=2", directory=here)
    assert stream.recorded
    assert np.array_equal(stream.arrays(7)[1], as_arrays(synth.SEA(2, seed=1).take(99))[1])


def test_generators_take_turns_at_the_drift_points():
    X, y = river_stream([synth.SEA(0), synth.SEA(3)], 900, [200, 700]).arrays()
    assert (y == (X[:, :2].sum(axis=1) > np.repeat([8, 9.5, 8], [200, 500, 200]))).all()


def test_a_generator_that_can_drift_does_so_at_the_drift_points():
    plain, drifting = (river_stream(synth.Sine(), 600, at).arrays()[1] for at in (None, [250]))
    assert (plain == drifting)[:250].all() and (plain != drifting)[250:].mean() > 0.2


@pytest.mark.parametrize("name", ["TrumpApproval", "ChickWeights", "AirlinePassengers"])
def test_a_regression_dataset_gives_rivers_numbers(name):
    stream = river_stream(getattr(datasets, name)())
    assert stream.schema.is_quantity
    assert stream.arrays()[1].tolist() == [y for _, y in getattr(datasets, name)()]


@pytest.mark.parametrize("name", ["Friedman", "FriedmanDrift", "Planes2D"])
def test_a_regression_generator_gives_rivers_numbers(name):
    stream = river_stream(getattr(synth, name)(), 50)
    assert stream.schema.is_quantity
    assert stream.arrays(5)[1].tolist() == [y for _, y in getattr(synth, name)(seed=5).take(50)]


def test_a_generator_of_words_is_read_as_a_table():
    stream = river_stream(synth.Mv(), 200)
    assert stream.recorded and stream.encoder().categories
    assert stream.arrays()[1].tolist() == [y for _, y in synth.Mv(seed=0).take(200)]


def test_a_dataset_keeps_rivers_rows_and_order():
    stream = stream_of("dataset=river.datasets.ImageSegments", "dataset.n_samples=500")
    names = [column.name for column in stream.encoder().numbers]
    samples = datasets.ImageSegments().take(500)
    X, labels = as_arrays(({name: x[name] for name in names}, y) for x, y in samples)
    assert len(names) == 18
    found, classes = stream.arrays()
    assert np.array_equal(found, X)
    assert list(np.array(stream.encoder().target.classes)[classes]) == list(labels)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dataset=river.datasets.SolarFlare"], "is for multi-output"),
        (["dataset=river.datasets.MaliciousURL"], "the limit is"),
        (
            ["dataset=river.datasets.synth.SEA", "dataset.drift_points=[9]"],
            "cannot be told to drift",
        ),
        (["dataset=river"], "must name a River dataset"),
        (["dataset.drift_points=[500,200]"], "must rise"),
        (["dataset.drift_points=[40000]"], "between 1 and 39999"),
        (["dataset=sine_gradual", "dataset.drift_points=[100,200]"], "drift_width"),
    ],
)
def test_an_impossible_dataset_setting_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        stream_of(*arguments)


@pytest.mark.parametrize("points", [[300, 2500], []])
def test_a_bundled_generator_drifts_at_the_stated_samples(points):
    stream = Sine(n_samples=3000, concept_length=100, drift_points=points)
    X, y = stream.arrays()
    follows_first = (y == (X[:, 1] < np.sin(X[:, 0])))[:2500]
    assert list(follows_first) == [not points or t < 300 for t in range(2500)]
    assert stream.drift_points == points


def test_a_frames_stated_drift_gives_it_drift_metrics(here):
    stream = from_frame(events_frame(2000), "state", drift_points=[1000])
    (run,) = run_study("model.width=16", "report=false", datasets={"events": stream}).itertuples()
    assert run.missed_drifts == 0 and 0 < run.detection_delay < 30 and run.dip > 0


def test_a_frames_index_of_row_numbers_is_no_column():
    frame = events_frame()
    assert from_frame(frame[::2], "state").schema == from_frame(frame, "state").schema


def test_a_frames_index_of_times_is_its_clock():
    frame = events_frame()
    timed = frame.set_index(pd.date_range("2024-01-01", periods=len(frame), freq="h"))
    assert from_frame(timed, "state").schema.has_clock


def test_a_frame_with_mixed_sparse_and_categorical_columns_is_read():
    frame = events_frame()
    odd = frame.assign(
        temp=pd.arrays.SparseArray(frame["temp"]),
        load=frame["load"].astype(object).where(frame.index != 7, str(frame["load"][7])),
        site=pd.Categorical(frame["site"].map({"north": 1, "south": 2, "west": 3})),
    )
    found, expected = (from_frame(each, "state").arrays() for each in (odd, frame))
    assert all(map(np.array_equal, found, expected))


def test_a_misspelt_column_of_a_frame_gets_a_suggestion():
    with pytest.raises(UserError, match=r"The frame: Unknown column .* Did you mean 'state'"):
        from_frame(events_frame(), "stat")


def test_a_misspelt_setting_of_a_frame_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean 'drop'"):
        from_frame(events_frame(), "state", dorp=["load"])


@pytest.mark.parametrize("form", [lambda days: days.dt.date, lambda days: days.astype(str)])
def test_an_unnamed_index_of_days_is_the_clock(form):
    frame = shops_frame()
    frame.index = form(frame.pop("day")).to_numpy()
    assert from_frame(frame, "state").timeline().simultaneous

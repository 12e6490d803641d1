"""Copies of rows are told from rows that repeat by chance."""

import os

import numpy as np
import pandas as pd
import pytest
from helpers import tosses_frame

from brstudy.streams.files.stream import FileStream

FRAME = tosses_frame()
COPIED = {
    "an export that overlaps": pd.concat([FRAME[:700], FRAME[400:]]),
    "a join": FRAME.loc[np.repeat(FRAME.index, np.where(FRAME.index % 10 < 3, 2, 1))],
    "a shuffled join": pd.concat([FRAME, FRAME[:300]]).sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("kind", COPIED)
def test_copies_are_those_of_pandas_although_their_ids_differ(read, kind):
    frame = COPIED[kind]
    copies = read(frame.assign(nr=np.arange(len(frame)))).copies()
    assert np.array_equal(copies.samples, np.flatnonzero(frame.duplicated()))
    assert np.array_equal(frame.index[copies.twins], frame.index[copies.samples])


@pytest.mark.parametrize("kind", COPIED)
def test_dropping_copies_gives_the_clean_files_stream(read, kind):
    dropped = read(COPIED[kind], repeats="drop")
    assert dropped.content == read(COPIED[kind].drop_duplicates()).content
    assert "copies of earlier rows, dropped: 300" in "".join(dropped.notes())


def test_kept_copies_stay(read):
    stream = read(COPIED["a join"], repeats="keep")
    assert stream.copies() is None and stream.n_samples == 1300


def few_rows(n, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).integers(3, size=(n, 3)), columns=list("abc"))
    return frame.assign(state=(frame["a"] == 0) | (frame["b"] == 2))


def test_few_possible_rows_repeat_by_chance(read):
    assert read(few_rows(3000)).copies() is None


def test_a_stretch_of_few_possible_rows_that_comes_again_is_a_copy(read):
    frame = few_rows(2000)
    copies = read(pd.concat([frame[:1500], frame[1000:]])).copies()
    assert set(range(1500, 2000)) <= set(copies.samples) <= set(range(1495, 2005))


DATED = FRAME.assign(at=pd.date_range("2024-01-01", periods=len(FRAME), freq="h"))
OVERLAPPING = pd.concat([DATED[:700], DATED[400:]])


def test_exports_with_dates_that_overlap_are_named_as_such(read):
    with pytest.raises(ValueError, match=r"300 of them are copies.*dataset\.repeats=drop"):
        read(OVERLAPPING)


def test_dropping_the_overlap_of_exports_with_dates_gives_the_clean_files_stream(read):
    assert read(OVERLAPPING, repeats="drop").content == read(DATED).content


def test_beside_an_overlap_rows_at_other_times_still_repeat_by_chance(read):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(50, size=(2000, 3)), columns=list("abc"))
    frame = frame.assign(state=frame["a"] > 25, at=pd.date_range("2024", periods=2000, freq="h"))
    assert frame.duplicated(list("abc")).sum() > 5
    assert read(pd.concat([frame[:1500], frame[1000:]]), repeats="drop").n_samples == 2000


def test_rows_of_usual_values_repeat_by_chance(read):
    """In each group of columns, most rows have the value that stands for "does not apply"."""
    rng = np.random.default_rng(0)
    applies = np.repeat(rng.random((3000, 5)) < 0.45, 6, axis=1)
    frame = pd.DataFrame(np.where(applies, rng.integers(1, 4, (3000, 30)), 0)).add_prefix("x")
    assert frame.duplicated().sum() > 100
    assert read(frame.assign(state=applies[:, 0])).copies() is None


@pytest.mark.parametrize("name", ["elec.csv", "weather.csv", "nomao.arff.zip", "Rialto.zip"])
def test_the_public_streams_have_no_copies_and_no_shared_times(real_data, name):
    stream = FileStream(f"{os.environ['BRSTUDY_DATA_DIR']}/{name}", -1)
    assert stream.copies() is None and stream.timeline() is None


@pytest.mark.parametrize("added", [["pen", "ink"], [1.5, 2.5]])
def test_rows_that_differ_only_in_what_a_join_added_are_copies(read, added):
    copies = read(FRAME.merge(pd.DataFrame({"item": added}), how="cross")).copies()
    assert np.array_equal(copies.samples, np.arange(1, 2000, 2))


def test_dropping_an_oversampled_class_leaves_no_copy_and_no_order(read):
    frame = tosses_frame(2000).assign(state=np.arange(2000) < 100)
    frame = pd.concat([frame, frame[:100].sample(1800, replace=True, random_state=0)])
    labels = read(frame.sample(frac=1, random_state=0), repeats="drop").arrays()[1]
    assert len(labels) == 2000 and 35 < labels[:1000].sum() < 65


def test_answers_that_go_together_repeat_by_chance(read):
    rng = np.random.default_rng(0)
    mood = rng.normal(3, 1.6, (2000, 1))
    answers = pd.DataFrame(np.clip(mood + rng.normal(0, 0.8, (2000, 10)), 1, 5).round())
    frame = answers.add_prefix("q").assign(state=mood[:, 0] > 3)
    assert frame.duplicated().sum() > 100 and read(frame).copies() is None


def test_a_header_that_comes_again_is_named(read):
    with pytest.raises(ValueError, match="The header comes again in line 502"):
        read(FRAME[:500].to_csv(index=False) + FRAME[500:].to_csv(index=False))

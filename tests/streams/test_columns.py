"""Ids, columns that leak the label, units, and codes in the target."""

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame, tosses_frame
from sklearn.metrics import roc_auc_score

from brstudy.errors import UserError

FRAME = tosses_frame(3000)
RNG = np.random.default_rng(9)


def names(stream):
    return {column.name for column in stream.encoder().features}


def test_numbers_that_were_handed_out_are_left_out_unless_kept(read):
    frame = FRAME.assign(vorgang=RNG.permutation(3000) + 70_000)
    assert "vorgang" not in names(read(frame))
    assert "vorgang (a number that behaves as an id)" in "".join(read(frame).notes())
    assert "vorgang" in names(read(frame, keep=["vorgang"]))


def test_a_column_that_ranks_a_rare_class_is_found_although_its_accuracy_is_the_majoritys(read):
    is_rare = RNG.random(3000) < 0.04
    score = (RNG.normal(size=3000) + 2.3 * is_rare).round(3)
    (found,) = read(FRAME.assign(score=score, state=is_rare)).leaks()
    assert found.column == "score" and found.accuracy < 0.98
    assert found.auc == pytest.approx(roc_auc_score(is_rare, score))


def test_a_running_total_that_includes_the_label_is_a_leak(read):
    (found,) = read(FRAME.assign(wins=(FRAME["state"] == "won").cumsum() * 2.5)).leaks()
    assert (found.column, found.through) == ("wins", "its change from the previous row")


def test_columns_that_only_help_are_no_leak(read):
    is_high = FRAME["a"] + FRAME["b"] + RNG.normal(size=3000) > 1
    assert read(FRAME.assign(state=is_high)).leaks() == []


AMOUNTS = RNG.integers(1, 90_000, 3000)
WRITTEN = {
    "kilograms": ([f"{n / 10} kg" for n in AMOUNTS], AMOUNTS / 10),
    "a unit without a space": ([f"{n}ms" for n in AMOUNTS], AMOUNTS),
    "durations": ([f"{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}" for n in AMOUNTS], AMOUNTS),
    "ISO's durations": ([f"PT{n // 60}M{n % 60}S" for n in AMOUNTS], AMOUNTS),
    "durations in letters": ([f"{n // 3600}h {n // 60 % 60}m {n % 60}s" for n in AMOUNTS], AMOUNTS),
    "durations of pandas": (pd.to_timedelta(AMOUNTS, "s"), AMOUNTS),
}


@pytest.mark.parametrize("kind", WRITTEN)
def test_units_and_durations_give_the_bare_numbers_stream(read, kind):
    texts, numbers = WRITTEN[kind]
    found, expected = read(FRAME.assign(e=texts)), read(FRAME.assign(e=numbers), keep=["e"])
    assert np.array_equal(found.arrays()[0], expected.arrays()[0])


def test_two_units_in_one_column_are_an_error(read):
    texts = [f"{n / 10} {'g' if row == 77 else 'kg'}" for row, n in enumerate(AMOUNTS)]
    with pytest.raises(UserError, match=r"line 79.*is not a number in kg"):
        read(FRAME.assign(e=texts))


def test_a_one_or_a_blank_is_an_indicator(read):
    is_marked = RNG.random(3000) < 0.3
    X, _ = read(FRAME[["state"]].assign(coupon=np.where(is_marked, "1", ""))).arrays()
    assert np.array_equal(X[:, 0], is_marked)


def readings_with(code):
    rng = np.random.default_rng(9)
    return np.where(rng.random(3000) < 0.1, code, rng.integers(30, 160, 3000))


@pytest.mark.parametrize("code", [-200, -1, 9999])
def test_a_code_for_no_reading_joins_no_band(read, code):
    with pytest.raises(UserError, match=rf"dataset\.gaps=\[{code}\]"):
        read(FRAME.assign(state=readings_with(code)), bands=[100])


@pytest.mark.parametrize("code", [-200, -1, 9999])
def test_the_list_of_gaps_settles_whether_a_code_joins_a_band(read, code):
    readings = readings_with(code)
    frame = FRAME.assign(state=readings)
    assert read(frame, bands=[100], gaps=[code]).n_samples == np.sum(readings != code)
    assert read(frame, bands=[100], gaps=[]).n_samples == 3000


def test_a_code_of_nines_in_a_feature_is_named(read):
    stream = read(FRAME.assign(a=FRAME["a"].where(FRAME.index >= 40, -9999)))
    assert "a is -9999 in 40 rows" in "".join(stream.notes())


def test_the_positive_class_is_the_same_for_every_part_of_a_file(read):
    labels = ["a", "b", "b"] * 30 + ["a", "a", "b"] * 70
    stream = read(events_frame(300).assign(state=labels))
    assert stream.positive_class == stream.head(90).positive_class == 1


def test_the_user_names_the_positive_class(read):
    assert [read(FRAME, positive=label).positive_class for label in ("lost", "won")] == [0, 1]


def test_a_positive_class_that_the_file_lacks_is_refused(read):
    with pytest.raises(UserError, match="positive=drawn is none of the classes"):
        read(FRAME, positive="drawn")


def test_a_label_that_is_too_long_is_refused_with_its_line(read):
    frame = FRAME.copy()
    frame.loc[5, "state"] = "x" * 201
    with pytest.raises(UserError, match=r"line 7.*200 characters"):
        read(frame)

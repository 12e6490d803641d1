"""Which columns name a table's entity, and which seasons its clock supports."""

import numpy as np
import pandas as pd
import pytest
from helpers import panel_frame, tosses_frame

from brstudy import from_frame
from brstudy.errors import UserError
from brstudy.schema import NO_ENTITY
from brstudy.streams.files.stream import FileStream

RNG = np.random.default_rng(0)
PANEL = panel_frame(120, 12)
NUMBERS = np.tile(np.arange(12), 120)
NOISY = PANEL.assign(reading=RNG.normal(size=len(PANEL)))
SOME = RNG.normal(size=1440 + 144)
JITTERED = PANEL["time"] + pd.to_timedelta(RNG.integers(500, size=1440), "s")
LANES = [f"lane {n}" for n in RNG.permuted(NUMBERS.reshape(-1, 12), axis=1).ravel()]
EVENTS = NOISY.drop(columns="machine").assign(time=pd.date_range("2024", periods=1440, freq="min"))
DAILY = PANEL.drop(columns="machine").assign(time=pd.date_range("2020", periods=1440))
DAILY["reading"] = 50 * (DAILY.index % 7) + RNG.normal(size=1440).cumsum()
FOUND = {
    "names": (NOISY, ["machine"]),
    "numbers": (NOISY.assign(machine=1000 + 7 * NUMBERS), ["machine"]),
    "a pair": (NOISY.assign(machine=NUMBERS // 4, part=NUMBERS % 4), ["machine", "part"]),
    "a name before a size": (NOISY.assign(area=50 + 3 * NUMBERS), ["machine"]),
    "missing rows": (NOISY[RNG.random(len(PANEL)) < 0.4], ["machine"]),
    "no shared time": (
        PANEL.assign(time=PANEL["time"] + pd.to_timedelta(NUMBERS, "s")),
        ["machine"],
    ),
    "some rows twice": (
        NOISY.iloc[np.sort(np.r_[:1440, :1440:10])].assign(reading=SOME),
        ["machine"],
    ),
    "gaps": (NOISY.assign(machine=np.where(RNG.random(1440) < 0.2, np.nan, NUMBERS)), ["machine"]),
    "a few seconds apart": (NOISY.assign(time=JITTERED), ["machine"]),
    "a smooth series before a name": (PANEL.assign(machine=NUMBERS, lane=LANES), ["machine"]),
    "an id that keeps coming": (EVENTS.assign(user_id=RNG.integers(100, size=1440)), ["user_id"]),
    "weekdays": (DAILY.assign(kind=DAILY["time"].dt.day_name()), []),
    "random names": (NOISY.assign(machine=RNG.permutation(PANEL["machine"].to_numpy())), []),
    "random counts": (NOISY.assign(machine=RNG.integers(250, size=len(PANEL))), []),
    "hours of a day": (NOISY.drop(columns="machine").assign(hour=NUMBERS), []),
}


def stream_of(frame, **settings):
    return from_frame(frame, "state", time="time", **settings)


@pytest.mark.parametrize("case", FOUND)
def test_the_entity_is_found_unasked_where_there_is_one(case):
    frame, expected = FOUND[case]
    assert sorted(stream_of(frame).encoder().entity) == expected


def test_the_summary_says_which_entity_was_taken():
    notes = "\n".join(stream_of(NOISY).notes())
    assert "machine (12). It tells apart the rows that share a time" in notes


def test_numbers_that_name_an_entity_are_categories():
    encoder = stream_of(NOISY.assign(site_id=NUMBERS // 4, area=50.5 + NUMBERS // 2)).encoder()
    assert {column.name for column in encoder.categories} == {"machine", "site_id"}


@pytest.mark.parametrize("gap", ["NA", "-"])
@pytest.mark.parametrize("entity", [None, "machine"])
def test_a_word_for_a_gap_among_the_entitys_numbers_is_no_entity(tmp_path, gap, entity):
    path = tmp_path / "readings.csv"
    frame = FOUND["gaps"][0].astype({"machine": "Int64"})
    frame.to_csv(path, index=False, na_rep=gap)
    stream = FileStream(path=str(path), target="state", entity=entity)
    assert stream.schema.n_entities == 12
    assert list(stream.entities() == NO_ENTITY) == list(frame["machine"].isna())


@pytest.mark.parametrize("gap", ["NA", "null", "-"])
def test_a_later_word_for_a_gap_is_one_where_the_categories_are_numbers(read, gap):
    frame = tosses_frame().assign(tick=np.where(np.arange(1000) % 3, "1", "NA"))
    (column,) = (each for each in read(frame).encoder().categories if each.name == "tick")
    assert column.read(gap) == column.read(None) != column.read(1)


def test_an_empty_list_says_that_there_is_no_entity():
    assert stream_of(PANEL, entity=[]).entities() is None


def test_a_named_entity_needs_no_clock_and_may_look_like_an_id():
    frame = tosses_frame().assign(customer_id=np.arange(1000) % 950)
    assert list(from_frame(frame, "state", entity="customer_id").entities()[948:952]) == [
        948,
        949,
        0,
        1,
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"entity": "state"}, "dataset.entity and dataset.target both name 'state'"),
        ({"entity": "time"}, "dataset.entity and dataset.time both name 'time'"),
        ({"entity": "machine", "drop": ["machine"]}, "and dataset.drop both name 'machine'"),
        ({"entity": "machine", "text": "machine"}, "and dataset.text both name 'machine'"),
        ({"entity": "mashine"}, "machine"),
    ],
)
def test_a_column_that_cannot_be_the_entity_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        stream_of(PANEL, **settings)


def test_a_number_that_leaks_through_its_entitys_previous_row_is_named():
    (leak,) = stream_of(PANEL).leaks()
    assert (leak.column, leak.through) == ("reading", "its change from the entity's previous row")


@pytest.mark.parametrize(
    ("pace", "n_times", "expected"),
    [
        ("1min", 2000, {}),
        ("30min", 400, {"day": 48}),
        ("1h", 1000, {"day": 24, "week": 168}),
        ("1D", 400, {"week": 7}),
        ("1D", 800, {"week": 7, "year": 52}),
        ("1W", 120, {"year": 52}),
        ("MS", 60, {"year": 12}),
        ("YS", 60, {}),
    ],
)
def test_only_the_periods_that_pace_and_length_support_are_seasons(pace, n_times, expected):
    frame = tosses_frame(n_times).assign(time=pd.date_range("1960", periods=n_times, freq=pace))
    assert {each.name: each.n_phases for each in stream_of(frame).schema.seasons} == expected


@pytest.mark.parametrize("pace", ["MS", "ME"])
def test_each_month_has_its_own_phase_in_every_year(pace):
    frame = tosses_frame(480).assign(time=pd.date_range("1980", periods=480, freq=pace))
    stream = stream_of(frame)
    (year,) = stream.schema.seasons
    phases = (stream.timeline().times - year.start) // year.step % 12
    assert list(phases) == list(frame["time"].dt.month - 1)


def test_entities_that_live_for_days_have_no_week_of_their_own():
    frame = NOISY.assign(machine=PANEL["machine"] + "-" + (PANEL.index // 240).astype(str))
    seasons = {(each.name, each.by_entity) for each in stream_of(frame).schema.seasons}
    assert seasons == {("day", False), ("week", False), ("day", True)}

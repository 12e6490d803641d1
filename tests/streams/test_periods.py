"""Files that have numbered periods in place of dates: panels, and what only looks like one."""

import numpy as np
import pandas as pd
import pytest
from helpers import tosses_frame

from brstudy import from_frame
from brstudy.errors import UserError


def counted_panel(period, counts, key, names):
    frame = tosses_frame(len(counts) * len(names))
    return frame.assign(**{period: np.repeat(counts, len(names)), key: np.tile(names, len(counts))})


@pytest.mark.parametrize(
    ("period", "counts", "n_firms"),
    [("year", range(1935, 1955), 11), ("week", range(1, 61), 12), ("week", range(1, 9), 40)],
)
def test_a_short_or_small_panel_without_dates_is_found(period, counts, n_firms):
    frame = counted_panel(period, counts, "firm", [f"firm {n}" for n in range(n_firms)])
    stream = from_frame(frame, "state")
    assert stream.encoder().entity == ["firm"]
    assert len(np.unique(stream.timeline().times)) == len(counts)


@pytest.mark.parametrize(
    ("period", "key", "names"),
    [
        ("week", "kind", ["Mo", "Di", "Mi", "Do", "Fr"]),
        ("week", "day", list("ABCDEFG")),
        ("round", "part", ["Q1", "Q2", "Q3", "Q4"]),
    ],
)
@pytest.mark.parametrize("n_periods", [15, 60])
def test_the_parts_of_a_period_are_no_entities(period, key, names, n_periods):
    assert (
        from_frame(counted_panel(period, range(n_periods), key, names), "state").entities() is None
    )


def periods_of(stream):
    return np.unique(stream.timeline().times, return_inverse=True)[1]


def shops_of_many_sizes(n_periods, n_shops, seed=0):
    """Generated: each period's sales share a shock, which the shops' sizes hide."""
    rng = np.random.default_rng(seed)
    sizes = rng.permutation(np.geomspace(100, 10_000, n_shops))
    shocks = 0.15 * rng.normal(size=(n_periods, 1)) + 0.02 * rng.normal(size=(n_periods, n_shops))
    steps, shops = np.divmod(np.arange(n_periods * n_shops), n_shops)
    sales = (sizes * np.exp(shocks)).ravel().round(2)
    return pd.DataFrame({"price": rng.normal(size=len(sales)), "sales": sales}), steps, shops


@pytest.mark.parametrize(
    ("period", "per_year", "n_periods"),
    [("week", 52, 104), ("week", 52, 15), ("quarter", 4, 24), ("qtr", 4, 10)],
)
def test_a_panel_whose_periods_start_again_each_year_is_found(period, per_year, n_periods):
    frame, steps, shops = shops_of_many_sizes(n_periods, 10)
    years, periods = np.divmod(steps + per_year - 3, per_year)
    frame = frame.assign(year=2020 + years, **{period: periods + 1}, shop=[f"s{n}" for n in shops])
    stream = from_frame(frame, "sales")
    assert stream.encoder().entity == ["shop"]
    assert np.array_equal(periods_of(stream), steps)


def test_a_count_that_starts_again_groups_a_panel_whatever_its_name():
    frame, steps, shops = shops_of_many_sizes(104, 10)
    stream = from_frame(frame.assign(n=steps % 52, shop=[f"s{n}" for n in shops]), "sales")
    assert stream.encoder().entity == ["shop"]
    assert np.array_equal(periods_of(stream), steps)


@pytest.mark.parametrize("clock", [["week"], ["year", "week"]])
def test_a_panel_of_quantities_takes_its_periods_as_the_clock(clock):
    frame, steps, shops = shops_of_many_sizes(70, 10)
    years, weeks = np.divmod(steps, 52 if "year" in clock else 100)
    frame = frame.assign(year=2020 + years, week=weeks + 1, shop=[f"s{n}" for n in shops])
    encoder = from_frame(frame, "sales").encoder()
    assert encoder.clock.names == clock
    assert encoder.clock.simultaneous


@pytest.mark.parametrize("key", ["store_id", "store"])
@pytest.mark.parametrize("seed", range(4))
def test_a_panel_whose_shops_are_numbered_is_found(key, seed):
    frame, steps, shops = shops_of_many_sizes(25, 6, seed)
    stream = from_frame(frame.assign(week=steps + 1, **{key: shops + 101}), "sales")
    assert stream.encoder().entity == [key]
    assert np.array_equal(periods_of(stream), steps)


@pytest.mark.parametrize(("key", "is_a_walk"), [("slot", True), ("hour", True), ("hour", False)])
def test_the_numbered_steps_of_a_series_are_no_entities(key, is_a_walk):
    frame, steps, slots = shops_of_many_sizes(40, 24)
    if is_a_walk:
        frame["sales"] = np.random.default_rng(1).normal(size=len(frame)).cumsum()
    stream = from_frame(frame.assign(round=steps, **{key: slots}), "sales")
    assert stream.entities() is None
    assert stream.timeline() is None


@pytest.mark.parametrize("as_names", [False, True])
@pytest.mark.parametrize("has_year", [False, True])
def test_a_panel_of_shops_and_departments_shares_its_weeks(as_names, has_year):
    frame, steps, pairs = shops_of_many_sizes(70, 24)
    stores, departments = np.divmod(pairs, 4)
    frame["sales"] *= 100.0**stores  # so that neighbouring rows are close, as in a series
    frame = frame.assign(week=steps + 1, store=stores, dept=departments)
    if as_names:
        frame = frame.assign(store=[f"s{n}" for n in stores], dept=[f"d{n}" for n in departments])
    if has_year:
        frame = frame.assign(year=2020 + steps // 52, week=steps % 52 + 1)
    stream = from_frame(frame, "sales")
    assert sorted(stream.encoder().entity) == ["dept", "store"]
    assert np.array_equal(periods_of(stream), steps)


@pytest.mark.parametrize("n_rows", [2, 30])
def test_the_rows_of_a_rising_week_share_it_also_without_names(n_rows):
    frame, steps, _ = shops_of_many_sizes(40, n_rows)
    frame = frame.sample(frac=1, random_state=0).assign(week=steps)
    assert np.array_equal(periods_of(from_frame(frame, "sales")), steps)


@pytest.mark.parametrize(
    ("part", "n_parts"), [("quarter", 4), ("week", 52), ("period", 13), ("sem", 2), ("period", 6)]
)
def test_a_series_of_many_years_is_timed_by_their_parts(part, n_parts):
    frame, years, parts = shops_of_many_sizes(30, n_parts)
    stream = from_frame(frame.assign(year=1990 + years, **{part: parts + 1}), "sales")
    assert np.array_equal(periods_of(stream), frame.index)


@pytest.mark.parametrize(
    ("part", "n_parts", "last_day"),
    [
        ("quarter", 4, "2021-10-01"),
        ("period", 13, "2021-12-03"),
        ("week", 8, "2021-02-19"),
        ("half", 2, "2021-07-03"),
    ],
)
def test_the_parts_of_a_year_get_their_dates(part, n_parts, last_day):
    frame, years, parts = shops_of_many_sizes(30, n_parts)
    frame = frame.assign(year=1992 + years, **{part: parts + 1})
    stream = from_frame(frame, "sales", time=["year", part])
    assert stream.timeline().times[-1] == pd.Timestamp(last_day).timestamp()


def test_periods_in_words_that_start_again_with_each_shop_are_refused():
    frame, steps, shops = shops_of_many_sizes(40, 10)
    frame = frame.assign(period=[f"FY{n // 13} P{n % 13}" for n in steps], shop=shops)
    frame = frame.sample(frac=0.9, random_state=0).sort_index()
    assert np.array_equal(periods_of(from_frame(frame, "sales")), steps[frame.index])
    with pytest.raises(UserError, match="through period and start again for each 'shop'"):
        from_frame(frame.sort_values("shop", kind="stable"), "sales")


def test_periods_in_words_may_start_again_with_each_year():
    frame, steps, _ = shops_of_many_sizes(5, 52)
    frame = frame.assign(fy=[f"FY{n}" for n in steps], week=[f"Week {n % 52}" for n in frame.index])
    assert from_frame(frame, "sales").n_samples == len(frame)


def test_a_file_of_classes_with_the_newest_week_first_is_told_to_name_the_year_and_the_week():
    frame = counted_panel("week", np.arange(120) % 52 + 1, "shop", [*"abcde"])
    with pytest.raises(UserError, match=r"dataset.time=\[year,week\]"):
        from_frame(frame.assign(year=2020 + frame.index // 260)[::-1], "state")


@pytest.mark.parametrize(
    ("part", "names"),
    [("period", [f"P{n}" for n in range(1, 14)]), ("part", ["Q1", "Q2", "Q3", "Q4"])],
)
@pytest.mark.parametrize("n_shops", [1, 5])
def test_the_parts_of_a_year_follow_each_other_also_in_words(part, names, n_shops):
    frame, steps, shops = shops_of_many_sizes(25 * len(names), n_shops)
    years, parts = np.divmod(steps + 2, len(names))
    frame = frame.assign(
        year=1990 + years, **{part: np.array(names)[parts]}, shop=shops.astype(str)
    )
    assert np.array_equal(periods_of(from_frame(frame, "sales")), steps)


def test_seasons_that_each_district_lists_anew_leave_a_year_one_time():
    frame, years, places = shops_of_many_sizes(25, 12)
    seasons = np.array(["wet", "dry", "cold"])[places % 3]
    frame = frame.assign(year=1990 + years, district=[f"d{n // 3}" for n in places], season=seasons)
    assert np.array_equal(periods_of(from_frame(frame, "sales")), years)


@pytest.mark.parametrize(("key", "is_a_time"), [("SettlementPeriod", True), ("sensor", False)])
def test_a_dates_half_hours_are_told_from_48_sensors_by_their_name(key, is_a_time):
    frame, days, slots = shops_of_many_sizes(30, 48)
    frame["sales"] = np.random.default_rng(1).normal(size=len(frame)).cumsum()
    midnights = pd.Timestamp("2024").timestamp() + 86400 * days
    frame = frame.assign(date=pd.to_datetime(midnights, unit="s").astype(str), **{key: slots + 1})
    times = from_frame(frame, "sales").timeline().times
    assert np.array_equal(times, midnights + 1800 * slots * is_a_time)


def times_in_service(frame, rows, **settings):
    encoder = from_frame(frame, "sales", **settings).encoder()
    return encoder.encode([{"price": 0.0, "shop": "s0"} | row for row in rows]).times


def test_a_model_that_has_seen_12_periods_of_one_year_takes_a_13th():
    frame, steps, shops = shops_of_many_sizes(12, 30)
    frame = frame.assign(year=2024, period=steps + 1, shop=[f"s{n}" for n in shops])
    assert np.diff(times_in_service(frame, [{"year": 2024, "period": n} for n in (12, 13)])) > 0


@pytest.mark.parametrize("first", [0, 1])
def test_a_model_takes_the_weeks_that_only_some_years_have(first):
    frame, steps, _ = shops_of_many_sizes(100, 1)
    frame = frame.assign(year=2020 + steps // 52, week=steps % 52 + first)
    weeks = [(2023, 52), (2023, 53), (2024, 0), (2024, 1)]
    times = times_in_service(frame, [{"year": year, "week": week} for year, week in weeks])
    assert (np.diff(times) >= 0).all() and times[0] < times[-1]


def test_a_count_of_two_columns_goes_on_beyond_the_file():
    frame, rounds, turns = shops_of_many_sizes(30, 3)
    rows = [{"round": 30, "turn": 0}, {"round": 30, "turn": 1}]
    times = times_in_service(frame.assign(round=rounds, turn=turns), rows, time=["round", "turn"])
    assert list(times) == [90, 91]


def test_the_periods_of_one_unfinished_year_may_go_on_in_any_order_of_the_file():
    frame, shops, steps = shops_of_many_sizes(30, 8)
    frame = frame.assign(year=2024, period=steps + 1, shop=[f"s{n}" for n in shops])
    rows = [{"year": 2024, "period": n} for n in (8, 9)]
    assert np.diff(times_in_service(frame, rows, time=["year", "period"])) > 0

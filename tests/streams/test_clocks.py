"""A file's clock and order are judged by what its columns hold."""

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame, shops_frame, tosses_frame

from brstudy.errors import UserError
from brstudy.streams.files.stream import FileStream

FRAME = events_frame(900)
SHOPS = shops_frame()
HOURS = pd.Series(pd.date_range("2023-12-20", periods=len(FRAME), freq="h"))
GERMAN = np.array(
    ["Jan", "Feb", "März", "Apr", "Mai", "Juni", "Juli", "Aug", "Sep", "Okt", "Nov", "Dez"]
)


def seconds(moments):
    return moments.to_numpy().astype("datetime64[s]").astype(float)


HOURLY_FORMS = {
    "epoch seconds": lambda t: {"erstellt": seconds(t).astype(int)},
    "epoch milliseconds": lambda t: {"creado": seconds(t).astype(int) * 1000},
    "digits to the hour": lambda t: {"mess": t.dt.strftime("%Y%m%d%H")},
    "digits to the second": lambda t: {"k": t.dt.strftime("%Y%m%d%H%M%S")},
    "date and time": lambda t: {"jour": t.dt.strftime("%d/%m/%Y"), "h": t.dt.strftime("%H:%M")},
    "date and hour": lambda t: {"pvm": t.dt.strftime("%Y-%m-%d"), "tunti": t.dt.hour},
    "four parts": lambda t: {"år": t.dt.year, "mån": t.dt.month, "dag": t.dt.day, "t": t.dt.hour},
    "a spreadsheet's days": lambda t: {"wann": seconds(t) / 86_400 + 25_569},
}
DAILY_FORMS = {
    "text": lambda t: {"fecha": t.dt.strftime("%d.%m.%Y")},
    "digits": lambda t: {"datum": t.dt.strftime("%Y%m%d")},
    "three parts": lambda t: {"anno": t.dt.year, "mese": t.dt.month, "giorno": t.dt.day},
    "day first": lambda t: {"d": t.dt.day, "m": t.dt.month, "j": t.dt.year},
    "a month's name": lambda t: {"J": t.dt.year, "M": GERMAN[t.dt.month - 1], "T": t.dt.day},
}


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("form", HOURLY_FORMS)
def test_a_clock_is_found_under_any_name(read, form, newest_first):
    frame = FRAME.assign(**HOURLY_FORMS[form](HOURS))
    stream = read(frame[::-1] if newest_first else frame)
    assert np.array_equal(stream.timeline().times, seconds(HOURS))
    assert np.array_equal(stream.arrays()[1], FRAME["state"] == "ok")


def shop_after_shop(form):
    """Return the frame, and the names of its clock's columns."""
    clock = DAILY_FORMS[form](SHOPS["day"])
    frame = SHOPS.assign(**clock).drop(columns="day").sort_values("shop", kind="stable")
    return frame, list(clock)


@pytest.mark.parametrize("form", DAILY_FORMS)
def test_a_file_that_runs_shop_after_shop_stops(read, form):
    frame, _ = shop_after_shop(form)
    with pytest.raises(UserError, match=r"start again for each 'shop'.*dataset\.time="):
        read(frame)


@pytest.mark.parametrize("form", DAILY_FORMS)
def test_naming_the_time_sorts_a_file_that_runs_shop_after_shop(read, form):
    frame, names = shop_after_shop(form)
    timeline = read(frame, time=names).timeline()
    assert np.array_equal(timeline.times, seconds(SHOPS["day"]))
    assert timeline.simultaneous


@pytest.mark.parametrize("form", DAILY_FORMS)
def test_the_user_may_keep_the_order_of_a_file_that_runs_shop_after_shop(read, form):
    frame, _ = shop_after_shop(form)
    assert read(frame, order="file").n_samples == len(frame)


COUNTED_DAYS = SHOPS.assign(day=SHOPS["day"].rank(method="dense")).rename(columns={"day": "tag"})


def test_rows_that_share_a_count_of_days_are_simultaneous(read):
    assert read(COUNTED_DAYS).timeline().simultaneous


def test_a_count_that_starts_again_for_each_shop_stops(read):
    with pytest.raises(UserError, match="run through tag and start again for each 'shop'"):
        read(COUNTED_DAYS.sort_values("shop", kind="stable"))


def test_rows_of_one_time_are_simultaneous_unless_the_user_says_otherwise(read):
    assert read(SHOPS).timeline().simultaneous
    assert not read(SHOPS, order="file").timeline().simultaneous


def test_a_file_that_is_sorted_by_its_label_stops_unless_its_order_is_kept(read):
    frame = tosses_frame().sort_values("state")
    with pytest.raises(UserError, match=r"sorted by its label.*dataset\.order=file"):
        read(frame)
    assert read(frame, order="file").n_samples == len(frame)


def lines_of_orders(n, rng):
    orders = pd.Series(np.cumsum(rng.random(n) < 0.2))
    return {"order": orders, "line": orders.groupby(orders).cumcount()}


def ordinary_columns(n, rng):
    return {
        "the hour alone": {"hour": np.arange(n) % 24},
        "the hour of a numbered day": {"d": np.arange(n) // 24 % 7, "h": np.arange(n) % 24},
        "a year of birth": {"born": rng.integers(1940, 2005, n), "kids": rng.integers(1, 5, n)},
        "large amounts": {"revenue": rng.integers(5 * 10**8, 3 * 10**9, n)},
        "postcodes": {"zip": rng.choice(rng.integers(10_000, 99_999, 80), n)},
        "a state that lasts": {"mode": np.repeat(rng.integers(30, size=n // 10), 10)},
        "a battery's level": {"battery": 100 - np.arange(n) // 10},
        "a count of restarts": {"restarts": np.cumsum(rng.random(n) < 0.05)},
        "bytes in use": {"used": rng.normal(1.5e9, 3e7, n).astype(int)},
        "the lines of orders": lines_of_orders(n, rng),
        "ages": {"age": rng.integers(18, 90, n)},
        "prices in cents": {"cents": rng.integers(100, 5000, n)},
    }


ORDINARY = ordinary_columns(len(FRAME), np.random.default_rng(5))


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_columns_are_features_and_no_clock(read, kind):
    stream = read(FRAME.assign(**ORDINARY[kind]))
    assert stream.timeline() is None
    assert set(ORDINARY[kind]) <= {column.name for column in stream.encoder().features}


def test_a_state_that_decides_the_label_is_no_time(read):
    mode = ORDINARY["a state that lasts"]["mode"]
    assert read(FRAME.assign(mode=mode, state=mode % 2)).timeline() is None


def test_epochs_may_change_their_unit_within_a_file(read):
    epochs = seconds(HOURS).astype(int) * np.where(FRAME.index < 400, 10**3, 10**6)
    assert np.array_equal(read(FRAME.assign(open=epochs)).timeline().times, seconds(HOURS))


def test_zones_that_are_only_named_are_not_mixed(read):
    texts = HOURS.dt.strftime("%Y-%m-%d %H:%M ")
    with pytest.raises(UserError, match="is not in the time zone of"):
        read(FRAME.assign(at=texts + np.where(FRAME.index % 2, "PST", "EST")))


def test_a_named_zone_may_change_to_its_summer_time(read):
    texts = HOURS.dt.strftime("%Y-%m-%d %H:%M ")
    assert read(FRAME.assign(at=texts + np.where(FRAME.index < 500, "CET", "CEST"))).timeline()


NUMBERED = SHOPS.assign(day=np.arange(len(SHOPS)) // 12, shop=np.arange(len(SHOPS)) % 12)
MONTHS = pd.Series(pd.date_range("2010-01-01", periods=90, freq="MS").repeat(12))
SHARED_TIMES = {
    "numbered days and shops": NUMBERED.rename(columns={"day": "päivä"}),
    "a year and a month's name": SHOPS.assign(day=MONTHS.dt.year, M=GERMAN[MONTHS.dt.month - 1]),
    "weekdays alone": SHOPS.assign(day=SHOPS["day"].dt.day_name()),
    "merged cells": SHOPS.assign(day=SHOPS["day"].mask(SHOPS["day"].duplicated())),
    "a stamp of entry": SHOPS.assign(at=SHOPS["day"] + pd.to_timedelta(NUMBERED["shop"], "s")),
}


@pytest.mark.parametrize("kind", SHARED_TIMES)
def test_a_shared_time_is_found_in_any_form(read, kind):
    times = read(SHARED_TIMES[kind]).timeline().times
    assert np.array_equal(np.unique(times, return_inverse=True)[1], NUMBERED["day"])


def test_the_rows_of_a_days_file_share_their_time(tmp_path):
    for day, rows in NUMBERED.groupby("day"):
        rows.drop(columns="day").to_csv(tmp_path / f"{day}.csv", index=False)
    assert np.array_equal(FileStream(str(tmp_path), "state").timeline().times, NUMBERED["day"])


def test_a_file_for_each_shop_stops(tmp_path):
    for shop, rows in NUMBERED.rename(columns={"day": "semana"}).groupby("shop"):
        rows.drop(columns="shop").to_csv(tmp_path / f"{shop}.csv", index=False)
    with pytest.raises(UserError, match="run through semana and start again for each file"):
        FileStream(str(tmp_path), "state")


@pytest.mark.parametrize("style", ["%d.%m.%Y", "%m/%d/%Y"])
def test_the_first_of_each_month_is_not_twelve_days_of_each_january(read, style):
    stream = read(SHOPS.assign(day=MONTHS.dt.strftime(style)))
    assert np.array_equal(stream.timeline().times, seconds(MONTHS))


def test_a_month_does_not_stand_in_for_a_clock_with_two_rows_swapped(read):
    times = HOURS.take([0, 1, 3, 2, *range(4, len(HOURS))]).to_numpy()
    with pytest.raises(UserError, match=r"A few rows .* dataset\.time=at"):
        read(FRAME.assign(billed=HOURS.dt.strftime("%Y-%m-01"), at=times))


def test_a_file_that_is_sorted_by_its_label_within_each_region_stops(read):
    frame = tosses_frame().assign(region=[*"abcdefgh"] * 125).sort_values(["region", "state"])
    with pytest.raises(UserError, match="sorted by its label: 'state' stands in 16 blocks"):
        read(frame)


def test_a_count_of_repairs_does_not_make_a_log_sorted_by_its_label(read):
    is_down = np.arange(len(FRAME)) % 90 >= 60
    frame = FRAME.assign(repairs=np.arange(len(FRAME)) // 90, state=is_down)
    assert read(frame).timeline() is None


def test_the_hours_of_numbered_days_share_no_time(read):
    rows = np.arange(len(FRAME))
    assert read(FRAME.assign(day=rows // 24, hour=rows % 24)).timeline() is None


def test_a_count_of_faults_is_no_time(read):
    lengths = np.random.default_rng(0).integers(8, 22, 120)
    is_down = np.repeat(np.arange(120) % 2 == 1, lengths)[:900]
    faults = np.cumsum(np.diff(is_down, prepend=False) & is_down)
    assert read(FRAME.assign(faults=faults, state=is_down)).timeline() is None


def test_a_count_under_which_the_same_shops_report_is_a_time_whatever_their_labels(read):
    frame = shops_frame(n_shops=8)
    frame = frame.assign(day=frame.index // 8, state=tosses_frame(len(frame))["state"])
    assert read(frame.rename(columns={"day": "päivä"})).timeline().simultaneous

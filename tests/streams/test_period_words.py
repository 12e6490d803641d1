"""Periods as people write them, in each order in which a file of a quantity may list them."""

import math
from calendar import month_abbr

import numpy as np
import pandas as pd
import pytest

from brstudy import from_frame
from brstudy.errors import UserError
from brstudy.tabular.period_words import period_number, period_start

# How many periods a year has, and the columns of a year's period.
WRITTEN = {
    "year, Q": (4, lambda year, n: {"year": year, "quarter": f"Q{n}"}),
    "year, H": (2, lambda year, n: {"year": year, "half": f"H{n}"}),
    "FY, P": (13, lambda year, n: {"fy": f"FY{year % 100:02}", "period": f"P{n:02}"}),
    "school year": (4, lambda year, n: {"year": f"{year}/{(year + 1) % 100:02}", "qtr": n}),
    "FY Q": (4, lambda year, n: {"when": f"FY{year % 100:02} Q{n}"}),
    "Q year": (4, lambda year, n: {"period": f"Q{n} {year}"}),
    "year, week": (52, lambda year, n: {"year": year, "week": n}),
    "yyyyww": (52, lambda year, n: {"yearweek": 100 * year + n}),
    "April to March": (12, lambda year, n: {"fiscal_year": year, "month": (n + 2) % 12 + 1}),
    "FY, month": (12, lambda year, n: {"fy": f"FY{year}", "month": month_abbr[(n + 2) % 12 + 1]}),
    "2Q20": (4, lambda year, n: {"qtr": f"{n}Q{year % 100:02}"}),
    "day, slot": (48, lambda year, n: {"day": year - 1990, "slot": n}),
    "week": (52, lambda _, n: {"week": n}),
    "Week": (52, lambda _, n: {"week": f"Week {n}"}),
    "month": (12, lambda _, n: {"month": month_abbr[n]}),
    "seasons": (3, lambda year, n: {"year": year, "season": ["wet", "hot", "dry"][n - 1]}),
}
WITH_A_YEAR = list(WRITTEN)[:11]


def table(kind, n_periods=110, n_shops=6):
    """Generated: a period's sales share a shock. Also returns each row's period from 0."""
    per_year, written = WRITTEN[kind]
    rng = np.random.default_rng(0)
    steps, shops = np.divmod(np.arange(n_periods * n_shops), n_shops)
    frame = pd.DataFrame([written(1992 + n // per_year, n % per_year + 1) for n in steps])
    sales = 100.0 * shops + 10 * rng.normal(size=n_periods)[steps] + rng.normal(size=len(steps))
    shops = [f"s{n}" for n in shops]
    return frame.assign(shop=shops, price=rng.normal(size=len(steps)), sales=sales), steps


def periods_by_sales(frame, **settings):
    stream = from_frame(frame, "sales", **settings)
    periods = np.unique(stream.timeline().times, return_inverse=True)[1]
    return pd.Series(periods, stream.arrays()[1]).sort_index().to_numpy()


def expected(frame, steps):
    return steps[frame.sort_values("sales").index]


@pytest.mark.parametrize("kind", WRITTEN)
@pytest.mark.parametrize("n_periods", [50, 110])
def test_order_lines_share_their_period_although_a_shop_may_come_twice(kind, n_periods):
    frame, steps = table(kind, n_periods)
    frame["shop"] = np.random.default_rng(1).choice(frame["shop"], len(frame))
    frame = frame.sample(frac=1, random_state=0).iloc[lambda f: np.argsort(steps[f.index])]
    assert np.array_equal(periods_by_sales(frame), expected(frame, steps))


@pytest.mark.parametrize("kind", [*WITH_A_YEAR, "week", "Week", "month"])
@pytest.mark.parametrize("n_shops", [1, 6])
def test_a_file_with_the_newest_period_first_is_read_from_its_end(kind, n_shops):
    frame, steps = table(kind, n_shops=n_shops)
    assert np.array_equal(periods_by_sales(frame[::-1]), expected(frame, steps))


@pytest.mark.parametrize("kind", WITH_A_YEAR)
@pytest.mark.parametrize("by_year", [False, True])
def test_a_file_that_runs_shop_after_shop_stops_and_its_periods_sort_it(kind, by_year):
    frame, steps = table(kind)
    years = steps // WRITTEN[kind][0] * by_year
    frame = frame.iloc[np.lexsort([frame["shop"], years])]
    time = [name for name in frame if name not in ("shop", "price", "sales")]
    with pytest.raises(UserError, match=",".join(time)):
        from_frame(frame, "sales")
    assert np.array_equal(periods_by_sales(frame, time=time), expected(frame, steps))


@pytest.mark.parametrize("kind", ["week", "Week", "month"])
def test_years_of_weeks_that_run_shop_after_shop_are_refused(kind):
    frame = table(kind, 156)[0].sort_values("shop", kind="stable")
    with pytest.raises(UserError, match="start again for each 'shop'"):
        from_frame(frame, "sales")
    with pytest.raises(UserError, match="would mix the years"):
        from_frame(frame, "sales", time=kind.lower())


@pytest.mark.parametrize("kind", ["year, week", "FY Q", "Week", "dates"])
@pytest.mark.parametrize("n_named", [1, 5])
def test_a_line_without_its_period_has_that_of_the_line_above(kind, n_named):
    frame, steps = table("week" if kind == "dates" else kind)
    if kind == "dates":
        frame = frame.drop(columns="week").assign(
            date=(np.datetime64("2020-01-01") + steps).astype(str)
        )
    frame["shop"] = np.random.default_rng(1).choice(frame["shop"], len(frame))
    periods = [name for name in frame if name not in ("shop", "price", "sales")]
    frame.loc[frame.index % 6 >= n_named, periods] = None
    assert np.array_equal(periods_by_sales(frame), expected(frame, steps))


@pytest.mark.parametrize(("cycle", "advice"), [(1000, "dataset.time=week"), (52, "Sort the file")])
def test_lines_that_were_entered_weeks_late_stop_the_command(cycle, advice):
    frame, steps = table("week")
    places = frame.index + np.where(frame.index % 100 == 3, 20, 0)
    frame = frame.assign(week=steps % cycle + 1).iloc[np.argsort(places)]
    with pytest.raises(UserError, match=f"not in the order of week.*{advice}"):
        from_frame(frame, "sales")


def test_weeks_that_were_sorted_as_text_stop_the_command_and_can_be_sorted():
    frame, steps = table("week")
    frame = frame.assign(week=[f"Week {n + 1}" for n in steps]).sort_values("week", kind="stable")
    with pytest.raises(UserError, match=r"dataset\.time=week"):
        from_frame(frame, "sales")
    assert np.array_equal(periods_by_sales(frame, time="week"), expected(frame, steps))


def test_terms_in_words_that_begin_with_the_newest_stop_the_command():
    frame, _ = table("seasons")
    frame["term"] = frame.pop("season") + " " + frame.pop("year").astype(str)
    with pytest.raises(UserError, match="The years in 'term' fall"):
        from_frame(frame[::-1], "sales")


@pytest.mark.parametrize("is_a_series", [False, True])
def test_parking_slots_share_their_day_and_the_slots_of_a_series_do_not(is_a_series):
    rng = np.random.default_rng(0)
    days, slots = np.divmod(np.arange(30 * 48), 48)
    noise = rng.normal(size=(30, 48))
    noise = (noise.cumsum(axis=1) if is_a_series else noise).ravel()
    frame = pd.DataFrame({"date": (np.datetime64("2020-01-01") + days).astype(str), "slot": slots})
    frame["sales"] = rng.uniform(0, 500, 48)[slots] + 10 * rng.normal(size=30)[days] + noise
    steps = np.arange(len(frame)) if is_a_series else days
    assert np.array_equal(periods_by_sales(frame), expected(frame, steps))


def test_a_named_week_sorts_shops_but_not_years():
    frame, steps = table("week", 52, 2)
    by_shop = frame.sort_values("shop", kind="stable")
    assert np.array_equal(periods_by_sales(by_shop, time="week"), expected(frame, steps))
    with pytest.raises(UserError, match="would mix the years"):
        from_frame(table("week")[0], "sales", time="week")


@pytest.mark.parametrize("kind", WITH_A_YEAR)
def test_a_model_reads_a_period_as_its_file_did(kind):
    frame, _ = table(kind)
    stream = from_frame(frame, "sales")
    assert np.array_equal(stream.encoder().encode(frame).times, stream.timeline().times)


def test_a_long_pause_in_a_years_weeks_is_no_new_year():
    frame, _ = table("week", 52)
    frame = frame[(frame["week"] <= 12) | (frame["week"] >= 41)]
    assert list(from_frame(frame, "sales").timeline().times) == list(frame["week"])


def test_a_single_fiscal_year_keeps_its_order():
    frame, steps = table("April to March", 12)
    assert np.array_equal(periods_by_sales(frame), expected(frame, steps))


def test_a_shuffled_table_with_a_year_and_a_quarter_has_no_clock():
    frame, _ = table("year, Q")
    assert from_frame(frame.sample(frac=1, random_state=0), "sales").timeline() is None


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("FY99 Q4", "1999-10-01"),
        ("h2 2016", "2016-07-01"),
        ("2016M03", "2016-03-01"),
        ("FY2016-P13", "2016-12-02"),
        ("KW 53/2020", "2020-12-30"),
    ],
)
def test_a_period_with_its_year_is_its_first_day(text, day):
    assert period_start(text) == pd.Timestamp(day).timestamp()


@pytest.mark.parametrize("text", ["2016 Q5", "2016 P14", "2016 W0", "2016 X1", "1066 Q1", "Q1", ""])
def test_other_texts_are_no_dated_periods(text):
    assert math.isnan(period_start(text))


def test_a_period_in_words_has_its_number():
    assert [*map(period_number, ["P03", "Week 17", "FY16", "1999/00"])] == [3, 17, 2016, 1999]

"""Periods as people write them, in each order in which a file of a quantity may list them."""

import math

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
    "day, slot": (48, lambda year, n: {"day": year - 1990, "slot": n}),
    "week": (52, lambda _, n: {"week": n}),
    "Week": (52, lambda _, n: {"week": f"Week {n}"}),
    "seasons": (3, lambda year, n: {"year": year, "season": ["wet", "hot", "dry"][n - 1]}),
}
WITH_A_YEAR = list(WRITTEN)[:9]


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


@pytest.mark.parametrize("kind", [*WITH_A_YEAR, "week", "Week"])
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


@pytest.mark.parametrize("kind", ["week", "Week"])
def test_years_of_weeks_that_run_shop_after_shop_are_refused(kind):
    frame, _ = table(kind, 104)
    with pytest.raises(UserError, match="start again for each 'shop'"):
        from_frame(frame.sort_values("shop", kind="stable"), "sales")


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

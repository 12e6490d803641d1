"""Rows of a quantity whose dates lie far after all others."""

import numpy as np
import pandas as pd
import pytest

from brstudy import from_frame
from brstudy.errors import UserError


def hours_with_a_year_added(rows):
    frame = pd.DataFrame({"time": pd.date_range("2024", periods=600, freq="h")})
    frame.loc[rows, "time"] += pd.DateOffset(years=1)
    return frame.assign(load=np.random.default_rng(0).normal(size=600))


@pytest.mark.parametrize("rows", [[100], [100, 101, 400]])
def test_a_mistyped_year_is_refused_unless_the_order_is_given(rows):
    frame = hours_with_a_year_added(rows)
    with pytest.raises(UserError, match=f"row 101 lies long after.*like it: {len(rows)}"):
        from_frame(frame, "load", time="time")
    stream = from_frame(frame, "load", time="time", order="time")
    assert list(stream.arrays()[1][-len(rows) :]) == list(frame["load"][rows])


def test_last_rows_after_a_pause_are_no_strays():
    frame = hours_with_a_year_added([598, 599])
    for rows in (frame[::-1], frame.iloc[[1, 0, *range(2, 600)]]):
        assert list(from_frame(rows, "load", time="time").arrays()[1]) == list(frame["load"])

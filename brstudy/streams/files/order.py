"""Checks that a time column never runs backwards."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.streams.files.cells import NUMBER_GAPS
from brstudy.streams.files.columns import Column


def check_order(column: Column, file_style: str | None) -> None:
    """Only the order is used, so 01/02/2024 may be read either way that keeps it."""
    gap = column.among(NUMBER_GAPS)
    readings = (
        [column.numbers(file_style)] if column.is_numeric else list(_dates(column.text[~gap], gap))
    )
    whole = [times for times in readings if not np.isnan(times[~gap]).any()]
    if not whole:
        unread = min((np.isnan(times) & ~gap for times in readings), key=np.count_nonzero)
        raise column.error(
            unread, "is not a time like the rest", "Write times as 2024-01-31 14:30."
        )
    rows = np.flatnonzero(~gap[column.codes])
    backwards = [np.flatnonzero(np.diff(times[column.codes[rows]]) < 0) for times in whole]
    if len(fewest := min(backwards, key=len)):
        before, row = rows[fewest[0]], rows[fewest[0] + 1]
        earlier, later = column.text.iloc[column.codes[[before, row]]]
        raise UserError(
            f"The rows are not in time order: in {column.place(row)}, '{column.name}' goes back "
            f"from {earlier} to {later}. Sort the file by time."
        )


def _dates(text: pd.Series, gap: Array) -> Iterator[Array]:
    with warnings.catch_warnings(action="ignore"):
        guesses = [
            guess_datetime_format(cell, first) for cell in text[:1] for first in (False, True)
        ]
    for style in dict.fromkeys(["ISO8601", *filter(None, guesses)]):
        if not style.startswith("%Y") or style.find("%m") < style.find("%d"):
            moments = pd.to_datetime(text, format=style, errors="coerce", utc=True)
            times = np.full(len(gap), np.nan)
            times[~gap] = (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
            yield times

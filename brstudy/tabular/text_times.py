"""Reads a whole column of times in their commonest forms, far faster than cell by cell."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from brstudy.schema import Array
from brstudy.tabular.cells import Cells
from brstudy.tabular.times import (
    ABSOLUTE_TIME,
    DATE,
    LOCAL_TIME,
    TIME_OF_DAY,
    DateOrder,
    Form,
    parse_date,
    parse_time,
)


def parse_in_bulk(cells: Cells, order: DateOrder | None) -> tuple[Array, set[Form]]:
    """Return a column's times and their forms, with NaN for the cells left to `parse_time`."""
    if found := iso_times(cells):
        return found
    if not cells.holds_text:
        return np.full(len(cells), np.nan), set()
    if times := _iso_times_of_day(cells):
        return times
    # A date and a time of day each have far fewer different values than the two together.
    first_words, rests = cells.split_at_space
    dates = np.array([parse_date(text or "", order) for text in first_words.distinct])
    if np.isnan(dates).all():
        return np.full(len(cells), np.nan), set()
    times_of_day, forms = _iso_times_of_day(rests) or _times_of_day(rests)
    seconds = dates[first_words.codes] + times_of_day
    return seconds, {form._replace(has_date=True) for form in forms}


def iso_times(cells: Cells) -> tuple[Array, set[Form]] | None:
    """Return the times and forms of a column that is typed as times or is all ISO 8601 text.

    Return None for any other column.
    """
    array = cells.array
    kind = array.type
    if pa.types.is_timestamp(kind):
        return _seconds(array, kind.tz), {ABSOLUTE_TIME if kind.tz else LOCAL_TIME}
    if pa.types.is_date(kind):
        return _seconds(array, None), {DATE}
    if not cells.holds_text:
        return None
    array = cells.with_nulls
    seconds = _cast(array, "UTC")
    if seconds is not None:
        return seconds, {ABSOLUTE_TIME}
    seconds = _cast(array, None)
    if seconds is None:
        return None
    lengths = pc.min_max(pc.binary_length(array)).as_py().values()
    return seconds, {LOCAL_TIME if n > len("2024-01-31") else DATE for n in lengths if n}


def _iso_times_of_day(cells: Cells) -> tuple[Array, set[Form]] | None:
    first = cells.with_nulls.drop_null()[:1].to_pylist()
    if not first or first[0][2:3] != ":":
        return None
    texts = pc.binary_join_element_wise("1970-01-01", cells.with_nulls.cast(pa.string()), " ")
    seconds = _cast(texts, None)
    return None if seconds is None else (seconds, {TIME_OF_DAY})


def _times_of_day(cells: Cells) -> tuple[Array, set[Form]]:
    seconds = np.full(cells.n_distinct, np.nan)
    forms = set()
    for position, text in enumerate(cells.distinct):
        found = parse_time(text or "", "ymd")
        if not found.form.has_date and not np.isnan(found.seconds):
            seconds[position] = found.seconds
            forms.add(found.form)
    return seconds[cells.codes], forms


def _cast(texts: pa.ChunkedArray, zone: str | None) -> Array | None:
    with suppress(pa.ArrowInvalid):
        _seconds(texts[:20], zone)  # fail early: even a failing cast goes over every cell
        return _seconds(texts, zone)
    return None


def _seconds(array: pa.ChunkedArray, zone: str | None) -> Array:
    microseconds = array.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    return microseconds.to_numpy() / 1e6

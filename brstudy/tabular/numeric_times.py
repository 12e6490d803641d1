"""Reads times that are written as numbers, as seconds since 1970. An invalid time is NaN."""

import numpy as np

from brstudy.schema import Array
from brstudy.tabular.ids import are_whole
from brstudy.tabular.times import DAY, HOUR, MINUTE, DateOrder

FIRST_YEAR, LAST_YEAR = 1900, 2099
# From 1979 to 2096 the units' ranges lie apart, so a number's size shows its unit.
_EARLIEST_EPOCH, _LATEST_EPOCH = 3e8, 4e9
_PER_SECOND = (1, 1e3, 1e6, 1e9)
_SERIAL_OF_1970 = 25_569
_EARLIEST_SERIAL, _LATEST_SERIAL = 32_874, 54_789  # 1990 and 2050


def from_epoch(number: float) -> float:
    """Convert seconds, milliseconds, microseconds or nanoseconds since 1970 to seconds."""
    for per_second in _PER_SECOND:
        if _EARLIEST_EPOCH < number / per_second < _LATEST_EPOCH:
            return number / per_second
    return np.nan


def from_epochs(numbers: Array) -> Array:
    """Do what `from_epoch` does, for a whole column."""
    units = np.searchsorted(np.multiply(_PER_SECOND[:-1], _LATEST_EPOCH), numbers)
    seconds = numbers / np.take(_PER_SECOND, units)
    return np.where((seconds > _EARLIEST_EPOCH) & (seconds < _LATEST_EPOCH), seconds, np.nan)


def from_serials(numbers: Array) -> Array:
    """Convert a spreadsheet's days since 1900, rounding their fractions to the second."""
    is_serial = (numbers >= _EARLIEST_SERIAL) & (numbers < _LATEST_SERIAL)
    return np.where(is_serial, np.round((numbers - _SERIAL_OF_1970) * DAY), np.nan)


def from_digits(numbers: Array, order: DateOrder) -> Array:
    """Convert dates that are written as one run of digits.

    With the year first, these are 202401, 20240131, 2024013114 and so on to the second. In the
    other orders they are 31012024 and 1312024.
    """
    is_whole = (numbers == np.floor(numbers)) & (numbers >= 1e5) & (numbers < 1e14)
    digits = np.where(is_whole, numbers, 0).astype(np.int64)
    if order != "ymd":
        first = digits // 10**6
        second = digits // 10**4 % 100
        year = digits % 10**4
        month, day = (second, first) if order == "dmy" else (first, second)
        return from_calendar(year, month, day)

    digits = np.where(digits < 10**6, digits * 100 + 1, digits)  # the month's first day
    for _ in ("hour", "minute", "second"):
        digits = np.where(digits < 10**12, digits * 100, digits)
    month, day, hour, minute, second = (digits // 10**power % 100 for power in (8, 6, 4, 2, 0))
    time_of_day = hour * HOUR + minute * MINUTE + second
    is_time = (time_of_day <= DAY) & (minute < 60) & (second < 60)
    return from_calendar(digits // 10**10, month, day) + np.where(is_time, time_of_day, np.nan)


def are_whole_days(seconds: Array) -> bool:
    return are_whole(seconds / DAY)


def has_time_of_day(digits: float) -> bool:
    return digits >= 10**8


def from_calendar(year: Array, month: Array | int, day: Array | int) -> Array:
    is_month = (year >= FIRST_YEAR) & (year <= LAST_YEAR) & (month >= 1) & (month <= 12)
    months = np.where(is_month, (year - FIRST_YEAR) * 12 + month - 1, 0).astype(np.int64)
    days = _FIRST_DAYS[months] + day - 1
    exists = is_month & (day >= 1) & (days < _FIRST_DAYS[months + 1])
    return np.where(exists, days * float(DAY), np.nan)


# The first day of each month, in days since 1970.
_FIRST_DAYS = (
    np.arange(f"{FIRST_YEAR}-01", f"{LAST_YEAR + 1}-02", dtype="datetime64[M]")
    .astype("datetime64[D]")
    .astype(np.int64)
)

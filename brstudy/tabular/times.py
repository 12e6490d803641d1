"""Reads a time, as seconds since 1970. One without an offset counts as UTC."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

DateOrder = Literal["dmy", "mdy", "ymd"]
HOUR, DAY = 3600, 86_400

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_CLOCK = re.compile(
    r"(?i)(?:^|[T ,:_]+)(?:at )?(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|[a-z]{3,4})?"
    r" ?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?(?P<year> \d{4})?$"
)
_NUMERIC_DATE = re.compile(r"(?i)(?:[a-z]{2,9}\.?,? )?(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})\.?")
_MONTH_OF_YEAR = re.compile(r"((?:19|20)\d\d)[-/](\d\d)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_WORDED_DATE = re.compile(
    rf"(?i)(?:[a-z]{{3,9}},? )?(?:{_DAY}[-./ ]*{_MONTH}|{_MONTH} +{_DAY})[-/ ,]*\d{{2,4}}"
)


def seconds_of(moment: date) -> float:
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // timedelta(microseconds=1) / 1e6


def moment_of(seconds: float) -> datetime:
    return (_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=None)


def parse_time(text: str, order: DateOrder) -> float:
    """NaN if it is no time. A time of day alone falls on the first day of 1970."""
    if _ISO.match(text):
        try:
            return seconds_of(datetime.fromisoformat(text))
        except ValueError:
            pass  # such as 2024-01-31 2:30 PM
    clock = _CLOCK.search(text)
    if clock is None:
        return _parse_date(text, order)
    day = text[: clock.start()] + (clock["year"] or "")
    return (_parse_date(day, order) if day else 0.0) + _time_of_day(clock)


def is_repeated_hour(seconds: float) -> bool:
    """Whether the clocks of some country showed this time twice."""
    moment = moment_of(seconds)
    if not (moment.hour <= 3 or moment.hour == 23):
        return False
    return any(
        moment.replace(tzinfo=zone).timestamp() < moment.replace(tzinfo=zone, fold=1).timestamp()
        for zone in _zones()
    )


@cache
def _zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in available_timezones()]


def _time_of_day(clock: re.Match[str]) -> float:
    hour, minute = int(clock["hour"]), int(clock["minute"])
    second = float((clock["second"] or "0").replace(",", "."))
    if hour > (12 if clock["half"] else 24) or minute > 59 or second >= 61:
        return math.nan
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "p" else 0)
    offset = int(clock["hours"] or 0) * HOUR + int(clock["minutes"] or 0) * 60
    return hour * HOUR + minute * 60 + second + (offset if clock["sign"] == "-" else -offset)


@lru_cache(maxsize=2**16)
def _parse_date(text: str, order: DateOrder) -> float:
    try:
        if numeric := _NUMERIC_DATE.fullmatch(text):
            return _numeric_date(numeric[1], numeric[3], numeric[4], order)
        if month := _MONTH_OF_YEAR.fullmatch(text):
            return seconds_of(date(int(month[1]), int(month[2]), 1))
        if _WORDED_DATE.fullmatch(text):
            from dateutil.parser import parse

            return seconds_of(parse(text, dayfirst=True))
    except (ValueError, OverflowError):
        pass  # there is no such day
    return math.nan


def _numeric_date(first: str, second: str, third: str, order: DateOrder) -> float:
    parts = dict(zip("ymd" if len(first) == 4 else order, (first, second, third), strict=True))
    if len(parts["y"]) not in (2, 4):
        return math.nan
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900  # as strptime does
    return seconds_of(date(year, int(parts["m"]), int(parts["d"])))

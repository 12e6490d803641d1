"""Reads a time that is written as text, as seconds since 1970.

A time with an offset is counted in UTC, and any other as its clock showed it. The two cannot be
compared, so every time also says in which form it was written.
"""

import math
import re
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta
from functools import cache, lru_cache
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from brstudy.tabular.months import month_number

DateOrder = Literal["dmy", "mdy", "ymd"]
MINUTE, HOUR, DAY = 60, 3600, 86_400
OFFSET = "offset"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ISO = re.compile(r"\d{4}-(\d\d-\d\d|W\d\d)|\d{8}T\d")
_CLOCK = re.compile(
    r"(?i)(?:^|[T ,:_]+)(?:at |à )?(?P<hour>\d{1,2})[:h](?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.? ?m\b\.?)?(?: ?(?:uhr|h)\b)? ?(?P<zone>z|[a-z]{2,5})?"
    r" ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?P<year> \d{4})?$"
)
_WORD = r"[^\W\d_]{2,}"
_WEEKDAY = rf"(?:{_WORD}(?:-{_WORD})?\.?,? )?"
_NUMERIC_DATE = re.compile(rf"{_WEEKDAY}(\d{{1,4}})([-/.]) ?(\d{{1,2}})\2 ?(\d{{1,4}})\.?")
_EAST_ASIAN_DATE = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(?:(\d\d?) ?[日일])?")
_MONTH_OF_YEAR = re.compile(r"((?:19|20)\d\d)[-/M](\d\d)")
_QUARTER = re.compile(r"((?:19|20)\d\d)[- ]?Q([1-4])")
_MONTH = r"(?P<month>[^\W\d_]{3,})\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th|er)?"
_YEAR = r"(?P<year>\d{4}|\d\d)(?: ?[грr]\.?)?"
_WORDED_DATES = (
    re.compile(rf"(?i){_WEEKDAY}{_DAY}[-./ ]*(?:de )?{_MONTH}[-/ ,]*(?:de )?{_YEAR}"),
    re.compile(rf"(?i){_WEEKDAY}{_MONTH} +{_DAY}[-/ ,]+{_YEAR}"),
)


class Form(NamedTuple):
    """The way in which a time is written."""

    has_date: bool
    has_time: bool
    zone: str = ""  # `OFFSET`, or an abbreviation such as PST


DATE = Form(has_date=True, has_time=False)
TIME_OF_DAY = Form(has_date=False, has_time=True)
LOCAL_TIME = Form(has_date=True, has_time=True)
ABSOLUTE_TIME = Form(has_date=True, has_time=True, zone=OFFSET)


class Time(NamedTuple):
    seconds: float  # NaN if the text is not a time
    form: Form


def time_of(moment: date) -> Time:
    if not isinstance(moment, datetime):
        return Time(seconds_of(moment), DATE)
    return Time(seconds_of(moment), ABSOLUTE_TIME if moment.tzinfo else LOCAL_TIME)


def seconds_of(moment: date) -> float:
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // timedelta(microseconds=1) / 1e6


def moment_of(seconds: float) -> datetime:
    return (_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=None)


def parse_time(text: str, order: DateOrder | None) -> Time:
    """Parse a date, a time of day or both. A time of day alone falls on 1 January 1970."""
    if _ISO.match(text):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            pass  # such as 2024-01-31 2:30 PM
        else:
            return time_of(moment.date() if len(text) <= len("2024-01-31") else moment)
    clock = _CLOCK.search(text)
    if clock is None:
        return Time(parse_date(text, order), DATE)
    day = text[: clock.start()] + (clock["year"] or "")
    start_of_day = parse_date(day, order) if day else 0.0
    return Time(start_of_day + _time_of_day(clock), Form(bool(day), True, _zone(clock)))


@lru_cache(maxsize=2**16)
def parse_date(text: str, order: DateOrder | None) -> float:
    """Return the seconds from 1970 to a date, or NaN if the text is not a date.

    A month or a quarter stands for its first day. Without an `order`, a date in numbers must begin
    with its four-digit year.
    """
    try:
        if numeric := _NUMERIC_DATE.fullmatch(text):
            first, _, second, third = numeric.groups()
            letters = "ymd" if len(first) == 4 else order
            if letters is None:
                return math.nan
            parts = dict(zip(letters, (first, second, third), strict=True))
            return _date(parts["y"], int(parts["m"]), int(parts["d"]))
        if month := _MONTH_OF_YEAR.fullmatch(text):
            return _date(month[1], int(month[2]), 1)
        if quarter := _QUARTER.fullmatch(text):
            return _date(quarter[1], 3 * int(quarter[2]) - 2, 1)
        if east_asian := _EAST_ASIAN_DATE.fullmatch(text):
            return _date(east_asian[1], int(east_asian[2]), int(east_asian[3] or 1))
        for pattern in _WORDED_DATES:
            worded = pattern.fullmatch(text)
            if worded and (number := month_number(worded["month"])):
                return _date(worded["year"], number, int(worded["day"]))
    except ValueError:
        pass  # there is no such day
    return math.nan


def is_repeated_hour(seconds: float) -> bool:
    """Tell whether some time zone had this time twice, because its clocks were set back."""
    moment = moment_of(seconds)
    if not (moment.hour <= 3 or moment.hour == 23):
        return False
    return any(
        moment.replace(tzinfo=zone).timestamp() < moment.replace(tzinfo=zone, fold=1).timestamp()
        for zone in _zones()
    )


@cache
def seasonal_abbreviations(abbreviation: str) -> frozenset[str]:
    """Return a zone's abbreviation with those of its other seasons, such as CET and CEST."""
    found = {abbreviation}
    for zone in _zones():
        names = _names_over_a_year(zone)
        if abbreviation in names:
            found.update(names)
    return frozenset(found)


def _names_over_a_year(zone: ZoneInfo) -> Collection[str]:
    return [datetime(2024, month, 15, tzinfo=zone).tzname() or "" for month in (1, 7)]


@cache
def _zones() -> list[ZoneInfo]:
    return [ZoneInfo(name) for name in available_timezones()]


def _zone(clock: re.Match[str]) -> str:
    name = (clock["zone"] or "").upper()
    return OFFSET if clock["sign"] or name in ("Z", "UTC", "GMT") else name


def _time_of_day(clock: re.Match[str]) -> float:
    hour, minute = int(clock["hour"]), int(clock["minute"])
    second = float((clock["second"] or "0").replace(",", "."))
    if hour > (12 if clock["half"] else 24) or minute > 59 or second >= 61:
        return math.nan
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "p" else 0)
    offset = int(clock["hours"] or 0) * HOUR + int(clock["minutes"] or 0) * MINUTE
    return hour * HOUR + minute * MINUTE + second + (offset if clock["sign"] == "-" else -offset)


def _date(year_text: str, month: int, day: int) -> float:
    if len(year_text) not in (2, 4):
        return math.nan
    year = int(year_text)
    if len(year_text) == 2:
        year += 2000 if year < 69 else 1900  # as strptime does
    return seconds_of(date(year, month, day))

"""Reads numbers that come with a unit, such as 12.5 kg, and durations, such as 00:12:33."""

import math
import re
from datetime import time, timedelta
from typing import Any

import numpy as np
import pandas as pd

from brstudy.tabular.times import DAY, HOUR, MINUTE
from brstudy.tabular.values import looks_numeric, text_of

DURATION = "h:mm:ss"  # the unit of a column of durations or times of day, which are read as seconds
_NUMBER = r"(?P<number>[+-]?[\d.,' ]*\d)"
_UNIT_LAST = re.compile(rf"{_NUMBER} ?(?P<unit>(?:[^\W\d_]|[°%‰])[^\s\d]{{0,11}}[23]?)")
# A code such as "shop 12" has no fraction, and an amount such as "CHF 12.50" has.
_UNIT_FIRST = re.compile(r"(?P<unit>[^\s\d.,+-]{1,4}\.?) ?(?P<number>[+-]?[\d.,' ]*[.,]\d+)")
_COLONS = re.compile(
    r"(?i)(?P<sign>-)?(?:(?P<days>\d+)(?: days?,? \+?| ?d |\.(?=\d\d:)))?"
    r"(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?"
    r"(?: ?(?P<half>[ap])m)?"
)
# As in PT1H5M3S and 1h 5m 3s. One part alone, such as 5m, is a number with a unit.
_LETTERS = re.compile(
    r"(?i)(?=P.*[DT]|\d.*[dhmn] ?\d)P?(?:(?P<days>\d+) ?d)?[ T]?(?:(?P<hours>\d+) ?h)? ?"
    r"(?:(?P<minutes>\d+) ?m(?:in)?)? ?(?:(?P<seconds>\d+(?:\.\d+)?) ?s)?"
)
_SECONDS = {"days": DAY, "hours": HOUR, "minutes": MINUTE, "seconds": 1}


def split_unit(text: str) -> tuple[str, str]:
    """Split a text into its number and its unit. Any other text comes whole, with no unit."""
    found = _UNIT_LAST.fullmatch(text) or _UNIT_FIRST.fullmatch(text)
    if found and looks_numeric(found["number"]):
        return found["number"], found["unit"]
    return text, ""


def duration_seconds(value: Any) -> float:
    """Return a duration's seconds, or NaN if the value is not one. 12:33 is hours and minutes."""
    if isinstance(value, timedelta | np.timedelta64):
        return pd.Timedelta(value).total_seconds()
    text = value.isoformat() if isinstance(value, time) else text_of(value)
    parts = _LETTERS.fullmatch(text)
    if parts and any(parts.groups()):
        return sum(float(parts[name] or 0) * length for name, length in _SECONDS.items())
    found = _COLONS.fullmatch(text)
    if not found:
        return math.nan
    hours = int(found["hours"])
    if found["half"]:
        hours = hours % 12 + (12 if found["half"].lower() == "p" else 0)
    seconds = float((found["seconds"] or "0").replace(",", "."))
    within_day = hours * HOUR + int(found["minutes"]) * MINUTE + seconds
    sign = -1 if found["sign"] else 1
    if found["days"]:  # Python writes minus one minute as -1 day, 23:59:00
        return sign * int(found["days"]) * DAY + within_day
    return sign * within_day

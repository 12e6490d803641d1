"""Durations as a config writes them."""

import re

EXAMPLES = "90s, 30min, 24h, 7d or 2w"
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+)")
_SECONDS = {
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86_400),
    **dict.fromkeys(["w", "week", "weeks"], 7 * 86_400),
}


def seconds_in(text: str) -> float | None:
    """Return the seconds in a duration such as 30min, or None if the text is not a duration."""
    found = _DURATION.fullmatch(text.replace("D", "d"))
    if not found or found[2] not in _SECONDS:
        return None
    return float(found[1]) * _SECONDS[found[2]]

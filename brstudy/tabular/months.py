"""The names of months and weekdays, in the languages that tables are commonly written in."""

import re
from functools import cache

from brstudy.tabular.values import spelling_key

# No name means one month in one of these and another month in another.
_LANGUAGES = (
    *("en_GB", "de", "de_AT", "fr", "es", "it", "pt", "nl", "sv", "da", "nb", "fi", "pl", "cs"),
    *("ro", "hu", "tr", "ru", "uk", "el", "id", "ca"),
)
_ENGLISH = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_COMMON = {name[:n]: month for month, name in enumerate(_ENGLISH, 1) for n in (3, len(name))}
_COMMON["mrz"] = 3  # as Windows writes it in German
_QUARTER = re.compile(r"(q|qtr|quarter)\W?[1-4]|[1-4]\W?q")


def month_number(word: str) -> int | None:
    """Return a month's number from 1, or None if the word names no month."""
    key = spelling_key(word)
    return _COMMON.get(key) or _all_names().get(key)


def is_calendar_name(word: str) -> bool:
    """Tell whether a word names a month, a weekday or a quarter."""
    key = spelling_key(word)
    return bool(_QUARTER.fullmatch(key) or month_number(word) or key in _weekday_names())


@cache
def _weekday_names() -> set[str]:
    from babel.dates import get_day_names

    return {
        spelling_key(name)
        for language in _LANGUAGES
        for width in ("wide", "abbreviated", "short")
        for name in get_day_names(width, "stand-alone", language).values()
    }


@cache
def _all_names() -> dict[str, int]:
    """Load the names in all languages. It takes a fifth of a second, so English is tried first."""
    from babel.dates import get_month_names

    return {
        spelling_key(name): month
        for language in _LANGUAGES
        for width in ("wide", "abbreviated")
        for context in ("format", "stand-alone")
        for month, name in get_month_names(width, context, language).items()
        if not name[0].isdigit()
    }

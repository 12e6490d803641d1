"""Reads one cell, whether it comes as a file's text or as a value from pandas, Parquet or JSON."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from brstudy.support.words import one_line

Decimal = Literal[".", ","]

# Among numbers these can only be gaps. Among words, the doubtful ones may be real values.
GAPS = {"", "?", "#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"}
DOUBTFUL_GAPS = {"-", "--", "na", "n/a", "nan", "null", "<na>", "\\n"}
NUMBER_GAPS = GAPS | DOUBTFUL_GAPS | {"none", "nat", ".", "–", "—"}
NUMBER_GAPS |= {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}

TRUTH_VALUES = {"true": 1.0, "false": 0.0}


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    return re.compile(rf"[+-]?(?:[$€£¥] ?)?{digits}(?: ?[%$€£¥])?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_NOT_NUMERIC = {mark: re.compile(f"[^0-9eE{mark}+-]") for mark in _NUMBER}
_WHOLE = re.compile(r"([+-]?)0*([0-9]+)")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\u200b\ufeff]")  # colours, NUL, zero widths


class BadCell(ValueError):
    """A cell that its column cannot read. The caller adds the line and the column."""

    def __init__(self, value: Any, problem: str, fix: str = "") -> None:
        super().__init__(f"'{one_line(str(value)[:60])}' {problem}. {fix}".strip())
        self.value = value


def text_of(value: Any) -> str:
    """Return a value's text, Unicode-normalised and without invisible characters.

    A null gives the empty text.
    """
    if isinstance(value, str):
        if not (value.isascii() and value.isprintable()):
            visible = unicodedata.normalize("NFKC", _INVISIBLE.sub("", value))
            value = " ".join(visible.replace("−", "-").split())
        return value.strip()
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if not pd.api.types.is_scalar(value):
        raise BadCell(value, "is not a single value")
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return str(value)


def parse_number(text: str, decimal: Decimal) -> float:
    """Parse a number with this decimal mark, or a truth value. Any other text gives NaN."""
    if _NUMBER[decimal].fullmatch(text):
        return float(_NOT_NUMERIC[decimal].sub("", text).replace(",", "."))
    return TRUTH_VALUES.get(text.lower(), math.nan)


def looks_numeric(text: str) -> bool:
    return any(not math.isnan(parse_number(text, mark)) for mark in (".", ","))


def number_key(value: Any, decimal: Decimal) -> str | None:
    """Return a key that all ways to write one number share, or None if it is not a number."""
    text = text_of(value)
    if text[:1].isalpha() and text.lower() not in TRUTH_VALUES:
        return None
    if whole := _WHOLE.fullmatch(text):  # a code may have more digits than a float can hold
        return f"-{whole[2]}" if whole[1] == "-" and whole[2] != "0" else whole[2]
    number = parse_number(text, decimal if isinstance(value, str) else ".")
    if math.isnan(number):
        number = parse_number(text, ".")
    if not math.isfinite(number):
        return None
    # Parsers differ in a float's last digit.
    return str(int(number)) if number.is_integer() else f"{number:.15g}"


def spelling_key(word: str) -> str:
    """Return a key that ignores letter case, accents, spacing and a final full stop."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))
    return " ".join(bare.casefold().split()).removesuffix(".")


class DeclaredGaps:
    """The entries of `dataset.gaps`. A number matches by value, and a word as it is written."""

    def __init__(self, entries: Iterable[str], decimal: Decimal) -> None:
        self.words = set(entries)
        numbers = (gap_number(word, decimal) for word in self.words)
        self.numbers = {number for number in numbers if not math.isnan(number)}
        self.decimal: Decimal = decimal

    def __contains__(self, value: Any) -> bool:
        if not self.words:
            return False
        text = text_of(value)
        decimal = self.decimal if isinstance(value, str) else "."
        return text in self.words or parse_number(text, decimal) in self.numbers


def gap_number(entry: str, decimal: Decimal) -> float:
    """Return the number in an entry of `dataset.gaps`, or NaN.

    A config writes numbers with a point, but an entry may also be copied from the file.
    """
    number = parse_number(entry, ".")
    return parse_number(entry, decimal) if math.isnan(number) else number

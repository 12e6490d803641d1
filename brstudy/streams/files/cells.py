"""Reads single cells: numbers in either decimal style, gaps, dates and spellings of one word."""

import re
import unicodedata
from typing import Literal

import numpy as np
import pandas as pd

from brstudy.schema import Array

Decimal = Literal[".", ","]

# Among numbers these can only be gaps. Among words, the doubtful ones may be real values.
GAPS = {"", "?", "#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"}
DOUBTFUL_GAPS = {"-", "--", "na", "n/a", "nan", "null", "<na>", "\\n"}
NUMBER_GAPS = GAPS | DOUBTFUL_GAPS | {"none", ".", "–", "—"}
NUMBER_GAPS |= {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}


def _number_pattern(point: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    return rf"[+-]?(?:[$€£¥] ?)?{digits}(?: ?[%$€£¥])?"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_ANY_NUMBER = re.compile("|".join(_NUMBER.values()))
_INVISIBLE = "\x1b\\[[0-9;]*m|[\\x00-\\x08\u200b\ufeff]"  # terminal colours, NUL, zero widths
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
MOMENT = (
    r"(?i)(?:[a-z]{3,9},? )?(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}:\d{2}"
    rf"|\d{{1,2}}[-. ]+{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d{{1,2}},? \d{{4}})(?:[T ,:].*)?"
)


def looks_numeric(cell: str) -> bool:
    return bool(_ANY_NUMBER.fullmatch(cell))


def tidy(cells: pd.Series) -> pd.Series:
    """Text without what cannot be seen, with one form of each character. A null is empty."""
    text = cells.astype("str").fillna("")
    unusual = text.str.contains(r"[^ -~]")
    if unusual.any():
        odd = text[unusual].str.replace(_INVISIBLE, "", regex=True)
        text[unusual] = (
            odd.str.normalize("NFKC").str.replace("−", "-").str.replace(r"\s+", " ", regex=True)
        )
    return text.str.strip()


def parse_numbers(text: pd.Series, decimal: Decimal) -> Array:
    """NaN wherever a cell is not a number in that style."""
    valid = text.str.fullmatch(_NUMBER[decimal]).to_numpy(bool)
    bare = text[valid].str.replace(f"[^0-9eE{decimal}+-]", "", regex=True).str.replace(",", ".")
    numbers = np.full(len(text), np.nan)
    numbers[valid] = bare.str.removeprefix("+").astype("float64[pyarrow]").to_numpy(float)
    return numbers


def spelling_key(word: str) -> str:
    """The same for spellings that differ in case, accents, spacing or a final full stop."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))
    return " ".join(bare.casefold().split()).removesuffix(".")

"""From named columns to feature rows, for a stream and for a saved model alike.

A vocabulary lists the feature columns, those with `categories` to be one-hot encoded, and the
classes. A gap is NaN, which a learner's scaler fills from earlier rows.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.streams.files.cells import GAPS, NUMBER_GAPS, parse_numbers, spelling_key, tidy
from brstudy.streams.files.table import find_name

UNSEEN = -1  # a category that the vocabulary lacks: all its indicators are zero


def n_features(columns: Sequence[Mapping[str, Any]]) -> int:
    return sum(len(column.get("categories", [None])) for column in columns)


def expand(values: Array, columns: Sequence[Mapping[str, Any]]) -> Array:
    """`values` has one column each: a number, or the position of a category."""
    parts = []
    for column, cells in zip(columns, values.T[:, :, None], strict=True):
        if "categories" in column:
            cells = np.where(np.isnan(cells), np.nan, cells == np.arange(len(column["categories"])))
        parts.append(cells)
    return np.hstack(parts)


def encode_rows(rows: Any, vocabulary: Mapping[str, Any]) -> Array:
    frame = pd.DataFrame([rows] if isinstance(rows, Mapping) and _is_one_row(rows) else rows)
    columns, gaps = vocabulary["columns"], vocabulary.get("gaps", [])
    names = [f"column {name}" if isinstance(name, int) else str(name) for name in frame.columns]
    values = np.empty((len(frame), len(columns)))
    for place, column in enumerate(columns if len(frame) else []):
        if (index := find_name(names, column["name"])) is None:
            raise UserError(f"The rows lack the column '{column['name']}'.")
        cells = frame.iloc[:, index]
        text = tidy(cells)
        if "categories" in column:
            codes = _positions(text, column["categories"], column.get("merged", True))
            blank = UNSEEN if column.get("blank_is_zero") else np.nan
            values[:, place] = np.where(text.str.lower().isin(GAPS) | text.isin(gaps), blank, codes)
            continue
        gap = (text.str.lower().isin(NUMBER_GAPS) | text.isin(gaps)).to_numpy()
        is_text = np.array([isinstance(cell, str) for cell in cells])
        numbers = parse_numbers(text, column.get("decimal", "."))
        numbers[~is_text] = pd.to_numeric(cells[~is_text], errors="coerce").to_numpy(
            float, na_value=np.nan
        )
        if (dirty := np.isnan(numbers) & ~gap).any():
            raise UserError(
                f"In column '{column['name']}', '{text[dirty].iloc[0]}' is not a number."
            )
        values[:, place] = np.where(gap, np.nan, numbers)
    return expand(values, columns)


def encode_labels(labels: Any, vocabulary: Mapping[str, Any]) -> Array:
    text = tidy(pd.Series(labels, dtype=object))
    codes = _positions(text, [str(name) for name in vocabulary["classes"]], merged=True)
    if (codes == UNSEEN).any():
        known = ", ".join(map(str, vocabulary["classes"]))
        raise UserError(
            f"The label '{text[codes == UNSEEN].iloc[0]}' is none of the classes: {known}."
        )
    return codes


def _positions(text: pd.Series, names: Sequence[str], merged: bool) -> Array:
    exact = {name: place for place, name in enumerate(names)}
    loose = {spelling_key(name): place for name, place in exact.items()} if merged else {}
    found = {
        word: exact.get(
            word, exact.get(word.removesuffix(".0"), loose.get(spelling_key(word), UNSEEN))
        )
        for word in text.unique()
    }
    return text.map(found).to_numpy(np.int64)


def _is_one_row(rows: Mapping[Any, Any]) -> bool:
    return not any(map(pd.api.types.is_list_like, rows.values()))

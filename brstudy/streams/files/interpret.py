"""Turns a table into samples, and says what it made of each column."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import Array
from brstudy.streams.files.cells import GAPS
from brstudy.streams.files.columns import MAX_CATEGORIES, Column, Reading, decimal_style
from brstudy.streams.files.encoding import n_features
from brstudy.streams.files.order import check_order
from brstudy.streams.files.table import Table, find_name

MAX_FEATURES = 5_000  # after one-hot encoding
Key = str | int


@dataclass
class Roles:
    target: Key
    time: Key | None
    drop: list[Key]
    categorical: list[Key]
    keep: list[Key]


@dataclass
class Samples:
    values: Array  # one column per entry of the vocabulary's `columns`
    labels: Array
    vocabulary: dict[str, Any]
    notes: list[str] = field(default_factory=list)


def interpret(table: Table, roles: Roles, reading: Reading) -> Samples:
    target = table.find(roles.target, "dataset.target")
    if len(table.lines) == 0:
        raise UserError("It has no rows of data.")
    dropped = {table.find(key, "dataset.drop") for key in roles.drop} - {target}
    asked = {table.find(key, "dataset.categorical") for key in roles.categorical}
    nominal = asked | table.declared_categorical
    kept = asked | {table.find(key, "dataset.keep") for key in roles.keep}
    left_out = {table.names[index]: "dropped" for index in sorted(dropped)}
    columns = {i: Column(table, i, reading) for i in range(len(table.names)) if i not in dropped}
    style = decimal_style(list(columns.values()))
    if roles.time is not None:
        index = table.find(roles.time, "dataset.time")
        check_order(columns.get(index) or Column(table, index, reading), style)
        left_out[table.names[index]] = "the time column, in order"

    codes, classes, n_respelt = columns[target].classes(style, as_text=target in asked)
    labels = codes[columns.pop(target).codes]
    if len(classes) < 2:
        found = f"only the class '{classes[0]}'" if classes else "no labels"
        raise UserError(f"The target '{table.names[target]}' has {found}. It needs two classes.")

    features, labelled = [], labels >= 0
    for index, column in columns.items():
        if column.name not in left_out:
            find_name(table.names, column.name)  # a saved model finds its columns by name
            found_feature = _feature(column, style, index in nominal, index in kept)
            if isinstance(found_feature, str):
                left_out[column.name] = found_feature
            else:
                features.append(found_feature)
                n_respelt += found_feature.n_respelt
    entries = [feature.entry for feature in features]
    if not features:
        raise UserError(f"No column is left to learn from. {_left_out_text(left_out)}")
    if n_features(entries) > MAX_FEATURES:
        raise UserError(
            f"It gives {n_features(entries):,} features; the limit is {MAX_FEATURES:,}. "
            "Leave columns out with dataset.drop."
        )

    values = np.column_stack([feature.values[labelled] for feature in features])
    notes = [*table.notes, *_describe(values, entries, labels, classes, table.names[target])]
    notes += [f"other spellings merged: {n_respelt:,} cells"] * bool(n_respelt)
    notes += [_left_out_text(left_out)] * bool(left_out)
    vocabulary = {"columns": entries, "classes": classes, "gaps": reading.gaps or []}
    return Samples(values, labels[labelled].astype(np.uint16), vocabulary, notes)


@dataclass
class _Feature:
    entry: dict[str, Any]
    values: Array
    n_respelt: int = 0


def _feature(column: Column, style: str | None, nominal: bool, kept: bool) -> _Feature | str:
    """Or the reason why the column is none."""
    entry: dict[str, Any] = {"name": column.name}
    n_respelt, gap = 0, column.among(GAPS)
    if column.is_numeric and not nominal:
        distinct = column.numbers(style)
        entry["decimal"] = column.decimal(style) or "."
    elif column.is_moment and not kept:
        return "a timestamp"
    elif (n := int((~gap).sum())) > (MAX_FEATURES if kept else MAX_CATEGORIES):
        return f"an id or free text, with {n:,} different values"
    elif n > max(20, len(column.codes) / 2) and not kept:
        return "an id or free text"
    else:
        codes, entry["categories"], n_respelt = column.categories(gap)
        entry["merged"] = column.reading.merge_spellings is not False
        distinct = np.where(codes < 0, np.nan, codes)

    known, values = distinct[~np.isnan(distinct)], distinct[column.codes]
    if len(known) == 0:
        return "empty"
    # A mark that is either there or blank tells something, though it has one value.
    if known.min() == known.max() and "categories" in entry and gap.any():
        entry["blank_is_zero"], values = True, np.nan_to_num(values, nan=-1)
    elif known.min() == known.max():
        return "constant"
    if "categories" not in entry and not kept and column.is_row_number(values):
        return "a row number or timestamp"
    return _Feature(entry, values, n_respelt)


def _describe(
    values: Array, entries: list[dict[str, Any]], labels: Array, classes: list[Any], target: str
) -> list[str]:
    numeric = [entry["name"] for entry in entries if "categories" not in entry]
    categorical = [f"{e['name']} ({len(e['categories'])})" for e in entries if "categories" in e]
    counts, n_gaps = np.bincount(labels[labels >= 0]), np.isnan(values).sum(axis=0)
    gaps = [f"{entry['name']} ({n:,})" for entry, n in zip(entries, n_gaps, strict=True) if n]
    lines = [
        f"{len(values):,} samples",
        f"{len(numeric)} numeric features: {_some(numeric)}",
        f"{len(categorical)} categorical features: {_some(categorical)}",
        f"{len(classes)} classes in {target}: "
        + _some([f"{name} ({n:,})" for name, n in zip(classes, counts, strict=True)]),
        f"gaps, filled from earlier rows: {_some(gaps)}",
    ]
    n_unlabelled = len(labels) - len(values)
    return lines + [f"rows without a label, skipped: {n_unlabelled:,}"] * bool(n_unlabelled)


def _left_out_text(left_out: dict[str, str]) -> str:
    return "left out: " + _some([f"{name} ({why})" for name, why in left_out.items()], 40)


def _some(items: list[str], most: int = 12) -> str:
    more = f" and {len(items) - most:,} more" * (len(items) > most)
    return (", ".join(items[:most]) or "none") + more

"""Puts chunks together into a column, and the tables of several files into one."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import pyarrow as pa

from brstudy.errors import UserError
from brstudy.support.words import some
from brstudy.tabular.fitting import common_decimal
from brstudy.tabular.raw import RawTable, check_size, name_key
from brstudy.tabular.values import text_of


def column_of(values: Sequence[Any]) -> pa.Array:
    """Make a column of the values. Values of mixed types become text."""
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        texts = [
            str(value) if isinstance(value, list | dict) else text_of(value) for value in values
        ]
        return pa.array(texts, pa.string())


def no_single_values(n_rows: int) -> pa.ChunkedArray:
    """Return a placeholder for a column of lists, records or bytes."""
    return pa.chunked_array([pa.nulls(n_rows, pa.list_(pa.null()))])


def joined(parts: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    """Concatenate the parts of a column, in a type that suits them all."""
    kinds = {part.type for part in parts if part.null_count < len(part)}
    if any(map(pa.types.is_nested, kinds)):
        return no_single_values(sum(map(len, parts)))
    kind = _common_kind(kinds)
    chunks = []
    for part in parts:
        for chunk in getattr(part, "chunks", [part]):
            if chunk.null_count == len(chunk):
                chunks.append(pa.nulls(len(chunk), kind))
            else:
                chunks.append(chunk.cast(kind, safe=False))
    return pa.chunked_array(chunks, kind)


def _common_kind(kinds: set[pa.DataType]) -> pa.DataType:
    if len(kinds) < 2:
        return next(iter(kinds), pa.string())
    if all(pa.types.is_integer(kind) and kind != pa.uint64() for kind in kinds):
        return pa.int64()
    if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
        return pa.float64()
    if all(map(pa.types.is_duration, kinds)):
        return pa.duration("us")
    if any(map(pa.types.is_duration, kinds)):  # as text it would lose its unit
        raise UserError("holds durations in some parts, and other values in the rest")
    if all(pa.types.is_timestamp(kind) or pa.types.is_date(kind) for kind in kinds):
        zones = {getattr(kind, "tz", None) for kind in kinds}
        if len(zones) == 1:
            return pa.timestamp("us", zones.pop())
    return pa.string()


def differ_in_kind(tables: Sequence[RawTable]) -> bool:
    """Tell whether a column is text in one table and floats in another."""
    texts, floats = set(), set()
    for table in tables:
        for name, column in zip(table.names, table.columns, strict=True):
            if pa.types.is_floating(column.type):
                floats.add(name_key(name))
            elif pa.types.is_string(column.type) and column.null_count < len(column):
                texts.add(name_key(name))
    return not texts.isdisjoint(floats)


def one_table(tables: dict[str, RawTable]) -> RawTable:
    """Concatenate tables that have the same columns, in the first one's order of columns."""
    names, parts = list(tables), list(tables.values())
    first = parts[0]
    ends = list(accumulate(map(len, parts)))
    if len(parts) == 1:
        return first
    check_size(ends[-1], len(first.names))

    def locate(row: int) -> tuple[int, int]:
        number = bisect_right(ends, row)
        start = ends[number - 1] if number else 0
        return number, row - start

    def place(row: int) -> str:
        number, own_row = locate(row)
        return f"{names[number]}, {parts[number].place(own_row)}"

    def is_cut_off(row: int) -> bool:
        number, own_row = locate(row)
        return parts[number].is_cut_off(own_row)

    columns = []
    categorical = set()
    positions = [_positions(first.names, part) for part in parts]
    for i, name in enumerate(first.names):
        pieces = [(part, own[i]) for part, own in zip(parts, positions, strict=True)]
        try:
            columns.append(joined([part.columns[at] for part, at in pieces]))
        except UserError as error:
            raise UserError(f"The column '{name}' {error}. Give it one type in all.") from None
        if any(at in part.categorical for part, at in pieces):
            categorical.add(i)
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    starts = zip([0, *ends], parts, strict=False)
    return replace(
        first,
        columns=columns,
        place=place,
        notes=[f"{len(parts):,} parts: {some(names, 6)}", *notes],
        categorical=categorical,
        typed=all(part.typed for part in parts),
        sparse_keys=any(part.sparse_keys for part in parts),
        decimal=common_decimal(part.decimal for part in parts),
        dots_may_group=any(part.dots_may_group for part in parts),
        like_headers={start + row for start, part in starts for row in part.like_headers},
        ends=ends,
        is_cut_off=is_cut_off,
    )


def _positions(names: list[str], table: RawTable) -> Sequence[int]:
    if table.names == names:
        return range(len(names))
    return [table.find(name, "the next file") for name in names]

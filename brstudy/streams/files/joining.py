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
    """Values of mixed types become text."""
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        texts = [
            str(value) if isinstance(value, list | dict) else text_of(value) for value in values
        ]
        return pa.array(texts, pa.string())


def joined(parts: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    kinds = {part.type for part in parts if part.null_count < len(part)}
    if any(map(pa.types.is_nested, kinds)):
        return pa.chunked_array([pa.nulls(sum(map(len, parts)), pa.list_(pa.null()))])
    kind = pa.string()
    if len(kinds) == 1:
        (kind,) = kinds
    elif kinds and all(pa.types.is_integer(each) or pa.types.is_floating(each) for each in kinds):
        kind = pa.float64()
    chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
    return pa.chunked_array([chunk.cast(kind, safe=False) for chunk in chunks], kind)


def require_same_columns(tables: dict[str, RawTable]) -> None:
    """Their order may differ."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, table in tables.items():
        groups.setdefault(tuple(sorted(map(name_key, table.names))), []).append(name)
    if len(groups) > 1:
        kinds = [f"{some(names, 6)} ({some(tables[names[0]].names)})" for names in groups.values()]
        example = next(iter(tables)).rpartition(": ")[2]
        raise UserError(
            f"Its parts have different columns: {'; '.join(kinds[:6])}. Pick one, or a pattern, "
            f"as in 'dataset.member={example}'."
        )


def differ_in_kind(tables: Sequence[RawTable]) -> bool:
    """Whether a column is text in one table and numbers in another."""
    kinds = {
        (name_key(name), pa.types.is_string(column.type))
        for table in tables
        for name, column in zip(table.names, table.columns, strict=True)
    }
    return len(kinds) > len({name for name, _ in kinds})


def one_table(tables: dict[str, RawTable]) -> RawTable:
    names, parts = list(tables), list(tables.values())
    first, ends = parts[0], list(accumulate(map(len, parts)))
    if len(parts) == 1:
        return first
    check_size(ends[-1], len(first.names))

    def locate(row: int) -> tuple[int, int]:
        number = bisect_right(ends, row)
        return number, row - (ends[number - 1] if number else 0)

    def place(row: int) -> str:
        number, own_row = locate(row)
        return f"{names[number]}, {parts[number].place(own_row)}"

    def is_cut_off(row: int) -> bool:
        number, own_row = locate(row)
        return parts[number].is_cut_off(own_row)

    aligned = [_in_order_of(first, part) for part in parts]
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return replace(
        first,
        columns=[joined(column) for column in zip(*aligned, strict=True)],
        place=place,
        notes=[f"{len(parts):,} parts: {some(names, 6)}", *notes],
        decimal=common_decimal(part.decimal for part in parts),
        dots_may_group=any(part.dots_may_group for part in parts),
        ends=ends,
        is_cut_off=is_cut_off,
    )


def _in_order_of(first: RawTable, table: RawTable) -> list[pa.ChunkedArray]:
    if table.names == first.names:
        return table.columns
    return [table.columns[table.find(name, "the next file")] for name in first.names]

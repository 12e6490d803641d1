"""Gives the parts of a table the same columns, where their format says how."""

from dataclasses import replace

import pyarrow as pa

from brstudy.errors import UserError
from brstudy.support.words import some
from brstudy.tabular.raw import Key, RawTable, check_size, name_key
from brstudy.tabular.values import NUMBER_GAPS, looks_numeric, text_of

_SAMPLE = 50  # cells that show whether a column holds numbers


def with_shared_header(tables: dict[str, RawTable]) -> dict[str, RawTable]:
    """Give a part without a header that of the others, if its columns look like theirs."""
    headed = [table for table in tables.values() if table.has_header]
    if len({tuple(map(name_key, table.names)) for table in headed}) != 1:
        return tables
    reference = max(headed, key=len)
    bare = [name for name, table in tables.items() if not table.has_header]
    alike = [name for name in bare if _look_alike(tables[name], reference)]
    note = f"without a header, so read under that of the other parts: {some(alike)}"
    named = {}
    for name in alike:
        notes = [*tables[name].notes, note]
        named[name] = replace(tables[name], names=reference.names, has_header=True, notes=notes)
    return tables | named


def with_all_keys(tables: dict[str, RawTable], target: Key | None) -> dict[str, RawTable]:
    """Add a column of gaps for each key that a whole JSON file leaves out.

    Such a key is a gap there, as it is in a single record.
    """
    sparse = {name: table for name, table in tables.items() if table.sparse_keys}
    if not sparse:
        return tables
    largest = max(tables.values(), key=len)
    if not all(_is_same_table(table, largest, target) for table in sparse.values()):
        return tables
    names: dict[str, str] = {}
    for table in tables.values():
        for key in table.names:
            names.setdefault(name_key(key), key)
    check_size(sum(map(len, tables.values())), len(names))

    lacking = {}
    for name, table in sparse.items():
        own = set(map(name_key, table.names))
        missing = [key for plain, key in names.items() if plain not in own]
        if missing:
            lacking[name] = missing
    described = some((f"{name} ({some(keys, 6)})" for name, keys in lacking.items()), 6)
    filled = {}
    for name, missing in lacking.items():
        table = tables[name]
        gaps = pa.chunked_array([pa.nulls(len(table), pa.string())])
        filled[name] = replace(
            table,
            names=table.names + missing,
            columns=table.columns + [gaps] * len(missing),
            notes=[*table.notes, f"keys that a part lacks, read as gaps: {described}"],
        )
    return tables | filled


def require_same_columns(tables: dict[str, RawTable]) -> None:
    """Refuse parts that have different columns. The order of the columns may differ."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for name, table in tables.items():
        groups.setdefault(tuple(sorted(map(name_key, table.names))), []).append(name)
    if len(groups) == 1:
        return
    kinds = [f"{some(names, 6)} ({_columns(tables[names[0]])})" for names in groups.values()]
    example = next(iter(tables)).rpartition(": ")[2]
    fix = "Pick one, or a pattern,"
    if len({table.has_header for table in tables.values()}) > 1:
        fix = "Give each part a header row. Or pick one, or a pattern,"
    raise UserError(
        f"Its parts have different columns: {'; '.join(kinds[:6])}. {fix} as in "
        f"'dataset.member={example}'."
    )


def _columns(table: RawTable) -> str:
    return some(table.names) if table.has_header else f"{len(table.names)} without a header"


def _is_same_table(table: RawTable, other: RawTable, target: Key | None) -> bool:
    """Tell whether two parts share the target, or most columns of the narrower one.

    Less will not do: users and orders may both have an id, and are still two tables.
    """
    shared = set(map(name_key, table.names)) & set(map(name_key, other.names))
    if isinstance(target, str) and name_key(target) in shared:
        return True
    return len(shared) > min(len(table.names), len(other.names)) / 2


def _look_alike(table: RawTable, other: RawTable) -> bool:
    """Tell whether the tables are equally wide, and have their numbers in the same columns."""
    if len(table.names) != len(other.names):
        return False
    for column, other_column in zip(table.columns, other.columns, strict=True):
        if {_holds_numbers(column), _holds_numbers(other_column)} == {True, False}:
            return False
    return True


def _holds_numbers(column: pa.ChunkedArray) -> bool | None:
    """Tell whether most of the first cells are numbers, or return None if all of them are gaps."""
    if pa.types.is_nested(column.type):
        return False
    texts = [text_of(value) for value in column[:_SAMPLE].to_pylist()]
    filled = [text for text in texts if text.lower() not in NUMBER_GAPS]
    if not filled:
        return None
    return sum(map(looks_numeric, filled)) > len(filled) / 2

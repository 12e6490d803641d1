"""Hive partitions: a folder named `key=value` gives a column to the files in it."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from brstudy.support.words import some
from brstudy.tabular.raw import RawTable, name_key

Partition = dict[str, str | None]
_NULL = "__HIVE_DEFAULT_PARTITION__"
_FOLDER = re.compile(r"([^=]+)=(.*)")
_WHOLE = re.compile(r"-?[0-9]{1,18}")
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+([eE][+-]?[0-9]{1,2})?)?")


def partition_of(name: str, root: Path) -> Partition:
    """Return the keys and values that the folders above a file give it.

    If `root` is itself a partition, as when year=* matches only one, that counts too.
    """
    own = _keys_and_values(PurePosixPath(name).parent.parts)
    if not own:
        return {}
    above = list(takewhile(_FOLDER.fullmatch, reversed(root.parts)))
    return _keys_and_values(reversed(above)) | own


def with_partitions(tables: list[RawTable], partitions: list[Partition]) -> list[RawTable]:
    """Add a column for each key of the partitions, unless a file holds that column itself."""
    keys = dict.fromkeys(key for partition in partitions for key in partition)
    values = {key: _typed([partition.get(key) for partition in partitions]) for key in keys}
    note = f"columns from the names of folders: {some(keys)}"
    extended = []
    for number, table in enumerate(tables):
        own = set(map(name_key, table.names))
        added = [key for key in keys if name_key(key) not in own]
        if added:
            columns = [pa.repeat(values[key][number], len(table)) for key in added]
            table = replace(
                table,
                names=table.names + added,
                columns=table.columns + [pa.chunked_array([column]) for column in columns],
                notes=[*table.notes, note],
            )
        extended.append(table)
    return extended


def _keys_and_values(folders: Iterable[str]) -> Partition:
    partition: Partition = {}
    for folder in folders:
        if found := _FOLDER.fullmatch(folder):
            key, value = found.groups()
            partition[unquote(key)] = None if value in (_NULL, "") else unquote(value)
    return partition


def _typed(values: list[str | None]) -> pa.Array:
    """Return the values as numbers if all are, and if no two would merge as 1.1 and 1.10 do.

    Otherwise they stay text.
    """
    texts = pa.array(values, pa.string())
    for pattern, kind in ((_WHOLE, pa.int64()), (_NUMBER, pa.float64())):
        if all(value is None or pattern.fullmatch(value) for value in values):
            numbers = texts.cast(kind)
            if len(numbers.unique()) == len(texts.unique()):
                return numbers
    return texts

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
    """If `root` is itself a partition, as when year=* matches only one, that counts too."""
    own = _pairs(PurePosixPath(name).parent.parts)
    if not own:
        return {}
    above = list(takewhile(_FOLDER.fullmatch, reversed(root.parts)))
    return _pairs(reversed(above)) | own


def with_partitions(tables: list[RawTable], partitions: list[Partition]) -> list[RawTable]:
    """A column that a file holds itself is left as it is."""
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


def _pairs(folders: Iterable[str]) -> Partition:
    pairs: Partition = {}
    for folder in folders:
        if found := _FOLDER.fullmatch(folder):
            key, value = found.groups()
            pairs[unquote(key)] = None if value in (_NULL, "") else unquote(value)
    return pairs


def _typed(values: list[str | None]) -> pa.Array:
    """Numbers, unless that would make one value of two, such as 1.1 and 1.10."""
    texts = pa.array(values, pa.string())
    for pattern, kind in ((_WHOLE, pa.int64()), (_NUMBER, pa.float64())):
        if all(value is None or pattern.fullmatch(value) for value in values):
            numbers = texts.cast(kind)
            if len(numbers.unique()) == len(texts.unique()):
                return numbers
    return texts

"""Reads JSON Lines, or one JSON array of records."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa

from brstudy.errors import UserError
from brstudy.streams.files.joining import column_of, joined
from brstudy.streams.files.lines import bounded_lines
from brstudy.tabular.raw import EmptyFile, RawTable, check_size

MAX_ARRAY = 2**29  # characters; an array is parsed whole, which takes several times its size
_RECORDS_AT_ONCE = 20_000
NumberedRecord = tuple[int, dict[str, Any]]  # its line (0 within an array), and the record


def read_json(text: IO[str]) -> RawTable:
    is_array = text.read(2**16).lstrip().startswith("[")
    text.seek(0)
    records = _records_of_array(text) if is_array else _records_of_lines(text)
    chunks = []
    lines: list[int] = []
    while numbered := list(islice(records, _RECORDS_AT_ONCE)):
        keys = dict.fromkeys(chain.from_iterable(record for _, record in numbered))
        check_size(len(lines) + len(numbered), len(keys))
        columns = {key: column_of([record.get(key) for _, record in numbered]) for key in keys}
        chunks.append((len(numbered), columns))
        lines += [line for line, _ in numbered]
    names = list(dict.fromkeys(key for _, columns in chunks for key in columns))
    if not names:
        raise EmptyFile
    check_size(len(lines), len(names))
    whole = [joined([chunk.get(name, pa.nulls(n)) for n, chunk in chunks]) for name in names]

    def place(row: int) -> str:
        return f"line {lines[row]:,}" if lines[row] else f"record {row + 1:,}"

    return RawTable(names, whole, place, typed=True, sparse_keys=True)


def _records_of_lines(text: IO[str]) -> Iterator[NumberedRecord]:
    for number, line in enumerate(bounded_lines(text), 1):
        if line.strip():
            record = _parsed(line.rstrip(), number)
            if not isinstance(record, dict):
                raise UserError(f'Line {number:,} must hold records such as {{"name": 1}}.')
            yield number, record


def _records_of_array(text: IO[str]) -> Iterator[NumberedRecord]:
    array = text.read(MAX_ARRAY + 1)
    if len(array) > MAX_ARRAY:
        raise UserError(
            f"Its array is longer than the limit of {MAX_ARRAY:,} characters. Write it as JSON "
            "Lines, with one record in each line."
        )
    for number, record in enumerate(_parsed(array, 1), 1):
        if not isinstance(record, dict):
            raise UserError(f'Item {number:,} of its array must be a record such as {{"name": 1}}.')
        yield 0, record


def _parsed(text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", error)
        raise UserError(f"Line {line:,} is not valid JSON: {reason}.") from None

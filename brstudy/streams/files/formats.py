"""Reads each file by its format, and all of them as one table."""

import json
import re
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from brstudy.errors import UserError
from brstudy.streams.files.arff import read_arff
from brstudy.streams.files.delimited import read_delimited
from brstudy.streams.files.header import Layout, read_opening, refuse_totals, text_table
from brstudy.streams.files.joining import (
    column_of,
    differ_in_kind,
    joined,
    one_table,
    require_same_columns,
)
from brstudy.streams.files.sources import Source, check_bytes, is_member
from brstudy.support.words import some
from brstudy.tabular.raw import RawTable, check_size
from brstudy.tabular.values import text_of

_LIBSVM_ROW = re.compile(r"[+-]?[\d.]+( +\d+:[+-]?[\d.eE+-]+)+\s*")
_RECORDS_AT_ONCE = 20_000


def read_table(sources: list[Source], layout: Layout) -> RawTable:
    tables = _read_each(sources, layout, all_text=False)
    require_same_columns(tables)
    if differ_in_kind(list(tables.values())):  # 007 in one file must stay the 007 of another
        tables = _read_each(sources, layout, all_text=True)
    return one_table(tables)


def _read_each(sources: list[Source], layout: Layout, all_text: bool) -> dict[str, RawTable]:
    tables: dict[str, RawTable] = {}
    n_rows, several = 0, len(sources) > 1
    for source in sources:
        if several and source.path.stat().st_size == 0:
            continue  # a day without rows
        try:
            found = _read(source, layout, all_text)
        except UserError as error:
            raise UserError(f"{source.name}: {error}" if several else str(error)) from None
        for sheet, table in found.items():
            tables[f"{source.name}: {sheet}" if sheet else source.name] = table
            check_size(n_rows := n_rows + len(table), len(table.names))
    if not tables:
        raise UserError("It is empty.")
    return tables


def _read(source: Source, layout: Layout, all_text: bool) -> dict[str, RawTable]:
    """By the name of its sheet, if it has one."""
    match source.format or _format_by_content(source, layout):
        case "workbook":
            return _read_workbook(source, layout)
        case "parquet":
            return {"": _read_parquet(source)}
        case "libsvm":
            return {"": _read_libsvm(source)}
        case "arff" | "json" as name:
            with source.open(layout.encoding) as text:
                return {"": read_arff(text) if name == "arff" else _read_json(text)}
    return {"": read_delimited(source, layout, all_text)}


def _format_by_content(source: Source, layout: Layout) -> str:
    with source.open(layout.encoding) as text:
        lines = [line for line in text.read(2**16).splitlines() if line.strip()]
    first = next((line for line in lines if not line.startswith(("%", "#"))), "")
    if first.lower().startswith("@relation"):
        return "arff"
    if first.startswith('{"'):
        return "json"
    return "libsvm" if _LIBSVM_ROW.fullmatch(first) else "delimited"


def _read_parquet(source: Source) -> RawTable:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(source.path)
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"It is not a Parquet file: {error}") from None
    categorical = {i for i, kind in enumerate(table.schema.types) if pa.types.is_dictionary(kind)}
    columns = [_plain(column) for column in table.columns]
    return RawTable(table.column_names, columns, _row_number, categorical=categorical, typed=True)


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_float32(column.type) or pa.types.is_decimal(column.type):
        return column.cast(pa.string()).cast(pa.float64())  # 0.1, not 0.10000000149
    if pa.types.is_duration(column.type):
        return column.cast(pa.int64())
    if pa.types.is_time(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.string())
    return column


def _read_json(text: IO[str]) -> RawTable:
    """JSON Lines, or one array of records."""
    records, chunks, lines = _json_records(text), [], list[int]()
    while numbered := list(islice(records, _RECORDS_AT_ONCE)):
        keys = dict.fromkeys(chain.from_iterable(record for _, record in numbered))
        check_size(len(lines) + len(numbered), len(keys))
        columns = {key: column_of([record.get(key) for _, record in numbered]) for key in keys}
        chunks.append((len(numbered), columns))
        lines += [line for line, _ in numbered]
    names = list(dict.fromkeys(key for _, columns in chunks for key in columns))
    if not names:
        raise UserError("It is empty.")
    check_size(len(lines), len(names))
    whole = [joined([chunk.get(name, pa.nulls(n)) for n, chunk in chunks]) for name in names]

    def place(row: int) -> str:
        return f"line {lines[row]:,}" if lines[row] else f"record {row + 1:,}"

    return RawTable(names, whole, place, typed=True, sparse_keys=True)


def _json_records(text: IO[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """With their lines, or 0 within an array."""
    for number, line in enumerate(text, 1):
        if not line.strip():
            continue
        is_array = line.lstrip().startswith("[")
        try:
            records = json.loads(line + text.read()) if is_array else [json.loads(line)]
        except (json.JSONDecodeError, RecursionError) as error:
            at = number + getattr(error, "lineno", 1) - 1 if is_array else number
            raise UserError(
                f"Line {at:,} is not valid JSON: {getattr(error, 'msg', error)}."
            ) from None
        for record in records:
            if not isinstance(record, dict):
                raise UserError(f'Line {number:,} must hold records such as {{"name": 1}}.')
            yield 0 if is_array else number, record


def _read_workbook(source: Source, layout: Layout) -> dict[str, RawTable]:
    from python_calamine import CalamineError, CalamineWorkbook

    if zipfile.is_zipfile(source.path):
        with zipfile.ZipFile(source.path) as packed:
            check_bytes(sum(member.file_size for member in packed.infolist()))
    tables = {}
    try:
        with CalamineWorkbook.from_path(source.path) as book:
            names = [name for name in book.sheet_names if is_member(name, layout.sheet or "*")]
            if not names:
                raise UserError(
                    f"dataset.member matches none of its sheets: {some(book.sheet_names)}."
                )
            for name in names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                check_size(sheet.height, sheet.width)
                if sheet.height:
                    tables[name] = _sheet_table(sheet.to_python(skip_empty_area=False), layout)
    except CalamineError as error:
        raise UserError(f"It is not a workbook: {error}") from None
    return tables


def _sheet_table(values: list[list[Any]], layout: Layout) -> RawTable:
    texts = ((number, [text_of(value) for value in row]) for number, row in enumerate(values, 1))
    rows = ((number, cells) for number, cells in texts if any(cells))
    table = text_table(read_opening(rows, layout), rows, unit="row")
    refuse_totals(table.columns[0], table.place)
    return table


def _read_libsvm(source: Source) -> RawTable:
    from sklearn.datasets import load_svmlight_file

    with source.open() as file:
        try:
            X, y = load_svmlight_file(file)
        except (ValueError, OverflowError) as error:
            raise UserError(f"It is not valid libsvm: {error}") from None
    check_size(*X.shape)
    names = ["label", *(f"x{i}" for i in range(X.shape[1]))]
    columns = [pa.chunked_array([values]) for values in (y, *np.asarray(X.T.toarray(order="C")))]
    return RawTable(names, columns, _row_number, default_target=0)


def _row_number(row: int) -> str:
    return f"row {row + 1:,}"

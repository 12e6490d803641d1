"""Opens a file by its format: delimited text, ARFF or Parquet."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from brstudy.errors import UserError
from brstudy.streams.files.delimited import Layout, read_delimited
from brstudy.streams.files.table import MAX_BYTES, Table, check_size


def is_arff(path: Path) -> bool:
    return ".arff" in (suffix.lower() for suffix in path.suffixes[-2:])


def read_table(path: Path, encoding: str, layout: Layout) -> Table:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"It is larger than the limit of {MAX_BYTES // 2**30} GiB.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UserError("It is a workbook. Save the sheet as CSV.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    with _open_text(path, encoding) as text:
        return _read_arff(text) if is_arff(path) else read_delimited(text, layout)


@contextmanager
def _open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    from fsspec.core import OpenFile
    from fsspec.implementations.local import LocalFileSystem

    try:
        with OpenFile(LocalFileSystem(), str(path), "rt", "infer", encoding) as text:
            yield text
    except UnicodeError:
        raise UserError(
            f"It is not {encoding.removesuffix('-sig')} text. Name its encoding, as in "
            "dataset.encoding=cp1252 or dataset.encoding=utf-16."
        ) from None
    except (OSError, EOFError, LZMAError, zlib.error, zipfile.BadZipFile) as error:
        raise UserError(f"It cannot be read: {error}") from None


def _read_parquet(path: Path) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"It is not a Parquet file: {error}") from None
    columns, categorical = [], set()
    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if pa.types.is_dictionary(column.type):
            categorical.add(index)
        elif pa.types.is_decimal(column.type):
            column = column.cast(pa.float64())
        elif pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
            raise UserError(f"The column '{name}' holds {column.type}, not numbers or text.")
        columns.append(column.to_pandas())
    rows = np.arange(1, len(table) + 1)
    return Table(table.column_names, columns, rows, "row", declared_categorical=categorical)


def _read_arff(text: IO[str]) -> Table:
    import arff

    def tidied() -> Iterator[str]:  # MOA ends rows with a comma; the parser knows no dates
        for line in text:
            line = line.strip().removesuffix(",")
            yield re.sub(r"""(?i)^(@attribute\s+('.*?'|".*?"|\S+)\s+)date\b.*""", r"\1string", line)

    rows = []
    try:
        content = arff.load(tidied(), return_type=arff.DENSE_GEN)
        attributes = content["attributes"]
        for row in content["data"]:
            rows.append(row)
            check_size(len(rows), len(attributes))
    except arff.ArffException as error:
        where = f" (data row {len(rows) + 1:,})" if error.line < 0 else ""
        raise UserError(f"It is not valid ARFF: {str(error).replace(' -1', '')}{where}") from None
    frame = pd.DataFrame(rows, columns=range(len(attributes)))
    return Table(
        [name for name, _ in attributes],
        [frame[index] for index in frame],
        np.arange(1, len(rows) + 1),
        "data row",
        declared_categorical={
            i for i, (_, kind) in enumerate(attributes) if isinstance(kind, list)
        },
    )

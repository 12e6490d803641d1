"""Reads CSV and TSV. pyarrow parses a regular file; any other is read row by row."""

import re
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from brstudy.streams.files.fields import has_backslash_quotes, rows_of
from brstudy.streams.files.header import (
    SAMPLE,
    BadLine,
    FileLayout,
    TableStart,
    read_table_start,
    refuse_totals,
    text_table,
)
from brstudy.streams.files.sources import Source
from brstudy.tabular.raw import MAX_CELLS, RawTable, check_size, name_key
from brstudy.tabular.values import NUMBER_GAPS

_BLOCK = 2**20  # bytes
_NULLS = sorted({form for gap in NUMBER_GAPS for form in (gap, gap.upper(), gap.title())} | {"NaN"})
_PLAIN_NUMBER = re.compile(r" *[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)? *")
_SHOWS_DECIMAL_POINT = re.compile(r" *[+-]?(?![1-9]\d{0,2}\.\d{3} *$)\d*\.\d+([eE][+-]?\d+)? *")
_COMMA_NUMBER = re.compile(r" *[+-]?[\d.]*,\d+ *")
# In pyarrow, a stray quote swallows the next lines, and one after a space or a backslash is text.
_MISREAD_QUOTE = r'[\r\n]|^ +"|\\.*"'


def read_delimited(source: Source, layout: FileLayout, all_text: bool = False) -> RawTable:
    """Read a CSV or TSV file.

    A backslash escapes quotes, as in Spark's files, only if the file is not valid otherwise.
    """
    try:
        return _read(source, layout, all_text, escaped=False)
    except BadLine as error:
        if not has_backslash_quotes(source, layout):
            raise
        usual_error = error
    try:
        return _read(source, layout, all_text, escaped=True)
    except BadLine as error:
        raise max(usual_error, error, key=lambda each: each.line) from None


def _read(source: Source, layout: FileLayout, all_text: bool, escaped: bool) -> RawTable:
    with rows_of(source, layout, escaped) as (separator, rows):
        table_start = read_table_start(rows, layout)
        columns = None
        if not escaped:  # pyarrow would drop the backslashes outside quotes too
            numeric = set() if all_text else _numeric_columns(table_start, separator, layout)
            columns = _parse(source, layout, table_start, separator, numeric)
            if columns is None and numeric:  # perhaps a later cell is no plain number
                columns = _parse(source, layout, table_start, separator, set())
        if columns is None:
            table = text_table(table_start, rows)
        else:
            table = table_start.table(columns, partial(_place, source, layout))
    has_floats = any(pa.types.is_floating(column.type) for column in table.columns)
    if has_floats and _shows_decimal_point(table_start):
        table.decimal = "."
    table.dots_may_group = separator != ","
    table.is_cut_off = lambda row: _lacks_last_line_end(source, layout)
    refuse_totals(table.columns[0], table.place)
    return table


def _numeric_columns(table_start: TableStart, separator: str, layout: FileLayout) -> set[int]:
    """Return the columns that pyarrow may parse as floats.

    Floats take a third of the memory of their text.
    """
    rows = [cells for _, cells in table_start.rows]
    width = len(table_start.names)
    if layout.decimal != ".":
        has_commas = any(_COMMA_NUMBER.fullmatch(cell) for cell in chain(*rows) if "," in cell)
        if layout.decimal or has_commas:
            return set()
        if separator != "," and not _shows_decimal_point(table_start):
            return set()
    names = {name_key(str(key)) for key in layout.as_written}
    positions = {key % width for key in layout.as_written if isinstance(key, int)}
    if layout.numbers is not None:
        names |= set(map(name_key, table_start.names)) - set(map(name_key, layout.numbers))
    numeric = set()
    for i, (name, *cells) in enumerate(zip(table_start.names, *rows, strict=False)):
        filled = [cell for cell in cells if cell.lower() not in NUMBER_GAPS]
        must_stay_text = i in positions or name_key(name) in names
        if not must_stay_text and filled and all(map(_PLAIN_NUMBER.fullmatch, filled)):
            numeric.add(i)
    return numeric


def _shows_decimal_point(table_start: TableStart) -> bool:
    return any(
        _SHOWS_DECIMAL_POINT.fullmatch(cell) for _, cells in table_start.rows for cell in cells
    )


def _parse(
    source: Source, layout: FileLayout, table_start: TableStart, separator: str, numeric: set[int]
) -> list[pa.ChunkedArray] | None:
    """Parse the columns with pyarrow, or return None if the `csv` module might read otherwise."""
    width = len(table_start.names)
    lengths = {len(cells) for _, cells in table_start.rows}
    if len(lengths) != 1 or min(lengths) < width or separator == " " or not separator.isascii():
        return None
    kinds = [pa.float64() if i in numeric else pa.string() for i in range(width)]
    kinds += [pa.null()] * (min(lengths) - width)  # the empty fields after a trailing separator
    schema = pa.schema((str(i), kind) for i, kind in enumerate(kinds))
    _check_lines(source, width)
    encoding = layout.encoding.removesuffix("-sig")
    may_quote = encoding != "utf-8" or any(b'"' in block for block in _blocks(source))
    reading = arrow_csv.ReadOptions(
        block_size=_BLOCK * (4 if width > SAMPLE else 1),
        skip_rows=table_start.n_lines_above,
        column_names=schema.names,
        encoding=encoding,
    )
    # Without quotes, the threads can cut the file at any line end.
    parsing = arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=may_quote)
    converting = arrow_csv.ConvertOptions(column_types=schema, null_values=_NULLS)
    try:
        with pa.OSFile(bytes(source.path)) as file:
            table = arrow_csv.read_csv(file, reading, parsing, converting).select(range(width))
    except (pa.ArrowInvalid, UnicodeError):
        return None
    texts = [column for i, column in enumerate(table.columns) if i not in numeric]
    if may_quote and any(map(_has_misread_quote, texts)):
        return None
    return _without_empty_rows(table)


def _blocks(source: Source) -> Iterator[bytes]:
    with source.open() as file:
        while block := file.read(_BLOCK):
            yield block


def _check_lines(source: Source, width: int) -> None:
    """Refuse a file with too many cells, before they take up memory."""
    if source.path.stat().st_size <= MAX_CELLS:  # a cell takes at least a byte
        return
    n_lines = 0
    for block in _blocks(source):
        codes = np.frombuffer(block, np.uint8)
        n_lines += max(int(np.count_nonzero(codes == end)) for end in b"\r\n")
        check_size(n_lines - SAMPLE, width)  # less the header and any title


def _has_misread_quote(texts: pa.ChunkedArray) -> bool:
    for chunk in texts.chunks:
        characters = bytes(chunk.buffers()[2] or b"")
        is_suspect = any(mark in characters for mark in b'\r\n"')  # far quicker than the pattern
        if is_suspect and pc.any(pc.match_substring_regex(chunk, _MISREAD_QUOTE)).as_py():
            return True
    return False


def _without_empty_rows(table: pa.Table) -> list[pa.ChunkedArray] | None:
    """Return the columns without the empty rows.

    Return None if a row within the table may be empty or may say NA, since both have become nulls.
    """
    texts = [column for column in table.columns if pa.types.is_string(column.type)]
    numbers = [column for column in table.columns if not pa.types.is_string(column.type)]
    if not all(column.null_count for column in numbers):
        return table.columns
    blanks = chain(
        (column.is_null() for column in numbers),
        (pc.equal(pc.utf8_trim_whitespace(column), "") for column in texts),
    )
    for is_empty in accumulate(blanks, pc.and_):
        if not pc.any(is_empty).as_py():
            return table.columns
    kept = table.filter(pc.invert(is_empty))
    if numbers and is_empty.index(True).as_py() < len(kept):
        return None
    return kept.columns


def _place(source: Source, layout: FileLayout, row: int) -> str:
    """Say in which line a row of data ends, by reading the file again."""
    with rows_of(source, layout) as (_, rows):
        data_rows = chain(read_table_start(rows, layout).rows, rows)
        line, _ = next(islice(data_rows, row, None))
    return f"line {line:,}"


def _lacks_last_line_end(source: Source, layout: FileLayout) -> bool:
    with source.open(layout.encoding) as text:
        return not deque(text, maxlen=1)[0].endswith("\n")

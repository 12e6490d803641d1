"""Finds a table among rows of text, as in a CSV file or a sheet: its header and its width."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pyarrow as pa

from brstudy.errors import UserError
from brstudy.streams.files.odd_headers import index_header, lacks_first_name, rows_like_headers
from brstudy.tabular.raw import EmptyFile, Key, RawTable, check_size, name_key
from brstudy.tabular.values import NUMBER_GAPS, Decimal, looks_numeric

SAMPLE = 200  # rows that decide the layout
CHUNK_CELLS = 500_000
NumberedRow = tuple[int, list[str]]  # the number of the line on which a row ends, and its cells


@dataclass(frozen=True)
class FileLayout:
    """What the user said of how a file is written. Whatever is None is worked out from the file."""

    encoding: str = "utf-8-sig"
    separator: str | None = None
    header: bool | None = None
    decimal: Decimal | None = None
    target: Key | None = None
    as_written: list[Key] = field(default_factory=list)  # columns in which 01 is not 1
    numbers: list[str] | None = None  # if given, all other columns stay as they are written


class BadLine(UserError):
    """A line that does not fit the table."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass
class TableStart:
    """The start of a table: the names of its columns, and its first rows of data."""

    names: list[str]
    n_lines_above: int  # the lines before the first row of data
    rows: list[NumberedRow]
    notes: list[str]
    has_header: bool

    def table(self, columns: list[pa.ChunkedArray], place: Callable[[int], str]) -> RawTable:
        table = RawTable(self.names, columns, place, self.notes, has_header=self.has_header)
        if self.has_header:
            table.like_headers = rows_like_headers([cells for _, cells in self.rows])
        return table


def read_table_start(rows: Iterator[NumberedRow], layout: FileLayout) -> TableStart:
    sample = list(islice(rows, 30))
    if not sample:
        raise EmptyFile
    if len(sample[-1][1]) < SAMPLE:  # a wide table shows enough in a few rows
        sample += islice(rows, SAMPLE - len(sample))
    texts = [cells for _, cells in sample]
    found = None if layout.header is False else index_header(texts)
    if found:
        names, n_rows = found
        check_size(0, len(names))
        note = f"the first {n_rows} rows are the header"
        return TableStart(names, sample[n_rows - 1][0], sample[n_rows:], [note], True)

    start, has_header = _find_start(texts, layout)
    first_data = start + 1 if has_header else start
    body = sample[first_data:]
    notes = [f"skipped the text above line {sample[start][0]}"] if start > 0 else []
    header = [cell.strip() for cell in texts[start]] if has_header else []
    if has_header and lacks_first_name(header, texts[first_data:]):
        header.insert(0, "")
        notes.append("the header has no name for the first field, which numbers the rows")
    length = len(header) or _most_common([len(cells) for _, cells in body])
    width = max(_extent(cells[:length]) for cells in texts[start:])  # less empty last columns
    check_size(0, width)
    header += [""] * (width - len(header))
    names = [name or f"column {i}" for i, name in enumerate(header[:width])]
    n_lines_above = sample[first_data - 1][0] if first_data else 0
    return TableStart(names, n_lines_above, body, notes, has_header)


def text_table(
    table_start: TableStart, rest: Iterator[NumberedRow], unit: str = "line"
) -> RawTable:
    """Read the table as text, row by row, so that a row that does not fit can be named."""
    width = len(table_start.names)
    chunks = []
    lines = [np.zeros(0, np.int64)]
    chunk = table_start.rows
    while chunk:
        even = [row[1] if len(row[1]) == width else _trimmed(row, width, unit) for row in chunk]
        chunks.append([pa.array(column, pa.string()) for column in zip(*even, strict=True)])
        lines.append(np.array([n for n, _ in chunk]))
        check_size(sum(map(len, lines)), width)
        chunk = list(islice(rest, CHUNK_CELLS // width + 1))
    columns = [pa.chunked_array([chunk[i] for chunk in chunks], pa.string()) for i in range(width)]
    numbers = np.concatenate(lines)
    return table_start.table(columns, lambda row: f"{unit} {numbers[row]:,}")


def refuse_totals(first_column: pa.ChunkedArray, place: Callable[[int], str]) -> None:
    last = first_column[-1].as_py() if len(first_column) else None
    is_total = isinstance(last, str) and re.fullmatch(r"(grand )?(total|sum)s?:?", name_key(last))
    if is_total and first_column.index(last).as_py() == len(first_column) - 1:
        where = place(len(first_column) - 1).capitalize()
        raise UserError(f"{where} looks like a row of totals. Remove it.")


def _find_start(sample: list[list[str]], layout: FileLayout) -> tuple[int, bool]:
    """Return the table's first row, and whether that is a header."""
    usual = _most_common([_n_filled(cells) for cells in sample[len(sample) // 2 :]])
    full = [i for i, cells in enumerate(sample) if _n_filled(cells) > usual / 2]
    if isinstance(layout.target, str) and layout.header is not False:
        for i in full:  # a header may follow a row of group names; a class's name is no header
            if name_key(layout.target) in map(name_key, sample[i]):
                if i == full[0] or _is_header(sample[i], sample[i + 1 :]):
                    return i, True
                break
    start = full[0] if full else 0
    has_header = layout.header
    if has_header is None:
        has_header = _is_header(sample[start], sample[start + 1 :])
    if not has_header:  # then a sparse first row is data, unless it is a lone title
        start = next(i for i, cells in enumerate(sample) if _n_filled(cells) > 1 or i == start)
    return start, has_header


def _is_header(first: list[str], rest: list[list[str]]) -> bool:
    cells = [cell.strip() for cell in first]
    if cells == [str(i) for i in range(len(cells))]:  # as pandas writes unnamed columns
        return True
    has_numbers = False
    has_repeats = False
    for i, cell in enumerate(cells[:SAMPLE]):
        below = [row[i].strip() for row in rest if i < len(row)]
        if sum(map(looks_numeric, below)) > len(below) / 2:
            if not looks_numeric(cell) and cell.lower() not in NUMBER_GAPS:
                return True
            has_numbers = True
        has_repeats = has_repeats or (cell != "" and cell in below)
    return not (has_numbers or has_repeats)


def _trimmed(row: NumberedRow, width: int, unit: str) -> list[str]:
    """Return a row's cells without the empty ones past `width`. Refuse one that does not fit."""
    number, cells = row
    if len(cells) >= width >= _extent(cells):
        return cells[:width]
    if unit == "row":
        raise BadLine(
            number,
            f"Row {number:,} has a cell to the right of the table's {width} columns. Delete it, "
            "or give its column a header.",
        )
    raise BadLine(number, f"Line {number:,} has {len(cells)} fields, but the table has {width}.")


def _extent(cells: list[str]) -> int:
    """Return the number of cells up to the last one that is filled."""
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _n_filled(cells: list[str]) -> int:
    return len(list(filter(str.strip, cells)))


def _most_common(values: list[int]) -> int:
    return Counter(values).most_common(1)[0][0]

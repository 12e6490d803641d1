"""Finds the table in a CSV or TSV file: its separator, its header, and its rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from brstudy.errors import UserError
from brstudy.streams.files.cells import NUMBER_GAPS, looks_numeric
from brstudy.streams.files.table import Table, check_size, name_key

SAMPLE = 200  # lines that decide the layout
MAX_LINE = 2**20  # characters
CHUNK_CELLS = 500_000
Row = tuple[int, list[str]]  # with the line it ends on


@dataclass
class Layout:
    """What the user said; None is worked out from the file."""

    separator: str | None = None
    header: bool | None = None
    target: str | int | None = None


def read_delimited(text: IO[str], layout: Layout) -> Table:
    lines = _bounded_lines(text)
    opening = list(islice(lines, SAMPLE))
    rows = _rows(chain(opening, lines), layout.separator or _separator(opening))
    sample = list(islice(rows, SAMPLE))
    if not sample:
        raise UserError("It is empty.")
    start, has_header = _find_start([cells for _, cells in sample], layout)
    body = sample[start + has_header :]
    header = [cell.strip() for cell in sample[start][1]] if has_header else []
    length = len(header) or _most_common([len(cells) for _, cells in body])
    width = max(_extent(cells[:length]) for _, cells in sample[start:])  # less empty last columns
    check_size(0, width)
    names = [(header[i:] or [""])[0] or f"column {i}" for i in range(width)]

    chunks: list[list[pa.Array]] = []
    numbers, remaining = [np.zeros(0, np.int64)], chain(body, rows)
    while chunk := list(islice(remaining, CHUNK_CELLS // width + 1)):
        even = [cells if len(cells) == width else _fitted(n, cells, width) for n, cells in chunk]
        chunks.append([pa.array(column, pa.large_string()) for column in zip(*even, strict=True)])
        numbers.append(np.array([n for n, _ in chunk]))
        check_size(sum(map(len, numbers)), width)
    columns = [
        pd.Series(pa.chunked_array([chunk[i] for chunk in chunks], pa.large_string()), dtype="str")
        for i in range(width)
    ]
    notes = [f"skipped the text above line {sample[start][0]}"] * (start > 0)
    notes += ["no header: columns go by their position"] * (not has_header)
    _refuse_totals(table := Table(names, columns, np.concatenate(numbers), notes=notes))
    return table


def _bounded_lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise UserError(f"A line is longer than the limit of {MAX_LINE:,} characters.")
        yield line


def _separator(opening: list[str]) -> str:
    import clevercsv

    lines = [line for line in opening if line.strip(" \t\n,;|")]
    n_lines = max(2, 4000 // max(map(len, lines), default=1))  # detection is slow on wide files
    lines = lines[-n_lines:]  # past any title
    dialect = clevercsv.Detector().detect("".join(lines), delimiters=list(";\t|,"))
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _rows(lines: Iterator[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    last_good = 0
    try:
        for cells in reader:
            last_good = reader.line_num
            if "".join(cells).strip():
                yield last_good, cells
    except csv.Error as error:
        raise UserError(f"Line {last_good + 1:,} has a misplaced quote ({error}).") from None


def _find_start(sample: list[list[str]], layout: Layout) -> tuple[int, bool]:
    """The table's first row, and whether that is a header."""
    usual = _most_common([_n_filled(cells) for cells in sample[len(sample) // 2 :]])
    full = [i for i, cells in enumerate(sample) if _n_filled(cells) > max(usual / 2, usual > 1)]
    if isinstance(layout.target, str) and layout.header is not False:
        for i in full:  # a header may follow a row of group names; a class's name is no header
            if name_key(layout.target) in map(name_key, sample[i]):
                if i == full[0] or _is_header(sample[i], sample[i + 1 :]):
                    return i, True
                break
    start = full[0] if full else 0
    has_header = (
        _is_header(sample[start], sample[start + 1 :]) if layout.header is None else layout.header
    )
    if not has_header:  # then a sparse first row is data, unless it is a lone title
        start = next(i for i, cells in enumerate(sample) if _n_filled(cells) > 1 or i == start)
    return start, has_header


def _is_header(first: list[str], rest: list[list[str]]) -> bool:
    cells = [cell.strip() for cell in first]
    if cells == [str(i) for i in range(len(cells))]:  # as pandas writes unnamed columns
        return True
    below = [[row[i].strip() for row in rest if i < len(row)] for i in range(len(cells))]
    numeric = [
        i for i, column in enumerate(below) if sum(map(looks_numeric, column)) > len(column) / 2
    ]
    if numeric:
        return any(
            not looks_numeric(cells[i]) and cells[i].lower() not in NUMBER_GAPS for i in numeric
        )
    return not any(cell in column for cell, column in zip(cells, below, strict=True) if cell)


def _fitted(line: int, cells: list[str], width: int) -> list[str]:
    if len(cells) < width or _extent(cells) > width:
        raise UserError(f"Line {line:,} has {len(cells)} fields, but the table has {width}.")
    return cells[:width]


def _refuse_totals(table: Table) -> None:
    first = table.columns[0]
    for cell in first[-1:]:
        if re.fullmatch(r"(grand )?(total|sum)s?:?", name_key(cell)) and (first == cell).sum() == 1:
            raise UserError(
                f"{table.place(-1).capitalize()} looks like a row of totals. Remove it."
            )


def _extent(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell.strip()), default=0)


def _n_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _most_common(values: list[int]) -> int:
    return Counter(values).most_common(1)[0][0]

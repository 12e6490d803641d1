"""Reads the sheets of a workbook. Dates stay dates, and every other cell becomes text."""

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from brstudy.errors import UserError
from brstudy.streams.files.header import (
    FileLayout,
    NumberedRow,
    read_table_start,
    refuse_totals,
    text_table,
)
from brstudy.streams.files.sources import Source, is_member
from brstudy.streams.files.unpacking import check_bytes
from brstudy.support.words import some
from brstudy.tabular.raw import EmptyFile, RawTable, check_size
from brstudy.tabular.values import text_of

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_EMPTY_ROWS = 10_000  # in a run; what follows them is no part of the table
_STRAY = "If a stray cell lies far from the table (Ctrl+End finds it), delete its row and column."


def read_workbook(source: Source, layout: FileLayout) -> dict[str, RawTable]:
    """Return the table of each chosen sheet that is not empty, by the sheet's name."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(source.path):
            with zipfile.ZipFile(source.path) as packed:
                check_bytes(sum(member.file_size for member in packed.infolist()))
        with CalamineWorkbook.from_path(source.path) as book:
            names = [name for name in book.sheet_names if is_member(name, source.sheet or "*")]
            if not names:
                raise UserError(
                    f"dataset.member={source.sheet} matches none of its sheets: "
                    f"{some(book.sheet_names)}."
                )
            tables = {}
            for name in names:
                with suppress(EmptyFile):
                    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                    tables[name] = _sheet_table(sheet, layout)
            others = [name for name in book.sheet_names if name not in names]
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        if "limit exceeded" in str(error):  # calamine counts the empty cells too
            raise UserError(f"A sheet spans too many cells. {_STRAY} ({error})") from None
        raise UserError(f"It is not a workbook: {error}") from None
    if not tables:
        raise EmptyFile
    if others:
        for table in tables.values():
            table.notes.append(f"sheets not read: {some(others)}")
    return tables


def _sheet_table(sheet: "CalamineSheet", layout: FileLayout) -> RawTable:
    if sheet.end is None:
        raise EmptyFile
    try:
        check_size(sheet.height, sheet.width)
    except UserError as error:
        raise UserError(f"{sheet.name}: {error} {_STRAY}") from None
    dated: set[int] = set()
    rows = _rows(sheet, dated)
    table = text_table(read_table_start(rows, layout), rows, unit="row")
    refuse_totals(table.columns[0], table.place)
    for i, column in enumerate(table.columns):
        if i in dated:
            table.columns[i] = _dates(column)
    return table


def _rows(sheet: "CalamineSheet", dated: set[int]) -> Iterator[NumberedRow]:
    """Yield the sheet's filled rows as text, and add each column that holds a date to `dated`."""
    margin = [""] * (sheet.start[1] if sheet.start else 0)  # positions count from column A
    last_filled = 0
    for number, values in enumerate(sheet.iter_rows(), 1):
        if values.count("") == len(values):
            continue
        cells = margin + [_text(value) for value in values]
        if not any(cells):
            continue
        if last_filled and number - last_filled > MAX_EMPTY_ROWS:
            raise UserError(
                f"In the sheet {sheet.name}, the table ends in row {last_filled:,}, but row "
                f"{number:,} holds a stray cell. Delete that row."
            )
        last_filled = number
        dated.update(i for i, value in enumerate(values, len(margin)) if isinstance(value, date))
        yield number, cells


def _text(value: Any) -> str:
    if not isinstance(value, timedelta):
        return text_of(value)
    sign = "-" if value < timedelta(0) else ""
    milliseconds = round(abs(value) / timedelta(milliseconds=1))
    seconds, milliseconds = divmod(milliseconds, 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{sign}{hours}:{minutes:02}:{seconds:02}.{milliseconds:03}".removesuffix(".000")


def _dates(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the column as dates.

    It stays text if a cell is no date, so that the next step can name that cell.
    """
    filled = pc.if_else(pc.equal(texts, ""), None, texts)
    for kind in (pa.date32(), pa.timestamp("us")):
        with suppress(pa.ArrowInvalid):
            return filled.cast(kind)
    return texts

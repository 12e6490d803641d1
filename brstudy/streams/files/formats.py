"""Reads each file by its format, and all of them as one table."""

import re
from dataclasses import dataclass, replace

from brstudy.errors import UserError
from brstudy.streams.files.delimited import read_delimited
from brstudy.streams.files.endings import OTHER_FORMATS, OTHER_PACKINGS, format_of, last_ending
from brstudy.streams.files.header import FileLayout
from brstudy.streams.files.joining import differ_in_kind, one_table
from brstudy.streams.files.libsvm import read_libsvm, with_common_features
from brstudy.streams.files.matching import require_same_columns, with_all_keys, with_shared_header
from brstudy.streams.files.partitions import with_partitions
from brstudy.streams.files.sources import Source, Sources, naming
from brstudy.support.words import some
from brstudy.tabular.raw import EmptyFile, RawTable, check_size

_LIBSVM_ROW = re.compile(r"[+-]?[\d.]+(\s+qid:\d+)?(\s+\d+:[+-]?[\d.eE+-]+)*\s*")
_SIGNATURES = {b"PAR1\x15": "parquet", b"ARROW1\0\0": "arrow"}
_PACKED = (b"\x1f\x8b", b"PK\x03\x04")


@dataclass
class _TablePart:
    """A file, or one sheet of it."""

    name: str
    source: Source
    format: str
    table: RawTable


def read_table(sources: Sources, layout: FileLayout) -> RawTable:
    parts = _read_each(sources, layout)
    tables = _matched(parts, layout)
    if differ_in_kind(list(tables.values())):  # 007 in one file must stay the 007 of another
        for part in parts:
            if part.format == "delimited":
                part.table = read_delimited(part.source, layout, all_text=True)
        tables = _matched(parts, layout)

    table = one_table(tables)
    notes = [*table.notes, *sources.notes]
    if not table.has_header:
        notes.append("no header: columns go by their position")
    read = {part.source.name for part in parts}
    empty = [source.name for source in sources if source.name not in read]
    if empty:
        notes.append(f"empty files: {some(empty)}")
    return replace(table, notes=notes)


def _read_each(sources: Sources, layout: FileLayout) -> list[_TablePart]:
    parts = []
    n_rows = 0
    for source in sources:
        with naming(source.name, len(sources) > 1):
            try:
                format_name = _format(source, layout)
                found = _read(source, format_name, layout)
            except EmptyFile:
                continue  # such as the file of a day without rows
        for sheet, table in found.items():
            name = f"{source.name}: {sheet}" if sheet else source.name
            parts.append(_TablePart(name, source, format_name, table))
            n_rows += len(table)
            check_size(n_rows, len(table.names))
    if not parts:
        raise UserError("It is empty.")
    return parts


def _matched(parts: list[_TablePart], layout: FileLayout) -> dict[str, RawTable]:
    """Return the tables by the names of their parts, all with the same columns."""
    tables = {part.name: part.table for part in parts}
    tables |= with_common_features({p.name: p.table for p in parts if p.format == "libsvm"})
    tables = with_shared_header(tables)
    extended = with_partitions(list(tables.values()), [part.source.partition for part in parts])
    tables = with_all_keys(dict(zip(tables, extended, strict=True)), layout.target)
    require_same_columns(tables)
    return tables


def _read(source: Source, format_name: str, layout: FileLayout) -> dict[str, RawTable]:
    """Return a file's tables by the names of their sheets. Other formats give one, named "".

    A reader is imported only when it is needed.
    """
    match format_name:
        case "workbook":
            from brstudy.streams.files.workbooks import read_workbook

            return read_workbook(source, layout)
        case "parquet" | "arrow":
            from brstudy.streams.files.columnar import read_arrow, read_parquet

            return {"": read_parquet(source) if format_name == "parquet" else read_arrow(source)}
        case "arff":
            from brstudy.streams.files.arff import read_arff

            with source.open(layout.encoding) as text:
                return {"": read_arff(text)}
        case "json":
            from brstudy.streams.files.records import read_json

            with source.open(layout.encoding) as text:
                return {"": read_json(text)}
        case "libsvm":
            return {"": read_libsvm(source)}
    return {"": read_delimited(source, layout)}


def _format(source: Source, layout: FileLayout) -> str:
    """Tell a file's format by its first bytes, or else by its name, or else by its text."""
    with source.open() as file:
        start = file.read(8)
    if not start:
        raise EmptyFile
    for signature, format_name in _SIGNATURES.items():  # Hive's files have no ending
        if start.startswith(signature):
            return format_name
    ending = last_ending(source.path.name)
    if ending in OTHER_PACKINGS:
        raise UserError(f"Files that are packed as {ending} cannot be read. Unpack it first.")
    if ending in OTHER_FORMATS:
        raise UserError(f"Files of the format {ending} cannot be read. Save it as Parquet or CSV.")
    named = format_of(source.name)
    if named != "workbook" and start.startswith(_PACKED):
        raise UserError("It is packed, but its name does not say how. Add .gz, .zip or .xlsx.")
    return named or _format_of_text(source, layout)


def _format_of_text(source: Source, layout: FileLayout) -> str:
    with source.open(layout.encoding) as text:
        lines = [line.strip() for line in text.read(2**16).splitlines()]
    lines = [line for line in lines if line and not line.startswith(("%", "#"))]
    first = lines[0] if lines else ""
    if first.lower().startswith("@relation"):
        return "arff"
    if re.match(r'(\[\s*)?\{\s*"', "".join(lines[:3])):
        return "json"
    with_features = next((line for line in lines if ":" in line), "")  # a row may be all zeros
    if _LIBSVM_ROW.fullmatch(first) and _LIBSVM_ROW.fullmatch(with_features):
        return "libsvm"
    return "delimited"

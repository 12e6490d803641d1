"""Splits the lines of a CSV or TSV file into fields."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice

from brstudy.streams.files.header import SAMPLE, BadLine, FileLayout, NumberedRow
from brstudy.streams.files.lines import bounded_lines
from brstudy.streams.files.sources import Source

_SEPARATORS = ";\t|,"
_QUOTED_NAMES = re.compile(r'"[^"]*"( "[^"]*")+\s*')  # as R's write.table begins
_QUOTE_OR_ESCAPE = re.compile(r'\\[\\"]|"')


@contextmanager
def rows_of(
    source: Source, layout: FileLayout, escaped: bool = False
) -> Iterator[tuple[str, Iterator[NumberedRow]]]:
    """Open the file, and give its separator and its rows.

    If `escaped` is set, a backslash escapes the quotes within a field.
    """
    with source.open(layout.encoding) as text:
        lines = bounded_lines(text, is_delimited=True)
        if escaped:
            lines = _with_doubled_quotes(lines)
        first = list(islice(lines, SAMPLE))
        separator = layout.separator or _separator(first)
        yield separator, _rows(chain(first, lines), separator)


def has_backslash_quotes(source: Source, layout: FileLayout) -> bool:
    with source.open(layout.encoding) as text:
        return any('\\"' in line for line in bounded_lines(text))


def _with_doubled_quotes(lines: Iterator[str]) -> Iterator[str]:
    """Rewrite the quotes that a backslash escapes as doubled quotes.

    Outside quotes a backslash stands for itself, which the `csv` module cannot be told.
    """
    in_quotes = False

    def rewritten(found: re.Match[str]) -> str:
        nonlocal in_quotes
        if found[0] == '"':
            in_quotes = not in_quotes
        elif in_quotes:
            return '""' if found[0] == '\\"' else "\\"
        return found[0]

    for line in lines:
        yield _QUOTE_OR_ESCAPE.sub(rewritten, line)


def _separator(first: list[str]) -> str:
    lines = [line for line in first if line.strip(f" \n{_SEPARATORS}")]
    everywhere = [mark for mark in _SEPARATORS if all(mark in line for line in lines)]
    if len(everywhere) == 1:
        return everywhere[0]
    if lines and _QUOTED_NAMES.fullmatch(lines[0]):
        return " "
    n_lines = max(2, 4000 // max(map(len, lines), default=1))  # detection is slow on wide files
    text = "".join(lines[-n_lines:])  # the last ones, since the first may be a title
    present = [mark for mark in _SEPARATORS if mark in text]
    if len(present) < 2:
        return present[0] if present else ","
    import clevercsv

    dialect = clevercsv.Detector().detect(text, delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _rows(lines: Iterator[str], separator: str) -> Iterator[NumberedRow]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    last_good = 0
    try:
        for cells in reader:
            last_good = reader.line_num
            if "".join(cells).strip():
                yield last_good, cells
    except csv.Error as error:
        line = last_good + 1
        raise BadLine(line, f"Line {line:,} has a misplaced quote ({error}).") from None

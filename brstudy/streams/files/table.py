"""A file's cells before any meaning is given to them, and the limits on their number."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from brstudy.errors import UserError, unknown
from brstudy.schema import Array

MAX_BYTES = 4 * 2**30
MAX_COLUMNS = 5_000
MAX_CELLS = 200_000_000


@dataclass
class Table:
    names: list[str]
    columns: list[pd.Series]
    lines: Array  # where each row is in the file
    unit: str = "line"
    notes: list[str] = field(default_factory=list)
    declared_categorical: set[int] = field(default_factory=set)

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]:,}"

    def find(self, column: str | int, key: str) -> int:
        """By name, in any letter case, or by position from 0."""
        if (index := find_name(self.names, str(column))) is not None:
            return index
        if not isinstance(column, int):
            raise unknown(f"column for {key}", column, self.names)
        if not -len(self.names) <= column < len(self.names):
            raise UserError(f"{key}={column}, but the columns are 0 to {len(self.names) - 1}.")
        return column % len(self.names)


def name_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_name(names: Sequence[str], wanted: str) -> int | None:
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if name_key(name) == name_key(wanted)]
    if len(found) > 1:
        raise UserError(f"Several columns are named '{wanted}'. Rename all but one.")
    return found[0] if found else None


def check_size(n_rows: int, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise UserError(f"It has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    if n_rows * n_columns > MAX_CELLS:
        raise UserError(f"It has more than {MAX_CELLS:,} cells, which is the limit.")

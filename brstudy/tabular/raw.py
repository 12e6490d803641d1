"""A file's cells before any meaning is given to them, and the limits on their number."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa

from brstudy.errors import UserError, unknown
from brstudy.tabular.cells import Cells
from brstudy.tabular.values import BadCell, Decimal

MAX_COLUMNS = 5_000
MAX_CELLS = 200_000_000
Key = str | int  # a column's name or position


class EmptyFile(UserError):
    def __init__(self) -> None:
        super().__init__("It is empty.")


@dataclass
class RawTable:
    names: list[str]
    columns: list[pa.ChunkedArray]
    place: Callable[[int], str]  # where a row is, such as "line 12"; it may read the file again
    notes: list[str] = field(default_factory=list)
    # What the format itself says:
    default_target: int | None = None
    categorical: set[int] = field(default_factory=set)
    typed: bool = False  # text is meant as text, even if it looks like a number
    sparse_keys: bool = False  # a record may leave out a key
    decimal: Decimal | None = None  # shown by the columns that are already numbers
    dots_may_group: bool = False  # a dot may separate thousands, as in 1.234
    has_header: bool = True
    like_headers: set[int] = field(default_factory=set)  # rows that may name units, not data
    # For each file that went into the table:
    ends: list[int] = field(default_factory=list)  # the number of the row after its last
    is_cut_off: Callable[[int], bool] = lambda row: False  # whether a last row lacks its line end

    def __post_init__(self) -> None:
        self.ends = self.ends or [len(self)]

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def find(self, column: Key, setting: str) -> int:
        """Return the index of a column, given its name in any letter case or its position."""
        index = find_name(self.names, str(column))
        if index is not None:
            return index
        if not isinstance(column, int):
            raise unknown(f"column for {setting}", column, self.names)
        if not -len(self.names) <= column < len(self.names):
            raise UserError(f"{setting}={column}, but the columns are 0 to {len(self.names) - 1}.")
        return column % len(self.names)

    @contextmanager
    def locating(self, cells: Cells, fix: str = "") -> Iterator[None]:
        """Turn a `BadCell` into a `UserError` that names the cell's line and column."""
        try:
            yield
        except BadCell as error:
            row = cells.first_row(error.value)
            if row in self.like_headers:
                fix = "That looks like a further header row, such as one of units. Remove it."
            place = self.place(row)
            raise UserError(f"In {place}, column '{cells.name}', {error} {fix}".strip()) from None


def row_number(row: int) -> str:
    return f"row {row + 1:,}"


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

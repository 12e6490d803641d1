"""Recognises headers that are not one row with a name for each column."""

from itertools import pairwise

from brstudy.errors import UserError
from brstudy.tabular.ids import is_named_like_an_id
from brstudy.tabular.values import NUMBER_GAPS, looks_numeric

_MAX_LEVELS = 4  # rows of names
_ENOUGH = 20  # rows, or columns, that show where the numbers are


def lacks_first_name(header: list[str], body: list[list[str]]) -> bool:
    """Tell whether the header lacks the name of the row numbers, as R writes it.

    A header that is one name short is refused otherwise, since any name could be the missing one.
    """
    if not body or any(len(cells) != len(header) + 1 for cells in body):
        return False
    if not any(cells[-1].strip() for cells in body):  # the rows only end with a separator
        return False
    if _are_row_numbers([cells[0] for cells in body]):
        has_own_ids = len({cells[1] for cells in body}) == len(body)
        if has_own_ids or not is_named_like_an_id(header[0]):
            return True
    raise UserError(
        f"The header has {len(header)} names, but the rows have {len(header) + 1} fields. Add "
        "the missing name to the header: at its start, if the first field names the row."
    )


def index_header(rows: list[list[str]]) -> tuple[list[str], int] | None:
    """Recognise the header that pandas writes for columns of several levels.

    That is a row for each level, and then one that holds only the name of the index. Return the
    names of the columns and the header's number of rows, or None for any other header.
    """
    width = len(rows[0])
    n_levels = 0
    while n_levels < min(len(rows), _MAX_LEVELS) and all(rows[n_levels][1:]):
        n_levels += 1
    body = rows[n_levels + 1 :]
    if n_levels < 2 or not body or any(len(cells) != width for cells in rows[: n_levels + 1]):
        return None
    index_name, *rest = rows[n_levels]
    if any(rest) or not index_name or _has_digit(index_name):
        return None
    if not all(_has_digit(cells[0]) for cells in body):  # then it may be a row of gaps
        return None
    if not all(_is_like_a_header(cells, body) for cells in rows[:n_levels]):
        return None
    levels = [[cell.strip() for cell in cells[1:]] for cells in rows[:n_levels]]
    together = [" ".join(words) for words in zip(*levels, strict=True)]
    names = next((level for level in levels if len(set(level)) == len(level)), together)
    return [index_name.strip(), *names], n_levels + 1


def rows_like_headers(body: list[list[str]]) -> set[int]:
    """Return the first rows of the body that have only words where the other rows have numbers."""
    rows = set()
    for row, cells in enumerate(body[:_MAX_LEVELS]):
        if not _is_like_a_header(cells, body[row + 1 :]):
            break
        rows.add(row)
    return rows


def _is_like_a_header(cells: list[str], below: list[list[str]]) -> bool:
    has_words = False
    for i, cell in enumerate(cells[:_ENOUGH]):
        column = [row[i].strip() for row in below[:_ENOUGH] if i < len(row)]
        if sum(map(looks_numeric, column)) > len(column) / 2:
            if looks_numeric(cell.strip()):
                return False
            has_words = has_words or cell.strip().lower() not in NUMBER_GAPS
        elif cell.strip() and cell.strip() in column:  # such as a label
            return False
    return has_words


def _are_row_numbers(cells: list[str]) -> bool:
    """Tell whether the cells are row numbers, of which some may have been filtered out."""
    if not all(cell.isascii() and cell.isdigit() and len(cell) < 10 for cell in cells):
        return False
    numbers = [int(cell) for cell in cells]
    return all(a < b for a, b in pairwise(numbers)) and numbers[-1] <= 2 * len(numbers)


def _has_digit(text: str) -> bool:
    return any(character.isdigit() for character in text)

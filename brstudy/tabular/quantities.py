"""Decides whether a file's target is a quantity, and reads one."""

from collections import Counter

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import LARGEST_QUANTITY, Array
from brstudy.tabular.cells import Cells
from brstudy.tabular.columns import QuantityColumn
from brstudy.tabular.fitting import (
    ReadOptions,
    filled_counts,
    fit_number,
    shown_decimal,
    unit_of,
)
from brstudy.tabular.gap_codes import refuse_code_in_quantity
from brstudy.tabular.targets import most_classes
from brstudy.tabular.values import GAPS, NUMBER_GAPS, BadCell, Decimal, number_key

# More different numbers than this are a quantity, unless the user says that they are classes.
MAX_WHOLE_NUMBERS, MAX_OTHER_NUMBERS = 50, 20
_N_FIRST = 2000  # in most files, so many rows already show a quantity


def is_quantity(cells: Cells, reading: ReadOptions) -> bool:
    """Tell whether a target holds too many different numbers to be classes."""
    unit = unit_of(cells, reading)
    if unit is None:
        return False
    if unit:  # "12 GB" and "3A" may be names, unless they are many
        return len(filled_counts(cells, reading, GAPS)) > min(
            MAX_WHOLE_NUMBERS, most_classes(cells)
        )
    decimal = fit_number(cells, reading, shown_decimal(cells)).decimal
    first = filled_counts(cells.head(_N_FIRST), reading, NUMBER_GAPS)
    if _are_many(first, decimal, MAX_WHOLE_NUMBERS):
        return True
    counts = filled_counts(cells, reading, NUMBER_GAPS)
    return _are_many(counts, decimal, min(MAX_WHOLE_NUMBERS, counts.total() / 5))


def fit_quantity(cells: Cells, reading: ReadOptions) -> tuple[QuantityColumn, Array]:
    """Return the fitted column, and its labels in the order of the file."""
    unit = unit_of(cells, reading, fewest_with_unit=0)
    if unit is None and filled_counts(cells, reading, NUMBER_GAPS):
        raise UserError(
            f"dataset.task=regression predicts numbers, but the target '{cells.name}' holds text."
        )
    number = fit_number(cells, reading, shown_decimal(cells, unit or ""), unit or "")
    column = QuantityColumn(
        cells.name, number.gaps, number.decimal, unit=number.unit, kind="quantity"
    )
    labels = column.read_all(cells)
    if len(too_large := np.flatnonzero(np.abs(labels) > LARGEST_QUANTITY)):
        value = cells.array[too_large[0]].as_py()
        raise BadCell(value, f"lies beyond ±{LARGEST_QUANTITY:g}, the limit for a label")
    known = labels[~np.isnan(labels)]
    if len(known) == 0 or known.min() == known.max():
        found = f"only the value {known[0]:g}" if len(known) else "no labels"
        raise UserError(f"The target '{cells.name}' has {found}, so there is nothing to learn.")
    if reading.gaps is None:
        refuse_code_in_quantity(cells.name, known)
    return column, labels


def _are_many(counts: Counter[str], decimal: Decimal, most_whole: float) -> bool:
    keys = {number_key(word, decimal) for word in counts} - {None}
    are_whole = all(key and key.lstrip("-").isdigit() for key in keys)
    return len(keys) > max(most_whole if are_whole else 0, MAX_OTHER_NUMBERS)

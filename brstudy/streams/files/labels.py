"""Reads a table's target as classes or as a quantity, and gives the reader's tests its labels."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import NO_LABEL, Array
from brstudy.streams.files.roles import Roles
from brstudy.tabular.cells import Cells
from brstudy.tabular.columns import QuantityColumn, TargetColumn
from brstudy.tabular.fitting import ReadOptions, unit_of
from brstudy.tabular.quantities import fit_quantity, is_quantity
from brstudy.tabular.raw import RawTable
from brstudy.tabular.targets import fit_bands, fit_target
from brstudy.tabular.values import text_of

_N_BANDS = 4
_HANDFUL = 5  # more classes than this, if all are numbers, may be meant as a quantity
_NOT_A_NUMBER = "Correct it, or list it in dataset.gaps."


@dataclass
class Labels:
    """The target's column, and its labels in the order of the file.

    The tests of order and of copies take classes, which for a quantity are `bands` and `codes`.
    Both follow from ranks alone, so no test depends on the quantity's unit or offset.
    """

    column: TargetColumn | QuantityColumn
    values: Array
    notes: list[str] = field(default_factory=list)

    @property
    def is_quantity(self) -> bool:
        return isinstance(self.column, QuantityColumn)

    @cached_property
    def codes(self) -> Array:
        """Numbers from 0 that are equal just where the labels are, and in the same order."""
        if not self.is_quantity:
            return self.values
        is_known = ~np.isnan(self.values)
        codes = np.full(len(self.values), NO_LABEL)
        codes[is_known] = np.unique(self.values[is_known], return_inverse=True)[1]
        return codes

    @cached_property
    def bands(self) -> Array:
        """A few classes, which are equal where the labels are alike."""
        if not self.is_quantity:
            return self.values
        is_known = self.codes != NO_LABEL
        counts = np.bincount(self.codes[is_known])
        mid_ranks = np.cumsum(counts) - counts / 2  # so a very common value gets a band to itself
        band_of_code = (mid_ranks * _N_BANDS / counts.sum()).astype(np.int16)
        return np.where(is_known, band_of_code[self.codes], NO_LABEL)


def read_labels(
    table: RawTable, index: int, cells: Cells, roles: Roles, reading: ReadOptions
) -> Labels:
    """Fit and read the target, which is the table's column `index`."""
    is_listed = any(table.find(key, "dataset.categorical") == index for key in roles.categorical)
    if roles.task == "regression" and (roles.bands or is_listed):
        rival = "dataset.bands" if roles.bands else "dataset.categorical"
        raise UserError(
            f"dataset.task=regression predicts '{cells.name}' as a quantity, but {rival} makes "
            "classes of it. Keep one."
        )
    are_classes = is_listed or index in table.categorical or roles.task == "classification"
    is_open = not (roles.task or roles.bands or are_classes)
    with table.locating(cells):
        if roles.task == "regression" or (is_open and is_quantity(cells, reading)):
            return _quantity(table, index, cells, reading, is_open)
        if roles.bands:
            column = fit_bands(cells, reading, roles.bands)
        else:
            as_text = cells.holds_text and (is_listed or table.typed)
            column = fit_target(cells, reading, as_text)
        labels = Labels(column, column.read_all(cells) if column.classes else np.zeros(0, np.int16))
    _require_two_classes(column, labels.values)
    if not roles.bands:
        _refuse_cut_label(table, cells)
    if is_open and len(column.classes) > _HANDFUL and unit_of(cells, reading, 0) is not None:
        labels.notes.append(
            f"{cells.name} has few different numbers, so each is a class. To predict it as a "
            "quantity, set dataset.task=regression"
        )
    return labels


def _quantity(
    table: RawTable, index: int, cells: Cells, reading: ReadOptions, is_open: bool
) -> Labels:
    with table.locating(cells, _NOT_A_NUMBER):
        labels = Labels(*fit_quantity(cells, reading))
    if is_open:
        labels.notes.append(
            f"{cells.name} has many different numbers, so it is a quantity. For classes, cut it "
            "with dataset.bands, or set dataset.task=classification if each number is one"
        )
    # Any number may be the start of a longer one, and one wrong label does little harm.
    if index == len(table.names) - 1:
        labels.notes += [
            f"{table.place(row)} lacks its line break, so its label, {labels.values[row]:g}, may "
            "be cut off"
            for row in _last_rows(table)
            if not np.isnan(labels.values[row]) and table.is_cut_off(row)
        ]
    return labels


def _require_two_classes(column: TargetColumn, labels: Array) -> None:
    present = [column.classes[c] for c in np.unique(labels[labels != NO_LABEL])]
    if len(present) < 2:
        found = f"only the class '{present[0]}'" if present else "no labels"
        raise UserError(f"The target '{column.name}' has {found}. It needs two classes.")


def _refuse_cut_label(table: RawTable, cells: Cells) -> None:
    """Refuse a last label that may be the start of a longer one.

    A file that was copied while it was being written may end within its last label.
    """
    for row in _last_rows(table):
        label = text_of(cells.array[row].as_py())
        if not label or cells.text_counts[label] > 1:
            continue
        whole = [word for word in cells.text_counts if word != label and word.startswith(label)]
        if whole and table.is_cut_off(row):
            raise UserError(
                f"In {table.place(row)}, the last, the label '{label}' may be a cut-off "
                f"'{whole[0]}'. Remove the line, or end it with a line break if it is whole."
            )


def _last_rows(table: RawTable) -> list[int]:
    return sorted({end - 1 for end in table.ends if end})

"""Turns a table into samples: fits an encoder to it, and lets that read it."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from brstudy.errors import UserError
from brstudy.schema import GAP_CODE, NO_LABEL, Array
from brstudy.streams.files.label_times import read_label_times
from brstudy.streams.files.notes import describe, left_out_text, unmatched_gaps
from brstudy.streams.files.order import Order, Wish, found_order, named_order
from brstudy.streams.files.samples import Samples
from brstudy.tabular import fitting
from brstudy.tabular.cells import Cells
from brstudy.tabular.columns import CategoryColumn, NumberColumn, Target
from brstudy.tabular.encoder import Encoder
from brstudy.tabular.fitting import Reading
from brstudy.tabular.raw import Key, RawTable, find_name, name_key
from brstudy.tabular.targets import fit_bands, fit_target
from brstudy.tabular.values import Decimal, text_of

MAX_FEATURES = 5_000  # after one-hot encoding
_NOT_A_NUMBER = "Correct it, list it in dataset.gaps, or list the column in dataset.categorical."


@dataclass
class Roles:
    """What the user said of the columns."""

    target: Key
    time: Key | None = None
    label_time: Key | None = None
    order: Wish = None
    bands: list[float] = field(default_factory=list)
    drop: list[Key] = field(default_factory=list)
    categorical: list[Key] = field(default_factory=list)
    keep: list[Key] = field(default_factory=list)


class Interpretation:
    """Building one does the work, and leaves `samples` and `notes`."""

    def __init__(self, table: RawTable, roles: Roles, reading: Reading) -> None:
        self.table, self.roles = table, roles
        self.target_index = table.find(roles.target, "dataset.target")
        if len(table) == 0:
            raise UserError("It has no rows of data.")
        self.cells = [Cells(*column) for column in zip(table.names, table.columns, strict=True)]
        self.as_categories = self._find(roles.categorical, "dataset.categorical")
        self.kept = self.as_categories | self._find(roles.keep, "dataset.keep")
        self.left_out = self._unusable()
        self.reading, self.shown = self._with_files_style(reading)

        self.order, label_times = self._times()
        target, labels = self._target()
        numbers, categories = self._features()
        clock, rows = self.order.clock, self.order.rows
        encoder = Encoder(
            numbers=[column for column, _ in numbers],
            categories=[column for column, _ in categories],
            clock=clock.column if clock else None,
            target=target,
        )
        if encoder.schema.n_features > MAX_FEATURES:
            raise UserError(
                f"It gives {encoder.schema.n_features:,} features; the limit is {MAX_FEATURES:,}. "
                "Leave columns out with dataset.drop."
            )
        samples = Samples(
            encoder=encoder,
            numbers=[values for _, values in numbers],
            codes=[values for _, values in categories],
            times=clock.times[rows] if clock else None,
            labels=labels[rows],
            label_times=None if label_times is None else label_times[rows],
        )
        self.notes = [*table.notes, *describe(samples, self._left_out_by_name())]
        self.notes += unmatched_gaps(self.cells, self.reading)
        self.samples = samples.in_canonical_order()

    def _find(self, keys: list[Key], setting: str) -> set[int]:
        return {self.table.find(key, setting) for key in keys}

    def _unusable(self) -> dict[int, str]:
        """Why, by column."""
        dropped = self._find(self.roles.drop, "dataset.drop") - {self.target_index}
        reasons = dict.fromkeys(sorted(dropped), "dropped")
        for index, column in enumerate(self.table.columns):
            if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
                if index == self.target_index:
                    raise UserError(
                        f"The target '{self.table.names[index]}' holds no single values."
                    )
                reasons.setdefault(index, "not single values")
        return reasons

    def _candidates(self) -> dict[int, Cells]:
        spoken_for = {*self.left_out, self.target_index}
        return {i: cells for i, cells in enumerate(self.cells) if i not in spoken_for}

    def _left_out_by_name(self) -> dict[str, str]:
        return {self.table.names[index]: why for index, why in sorted(self.left_out.items())}

    def _with_files_style(self, reading: Reading) -> tuple[Reading, dict[int, Decimal | None]]:
        """And the decimal mark that each numeric column shows."""
        shown = {
            index: fitting.shown_decimal(cells)
            for index, cells in enumerate(self.cells)
            if index not in self.left_out and fitting.is_numeric(cells, reading)
        }
        sparse = self.cells if self.table.sparse_keys else []
        reading = replace(
            reading,
            files_decimal=fitting.common_decimal([self.table.decimal, *shown.values()]),
            dots_may_group=self.table.dots_may_group,
            optional={cells.name for cells in sparse if cells.array.null_count},
        )
        return reading, shown

    def _times(self) -> tuple[Order, Array | None]:
        table, roles, label_index = self.table, self.roles, None
        if roles.label_time is not None:
            label_index = table.find(roles.label_time, "dataset.label_time")
            self.left_out[label_index] = "when the label became known"
        if roles.time is None:
            free = {
                i: cells for i, cells in self._candidates().items() if i not in self.as_categories
            }
            order = found_order(table, free, self.reading, roles.order)
        else:
            index = table.find(roles.time, "dataset.time")
            order = named_order(table, index, self.cells[index], self.reading, roles.order)
        if order.clock and (roles.time is not None or order.clock.index not in self.kept):
            self.left_out[order.clock.index] = f"the time column, {order.describe()}"
        if label_index is None:
            return order, None
        return order, read_label_times(table, self.cells[label_index], order.clock, self.reading)

    def _target(self) -> tuple[Target, Array]:
        index, table = self.target_index, self.table
        cells, is_asked = self.cells[index], index in self.as_categories
        with table.locating(cells):
            if self.roles.bands:
                target = fit_bands(cells, self.reading, self.roles.bands)
            else:
                as_text = cells.holds_text and (is_asked or table.typed)
                are_classes = is_asked or index in table.categorical
                target = fit_target(cells, self.reading, as_text, are_classes)
            labels = target.read_all(cells) if target.classes else np.zeros(0, np.int16)
        present = [target.classes[c] for c in np.unique(labels[labels != NO_LABEL])]
        if len(present) < 2:
            found = f"only the class '{present[0]}'" if present else "no labels"
            raise UserError(f"The target '{cells.name}' has {found}. It needs two classes.")
        self._refuse_cut_label(cells)
        return target, labels

    def _refuse_cut_label(self, cells: Cells) -> None:
        """A file that was copied while it was being written may end within its last label."""
        for row in {end - 1 for end in self.table.ends if end}:
            label = text_of(cells.array[row].as_py())
            if not label or cells.text_counts[label] > 1 or self.roles.bands:
                continue
            whole = [word for word in cells.text_counts if word != label and word.startswith(label)]
            if whole and self.table.is_cut_off(row):
                raise UserError(
                    f"In {self.table.place(row)}, the last, the label '{label}' may be a cut-off "
                    f"'{whole[0]}'. Remove the line, or end it with a line break if it is whole."
                )

    def _features(
        self,
    ) -> tuple[list[tuple[NumberColumn, Array]], list[tuple[CategoryColumn, Array]]]:
        numbers, categories = [], []
        for index, cells in self._candidates().items():
            is_nominal = index in self.as_categories or index in self.table.categorical
            if index in self.shown and not is_nominal:
                numbers += self._number(index, cells)
            else:
                categories += self._category(index, cells)
        if not numbers and not categories:
            reasons = left_out_text(self._left_out_by_name())
            raise UserError(f"No column is left to learn from. {reasons}")
        keys = [name_key(name) for name in self.table.names]
        if len(set(keys)) < len(keys):  # a saved model finds its columns by name
            for column, _ in (*numbers, *categories):
                find_name(self.table.names, column.name)
        return numbers, categories

    def _number(self, index: int, cells: Cells) -> list[tuple[NumberColumn, Array]]:
        """Empty if the column is left out."""
        with self.table.locating(cells):
            column = fitting.fit_number(cells, self.reading, self.shown[index])
        with self.table.locating(cells, _NOT_A_NUMBER):
            values = column.read_all(cells)[self.order.rows]
        lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
        if np.isnan(lowest):
            self.left_out[index] = "empty"
        elif lowest == highest:
            self.left_out[index] = "constant"
        elif index not in self.kept and fitting.is_row_number(cells.name, values):
            self.left_out[index] = "a row number or timestamp"
        return [] if index in self.left_out else [(column, values)]

    def _category(self, index: int, cells: Cells) -> list[tuple[CategoryColumn, Array]]:
        """Empty if the column is left out."""
        if index not in self.kept and fitting.is_dated(cells, self.reading):
            self.left_out[index] = "a timestamp"
        elif index not in self.kept and fitting.is_id(cells):
            self.left_out[index] = f"an id or free text, with {cells.n_distinct:,} different values"
        if index in self.left_out:
            return []
        with self.table.locating(cells):
            column = fitting.fit_category(cells, self.reading)
            codes = column.read_all(cells)[self.order.rows]
        if (codes == GAP_CODE).all():
            self.left_out[index] = "empty"
        elif (codes == codes[0]).all():
            self.left_out[index] = "constant"
        return [] if index in self.left_out else [(column, codes)]

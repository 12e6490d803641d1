"""Turns a table into samples: fits an encoder to it, and lets that read it."""

from dataclasses import replace

import numpy as np

from brstudy.errors import UserError
from brstudy.schema import NO_LABEL, Array
from brstudy.streams.files.candidates import CandidateColumns, Candidates, FeatureColumns
from brstudy.streams.files.clocks import FileClock, named_clock
from brstudy.streams.files.entities import entity_numbers, find_entity, other_ids
from brstudy.streams.files.groups import Groups, find_groups, periods_in_words, refuse_sorted_labels
from brstudy.streams.files.label_times import read_label_times
from brstudy.streams.files.labels import Labels, read_labels
from brstudy.streams.files.notes import (
    describe,
    entity_note,
    left_out_text,
    likely_gaps,
    repeats_notes,
    seasons_note,
    shared_times_note,
    unmatched_gaps,
)
from brstudy.streams.files.order import Order, found_order, named_order
from brstudy.streams.files.period_order import named_count
from brstudy.streams.files.repeats import NO_TWIN, Repeats, find_repeats, with_partial_copies
from brstudy.streams.files.roles import Roles, refuse_conflicts
from brstudy.streams.files.samples import Samples
from brstudy.streams.files.seasons import supported_seasons
from brstudy.streams.files.sequences import changes
from brstudy.streams.files.stray_times import refuse_stray_times
from brstudy.support.words import listed
from brstudy.tabular.cells import Cells
from brstudy.tabular.columns import QuantityColumn, TargetColumn
from brstudy.tabular.encoder import Encoder
from brstudy.tabular.fitting import ReadOptions
from brstudy.tabular.ids import are_whole, is_counter
from brstudy.tabular.raw import RawTable
from brstudy.tabular.values import text_of

MAX_FEATURES = 5_000  # after one-hot encoding
_LONGEST_CYCLE = 1440  # a counter with a wider range is a row number, and describes no row


class _BareCounts(UserError):
    """A table has no features, and its classes could as well be a quantity."""


def interpret(table: RawTable, roles: Roles, reading: ReadOptions) -> tuple[Samples, list[str]]:
    """Return the table's samples, and the notes that tell the user how it was understood."""
    try:
        return _interpreted(table, roles, reading)
    except _BareCounts:
        samples, notes = _interpreted(table, replace(roles, task="regression"), reading)
        name = samples.encoder.target.name
        return samples, [
            *notes,
            f"{name} is read as a quantity, since classes would need a feature",
        ]


def _interpreted(table: RawTable, roles: Roles, reading: ReadOptions) -> tuple[Samples, list[str]]:
    found = _Interpretation(table, roles, reading)
    is_copy = found.repeats.is_copy
    if roles.repeats != "drop" or not is_copy.any():
        return found.samples(), found.notes()

    # What a column is may depend on the copies: an id that comes twice looks like a category.
    in_stream_order = np.arange(len(table))[found.order.rows]
    originals = np.sort(in_stream_order[found.rows_to_keep()])
    found = _Interpretation(_with_rows(table, originals), roles, reading)
    return found.samples(), [*found.notes(), f"copies of earlier rows, dropped: {is_copy.sum():,}"]


def _with_rows(table: RawTable, rows: Array) -> RawTable:
    return replace(
        table,
        columns=[column.take(rows) for column in table.columns],
        place=lambda row: table.place(int(rows[row])),
        ends=np.searchsorted(rows, table.ends).tolist(),
        is_cut_off=lambda row: False,
    )


class _Interpretation:
    """One reading of a table: its target, order, features and copies.

    The constructor does all the work.
    """

    def __init__(self, table: RawTable, roles: Roles, reading: ReadOptions) -> None:
        self.table = table
        self.roles = roles
        target_index = table.find(roles.target, "dataset.target")
        if len(table) == 0:
            raise UserError("It has no rows of data.")
        self.candidates = Candidates(table, roles, reading, target_index)
        self.reading = self.candidates.reading
        _refuse_repeated_header(table, self.candidates.cells[target_index])
        self.labels = labels = read_labels(
            table, target_index, self.candidates.cells[target_index], roles, self.reading
        )
        label_cells = self._label_time_cells()
        self.entity_reason: str | None = None  # unless the user has named the entity
        refuse_conflicts(roles, table)
        self.candidates.make_categories(self._named_entity())

        groups = None
        if roles.time:
            self.order = named_order(self._named_clock(), table.ends, roles.order)
        else:
            self.order, groups = self._found_order(self.candidates.columns(labels))
        clock = self.order.clock
        rows = self.order.rows
        if clock:
            self._leave_out(clock)
            if labels.is_quantity and roles.order != "time" and not self.order.is_file_order:
                refuse_stray_times(clock, table)
        label_times = None
        if label_cells is not None:
            label_times = read_label_times(table, label_cells, clock, self.reading)[rows]

        times = clock.times[rows] if clock else None
        entity = self._entity(labels, groups.numbers if groups else times)
        features = self.candidates.features(rows)
        # A quantity's own past is enough to learn from.
        if not (features.numbers or features.categories or features.texts or labels.is_quantity):
            error = _BareCounts if labels.may_be_quantity else UserError
            raise error(
                f"No column is left to learn from. {left_out_text(self.candidates.reasons)}"
            )
        if labels.is_quantity and times is not None and not features.numbers:
            self.repeats = _repeated_readings(features, times, labels.codes[rows])
        else:
            try_parts = not (clock or groups)
            self.repeats = _repeats(features, times, labels.codes[rows], try_parts)
        self.time_name = clock.title if clock else ""
        shared = clock.clock.names if clock and clock.clock.is_count else None
        if groups and not self.repeats.is_copy.any():  # a row and its copies look like a group
            shared, times = groups
            self.time_name = listed(shared) or "file"
        is_undecided = roles.repeats is None and self.repeats.is_copy.any()
        ties_are_ordered = roles.order == "file"
        entities = _entities(features, entity)
        encoder = _encoder(features, clock, labels.column, ties_are_ordered)
        if times is not None and not ties_are_ordered and not changes(times).all():
            encoder = replace(encoder, groups=shared)
        if entities is not None:
            names = [column.name for column in encoder.categories if column.name in entity]
            encoder = replace(encoder, entity=names, n_entities=int(entities.max()) + 1)
        if times is not None and encoder.schema.has_clock:
            seasons = supported_seasons(times, entities, labels.is_quantity)
            encoder = replace(encoder, seasons=seasons)
        self._samples = Samples(
            encoder=encoder,
            numbers=[values for _, values in features.numbers],
            codes=[values for _, values in features.categories],
            terms=[terms for _, terms in features.texts],
            entities=entities,
            times=times,
            labels=labels.values[rows],
            label_times=label_times,
            ties_are_ordered=ties_are_ordered,
            twins=self.repeats.twins if is_undecided else None,
        )

    def samples(self) -> Samples:
        return self._samples.in_canonical_order()

    def rows_to_keep(self) -> Array:
        if self.order.clock:
            return np.flatnonzero(~self.repeats.is_copy)
        return self.repeats.one_of_each(self.labels.bands[self.order.rows])

    def notes(self) -> list[str]:
        return [
            *self.table.notes,
            *describe(self._samples, self.candidates.reasons),
            *self.labels.notes,
            *self._count_note(),
            *entity_note(self._samples, self.entity_reason),
            *seasons_note(self._samples),
            *shared_times_note(self._samples, self.time_name),
            *repeats_notes(self.repeats),
            *likely_gaps(self._samples, self.reading),
            *unmatched_gaps(self.candidates.cells, self.reading),
        ]

    def _count_note(self) -> list[str]:
        """Say that a quantity's count was taken for the time, since it may be a duration."""
        clock = self.order.clock
        if self.roles.time or not (clock and clock.clock.is_count and self.labels.is_quantity):
            return []
        return [
            f"{clock.title} is taken for the rows' time, {self.order.describe()}. If it only "
            "describes them, as a loan's term does, shuffle the file"
        ]

    def _named_entity(self) -> list[int]:
        return [self.table.find(key, "dataset.entity") for key in self.roles.entity or []]

    def _entity(self, labels: Labels, times: Array | None) -> list[str]:
        """Return the names of the entity's columns, which become categories if they were found."""
        entity = self._named_entity()
        if not entity and (self.roles.entity is not None or times is None):
            return []
        columns = self.candidates.columns(labels)
        if not entity and times is not None:
            rows = np.arange(len(self.table))[self.order.rows]
            entity, self.entity_reason = find_entity(columns, rows, times) or ([], None)
        self.candidates.make_categories([*entity, *other_ids(columns, entity)])
        return [self.table.names[index] for index in entity]

    def _label_time_cells(self) -> Cells | None:
        if self.roles.label_time is None:
            return None
        index = self.table.find(self.roles.label_time, "dataset.label_time")
        self.candidates.left_out[index] = "when the label became known"
        return self.candidates.cells[index]

    def _named_clock(self) -> FileClock:
        indices = [self.table.find(key, "dataset.time") for key in self.roles.time]
        if self.candidates.target in indices:
            raise UserError("dataset.time names the target. Name the column of the rows' times.")
        named = {index: self.candidates.cells[index] for index in indices}
        clock = named_clock(self.table, named, self.reading)
        if self.labels.is_quantity and clock.clock.is_count:
            return named_count(clock, self.candidates.columns(self.labels), self.roles.order)
        return clock

    def _found_order(self, columns: CandidateColumns) -> tuple[Order, Groups | None]:
        """Find the order of the rows and, without a clock, the groups that share a time."""
        order = found_order(columns, self.roles)
        if self.roles.order == "file":
            return order, None
        if order.clock:
            groups = periods_in_words(order.clock, columns) if columns.labels.is_quantity else None
            return (Order(), groups) if groups else (order, None)
        refuse_sorted_labels(columns)
        return order, find_groups(columns)

    def _leave_out(self, clock: FileClock) -> None:
        """Leave the clock's columns out of the features, unless the user keeps them.

        A month or an hour also describes its row, so it stays unless `dataset.time` names it.
        """
        cyclic = {part.name for part in clock.clock.parts if part.role != "year"}
        if clock.starts_again:
            cyclic.add(clock.title)
        indices = [i for i in clock.numbers if i not in self.candidates.kept]
        if not self.roles.time:
            indices = [i for i in indices if self.table.names[i] not in cyclic]
        for index in indices:
            others = [self.table.names[i] for i in clock.numbers if i != index]
            role = f"the time column with {listed(others)}" if others else "the time column"
            self.candidates.left_out[index] = f"{role}, {self.order.describe()}"


def _refuse_repeated_header(table: RawTable, target: Cells) -> None:
    """Refuse a header among the data, as where files were joined with `cat`."""
    if not (target.holds_text and target.name in target.text_counts):
        return
    row = target.first_row(target.name)
    cells = [
        text_of(column[row].as_py()) for column in table.columns if column.type == target.array.type
    ]
    if len(cells) > 1 and set(cells) <= {"", *table.names}:
        raise UserError(
            f"The header comes again in {table.place(row)}. Remove such lines, or give the folder "
            "of the files that were joined as dataset.path."
        )


def _encoder(
    features: FeatureColumns,
    clock: FileClock | None,
    target: TargetColumn | QuantityColumn,
    ties_are_ordered: bool,
) -> Encoder:
    encoder = Encoder(
        numbers=[column for column, _ in features.numbers],
        categories=[column for column, _ in features.categories],
        clock=replace(clock.clock, simultaneous=not ties_are_ordered) if clock else None,
        target=target,
        texts=[column for column, _ in features.texts],
    )
    if encoder.schema.n_features > MAX_FEATURES:
        raise UserError(
            f"It gives {encoder.schema.n_features:,} features; the limit is {MAX_FEATURES:,}. "
            "Leave columns out with dataset.drop."
        )
    return encoder


def _entities(features: FeatureColumns, names: list[str]) -> Array | None:
    """Number each row's entity, or return None if none of its columns varies."""
    codes = [codes for column, codes in features.categories if column.name in names]
    return entity_numbers(codes) if codes else None


def _repeats(
    features: FeatureColumns, times: Array | None, labels: Array, try_parts: bool
) -> Repeats:
    """Find the labelled rows that are copies of earlier ones.

    Row numbers are ignored: one that starts again with each export does not make a row a new one.
    """
    numbers = [values for _, values in features.numbers if not _is_row_counter(values)]
    codes = [*(codes for _, codes in features.categories), *features.text_codes]
    found = find_repeats([*numbers, *codes], times, labels)
    if try_parts:
        found = with_partial_copies(found, numbers, len(codes), labels)
    return _of_labelled_rows(found, labels)


def _repeated_readings(features: FeatureColumns, times: Array, labels: Array) -> Repeats:
    """Find the copies in a bare series, where only the quantity makes equal rows unlikely."""
    codes = [*(codes for _, codes in features.categories), *features.text_codes]
    return _of_labelled_rows(find_repeats([times, labels, *codes], None, labels), labels)


def _of_labelled_rows(found: Repeats, labels: Array) -> Repeats:
    return replace(found, twins=np.where(labels == NO_LABEL, NO_TWIN, found.twins))


def _is_row_counter(values: Array) -> bool:
    if not (are_whole(values) and is_counter(values)):
        return False
    return np.nanmax(values) - np.nanmin(values) > _LONGEST_CYCLE

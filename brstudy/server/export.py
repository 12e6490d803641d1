"""`brstudy export`: what a service saw, as a file for the next study."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from brstudy.saved_models.model import Model
from brstudy.saved_models.model_file import read_model
from brstudy.saved_models.table_files import free_name, require_new_table, write_table
from brstudy.schema import Array
from brstudy.server.checkpoints import stored_member
from brstudy.server.journal import JOURNAL_FORMAT, Journal
from brstudy.server.member import ASKED_AT
from brstudy.server.next_study import ExportNames, next_study
from brstudy.server.server_times import asked_and_told_at
from brstudy.server.state_folder import StateFolder
from brstudy.streams.files.served import SERVICE_COLUMNS, counted_on, label_times_among
from brstudy.support.words import counted
from brstudy.tabular.clock import Clock
from brstudy.tabular.columns import Column, NumberColumn, TargetColumn
from brstudy.tabular.encoder import cells_of
from brstudy.tabular.times import OFFSET
from brstudy.tabular.values import BadCell, text_of

_TIME = pa.timestamp("us")  # in UTC
_AT_ONCE = 50_000
_SEEN = """SELECT asks.id, row, labels.label, amount FROM asks
           LEFT JOIN labels ON labels.id = asks.id LEFT JOIN amounts ON amounts.id = asks.id
           ORDER BY asks.number"""


def export(folder: StateFolder, path: Path) -> None:
    """Write the journal's rows and labels to a file. This is safe while the server runs."""
    require_new_table(path)
    folder.require_service()
    with closing(Journal(folder.journal)) as journal:
        source = folder.source
        if journal.format < JOURNAL_FORMAT:
            model = read_model(folder.model)
        else:
            champion = journal.lineup().champion
            model = stored_member(folder, journal, champion).model
            source = Path(journal.entrants()[champion].source)
        journal.db.execute("BEGIN")  # so that all is read as it is now
        layout = _Layout(model, journal)
        write_table(path, layout.schema, layout.tables())
    n_labels = np.count_nonzero(~np.isnan(layout.told_at))
    print(f"{path}: {counted(len(layout.asked_at), 'row')}, {n_labels:,} with a label.")
    if n_labels:
        print(*next_study(model, source, path, layout.names, layout.has_amounts), sep="\n")


class _Layout:
    """The columns of an export: the id, the times, the champion's columns and the label.

    A row's other keys are left out, since the model never read them.
    """

    def __init__(self, model: Model, journal: Journal) -> None:
        self.journal = journal
        encoder = model.encoder
        self.asked_at, self.told_at = _moments(journal)
        self.known_at = self._label_times(encoder.clock) if encoder.clock else None
        own_times = encoder.clock_columns
        if self.known_at is None:  # a clock of this name is then the server's
            own_times = [column for column in own_times if column.name != ASKED_AT]
        self.columns: list[Column] = [*encoder.features, *own_times]
        self.has_amounts = _has_amounts(model, journal)

        taken = {column.name.casefold() for column in (*self.columns, encoder.target)}
        key, asked, told, known = (
            free_name(name, taken, "service_") for name in (*SERVICE_COLUMNS, "known_at")
        )
        self.names = ExportNames(key, asked, told, None if self.known_at is None else known)
        fields = [(key, pa.string()), (asked, _TIME), (told, _TIME)]
        if self.known_at is not None:
            fields.append((known, self.known_at.type))
        for column in self.columns:
            is_number = isinstance(column, NumberColumn)
            fields.append((column.name, pa.float64() if is_number else pa.string()))
        label_type = pa.array([0.0 if self.has_amounts else model.form.example_label]).type
        self.schema = pa.schema([*fields, (encoder.target.name, label_type)])

    def tables(self) -> Iterator[pa.Table]:
        for start, (keys, rows, labels, amounts) in self._parts():
            own = slice(start, start + len(rows))
            ids = [_valid(str(json.loads(key))) for key in keys]
            times = [_timestamps(self.asked_at[own]), _timestamps(self.told_at[own])]
            if self.known_at is not None:
                times.append(self.known_at[own])
            values = [
                [_value(column, cell) for cell in cells_of(rows, column.name)]
                for column in self.columns
            ]
            told = amounts if self.has_amounts else [each and json.loads(each) for each in labels]
            yield pa.table([ids, *times, *values, told], schema=self.schema)

    def _parts(self) -> Iterator[tuple[int, tuple[Any, ...]]]:
        seen = self.journal.db.execute(_SEEN)
        start = 0
        while part := list(islice(seen, _AT_ONCE)):
            keys, rows, labels, amounts = zip(*part, strict=True)
            yield start, (keys, [json.loads(row) for row in rows], labels, amounts)
            start += len(part)

    def _label_times(self, clock: Clock) -> pa.Array | None:
        """Return when the labels came on the rows' own clock, or None if it gives no order."""
        lenient = replace(clock, required=False)
        times: list[float] = []
        for _, (_, rows, _, _) in self._parts():
            cells = zip(*(cells_of(rows, name) for name in clock.names), strict=True)
            times += (lenient.read(dict(zip(clock.names, row, strict=True)).get) for row in cells)
        if np.isnan(times).all():
            return None
        if clock.is_count and (counted_on(np.array(times)) > times).any():
            return None
        known = label_times_among(np.array(times), self.asked_at, self.told_at)
        known[np.isinf(known)] = np.nan
        if clock.is_count:
            return pa.array(known, from_pandas=True)
        has_offsets = any(form.zone == OFFSET for each in clock.times for form in each.forms)
        microseconds = np.round(known * 1e6)
        microseconds += microseconds / 1e6 < known  # never before the row's own time
        return _timestamps(microseconds).cast(pa.timestamp("us", "UTC" if has_offsets else None))


def _moments(journal: Journal) -> tuple[Array, Array]:
    """Return when each row was asked and told, in microseconds. NaN stands for never."""
    asked_at, by_label = asked_and_told_at(journal)
    query = "SELECT tells.number FROM asks LEFT JOIN tells USING (id) ORDER BY asks.number"
    numbers = np.array([number or 0 for (number,) in journal.db.execute(query)], np.int64)
    told_at = np.full(len(numbers), np.nan)
    told_at[numbers > 0] = by_label[numbers[numbers > 0] - journal.start().n_tells - 1]
    return asked_at.astype(float), told_at


def _has_amounts(model: Model, journal: Journal) -> bool:
    """Tell whether the classes are bands, and every label was told as the number itself."""
    target = model.encoder.target
    query = "SELECT 1 FROM tells LEFT JOIN amounts USING (id) WHERE amount IS NULL LIMIT 1"
    has_bands = isinstance(target, TargetColumn) and bool(target.bands)
    return has_bands and journal.db.execute(query).fetchone() is None


def _timestamps(microseconds: Array) -> pa.Array:
    return pa.array(microseconds, from_pandas=True).cast(pa.int64()).cast(_TIME)


def _value(column: Column, cell: Any) -> float | str | None:
    try:
        if isinstance(column, NumberColumn):
            number = column.read(cell)
            return number if number == number else None  # NaN is a gap
        return None if cell in column.declared_gaps else _valid(text_of(cell)) or None
    except BadCell:  # an earlier champion did not read this column
        return None


def _valid(text: str) -> str:
    """Replace lone surrogates, which JSON can hold and a file cannot."""
    return text.encode(errors="replace").decode()

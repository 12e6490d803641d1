"""`brstudy export`: what a service saw, as a file for the next study."""

import json
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from brstudy.errors import UserError
from brstudy.saved_models.model import Model
from brstudy.saved_models.model_file import read_model
from brstudy.server.durable import ASKED_AT
from brstudy.server.journal import Ask, Journal, Tell
from brstudy.server.service_forms import service_form
from brstudy.server.state_folder import StateFolder
from brstudy.support.command_line import setting
from brstudy.support.files import replacing
from brstudy.support.words import counted, is_formula
from brstudy.tabular.columns import Column, NumberColumn
from brstudy.tabular.encoder import cells_of
from brstudy.tabular.values import looks_numeric, text_of

_WRITERS = {".parquet": pyarrow.parquet.ParquetWriter, ".csv": pyarrow.csv.CSVWriter}
_TIME = pa.timestamp("us")  # in UTC
_AT_ONCE = 50_000


def export(folder: StateFolder, path: Path) -> None:
    """Write the journal's rows and labels to a file. This is safe while the server runs."""
    if path.suffix not in _WRITERS:
        raise UserError(f"{path} must end in .parquet or .csv.")
    if path.exists():
        raise UserError(f"{path} exists. Name a new file.")
    if not folder.journal.exists():
        raise UserError(f"No service has run in {folder.root}.")
    layout = _Layout(read_model(folder.model))
    n_rows = 0
    n_labels = 0
    with (
        closing(Journal(folder.journal)) as journal,
        replacing(path) as unfinished,
        _WRITERS[path.suffix](str(unfinished), layout.schema) as writer,
    ):
        for table in layout.tables(journal):
            if path.suffix == ".csv":
                _refuse_formulas(table)
            writer.write_table(table)
            n_rows += len(table)
            n_labels += len(table) - table[layout.told_at].null_count
    print(f"{path}: {counted(n_rows, 'row')}, {n_labels:,} with a label. To choose anew:\n")
    print("python -m brstudy +study=choose", *layout.settings(path))


class _Layout:
    """The columns of an export: the id, both times, the model's columns and the label.

    A row's other keys are left out, since the model never read them.
    """

    def __init__(self, model: Model) -> None:
        self.encoder = encoder = model.encoder
        self.form = service_form(model.pipeline.schema.target)
        self.label = encoder.target.name
        self.own_times = [column for column in encoder.clock_columns if column.name != ASKED_AT]
        self.columns: list[Column] = [*encoder.features, *self.own_times]
        taken = {column.name.casefold() for column in (*self.columns, encoder.target)}
        self.id = _free_name("id", taken)
        self.asked_at = _free_name(ASKED_AT, taken)
        self.told_at = _free_name("told_at", taken)
        own = [
            (column.name, pa.float64() if isinstance(column, NumberColumn) else pa.string())
            for column in self.columns
        ]
        label = (self.label, pa.array([model.form.example_label]).type)
        times = [(self.asked_at, _TIME), (self.told_at, _TIME)]
        self.schema = pa.schema([(self.id, pa.string()), *times, *own, label])

    def tables(self, journal: Journal) -> Iterator[pa.Table]:
        seen = journal.seen()
        while part := list(islice(seen, _AT_ONCE)):
            yield self._table(part)

    def settings(self, path: Path) -> list[str]:
        settings: dict[str, str | list[str]] = {
            "path": str(path),
            "target": self.label,
            "time": self.asked_at,
            "label_time": self.told_at,
            "drop": [self.id, *(column.name for column in self.own_times)],
        }
        if names := [column.name for column in self.encoder.categories]:
            settings["categorical"] = names
        if names := [column.name for column in self.encoder.texts]:
            settings["text"] = names
        if self.encoder.entity:
            settings["entity"] = self.encoder.entity
        words = [setting(f"dataset.{key}", value) for key, value in settings.items()]
        return ["dataset=file", *words, *self.form.export_settings()]

    def _table(self, part: list[tuple[Ask, Tell | None]]) -> pa.Table:
        rows = [json.loads(ask.row) for ask, _ in part]
        ids = [_valid(str(json.loads(ask.id))) for ask, _ in part]
        asked_at = [ask.time for ask, _ in part]
        told_at = [tell and tell.time for _, tell in part]
        values = [
            [_value(column, cell) for cell in cells_of(rows, column.name)]
            for column in self.columns
        ]
        labels = [tell and json.loads(tell.label) for _, tell in part]
        return pa.table([ids, asked_at, told_at, *values, labels], schema=self.schema)


def _value(column: Column, cell: Any) -> float | str | None:
    if isinstance(column, NumberColumn):
        number = column.read(cell)
        return number if number == number else None  # NaN is a gap
    if cell in column.declared_gaps:
        return None
    return _valid(text_of(cell)) or None


def _valid(text: str) -> str:
    """Replace lone surrogates, which JSON can hold and a file cannot."""
    return text.encode(errors="replace").decode()


def _free_name(name: str, taken: set[str]) -> str:
    return _free_name(f"service_{name}", taken) if name in taken else name


def _refuse_formulas(table: pa.Table) -> None:
    """Refuse texts that a spreadsheet would run. Escaping would change what a model learns."""
    texts = list(table.column_names)
    for column in table.columns:
        if pa.types.is_string(column.type):
            texts += column.drop_null().unique().to_pylist()
    for text in texts:
        if is_formula(text) and len(text) > 1 and not looks_numeric(text):
            raise UserError(
                f"A spreadsheet would run '{text[:60]}' as a formula. Export to .parquet instead."
            )

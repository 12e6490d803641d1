"""`brstudy predict`: a saved model's answers for a file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from brstudy.errors import Diverged, UserError, unknown
from brstudy.features.widening import LATEST, LONGEST
from brstudy.saved_models.model import Model
from brstudy.saved_models.model_file import read_model
from brstudy.saved_models.table_files import free_name, require_new_table, write_table
from brstudy.schema import BLOCK, MAX_TERMS, Array
from brstudy.streams.files.fitted import read_fitted
from brstudy.streams.files.formats import read_table
from brstudy.streams.files.notes import time_span
from brstudy.streams.files.samples import Samples
from brstudy.streams.files.sequences import changes
from brstudy.streams.files.sources import data_files, matching_paths
from brstudy.streams.files.stream import FileStream, layout_of
from brstudy.support.settings import checked
from brstudy.support.words import counted, some
from brstudy.tabular.encoder import Encoder
from brstudy.tabular.raw import RawTable, find_name, name_key
from brstudy.tabular.times import DateOrder

SETTINGS = ("encoding", "separator", "decimal", "date_order", "header", "member")  # of `dataset`
_CELLS_AT_ONCE = 2_000_000  # of the answers


def predict_file(folder: Path, source: str, target: Path, words: Sequence[str]) -> None:
    """Answer each row as if it were the next. `words` are settings of `dataset`."""
    require_new_table(target)
    settings = _settings(words)
    member = settings.pop("member", None)
    model = read_model(folder)
    encoder = _with_date_order(model.encoder, settings.pop("date_order", None))
    numbers = [column.name for column in model.encoder.numbers]
    layout = replace(layout_of(**settings), numbers=numbers)
    paths = matching_paths(source)
    try:
        with data_files(paths, member) as sources:
            table = read_table(sources, layout)
            if len(table) == 0:
                raise UserError("It has no rows of data.")
            samples = read_fitted(table, encoder, layout.decimal)
        kept = _kept_columns(table, model)
        parts = _answers(model, samples, kept)
        first = next(parts)
        write_table(target, first.schema, chain([first], parts))
    except UserError as error:
        raise UserError(f"{source}: {error}") from None
    except Diverged as error:
        raise UserError(f"The model has {error}.") from None
    rows = counted(len(table), "row") + time_span(samples)
    print(f"{target}: {rows}, with the columns {some(first.column_names)}.")
    if _may_lie_too_far_ahead(model, samples, table):
        print(
            "Each row was answered from the labels that the model knows now. For rows that lie "
            "further ahead than its study could try, the intervals may be too narrow."
        )


def _may_lie_too_far_ahead(model: Model, samples: Samples, table: RawTable) -> bool:
    quantity = model.pipeline.quantity
    if quantity is None:
        return False
    if samples.times is None:
        places = [find_name(table.names, name) for name in model.encoder.groups or []]
        return any(len(table.columns[at].unique()) > 1 for at in places if at is not None)
    if widening := quantity.widening:
        furthest = widening.running[LATEST] + widening.horizons[LONGEST]
        return bool((model.counted_on(samples.times) > furthest).any())
    return model.pipeline.reads_clock and bool(changes(samples.times).any())  # an earlier release's


def _settings(words: Sequence[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for word in words:
        key, _, value = word.partition("=")
        if key.removeprefix("dataset.") not in SETTINGS:
            raise unknown("setting", key, [f"dataset.{name}" for name in SETTINGS])
        name = key.removeprefix("dataset.")
        settings[name] = (
            {"true": True, "false": False}.get(value, value) if name == "header" else value
        )
    return checked(FileStream, settings)


def _with_date_order(encoder: Encoder, order: DateOrder | None) -> Encoder:
    if not (order and encoder.clock):
        return encoder
    times = [replace(column, order=order) for column in encoder.clock.times]
    return replace(encoder, clock=replace(encoder.clock, times=times))


def _kept_columns(table: RawTable, model: Model) -> dict[str, pa.ChunkedArray]:
    """Return the columns that tell which row it is: its entity, its time, and all but features."""
    encoder = model.encoder
    features = {name_key(column.name) for column in encoder.features}
    times = encoder.clock.names if encoder.clock else encoder.groups or []
    features -= set(map(name_key, [*encoder.entity, *times]))
    kept: dict[str, pa.ChunkedArray] = {}
    for name, column in zip(table.names, table.columns, strict=True):
        if name_key(name) not in features and not pa.types.is_nested(column.type):
            kept[free_name(name, set(map(str.casefold, kept)), "_")] = column
    return kept


def _answers(
    model: Model, samples: Samples, kept: dict[str, pa.ChunkedArray]
) -> Iterator[pa.Table]:
    taken = set(map(str.casefold, kept))
    names = [free_name(name, taken, "model_") for name in ("prediction", *model.form.file_columns)]
    output_type = model.pipeline.schema.target.output_type
    widest = max(len(names), model.pipeline.schema.n_features + MAX_TERMS * len(samples.terms))
    step = max(_CELLS_AT_ONCE // widest, BLOCK)
    rule = model.pipeline.spare_rule()
    for start in range(0, len(samples.labels), step):
        rows = slice(start, start + step)
        predicted = model.predict_encoded(samples.batch(rows).rows, rule)
        outputs: Array = predicted.outputs.T[: len(names) - 1].astype(output_type, order="C")
        columns = [column[rows] for column in kept.values()]
        yield pa.table([*columns, model.form.labels(predicted.labels), *outputs], [*kept, *names])

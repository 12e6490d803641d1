"""Reads Parquet and Arrow's own files, and brings their many types down to a few."""

import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from brstudy.errors import UserError
from brstudy.streams.files.joining import no_single_values
from brstudy.streams.files.sources import Source
from brstudy.streams.files.unpacking import check_bytes
from brstudy.tabular.raw import RawTable, check_size, row_number

_KEPT = (
    pa.types.is_boolean,
    pa.types.is_integer,
    pa.types.is_float64,
    pa.types.is_string,
    pa.types.is_date,
    pa.types.is_timestamp,
    pa.types.is_duration,
)
_AS_TEXT = (pa.types.is_large_string, pa.types.is_string_view, pa.types.is_time, pa.types.is_null)


def read_parquet(source: Source) -> RawTable:
    import pyarrow.parquet as pq

    try:
        # In nanoseconds, Spark's dates such as 9999-12-31 would wrap around.
        with pq.ParquetFile(source.path, coerce_int96_timestamp_unit="us") as file:
            about = file.metadata
            check_size(about.num_rows, len(file.schema_arrow))
            groups = map(about.row_group, range(about.num_row_groups))
            check_bytes(sum(group.total_byte_size for group in groups))
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"It is not a Parquet file: {error}") from None
    return _raw_table(table)


def read_arrow(source: Source) -> RawTable:
    """Read Feather, which is Arrow's file format, or Arrow's stream format."""
    batches = []
    n_rows = n_bytes = 0
    with source.open() as file:
        is_file_format = file.read(6) == b"ARROW1"
        file.seek(0)
        try:
            if is_file_format:
                reader = pa.ipc.open_file(file)
                unread = map(reader.get_batch, range(reader.num_record_batches))
            else:
                reader = pa.ipc.open_stream(file)
                unread = reader
            for batch in unread:
                batches.append(batch)
                n_rows += len(batch)
                n_bytes += batch.nbytes
                check_size(n_rows, batch.num_columns)
                check_bytes(n_bytes)
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"It is not an Arrow or Feather 2 file: {error}") from None
    return _raw_table(pa.Table.from_batches(batches, reader.schema))


def _raw_table(table: pa.Table) -> RawTable:
    columns = []
    for field, column in zip(table.schema, table.columns, strict=True):
        try:
            columns.append(_plain(column, _period_of(field)))
        except (pa.ArrowException, ValueError) as error:
            raise UserError(f"Its column '{field.name}' cannot be read: {error}") from None
    categorical = {i for i, kind in enumerate(table.schema.types) if pa.types.is_dictionary(kind)}
    return RawTable(table.column_names, columns, row_number, categorical=categorical, typed=True)


def _plain(column: pa.ChunkedArray, period: str | None = None) -> pa.ChunkedArray:
    """Convert a column to one of the few types that the later steps read."""
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        stored = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        return _uuid_texts(stored) if kind == pa.uuid() else _plain(stored, period)
    if period:
        return _period_starts(column, period)
    if pa.types.is_dictionary(kind):
        return _decoded(column)
    if pa.types.is_run_end_encoded(kind):
        return _plain(pc.run_end_decode(column))
    if any(test(kind) for test in _KEPT):
        return column
    if any(test(kind) for test in _AS_TEXT):
        return column.cast(pa.string())
    if pa.types.is_float16(kind):
        return column.cast(pa.float64())
    if pa.types.is_decimal(kind) and kind.scale == 0 and kind.precision <= 18:
        return column.cast(pa.string()).cast(pa.int64())  # a long code stays exact
    if pa.types.is_float32(kind) or pa.types.is_decimal(kind):
        return column.cast(pa.string()).cast(pa.float64())  # 0.1, not 0.10000000149
    return no_single_values(len(column))


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace a dictionary column's indices by its values.

    The values are made plain first, since Arrow's `take` does not support every type.
    """
    chunks = []
    for chunk in column.chunks:
        chunks += _plain(pa.chunked_array([chunk.dictionary])).take(chunk.indices).chunks
    return pa.chunked_array(chunks) if chunks else pa.chunked_array([], pa.string())


def _uuid_texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = [value and str(uuid.UUID(bytes=value)) for value in column.to_pylist()]
    return pa.chunked_array([texts], pa.string())


def _period_of(field: pa.Field) -> str | None:
    """Return the frequency of a column of pandas periods, or None for any other column.

    Arrow knows the type only once pandas has read or written such a file.
    """
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return field.type.freq
    about = field.metadata or {}
    if about.get(b"ARROW:extension:name") == b"pandas.period":
        return json.loads(about[b"ARROW:extension:metadata"])["freq"]
    return None


def _period_starts(ordinals: pa.ChunkedArray, period: str) -> pa.ChunkedArray:
    not_a_time = np.iinfo(np.int64).min
    periods = pd.PeriodIndex.from_ordinals(ordinals.fill_null(not_a_time).to_numpy(), freq=period)
    return pa.chunked_array([pa.array(periods.to_timestamp())])

"""A DataFrame as a stream. It is read as its Parquet file would be."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from brstudy.errors import UserError
from brstudy.streams.files.stream import FileStream
from brstudy.support.plain_values import plain
from brstudy.support.settings import checked
from brstudy.tabular.raw import Key, check_size
from brstudy.tabular.values import text_of


class TableStream(FileStream):
    """A table that is given as Parquet bytes. Notes and messages call it by its `title`."""

    def __init__(self, parquet: bytes, title: str, settings: dict[str, Any]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.parquet")
            path.write_bytes(parquet)
            try:
                super().__init__(str(path), **settings)
            except UserError as error:
                raise UserError(str(error).replace(path.name, title, 1)) from None
        self.file_name = title


class FrameStream(TableStream):
    """A DataFrame's stream, which keeps what a study needs to read the same table from a file."""

    def __init__(self, parquet: bytes, settings: dict[str, Any]) -> None:
        super().__init__(parquet, "The frame", settings)
        self.parquet = parquet
        self.settings = settings


def from_frame(frame: pd.DataFrame, target: Key | None = None, **settings: Any) -> FrameStream:
    """Return a stream of a DataFrame's rows, for the `datasets` of `run_study`.

    Pass it as in `run_study("+study=choose", datasets={"mine": stream})`. Later changes to the
    frame do not reach the stream.

    Parameters
    ----------
    frame
        The table, with a row per sample. Its index counts as a column, unless it consists of whole
        numbers and has no name.
    target
        The name of the column that holds the labels, or its position from 0.
    settings
        Any further settings of `dataset=file`, such as `time="date"` or `drop=["note"]`.

    Examples
    --------
    >>> frame = pd.DataFrame({"level": [3.5, 0.2, 2.9, 0.4], "state": ["hi", "lo", "hi", "lo"]})
    >>> from_frame(frame, target="state").n_samples
    4
    """
    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"from_frame takes a pandas DataFrame, not a {type(frame).__name__}.")
    if "path" in settings:
        raise UserError("from_frame takes no path.")
    settings = checked(FileStream, plain({"target": target, **settings}))
    return FrameStream(parquet_of(frame), settings)


def parquet_of(frame: pd.DataFrame) -> bytes:
    check_size(*frame.shape)
    columns = [(str(name), column) for name, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        only_counts = name is None and pd.api.types.is_integer_dtype(values)
        if not only_counts and (name is None or name not in frame.columns):
            title = f"level_{level}" if frame.index.nlevels > 1 else "index"
            columns.append((title if name is None else str(name), values.to_series()))
    table = pa.table([_arrow(column) for _, column in columns], [name for name, _ in columns])
    file = pa.BufferOutputStream()
    pq.write_table(table, file)
    return file.getvalue().to_pybytes()


def _arrow(column: pd.Series) -> pa.Array:
    """Convert a column to Arrow. Values of mixed types become text, as they would in a CSV file."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, pd.CategoricalDtype):  # Parquet keeps only categories of text
        return _arrow(column.astype(object).map(text_of, na_action="ignore")).dictionary_encode()
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(column.map(str, na_action="ignore"), pa.string(), from_pandas=True)

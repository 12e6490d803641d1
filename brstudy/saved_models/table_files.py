"""Writes a new table for the user, as Parquet or CSV."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from brstudy.errors import UserError
from brstudy.support.files import replacing
from brstudy.support.words import FORMULA_STARTS, is_formula
from brstudy.tabular.values import looks_numeric

_WRITERS = {".parquet": pyarrow.parquet.ParquetWriter, ".csv": pyarrow.csv.CSVWriter}


def require_new_table(path: Path) -> None:
    if path.suffix not in _WRITERS:
        raise UserError(f"{path} must end in .parquet or .csv.")
    if path.exists():
        raise UserError(f"{path} exists. Name a new file.")


def write_table(path: Path, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    """Write the parts one after another. The file appears whole, or not at all."""
    with replacing(path) as unfinished, _WRITERS[path.suffix](str(unfinished), schema) as writer:
        for part in parts:
            if path.suffix == ".csv":
                _refuse_formulas(part)
            writer.write_table(part)


def free_name(name: str, taken: set[str], prefix: str) -> str:
    """Put the prefix before a name while that is among the `taken`, in lower case."""
    while name.casefold() in taken:
        name = prefix + name
    return name


def _refuse_formulas(table: pa.Table) -> None:
    """Refuse texts that a spreadsheet would run. Escaping would change what a model learns."""
    texts = list(table.column_names)
    for column in table.columns:
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            starts = pc.utf8_slice_codeunits(column, 0, 1)
            texts += column.filter(pc.is_in(starts, pa.array(FORMULA_STARTS))).unique().to_pylist()
    for text in texts:
        if is_formula(text) and len(text) > 1 and not looks_numeric(text):
            raise UserError(
                f"A spreadsheet would run '{text[:60]}' as a formula. Write .parquet instead."
            )

"""`dataset=file`: a user's table as a stream, in file order."""

import codecs
import copy
import hashlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Len

from brstudy.errors import UserError
from brstudy.schema import Array, Schema
from brstudy.streams.base import BLOCK, Stream
from brstudy.streams.files.columns import Reading
from brstudy.streams.files.delimited import Layout
from brstudy.streams.files.encoding import expand, n_features
from brstudy.streams.files.formats import is_arff, read_table
from brstudy.streams.files.interpret import Key, Roles, Samples, interpret
from brstudy.support.fingerprint import digest


class FileStream(Stream):
    """Holds one number per cell; categories become indicators a block at a time."""

    recorded = True

    def __init__(
        self,
        path: str | None = None,
        target: Key | None = None,
        time: Key | None = None,
        drop: list[Key] | None = None,
        categorical: list[Key] | None = None,
        keep: list[Key] | None = None,
        gaps: list[str | int | float] | None = None,
        header: bool | None = None,
        separator: Literal["comma", "semicolon", "tab", "space"]
        | Annotated[str, Len(1, 1)]
        | None = None,
        decimal: Literal["point", "comma"] | None = None,
        merge_spellings: bool | None = None,
        encoding: str = "utf-8-sig",
    ) -> None:
        if not path:
            raise UserError("dataset=file needs dataset.path.")
        file = Path(path).expanduser().absolute()
        if not file.is_file():
            raise UserError(f"There is no file {file}.")
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise UserError(f"dataset.encoding={encoding} is not a known encoding.") from None
        marks: dict[Any, Any] = {
            "comma": ",",
            "point": ".",
            "semicolon": ";",
            "tab": "\t",
            "space": " ",
        }
        reading = Reading(marks.get(decimal), gaps and [str(gap) for gap in gaps], merge_spellings)  # type: ignore[arg-type]
        try:
            table = read_table(
                file, encoding, Layout(marks.get(separator, separator), header, target)
            )
            if target is None and not is_arff(file):
                raise UserError(f"Name dataset.target. The columns are: {', '.join(table.names)}.")
            roles = Roles(
                -1 if target is None else target, time, drop or [], categorical or [], keep or []
            )
            self.samples = _in_canonical_order(interpret(table, roles, reading))
        except UserError as error:
            raise UserError(f"{file.name}: {error}") from None
        self.file_name, self.n_samples = file.name, len(self.samples.labels)

    @property
    def schema(self) -> Schema:
        vocabulary = self.samples.vocabulary
        return Schema(n_features(vocabulary["columns"]), len(vocabulary["classes"]))

    @cached_property
    def content(self) -> str:
        hashes = hashlib.sha256(np.ascontiguousarray(self.samples.values).data)
        hashes.update(self.samples.labels.data)
        return digest(hashes.hexdigest(), self.samples.vocabulary)

    def blocks(self, seed: int) -> Iterator[tuple[Array, Array]]:
        values, labels, columns = (
            self.samples.values,
            self.samples.labels,
            self.vocabulary()["columns"],
        )
        for start in range(0, self.n_samples, BLOCK):
            rows = slice(start, start + BLOCK)
            yield expand(values[rows], columns), labels[rows].astype(np.int64)

    def head(self, n_samples: int) -> "FileStream":
        if n_samples >= self.n_samples:
            return self
        head = copy.copy(self)
        vars(head).pop("content", None)
        head.n_samples, head.samples = n_samples, _restricted(self.samples, n_samples)
        return head

    def notes(self) -> list[str]:
        return [f"{self.file_name}:", *(f"  {line}" for line in self.samples.notes)]

    def vocabulary(self) -> dict[str, Any]:
        return self.samples.vocabulary


def _in_canonical_order(samples: Samples) -> Samples:
    """Sort the columns by their cells, so that neither their order nor their names matter.

    Two columns are equal until the row that orders them, so this reveals nothing ahead.
    """
    columns = samples.vocabulary["columns"]
    sizes = [len(column.get("categories", [])) for column in columns]
    order = np.lexsort([*samples.values[:BLOCK][::-1], sizes])
    vocabulary = samples.vocabulary | {"columns": [columns[i] for i in order]}
    return Samples(samples.values.take(order, axis=1), samples.labels, vocabulary, samples.notes)


def _restricted(samples: Samples, n: int) -> Samples:
    """The first `n` samples, knowing only the classes and categories that occur in them."""
    values, columns = samples.values[:n].copy(), []
    for cells, column in zip(values.T, samples.vocabulary["columns"], strict=True):
        if "categories" in column:
            known = cells >= 0
            present, cells[known] = np.unique(cells[known].astype(int), return_inverse=True)
            column = column | {"categories": [column["categories"][i] for i in present] or [""]}
        columns.append(column)
    present, labels = np.unique(samples.labels[:n], return_inverse=True)
    classes = [samples.vocabulary["classes"][i] for i in present]
    classes += [None] * (len(classes) < 2)
    vocabulary = samples.vocabulary | {"columns": columns, "classes": classes}
    return _in_canonical_order(Samples(values, labels.astype(np.uint16), vocabulary))

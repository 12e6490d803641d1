"""`dataset=file`: a user's table as a stream."""

import codecs
import copy
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from annotated_types import Len

from brstudy.errors import UserError
from brstudy.schema import BLOCK, NO_LABEL, Array, Schema
from brstudy.streams.base import Batch, Giveaway, Stream, Timeline
from brstudy.streams.files.formats import read_table
from brstudy.streams.files.giveaways import find_giveaways
from brstudy.streams.files.header import Layout
from brstudy.streams.files.interpret import Interpretation, Roles
from brstudy.streams.files.samples import Samples
from brstudy.streams.files.sources import data_files, matching_paths
from brstudy.tabular.encoder import Encoder
from brstudy.tabular.fitting import Reading
from brstudy.tabular.raw import Key
from brstudy.tabular.times import DateOrder
from brstudy.tabular.values import Decimal, text_of

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " "}
_DECIMALS: dict[str | None, Decimal] = {"point": ".", "comma": ","}
Separator = Literal["comma", "semicolon", "tab", "space"] | Annotated[str, Len(1, 1)]


class FileStream(Stream):
    """A table in one file or several. The manual's page on files explains the settings."""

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
        separator: Separator | None = None,
        decimal: Literal["point", "comma"] | None = None,
        merge_spellings: bool | None = None,
        encoding: str = "utf-8-sig",
        label_time: Key | None = None,
        order: Literal["time", "file"] | None = None,
        date_order: DateOrder | None = None,
        bands: Annotated[list[float], Len(1, 999)] | None = None,
        member: str | None = None,
    ) -> None:
        if not path:
            raise UserError("dataset=file needs dataset.path.")
        paths, self.file_name = matching_paths(path), Path(path).expanduser().absolute().name
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise UserError(f"dataset.encoding={encoding} is not a known encoding.") from None
        gap_words = None if gaps is None else [text_of(gap) for gap in gaps]
        reading = Reading(_DECIMALS.get(decimal), gap_words, merge_spellings, date_order)
        named = [key for key in (target, time, label_time) if key is not None]
        try:
            with data_files(paths, member) as sources:
                layout = Layout(
                    encoding=encoding,
                    separator=separator and _SEPARATORS.get(separator, separator),
                    header=header,
                    decimal=reading.decimal,
                    sheet=member if [each.path for each in sources] == paths else None,
                    target=target,
                    as_written=named + (categorical or []),
                )
                table = read_table(sources, layout)
                target = table.default_target if target is None else target
                if target is None:
                    raise UserError(
                        f"Name dataset.target. The columns are: {', '.join(table.names)}."
                    )
                lists = (bands or [], drop or [], categorical or [], keep or [])
                found = Interpretation(
                    table, Roles(target, time, label_time, order, *lists), reading
                )
        except UserError as error:
            raise UserError(f"{self.file_name}: {error}") from None
        self._notes = found.notes
        if isinstance(found.samples.encoder.target.classes[0], str):  # the last word is no better
            self.positive_class = None
        self._take(found.samples)

    @property
    def schema(self) -> Schema:
        return self.samples.encoder.schema

    @property
    def n_classes_present(self) -> int:
        return len(np.unique(self.samples.labels[self.samples.labels != NO_LABEL]))

    @cached_property
    def content(self) -> str:
        return self.samples.content()

    def batches(self, seed: int) -> Iterator[Batch]:
        for start in range(0, len(self.samples.labels), BLOCK):
            yield self.samples.batch(slice(start, start + BLOCK))

    def blocks(self, seed: int) -> Iterator[tuple[Array, Array]]:
        for batch in self.batches(seed):
            labelled = batch.labels != NO_LABEL
            yield batch.rows.features[labelled], batch.labels[labelled]

    def timeline(self) -> Timeline | None:
        samples = self.samples
        if samples.times is None:
            return None
        labelled = samples.labels != NO_LABEL
        label_times = None if samples.label_times is None else samples.label_times[labelled]
        return Timeline(
            np.fmax.accumulate(np.nan_to_num(samples.times, nan=-np.inf))[labelled], label_times
        )

    def head(self, n_samples: int) -> "FileStream":
        if n_samples >= self.n_samples:
            return self
        last_row = np.flatnonzero(self.samples.labels != NO_LABEL)[n_samples - 1]
        return self._with(self.samples.head(last_row + 1))

    def knowing(self, known: Array) -> "FileStream":
        rows = self.samples.labels != NO_LABEL
        rows[rows] = known
        return self._with(self.samples.knowing(rows))

    def notes(self) -> list[str]:
        return [f"{self.file_name}:", *(f"  {line}" for line in self._notes)]

    def giveaways(self) -> list[Giveaway]:
        return find_giveaways(self.samples)

    def encoder(self) -> Encoder:
        return self.samples.encoder

    def _take(self, samples: Samples) -> None:
        self.samples, self.n_samples = samples, int(np.count_nonzero(samples.labels != NO_LABEL))

    def _with(self, samples: Samples) -> "FileStream":
        other = copy.copy(self)
        vars(other).pop("content", None)
        other._take(samples)
        return other

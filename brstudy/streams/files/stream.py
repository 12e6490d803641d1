"""`dataset=file`: a user's table as a stream."""

import codecs
import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Len

from brstudy.errors import UserError
from brstudy.schema import BLOCK, Array, Schema
from brstudy.streams.base import Batch, Copies, DriftPoints, Leak, Stream, Timeline
from brstudy.streams.files.formats import read_table
from brstudy.streams.files.header import FileLayout
from brstudy.streams.files.interpret import interpret
from brstudy.streams.files.leaks import find_leaks
from brstudy.streams.files.quantity_leaks import find_quantity_leaks
from brstudy.streams.files.repeats import NO_TWIN
from brstudy.streams.files.roles import Roles, TaskSetting
from brstudy.streams.files.samples import Samples
from brstudy.streams.files.served import with_served
from brstudy.streams.files.sources import data_files, matching_paths
from brstudy.support.fingerprint import digest
from brstudy.support.words import some
from brstudy.tabular.columns import Label, QuantityColumn, TargetColumn
from brstudy.tabular.encoder import Encoder
from brstudy.tabular.fitting import ReadOptions
from brstudy.tabular.raw import Key
from brstudy.tabular.times import DateOrder
from brstudy.tabular.values import Decimal, text_of

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " "}
_DECIMALS: dict[str | None, Decimal] = {"point": ".", "comma": ","}
Separator = Literal["comma", "semicolon", "tab", "space"] | Annotated[str, Len(1, 1)]


class FileStream(Stream):
    """A table in one file or several. The manual's page on files explains the settings."""

    recorded = True
    is_users_table = True

    def __init__(
        self,
        path: str | None = None,
        target: Key | None = None,
        time: Key | Annotated[list[Key], Len(1, 8)] | None = None,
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
        repeats: Literal["drop", "keep"] | None = None,
        positive: Label | None = None,
        drift_points: DriftPoints = None,
        entity: Key | Annotated[list[Key], Len(0, 8)] | None = None,
        text: Key | Annotated[list[Key], Len(0, 32)] | None = None,
        task: TaskSetting = None,
        served: list[str] | str | None = None,
    ) -> None:
        if not path:
            raise UserError("dataset=file needs dataset.path.")
        paths = matching_paths(path)
        self.file_name = Path(path).expanduser().absolute().name
        layout = layout_of(encoding, separator, header, decimal)
        gap_words = None if gaps is None else [text_of(gap) for gap in gaps]
        reading = ReadOptions(layout.decimal, gap_words, merge_spellings, date_order)
        time_keys = _as_keys(time)
        named = [key for key in (target, *time_keys, label_time) if key is not None]
        try:
            with data_files(paths, member) as sources:
                as_written = named + (categorical or []) + _as_keys(entity) + _as_keys(text)
                table = read_table(sources, replace(layout, target=target, as_written=as_written))
                self._column_names = table.names
                target = table.default_target if target is None else target
                if target is None:
                    raise UserError(
                        f"Name dataset.target. The columns are: {', '.join(table.names)}."
                    )
                roles = Roles(
                    target=target,
                    time=time_keys,
                    label_time=label_time,
                    order=order,
                    repeats=repeats,
                    task=task,
                    bands=bands or [],
                    drop=drop or [],
                    categorical=categorical or [],
                    keep=keep or [],
                    entity=None if entity is None else _as_keys(entity),
                    text=_as_keys(text),
                )
                samples, self._notes = interpret(table, roles, reading)
            if served:
                exports = [served] if isinstance(served, str) else served
                samples, notes = with_served(samples, exports, repeats)
                self._notes += notes
            self._positive = _positive_label(samples, positive)
        except UserError as error:
            raise UserError(f"{self.file_name}: {error}") from None
        if self._positive is not None:
            self._notes.append(f"the positive class: {self._positive}")
        self._set_samples(samples)
        self.state_drifts(drift_points)

    @property
    def schema(self) -> Schema:
        return self.samples.encoder.schema

    @property
    def has_varied_labels(self) -> bool:
        return len(np.unique(self.samples.labels[self.samples.is_labelled])) > 1

    @cached_property
    def content(self) -> str:
        return digest(self.samples.content(), self.positive_class, list(self.feature_positions()))

    def batches(self, seed: int) -> Iterator[Batch]:
        for start in range(0, len(self.samples.labels), BLOCK):
            yield self.samples.batch(slice(start, start + BLOCK))

    def blocks(self, seed: int) -> Iterator[tuple[Array, Array]]:
        target = self.schema.target
        for batch in self.batches(seed):
            labelled = target.is_known(batch.labels)
            yield batch.rows.features[labelled], batch.labels[labelled]

    def timeline(self) -> Timeline | None:
        return self.samples.timeline()

    def entities(self) -> Array | None:
        samples = self.samples
        return None if samples.entities is None else samples.entities[samples.is_labelled]

    def served_ids(self) -> Array | None:
        return self.samples.ids

    def head(self, n_samples: int) -> "FileStream":
        if n_samples >= self.n_samples:
            return self
        last_row = np.flatnonzero(self.samples.is_labelled)[n_samples - 1]
        return self._with_samples(self.samples.head(last_row + 1))

    def with_known_labels(self, known: Array) -> "FileStream":
        known_rows = np.zeros(len(self.samples.labels), bool)
        known_rows[self.samples.is_labelled] = known
        return self._with_samples(self.samples.with_known_labels(known_rows))

    def notes(self) -> list[str]:
        return [f"{self.file_name}:", *(f"  {line}" for line in self._notes)]

    def leaks(self) -> list[Leak]:
        samples = self.samples
        encoder = samples.encoder
        numbers = dict(zip((c.name for c in encoder.numbers), samples.numbers, strict=True))
        codes = dict(zip((c.name for c in encoder.categories), samples.codes, strict=True))
        texts = dict(zip((c.name for c in encoder.texts), samples.terms, strict=True))
        if self.schema.is_quantity:
            return find_quantity_leaks(numbers, codes, samples.entities, samples.labels)
        return find_leaks(numbers, codes, texts, samples.entities, samples.labels)

    def copies(self) -> Copies | None:
        twins = self.samples.twins
        if twins is None:
            return None
        labels = self.samples.labels
        if self.schema.is_quantity:
            labels = np.zeros(len(labels), np.int64)
        labelled = self.samples.is_labelled
        rows = np.flatnonzero(twins != NO_TWIN)
        sample_of = np.cumsum(labelled) - 1
        class_sizes = np.bincount(labels[labelled])
        return Copies(sample_of[rows], sample_of[twins[rows]], labels[rows], class_sizes)

    def feature_positions(self) -> dict[str, int]:
        encoder = self.samples.encoder
        # Each feature is listed with its column's name, and then its own.
        features = [(column.name, column.name) for column in encoder.numbers]
        for column in encoder.categories:
            values = column.vocabulary.names[: column.n_indicators]
            features += [(column.name, f"{column.name}={value}") for value in values]
        places = {name: place for place, name in enumerate(self._column_names)}
        order = sorted(range(len(features)), key=lambda i: places.get(features[i][0], len(places)))
        positions: dict[str, int] = {}
        for i in order:
            name = features[i][1]
            if name in positions:
                name = f"{name} ({i})"
            positions[name] = i
        return positions

    def encoder(self) -> Encoder:
        return self.samples.encoder

    def _set_samples(self, samples: Samples) -> None:
        self.samples = samples
        self.n_samples = int(np.count_nonzero(samples.is_labelled))
        target = samples.encoder.target
        classes = target.classes if isinstance(target, TargetColumn) else []
        has_positive = len(classes) == 2 and self._positive in classes
        self.positive_class = classes.index(self._positive) if has_positive else 1

    def _with_samples(self, samples: Samples) -> "FileStream":
        other = copy.copy(self)
        vars(other).pop("content", None)  # the cached hash is that of the old samples
        other._set_samples(samples)
        return other


def layout_of(
    encoding: str = "utf-8-sig",
    separator: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
) -> FileLayout:
    """Return what these settings of `dataset` say of how a file is written."""
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise UserError(f"dataset.encoding={encoding} is not a known encoding.") from None
    separator = separator and _SEPARATORS.get(separator, separator)
    return FileLayout(encoding, separator, header, _DECIMALS.get(decimal))


def _as_keys(setting: Key | list[Key] | None) -> list[Key]:
    if setting is None:
        return []
    return setting if isinstance(setting, list) else [setting]


def _positive_label(samples: Samples, asked: Label | None) -> Any:
    """Return the label of the positive class, or None unless there are just two classes.

    It is the one that the user asked for, or else the greater number, or the rarer word. It is
    fixed on the whole file, so that tuning and scoring are about the same class.
    """
    target = samples.encoder.target
    if isinstance(target, QuantityColumn):
        if asked is not None:
            raise UserError(
                f"dataset.positive is for two classes, but '{target.name}' is a quantity. Leave "
                "it out, or cut the quantity in two with dataset.bands."
            )
        return None
    if len(target.classes) != 2:
        if asked is not None:
            raise UserError(
                f"dataset.positive is for two classes, but '{target.name}' has "
                f"{len(target.classes)}. With more, each class is scored against the rest."
            )
        return None
    if asked is not None:
        position = target.vocabulary.find(asked)
        if position is None:
            raise UserError(
                f"dataset.positive={asked} is none of the classes: {some(target.classes)}."
            )
        return target.classes[position]
    first, second = target.classes
    is_rarer = np.count_nonzero(samples.labels == 0) < np.count_nonzero(samples.labels == 1)
    return first if isinstance(first, str) and is_rarer else second

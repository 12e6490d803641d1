"""A file's rows as its encoder read them: one number per cell."""

import hashlib
from dataclasses import asdict, dataclass, replace

import numpy as np

from brstudy.schema import BLOCK, NO_LABEL, Array
from brstudy.streams.base import Batch, Timeline
from brstudy.support.fingerprint import digest
from brstudy.tabular.columns import QuantityColumn
from brstudy.tabular.encoder import Encoder
from brstudy.tabular.terms import Terms

_FEW_ROWS = 16  # so many first rows tell most columns apart


@dataclass(frozen=True)
class Samples:
    encoder: Encoder
    numbers: list[Array]  # one per column of the encoder
    codes: list[Array]
    terms: list[Terms]
    entities: Array | None  # each row's entity as a number, if the table has one
    times: Array | None
    labels: Array
    label_times: Array | None
    ties_are_ordered: bool = False  # rows that share a time came one after another
    twins: Array | None = None  # as in `Repeats`, unless the user has said what to do with copies
    ids: Array | None = None  # each row's in a service, or None; only if some rows were served

    @property
    def is_labelled(self) -> Array:
        """A mask of the rows that have a label."""
        return self.encoder.schema.target.is_known(self.labels)

    def timeline(self) -> Timeline | None:
        if self.times is None:
            return None
        labelled = self.is_labelled
        times = np.fmax.accumulate(np.nan_to_num(self.times, nan=-np.inf))[labelled]
        label_times = None if self.label_times is None else self.label_times[labelled]
        simultaneous = not self.ties_are_ordered and bool(np.any(times[1:] == times[:-1]))
        return Timeline(times, label_times, simultaneous)

    def batch(self, rows: slice) -> Batch:
        labels: Array = self.labels[rows].astype(self.encoder.schema.target.label_type)
        numbers = _side_by_side(self.numbers, rows, len(labels), np.float64)
        codes = _side_by_side(self.codes, rows, len(labels), np.int64)
        times = np.full(len(labels), np.nan) if self.times is None else np.array(self.times[rows])
        label_times = None if self.label_times is None else np.array(self.label_times[rows])
        no_terms = np.zeros((len(labels), 0), np.uint32)
        terms = np.hstack([no_terms, *(each.padded(rows) for each in self.terms)])
        return Batch(self.encoder.assemble(numbers, codes, times, terms), labels, label_times)

    def content(self) -> str:
        hashes = hashlib.sha256()
        terms = [array for each in self.terms for array in each]
        for array in (
            *self.numbers,
            *self.codes,
            *terms,
            self.times,
            self.labels,
            self.label_times,
        ):
            hashes.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest(hashes.hexdigest(), asdict(self.encoder))

    def in_canonical_order(self) -> "Samples":
        """Sort the columns by their cells, so that neither their order nor their names matter.

        Two columns are equal until the row that orders them, so this reveals nothing ahead.
        """
        encoder = self.encoder
        numbers = _by_cells(self.numbers, [0] * len(self.numbers))
        codes = _by_cells(self.codes, [column.n_indicators for column in encoder.categories])
        texts = sorted(range(len(self.terms)), key=lambda i: self.terms[i].hashes[:BLOCK].tolist())
        encoder = replace(
            encoder,
            numbers=[encoder.numbers[i] for i in numbers],
            categories=[encoder.categories[i] for i in codes],
            texts=[encoder.texts[i] for i in texts],
        )
        return replace(
            self,
            encoder=encoder,
            numbers=[self.numbers[i] for i in numbers],
            codes=[self.codes[i] for i in codes],
            terms=[self.terms[i] for i in texts],
        )

    def head(self, n_rows: int) -> "Samples":
        """Return the first rows, with an encoder that knows only their categories and classes."""
        categories, codes = [], []
        for column, cells in zip(self.encoder.categories, self.codes, strict=True):
            cells = cells[:n_rows].copy()
            listed = (cells >= 1) & (cells <= len(column.vocabulary.names))
            present, places = np.unique(cells[listed] - 1, return_inverse=True)
            cells[listed] = places + 1
            categories.append(replace(column, vocabulary=column.vocabulary.only(present.tolist())))
            codes.append(cells)
        entities = None if self.entities is None else self.entities[:n_rows]
        n_entities = 0 if entities is None else int(entities.max()) + 1
        head = replace(
            self,
            encoder=replace(self.encoder, categories=categories, n_entities=n_entities),
            numbers=[cells[:n_rows] for cells in self.numbers],
            codes=codes,
            terms=[each.head(n_rows) for each in self.terms],
            entities=entities,
            times=None if self.times is None else self.times[:n_rows],
            labels=self.labels[:n_rows],
            label_times=None if self.label_times is None else self.label_times[:n_rows],
            twins=None if self.twins is None else self.twins[:n_rows],
            ids=None if self.ids is None else self.ids[:n_rows],
        )
        return head.in_canonical_order().with_known_labels(head.is_labelled)

    def with_known_labels(self, known: Array) -> "Samples":
        """Return the samples with only the classes of the `known` rows.

        The label of every other labelled row is replaced by the first class, or for a quantity by
        the first known label.
        """
        if isinstance(self.encoder.target, QuantityColumn):
            first = self.labels[known][0] if known.any() else 0.0
            return replace(self, labels=np.where(self.is_labelled & ~known, first, self.labels))
        present, places = np.unique(self.labels[known], return_inverse=True)
        labels = np.where(self.is_labelled, 0, NO_LABEL).astype(self.labels.dtype)
        labels[known] = places
        target = self.encoder.target.only(present.tolist())
        return replace(self, encoder=replace(self.encoder, target=target), labels=labels)


def _side_by_side(columns: list[Array], rows: slice, n_rows: int, dtype: type) -> Array:
    block: Array = np.empty((len(columns), n_rows), dtype)
    for out, cells in zip(block, columns, strict=True):
        out[:] = cells[rows]
    return np.ascontiguousarray(block.T)


def _by_cells(columns: list[Array], sizes: list[int]) -> list[int]:
    """Return the order of the columns: by their `sizes`, and then by their cells, row by row."""
    if not columns:
        return []
    for n_rows in (_FEW_ROWS, BLOCK):
        first_rows = np.array([cells[:n_rows] for cells in columns]).T
        order = np.lexsort([*first_rows[::-1], sizes])
        steps = np.diff(first_rows[:, order], axis=1)
        if (np.abs(steps) > 0).any(axis=0).all():  # later rows could not change the order
            break
    return order.tolist()

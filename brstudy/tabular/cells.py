"""The raw cells of one column of a file.

Text is parsed once for each distinct value, and `codes` then maps the results to the rows.
"""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from brstudy.schema import Array
from brstudy.tabular.values import Decimal, text_of

SAMPLE = 1000  # the number of cells that decide a column's kind


class Cells:
    def __init__(self, name: str, array: pa.ChunkedArray) -> None:
        self.name = name
        self.array = array
        self.holds_numbers = pa.types.is_floating(array.type) or pa.types.is_integer(array.type)
        self.holds_text = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)

    def __len__(self) -> int:
        return len(self.array)

    def numbers(self) -> Array:
        """Return each row's number, or NaN for a null. The column must hold numbers."""
        return self.array.to_numpy().astype(np.float64, copy=False)

    def head(self, n_rows: int) -> "Cells":
        return Cells(self.name, self.array[:n_rows])

    def take(self, rows: Array) -> "Cells":
        return Cells(self.name, self.array.take(rows))

    @cached_property
    def distinct(self) -> list[Any]:
        return self._unique.to_pylist()

    @property
    def n_distinct(self) -> int:
        return len(self._unique)

    @cached_property
    def codes(self) -> Array:
        """The position of each row's value in `distinct`."""
        return np.concatenate([chunk.indices.to_numpy() for chunk in self._encoded.chunks])

    @cached_property
    def text_counts(self) -> Counter[str]:
        texts = [*map(text_of, self.distinct)]
        sizes = np.bincount(self.codes).tolist()
        counts = Counter(dict(zip(texts, sizes, strict=True)))
        if len(counts) < len(texts):  # some values differ only in invisible characters
            counts.clear()
            for text, size in zip(texts, sizes, strict=True):
                counts[text] += size
        return counts

    @cached_property
    def with_nulls(self) -> pa.ChunkedArray:
        """The cells, with a null for each empty text."""
        if not self.holds_text or pc.min(pc.binary_length(self.array)).as_py():
            return self.array
        return pc.if_else(pc.equal(self.array, ""), None, self.array)

    @property
    def n_filled(self) -> int:
        return len(self) - self.with_nulls.null_count

    @cached_property
    def sample(self) -> Counter[str]:
        """The count of each text in an evenly spaced sample of the filled cells."""
        filled = self.with_nulls.drop_null()
        rows = np.linspace(0, len(filled) - 1, min(SAMPLE, len(filled))).astype(np.int64)
        return Cells(self.name, filled.take(rows)).text_counts if len(rows) else Counter()

    @cached_property
    def split_at_space(self) -> tuple["Cells", "Cells"]:
        """The part of each text before its first space, and the part after it."""
        has_space = pc.match_substring(self.array, " ")
        halves = pc.split_pattern(pc.if_else(has_space, self.array, None), " ", max_splits=1)
        before, after = (Cells(self.name, pc.list_element(halves, i)) for i in (0, 1))
        return before, after

    def plain_numbers(self, decimal: Decimal, unit: str = "") -> Array:
        """Return the number of each distinct value that is written plainly.

        The other values get NaN, and are left to the slower parser of single cells.
        """
        if not self.holds_text:
            return np.full(self.n_distinct, np.nan)
        texts = self._unique
        if unit:
            texts = pc.utf8_trim_whitespace(
                pc.replace_substring(texts, unit, "", max_replacements=1)
            )
        pattern = f"^-?[0-9]+([{decimal}][0-9]+)?([eE][+-]?[0-9]{{1,2}})?$"
        plain = pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)
        numbers = pc.replace_substring(plain, ",", ".").cast(pa.float64())
        return numbers.to_numpy(zero_copy_only=False, writable=True)

    def first_row(self, value: Any) -> int:
        """Return the first row with this value, which may be given raw or as its `text_of`."""
        text = text_of(value)
        code = next(i for i, each in enumerate(self.distinct) if text_of(each) == text)
        return int(np.argmax(self.codes == code))

    @cached_property
    def _encoded(self) -> pa.ChunkedArray:
        """The dictionary-encoded column, whose chunks all share one dictionary."""
        return pc.dictionary_encode(self.array, null_encoding="encode")

    @property
    def _unique(self) -> pa.Array:
        return self._encoded.chunk(0).dictionary

"""One column of a file. Text is read once per distinct value; `codes` spreads them over rows."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from brstudy.schema import Array
from brstudy.tabular.values import Decimal, text_of

SAMPLE = 2000  # cells that decide a column's kind


class Cells:
    def __init__(self, name: str, array: pa.ChunkedArray) -> None:
        self.name, self.array = name, array
        self.holds_numbers = pa.types.is_floating(array.type) or pa.types.is_integer(array.type)
        self.holds_text = pa.types.is_string(array.type) or pa.types.is_large_string(array.type)

    def __len__(self) -> int:
        return len(self.array)

    def numbers(self) -> Array:
        """Per row, if it `holds_numbers`. NaN marks a null."""
        return self.array.to_numpy().astype(np.float64, copy=False)

    @cached_property
    def distinct(self) -> list[Any]:
        return self._unique.to_pylist()

    @property
    def n_distinct(self) -> int:
        return len(self._unique)

    @cached_property
    def codes(self) -> Array:
        return pc.index_in(self.array, self._unique).to_numpy()

    @cached_property
    def text_counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for value, count in zip(self.distinct, np.bincount(self.codes).tolist(), strict=True):
            counts[text_of(value)] += count
        return counts

    @cached_property
    def filled(self) -> pa.ChunkedArray:
        if self.holds_text:
            return self.array.filter(pc.not_equal(self.array, ""))
        return self.array.drop_null()

    @cached_property
    def sample(self) -> list[str]:
        """Filled cells, from all over the file."""
        n_filled = len(self.filled)
        rows = np.linspace(0, n_filled - 1, min(SAMPLE, n_filled)).astype(np.int64)
        return [text_of(value) for value in self.filled.take(rows).to_pylist()]

    def plain_numbers(self, decimal: Decimal) -> Array:
        """Per distinct value, the number if it is written plainly, and NaN for closer reading."""
        if not self.holds_text:
            return np.full(self.n_distinct, np.nan)
        pattern = f"^-?[0-9]+([{decimal}][0-9]+)?([eE][+-]?[0-9]{{1,2}})?$"
        plain = pc.if_else(pc.match_substring_regex(self._unique, pattern), self._unique, None)
        numbers = pc.replace_substring(plain, ",", ".").cast(pa.float64())
        return numbers.to_numpy(zero_copy_only=False, writable=True)

    def plain_times(self) -> Array | None:
        """Per distinct value, the seconds since 1970, if all are times in ISO's form."""
        if self.holds_numbers:
            return None
        try:
            moments = self._unique
            if not pa.types.is_timestamp(moments.type):
                moments = moments.cast(pa.timestamp("us"))
            microseconds = moments.cast(pa.timestamp("us", moments.type.tz), safe=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        return microseconds.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e6

    def first_row(self, value: Any) -> int:
        """Where a value first stands. It may be given as it is written or as its tidy text."""
        text = text_of(value)
        code = next(i for i, each in enumerate(self.distinct) if text_of(each) == text)
        return int(np.argmax(self.codes == code))

    @cached_property
    def _unique(self) -> pa.Array:
        return pc.unique(self.array)

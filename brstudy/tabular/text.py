"""Columns of free text: how one is recognised, and how its cells are read."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from brstudy.schema import Array
from brstudy.tabular.cells import Cells
from brstudy.tabular.columns import Column
from brstudy.tabular.fitting import MAX_INDICATORS
from brstudy.tabular.ids import is_text_id
from brstudy.tabular.terms import UNSPACED_SCRIPTS, Terms, padded_terms, terms_of
from brstudy.tabular.values import NUMBER_GAPS, text_of

MAX_CHARACTERS = 4000  # of a cell; the rest is not read
_FEWEST_WORDS = 2.5  # in an average cell; a name or a code has fewer
_SENTENCE = 6  # words; so many are text even if the same ones keep coming
_NOVEL_SHARE = 0.1  # of the cells occur only once, so a category could say nothing of them
_RECURRING_SHARE = 0.1  # of the words occur again, unlike the pieces of random ids
_LONGEST_GAP = max(map(len, NUMBER_GAPS))
_UNSPACED = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_SCRIPTS)
# A word has a letter and no digit, and stands between spaces. Without spaces, two letters are one.
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|(?<!\S)(?=\S*[^\W\d_])[^\s\d{_UNSPACED}]+(?!\S)")


@dataclass(frozen=True)
class TextColumn(Column):
    """A column of free text. It is read as hashed terms, so it needs no vocabulary."""

    def read_many(self, values: Iterable[Any]) -> Array:
        """Return a row of terms for each value."""
        return padded_terms([self._normalised(value) for value in values])

    def read_all(self, cells: Cells, rows: Array | slice) -> Terms:
        """Return the terms of a whole column's `rows`, in this order."""
        distinct = terms_of([self._normalised(value) for value in cells.distinct])
        return distinct.take(cells.codes[rows])

    def _normalised(self, value: Any) -> str:
        if isinstance(value, str):
            value = value[:MAX_CHARACTERS]
        text = text_of(value)[:MAX_CHARACTERS].casefold()
        is_gap = len(text) <= _LONGEST_GAP and text in NUMBER_GAPS  # pandas makes NaN of these
        return "" if is_gap or value in self.declared_gaps else text


def is_free_text(cells: Cells) -> bool:
    """Tell whether a column's cells are made of words, and too varied to be categories."""
    if not cells.holds_text or len(cells.sample) <= 20:
        return False
    words: Counter[str] = Counter()
    n_words = 0
    for text, count in cells.sample.items():
        own = _WORD.findall(text[:MAX_CHARACTERS].casefold())
        words.update(set(own))
        n_words += count * len(own)
    per_cell = n_words / cells.sample.total()
    n_recurring = sum(count for count in words.values() if count > 1)
    if per_cell < _FEWEST_WORDS or n_recurring < _RECURRING_SHARE * words.total():
        return False
    if is_text_id(cells):
        return True
    n_novel = np.count_nonzero(np.bincount(cells.codes) == 1)
    is_varied = per_cell >= _SENTENCE or n_novel > _NOVEL_SHARE * cells.n_filled
    return bool(is_varied and cells.n_distinct > min(MAX_INDICATORS, cells.n_filled / 2))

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
_FEWEST_WORDS = 1.8  # in an average cell
_FEWEST_TELLING = (
    0.5  # words in an average cell that recur, but not in most cells as a template's do
)
_LONGEST_NAME = 3.5  # words, which all begin with a capital
_SENTENCE = 6  # words; so many are text even if the same cells keep coming
_NOVEL_SHARE = 0.1  # of the cells occur only once, so a category could say nothing of them
_LONGEST_GAP = max(map(len, NUMBER_GAPS))
_UNSPACED = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_SCRIPTS)
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
# A word is a run of letters that touches no digit. Without spaces, two letters count as one.
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[{_EMOJI}]|(?<!\w)[^\W\d_{_UNSPACED}]+(?!\w)")
_NO_ID = re.compile(r'[\s"]|[^\x00-\x7f]')  # a hash, a link or an e-mail address has none of these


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
    texts = [text[:MAX_CHARACTERS] for text in cells.sample]
    if sum(bool(_NO_ID.search(text)) for text in texts) < len(texts) / 3:
        return False
    by_cell = [_WORD.findall(text) for text in texts]
    words = [word for own in by_cell for word in own]
    per_cell = len(words) / len(texts)
    if per_cell <= _LONGEST_NAME and sum(map(str.istitle, words)) >= 0.9 * len(words):
        return False
    n_cells = Counter(word for own in by_cell for word in {each.casefold() for each in own})
    n_telling = sum(n for n in n_cells.values() if 1 < n <= 0.6 * len(texts))
    if per_cell < _FEWEST_WORDS or n_telling < _FEWEST_TELLING * len(texts):
        return False

    n_novel = np.count_nonzero(np.bincount(cells.codes) == 1)
    if is_text_id(cells) or n_novel > max(0.7 * cells.n_distinct, 50):
        return True
    is_varied = per_cell >= _SENTENCE or n_novel > _NOVEL_SHARE * cells.n_filled
    return bool(is_varied and cells.n_distinct > MAX_INDICATORS)

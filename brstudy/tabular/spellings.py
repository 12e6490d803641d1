"""Decides which of a column's words are spellings of one value."""

import re
import unicodedata
from collections import Counter

from brstudy.tabular.values import TRUTH_VALUES, BadCell, Decimal, spelling_key
from brstudy.tabular.vocabulary import Vocabulary

# A spelling is a typo if its count is at most this share of the usual one's. Labels have a stricter
# limit, since a rare class matters more than a rare category.
RARE_CATEGORY, RARE_LABEL = 0.1, 0.02
_FLOAT_OF_WHOLE = re.compile(r"(-?[0-9]+)[.,]0")  # as pandas writes whole numbers beside a gap
_NAN_IN_PANDAS = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>"}


def fit_vocabulary(
    counts: Counter[str], merge: bool | None, decimal: Decimal, has_gaps: bool, of_labels: bool
) -> Vocabulary:
    """Group the words by spelling, and name each group after its commonest word.

    The names are sorted, so that their order reveals nothing about the order of the rows.
    """
    groups: dict[str, list[str]] = {}
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        key = word if merge is False else _group_key(word)
        groups.setdefault(key, []).append(word)

    aliases = {word: usual for usual, *others in groups.values() for word in others}
    if merge is None and not _is_rewritten_throughout(groups):
        for word, usual in aliases.items():
            if not _is_typo(word, usual, counts, of_labels):
                fix = "Set dataset.merge_spellings to true or false."
                raise BadCell(word, f"may or may not mean '{usual}'", fix)

    names = sorted((words[0] for words in groups.values()), key=lambda w: (spelling_key(w), w))
    lost_in_pandas = _NAN_IN_PANDAS.intersection(names)
    nan_name = lost_in_pandas.pop() if len(lost_in_pandas) == 1 and not has_gaps else None
    return Vocabulary(names, aliases, decimal, merge is not False, nan_name)


def _group_key(word: str) -> str:
    whole = _FLOAT_OF_WHOLE.fullmatch(word)
    return whole[1] if whole else spelling_key(word)


def _is_rewritten_throughout(groups: dict[str, list[str]]) -> bool:
    """Tell whether the spellings come from two exports: 0 and 1 beside 0.0 and 1.0, say.

    Truth values in any letter case, such as true beside TRUE, count as well.
    """
    if groups.keys() <= TRUTH_VALUES.keys():
        return True
    return all(
        len(words) == 2 and any(map(_FLOAT_OF_WHOLE.fullmatch, words)) for words in groups.values()
    )


def _is_typo(word: str, usual: str, counts: Counter[str], of_labels: bool) -> bool:
    if len(word) == 1 or len(usual) == 1:  # a and A may well be two values
        return False
    if not of_labels:
        return counts[word] <= RARE_CATEGORY * counts[usual]
    if _accents(word) != _accents(usual):  # côte and côté are two words
        return False
    is_lone = counts[word] == 1 and RARE_CATEGORY * counts[usual] >= 1
    return is_lone or counts[word] <= RARE_LABEL * counts[usual]


def _accents(word: str) -> str:
    return re.sub("[^\u0300-\u036f]", "", unicodedata.normalize("NFD", word))

"""Cuts texts into hashed terms, in any script and without a vocabulary.

A text's terms are its words, the starts of its longer words, its pairs of neighbouring words, and
the text as a whole. A punctuation mark or an emoji is a word. So is each letter of a script that is
written without spaces, where three letters in a row are a term too.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import helper, kernel
from brstudy.schema import MAX_TERMS, NO_TERM, Array

SPACE, LETTER, MARK, UNSPACED = range(4)  # the kinds of character
UNSPACED_SCRIPTS = (
    (0x0E00, 0x0FFF),  # Thai, Lao and Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3040, 0x30FF),  # Japanese kana
    (0x3400, 0x9FFF),  # Han
)
_N_LISTED = 0x20000  # code points; those beyond are mostly rare Han
_STEM_LETTERS = 4  # so many first letters stand in for a word's other forms
_N_SEEN = 4 * MAX_TERMS  # slots in which a text's terms are noted, so that each counts once
_WORD, _STEM, _PAIR, _TRIPLE, _WHOLE = range(1, 6)  # each kind of term has its own hashes
_AT_ONCE = 4096  # texts


class Terms(NamedTuple):
    """The terms of many texts, one text after another."""

    hashes: Array
    edges: Array  # where each text's terms start, and last where they all end

    def take(self, texts: Array) -> "Terms":
        sizes = np.diff(self.edges)[texts]
        edges = np.concatenate([[0], np.cumsum(sizes)])
        positions = np.repeat(self.edges[texts] - edges[:-1], sizes) + np.arange(edges[-1])
        return Terms(self.hashes[positions], edges)

    def followed_by(self, other: "Terms") -> "Terms":
        edges = np.append(self.edges, self.edges[-1] + other.edges[1:])
        return Terms(np.append(self.hashes, other.hashes), edges)

    def sums(self) -> Array:
        """Return a number for each text, which is the same for equal texts."""
        return np.diff(np.append(0, np.cumsum(self.hashes, dtype=np.int64))[self.edges])

    def head(self, n_texts: int) -> "Terms":
        return Terms(self.hashes[: self.edges[n_texts]], self.edges[: n_texts + 1])

    def padded(self, texts: slice) -> Array:
        """Return a row of `MAX_TERMS` for each of these texts, as `Rows` has them."""
        first, stop, _ = texts.indices(len(self.edges) - 1)
        sizes = np.diff(self.edges[first : stop + 1])
        rows = np.zeros((len(sizes), MAX_TERMS), np.uint32)
        rows[np.arange(MAX_TERMS) < sizes[:, None]] = self.hashes[
            self.edges[first] : self.edges[stop]
        ]
        return rows


def padded_terms(texts: Sequence[str]) -> Array:
    """Return a row of `MAX_TERMS` for each text. A text's later terms are left out."""
    joined = "".join(texts).encode("utf-32-le", "replace")
    points = np.frombuffer(bytearray(joined), np.uint32)
    ends = np.cumsum([len(text) for text in texts], dtype=np.int64)
    rows = np.zeros((len(texts), MAX_TERMS), np.uint32)
    _write_terms(points, ends, _character_kinds(), np.empty(_N_SEEN, np.uint32), rows)
    return rows


def terms_of(texts: Sequence[str]) -> Terms:
    hashes, sizes = [np.zeros(0, np.uint32)], [np.zeros(1, np.int64)]
    for start in range(0, len(texts), _AT_ONCE):
        rows = padded_terms(texts[start : start + _AT_ONCE])
        is_term = rows != NO_TERM
        hashes.append(rows[is_term])
        sizes.append(np.count_nonzero(is_term, axis=1))
    return Terms(np.concatenate(hashes), np.cumsum(np.concatenate(sizes)))


@cache
def _character_kinds() -> Array:
    kinds = {"L": LETTER, "M": LETTER, "N": LETTER, "P": MARK, "S": MARK}
    categories = map(unicodedata.category, map(chr, range(_N_LISTED)))
    table = np.array([kinds.get(category[0], SPACE) for category in categories], np.uint8)
    for first, last in UNSPACED_SCRIPTS:
        script = table[first : last + 1]
        script[script == LETTER] = UNSPACED
    return table


@kernel
def _write_terms(points: Array, ends: Array, kinds: Array, seen: Array, rows: Array) -> None:
    start = 0
    for text in range(len(ends)):
        for slot in range(len(seen)):
            seen[slot] = NO_TERM
        _write_text(points[start : ends[text]], kinds, seen, rows[text])
        start = ends[text]


@helper
def _write_text(points: Array, kinds: Array, seen: Array, out: Array) -> None:
    n = _add(_mixed(0, 0), seen, out, 0)  # every text has this term, which carries the intercept
    whole = _WHOLE
    previous = before_previous = 0
    n_unspaced = 0  # in a row
    at = 0
    while at < len(points) and n < len(out):
        kind = _kind_of(points[at], kinds)
        if kind == SPACE:
            at += 1
            continue
        start = at
        word = _mixed(_WORD, points[at])
        at += 1
        while kind == LETTER and at < len(points) and _kind_of(points[at], kinds) == LETTER:
            word = _mixed(word, points[at])
            at += 1
            if at - start == _STEM_LETTERS:
                n = _add(_mixed(word, _STEM), seen, out, n)
        n = _add(word, seen, out, n)
        pair = _mixed(_mixed(_PAIR, previous), word)
        n = _add(pair, seen, out, n)
        n_unspaced = n_unspaced + 1 if kind == UNSPACED else 0
        if n_unspaced >= 3:
            n = _add(_mixed(_mixed(_TRIPLE, before_previous), pair), seen, out, n)
        whole = _mixed(whole, word)
        before_previous = previous
        previous = word
    n = _add(_mixed(_mixed(_PAIR, previous), 0), seen, out, n)  # the last word, as the last
    _add(_mixed(whole, 0), seen, out, n)


@helper
def _kind_of(point: int, kinds: Array) -> int:
    return int(kinds[point]) if point < len(kinds) else UNSPACED


@helper
def _mixed(state: int, value: int) -> int:
    """Return a hash of 32 bits, which is never `NO_TERM`, of two numbers of as many bits."""
    both = (np.uint64(state) << np.uint64(32)) + np.uint64(value) + np.uint64(1)
    both *= np.uint64(0x9E3779B97F4A7C15)
    both ^= both >> np.uint64(32)
    both *= np.uint64(0xD6E8FEB86659FD93)
    return max(int(np.int64(both >> np.uint64(32))), 1)


@helper
def _add(term: int, seen: Array, out: Array, n: int) -> int:
    """Append the term to the first `n` of `out` if it is new and fits. Return their number."""
    slot = term % len(seen)
    while seen[slot] != NO_TERM and seen[slot] != term:
        slot = (slot + 1) % len(seen)
    if seen[slot] == term or n == len(out):
        return n
    seen[slot] = term
    out[n] = term
    return n + 1

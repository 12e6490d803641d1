"""Recognises the rows whose labels a model's study has taught it, from a hash of each.

A row that came from a service's export is hashed with its id. Any other is known by its cells and
its time, which without a clock works only if the rows are nearly all different.
"""

import hashlib
import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from brstudy.schema import Array, Rows
from brstudy.tabular.encoder import Encoder

MOST_KEYS = 1_000_000  # of the latest rows
_DISTINCT_SHARE = 0.99
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class TaughtRows:
    keys: Array  # sorted
    span: Array  # of the keys' times; all rows before it were taught, and none after it
    n_learnt: int  # the learner's own count, which shows whether it has learnt more since
    is_complete: bool  # whether a row that it does not recognise is certainly new

    @classmethod
    def of(
        cls, encoder: Encoder, parts: Iterable[tuple[Rows, Sequence[str | None]]], n_learnt: int
    ) -> "TaughtRows":
        """Record the rows, which come in parts. Each has its id in a service, or else None."""
        latest = deque([(np.zeros(0, np.uint64), np.zeros(0, bool), np.zeros(0))])
        n_rows = n_held = 0
        for rows, ids in parts:
            has_id = np.array([each is not None for each in ids], bool)
            own = row_keys(encoder, rows)
            own_ids = (each for each in ids if each is not None)
            own[has_id] = _keys_beside_ids(encoder, rows, own)[has_id] ^ _id_keys(own_ids)
            latest.append((own, has_id, rows.times))
            n_rows += len(own)
            n_held += len(own)
            while n_held - len(latest[0][0]) >= MOST_KEYS:
                n_held -= len(latest.popleft()[0])
        keys, served, times = map(np.concatenate, zip(*latest, strict=True))

        is_whole = n_rows == n_held
        if encoder.clock and encoder.clock.cycle:
            return cls(np.unique(keys), np.array([-math.inf, math.inf]), n_learnt, is_whole)
        if encoder.clock and not np.isnan(times).all():
            span = [-math.inf if is_whole else np.nanmin(times), np.nanmax(times)]
            return cls(np.unique(keys), np.array(span), n_learnt, is_complete=True)
        are_distinct = len(np.unique(keys[~served])) >= _DISTINCT_SHARE * np.count_nonzero(~served)
        is_complete = is_whole and bool(are_distinct or served.any())
        kept = keys if are_distinct else keys[served]
        return cls(np.unique(kept), np.array([-math.inf, math.inf]), n_learnt, is_complete)

    def holds(self, encoder: Encoder, rows: Rows, ids: Sequence[object]) -> Array:
        """Tell for each of a service's rows whether it was taught."""
        first, last = self.span.tolist()
        if len(self.keys) == 0 or rows.times.min() > last:
            return np.zeros(len(ids), bool)
        keys = row_keys(encoder, rows)
        both = np.array([keys, _keys_beside_ids(encoder, rows, keys) ^ _id_keys(map(str, ids))])
        places = np.minimum(np.searchsorted(self.keys, both), len(self.keys) - 1)
        return (self.keys[places] == both).any(axis=0) | (rows.times < first)


def row_keys(encoder: Encoder, rows: Rows) -> Array:
    """Hash each row. Saved models hold these hashes, so they must never change.

    Numbers count in single precision, since the parsers of files differ in a float's last digit.
    """
    with np.errstate(over="ignore"):
        numbers = rows.features[:, : len(encoder.numbers)].astype(np.float32)
    milliseconds = np.round(rows.times * 1000) if encoder.clock else np.zeros(len(numbers))
    floats = np.column_stack([numbers, milliseconds]) + 0.0  # never -0.0
    floats[np.isnan(floats)] = math.pi  # a gap has many bit patterns
    words = np.hstack([floats.view(np.uint64), rows.codes.view(np.uint64), rows.terms])
    words += np.arange(1, words.shape[1] + 1, dtype=np.uint64) * _MIX
    for _ in range(2):
        words ^= words >> np.uint64(32)
        words *= _MIX
    return np.asarray((words ^ words >> np.uint64(32)).sum(axis=1))


def _keys_beside_ids(encoder: Encoder, rows: Rows, keys: Array) -> Array:
    """Return the rows' `keys` as they are joined with an id.

    A count that starts again is left out, since it does not tell how old a served row is.
    """
    if encoder.clock and encoder.clock.cycle:
        return row_keys(encoder, rows._replace(times=np.zeros(len(keys))))
    return keys


def _id_keys(ids: Iterable[str]) -> Array:
    digests = (hashlib.blake2b(each.encode(errors="replace"), digest_size=8) for each in ids)
    return np.frombuffer(b"".join(each.digest() for each in digests), "<u8")

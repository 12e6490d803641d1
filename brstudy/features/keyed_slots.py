"""A table of fixed size that gives each key a slot, so that memory is bounded on any stream."""

from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled
from brstudy.schema import Array, State

WAYS = 8  # slots in which one key may stand


@compiled
class KeyedSlots(NamedTuple):
    """A set-associative cache, in which a new key evicts the least recently used of its set.

    Whoever owns the table keeps their values in arrays of their own, with a row per slot.
    """

    keys: Array  # 0 marks a free slot
    stamps: Array  # when each slot was last claimed

    def find_slot(self, key: int) -> tuple[int, bool]:
        """Return the key's slot and True, or else the slot that it would take and False."""
        mixed = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40)
        first = int(np.int64(mixed)) % (len(self.keys) // WAYS) * WAYS
        oldest = first
        for slot in range(first, first + WAYS):
            if self.keys[slot] == key:
                return slot, True
            if self.stamps[slot] < self.stamps[oldest]:
                oldest = slot
        return oldest, False

    def claim_slot(self, key: int, stamp: int) -> tuple[int, bool]:
        """Give the key a slot, and return what `find_slot` does. After False, clear its values."""
        slot, is_known = self.find_slot(key)
        self.keys[slot] = key
        self.stamps[slot] = stamp
        return slot, is_known

    def state(self) -> State:
        return {"keys": self.keys, "stamps": self.stamps}


def new_keyed_slots(most_slots: int) -> KeyedSlots:
    n_slots = most_slots // WAYS * WAYS
    return KeyedSlots(keys=np.zeros(n_slots, np.int64), stamps=np.zeros(n_slots, np.int64))

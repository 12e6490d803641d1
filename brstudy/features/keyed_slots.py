"""A table of fixed size that gives each key a slot, so that memory is bounded on any stream."""

from typing import NamedTuple

import numpy as np

from brstudy.kernels.jit import compiled, helper
from brstudy.schema import Array, State

WAYS = 8  # slots in which one key may stand
NO_KEY = 0  # it marks a free slot, and is never found
FEWEST_SLOTS = 2**14  # a service may meet far more keys than its file had


@compiled
class KeyedSlots(NamedTuple):
    """A set-associative cache, in which a new key evicts the least recently used of its set.

    Whoever owns the table keeps their values in arrays of their own, with a row per slot.
    """

    keys: Array
    stamps: Array  # when each slot was last claimed

    def find_slot(self, key: int) -> tuple[int, bool]:
        """Return the key's slot and True, or else the slot that it would take and False."""
        mixed = (np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40)
        first = int(np.int64(mixed)) % (len(self.keys) // WAYS) * WAYS
        oldest = first
        for slot in range(first, first + WAYS):
            if self.keys[slot] == key != NO_KEY:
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


@helper
def joint_key(key: int, part: int) -> int:
    """Return a hash of a key and a further number. It is never `NO_KEY`."""
    mixed = (np.uint64(key) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(part)
    mixed ^= mixed >> np.uint64(32)
    mixed *= np.uint64(0xD6E8FEB86659FD93)
    mixed ^= mixed >> np.uint64(32)
    return int(np.int64(mixed | np.uint64(1)))


def slots_for(n_keys: int) -> int:
    """Return a size in which about one in ten thousand of so many keys finds its set full."""
    return max(2 ** (4 * n_keys).bit_length(), FEWEST_SLOTS)


def new_keyed_slots(wanted: int, affordable: int) -> KeyedSlots:
    n_slots = min(wanted, affordable) // WAYS * WAYS
    return KeyedSlots(keys=np.zeros(n_slots, np.int64), stamps=np.zeros(n_slots, np.int64))
